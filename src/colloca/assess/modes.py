"""The verdict on the modes of an eigenproblem: each against the reference's eigenspace, with none skipped."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats, Ints, Numbers
from colloca.assess.accuracy import Accuracy, Level, compare
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.judgement import Judgement, judge_fields
from colloca.discretise.eigenproblem import Eigenproblem, Normalisation
from colloca.discretise.shift_invert import Packing, sizing_factor

_LOST = 3.0  # a number that is less than this many of its errors cannot be told from 0
_ROUNDING = 1e-11  # of an eigenvalue's distance from the shift
_SAME_SHAPE = 0.01  # two modes this near are one, even where their sizes differ


@dataclass(frozen=True, eq=False, kw_only=True)
class Spectrum(Level):
    """Its vectors are the modes that were asked for, each with an RMS of 1. The arrays here go on to a few more."""

    modes: Floats
    spectral: Numbers  # z
    raws: Numbers  # NaN where z belongs to no allowed value of the constant
    residuals: Floats  # relative, of the Krylov method
    shift: complex
    found: int  # how many of those that were asked for exist
    complete: bool  # whether the search reached past them on every side


def judge_modes(eigenproblem: Eigenproblem, candidate: Spectrum, reference: Spectrum, tol: float) -> Judgement:
    problem = eigenproblem.formulation.problem
    coarse, fine = candidate.discretisation, reference.discretisation
    if min(candidate.found, reference.found) < eigenproblem.count:
        return _too_few(eigenproblem, candidate, reference)
    values, exact = (eigenproblem.parameter.value_at(level.raws) for level in (candidate, reference))
    values = values[: eigenproblem.count]
    partners = _partners(values, exact)
    drift = np.abs(candidate.spectral[: len(values)] - reference.spectral[partners])
    drift += (reference.residuals[partners] + _ROUNDING) * np.abs(reference.spectral[partners] - reference.shift)
    scales = _eigenvalue_scales(reference, partners, drift)
    eigenspaces = _eigenspaces(reference, partners, drift, tol * scales)

    packings = [Packing.of(eigenproblem, each, candidate.scales) for each in (coarse, fine)]
    modes = _orthogonalised(packings[0].packed(candidate.vectors), eigenspaces[:, partners])
    moved = packings[1].packed(fine.transferred(packings[0].unpacked(modes), coarse))
    spans = packings[1].packed(reference.modes)
    nearest = np.array([_projected(mode, spans[own]) for mode, own in zip(moved, eigenspaces)])
    vectors, factors = _sized(eigenproblem, candidate, packings[0], modes, candidate.raws)
    references, richer = _sized(eigenproblem, reference, packings[1], nearest, reference.raws[partners])
    ratios = richer / factors
    accuracy = _worst_mode(eigenproblem, candidate, reference, packings[1], moved, ratios[:, None] * nearest, tol)

    is_zero = scales != np.abs(reference.spectral[partners])
    errors = np.where(is_zero, drift / scales, np.abs(values - exact[partners]) / np.abs(exact[partners]))
    accuracy.error[list(problem.inferred)] = accuracy.factor * errors.max()
    accuracy.scale[list(problem.inferred)] = 1.0
    skipped = _skips(exact, partners, eigenproblem.parameter.guess, tol)
    if skipped or reference.unseen.any() or not reference.complete:
        accuracy = replace(accuracy, error=np.inf + accuracy.error)

    order = np.lexsort((values.imag, values.real))
    fields = tuple((coarse.field(vectors[place]), fine.field(references[place])) for place in order)
    judgement = judge_fields(problem, *fields[0], accuracy, tol)
    if problem.statement.infer[eigenproblem.name].count:
        parts = zip(problem.inferred, (values.real, values.imag))
        listed = {problem.unknowns[index]: {"values": part[order].tolist()} for index, part in parts}
        findings = judgement.outcome.findings | {"errors": listed}
        judgement = replace(judgement, outcome=replace(judgement.outcome, modes=fields, findings=findings))
    unsized = (np.linalg.norm(moved - nearest, axis=1) < min(tol, _SAME_SHAPE)) & ~(np.abs(ratios - 1) < 0.5)
    fault = _cannot_be_sized(eigenproblem, values[unsized][0]) if unsized.any() else None
    return replace(judgement, fault=fault, unsettled=skipped)


def _partners(values: Numbers, exact: Numbers) -> Ints:
    """A different one of the reference's eigenvalues for each of the candidate's, the closest pairs first."""
    gaps = np.nan_to_num(np.abs(values[:, None] - exact), nan=np.inf)
    partners = np.zeros(len(values), int)
    for _ in values:
        own, other = np.unravel_index(gaps.argmin(), gaps.shape)
        partners[own] = other
        gaps[own] = gaps[:, other] = np.inf
    return partners


def _skips(exact: Numbers, partners: Ints, guess: complex, tol: float) -> bool:
    """Whether the reference has an eigenvalue nearer the guess than one of the candidate's, beyond a tie."""
    distances = np.abs(exact - guess)
    farthest = partners[distances[partners].argmax()]
    return bool((np.delete(distances, partners) < distances[farthest] - tol * abs(exact[farthest])).any())


def _eigenvalue_scales(reference: Spectrum, partners: Ints, drift: Floats) -> Floats:
    """|z|, or the distance from the shift for an eigenvalue that is zero, as that of a rigid motion is."""
    sizes = np.abs(reference.spectral[partners])
    distances = np.abs(reference.spectral[partners] - reference.shift)
    return np.where(sizes < np.minimum(_LOST * drift + 1e-9 * distances, 1e-3 * distances), distances, sizes)


def _eigenspaces(reference: Spectrum, partners: Ints, drift: Floats, allowed: Floats) -> Bools:
    """For each mode, the reference's modes whose eigenvalues neither the tolerance nor the error tells from its own."""
    gaps = np.abs(reference.spectral[partners, None] - reference.spectral)
    near = gaps <= allowed[:, None]
    unsettled = np.minimum(reference.residuals * np.abs(reference.spectral - reference.shift), allowed[:, None])
    return near & (gaps <= _LOST * np.max(near[:, partners] * drift, axis=1, keepdims=True) + unsettled)


def _orthogonalised(modes: Numbers, repeated: Bools) -> Numbers:
    """Each mode made orthogonal to the earlier ones of its eigenvalue."""
    modes = modes.copy()
    for place in range(1, len(modes)):
        if (earlier := np.flatnonzero(repeated[place, :place])).size:
            modes[place] -= _projected(modes[place], modes[earlier])
            modes[place] /= np.linalg.norm(modes[place])
    return modes


def _projected(mode: Numbers, span: Numbers) -> Numbers:
    return np.linalg.lstsq(span.T, mode, rcond=None)[0] @ span


def _sized(
    eigenproblem: Eigenproblem, level: Level, packing: Packing, modes: Numbers, raws: Numbers
) -> tuple[Floats, Numbers]:
    """The whole solutions, and the factors that sized them."""
    normalisation = Normalisation(eigenproblem, level.discretisation)
    empty = np.zeros((len(modes), packing.size))
    eigenvalues = eigenproblem.with_eigenvalues(level.discretisation, empty, raws[: len(modes)])
    factors = np.array([sizing_factor(normalisation, packing, *each) for each in zip(modes, eigenvalues)])
    return packing.unpacked(np.nan_to_num(factors, nan=1.0)[:, None] * modes) + eigenvalues, factors


def _worst_mode(
    eigenproblem: Eigenproblem,
    candidate: Level,
    reference: Level,
    packing: Packing,
    moved: Numbers,
    exact: Numbers,
    tol: float,
) -> Accuracy:
    """A part of a mode that is flat, to within both its error and the tolerance, is measured against the whole mode."""
    found = []
    for vector, difference in zip(packing.unpacked(exact), packing.unpacked(moved - exact)):
        accuracy = compare(candidate, replace(reference, vectors=vector[None]), difference[None])
        whole = candidate.scales[: len(accuracy.scale)]
        is_flat = accuracy.scale < np.minimum(_LOST * accuracy.error, tol * whole)
        accuracy.error[list(eigenproblem.formulation.problem.inferred)] = 0
        found.append(replace(accuracy, scale=np.where(is_flat, whole, accuracy.scale)))
    return max(found, key=lambda each: each.relative)


def _too_few(eigenproblem: Eigenproblem, candidate: Spectrum, reference: Spectrum) -> Judgement:
    """It is the problem's fault once the eigenvalues that were found in their place have settled."""
    problem = eigenproblem.formulation.problem
    coarse, fine = (level.discretisation.field(level.vectors[0]) for level in (candidate, reference))
    judgement = judge_fields(problem, coarse, fine, Accuracy(np.full(1, np.inf), np.ones(1), 1.0, 1.0), 1.0)
    nearest = reference.spectral[np.abs(reference.spectral - reference.shift).argmin()]
    settled = np.abs(candidate.spectral - nearest).min() < _SAME_SHAPE * abs(nearest - reference.shift)
    if not settled or candidate.found != reference.found or reference.unseen.any():
        return judgement
    name = eigenproblem.name
    message = (
        f"Of the {len(reference.spectral)} eigenvalues nearest the guess, {reference.found} give a real {name} within "
        f"its bounds, and {eigenproblem.count} must. Check the signs in the equations, the guess and the bounds. If "
        f"the eigenvalues are complex, list {name} and the unknowns under 'complex'."
    )
    return replace(judgement, fault=Diagnosis("no-solution", message))


def _cannot_be_sized(eigenproblem: Eigenproblem, value: complex) -> Diagnosis:
    name = eigenproblem.normalising.terms[-1].names[0]
    message = (
        f"No multiple of the mode with {eigenproblem.name} = {value:.6g} meets {name}, as when the mode has a node "
        "there. Fix its size by the integral of its square."
    )
    return Diagnosis("no-solution", message)
