"""Fronts too thin for any sample to hit, found by the balance that they break.

Along any segment, a quantity's change must equal the integral of its derivative. Where it does not, a front lies
inside, and bisection finds it. This is the flux balance over a box, for equations that need not be in flux form.
"""

import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.taylor import Plan
from colloca.networks.trial import Trial

_SEGMENTS, _SUSPECTS, _LENGTH = 600, 16, 0.02


def hidden_layers(trial: Trial, plan: Plan, rng: Rng) -> Array:
    """Points on the thinnest fronts in the jets of `plan`. There are none where all balances hold."""
    box, found = trial.box, [np.empty((0, len(trial.box.low)))]
    for axis in range(len(box.low)):
        step = np.eye(len(box.low), dtype=int)[axis]
        pairs = [(row, plan.index(up)) for row, orders in enumerate(plan) if (up := tuple(orders + step)) in plan]
        if not pairs:
            continue
        length = _LENGTH * box.width[axis]
        starts = box.between(axis, box.low[axis], box.high[axis] - length).sample(_SEGMENTS, rng)
        starts[:40:2, axis], starts[1:40:2, axis] = box.low[axis], box.high[axis] - length  # layers cling to walls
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
