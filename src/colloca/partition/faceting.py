"""The flat faces, the edges and the corners of a set of facets."""

import itertools
from typing import NamedTuple

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.sheets import Panels
from colloca.geometry.surfaces import unit

# Facets that meet at less than 25 degrees stand for a curved surface: CAD programs export at 5 to 20.
_GENTLE_COSINE = np.cos(np.radians(25))
_LEVEL = 1e-5  # a component of a unit vector below this is rounding, in a file of single precision


class Features(NamedTuple):
    """Corners, shaped (n, d), or straight edges, shaped (n, 2, d). A rule may step over the gentle ones."""

    places: Floats
    gentle: Bools


class Faceting(NamedTuple):
    normals: Floats
    faces: Ints  # for each facet, a number that it shares with its coplanar neighbours
    edges: Features  # between faces; in the plane, the facets themselves
    corners: Features


def components(count: int, first: Ints, second: Ints) -> Ints:
    """For each of a graph's nodes, the lowest node that it is connected to. SciPy's would slow down start-up."""
    labels = np.arange(count)
    while not np.array_equal(labels[first], labels[second]):
        lowest = np.minimum(labels[first], labels[second])
        roots = np.concatenate([labels[first], labels[second]])
        np.minimum.at(labels, roots, np.tile(lowest, 2))
        while not np.array_equal(labels[labels], labels):
            labels = labels[labels]
    return labels


def faceting(panels: Panels, tolerance: float) -> Faceting:
    corners = panels.corners
    count, _, dimension = corners.shape
    spans = corners[:, 1:] - corners[:, :1]
    normals = unit(spans[:, 0, ::-1] * [1, -1] if dimension == 2 else np.cross(spans[:, 0], spans[:, 1]))
    vertices, indices = np.unique(corners.reshape(-1, dimension), axis=0, return_inverse=True)
    indices = indices.reshape(count, dimension)

    # A ridge is what two facets share: a side in space, an end in the plane. Ridge k leaves out corner k.
    ridges = np.sort(np.vstack([np.delete(indices, corner, axis=1) for corner in range(dimension)]), axis=1)
    distinct, ridge_of, uses = np.unique(ridges, axis=0, return_inverse=True, return_counts=True)
    paired = np.flatnonzero(uses == 2)
    first, second = _twins(ridge_of.ravel(), uses)
    inward = _inward(vertices[ridges], vertices[indices.T.ravel()])
    one, other = first % count, second % count

    lift = np.minimum(np.abs(np.vecdot(inward[first], normals[other])), np.abs(np.vecdot(inward[second], normals[one])))
    cosine = -np.vecdot(unit(inward[first]), unit(inward[second]))
    same_group = panels.groups[one] == panels.groups[other]
    coplanar = same_group & (lift <= tolerance / 4) & (cosine > 1 - _LEVEL**2)
    aligned = normals[other] * np.sign(np.vecdot(normals[one], normals[other]))[:, None]

    gentle, kept = np.zeros(len(distinct), bool), np.ones(len(distinct), bool)
    gentle[paired] = same_group & _turns_gently(normals[one], aligned) & (cosine > 0)
    kept[paired[coplanar]] = False
    faces = components(count, one[coplanar], other[coplanar])
    if dimension == 2:
        ends = Features(vertices[distinct[kept, 0]], gentle[kept])
        return Faceting(normals, faces, Features(corners, np.zeros(count, bool)), ends)
    edges = Features(vertices[distinct[kept]], gentle[kept])
    return Faceting(normals, faces, edges, _corners(vertices, distinct[kept], gentle[kept]))


def _twins(labels: Ints, uses: Ints) -> tuple[Ints, Ints]:
    """The two places of each label that is used exactly twice."""
    order = np.argsort(labels, kind="stable")
    starts = (np.cumsum(uses) - uses)[uses == 2]
    return order[starts], order[starts + 1]


def _inward(ridges: Floats, opposite: Floats) -> Floats:
    """From each ridge to the opposite corner of its facet, at right angles to the ridge."""
    along = unit(ridges[:, -1] - ridges[:, 0])
    offsets = opposite - ridges[:, 0]
    return offsets - np.vecdot(offsets, along)[:, None] * along


def _turns_gently(before: Floats, after: Floats) -> Bools:
    """Whether a unit vector turns little, and no component changes sign: a silhouette is never stepped over."""
    signs = [np.sign(vectors) * (np.abs(vectors) > _LEVEL) for vectors in (before, after)]
    return (np.vecdot(before, after) > _GENTLE_COSINE) & (signs[0] == signs[1]).all(axis=1)


def _corners(vertices: Floats, edges: Ints, gentle_edges: Bools) -> Features:
    """The ends of the edges. One is gentle if no sharp edge ends there, or if one runs on through it."""
    sharp = edges[~gentle_edges]
    starts, ends = sharp.ravel(), sharp[:, ::-1].ravel()
    uses = np.bincount(starts, minlength=len(vertices))
    directions = unit(vertices[ends] - vertices[starts])
    first, second = _twins(starts, uses)
    gentle = uses == 0
    gentle[uses == 2] = _turns_gently(-directions[first], directions[second])
    used = np.unique(edges)
    return Features(vertices[used], gentle[used])


def cube_corners(dimension: int) -> Floats:
    """Of the cube from -1 to 1."""
    return np.array(list(itertools.product((-1.0, 1.0), repeat=dimension))).reshape(2**dimension, dimension)
