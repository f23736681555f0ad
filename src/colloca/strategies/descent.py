"""Levenberg–Marquardt over the inferred weights, with the forward problem solved anew at each trial."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.assess.goals import Goals, Linearised
from colloca.strategies.simulation import Request, Simulation, Simulator
from colloca.training.reduced import LeastSquares, most_evident, squares


@dataclass(frozen=True)
class Trust:
    """Lengths are in raw unknowns, in which 1 is a factor of e."""

    first: float = 2.0
    most: float = 5.0
    least: float = 1e-7
    trials: int = 8  # in one step
    steps: int = 40
    stalls: int = 7  # steps in a row that gain nothing, as on a plateau. They cover 14 decades
    settled: float = 1e-4  # the share of the objective that a step must promise, to be worth taking on rough solves
    close: float = 0.01  # likewise, below which the stride is measured
    clear: float = 3.0  # but only from steps whose effect on the rows is this many times the solver's error
    collinear: float = 3e-5  # the constants' sensitivities are no more accurate than this
    rungs: tuple[float, ...] = (1, 2, 3.5, 5, 7, 9, 12, 15, 18, 22, 26, 31, 36)  # of the search along one constant
    hopeless: float = 1e4  # a misfit, over the readings' spread, from which Gauss–Newton would only creep
    long: int = 12  # slabs, in which an ordinary differential equation has room for several periods
    horizons: int = 6  # doublings of the stretch of time that is fitted


TRUST = Trust()


@dataclass(frozen=True, eq=False)
class Point:
    """Weights, and all that is known there."""

    weights: Floats
    simulation: Simulation
    linearised: Linearised
    sigmas: Floats
    radius: float = TRUST.first
    stride: float = 1.0  # on Gauss–Newton's step, which overshoots or creeps where the misfit is large

    @property
    def objective(self) -> float:
        return squares(self.linearised.parts, self.sigmas)


@dataclass(frozen=True, eq=False)
class Descent:
    simulate: Simulator
    goals: Goals
    request: Request

    @property
    def free(self) -> Bools:
        """The weights that are fitted. The others are the reference's."""
        return self.goals.parametrisation.kept

    @property
    def rank_error(self) -> float:
        return 1e-13 if self.goals.parametrisation.fields else TRUST.collinear

    def least_squares(self, point: Point) -> LeastSquares:
        return LeastSquares(point.linearised.parts, point.sigmas, self.free, self.rank_error)

    def point_at(self, weights: Floats, near: Point | None) -> Point | None:
        """With the σ of `near`. None if the forward problem has no usable solution there."""
        simulation = self.simulate(self.goals.parametrisation, weights, self.request, near.simulation if near else None)
        linearised = simulation and self.goals.linearised(simulation.candidate, weights)
        if not simulation or not linearised:
            return None
        if near and len(near.sigmas) == len(linearised.parts):
            return replace(near, weights=weights, simulation=simulation, linearised=linearised)
        return Point(weights, simulation, linearised, self.goals.first_sigmas(linearised.parts))

    def retuned(self, point: Point) -> Point:
        """With the noise and the smoothing that the readings are most probable under."""
        parts = point.linearised.parts
        floors = self.goals.floors(min(point.simulation.error, self.request.accuracy))
        sigmas = most_evident(parts, point.sigmas, floors, self.free, self.rank_error, len(self.goals.readings))
        return replace(point, sigmas=self.goals.with_firm_conditions(parts, sigmas))

    def blur(self, point: Point) -> float:
        """How far the solver's error may move the objective."""
        error = self._row_error(point)
        return error * (2 * np.sqrt(point.objective) + error)

    def _row_error(self, point: Point) -> float:
        return max(point.simulation.error, self.request.accuracy) * self.goals.size(point.linearised, point.sigmas)

    def stepped(self, point: Point) -> Point | None:
        """None if no step, however short, keeps the objective from rising."""
        model = self.least_squares(point)
        limited = self._limited
        radius, share = point.radius, 1.0
        for _ in range(TRUST.trials):
            step = share * model.step_within(radius / point.stride, limited) * point.stride
            length = float(np.linalg.norm(step[limited]))
            promised = point.objective - np.sum((model.residual + model.jacobian @ step) ** 2)
            trial = self.point_at(point.weights + step, point)
            if trial and trial.objective < point.objective - 0.1 * max(promised, 0) + self.blur(point):
                is_good = trial.objective < point.objective - 0.5 * promised + self.blur(point)
                radius = min(max(radius, 2 * length), TRUST.most) if is_good else length / 2
                is_whole = share == 1 and np.allclose(step, point.stride * model.step, 1e-9, 0)
                is_close = (TRUST.clear * self._row_error(point)) ** 2 < model.gain < TRUST.close * point.objective
                stride = self._stride(model, trial) if is_whole and is_close else 1.0
                return replace(trial, radius=max(radius, TRUST.least), stride=stride)
            radius = length / 3 if length else radius
            share = share if limited.all() else share / 3
        return None

    def _stride(self, before: LeastSquares, after: Point) -> float:
        """By the secant through the last two Gauss–Newton steps."""
        first = before.jacobian @ before.step
        turn = first - before.jacobian @ self.least_squares(after).step
        return float(np.clip(after.stride * (first @ turn) / max(turn @ turn, 1e-300), 0.1, 3.0))

    @property
    def _limited(self) -> Bools:
        """A field with no bound has a raw unknown in its own units, so no length is known to be moderate."""
        problem = self.goals.problem
        limited = np.ones(len(self.free), bool)
        for quantity in self.goals.parametrisation.fields:
            entry = problem.statement.infer[problem.unknowns[quantity.unknown]]
            limited[quantity.columns] = bool(entry.min or entry.max)
        return limited

    def settled(self, point: Point, reached: Callable[[Point], None] = lambda _: None) -> Point:
        """As near a minimum as the solver's error lets one tell. `reached` is told of each point on the way."""
        stalls = 0
        for _ in range(TRUST.steps):
            point = self.retuned(point)
            reached(point)
            if self.least_squares(point).gain <= TRUST.settled * point.objective + self._row_error(point) ** 2:
                break
            following = self.stepped(point)
            if following is None:
                break
            stalls = stalls + 1 if following.objective > point.objective - self.blur(point) else 0
            point = following
            if stalls == TRUST.stalls:
                break
        return point

    def starts(self, guess: Point) -> Iterator[Point]:
        """The guess, and for constants two other starts, the likeliest first. Each is made when it is asked for."""
        if self.goals.parametrisation.fields or not self.goals.readings:
            return iter([guess])
        misfit = np.sqrt(guess.objective) / self.goals.size(guess.linearised, guess.sigmas)
        field = guess.simulation.candidate.field
        ways = [lambda point: point, self._by_horizons, self._by_ladders]
        if misfit > TRUST.hopeless:
            ways = ways[::-1]
        elif misfit > 1 and len(field.slabs) > TRUST.long and not field.axes:
            ways = [ways[1], ways[0], ways[2]]
        return filter(None, (way(guess) for way in ways))

    def _by_ladders(self, guess: Point) -> Point | None:
        best = guess
        for quantity in self.goals.parametrisation.constants:
            best = self._along(best, quantity.columns)
        return None if best is guess else self.point_at(best.weights, None)

    def _along(self, start: Point, columns: slice) -> Point:
        """The best of many orders of magnitude of one constant. Far from its value, no gradient leads there."""
        best = start
        for sign in (-1, 1):
            last = start
            for rung in TRUST.rungs:
                weights = start.weights.copy()
                weights[columns] += sign * rung
                trial = self.point_at(weights, start)
                if trial is None or trial.objective > 10 * start.objective:
                    break
                if trial.objective < best.objective - self.blur(best):
                    best = trial
                if abs(trial.objective - last.objective) < self.blur(last) < abs(trial.objective - start.objective):
                    break  # it has reached a plateau
                last = trial
        return best

    def _by_horizons(self, guess: Point) -> Point | None:
        """The early readings first: over many periods, the misfit of them all has a minimum for each slip of phase."""
        axis = guess.simulation.candidate.field.time
        if axis is None:
            return None
        times = np.sort(np.concatenate([each.points[:, axis] for each in self.goals.readings]))
        weights = guess.weights
        for count in len(times) >> np.arange(TRUST.horizons, 0, -1):
            if count < 4 * len(weights):
                continue
            early = [(each, each.points[:, axis] <= times[count - 1]) for each in self.goals.readings]
            readings = [
                replace(each, points=each.points[own], values=each.values[own]) for each, own in early if own.any()
            ]
            request = replace(self.request, horizon=times[count - 1])
            shorter = replace(self, goals=replace(self.goals, readings=tuple(readings)), request=request)
            if point := shorter.point_at(weights, None):
                point = shorter.settled(point)
                is_fixed = np.linalg.norm(shorter.least_squares(point).root, axis=1) < TRUST.first
                weights = np.where(is_fixed, point.weights, weights)  # early readings may say nothing of a constant
        return None if np.array_equal(weights, guess.weights) else self.point_at(weights, None)
