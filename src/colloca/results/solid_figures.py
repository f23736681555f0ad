"""How a solid is shown: the planes that cut it, and its surface.

The surface is drawn from points on it, each as a small disk in its tangent plane, with a depth buffer. That needs no
triangles, so it serves every shape.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.problem.problem import Problem
from colloca.results.views import display_order, views

CUT_POINTS = 151  # along each side of a cut
_PIXELS = 330  # along the longer side of the surface's image
_SURFACE_POINTS = 130_000
_BATCH = 15_000  # one even lattice of more points falls into streaks on a mesh's large triangles
_WIDEST_DISK = 5  # its radius, in pixels
_NEIGHBOUR = 9  # a disk reaches as far as this nearest point, so that the disks leave no gaps
# The viewer's right, up and backward directions: from the front right and above, as a drawing's pictorial view is.
_AZIMUTH, _ELEVATION = np.radians(-55), np.radians(28)
_BACK = np.array([np.cos(_AZIMUTH) * np.cos(_ELEVATION), np.sin(_AZIMUTH) * np.cos(_ELEVATION), np.sin(_ELEVATION)])
_RIGHT = np.array([-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0])
_CAMERA = np.array([_RIGHT, np.cross(_BACK, _RIGHT), _BACK])
_LIGHT = np.array([-0.35, 0.6, 0.72])  # in the viewer's directions
_CREASE, _LEDGE = 0.85, 8.0  # an edge is drawn where normals meet at a lower cosine, or depths differ by more pixels
_EDGE_SHADE = 0.35
_AMBIENT = 0.62  # the brightness of a face that is turned away from the light

Plane = tuple[list[int], dict[int, float]]  # the axes that are shown, and the values of the others


def cuts(problem: Problem, across_each: bool = False) -> list[Plane]:
    """One across each axis, through the inner point nearest the centre. With time or parameters, one plane thrice."""
    space, box = display_order(problem), problem.box
    centre = box.centre
    if not problem.domain.contains(centre[None])[0]:
        inner = problem.domain.interior.sample(500, np.random.default_rng(0))
        centre = inner[np.linalg.norm(((inner - centre) / box.width)[:, space], axis=1).argmin()]
    if across_each or len(space) == len(problem.coordinates):
        return [([axis for axis in space if axis != normal], {normal: centre[normal]}) for normal in space[::-1]]
    return [(space[:2], cut | {space[2]: centre[space[2]]}) for cut in views(problem)[1]]


@dataclass(frozen=True)
class Surface:
    points: Floats  # those that are seen, in the problem's coordinates
    owners: Ints  # for each pixel, the point that it shows, or -1
    brightness: Floats  # of each pixel
    directions: Mapping[str, Floats]  # of the axes, on the page

    @classmethod
    def of(cls, problem: Problem, others: Mapping[int, float]) -> "Surface":
        """`others` fixes the coordinates that are not space."""
        space = display_order(problem)
        points, normals = _samples(problem)
        for axis in others.keys() - set(space):
            points[:, axis] = others[axis]
        width = problem.box.width[space]
        # A box's coordinates may be in any units, so an extreme one is drawn as a cube.
        scale = np.ones(3) if problem.domain.shape or width.max() < 12 * width.min() else 1 / width
        facing = normals[:, space] @ _CAMERA.T
        front = facing[:, 2] > 1e-3
        points, facing = points[front], facing[front]
        places = (points[:, space] * scale) @ _CAMERA.T
        places = (places - places.min(axis=0)) * _PIXELS / np.ptp(places[:, :2], axis=0).max() + _WIDEST_DISK + 1
        nearest = _nearest_disks(places, facing)
        seen, owners = np.unique(np.append(-1, nearest), return_inverse=True)
        brightness = _AMBIENT + (1 - _AMBIENT) * (facing[nearest] @ _LIGHT).clip(0, 1)
        brightness[nearest < 0] = 1
        brightness[_edges(nearest, places[:, 2], facing)] *= _EDGE_SHADE
        directions = {problem.coordinates[axis]: column[:2] for axis, column in zip(space, _CAMERA.T)}
        return cls(points[seen[1:]], owners[1:].reshape(nearest.shape) - 1, brightness, directions)

    def draw(self, axes: Any, values: Floats, colours: Mapping[str, Any]) -> None:
        """`values` are at `points`."""
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        shades = ScalarMappable(Normalize(colours["vmin"], colours["vmax"]), colours["cmap"]).to_rgba(values)
        pixels = np.vstack([shades[:, :3], np.ones(3)])[self.owners]
        axes.imshow(pixels * self.brightness[..., None], origin="lower")
        axes.set_axis_off()
        for name, direction in self.directions.items():
            place = dict(xycoords="axes fraction", textcoords="offset points", ha="center", va="center")
            axes.annotate(name, (-0.08, 0), 30 * direction, arrowprops=dict(arrowstyle="<-", shrinkB=0), **place)


def _edges(owners: Ints, depths: Floats, facing: Floats) -> Bools:
    """The pixels on the silhouette, on a crease, or where one part hides another."""
    found = np.zeros(owners.shape, bool)
    for axis in 0, 1:
        beside = np.roll(owners, 1, axis)
        creased = np.sum(facing[owners] * facing[beside], axis=-1) < _CREASE
        hiding = np.abs(depths[owners] - depths[beside]) * facing[owners, 2] > _LEDGE
        found |= np.where((owners < 0) | (beside < 0), owners != beside, creased | hiding)
    return found


def _samples(problem: Problem) -> tuple[Floats, Floats]:
    """Points of the boundary, shared out by the area of the box around each patch, and their normals."""
    rng = np.random.default_rng(0)
    patches = [patch for patch in problem.domain.boundary(set()) if patch.share]
    widths = np.array([patch.bounds.width[list(problem.scope.space_axes)] for patch in patches])
    if not problem.domain.shape:
        widths /= widths.max(axis=0)
    areas = np.sum(widths * np.roll(widths, 1, axis=1), axis=1) * [patch.share for patch in patches]
    counts = np.maximum(_SURFACE_POINTS * areas / areas.sum(), 50).astype(int)
    samples = []
    for patch, count in zip(patches, counts):
        batches = np.diff(np.linspace(0, count, count // _BATCH + 2).astype(int))
        samples.append(np.vstack([patch.sample(batch, rng) for batch in batches]))
    return np.vstack(samples), np.vstack([patch.normals(points) for patch, points in zip(patches, samples)])


def _nearest_disks(places: Floats, facing: Floats) -> Ints:
    """For each pixel, the point whose disk is in front there, or -1. `places` are in pixels."""
    from scipy.spatial import KDTree

    radii = KDTree(places).query(places, [_NEIGHBOUR + 1])[0][:, 0].clip(1.5, _WIDEST_DISK)
    pixels = np.rint(places[:, :2]).astype(int)
    width, height = pixels.max(axis=0) + _WIDEST_DISK + 2
    found = []
    for step in itertools.product(range(-_WIDEST_DISK, _WIDEST_DISK + 1), repeat=2):
        near = np.flatnonzero(radii > np.linalg.norm(step) - 1)
        offsets = pixels[near] + step - places[near, :2]
        rise = -np.sum(offsets * facing[near, :2], axis=1) / facing[near, 2]
        distances = np.sqrt(np.sum(offsets**2, axis=1) + rise**2)
        covered = distances <= radii[near]
        # Of two disks in one plane, that with the nearer centre wins.
        depths = places[near, 2] + rise - 0.5 * distances
        found.append((near[covered], ((pixels[near] + step) @ [1, width])[covered], depths[covered]))
    points, cells, depths = map(np.concatenate, zip(*found))
    order = np.argsort(depths)
    owners = np.full(width * height, -1)
    owners[cells[order]] = points[order]  # the last, which is the nearest, stays
    return owners.reshape(height, width)
