"""A field on cells as a JAX function of one point. All its slabs are joined into tables of fixed shapes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Floats, Ints, product
from colloca.geometry.box import SLACK
from colloca.geometry.tree import LEAF, Tree
from colloca.language.nodes import Expr
from colloca.networks.cellwise import CellField, Cells
from colloca.networks.pooled import series
from colloca.networks.sines import CellNetwork, SineLayer, time_layer
from colloca.partition.layout import Layout
from colloca.problem.problem import Problem
from colloca.results.portable.places import outcomes, outcomes_at, within_unit

_TAIL = 16  # Chebyshev terms beyond a layer's degree, which hold its outputs to rounding
_NONE = -1


@dataclass(frozen=True, eq=False)
class Forest:
    """The slabs' trees, with their nodes and cells numbered through. A leaf is its own child, cut at infinity."""

    roots: Ints  # by slab
    axis: Ints  # by node
    cut: Floats
    child: Ints
    members: Ints  # (nodes, the most cells in a leaf), filled up with _NONE
    depth: int
    has_empty_leaves: bool

    @classmethod
    def of(cls, slabs: Sequence[Cells]) -> "Forest":
        most = max(np.bincount(cells.leaf).max() for cells in slabs)
        roots = np.cumsum([0, *(len(cells.tree.axis) for cells in slabs)])
        first_cells = np.cumsum([0, *map(len, slabs)])
        axis = np.zeros(roots[-1], int)
        cut = np.full(roots[-1], np.inf)
        child = np.arange(roots[-1])
        members = np.full((roots[-1], most), _NONE)
        for cells, root, first_cell in zip(slabs, roots, first_cells):
            tree = cells.tree
            inner = np.flatnonzero(tree.axis != LEAF)
            axis[root + inner] = tree.axis[inner]
            cut[root + inner] = tree.high[tree.child[inner], tree.axis[inner]]
            child[root + inner] = root + tree.child[inner]
            numbers = np.arange(len(cells))
            members[root + cells.leaf, numbers - np.searchsorted(cells.leaf, cells.leaf)] = first_cell + numbers
        has_empty_leaves = bool((members[np.isinf(cut), 0] == _NONE).any())
        depth = max(_depth(cells.tree) for cells in slabs)
        return cls(roots[:-1], axis, cut, child, members, depth, has_empty_leaves)

    def candidates(self, slab: Array, probes: Array) -> Array:
        """The cells in the leaf of the first probe whose leaf has any. Probes are shaped (probes, axes)."""
        axis, cut, child = map(jnp.asarray, (self.axis, self.cut, self.child))
        nodes = jnp.full(len(probes), jnp.asarray(self.roots)[slab])
        for _ in range(self.depth):
            along = probes[np.arange(len(probes)), axis[nodes]]
            nodes = child[nodes] + (along >= cut[nodes])
        members = jnp.asarray(self.members)[nodes]
        return members[jnp.argmax(1.0 * (members[:, 0] != _NONE))]


def _depth(tree: Tree) -> int:
    depth = 0
    level = np.zeros(1, int)
    while (inner := level[tree.axis[level] != LEAF]).size:
        level = np.concatenate([tree.child[inner], tree.child[inner] + 1])
        depth += 1
    return depth


@dataclass(frozen=True, eq=False)
class CellFunction:
    field: CellField
    forest: Forest
    network: CellNetwork  # of the highest degree. Those of lower ones are its first outputs
    centres: Floats  # of the cells' frames
    slopes: Floats
    weights: Floats  # (cells, outputs in time, unknowns, outputs in space)
    tests: tuple[Expr, ...]  # that tell apart the cells of one leaf
    passed: Floats  # their outcomes in each cell

    @classmethod
    def of(cls, problem: Problem, field: CellField) -> "CellFunction":
        every = [slab.cells for slab in field.slabs]
        forest = Forest.of(every)
        network = CellNetwork(len(field.axes), max(slab.degree for slab in field.slabs))
        low = np.concatenate([cells.low for cells in every])
        high = np.concatenate([cells.high for cells in every])
        padded = [
            np.pad(slab.weights, [(0, 0), (0, 0), (0, 0), (0, network.size - slab.weights.shape[-1])])
            for slab in field.slabs
        ]
        weights = np.concatenate(padded, axis=1).swapaxes(0, 1)
        tests = Layout.of(problem, field.axes).tests if forest.members.shape[1] > 1 else ()
        passed = np.zeros((len(low), 0))
        if tests:
            anchors, own = np.unique(np.concatenate([cells.anchors for cells in every]), axis=0, return_inverse=True)
            passed = outcomes_at(tests, field.axes, anchors)[own.ravel()]
        return cls(field, forest, network, (low + high) / 2, 2 / (high - low), weights, tests, passed)

    def __call__(self, point: Array, reach: Array) -> Array:
        """The unknowns at a point whose place is uncertain by `reach`. They are NaN where there is no cell."""
        slab, in_time = self._in_time(point)
        place = point[np.array(self.field.axes, int)]
        cell = self._cell(slab, jax.lax.stop_gradient(place), reach)
        in_space = jnp.ones(1)
        if self.field.axes:
            local = (place - jnp.asarray(self.centres)[cell]) * jnp.asarray(self.slopes)[cell]
            factors = _outputs(self.network.layer, within_unit(local))
            in_space = product(factors[axis][indices] for axis, indices in enumerate(self.network.indices.T))
        values = in_time @ (jnp.asarray(self.weights)[cell] @ in_space)
        return jnp.where(cell == _NONE, jnp.nan, values)

    def _in_time(self, point: Array) -> tuple[Array, Array]:
        """The point's slab, and the outputs of the layer in time."""
        breaks = self.field.breaks
        if self.field.time is None or breaks is None:
            return 0, jnp.ones(1)
        time = point[self.field.time]
        slab = jnp.sum(time > np.append(breaks[1:-1], np.inf))
        local = (time - jnp.asarray(breaks)[slab]) * jnp.asarray(2 / np.diff(breaks))[slab] - 1
        return slab, _outputs(time_layer(self.weights.shape[1] - 1), within_unit(local)[None])[0]

    def _cell(self, slab: Array, place: Array, reach: Array) -> Array:
        probes = place[None]
        if self.forest.has_empty_leaves:  # a point of the outline may lie on the side of one
            corners = np.array(list(itertools.product((-1.0, 1.0), repeat=len(place))))
            tree = self.field.slabs[0].cells.tree
            wide = SLACK * (tree.high[0] - tree.low[0])
            probes = jnp.concatenate([probes, place + reach * corners, place + wide * corners])
        cells = self.forest.candidates(slab, probes)
        if not self.tests:
            return cells[0]
        agreement = jnp.asarray(self.passed)[cells] @ outcomes(self.tests, self.field.axes, reach, place)
        return cells[jnp.argmax(jnp.where(cells == _NONE, -jnp.inf, agreement))]


def _outputs(layer: SineLayer, local: Array) -> Array:
    """Shaped (len(local), degree + 1), from their Chebyshev series."""
    degree = layer.degree + _TAIL
    nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
    coefficients = np.polynomial.chebyshev.chebfit(nodes, layer.outputs(nodes), degree)
    return series(local, False, degree) @ coefficients
