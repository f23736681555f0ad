"""Where one point lies: how far outside a shape, and which tests for materials it passes. On NumPy or under JAX."""

import functools
from collections.abc import Mapping, Sequence
from types import ModuleType

import numpy as np

from colloca.arrays import Array, Floats
from colloca.errors import InputError
from colloca.geometry.motions import Moved
from colloca.geometry.shapes import Block, Combined, Cylinder, Polytope, Round, Shape
from colloca.geometry.swept import Lathe, Prism
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Supplied, find

MOST_FACETS = 5000  # every point is tried against every facet
_RAY = np.array([0.5310387, 0.7234919, 0.4410713])  # a direction along which no face is likely to lie
_OVERSHOOT = 1.01


def within_unit(local: Array) -> Array:
    """Coordinates clipped to about [-1, 1]. Unlike a plain clip, this keeps their derivatives on the faces."""
    xp = local.__array_namespace__()
    return xp.where(xp.abs(local) <= _OVERSHOOT, local, xp.sign(local))


def signed_distance(shape: Shape, point: Array) -> Array:
    """Negative inside. Near a smooth part of the outline it is about the distance to it, and elsewhere it is less."""
    xp = point.__array_namespace__()
    if isinstance(shape, Block):
        return xp.max(xp.abs(point - shape.bounds.centre) - shape.bounds.width / 2)
    if isinstance(shape, Polytope):
        return _from_facets(shape.facets.corners, point)
    if isinstance(shape, Round):
        return (_length((point - shape.centre) @ shape.inverse) - 1) * np.linalg.norm(shape.axes, axis=1).min()
    if isinstance(shape, Cylinder):
        local = (point - shape.start) @ shape.inverse
        radius, _, length = np.linalg.norm(shape.frame, axis=1)
        return xp.maximum((_length(local[:2]) - 1) * radius, (xp.abs(local[2] - 0.5) - 0.5) * length)
    if isinstance(shape, Moved):
        return signed_distance(shape.shape, shape.motion.back(point))
    if isinstance(shape, Prism):
        beyond_lids = xp.maximum(shape.low - point[2], point[2] - shape.high)
        return xp.maximum(signed_distance(shape.profile, point[:2]), beyond_lids)
    if isinstance(shape, Lathe):
        return signed_distance(shape.profile, xp.stack([_length(point[:2]), point[2]]))
    if isinstance(shape, Combined):
        distance = signed_distance(shape.first, point)
        for symbol, part in shape.rest:
            other = signed_distance(part, point)
            if symbol == "+":
                distance = xp.minimum(distance, other)
            else:
                distance = xp.maximum(distance, other if symbol == "&" else -other)
        return distance
    raise InputError("one of its shapes has no formula for its inside.")


def _length(vector: Array) -> Array:
    xp = vector.__array_namespace__()
    return xp.sqrt(xp.sum(vector * vector))


def _from_facets(corners: Floats, point: Array) -> Array:
    """For closed segments or triangles, shaped (facets, d, d). A ray from inside crosses an odd number of them."""
    if len(corners) > MOST_FACETS:
        raise InputError(f"one of its shapes has {len(corners):,} facets, and the most is {MOST_FACETS:,}.")
    xp = point.__array_namespace__()
    edges = corners[:, 1:] - corners[:, :1]
    normals = np.linalg.svd(edges)[2][:, -1]
    offsets = point - corners[:, 0]

    along_ray = xp.einsum(
        "fd,fdk->fk", offsets, _barycentric(edges, np.broadcast_to(_RAY[: len(point)], normals.shape))
    )
    crossed = (along_ray[:, 0] > -1) & (xp.min(along_ray[:, 1:-1], axis=1) >= 0) & (along_ray[:, -1] < 0)
    sign = 1 - 2 * (xp.sum(1.0 * crossed) % 2)

    gradients = _barycentric(edges, normals)
    along_normal = xp.einsum("fd,fdk->fk", offsets, gradients) + np.eye(len(point) + 1)[0]
    beyond_edges = -along_normal[:, :-1] / np.linalg.norm(gradients[..., :-1], axis=1)
    return sign * xp.min(xp.maximum(xp.abs(along_normal[:, -1]), xp.max(beyond_edges, axis=1)))


def _barycentric(edges: Floats, directions: Floats) -> Floats:
    """The matrices that take x - c₀ to (λ₀ - 1, λ₁, …, s), where x = Σ λₖcₖ + s·direction for a facet's corners cₖ."""
    inverse = np.linalg.pinv(np.concatenate([edges, directions[:, None]], axis=1))
    return np.concatenate([-inverse[..., :-1].sum(axis=-1, keepdims=True), inverse], axis=-1)


def indicators(expressions: Sequence[Expr], known: Mapping[Expr, Array], reach: Array, xp: ModuleType) -> dict:
    """The values of the nodes for being inside a shape, which is taken to reach that far beyond its outline."""
    found = {}
    for node in find(Supplied, *expressions):
        if not hasattr(node, "shape"):
            raise InputError(f"it needs '{type(node).__name__}', which is a table or a Python function.")
        point = xp.stack([xp.reshape(evaluate(argument, dict(known), xp), ()) for argument in node.args])
        found[node] = 1.0 * (signed_distance(node.shape, point) <= reach)
    return found


def outcomes(tests: Sequence[Expr], axes: Sequence[int], reach: Array, point: Array) -> Array:
    """1 for each test that the point passes, and -1 for each other. The point has only these axes."""
    xp = point.__array_namespace__()
    known = {Coordinate.of(axis): point[column] for column, axis in enumerate(axes)}
    known |= indicators(tests, known, reach, xp)
    return xp.stack([xp.where(evaluate(test, known, xp) != 0, 1.0, -1.0) for test in tests])


def outcomes_at(tests: Sequence[Expr], axes: Sequence[int], points: Floats) -> Floats:
    """For points well inside their regions, shaped (points, tests)."""
    with np.errstate(all="ignore"):
        return np.array(list(map(functools.partial(outcomes, tests, axes, 0.0), points)))
