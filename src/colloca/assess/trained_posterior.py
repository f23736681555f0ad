"""The posterior of a fit by one trained network, whose weights take part in the least squares."""

import numpy as np

from colloca.arrays import Array
from colloca.assess.posterior import MODES, Posterior, noise_level, posterior_of
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import formula_in
from colloca.language.calculus import partial
from colloca.linalg.damped import Orthogonal
from colloca.networks.trial import Trial
from colloca.problem.regions import anchor_of
from colloca.training.constrained import DAMPING, freedoms, picks, responses


def posterior(trial: Trial, sampler: GuidedSampler) -> tuple[Posterior, Array, list[float]] | None:
    """With the noise's modes, as steps in the weights, and the freedoms taken from each series. None if not finite."""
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
    squares = [each.squares / each.sigma**2 for each in objective.series]
    noise = noise_level(problem.readings, squares, taken)

    indices, anchor = [raw.unknown for raw in objective.constants], anchor_of(problem.domain)[None]
    everywhere = trial.value_rows(sampler.system.interior.sample(300, sampler.rng), trial.scale)
    whitened = factors.whitened(np.vstack([1e3 * picks(trial, objective), everywhere]))
    modes = noise.level * batch.emphasis * factors.coloured(np.linalg.svd(whitened, full_matrices=False)[2][:MODES])
    if not indices:
        return Posterior({}, {}, ()), modes, taken

    # The solution's response to each constant alone, and what the goals see of it. The equations' own rows are left
    # out: they hold only the network's error, which is no information.
    seen = jacobian[batch.vanishing :] @ responses(trial, factors, objective).T / batch.emphasis
    names = [problem.unknowns[index] for index in indices]
    forms = [problem.expression(name) for name in names]
    formula = formula_in(problem, [*forms, *map(partial, forms, objective.constants)])
    values, slopes = np.split(formula.values(trial, formula.site(anchor, sampler.system.interior))[:, 0], 2)
    size = 1 / objective.weighed(batch, trial, equal=True).emphasis
    return posterior_of(names, values, slopes, seen, size, noise), modes, taken
