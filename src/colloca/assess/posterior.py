"""How closely readings fix the inferred quantities, and what they leave free."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.assess.diagnosis import Diagnosis
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import formula_in
from colloca.language.calculus import partial
from colloca.linalg.damped import Orthogonal
from colloca.networks.trial import Trial
from colloca.problem.regions import anchor_of
from colloca.training.constrained import DAMPING, freedoms, picks, responses

_MODES = 80


@dataclass(frozen=True)
class Posterior:
    errors: dict[str, dict[str, Any]]  # by constant: its standard error and its 95% interval
    correlations: dict[str, dict[str, float]]
    modes: Array  # changes in the parameters whose squared effects sum to the variance of any quantity
    freedoms: list[float]  # that the fit takes from each series
    free: tuple[Diagnosis, ...]


def posterior(trial: Trial, sampler: GuidedSampler) -> Posterior | None:
    """By linearising about the fit, as classical least squares does. None where that is not finite."""
    from scipy.special import stdtrit

    objective, problem = sampler.objective, sampler.system.problem
    assert objective is not None
    for series in objective.series:
        series.refresh(trial)
    batch = sampler.draw(trial, 3 * trial.size)
    jacobian = batch.linearise(trial)[1]
    if not np.isfinite(jacobian.sum()):
        return None
    factors = Orthogonal(jacobian, DAMPING)
    taken = freedoms(objective, batch, factors, jacobian)
    noise, reach = 1.0, 1.96  # the noise against that which the weights assume; a 95% interval in standard errors
    if estimated := [(each, used) for each, used in zip(objective.series, taken) if each.readings.sigma is None]:
        spare = sum(len(each.cells) - used for each, used in estimated)
        noise = np.sqrt(sum(each.squares / each.sigma**2 for each, _ in estimated) / spare) if spare > 0.5 else np.nan
        reach = float(stdtrit(max(spare, 1), 0.975))
    if all(each.readings.sigma == 0 for each in objective.series):
        noise = np.nan

    indices, anchor = [raw.unknown for raw in objective.constants], anchor_of(problem.domain)[None]
    everywhere = trial.value_rows(sampler.system.interior.sample(300, sampler.rng), trial.scale)
    main = np.linalg.svd(factors.whitened(np.vstack([1e3 * picks(trial, objective), everywhere])), full_matrices=False)[
        2
    ][:_MODES]
    modes = noise * batch.emphasis * factors.coloured(main)
    if not indices:
        return Posterior({}, {}, modes, taken, ())

    # The solution's response to each constant alone, and what the goals see of it. The equations' own rows are left
    # out: they hold only the network's error, which is no information.
    seen = jacobian[batch.vanishing :] @ responses(trial, factors, objective).T / batch.emphasis
    _, gains, directions = np.linalg.svd(seen, full_matrices=False)
    names = [problem.unknowns[index] for index in indices]
    forms = [problem.expression(name) for name in names]
    formula = formula_in(problem, [*forms, *map(partial, forms, objective.constants)])
    values, slopes = np.split(formula.values(trial, formula.site(anchor, sampler.system.interior))[:, 0], 2)
    root = slopes[:, None] * directions.T / gains
    errors = np.linalg.norm(root, axis=1)
    correlations = (root @ root.T / np.outer(errors, errors)).clip(-1, 1)

    sensitivity = gains * objective.weighed(batch, trial, equal=True).emphasis  # in units of the fields' sizes
    loose = (sensitivity < 1e-5) | ((gains < 1e-3 * gains[0]) & (gains < noise))
    return Posterior(
        {
            name: {"stderr": error, "interval": [value - reach * error, value + reach * error]}
            for name, value, error in zip(names, values.tolist(), (noise * errors).tolist())
        },
        {name: dict(zip(names, row)) for name, row in zip(names, correlations.tolist())},
        modes,
        taken,
        (_not_identifiable(names, values, slopes, directions[loose]),) if loose.any() else (),
    )


def _not_identifiable(names: list[str], values: Array, slopes: Array, free: Array) -> Diagnosis:
    involved = np.flatnonzero(np.linalg.norm(free, axis=0) > 0.02)
    listed = " and ".join(names[index] for index in involved)
    if len(involved) == len(free):
        message = (
            f"The readings do not fix {listed}: there is next to no effect on them, or they push the value to its "
            "bound. Move it to [define], or add readings that depend on it."
        )
        return Diagnosis("not-identifiable", message)
    # A combination is written as a product or as a sum, whichever has the simpler numbers.
    changes, own, tried = (free * slopes)[:, involved], values[involved], []
    for product in (True, False):
        rows = np.linalg.svd(np.nan_to_num(changes / own if product else changes))[2][len(free) :]
        for place in range(len(rows)):  # to reduced echelon form
            pivot = np.argmax(np.abs(rows[place]) > 0.02 * np.abs(rows[place]).max())
            lead = rows[place] / rows[place, pivot]
            rows = np.where(np.arange(len(rows))[:, None] == place, lead, rows - np.outer(rows[:, pivot], lead))
        tried.append((np.abs(2 * rows - np.round(2 * rows)).max() - 1e-3 * product, product, np.round(rows, 2)))
    _, product, rows = min(tried, key=lambda each: each[0])
    fixed = " and ".join(_combination([names[index] for index in involved], own, row, product) for row in rows)
    return Diagnosis(
        "not-identifiable",
        f"The readings cannot tell {listed} apart. They fix only the {'product' if product else 'sum'} {fixed}. "
        "Give one of them a value in [define], or add readings of another kind.",
    )


def _combination(names: list[str], values: Array, row: Array, product: bool) -> str:
    pairs = [(name, factor) for name, factor in zip(names, row.tolist()) if factor]
    if product:
        parts = [f"{'*' if power > 0 else '/'}{name}{f'^{abs(power):g}' * (abs(power) != 1)}" for name, power in pairs]
        return f"{''.join(parts)[1:]} = {np.prod(values.astype(complex) ** row).real:.4g}"
    parts = [
        f" {'+' if factor > 0 else '-'} {f'{abs(factor):g}*' * (abs(factor) != 1)}{name}" for name, factor in pairs
    ]
    return f"{''.join(parts)[3:]} = {values @ row:.4g}"
