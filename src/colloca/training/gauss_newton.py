"""Levenberg–Marquardt with geodesic acceleration."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.linalg.damped import ChunkedEquations, Equations, NormalEquations
from colloca.linalg.machine import Machine, in_use
from colloca.networks.trial import Trial

_PROBE = 0.1  # the share of a step over which the residual's curvature is measured


def form_for(machine: Machine, rows: int, size: int) -> str:
    """How a step with a Jacobian of this shape is taken. The matrices may fill three quarters of the memory."""
    numbers, devices = 0.75 * machine.memory / 8, machine.devices
    if devices and 2 * rows * size / devices.processes + 3 * size**2 < numbers:
        return "sharded"
    if rows * size + 2 * min(rows, size) ** 2 < numbers:
        return "dense"
    return "chunked" if 2.5 * size**2 < numbers else "iterative"


class GaussNewton:
    def __init__(self, damping: float = 0.1) -> None:
        self.damping = damping
        self._compiled: dict[Hashable, Any] = {}

    def restart(self) -> None:
        self.damping = max(self.damping, 0.01)

    def advance(self, trial: Trial, batch: Batch, steps: int) -> tuple[Trial, Array]:
        for _ in range(steps):
            trial, residual = self._step(trial, batch)
        return trial, residual

    def _linearised(self, trial: Trial, batch: Batch) -> tuple[Array, Equations]:
        """In the fastest form that fits in memory."""
        machine, shape = in_use(), (batch.rows, trial.size)
        devices, form = machine.devices, form_for(machine, *shape)
        if form == "dense":
            residual, jacobian = batch.linearise(trial)
            return residual, NormalEquations(jacobian)
        residual = batch.residual(trial)
        if form == "sharded" and devices:
            from colloca.linalg.devices import ShardedEquations

            numbers, shares = zip(*batch.shares(devices.processes))
            return residual, ShardedEquations(devices, shares[devices.process].linearise(trial)[1], numbers)
        if form == "chunked":
            chunks = batch.shares(math.ceil(8 * math.prod(shape) / min(0.1 * machine.memory, 2e8)))
            return residual, ChunkedEquations(
                lambda: ((rows, chunk.linearise(trial)[1]) for rows, chunk in chunks if len(rows)), shape
            )
        from colloca.training.iterative import IterativeEquations

        return residual, IterativeEquations(trial, batch, self._compiled)

    def _step(self, trial: Trial, batch: Batch) -> tuple[Trial, Array]:
        residual, equations = self._linearised(trial, batch)
        before = float(np.linalg.norm(residual))
        for _ in range(12):
            if equations.factor(self.damping):
                velocity = equations.solve(residual)
                slope = equations.times(velocity)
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
