"""The verdict on a solution on cells: its fields, its outputs, and whether the problem is well posed at all."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from colloca.arrays import Floats
from colloca.assess import diagnosis
from colloca.assess.accuracy import Accuracy, Level, compare
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.estimate import SAFETY
from colloca.assess.outputs import Output, assess_outputs
from colloca.assess.posedness import free_mode
from colloca.assess.verdict import USABLE, Outcome, Verdict
from colloca.discretise.collocation import Discretisation
from colloca.discretise.magnitudes import norms_of, sizes_of
from colloca.networks.cellwise import CellField
from colloca.problem.problem import Problem

_QUADRATURE_SHARE = 0.5


@dataclass(frozen=True)
class Posedness:
    """A slender beam's stability constant is up to about 1e5, and a free mode's grows until rounding stops it."""

    free: float = 1e11
    lost: float = 0.9
    suspect: float = 3.0  # below this, a constant need not have settled
    settled: float = 3.0  # the most that a settled constant grows by in the reference
    runaway: float = 1e4  # a change in size, from candidate to reference or against the data, that only resonance gives
    moment_share: float = 0.7  # of the residual. The multipliers leave next to none if the equations can hold
    rounding: float = 1e-11  # of the unknowns, offsets included: an imbalance below this may be rounding
    whole_share: float = 0.98
    # A reference this near, with the same imbalance, shows that refining will not remove it. The second figure is for
    # linear equations whose whole residual is imbalance: where least squares puts that depends on the cells.
    unmoved: tuple[float, float] = (0.15, 0.6)


@dataclass(frozen=True, eq=False)
class Judgement:
    outcome: Outcome  # whose verdict lacks the reason for a plain miss, which only the strategy knows
    fields: float  # their relative error; infinite if there is no honest figure
    outputs: dict[str, float]  # the same for each that is finite
    contraction: float = 1.0
    fault: Diagnosis | None = None  # in the problem itself, which no effort would mend
    unsettled: bool = False  # the stability constant is still growing

    @property
    def worst(self) -> float:
        return max([self.fields, *self.outputs.values()])

    def concluded(self, tol: float, reason: Diagnosis) -> Outcome:
        """The outcome, with `reason` if the tolerance is missed."""
        verdict = self.outcome.verdict
        reasons = (self.fault,) if self.fault else (*verdict.diagnosis, *[reason] * (not self.worst <= tol))
        if self.fault or not self.fields <= USABLE:
            return replace(self.outcome, verdict=Verdict("failed", None, reasons))
        verdict = replace(verdict, status="inaccurate" if reasons else "converged", diagnosis=reasons)
        return replace(self.outcome, verdict=verdict)


def judge_fields(problem: Problem, field: CellField, reference: CellField, accuracy: Accuracy, tol: float) -> Judgement:
    """With the outputs, unless the fields are too far off for those to mean anything."""
    relative = accuracy.relative
    findings: dict[str, Any] = {"error_factor": accuracy.factor}
    if problem.scope.parameters and relative <= USABLE:
        from colloca.assess.members import worst_member

        member = worst_member(problem, field, reference, accuracy)
        relative = max(relative, member.error) if np.isfinite(member.error) else np.inf
        findings["worst_parameters"] = member.parameters
    usable = relative <= USABLE
    # Quadrature need not be far more accurate than the fields are.
    within = max(tol, _QUADRATURE_SHARE * relative)
    outputs = assess_outputs(problem, field, reference, accuracy.factor, within) if usable else None
    infinite = tuple(diagnosis.unbounded_output(name) for name, each in (outputs or {}).items() if each.unbounded)
    verdict = Verdict("inaccurate", relative, infinite)
    outcome = Outcome(field, verdict, findings, reference=reference, outputs=outputs)
    errors = {name: relative_error(each) for name, each in (outputs or {}).items() if not each.unbounded}
    return Judgement(outcome, relative, errors, accuracy.contraction)


def with_outputs(problem: Problem, outcome: Outcome, tol: float) -> Outcome:
    """For a strategy that judged only the fields: with the outputs assessed, and the verdict covering them."""
    verdict = outcome.verdict
    if not problem.outputs or outcome.outputs is not None or verdict.status == "failed":
        return outcome
    outputs = assess_outputs(
        problem, outcome.field, outcome.reference, outcome.findings.get("error_factor", SAFETY), tol
    )
    missed = [name for name, each in outputs.items() if not relative_error(each) <= tol]
    if missed and verdict.status == "converged":
        verdict = replace(verdict, status="inaccurate", diagnosis=(diagnosis.inaccurate_output(missed[0]),))
    return replace(outcome, verdict=verdict, outputs=outputs)


def relative_error(output: Output) -> float:
    if output.error == 0:
        return 0.0
    return output.error / output.scale if np.isfinite(output.error) and output.scale > 0 else np.inf


def judge_level(candidate: Level, reference: Level, differences: Floats, tol: float) -> Judgement:
    """`differences` are between their vectors, in the reference's space. The first vector is the solution."""
    policy = Posedness()
    accuracy = compare(candidate, reference, differences)
    fault = _fault(candidate, reference, differences, tol, policy)
    growth = policy.settled * _growth_by_order(candidate.discretisation, reference.discretisation)
    unsettled = bool(
        candidate.stability
        and reference.stability
        and reference.stability.constant > max(policy.suspect, growth * candidate.stability.constant)
    )
    unsettled |= is_free(reference, policy)
    if fault or unsettled or reference.unseen.any():
        accuracy = replace(accuracy, error=np.inf + accuracy.error)
    field, reference_field = (level.discretisation.field(level.vectors[0]) for level in (candidate, reference))
    judgement = judge_fields(candidate.discretisation.formulation.problem, field, reference_field, accuracy, tol)
    return replace(judgement, fault=fault, unsettled=unsettled)


def _growth_by_order(coarse: Discretisation, fine: Discretisation) -> float:
    """A row of order m is weighted by ℓᵐ⁻¹, so beyond the second order even a sound constant grows as ℓ shrinks."""
    shrinking = (coarse.mesh.widths / fine.mesh.widths.min(axis=0)).min(axis=0).max(initial=1)
    return float((shrinking * fine.degree / max(coarse.degree, 1)) ** max(max(coarse.formulation.orders) - 2, 0))


def is_free(level: Level, policy: Posedness = Posedness()) -> bool:
    """Whether some change costs no residual, as far as its factorisation can tell."""
    return bool(level.stability and (level.stability.constant > policy.free or level.stability.lost > policy.lost))


def _fault(candidate: Level, reference: Level, differences: Floats, tol: float, policy: Posedness) -> Diagnosis | None:
    discretisation = reference.discretisation
    formulation = discretisation.formulation
    size, share = reference.imbalance
    unbalanced = share > policy.moment_share and size > max(tol, 0.5 * candidate.imbalance[0])
    if reference.stability and is_free(candidate, policy) and is_free(reference, policy):
        ran_away = (sizes_of(discretisation, reference.vectors) > policy.runaway * reference.driven).all()
        unsolvable = unbalanced or bool(ran_away)
        return free_mode(discretisation, reference.stability.mode, reference.scales, unsolvable=unsolvable)
    moved = sizes_of(discretisation, differences) / reference.scales
    rounding = policy.rounding * np.max(norms_of(discretisation, reference.vectors) / reference.scales)
    is_plain = formulation.linear and min(share, candidate.imbalance[1]) > policy.whole_share
    is_settled = moved[list(formulation.fields)].max() < policy.unmoved[is_plain]
    if unbalanced and formulation.is_gentle and size > rounding and is_settled:
        return None if _is_crowded(discretisation) else diagnosis.unbalanced()
    return None


def _is_crowded(discretisation: Discretisation) -> bool:
    """Whether some cell has more walls than a box has. Its moments may then be too many to hold, in any problem."""
    rows = np.zeros(len(discretisation.mesh.cells))
    for block in discretisation.blocks:
        if block.term.place.kind == "wall" and not block.term.is_global:
            rows += len(block.term.expressions) * np.bincount(block.site.cells[:, 0], minlength=len(rows))
    formulation = discretisation.formulation
    return bool(rows.max() > len(formulation.axes) * len(formulation.fields) * max(*formulation.orders, 2))
