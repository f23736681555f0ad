"""Eigenproblems on cells: the modes nearest the guess, by shift and invert with one factorisation on each level.

Least squares damps a mode that the cells do not resolve: at a distance δ from the shift and with a residual ρ, it seems
to lie at δ + ρ²/δ. So the shift keeps clear of the eigenvalues, the cells must also resolve the response to a source
that covers the domain, and the reference must find the same list.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats, Numbers
from colloca.assess.accuracy import Level
from colloca.assess.indicators import local_errors, remote_errors, residual_centres, worst_place
from colloca.assess.judgement import Judgement
from colloca.assess.modes import Spectrum, judge_modes
from colloca.assess.unseen import unseen_cells
from colloca.assess.verdict import Outcome
from colloca.assess.wells import unresolved_wells
from colloca.discretise.collocation import Discretisation
from colloca.discretise.eigenproblem import Eigenproblem, eigenproblem_of
from colloca.discretise.equations import Equations
from colloca.discretise.formulation import Unsuited, formulate
from colloca.discretise.magnitudes import norms_of
from colloca.discretise.responses import responses
from colloca.discretise.shift_invert import ShiftInvert, spectral_length
from colloca.discretise.stages import Stages
from colloca.errors import InputError
from colloca.geometry.tree import Tree
from colloca.language.nodes import Expr
from colloca.linalg.krylov import RitzPairs, dominant_pairs
from colloca.linalg.multifrontal import NotPositiveDefinite
from colloca.networks.cellwise import CellField
from colloca.networks.trial import Field
from colloca.partition.meshing import first_tree
from colloca.strategies.adaptive import solve_adaptively
from colloca.strategies.degrees import degree_for
from colloca.strategies.refinement import dorfler, refined
from colloca.strategies.steady import Forward, NoGrip, Task
from colloca.training.newton import Fit

_START_TOL = 1e-2  # for a mode that only starts Newton's method
_SIZES = (0.03, 0.1, 0.2, 0.35, 0.55, 0.8)  # of a nonlinear mode on its way, against its full size
_WEIGHTS_PER_MODE = 4


@dataclass(frozen=True)
class Search:
    spare: int = 3  # eigenvalues beyond those that were asked for
    most_spare: int = 24  # unless twice the count is more
    explorers: int = 2
    krylov_share: float = 3e-3  # of the tolerance, for the residuals of the modes that were asked for
    rough: float = 0.02  # the residual of the others
    nudge: float = -0.2371  # of the first shift from the guess, in spectral lengths: nothing that a problem would hit
    leeway: float = 0.3  # of later shifts from the guess, as a share of the distance to the last eigenvalue found
    crowded: float = 0.2  # a shift with less than this share of the best clearance is moved at once
    real: float = 0.03  # an imaginary part up to this share of the distance from the shift is the cells' error
    probe_error: float = 0.02  # relative, up to which the response to the source counts as resolved


def solve_for_constants(task: Task, start: Field | None) -> Outcome:
    """For constants that conditions fix: by shift and invert where the problem is linear in a mode, else by Newton."""
    problem = task.formulation.problem
    tree = first_tree(task.formulation.layout, task.formulation.periodic)
    degree = degree_for(task.formulation, task.tol)
    eigenproblem = eigenproblem_of(problem)
    counted = [name for name, entry in problem.statement.infer.items() if entry.count]
    if counted and not (eigenproblem and eigenproblem.exact):
        raise InputError(
            f"[infer] '{counted[0]}': count needs equations and conditions that are linear in the mode and have no "
            "source, with one condition for the mode's size, as integral(u^2) = 1. They may hold powers of the "
            "constant, or one function of it. Remove count, and choose a solution by its guess."
        )
    if eigenproblem and (counted or not problem.statement.guess):
        modes = Modes(replace(task, formulation=eigenproblem.formulation), eigenproblem)
        tree = _with_room(eigenproblem, tree, degree)
        if eigenproblem.exact:
            return solve_adaptively(modes.task, modes, tree, degree)
        with contextlib.suppress(NoGrip):  # a small mode need not exist, as for Lane and Emden's equation
            start = start or _grown(task, modes, tree, degree)
        tree = start.slabs[0].cells.tree if isinstance(start, CellField) else tree
    if problem.scope.time is not None and len(problem.coordinates) > 1:
        raise Unsuited("a constant that a condition fixes, in a problem that evolves")
    return solve_adaptively(task, Forward(task, start), tree, degree)


def _with_room(eigenproblem: Eigenproblem, tree: Tree, degree: int) -> Tree:
    """Halved until the cells have several weights for each mode."""
    while eigenproblem.count > Search.spare:
        discretisation = Discretisation.of(eigenproblem.formulation, tree, degree)
        if discretisation.space.size >= _WEIGHTS_PER_MODE * (eigenproblem.count + Search.spare):
            break
        halves = np.full(discretisation.mesh.widths.shape, 0.5)
        tree = refined(discretisation, np.ones(len(halves), bool), halves)
    return tree


def _grown(task: Task, modes: "Modes", tree: Tree, degree: int) -> CellField:
    """A nonlinear mode near its full size, followed along its branch from the small linear one."""
    problem = task.formulation.problem
    rough = replace(task, tol=max(task.tol, _START_TOL))
    small = eigenproblem_of(modes.eigenproblem.resized(_SIZES[0]))
    assert small is not None
    linear = replace(rough, formulation=small.formulation)
    outcome = solve_adaptively(linear, Modes(linear, small), tree, degree)
    for size in _SIZES:
        if outcome.verdict.status == "failed":
            raise NoGrip
        assert isinstance(outcome.field, CellField)
        task.monitor.tell(stage=f"{problem.unknowns[0]} at {size:.0%} of its size")
        stage = replace(rough, formulation=formulate(modes.eigenproblem.resized(size), None))
        outcome = solve_adaptively(stage, Forward(stage, outcome.field), outcome.field.slabs[0].cells.tree, degree)
    assert isinstance(outcome.field, CellField)
    return outcome.field


@dataclass(frozen=True)
class Modes:
    """The method for an eigenproblem. The task's formulation is the one without the normalising conditions."""

    task: Task
    eigenproblem: Eigenproblem
    search: Search = Search()

    def solve(self, discretisation: Discretisation, previous: Level | None, outputs: Mapping[str, Expr]) -> Spectrum:
        assert previous is None or isinstance(previous, Spectrum)
        if previous is None:
            length = spectral_length(self.eigenproblem, discretisation)
            sizes = np.zeros(discretisation.formulation.count)
            sizes[discretisation.formulation.fields[0]] = 1
            shift = self._centre + self.search.nudge * length
            previous = self._spectrum(discretisation, shift, length, sizes, None)
        for _ in range(2):
            shift, length = self._clear_shift(previous.spectral)
            sizes = norms_of(previous.discretisation, previous.modes).max(axis=0)
            previous = self._spectrum(discretisation, shift, length, sizes / sizes.max(), previous)
            best = self._clear_shift(previous.spectral)[0]
            if np.abs(previous.spectral - shift).min() > self.search.crowded * np.abs(previous.spectral - best).min():
                break
        return previous

    def judge(self, candidate: Level, reference: Level) -> Judgement:
        assert isinstance(candidate, Spectrum)
        assert isinstance(reference, Spectrum)
        return judge_modes(self.eigenproblem, candidate, reference, self.task.tol)

    @property
    def _centre(self) -> complex:
        """z at the guess."""
        parameter = self.eigenproblem.parameter
        return parameter.spectral_at(np.array([parameter.start]))[0]

    def _clear_shift(self, spectral: Numbers) -> tuple[complex, float]:
        """The shift nearest the guess that is nearly as far from the eigenvalues as any, and their spread about it."""
        distances = np.sort(np.abs(spectral - self._centre))
        length = float(distances[: self.eigenproblem.count + self.search.spare][-1])
        offsets = np.array(sorted(np.linspace(-1, 1, 41), key=abs))
        shifts = self._centre + self.search.leeway * length * offsets
        clearance = np.abs(shifts[:, None] - spectral).min(axis=1)
        return shifts[np.argmax(clearance >= 0.5 * clearance.max())], length

    def _spectrum(
        self, discretisation: Discretisation, shift: complex, length: float, sizes: Floats, previous: Spectrum | None
    ) -> Spectrum:
        count = self.eigenproblem.count
        try:
            operator = ShiftInvert(self.eigenproblem, discretisation, shift, length, sizes, self.task.monitor.pause)
        except NotPositiveDefinite:
            raise NoGrip from None
        start = self._random(operator, count + self.search.spare)
        if previous:
            modes = operator.packing.packed(discretisation.transferred(previous.modes, previous.discretisation))
            ratios: Numbers = (previous.spectral[:, None] - shift) / length
            ratios = ratios if np.iscomplexobj(modes) else ratios.real
            start = np.vstack([np.hstack([modes * ratios**j for j in range(operator.degree)]), start[len(modes) :]])
        while True:
            explorers = self._random(operator, self.search.explorers)
            try:
                pairs = dominant_pairs(operator, start, explorers, lambda values: self._targets(operator, values))
            except np.linalg.LinAlgError:  # the operator is not finite
                raise NoGrip from None
            complete = self._is_complete(operator, pairs.values)
            if complete or len(start) >= count + max(self.search.most_spare, 2 * count):
                return self._level(operator, pairs, complete)
            known = pairs.vectors if np.iscomplexobj(start) else _real_span(pairs.vectors, pairs.values)
            start = np.vstack([known, self._random(operator, len(start) // 2)])

    def _random(self, operator: ShiftInvert, count: int) -> Numbers:
        shape = (count, operator.degree * len(operator.packing.metric))
        real = self.task.rng.standard_normal(shape)
        return real if len(operator.packing.places) == 1 else real + 1j * self.task.rng.standard_normal(shape)

    def _ranked(self, operator: ShiftInvert, values: Numbers) -> tuple[Numbers, Numbers, Floats]:
        """For each Ritz value z, the raw unknown, and the distance from the guess, infinite where not allowed."""
        parameter = self.eigenproblem.parameter
        offsets = operator.length / values
        is_real = (np.abs(offsets.imag) <= self.search.real * np.abs(offsets)) & (not parameter.is_complex)
        spectral = operator.shift + np.where(is_real, offsets.real, offsets)
        raws = parameter.raw_of(spectral, self.task.tol * np.abs(offsets))
        return spectral, raws, np.nan_to_num(np.abs(parameter.value_at(raws) - parameter.guess), nan=np.inf)

    def _targets(self, operator: ShiftInvert, values: Numbers) -> Floats:
        """Tight for the modes that were asked for, and for any that may share an eigenvalue with the last."""
        distances = self._ranked(operator, values)[2]
        last = np.sort(distances)[: self.eigenproblem.count][-1]
        is_wanted = np.isfinite(distances) & (distances <= (1 + self.search.rough) * last)
        return np.where(is_wanted, max(self.search.krylov_share * self.task.tol, 1e-13), self.search.rough)

    def _is_complete(self, operator: ShiftInvert, values: Numbers) -> bool:
        """Whether the eigenvalues found reach past every z that is as near the guess as the last one asked for."""
        spectral, _, distances = self._ranked(operator, values)
        last = np.sort(distances)[: self.eigenproblem.count][-1]
        if len(values) < self.eigenproblem.count or last == np.inf:
            return False
        needed = self.eigenproblem.parameter.reach(last, operator.shift)
        return bool(np.abs(spectral - operator.shift).max() > (1 + self.task.tol) * needed)

    def _level(self, operator: ShiftInvert, pairs: RitzPairs, complete: bool) -> Spectrum:
        linearisation, packing = operator.linearisation, operator.packing
        discretisation = linearisation.jacobian.discretisation
        spectral, raws, distances = self._ranked(operator, pairs.values)
        order = np.argsort(distances, kind="stable")
        asked = order[: self.eigenproblem.count]
        stacked, images = pairs.vectors, pairs.images
        if len(packing.places) == 1:
            stacked, images = (_real_span(each, pairs.values) for each in (stacked, images))
        modes = operator.split(images)[0]
        largest = modes[np.arange(len(modes)), np.abs(modes).argmax(axis=1)]
        factors = (np.abs(largest) / largest / np.linalg.norm(modes, axis=1))[:, None]
        modes = packing.unpacked(factors * modes)
        sources = operator.sources((factors * stacked)[asked])
        rows = [own + source for own, source in zip(linearisation.jacobian.times(modes[asked][None]), sources)]
        equations = Equations(discretisation, Stages.steady())
        fit = Fit(equations, modes[asked], linearisation, rows, 0 * modes[asked], True, 1)
        self.task.monitor.record_solve(discretisation.space.size, fit.losses(), 1)

        # The error along a mode itself is the relative error of its eigenvalue's distance from the shift.
        local = local_errors(discretisation, rows)
        remote = remote_errors(fit, fit.vectors * linearisation.metric**2)
        indicators = local**2 / max(float(np.linalg.norm(local)), 1e-300) + remote.max(axis=0)
        whole = self.eigenproblem.with_eigenvalues(discretisation, fit.vectors, np.nan_to_num(raws[asked]))
        unseen = unseen_cells(equations, whole[:1]) | self._unresolved(operator)[:, None]
        span = np.append(spectral[asked].real, self._centre.real)
        for end in span.min(), span.max():
            unseen |= unresolved_wells(discretisation.blocks, self.eigenproblem.slopes(discretisation, end, 0))
        return Spectrum(
            discretisation,
            whole,
            scales=linearisation.scales,
            natural=linearisation.scales,
            unsettled=pairs.residuals[asked].max() * linearisation.scales,
            indicators=indicators,
            centres=residual_centres(discretisation, rows),
            unseen=unseen,
            worst=worst_place(fit, indicators),
            modes=modes[order],
            spectral=spectral[order],
            raws=raws[order],
            residuals=pairs.residuals[order],
            shift=operator.shift,
            found=int(np.isfinite(distances[asked]).sum()),
            complete=complete,
        )

    def _unresolved(self, operator: ShiftInvert) -> Bools:
        """The cells that do not resolve the response to a smooth source, and so could hide a mode."""
        linearisation = operator.linearisation
        discretisation = linearisation.jacobian.discretisation
        space, layout = discretisation.space, discretisation.formulation.layout
        unit = (space.inside.points.points - layout.low) / (layout.high - layout.low)
        values = np.exp(unit @ np.cos(np.arange(1.0, 1 + unit.shape[1])))  # with no symmetry that a problem could share
        scales = linearisation.scales[list(discretisation.formulation.fields)]
        source = space.joined(space.projected(np.outer(scales, values)[None]), np.zeros((1, space.lumped)))
        stacked = np.tile(operator.packing.packed(source), operator.degree)
        response, rows = responses(linearisation, operator.sources(stacked), self.task.monitor.pause)
        squares = (local_errors(discretisation, rows) / np.linalg.norm(operator.packing.packed(response))) ** 2
        if not squares.sum() > self.search.probe_error**2:
            return np.zeros(len(squares), bool)
        return dorfler(squares, max(0.1 * squares.sum(), 0.5 * self.search.probe_error**2))


def _real_span(vectors: Numbers, values: Numbers) -> Floats:
    """For a real operator: a conjugate pair of Ritz vectors gives way to its real and imaginary parts."""
    return np.where(values.imag[:, None] < 0, vectors.imag, vectors.real)
