"""The finish of a fit or a control problem: Gauss–Newton on the objective, with the equations as constraints.

The objective's least value is not zero, so progress is judged by the size of the step and not by that of the residual.
"""

import numpy as np

from colloca.arrays import Array, rms
from colloca.discretise.batch import Batch
from colloca.discretise.objective import FIRMNESS, Objective
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.series import spread
from colloca.linalg.damped import Orthogonal, orthogonal
from colloca.networks.trial import Trial, values
from colloca.training.damping import Attempt, search_damping

DAMPING = 1e-10
_STEPS = 14
_FARTHEST = 1.0  # that a constant's logarithm moves in a step
_CLOSE = 0.03  # a step that changes the fields by less than this share of their size needs no search
_SHARES = (1.0, 0.5, 0.2, 0.05, 0.01)  # of a step, in the order tried
_CORRECTIONS = 4  # of second order, on each
_LINEAR = 0.05  # a residual within this share of its linear model needs no further correction


def settle(
    origin: Trial, batch: Batch, sampler: GuidedSampler, guide: Trial | None
) -> tuple[Trial, Batch, Orthogonal | None, Array]:
    """The best trial function in the tangent space at `origin`, its batch and factors, and its next step's size."""
    objective, system = sampler.objective, sampler.system
    assert objective is not None
    trial, points, factors, change = origin, system.interior.sample(400, sampler.rng), None, np.inf * origin.scale
    for series in objective.series:
        series.refresh(guide or origin)
    misfit, last, stride = np.inf, None, 1.0
    moved: Trial | None
    for count in range(_STEPS):
        residual, jacobian = batch.linearise(trial, guide)
        if not np.isfinite(residual.sum() + jacobian.sum()):
            return trial, batch, None, change
        factors = None  # so that two are never held
        factors = orthogonal(jacobian, DAMPING)
        so_far = trial.since(origin)
        step, before = factors.solve(residual - jacobian @ so_far)[0] - so_far, values(guide or trial, points)
        unbiased, moves, wanted = _freed(step, trial, residual, jacobian, batch, factors, objective)
        after = system.shown(values(trial.moved(unbiased), points), points, before)
        change = rms(after - system.shown(before, points, before), 0)
        close = (largest := float(np.max(change / trial.scale))) < _CLOSE
        if objective.constants and not guide:
            step = step / max(1.0, np.abs(picks(trial, objective) @ step).max() / _FARTHEST)
        if guide:
            moved = trial.moved(unbiased if close else step)
        elif close and objective.constants:
            # Where the misfit is large, Gauss–Newton overshoots or creeps. The last two steps show by how much.
            if last is not None and (turn := wanted - last).any():
                stride = float(np.clip(-stride * (last @ turn) / (turn @ turn), 0.05, 3))
            unbiased, last = unbiased + (stride - 1) * wanted @ moves, wanted
            moved = trial.moved(unbiased)
            moved = moved.moved(factors.solve(batch.residual(moved) - residual - jacobian @ unbiased)[0])
        else:
            last, stride = None, 1.0
            moved = _advanced(trial, step, residual, jacobian @ step, batch, factors)
        trial, guide, emphasis, earlier = moved or trial, None, batch.emphasis, misfit
        misfit = batch.norm(trial)
        retuned = close and _retune(objective, trial, batch, factors, jacobian, misfit)
        objective.calibrate(
            batch, trial, _bending(batch, trial, factors, jacobian), 0 if close else 3e-3 * min(largest, 1)
        )
        del jacobian
        reweighed = objective.weighed(batch, trial)
        steady = not retuned and abs(np.log(reweighed.emphasis / emphasis)) < 1
        if steady and (not moved or largest < max(2 * misfit, objective.tol / 30)):
            break
        if trial.network.spectral and misfit > max(3e-3, 0.7 * earlier) and count > 1:  # it cannot resolve the solution
            break
        batch, last = (batch, last) if steady else (reweighed, None)
    objective.firmness = max(objective.firmness, FIRMNESS)
    return trial, batch, factors, change


def picks(trial: Trial, objective: Objective) -> Array:
    """The rows that give each constant's change in a step."""
    rows = trial.value_rows(trial.box.centre[None], np.ones(len(trial.scale)))
    return rows[[raw.unknown for raw in objective.constants]]


def responses(trial: Trial, factors: Orthogonal, objective: Objective) -> Array:
    """For each constant, the step that raises its raw unknown by 1 and solves the equations anew."""
    steps = factors.coloured(factors.whitened(rows := picks(trial, objective)))
    return np.linalg.lstsq(steps @ rows.T, steps, rcond=1e-300)[0]


def _freed(
    step: Array, trial: Trial, residual: Array, jacobian: Array, batch: Batch, factors: Orthogonal, objective: Objective
) -> tuple[Array, Array, Array]:
    """The step with its constants chosen by the goals alone, and the constants' responses and changes.

    A network fits best at the constants that it was trained for, and least squares would count that in their favour.
    """
    if not objective.constants:
        return step, None, None
    moves, rows = responses(trial, factors, objective), batch.vanishing
    inverse = np.linalg.pinv(jacobian[rows:] @ moves.T, 1e-5)
    freed = step - inverse @ (residual + jacobian @ step)[rows:] @ moves
    return freed, moves, picks(trial, objective) @ freed


def _bending(batch: Batch, trial: Trial, factors: Orthogonal, jacobian: Array) -> float:
    """How much of the equations' residual is there only because the goals pull on them."""
    pull, rows = batch.residual(trial), batch.vanishing
    pull[:rows] = 0
    return float(np.linalg.norm(jacobian[:rows] @ factors.solve(pull)[0]))


def _advanced(
    trial: Trial, step: Array, residual: Array, slope: Array, batch: Batch, factors: Orthogonal
) -> Trial | None:
    """A share of the step that lowers the residual, once what it does to the nonlinear terms is undone."""
    target = float(np.linalg.norm(residual)) * (1 + 1e-12)

    def attempt(share: float) -> Attempt[Trial]:
        moved = trial.moved(share * step)
        best = Attempt(moved, np.inf, target)
        for _ in range(_CORRECTIONS):
            left = batch.residual(moved)
            norm = float(np.linalg.norm(left))
            if norm < best.residual:
                best = Attempt(moved, norm, target)
            nonlinear = left - residual - share * slope
            if not np.isfinite(norm) or np.linalg.norm(nonlinear) < _LINEAR * norm:
                break
            moved = moved.moved(factors.solve(nonlinear)[0])
        return best

    best = search_damping(attempt, _SHARES)
    return best.result if best.residual < target else None


def freedoms(objective: Objective, batch: Batch, factors: Orthogonal, jacobian: Array) -> list[float]:
    """How many numbers the fit takes from each series of readings."""
    rows = batch.split(jacobian)[len(batch.groups) :]
    return [float(np.sum(factors.whitened(part[0]) ** 2)) for part in rows[: len(objective.series)]]


def _retune(
    objective: Objective, trial: Trial, batch: Batch, factors: Orthogonal, jacobian: Array, misfit: float
) -> bool:
    """Stiffen any fences, and estimate the noise and the smoothing by maximising the evidence. Returns whether
    anything changed.
    """
    if objective.fences and objective.stiffness**2 < 10 / objective.tol:
        objective.stiffness *= 3
        return True
    if not objective.roughness and len(objective.series) < 2:
        return False  # the only weight has no effect
    if len(trial.tangents) > 1 and all(each.sigma > 30 * misfit * spread(each.readings) for each in objective.series):
        return False  # a witness has to answer the same question as its candidate

    def updated(old: float, new: float) -> float:
        return float(np.clip(new, old / 30, old * 30)) if abs(np.log(new / old)) > 0.2 else old

    taken, before = (
        freedoms(objective, batch, factors, jacobian),
        [objective.smoothing, *(each.sigma for each in objective.series)],
    )
    for series, used in zip(objective.series, taken):
        if not series.readings.sigma:
            series.refresh(trial)
            noise = np.sqrt(series.squares / max(len(series.cells) - used, 1)) * (series.readings.sigma is None)
            series.sigma = updated(series.sigma, max(noise, (misfit + 1e-11) * spread(series.readings)))
    if objective.roughness:
        rough = Batch(tuple(objective.roughness)).norm(trial)
        bent = max(sum(taken) - len(objective.constants) - 3 * len(objective.roughness), 0.5)
        objective.smoothing = updated(objective.smoothing, min(np.sqrt(bent) / (rough + 1e-300), 1e3))
    return before != [objective.smoothing, *(each.sigma for each in objective.series)]
