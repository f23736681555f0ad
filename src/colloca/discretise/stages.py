"""Time within one slab: the output weights are a layer of sines in time, and the residual is taken at its stages.

The stages are Radau's points in the layer's own variable, so a step is L-stable and ends on a stage. The time
derivative at the stages is D(W - W₀). With D = VΛV⁻¹, a Newton step falls apart into one steady problem for each
eigenvalue λ, and conjugate ones share theirs.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from colloca.arrays import Floats, Numbers
from colloca.networks.sines import FREQUENCY, time_layer


@dataclass(frozen=True, eq=False)
class Radau:
    """On [0, 1]."""

    nodes: Floats  # of the stages
    derivative: Floats  # D
    shifts: tuple[complex, ...]  # its eigenvalues, one of each conjugate pair
    to_modes: Numbers  # their rows of V⁻¹
    from_modes: Numbers  # their columns of V, doubled for a pair
    to_outputs: Floats  # from values at the start and the stages to the layer's output weights
    to_start: Floats  # from values at the stages alone to the start, for an unknown that has no derivative in time


@functools.cache
def radau(count: int) -> Radau:
    s = legendre.legroots([*np.zeros(count - 1), 1, -1])
    x = np.concatenate([[-1], np.arcsin(s[:-1] * np.sin(FREQUENCY)) / FREQUENCY, [1]])
    layer = time_layer(count)
    to_outputs = np.asarray(np.linalg.inv(layer.outputs(x)), float)
    derivative = 2 * (layer.outputs(x[1:], 1) @ to_outputs)[:, 1:]
    values, vectors = np.linalg.eig(derivative)
    kept = values.imag >= 0
    lower = layer.outputs(x)[:, :-1]
    return Radau(
        nodes=(x[1:] + 1) / 2,
        derivative=derivative,
        shifts=tuple(value if value.imag else value.real for value in values[kept].tolist()),
        to_modes=np.linalg.inv(vectors)[kept],
        from_modes=(vectors * np.where(values.imag, 2, 1))[:, kept],
        to_outputs=to_outputs,
        to_start=lower[0] @ np.linalg.inv(lower[1:]),
    )


@dataclass(frozen=True, eq=False)
class Stages:
    scheme: Radau
    time: float  # at the start
    length: float  # negative when time runs backward
    start: Floats  # the vector and its derivatives below the equations' order in time, shaped (order, size)

    @classmethod
    def steady(cls, time: float = 0.0) -> "Stages":
        """One stage, with no derivative."""
        one = np.ones((1, 1))
        return cls(Radau(np.zeros(1), 0 * one, (0.0,), one, one, one, one[0]), time, 1.0, np.empty((0, 0)))

    @property
    def times(self) -> Floats:
        """A hair early, so that a source that switches at the slab's end has its value from within."""
        times = self.time + self.length * self.scheme.nodes
        return times - 4 * np.sign(self.length) * np.spacing(np.abs(times)) if len(self.start) else times

    @property
    def shifts(self) -> list[complex]:
        return [shift / self.length for shift in self.scheme.shifts]

    @property
    def typical_rate(self) -> float:
        """The mean |λ|, by which a derivative in time is sized."""
        return float(np.abs(self.shifts).mean())

    def rates(self, vectors: Floats) -> Floats:
        """The stages' vectors and their derivatives in time, shaped (order + 1, stages, size)."""
        rates = [vectors]
        for start in self.start:
            rates.append(self.scheme.derivative @ (rates[-1] - start) / self.length)
        return np.array(rates)


def backward_euler() -> Radau:
    one = np.ones((1, 1))
    return Radau(one[0], one, (1.0,), one, one, one, one[0])
