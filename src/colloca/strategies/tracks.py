"""One solution being marched on cells: its state at a time, and its next slab."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats, Rng
from colloca.assess.indicators import local_errors
from colloca.discretise.collocation import Discretisation
from colloca.discretise.equations import Equations, Linearisation
from colloca.discretise.formulation import Formulation
from colloca.discretise.initial import as_state, on_same_cells
from colloca.discretise.magnitudes import Balance, norms_of
from colloca.discretise.space import Transfer
from colloca.discretise.stages import Radau, Stages
from colloca.discretise.starting import starting_vector, with_held_values
from colloca.language.nodes import Jet
from colloca.networks.sines import time_layer
from colloca.training.newton import Effort, Fit, gauss_newton

_SAME_LENGTH = 0.12  # slabs that differ by less than this share use one factorisation
_PREDICTOR = 3  # the degree in time of the extrapolation that starts Newton's method; a higher one swings
_FACTORISATIONS = 3  # in one slab, after which a shorter one is the cheaper remedy
_LEAST_DAMPING = 0.3
_ROUNDING = 4 * np.finfo(float).eps
_POLE_FACTOR = 30.0  # what the stages miss over what they find, up to a = 0.99
_CONFIRMATIONS = 4
_NOISE = 1e-13  # of an unknown: a step below this is rounding
_STEEPER = 10.0  # a Jacobian up to this much too steep only slows Newton's method
_LOOSEST = 1e-4  # of its scale, for the last step in an unknown whose allowance is not known yet


@dataclass(frozen=True, eq=False)
class Track:
    discretisation: Discretisation
    scheme: Radau
    state: Floats  # the vector and its lower derivatives in time, shaped (order, size)
    last: tuple[float, Floats] | None = None  # the length of the slab before, and its output weights in time
    linearisation: Linearisation | None = None

    def moved_to(self, discretisation: Discretisation) -> "Track":
        transfer = Transfer(self.discretisation.space, discretisation.space)
        last = self.last and (self.last[0], transfer(self.last[1]))
        return Track(discretisation, self.scheme, transfer(self.state), last)

    def nudged(self, rng: Rng) -> "Track":
        """By as much as rounding does, in each cell and in no particular shape.

        Two solutions round alike, so their distance would never show how rounding grows.
        """
        space = self.discretisation.space
        weights, lumped = space.split(self.state)
        sizes = space.joined(np.broadcast_to(np.abs(weights).max(axis=-1, keepdims=True), weights.shape), lumped)
        noise = _ROUNDING * (self.state + sizes * rng.uniform(-0.5, 0.5, sizes.shape))
        return replace(self, state=self.state + noise)

    def shifted(self, amounts: Floats | float) -> "Track":
        """With a constant added to each field."""
        state = self.state.copy()
        formulation = self.discretisation.formulation
        weights = self.discretisation.space.split(state[0])[0]
        weights[:, :, 0] += np.broadcast_to(amounts, formulation.count)[list(formulation.fields)]
        return replace(self, state=state)

    def suits(self, length: float) -> bool:
        """Whether its factorisation serves a slab of that length."""
        return bool(self.linearisation and abs(length / self.linearisation.stages.length - 1) < _SAME_LENGTH)

    def predicted(self, length: float) -> Floats:
        """At the next slab's stages."""
        if self.last is None:
            return np.tile(self.state[0], (len(self.scheme.nodes), 1))
        before, outputs = self.last
        x = 1 + 2 * np.append(0, self.scheme.nodes) * min(length / before, 1.0)
        extrapolated = time_layer(_PREDICTOR).outputs(x) @ outputs[: _PREDICTOR + 1]
        return self.state[0] + extrapolated[1:] - extrapolated[0]


@dataclass(frozen=True, eq=False)
class Step:
    """A slab that has been solved."""

    fit: Fit
    vectors: Floats  # at the stages
    outputs: Floats  # the weights of the layer in time, shaped (stages + 1, size)
    spatial: Floats  # each cell's local error, in units of the unknowns' scales
    temporal: Floats  # each unknown's error from the layer in time

    def advanced(self) -> Track:
        equations = self.fit.equations
        stages = equations.stages
        state = stages.rates(self.vectors)[:-1, -1]
        return Track(
            equations.discretisation, stages.scheme, state, (stages.length, self.outputs), self.fit.linearisation
        )


def take_step(
    track: Track, time: float, length: float, allowed: Floats, pause: Callable[[], None], guide: Floats | None = None
) -> Step | None:
    """None if Newton's method fails. `allowed` is the error that it may leave in each unknown.

    `guide` is the output weights in time of a solution of the same slab, whose changes it starts from.
    """
    discretisation = track.discretisation
    equations = Equations(discretisation, Stages(track.scheme, time, length, track.state))
    effort = Effort(_LOOSEST, _FACTORISATIONS, _LEAST_DAMPING, allowed=allowed)
    old = track.linearisation if track.suits(length) else None
    start = track.predicted(length)
    if guide is not None:
        guided = time_layer(len(guide) - 1).outputs(2 * np.append(0, track.scheme.nodes) - 1) @ guide
        start = guided[1:] + evolving_entries(discretisation) * (track.state[0] - guided[0])
    fit = gauss_newton(equations, start, effort, pause, old)
    if fit and not fit.steps and not np.isfinite(allowed).all():  # its rows are still those of the state at rest
        fit = gauss_newton(equations, fit.vectors + fit.step, effort, pause, fit.linearisation)
    if not (fit and fit.converged) and track.last and not equations.linear:  # the extrapolation may have misled it
        fit = gauss_newton(
            equations, replace(track, last=None).predicted(length), replace(effort, factorisations=1), pause
        )
    if fit and fit.converged and not (discretisation.formulation.smooth or discretisation.formulation.couples_points):
        fit = _confirmed(fit, effort, pause)
    if not (fit and fit.converged) or _has_stalled(fit, allowed):
        return None
    vectors = fit.vectors + fit.step
    first = np.where(evolving_entries(discretisation), track.state[0], track.scheme.to_start @ vectors)
    outputs = track.scheme.to_outputs @ np.vstack([first, vectors])
    spatial = np.zeros(1)
    if discretisation.formulation.axes:
        moments = fit.linearisation.jacobian.moment_parts(fit.rows)  # these are mostly what the last step removed
        spatial = local_errors(discretisation, [rows - own for rows, own in zip(fit.rows, moments)])
    return Step(fit, vectors, outputs, spatial, _next_output(discretisation, outputs))


def _confirmed(fit: Fit, effort: Effort, pause: Callable[[], None]) -> Fit | None:
    """The fit once its last step, however short, no longer crosses a jump. Past one, the next step is longer."""
    discretisation = fit.equations.discretisation
    for _ in range(_CONFIRMATIONS):
        last = norms_of(discretisation, fit.step).max(axis=0)
        rounding = _NOISE * norms_of(discretisation, fit.vectors).max(axis=0)
        again = gauss_newton(fit.equations, fit.vectors + fit.step, effort, pause, fit.linearisation)
        if not (again and again.converged):
            return None
        if not again.steps and (norms_of(discretisation, again.step).max(axis=0) <= last + rounding).all():
            return again
        fit = again
    return None


def _has_stalled(fit: Fit, allowed: Floats) -> bool:
    """Whether the last step was short only because the Jacobian is far steeper than the equations are at some stage.

    That happens where a diode closes: the exponential's slope falls by many decades within the slab.
    """
    equations, linearisation = fit.equations, fit.linearisation
    discretisation = equations.discretisation
    if not any(isinstance(leaf, Jet) for block in discretisation.blocks for leaf in block.term.features.leaves):
        return False
    rate = equations.stages.typical_rate
    assumed = linearisation.balance.equations @ linearisation.scales
    excess = 1.0
    for stage in 0, -1:
        balance = Balance(discretisation, fit.vectors, equations.slopes(fit.vectors, stage), rate)
        excess = max(excess, np.max(assumed / np.maximum(balance.equations @ linearisation.scales, 1e-300)))
    bound = np.minimum(allowed, _LOOSEST * linearisation.scales)
    return bool(excess > _STEEPER and (excess / _STEEPER * norms_of(discretisation, fit.step) > bound).any())


def start_defect(track: Track, step: Step) -> Floats:
    """Each unknown's error from a jump in its rate before the first stage, which the stages themselves cannot show."""
    stages = step.fit.equations.stages
    if track.last is None:
        return np.zeros_like(step.temporal)
    before, outputs = track.last
    layer = time_layer(len(stages.times))
    arriving = layer.outputs(np.ones(1), 1) @ outputs * 2 / before
    leaving = layer.outputs(-np.ones(1), 1) @ step.outputs * 2 / stages.length
    jump = (leaving - arriving) * evolving_entries(track.discretisation)
    return abs(stages.length) * stages.scheme.nodes[0] * norms_of(track.discretisation, jump)[0]


def inner_defect(step: Step) -> Floats:
    """The same for a jump between two stages, which may lie anywhere in their gap.

    The jump is about twice what the rates at the stages leave of a parabola. In space, many points cross at other
    times, and the reference does not share their errors.
    """
    discretisation, stages = step.fit.equations.discretisation, step.fit.equations.stages
    if discretisation.formulation.couples_points:
        return np.zeros_like(step.temporal)
    nodes = stages.scheme.nodes
    rates = stages.rates(step.vectors)[1] * evolving_entries(discretisation)
    parabolas = np.vander(nodes, 3)
    left = rates - parabolas @ np.linalg.lstsq(parabolas, rates, rcond=None)[0]
    jump = 2 * norms_of(discretisation, left).max(axis=0)
    unchecked = norms_of(discretisation, step.fit.step).max(axis=0)  # Newton's last step may itself have crossed
    return jump * np.diff(nodes).max() * abs(stages.length) + unchecked


def has_pole_at_start(step: Step) -> bool:
    """Whether a source or a coefficient is infinite at the slab's start, where there is no stage."""
    equations = step.fit.equations
    start = np.array([equations.stages.time])
    given = [values for block in equations.discretisation.blocks for values in block.given(start).values()]
    return any(np.isinf(values).any() for values in given)


def pole_defect(step: Step) -> Floats:
    """Each unknown's error beside a pole. Most of the integral of t⁻ᵃ lies before the first stage as a nears 1."""
    equations = step.fit.equations
    change = (step.vectors[-1:] - equations.stages.start[:1]) * evolving_entries(equations.discretisation)
    return _POLE_FACTOR * norms_of(equations.discretisation, change)[0]


def evolving_entries(discretisation: Discretisation) -> Bools:
    """For each entry of a vector, whether its unknown has a derivative in time."""
    formulation, space = discretisation.formulation, discretisation.space
    rates = np.array(formulation.rates)
    shape = (len(space.mesh.cells), space.fields, space.network.size)
    return (
        space.joined(np.broadcast_to(rates[list(formulation.fields), None], shape), rates[list(formulation.lumped)]) > 0
    )


def _next_output(discretisation: Discretisation, outputs: Floats) -> Floats:
    """The size that the layer's first missing output would have, if the last ones go on falling as they do."""
    norms = np.maximum(norms_of(discretisation, outputs[-4:]), 1e-300)
    algebraic = np.array(discretisation.formulation.rates) == 0  # these lack the last output
    third, second, last = np.where(algebraic, norms[:-1], norms[1:])
    last = np.maximum(last, second * np.minimum(second / third, 1) / 4)  # it may vanish by symmetry
    return last * np.clip(last / second, 0.1, 1)


def initial_fit(
    initial: Formulation, discretisation: Discretisation, time: float, pause: Callable[[], None]
) -> tuple[Fit, Floats] | None:
    """The fit to the initial conditions, and the state that it gives."""
    own = on_same_cells(initial, discretisation, time)
    start = (
        np.zeros((1, own.space.size))
        if initial.linear
        else own.space.joined(
            own.space.projected(np.ones((1, own.space.fields, len(own.space.inside)))), np.ones((1, own.space.lumped))
        )
    )
    fit = gauss_newton(Equations(own, Stages.steady(time)), start, Effort(1e-13), pause)
    if fit is None or not fit.converged:
        return None
    state = as_state(own, (fit.vectors + fit.step)[0], discretisation)
    given = {jet.unknown for term in initial.terms for jet in term.jets}
    if missing := [k for k in discretisation.formulation.fields if k not in given]:
        columns = [discretisation.formulation.fields.index(k) for k in missing]
        guess = discretisation.space.split(starting_vector(discretisation, time=time))[0]
        discretisation.space.split(state[0])[0][:, columns] = guess[:, columns]
    state[0] = with_held_values(discretisation, state[0], time)
    return fit, state
