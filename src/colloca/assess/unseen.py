"""Cells in which a narrow feature of a source, a coefficient or a condition lies between the points."""

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Block
from colloca.discretise.equations import Equations
from colloca.language.nodes import Coordinate, Expr, Jet, Normal

_REACH = 0.06  # of their spread: how far past its outermost Gauss points a group extends, for six points or more


def unseen_cells(equations: Equations, vectors: Floats) -> Bools:
    """At the stages. An unknown is taken to range as it does over a cell's points and the seams around it."""
    discretisation = equations.discretisation
    flags = np.zeros(len(discretisation.mesh.cells), bool)
    rates = equations.stages.rates(vectors)
    for block in discretisation.blocks:
        if block.term.features and block.term.kind != "interface":
            for stage, time in enumerate(equations.stages.times):
                samples = _samples(block, rates[:, [stage]], np.array([time]))
                low, high = _bounds(block, samples)
                flags[block.site.cells[block.term.features.hidden(low, high, samples), 0]] = True
    return flags


def _samples(block: Block, rates: Floats, times: Floats) -> dict[Expr, Floats]:
    """Each leaf's values, shaped (groups, times × points). Small groups repeat their points."""
    site = block.site
    leaves = block.term.features.leaves
    known = block.coordinates(times)
    if any(isinstance(leaf, Jet) for leaf in leaves):
        known |= dict(zip(block.term.jets, block.jets(rates)))
    padded = site.starts[:-1, None] + np.arange(site.sizes.max()) % site.sizes[:, None]
    found = {}
    for leaf in leaves:
        values = np.broadcast_to(known[leaf].reshape(len(times), -1), (len(times), len(site)))
        found[leaf] = values[:, padded].swapaxes(0, 1).reshape(len(padded), -1)
    return found


def _bounds(block: Block, samples: dict[Expr, Floats]) -> tuple[dict[Expr, Floats], dict[Expr, Floats]]:
    mesh = block.space.mesh
    leaves = mesh.cells.leaf[block.site.cells[:, 0]]
    low, high = {}, {}
    for leaf, values in samples.items():
        reach = 0 if isinstance(leaf, Normal) else _REACH * np.ptp(values, axis=1)
        low[leaf] = values.min(axis=1) - reach
        high[leaf] = values.max(axis=1) + reach
        if isinstance(leaf, Coordinate) and leaf.axis in block.formulation.axes:
            axis = block.formulation.axes.index(leaf.axis)
            low[leaf] = np.maximum(low[leaf], mesh.tree.low[leaves, axis])
            high[leaf] = np.minimum(high[leaf], mesh.tree.high[leaves, axis])
        elif isinstance(leaf, Jet):  # it stops short of a value that it nowhere reaches, such as 0 for a density
            low[leaf] = np.maximum(low[leaf], values.min())
            high[leaf] = np.minimum(high[leaf], values.max())
    return low, high
