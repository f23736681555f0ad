"""Cells in which a narrow feature of a source, a coefficient or a condition lies between the points."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.discretise.collocation import Block
from colloca.discretise.equations import Equations
from colloca.discretise.stages import Stages
from colloca.language.nodes import Coordinate, Expr, Jet
from colloca.networks.sines import time_layer

_REACH = 0.06  # of their spread: how far past its outermost Gauss points a group extends, for six points or more
_TIMES = 49  # in a slab, at which the range of an unknown is sought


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
    """The leaves' values at one time, shaped (groups, points)."""
    return {leaf: values[0, _padded(block)] for leaf, values in _leaf_values(block, rates, times).items()}


def _padded(block: Block) -> Ints:
    """The points of each group. A small group repeats its own."""
    site = block.site
    return site.starts[:-1, None] + np.arange(site.sizes.max()) % site.sizes[:, None]


@dataclass(frozen=True, eq=False)
class Passing:
    """What lies between the stages of a slab."""

    of_sources: bool  # a feature in time
    of_unknowns: float  # the share of the points at which one in the unknowns does
    switching: float  # and that at which a jump or a kink in the unknowns is crossed, seen or not
    cells: Bools  # by cell and axis, where a spot that is narrow in space as well may be


def passing(equations: Equations, vectors: Floats) -> Passing:
    discretisation = equations.discretisation
    formulation = discretisation.formulation
    stages = equations.stages
    rates = stages.rates(vectors)
    assert formulation.time is not None
    time = Coordinate.of(formulation.time)
    of_sources = False
    of_unknowns = switching = 0.0
    cells = np.zeros(discretisation.mesh.widths.shape, bool)
    for block in discretisation.blocks:
        features = block.term.features
        has_unknowns = any(isinstance(leaf, Jet) for leaf in features.leaves)
        if block.term.kind == "interface" or not (has_unknowns or time in features.leaves):
            continue
        first = np.tensordot(stages.scheme.to_start, rates, (0, 1))[:, None]
        first[: len(stages.start), 0] = stages.start
        values = _leaf_values(block, np.hstack([first, rates]), np.append(stages.time, stages.times))
        low, high = {}, {}
        for leaf, own in values.items():
            if isinstance(leaf, Jet) and not formulation.rates[leaf.unknown]:
                own[0] = stages.scheme.to_start @ own[1:]
            low[leaf], high[leaf] = _range_in_slab(stages, own) if isinstance(leaf, Jet) else (own.min(0), own.max(0))
        samples = {leaf: own[1:].T for leaf, own in values.items()}
        weights = block.site.points.weights / block.site.points.weights.sum()
        switching = max(switching, float(weights @ features.switching(low, high)))
        for leaf, flags in features.hidden_in(low, high, samples).items():
            of_sources |= leaf == time and bool(flags.any())
            of_unknowns = max(of_unknowns, isinstance(leaf, Jet) * float(weights @ flags))
        in_space = [leaf for leaf in features.leaves if isinstance(leaf, Coordinate) and leaf.axis in formulation.axes]
        if time in features.leaves and in_space and not of_sources:
            spots = _spots(block, samples, time, values[time][0, 0])
            of_sources |= bool(spots[time].any())
            for leaf in in_space:
                cells[block.site.cells[spots[leaf] & spots[time], 0], formulation.axes.index(leaf.axis)] = True
    return Passing(of_sources, of_unknowns, switching, cells)


def _range_in_slab(stages: Stages, values: Floats) -> tuple[Floats, Floats]:
    """Of what has those values at the start and the stages. An extreme that lies between them gets a margin."""
    count = len(stages.times)
    between = time_layer(count).outputs(np.linspace(-1, 1, _TIMES)) @ stages.scheme.to_outputs @ values
    bend = np.abs(np.diff(between, 2, axis=0)).max(axis=0) / 8  # the most that it leaves a chord by
    return (
        np.minimum(values.min(axis=0), between[1:-1].min(axis=0) - bend),
        np.maximum(values.max(axis=0), between[1:-1].max(axis=0) + bend),
    )


def _spots(block: Block, by_point: dict[Expr, Floats], time: Expr, start: float) -> dict[Expr, Bools]:
    """What hides in the box of a group of points times the slab. `by_point` is shaped (points, stages)."""
    samples = {leaf: own[_padded(block)].reshape(len(block.site.sizes), -1) for leaf, own in by_point.items()}
    low, high = _bounds(block, samples)
    low[time], high[time] = np.minimum(low[time], start), np.maximum(high[time], start)
    return block.term.features.hidden_in(low, high, samples)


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
