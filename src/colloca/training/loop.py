"""The one training loop."""

from colloca.discretise.sampling import GuidedSampler
from colloca.networks.trial import Trial
from colloca.training.gauss_newton import GaussNewton
from colloca.training.monitor import Monitor

_ROWS_PER_WEIGHT = 1.7
_STEPS_PER_DRAW = 2  # on fixed points the loss falls to nothing while the function swings between them


def train(trial: Trial, optimiser: GaussNewton, sampler: GuidedSampler, steps: int, monitor: Monitor) -> Trial:
    for step in range(steps):
        if monitor.expired:
            break
        if step % _STEPS_PER_DRAW == 0:
            batch = sampler.draw(trial, int(_ROWS_PER_WEIGHT * trial.size))
        trial, residual = optimiser.step(trial, batch)
        monitor.tell(steps=monitor.progress.steps + 1, weights=trial.size, residual=residual)
    return trial
