"""Cells in which a narrow feature of a source, a coefficient or a condition lies between the points."""

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Block
from colloca.discretise.equations import Equations
from colloca.language.nodes import Coordinate, Expr, Jet

_REACH = 0.06  # of their spread: how far past its outermost Gauss points a group extends, for six points or more


def unseen_cells(equations: Equations, vectors: Floats, negligible: float = 0.0) -> Bools:
    """By cell and axis, at the last stage. One in the unknowns may stay unseen in a `negligible` share of space."""
    discretisation = equations.discretisation
    axes = discretisation.formulation.axes
    flags = np.zeros(discretisation.mesh.widths.shape, bool)
    for block in discretisation.blocks if axes else ():
        if block.term.features and block.term.kind != "interface":
            rates = equations.stages.rates(vectors)[:, -1:]
            samples = _by_group(block, rates, equations.stages.times[-1:])
            low, high = _bounds(block, samples)
            if block.term.place.kind == "interior" and any(isinstance(leaf, Jet) for leaf in samples):
                on_faces = _by_group(block.stretched, rates, equations.stages.times[-1:])
                own = np.argsort(block.stretched.site.cells[:, 0])[np.argsort(np.argsort(block.site.cells[:, 0]))]
                for jet in (leaf for leaf in samples if isinstance(leaf, Jet)):
                    low[jet] = np.minimum(low[jet], on_faces[jet][own].min(axis=1))
                    high[jet] = np.maximum(high[jet], on_faces[jet][own].max(axis=1))
            cells = block.site.cells[:, 0]
            for leaf, hidden in block.term.features.hidden_in(low, high, samples).items():
                if isinstance(leaf, Jet):
                    flags[cells[hidden & (discretisation.space.shares[cells] > negligible)]] = True
                elif isinstance(leaf, Coordinate) and leaf.axis in axes:
                    flags[cells[hidden], axes.index(leaf.axis)] = True
    return flags


def _by_group(block: Block, rates: Floats, times: Floats) -> dict[Expr, Floats]:
    """The leaves' values at one time, shaped (groups, points). A small group repeats its points."""
    site = block.site
    padded = site.starts[:-1, None] + np.arange(site.sizes.max()) % site.sizes[:, None]
    return {leaf: values[0, padded] for leaf, values in _leaf_values(block, rates, times).items()}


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
    low = {leaf: values.min(axis=1) for leaf, values in samples.items()}
    high = {leaf: values.max(axis=1) for leaf, values in samples.items()}
    for place, axis in enumerate(block.formulation.axes):
        if (leaf := Coordinate.of(axis)) in samples:
            reach = _REACH * (high[leaf] - low[leaf])
            low[leaf] = np.maximum(low[leaf] - reach, mesh.tree.low[leaves, place])
            high[leaf] = np.minimum(high[leaf] + reach, mesh.tree.high[leaves, place])
    return low, high
