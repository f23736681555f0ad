"""From a tree on a domain to its mesh."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.tree import Tree
from colloca.networks.cellwise import Cells
from colloca.partition.layout import Layout
from colloca.partition.mesh import OUTSIDE, Mesh, Points, gauss_rule

# The share of its leaf below which a cell is rounding in the geometry, and is left out.
_NEGLIGIBLE = 1e-12
# Flat pieces that the first tree follows. A part with more is left to cut cells, which need no alignment.
_MOST_FLATS = 400
_THINNEST = 1e-9  # of the domain: flats nearer to each other than this are one


def first_tree(layout: Layout, periodic: Bools) -> Tree:
    """Cut along the flat walls and interfaces, so that they become faces, and in half along each periodic axis."""
    tree = Tree.root(layout.low, layout.high)
    flats = layout.flats
    extents = np.where(flats.high > flats.low, flats.high - flats.low, 1.0).prod(axis=1)
    largest = np.argsort(-extents, kind="stable")[:_MOST_FLATS]
    axis, low, high = flats.axis[largest], flats.low[largest], flats.high[largest]
    value = low[np.arange(len(axis)), axis]
    gap = _THINNEST * (layout.high - layout.low)
    pending = [0]
    while pending:
        leaf = pending.pop()
        inner_low = tree.low[leaf] + gap
        inner_high = tree.high[leaf] - gap
        crossing = np.flatnonzero(((low < inner_high) & (high > inner_low)).all(axis=1))
        if not crossing.size:
            continue
        # The flat that spans most of the leaf, and among equals the most central, leaves the fewest needless cuts.
        widths = tree.high[leaf] - tree.low[leaf]
        spans = (np.minimum(high, tree.high[leaf]) - np.maximum(low, tree.low[leaf])) / widths
        coverage = np.where(high > low, spans, 1.0).prod(axis=1)
        off_centre = np.abs((value - tree.low[leaf, axis]) / widths[axis] - 0.5)
        best = crossing[[np.argmax((coverage - 0.1 * off_centre)[crossing])]]
        tree = tree.split(np.array([leaf]), axis[best], value[best])
        pending += [tree.child[leaf], tree.child[leaf] + 1]
    leaves = tree.leaves
    spanning = (tree.low[leaves] == layout.low) & (tree.high[leaves] == layout.high)
    return tree.divided(leaves, 0.5 * (spanning & periodic))  # so that no cell is its own neighbour


@dataclass(frozen=True, eq=False)
class _Register:
    """Which cell each region of each leaf is."""

    layout: Layout
    leaf: Ints
    region: Ints
    cut: Bools  # by node of the tree

    def cells_at(self, leaves: Ints, points: Floats) -> Ints:
        """For points that lie in these leaves. A leaf of OUTSIDE is beyond the root."""
        first = np.searchsorted(self.leaf, leaves, "left")
        count = np.searchsorted(self.leaf, leaves, "right") - first
        cut = self.cut[leaves] & (count > 0)
        found = np.where((count > 0) & ~cut, first, OUTSIDE)
        rows = np.flatnonzero(cut)
        if rows.size:
            regions = self.layout.regions(points[rows])
            for place in range(count.max()):
                cells = first[rows] + np.minimum(place, count[rows] - 1)
                matches = self.region[cells] == regions
                found[rows[matches]] = cells[matches]
        return found


def build_mesh(layout: Layout, tree: Tree, periodic: Bools, order: int) -> Mesh:
    leaves = tree.leaves
    cut = np.zeros(len(tree.axis), bool)
    if tree.dimension:
        cut[leaves] = layout.is_cut(tree.low[leaves], tree.high[leaves])
    register, interior = _interior(layout, tree, cut, order)
    sheets = [_faces(register, tree, axis, bool(periodic[axis]), order) for axis in range(tree.dimension)]
    if cut.any():
        sheets.append(_surfaces(register, tree, order))
    nothing = interior[np.zeros(len(interior), bool)]
    seams, walls = _sorted_out(Points.joined([replace(nothing, cells=np.zeros((0, 2), int)), *sheets]))
    cells = _framed(tree, register, interior, seams, walls)
    return Mesh(layout, order, cells, cut[register.leaf], interior, seams, walls)


def _interior(layout: Layout, tree: Tree, cut: Bools, order: int) -> tuple[_Register, Points]:
    whole = tree.leaves[~cut[tree.leaves]]
    regions = layout.regions((tree.low[whole] + tree.high[whole]) / 2) if tree.dimension else np.zeros(1, int)
    filled = regions != OUTSIDE
    box, points, weights = gauss_rule(tree.low[whole[filled]], tree.high[whole[filled]], order)
    leaf = whole[filled][box]
    region = regions[filled][box]
    if cut.any():
        rule = layout.volume_rule(tree.low[cut], tree.high[cut], order)
        points = np.vstack([points, rule.points])
        weights = np.concatenate([weights, rule.weights])
        leaf = np.concatenate([leaf, np.flatnonzero(cut)[rule.box]])
        region = np.concatenate([region, rule.region])
    known, numbered = np.unique(region, return_inverse=True)
    keys, owners = np.unique(leaf * len(known) + numbered, return_inverse=True)
    cell_leaf, cell_region = np.divmod(keys, len(known))
    real = np.bincount(owners, weights) > _NEGLIGIBLE * np.prod(tree.high - tree.low, axis=1)[cell_leaf]
    register = _Register(layout, cell_leaf[real], known[cell_region[real]], cut)
    return register, Points.inside(points, weights, (np.cumsum(real) - 1)[owners])[real[owners]]


def _faces(register: _Register, tree: Tree, axis: int, periodic: bool, order: int) -> Points:
    """The faces across one axis, each as large as the smaller of its two leaves allows."""
    start, end = tree.low[0, axis], tree.high[0, axis]
    leaves = tree.leaves
    inner = leaves if periodic else leaves[tree.high[leaves, axis] < end]
    low = tree.low[inner].copy()
    high = tree.high[inner].copy()
    low[:, axis] = high[:, axis] = np.where(high[:, axis] == end, start, high[:, axis])
    queries, ahead = tree.overlaps(low, high)
    behind = inner[queries]
    if not periodic:
        first = leaves[tree.low[leaves, axis] == start]
        last = leaves[tree.high[leaves, axis] == end]
        behind = np.concatenate([behind, np.full(len(first), OUTSIDE), last])
        ahead = np.concatenate([ahead, first, np.full(len(last), OUTSIDE)])
    used = np.isin(behind, register.leaf) | np.isin(ahead, register.leaf)
    behind, ahead = behind[used], ahead[used]
    one = np.where(behind == OUTSIDE, ahead, behind)
    other = np.where(ahead == OUTSIDE, behind, ahead)
    low = np.maximum(tree.low[one], tree.low[other])
    high = np.minimum(tree.high[one], tree.high[other])
    low[:, axis] = high[:, axis] = np.where(behind == OUTSIDE, start, tree.high[one, axis])

    crossed = (register.cut[one] | register.cut[other]) & (tree.dimension > 1)
    box, points, weights = gauss_rule(low[~crossed], high[~crossed], order)
    face = np.flatnonzero(~crossed)[box]
    if crossed.any():
        rule = register.layout.volume_rule(low[crossed], high[crossed], order)
        face = np.concatenate([face, np.flatnonzero(crossed)[rule.box]])
        points = np.vstack([points, rule.points])
        weights = np.concatenate([weights, rule.weights])
    normals = np.tile(np.eye(tree.dimension)[axis], (len(points), 1))
    wrap = normals * np.where(periodic & (points[:, [axis]] == end), start - end, 0.0)
    step = register.layout.margin * normals
    sides = [register.cells_at(behind[face], points - step), register.cells_at(ahead[face], points + wrap + step)]
    return Points(points, weights, face, np.stack(sides, axis=1), normals, wrap)


def _surfaces(register: _Register, tree: Tree, order: int) -> Points:
    """The outline and the interfaces inside the cut leaves."""
    rule = register.layout.surface_rule(tree.low[register.cut], tree.high[register.cut], order)
    leaves = np.flatnonzero(register.cut)[rule.box]
    step = register.layout.margin * rule.normals
    behind = register.cells_at(leaves, rule.points - step)
    ahead = register.cells_at(leaves, rule.points + step)
    # The normals have either sign. Each is turned to leave the cell of the higher number.
    normals = np.where((behind < ahead)[:, None], -rule.normals, rule.normals)
    sides = np.stack([np.maximum(behind, ahead), np.minimum(behind, ahead)], axis=1)
    group = _patches(rule.box, rule.surface, tree.dimension)
    return Points(rule.points, rule.weights, group, sides, normals, np.zeros_like(normals))


def _patches(box: Ints, surface: Ints, dimension: int) -> Ints:
    """A group for each surface in each leaf, or one for all where more meet than at a corner.

    Each group's low moments are held to zero, and a cell has too few weights to do that for every facet of a mesh.
    """
    count = surface.max(initial=0) + 1
    surfaces_in = np.bincount(np.unique(box * count + surface) // count)
    return box * count + np.where(surfaces_in[box] > dimension, 0, surface)


def _sorted_out(sheets: Points) -> tuple[Points, Points]:
    """The seams, which have a cell on each side, and the walls, which have one."""
    behind, ahead = sheets.cells.T
    count = sheets.cells.max(initial=0) + 2
    sheets = replace(sheets, group=(sheets.group * count + behind + 1) * count + ahead + 1)
    seams = sheets[(behind != OUTSIDE) & (ahead != OUTSIDE) & (behind != ahead)]
    walls = sheets[(behind == OUTSIDE) != (ahead == OUTSIDE)]
    turned = walls.cells[:, :1] == OUTSIDE
    return seams, replace(
        walls,
        points=walls.points + turned * walls.wrap,
        cells=walls.cells.max(axis=1, keepdims=True),
        normals=np.where(turned, -walls.normals, walls.normals),
        wrap=np.zeros_like(walls.wrap),
    )


def _framed(tree: Tree, register: _Register, interior: Points, seams: Points, walls: Points) -> Cells:
    """A whole cell's frame is its leaf, and a cut cell's the box around its points."""
    low = tree.low[register.leaf].copy()
    high = tree.high[register.leaf].copy()
    cut = register.cut[register.leaf]
    if cut.any():
        least = 1e-7 * (high - low)  # a frame is never flat
        points = np.vstack([interior.points, walls.points, seams.points, seams.points + seams.wrap])
        owners = np.concatenate([interior.cells[:, 0], walls.cells[:, 0], *seams.cells.T])
        low[cut] = np.inf
        high[cut] = -np.inf
        for axis in range(tree.dimension):
            np.minimum.at(low[:, axis], owners[cut[owners]], points[cut[owners], axis])
            np.maximum.at(high[:, axis], owners[cut[owners]], points[cut[owners], axis])
        high = np.maximum(high, low + least)
    heaviest = np.zeros(len(register.leaf))
    np.maximum.at(heaviest, interior.cells[:, 0], interior.weights)
    central = np.flatnonzero(interior.weights == heaviest[interior.cells[:, 0]])
    anchors = np.empty_like(low)
    anchors[interior.cells[central, 0]] = interior.points[central]
    return Cells(tree, register.leaf, low, high, anchors)
