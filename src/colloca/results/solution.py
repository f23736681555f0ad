"""A solved problem: values anywhere in the domain, the verdict, pictures and saving."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from colloca.arrays import Array, Floats
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.outputs import assess_outputs, error_bars, reported, values
from colloca.errors import InputError, suggest
from colloca.language.complex import real_parts
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr
from colloca.language.vectors import Vector
from colloca.linalg.machine import tuned
from colloca.networks.taylor import Plan
from colloca.networks.trial import Field, Windows
from colloca.problem.functions import without_absent
from colloca.problem.problem import Problem
from colloca.problem.reading import scalar
from colloca.results import storage
from colloca.results.folder import claimed
from colloca.training.history import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset

ERROR_FACTOR = 1.3  # allows for the reference solution's own error, where the report gives no factor
_UNJUDGED_TOL = 1e-4  # for the integrals of a solution that has no report yet
_NOISE_STEP = 1e-2  # in standard deviations: small enough for a linear effect
_UNCERTAINTY = re.compile(r"\s*(error|stderr)\((.*)\)\s*", re.DOTALL)


class Estimate(NamedTuple):
    """An output. The value is None where it is infinite, and the absolute error where no honest figure exists."""

    value: float | None
    error: float | None


@dataclasses.dataclass(frozen=True)
class _Perturbed:
    """A field plus a small multiple of another, on the cells of the first."""

    field: Field
    change: Field

    def jets(self, points: Floats, plan: Plan) -> Floats:
        return self.field.jets(points, plan) + _NOISE_STEP * self.change.jets(points, plan)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.field, name)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Call it to evaluate an expression: `solution("u_x", t=1.5, x=xs)`."""

    problem: Problem
    field: Any  # a Field, with the `modes` of its noise if it is a fit
    report: dict[str, Any]  # what report.json holds
    history: History
    unfinished: Mapping[str, Any] | None = None  # what `resume` needs
    reference: Field | None = None  # the reference solution, which gives error bars
    modes: tuple[tuple[Field, Field | None], ...] = ()  # for each eigenmode, its field and its reference solution

    @property
    def status(self) -> str:
        """'converged', 'inaccurate' or 'failed'."""
        return self.report["status"]

    @property
    def error_estimate(self) -> float | None:
        """The worst field's RMS error over its RMS deviation from its mean; None where no honest figure exists."""
        return self.report["error_estimate"]

    @property
    def diagnosis(self) -> tuple[Diagnosis, ...]:
        """Why the solve did not converge, most likely first."""
        return tuple(Diagnosis(**entry) for entry in self.report["diagnosis"])

    @property
    def outputs(self) -> dict[str, Estimate]:
        """Each of the problem's [outputs], with its error bar."""
        return {name: Estimate(each["value"], each["error"]) for name, each in self.report.get("outputs", {}).items()}

    def mode(self, number: int) -> "Solution":
        """Of the eigenmodes that `count` asked for, the one with that number. The lowest eigenvalue has number 1."""
        modes = self.modes or ((self.field, self.reference),) * bool(self.problem.inferred)
        if not modes:
            raise InputError("this run has no modes. Ask for them in [infer], as in k = { guess = 0, count = 6 }.")
        if number not in range(1, len(modes) + 1):
            raise InputError(f"there is no mode {number}. Choose a whole number from 1 to {len(modes)}.")
        if not self.modes:
            return self
        field, reference = modes[int(number) - 1]
        report = dict(self.report)
        report["inferred"] = {
            name: entry | {"value": entry["values"][int(number) - 1]} if "values" in entry else entry
            for name, entry in report["inferred"].items()
        }
        if self.problem.outputs:
            trusted = None if self.error_estimate is None else reference
            with tuned():
                found = assess_outputs(self.problem, field, trusted, self._error_factor, report["tolerance"])
            report["outputs"] = reported(self.problem, found)
        return dataclasses.replace(self, field=field, reference=reference, report=report)

    def __call__(self, expression: str | None = None, /, **coordinates: ArrayLike) -> Array:
        """The expression where the coordinates' arrays broadcast to. With one unknown, the default is that unknown.

        A vector coordinate's array has the components as its last axis, or is one number for them all.
        """
        names, unknowns = self.problem.coordinates, list(self.problem.statement.unknowns)
        if expression is None and len(unknowns) > 1:
            raise InputError(f"say what to evaluate, as in solution('{unknowns[0]}', ...).")
        if (vector := self.problem.scope.vector) and vector.name in coordinates:
            coordinates = _components(vector, coordinates.pop(vector.name)) | coordinates
        for name in coordinates.keys() - set(names):
            raise InputError(
                f"'{name}' is not a coordinate. {suggest(name, [*self.problem.statement.domain, *names[:8]])}"
            )
        if missing := [name for name in names if name not in coordinates]:
            missing = [vector.name if vector and names.index(name) in vector.axes else name for name in missing]
            raise InputError(
                f"no values are given for {', '.join(dict.fromkeys(missing))}. Add {missing[0]}=... to the call."
            )
        try:
            points = np.stack(np.broadcast_arrays(*(np.asarray(coordinates[name], float) for name in names)), axis=-1)
        except (TypeError, ValueError) as error:
            raise InputError(f"the coordinates must be numbers, in arrays that broadcast together: {error}") from None
        text = unknowns[0] if expression is None else expression
        may_be_complex = self.problem.scope.complex and not _UNCERTAINTY.fullmatch(text)
        value = Reader(self.problem.scope).expression(text) if may_be_complex else ()
        is_complex = not isinstance(value, tuple) and len(real_parts(value)) > 1
        in_box = self.problem.to_box(points.reshape(-1, len(names)), self.evaluate)
        parts = self.evaluate([f"re({text})", f"im({text})"] if is_complex else [text], in_box)
        return (parts[0] + 1j * parts[1] if is_complex else parts[0]).reshape(points.shape[:-1])[()]

    def evaluate(self, expressions: Sequence[Any], points: Array) -> Array:
        """Several expressions at points shaped (points, coordinates), as an array (expressions, points).

        A text may also be `error(e)` or `stderr(e)`, for the error bar or the standard error of an expression.
        """
        groups: dict[str | None, dict[int, Expr]] = {}
        for place, each in enumerate(expressions):
            match = _UNCERTAINTY.fullmatch(each) if isinstance(each, str) else None
            kind, inner = match.groups() if match else (None, each)
            groups.setdefault(kind, {})[place] = self._read(inner) if isinstance(inner, str) else inner
        points = self._admitted(points)
        results = np.empty((len(expressions), len(points)))
        with tuned():
            for kind, group in groups.items():
                compute = {None: self._values, "error": self._error_bars, "stderr": self._standard_errors}[kind]
                results[list(group)] = compute(list(group.values()), points)
        return results

    def _read(self, text: str) -> Expr:
        scope = without_absent(self.problem.scope, self.problem.functions)
        return scalar(Reader(scope), self.problem.domain, text)

    def _values(self, expressions: list[Expr], points: Floats) -> Floats:
        return values(self.problem, self.field, expressions, points, self.report.get("tolerance", _UNJUDGED_TOL))[0]

    def _error_bars(self, expressions: list[Expr], points: Floats) -> Floats:
        if self.reference is None or self.error_estimate is None:
            raise InputError(
                "error(...) compares the solution with a finer one, and this run holds none that can be trusted: it "
                "failed, or an earlier release made it. Solve again."
            )
        tol = self.report["tolerance"]
        return error_bars(self.problem, self.field, self.reference, self._error_factor, expressions, points, tol)

    @property
    def _error_factor(self) -> float:
        return self.report.get("error_factor", ERROR_FACTOR)

    def _standard_errors(self, expressions: list[Expr], points: Floats) -> Floats:
        """The root of the summed squares of each noise mode's effect, by a forward difference."""
        if self.field.modes is None:
            raise InputError(
                "stderr is the effect of noise in readings, and this run has no trusted fit to noisy ones."
            )
        tol = min(self.report["tolerance"], _NOISE_STEP**3)
        here = values(self.problem, self.field, expressions, points, tol)[0]
        variance = np.zeros(here.shape)
        for mode in self.field.modes:
            if isinstance(self.field, Windows):  # its modes are steps in the weights
                moved: Field = self.field.pieces[0].moved(_NOISE_STEP * mode)
            else:
                moved = _Perturbed(self.field, mode)
            variance += (values(self.problem, moved, expressions, points, tol)[0] - here) ** 2
        return np.sqrt(variance) / _NOISE_STEP

    def _admitted(self, points: Array) -> Array:
        box, admitted = self.problem.box, self.problem.domain.admitted(points)
        outside = np.flatnonzero(np.isnan(admitted[:, 0]))
        if outside.size:
            point, ranges = self.problem.listed(dict(enumerate(points[outside[0]]))), self.problem.ranges()
            if self.problem.domain.shape and box.contains(points[outside[0]]):
                ranges = f"the shape {self.problem.statement.domain['shape']}"
            raise InputError(
                f"point {outside[0] + 1} ({point}) is outside the domain ({ranges}), where the solution means "
                "nothing. Leave the point out, or solve on a larger domain."
            )
        return admitted

    def plot(self, *expressions: str) -> "Figure":
        """A Matplotlib figure of the expressions, by default the unknowns."""
        from colloca.results.figures import picture

        fields = {text: self.sampled(text) for text in expressions or self.problem.varying}
        return picture(self.problem, fields, self.standing())

    def sampled(self, expression: Any) -> Callable[[Array], Array]:
        """An expression as a function of points shaped (points, coordinates)."""
        return lambda points: self.evaluate([expression], points)[0]

    def to_xarray(self, *expressions: str, points: int | None = None, times: int = 21) -> "Dataset":
        """The expressions, by default the unknowns, on a grid with `points` along its longest side. Outside, NaN.

        An expression may be given a name, as in "flux = -k*grad(T)".
        """
        from colloca.results.exports import dataset

        return dataset(self, expressions, points, times)

    def to_jax(self, *expressions: str) -> Callable[..., Array]:
        """The expressions, by default the unknowns, as a function that `jax.jit`, `vmap` and `grad` accept.

        It takes the coordinates in order or by name, as arrays that broadcast together, and works in the precision
        that JAX is set to. Several values lie along the last axis. Outside the domain they are NaN.
        """
        from colloca.results.exports import jax_function

        return jax_function(self, expressions)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run folder, which `colloca.load` and `colloca eval` open without the problem file."""
        with claimed(Path(folder), overwrite):
            storage.save(Path(folder), storage.Stored(**vars(self)))

    def summary(self) -> str:
        """The verdict in plain words."""
        error, tol, seconds = self.error_estimate, self.report["tolerance"], self.report["seconds"]
        if error is None:
            lines = [
                f"Failed after {seconds:.1f} s: do not trust this solution. No honest error estimate exists for it."
            ]
        else:
            lead = "Converged in" if self.status == "converged" else "Inaccurate after"
            relation = "within" if error <= tol else "above"
            parts = float(f"{1 / error:.1g}")
            lines = [
                f"{lead} {seconds:.1f} s: the estimated error is {error:.1e}, {relation} the tolerance of {tol:g}.",
                f"So values are typically off by 1 part in {parts:,.0f} of the solution's variation.",
            ]
            if error <= tol and self.status != "converged" and self.outputs:
                lines.append("The fields meet the tolerance, but not every output does.")
        if worst := self.report.get("worst_parameters"):
            at = ", ".join(f"{name} = {value:.3g}" for name, value in worst.items())
            lines.append(f"The estimate covers the whole of each parameter's range. The error is largest at {at}.")
        if around := self.report.get("error_around"):
            centre, diagonal = ("too large to estimate" if each is None else f"{each:.1e}" for each in around.values())
            lines.append(
                "That is at random points, which in many dimensions never come near the centre or the diagonal. "
                f"The error is {centre} around the centre, and {diagonal} around the diagonal."
            )
        lines += [self._inferred_line(name, entry) for name, entry in self.report["inferred"].items()]
        lines += [self._output_line(name, estimate) for name, estimate in self.outputs.items()]
        if self.outputs and self.problem.scope.parameters:
            lines.append("The outputs are given at the middle of each parameter's range.")
        if "minimum" in self.report:
            lines.append(f"The least cost is {self.report['minimum']:.6g}.")
        for entry in self.report.get("data", []):
            caveat = " They differ in a pattern, so the model misses something and the standard errors are too small."
            lines.append(
                f"The {entry['count']} readings of {entry['of']} in {entry['name']} differ from the solution by "
                f"{entry['misfit']:.2g} (RMS).{caveat * (entry['patterned'] and self.field.modes is not None)}"
            )
        if not self.problem.scope.has_units:
            lines += self.problem.files.unconverted()
        return "\n".join([*lines, *(f"{each.kind}: {each.message}" for each in self.diagnosis)])

    def _inferred_line(self, name: str, entry: Mapping[str, Any]) -> str:
        if "values" in entry:
            digits = _digits(1.0, self.error_estimate or self.report["tolerance"])
            return f"{name} = {', '.join(f'{value:.{digits}g}' for value in entry['values'])}{self._unit(name)}"
        if place := entry.get("error"):
            value = f"{entry['value']:.{_digits(entry['value'], place)}g}"
            return f"{name} = {value} ± {place:.2g}{self._unit(name)} (where the cost is least)"
        value, error = entry["value"], entry["stderr"]
        if not error:
            return f"{name} = {value:.10g}{self._unit(name)}"
        return f"{name} = {value:.{_digits(value, error)}g} ± {error:.2g}{self._unit(name)} (standard error)"

    def _output_line(self, name: str, estimate: Estimate) -> str:
        value, error = estimate
        if value is None:
            return f"{name} has no finite value."
        if error is None:
            return f"{name} = {value:.6g}{self._unit(name)} (no error bar exists for it)"
        return f"{name} = {value:.{_digits(value, error)}g} ± {error:.2g}{self._unit(name)}"

    def _unit(self, name: str) -> str:
        unit = self.problem.unit_of(name)
        return f" {unit}" if unit else ""

    def standing(self) -> str:
        """The verdict in a few words, for a title."""
        error = self.error_estimate
        return "failed: not to be trusted" if error is None else f"{self.status}, estimated error {error:.1e}"

    def _repr_html_(self) -> str:
        from colloca.results.page import solution_cell

        return solution_cell(self)

    def __repr__(self) -> str:
        return f"<Solution of {self.problem.title or ', '.join(self.problem.unknowns)!r}: {self.standing()}>"


def _digits(value: float, error: float) -> int:
    """As many significant digits as reach about to the error's second."""
    return int(np.clip(np.log10(abs(value) / error + 1) + 2.5, 2, 15)) if error else 15


def _components(vector: Vector, given: ArrayLike) -> dict[str, Any]:
    count, shape = len(vector.axes), np.shape(given)
    if shape and shape[-1] != count:
        raise InputError(
            f"{vector.name} has {count} components, so its array's last axis must be that long, not {shape[-1]}."
        )
    columns = np.moveaxis(np.broadcast_to(given, shape or (count,)), -1, 0)
    return {f"{vector.name}{place}": column for place, column in enumerate(columns, 1)}
