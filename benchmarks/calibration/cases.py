"""A drawn problem with its true answer, and the classical methods that give such answers."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import solve_bvp, solve_ivp
from scipy.optimize import minimize_scalar

from colloca.arrays import Floats

POINTS = 3000  # at which fields are compared
Curve = Callable[[Floats], Floats]


@dataclasses.dataclass(frozen=True)
class Case:
    keys: dict[str, Any]  # of `colloca.Problem`
    points: dict[str, Floats] = dataclasses.field(default_factory=dict)  # spread over the domain
    fields: dict[str, Floats] = dataclasses.field(default_factory=dict)  # the true values there
    outputs: dict[str, float] = dataclasses.field(default_factory=dict)
    eigenvalues: Sequence[float] = ()  # in rising order
    weights: Floats | None = None  # of the points, where they are not even
    tightest: float = 1e-7  # the least tolerance that is asked for. The oracle is at least ten times as accurate


@dataclasses.dataclass(frozen=True)
class Draw:
    """The random choices of one case. Numbers have four digits, as people write them."""

    rng: np.random.Generator
    folder: Path  # for its tables

    def between(self, low: float, high: float) -> float:
        return float(f"{self.rng.uniform(low, high):.4g}")

    def decades(self, low: float, high: float) -> float:
        """Evenly spread in the logarithm."""
        return float(f"{np.exp(self.rng.uniform(np.log(low), np.log(high))):.4g}")

    def one_of(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def points(self, low: float, high: float) -> Floats:
        """One in each of POINTS equal parts of the range, in random order."""
        return low + (high - low) * (self.rng.permutation(POINTS) + self.rng.random(POINTS)) / POINTS

    def graded(self, end: float) -> tuple[Floats, Floats]:
        """Points from 0 to `end` and their weights. They crowd towards 0, where a stiff problem has a thin layer."""
        edges = np.union1d(np.linspace(0, end, POINTS), np.geomspace(1e-10 * end, end, POINTS // 3))
        return edges[:-1] + self.rng.random(len(edges) - 1) * np.diff(edges), np.diff(edges)

    def table(self, interpolation: str, **columns: Floats) -> dict[str, str]:
        path = self.folder / "table.csv"
        np.savetxt(path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments="")
        return {"table": str(path), "interpolation": interpolation}

    def pulse(self, of: str, centre: float, width: float) -> tuple[str, Curve, list[float]]:
        """A pulse of unit height in the variable `of`: its text, its function, and places to stop at on the way."""

        def far(z: Floats) -> Floats:
            return np.abs(z).clip(max=300)

        z = f"(({of} - {centre})/{width})"
        text, shape = self.one_of(
            (f"exp(-{z}^2)", lambda z: np.exp(-(z**2))),
            (f"where(abs({z}) < 1, 1, 0)", lambda z: 1.0 * (np.abs(z) < 1)),
            (f"where({centre} - {width} < {of} < {centre} + {width}, 1, 0)", lambda z: 1.0 * (np.abs(z) < 1)),
            (f"max(0, 1 - abs({z}))", lambda z: np.maximum(0, 1 - np.abs(z))),
            (f"(tanh(3*{z} + 3) - tanh(3*{z} - 3))/2", lambda z: (np.tanh(3 * z + 3) - np.tanh(3 * z - 3)) / 2),
            (f"1/(1 + {z}^2)", lambda z: 1 / (1 + z**2)),
            (f"sech({z})^2", lambda z: np.cosh(far(z)) ** -2),
        )
        stops = [centre + width * z for z in (-1000, -100, -15, -4, -1, 0, 1, 4, 15, 100, 1000)]
        return text, lambda value: shape((value - centre) / width), stops


def marched(
    slope: Callable[[float, Floats], Any],
    start: Sequence[float] | Floats,
    span: tuple[float, float],
    stops: Sequence[float] | Floats = (),
    method: str = "DOP853",
    atol: Any = 1e-13,
) -> Curve:
    """y(t) for y' = slope(t, y), shaped (unknowns, times). The integration starts afresh at each of `stops`."""
    ends = np.unique([*span, *(stop for stop in stops if span[0] < stop < span[1])])
    state = np.array(start, float)
    legs = []
    for low, high in itertools.pairwise(ends):
        inset = 1e-10 * (high - low)  # so that a jump at a stop is seen from this side only

        def within(t: float, y: Floats, first: float = low + inset, last: float = high - inset) -> Any:
            return slope(min(max(t, first), last), y)

        leg = solve_ivp(within, (low, high), state, method, rtol=1e-12, atol=atol, dense_output=True)
        assert leg.success, leg.message
        legs.append(leg.sol)
        state = leg.y[:, -1]

    def curve(times: Floats) -> Floats:
        flat = np.atleast_1d(times).astype(float)
        owners = np.searchsorted(ends[1:-1], flat)
        values = np.empty((len(state), len(flat)))
        for owner in np.unique(owners):
            values[:, owners == owner] = legs[owner](flat[owners == owner])
        return values if np.ndim(times) else values[:, 0]

    return curve


def collocated(slope: Callable[..., Any], ends: Callable[..., Any], guess: Sequence[float], **options: Any) -> Curve:
    """y(x) on [0, 1] for y' = slope(x, y) with ends(y(0), y(1)) = 0."""
    mesh = np.linspace(0, 1, 200)
    found = solve_bvp(slope, ends, mesh, np.outer(guess, np.ones(200)), tol=1e-8, max_nodes=100_000, **options)
    assert found.success, found.message
    return found.sol


def greatest(function: Curve, low: float, high: float, near: Sequence[float] = ()) -> float:
    """The maximum over a range, by a scan that is finer between the places `near`, and Brent's method."""
    ends = np.unique(np.clip([low, high, *near], low, high))
    scan = np.unique(np.linspace(ends[:-1], ends[1:], 20_000 // len(ends) + 3))
    best = int(function(scan).argmax())
    left, right = scan[max(best - 1, 0)], scan[min(best + 1, len(scan) - 1)]
    found = minimize_scalar(lambda s: -function(left + s * (right - left)), bounds=(0, 1), options={"xatol": 1e-9})
    return float(max(-found.fun, function(scan[best])))


def inverse(function: Curve, values: Floats, low: float, high: float) -> Floats:
    """Where a rising function takes the values, by bisection."""
    below, above = np.full(np.shape(values), float(low)), np.full(np.shape(values), float(high))
    for _ in range(55):
        middle = (below + above) / 2
        short = function(middle) < values
        below, above = np.where(short, middle, below), np.where(short, above, middle)
    return (below + above) / 2
