"""What the solver needs from a network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

from colloca.arrays import Array, Rng
from colloca.networks.taylor import Plan

# A slope and a shift for each coordinate, or for each output.
Affine: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True)
class Network(ABC):
    """The shape of a function from [-1, 1]^d to `outputs` numbers. Its weights are one flat vector, kept elsewhere.

    Jets have the shape (derivatives of the plan, points, outputs).
    """

    periodic: tuple[bool, ...]  # one entry for each coordinate
    outputs: int

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of weights."""

    @property
    def spectral(self) -> bool:
        """Whether its tangent space is rich from the start, so that it gains more from growth than from training."""
        return False

    @abstractmethod
    def initial(self, rng: Rng) -> Array:
        """Weights to start from."""

    @abstractmethod
    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        """The outputs and their derivatives."""

    @abstractmethod
    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        """`jets`, and their change as the weights move along `direction`."""

    @abstractmethod
    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        """Set out[e, n] to the gradient, by the weights, of the sum of cotangents[e, :, n] * jets[:, n]."""

    def steepness(self, points: Array, plan: Plan) -> Array:
        """The outputs' derivatives, over the outputs, as they are by construction: large in a thin region."""
        return 1.0

    def sibling(self, weights: Array, rng: Rng) -> Array:
        """Other weights whose tangent space has detail in the same places, but different detail."""
        return weights * (1 + 0.05 * rng.standard_normal(self.size))

    def widened(self, weights: Array, factor: float, rng: Rng) -> tuple["Network", Array]:
        """A network with about `factor` times the weights and nearly the same values; itself if it cannot grow."""
        return self, weights

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        """The weights of s -> outputs(network(inputs(s))), or None if the network cannot absorb those maps."""
        return None
