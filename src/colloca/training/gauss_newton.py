"""Levenberg–Marquardt with geodesic acceleration."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from colloca.arrays import Array, Floats
from colloca.discretise.batch import Batch
from colloca.linalg.damped import ChunkedEquations, Equations, NormalEquations
from colloca.linalg.machine import Machine, in_use
from colloca.networks.trial import Trial
from colloca.training.damping import Attempt, search_damping

_PROBE = 0.1  # the share of a step over which the residual's curvature is measured


@dataclass(frozen=True)
class Schedule:
    """How the damping λ changes. The values are empirical."""

    first: float = 0.1
    restart: float = 0.01  # the least after the network or the problem has changed
    attempts: int = 12  # on one Jacobian
    rejected: float = 2.5  # the factor on λ after a step that does not lower the residual
    most: float = 1.0  # that is kept when no attempt does

    @staticmethod
    def accepted(gain_ratio: float) -> float:
        """The factor on λ after a step that lowered ‖r‖² by this share of what its linear model predicted."""
        if gain_ratio > 0.75:
            return 0.35
        return 0.7 if gain_ratio > 0.4 else 1.2


SCHEDULE = Schedule()


class _Step(NamedTuple):
    trial: Trial
    residual: Floats
    predicted: Floats  # r + Jv
    damping: float


def form_for(machine: Machine, rows: int, size: int) -> str:
    """How a step with a Jacobian of this shape is taken. The matrices may fill three quarters of the memory."""
    numbers, devices = 0.75 * machine.memory / 8, machine.devices
    if devices and 2 * rows * size / devices.processes + 3 * size**2 < numbers:
        return "sharded"
    if rows * size + 2 * min(rows, size) ** 2 < numbers:
        return "dense"
    return "chunked" if 2.5 * size**2 < numbers else "iterative"


class GaussNewton:
    def __init__(self, damping: float = SCHEDULE.first) -> None:
        self.damping = damping
        self._compiled: dict[Hashable, Any] = {}

    def restart(self) -> None:
        self.damping = max(self.damping, SCHEDULE.restart)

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

        def attempt(damping: float) -> Attempt[_Step | None]:
            if not equations.factor(damping):
                return Attempt(None, math.inf, before)
            step = _accelerated(trial, batch, residual, equations, damping)
            return Attempt(step, float(np.linalg.norm(step.residual)), before)

        dampings = self.damping * SCHEDULE.rejected ** np.arange(SCHEDULE.attempts + 1)
        best = search_damping(attempt, dampings[:-1].tolist())
        step = best.result
        if step is None or not best.residual < before:
            self.damping = min(float(dampings[-1]), SCHEDULE.most)
            return trial, residual
        gain_ratio = (before**2 - best.residual**2) / (before**2 - np.sum(step.predicted**2))
        self.damping = step.damping * SCHEDULE.accepted(gain_ratio)
        return step.trial, step.residual


def _accelerated(trial: Trial, batch: Batch, residual: Floats, equations: Equations, damping: float) -> _Step:
    """The step v + a/2, where (JᵀJ + λ²I)v = -Jᵀr and (JᵀJ + λ²I)a = -Jᵀr″.

    r″ = (2/h)((r(w + hv) - r(w))/h - Jv) is the residual's second derivative along v.
    """
    velocity = equations.solve(residual)
    slope = equations.times(velocity)
    probed = batch.residual(trial.moved(_PROBE * velocity))
    curvature = 2 / _PROBE * ((probed - residual) / _PROBE - slope)
    moved = trial.moved(velocity + equations.solve(curvature) / 2)
    return _Step(moved, batch.residual(moved), residual + slope, damping)
