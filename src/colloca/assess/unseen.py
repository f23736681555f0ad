"""Cells in which a narrow feature of a source, a coefficient or a condition lies between the points."""

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Block
from colloca.discretise.equations import Equations
from colloca.language.nodes import Coordinate, Expr, Jet, Normal

_REACH = 0.06  # of their spread: how far past its outermost Gauss points a group extends, for six points or more


def unseen_cells(equations: Equations, vectors: Floats, negligible: float = 0.0) -> Bools:
    """At the last stage. A feature in the unknowns alone may stay unseen in a `negligible` share of the volume."""
    discretisation = equations.discretisation
    flags = np.zeros(len(discretisation.mesh.cells), bool)
    for block in discretisation.blocks if discretisation.formulation.axes else ():
        if block.term.features and block.term.kind != "interface":
            site = block.site
            padded = site.starts[:-1, None] + np.arange(site.sizes.max()) % site.sizes[:, None]
            values = _leaf_values(block, equations.stages.rates(vectors)[:, -1:], equations.stages.times[-1:])
            samples = {leaf: own[0, padded] for leaf, own in values.items()}
            low, high = _bounds(block, samples)
            matters = discretisation.space.shares[site.cells[:, 0]] > negligible
            for leaf, hidden in block.term.features.hidden_in(low, high, samples).items():
                flags[site.cells[hidden & (matters | (not isinstance(leaf, Jet))), 0]] = True
    return flags


def unseen_in_time(equations: Equations, vectors: Floats) -> tuple[float, float]:
    """The share of the points at which a feature passes between the stages: of a source, and of the unknowns' own."""
    formulation = equations.discretisation.formulation
    stages = equations.stages
    rates = stages.rates(vectors)
    time = Coordinate.of(formulation.time) if formulation.time is not None else None
    shares = [0.0, 0.0]
    for block in equations.discretisation.blocks:
        features = block.term.features
        of_unknowns = any(isinstance(leaf, Jet) for leaf in features.leaves)
        if block.term.kind == "interface" or not (of_unknowns or time in features.leaves):
            continue
        first = rates[:, :1].copy()  # what has no value at the start keeps that of the first stage
        first[: len(stages.start), 0] = stages.start
        values = _leaf_values(block, np.hstack([first, rates]), np.append(stages.time, stages.times))
        for leaf, own in values.items():
            if isinstance(leaf, Jet) and formulation.rate(leaf) >= formulation.rates[leaf.unknown]:
                own[0] = own[1]
        low = {leaf: own.min(axis=0) for leaf, own in values.items()}
        high = {leaf: own.max(axis=0) for leaf, own in values.items()}
        hidden = features.hidden_in(low, high, {leaf: own[1:].T for leaf, own in values.items()})
        weights = block.site.points.weights / block.site.points.weights.sum()
        for leaf, flags in hidden.items():
            if leaf == time or isinstance(leaf, Jet):
                shares[leaf != time] = max(shares[leaf != time], float(weights @ flags))
    return shares[0], shares[1]


def _leaf_values(block: Block, rates: Floats, times: Floats) -> dict[Expr, Floats]:
    """Of the leaves that the block's features use, each shaped (times, points)."""
    leaves = block.term.features.leaves
    known = block.coordinates(times)
    if any(isinstance(leaf, Jet) for leaf in leaves):
        known |= dict(zip(block.term.jets, block.jets(rates)))
    zero = np.zeros((len(times), len(block.site)))
    return {leaf: known[leaf].reshape(len(times), -1) + zero for leaf in leaves}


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
