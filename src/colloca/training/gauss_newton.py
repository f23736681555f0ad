"""Levenberg–Marquardt with geodesic acceleration."""

import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.linalg.damped import NormalEquations
from colloca.networks.trial import Trial

_PROBE = 0.1  # the share of a step over which the residual's curvature is measured


class GaussNewton:
    def __init__(self, damping: float = 0.1) -> None:
        self.damping = damping

    def restart(self) -> None:
        self.damping = max(self.damping, 0.01)

    def advance(self, trial: Trial, batch: Batch, steps: int) -> tuple[Trial, Array]:
        for _ in range(steps):
            trial, residual = self._step(trial, batch)
        return trial, residual

    def _step(self, trial: Trial, batch: Batch) -> tuple[Trial, Array]:
        residual, jacobian = batch.linearise(trial)
        before = float(np.linalg.norm(residual))
        equations = NormalEquations(jacobian)
        for _ in range(12):
            if equations.factor(self.damping):
                velocity = equations.solve(residual)
                slope = jacobian @ velocity
                curvature = 2 / _PROBE * ((batch.residual(trial.moved(_PROBE * velocity)) - residual) / _PROBE - slope)
                moved = trial.moved(velocity + equations.solve(curvature) / 2)
                left = batch.residual(moved)
                after = np.linalg.norm(left)
                if after < before:
                    gain = (before**2 - after**2) / (before**2 - np.sum((residual + slope) ** 2))
                    self.damping *= 0.35 if gain > 0.75 else 0.7 if gain > 0.4 else 1.2
                    return moved, left
            self.damping *= 2.5
        self.damping = min(self.damping, 1.0)
        return trial, residual
