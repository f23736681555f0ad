"""Fronts too thin for any sample to hit, found by the balance that they break.

Along any segment, a quantity's change must equal the integral of its derivative. Where it does not, a front lies
inside, and bisection finds it. This is the flux balance over a box, for equations that need not be in flux form.
"""

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch
from colloca.discretise.system import System
from colloca.language.features import Features
from colloca.language.nodes import Coordinate, Jet, raised_orders
from colloca.networks.trial import Field, Trial

_SEGMENTS, _SUSPECTS, _LENGTH = 600, 16, 0.02


def hidden_layers(trial: Trial, system: System, rng: Rng) -> Array:
    """Points on the thinnest fronts in the jets that the equations use. There are none where all balances hold."""
    box, found = trial.box, [np.empty((0, len(trial.box.low)))]
    plan, domain = system.blocks[0].formula.plan, system.problem.domain
    rows = {orders: row for row, orders in enumerate(plan)}
    for axis in sorted({*system.problem.scope.leading(range(len(box.low))), *system.problem.singled[:4]}):
        step = np.eye(len(box.low), dtype=int)[axis]
        pairs = [(row, rows[up]) for row, orders in enumerate(plan) if (up := raised_orders(orders, axis)) in rows]
        if not pairs:
            continue
        length = _LENGTH * box.width[axis]
        starts = box.between(axis, box.low[axis], box.high[axis] - length).sample(_SEGMENTS, rng)
        if domain.bulk and domain.bulk.round:
            starts[:, domain.bulk.span] = domain.bulk.sample(_SEGMENTS, rng, False)
        starts[:40:2, axis], starts[1:40:2, axis] = box.low[axis], box.high[axis] - length  # layers cling to walls
        if (
            domain.shape or system.division or (domain.bulk and domain.bulk.round)
        ):  # the balance holds only within one region
            along = (starts + length * np.linspace(1e-6, 1 - 1e-6, 9)[:, None, None] * step).reshape(-1, len(step))
            regions = np.where(domain.contains(along), system.regions(along), np.nan).reshape(9, -1)
            if not len(starts := starts[(regions == regions[0]).all(axis=0)]):
                continue
        left, right = trial.jets(starts, plan), trial.jets(starts + length * step, plan)
        sizes = np.maximum(np.abs(left).mean(axis=1, keepdims=True), trial.factors(plan))
        sizes[0] = trial.scale
        while length > 1e-12 * box.width[axis]:
            gaps = np.max(
                [np.abs(right[a] - left[a] - length / 2 * (left[b] + right[b])) / sizes[a] for a, b in pairs],
                axis=(0, 2),
            )
            worst = np.argsort(-gaps)[:_SUSPECTS]
            worst = worst[gaps[worst] > 0.01]
            if not worst.size:
                break
            length /= 2
            middles = starts[worst] + length * step
            found.append(middles)
            middle = trial.jets(middles, plan)
            starts = np.concatenate([starts[worst], middles])
            left, right = np.hstack([left[:, worst], middle]), np.hstack([middle, right[:, worst]])
    return np.concatenate(found)


def passes_unseen(batch: Batch, field: Field) -> bool:
    """Whether a coefficient has a narrow feature in the range that an unknown sweeps, which no point sees."""
    equations = batch.groups[0]
    formula = equations.block.formula
    features = Features(formula.expressions)
    jets = [leaf for leaf in features.leaves if isinstance(leaf, Jet)]
    if not jets or any(type(leaf) not in (Jet, Coordinate) for leaf in features.leaves):
        return False
    points = np.vstack([group.site.points for group in batch.groups])  # the equations' come first
    values = field.jets(points, formula.plan)
    known = {jet: values[formula.plan.index(jet.orders), :, jet.unknown] for jet in jets}
    known |= {leaf: points[:, leaf.axis] for leaf in features.leaves if leaf not in jets}
    low = {leaf: own.min(keepdims=True) for leaf, own in known.items()}
    high = {leaf: own.max(keepdims=True) for leaf, own in known.items()}
    hidden = features.hidden_in(
        low, high, {leaf: own[None, : len(equations.site.points)] for leaf, own in known.items()}
    )
    return any(hidden[jet].any() for jet in jets)
