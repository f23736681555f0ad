"""Loss weights: causal and self-adaptive ones for points, and balanced ones for kinds of term."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.training.adapters import Adapter, Term

_SLICES = 32
_STRICTEST = 1e3
# Of balanced weights, as in their authors' library, jaxpi.
_MEMORY = 0.9
_GUARD = 1e-5


class Causal(Adapter):
    """A time slice counts only once the earlier ones are solved: its loss is weighted by exp(-ε · their sum)."""

    every = 10

    def __init__(self, patience: int, steepest: float = np.inf) -> None:
        """ε grows tenfold once every slice counts, or after `patience` calls. `steepest` caps each term of the sum."""
        self.strictness, self.patience, self.waited, self.steepest = 1.0, patience, 0, steepest

    def adapt(self, terms: list[Term]) -> list[Term]:
        equations, *others = terms
        slices = np.minimum((_SLICES * equations.time_of(equations.points)).astype(int), _SLICES - 1)
        losses = np.bincount(slices, equations.misfit**2, _SLICES) / np.maximum(
            np.bincount(slices, minlength=_SLICES), 1
        )
        drops = np.minimum(self.strictness * losses, self.steepest)
        weights = np.exp(drops - np.cumsum(drops))
        self.waited += 1
        if (weights[-1] > 0.99 or self.waited >= self.patience) and self.strictness < _STRICTEST:
            self.strictness, self.waited = 10 * self.strictness, 0
        return [replace(equations, weights=equations.weights * np.sqrt(weights[slices])), *others]


class SelfAdaptive(Adapter):
    """SA-PINN: each interior and initial point has a weight λ that climbs the loss mean((λ r)²), by Adam."""

    every = 1

    def __init__(self, rate: float, rng: Rng) -> None:
        self.rate, self.rng, self.steps = rate, rng, 0
        self.state: dict[int, Array] = {}  # by term: λ, and the two moments of its gradient

    def adapt(self, terms: list[Term]) -> list[Term]:
        self.steps += 1
        return [
            self._climb(place, term) if term.kind in ("equation", "initial") else term
            for place, term in enumerate(terms)
        ]

    def _climb(self, place: int, term: Term) -> Term:
        if place not in self.state:
            self.state[place] = np.zeros((3, len(term.points)))
            self.state[place][0] = self.rng.uniform(0, 100 if term.kind == "initial" else 1, len(term.points))
        weights, mean, square = self.state[place]
        gradient = 2 * weights * term.misfit**2 / len(weights)
        mean += 0.01 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        weights += self.rate * mean / (1 - 0.99**self.steps) / (np.sqrt(square / (1 - 0.999**self.steps)) + 1e-16)
        return replace(term, weights=term.weights * weights)


class Balanced(Adapter):
    """A weight w on each kind of term's mean square, which moves a tenth of the way to ḡ/(g + 10⁻⁵ḡ) at each call.

    g is that kind's `measure`, taken without any weights, and ḡ is the mean over the kinds.
    """

    every = 1000

    def __init__(self, measure: Callable[[Sequence[Term]], float]) -> None:
        self.measure = measure
        self.weights: dict[str, float] = {}

    def adapt(self, terms: list[Term]) -> list[Term]:
        kinds = dict.fromkeys(term.kind for term in terms)
        sizes = {kind: self.measure([term for term in terms if term.kind == kind]) for kind in kinds}
        mean = float(np.mean(list(sizes.values())))
        for kind, size in sizes.items():
            old = self.weights.get(kind, 1.0)
            target = mean / (size + _GUARD * mean) if 0 < mean < np.inf else old
            self.weights[kind] = _MEMORY * old + (1 - _MEMORY) * target
        return [replace(term, weights=np.sqrt(self.weights[term.kind])) for term in terms]


def gradient_norm(terms: Sequence[Term]) -> float:
    """‖∇L‖ = ‖2Jᵀr‖/n, for the mean square L of the residuals r at the terms' n points."""
    gradient = sum(2 * residual @ rows for term in terms for residual, rows in term.linearised_at(term.points))
    return float(np.linalg.norm(gradient)) / sum(len(term.points) for term in terms)


def kernel_trace(terms: Sequence[Term]) -> float:
    """tr(JJᵀ)/n, the mean of the neural tangent kernel's diagonal over the terms' n points."""
    trace = sum(np.vdot(rows, rows) for term in terms for _, rows in term.linearised_at(term.points))
    return float(trace) / sum(len(term.points) for term in terms)
