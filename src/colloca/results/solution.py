"""A solved problem: values anywhere in the domain, the verdict, pictures and saving."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from colloca.arrays import Array
from colloca.assess.diagnosis import Diagnosis
from colloca.discretise.system import formula_in
from colloca.errors import InputError, suggest
from colloca.language.complex import real_parts
from colloca.language.expressions import Reader
from colloca.language.nodes import Integrated, Summed, find
from colloca.language.vectors import Vector
from colloca.linalg.machine import tuned
from colloca.networks.trial import Windows
from colloca.problem.functions import without_absent
from colloca.problem.patches import Patch
from colloca.problem.problem import Problem
from colloca.problem.reading import scalar
from colloca.results import storage
from colloca.results.folder import claimed
from colloca.training.history import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset

_CHUNK = 500_000  # numbers in the jets of one unknown


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Call it to evaluate an expression: `solution("u_x", t=1.5, x=xs)`."""

    problem: Problem
    field: Windows
    report: dict[str, Any]  # what report.json holds
    history: History
    unfinished: Mapping[str, Any] | None = None  # what `resume` needs
    reference: Any = None  # the reference solution, which gives error bars
    modes: tuple[Any, ...] = ()  # for each eigenmode, its field and its reference solution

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
        value = (
            Reader(self.problem.scope).expression(text) if self.problem.scope.complex and "stderr" not in text else ()
        )
        is_complex = not isinstance(value, tuple) and len(real_parts(value)) > 1
        parts = self.evaluate([f"re({text})", f"im({text})"] if is_complex else [text], points.reshape(-1, len(names)))
        return (parts[0] + 1j * parts[1] if is_complex else parts[0]).reshape(points.shape[:-1])[()]

    def evaluate(self, expressions: Sequence[Any], points: Array) -> Array:
        """Several expressions at points shaped (points, coordinates), as an array (expressions, points)."""
        asked = [
            re.fullmatch(r"\s*stderr\((.*)\)\s*", each, re.DOTALL) if isinstance(each, str) else None
            for each in expressions
        ]
        if any(asked):
            return np.array(
                [
                    self._stderr(match[1], points) if match else self.evaluate([each], points)[0]
                    for each, match in zip(expressions, asked)
                ]
            )
        formula = formula_in(self.problem, [self._read(e) if isinstance(e, str) else e for e in expressions])
        points = self._admitted(points)
        values = np.empty((len(expressions), len(points)))
        step = (
            100 if find((Integrated, Summed), *formula.expressions) else _CHUNK // len(formula.plan) + 100
        )  # fewer points get finer quadrature
        with tuned():
            for start in range(0, len(points), step):
                site = formula.site(points[start : start + step], Patch(self.problem.box))
                values[:, start : start + step] = formula.values(self.field, site)
        return values

    def _read(self, text: str) -> Any:
        scope = without_absent(self.problem.scope, self.problem.functions)
        return scalar(Reader(scope), self.problem.domain, text)

    def _stderr(self, text: str, points: Array) -> Array:
        if self.field.modes is None:
            raise InputError(
                "stderr is the effect of noise in readings, and this run has no trusted fit to noisy ones."
            )
        formula, (trial,) = formula_in(self.problem, [self._read(text)]), self.field.pieces
        with tuned():
            site = formula.site(self._admitted(points), Patch(self.problem.box))
            here = formula.values(trial, site)[0]
            return (
                np.sqrt(
                    sum((formula.values(trial.moved(1e-2 * mode), site)[0] - here) ** 2 for mode in self.field.modes)
                )
                / 1e-2
            )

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
        return picture(self.problem, fields, self._standing())

    def sampled(self, expression: Any) -> Callable[[Array], Array]:
        """An expression as a function of points shaped (points, coordinates)."""
        return lambda points: self.evaluate([expression], points)[0]

    def to_xarray(self, *expressions: str, points: int | None = None, times: int = 21) -> "Dataset":
        """The expressions, by default the unknowns, on a grid with `points` along its longest side. Outside, NaN.

        An expression may be given a name, as in "flux = -k*grad(T)".
        """
        from colloca.results.exports import dataset

        return dataset(self, expressions, points, times)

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
            lead, relation = ("Converged in", "within") if self.status == "converged" else ("Inaccurate after", "above")
            parts = float(f"{1 / error:.1g}")
            lines = [
                f"{lead} {seconds:.1f} s: the estimated error is {error:.1e}, {relation} the tolerance of {tol:g}.",
                f"So values are typically off by 1 part in {parts:,.0f} of the solution's variation.",
            ]
        if worst := self.report.get("worst_parameters"):
            at = ", ".join(f"{name} = {value:.3g}" for name, value in worst.items())
            lines.append(f"The estimate covers the whole of each parameter's range. The error is largest at {at}.")
        if around := self.report.get("error_around"):
            centre, diagonal = ("too large to estimate" if each is None else f"{each:.1e}" for each in around.values())
            lines.append(
                "That is at random points, which in many dimensions never come near the centre or the diagonal. "
                f"The error is {centre} around the centre, and {diagonal} around the diagonal."
            )
        for name, entry in self.report["inferred"].items():
            value, error = entry["value"], entry["stderr"]
            digits = int(np.clip(np.log10(abs(value) / error + 1) + 2.5, 2, 10)) if error else 10
            lines.append(f"{name} = {value:.{digits}g}{f' ± {error:.2g} (standard error)' if error else ''}")
        if "minimum" in self.report:
            lines.append(f"The least cost is {self.report['minimum']:.6g}.")
        for entry in self.report.get("data", []):
            caveat = " They differ in a pattern, so the model misses something and the standard errors are too small."
            lines.append(
                f"The {entry['count']} readings of {entry['of']} in {entry['name']} differ from the solution by "
                f"{entry['misfit']:.2g} (RMS).{caveat * (entry['patterned'] and self.field.modes is not None)}"
            )
        return "\n".join([*lines, *(f"{each.kind}: {each.message}" for each in self.diagnosis)])

    def _standing(self) -> str:
        error = self.error_estimate
        return "failed: not to be trusted" if error is None else f"{self.status}, estimated error {error:.1e}"

    def _repr_html_(self) -> str:
        from colloca.results.page import solution_cell

        return solution_cell(self)

    def __repr__(self) -> str:
        return f"<Solution of {self.problem.title or ', '.join(self.problem.unknowns)!r}: {self._standing()}>"


def _components(vector: Vector, given: ArrayLike) -> dict[str, Any]:
    count, shape = len(vector.axes), np.shape(given)
    if shape and shape[-1] != count:
        raise InputError(
            f"{vector.name} has {count} components, so its array's last axis must be that long, not {shape[-1]}."
        )
    columns = np.moveaxis(np.broadcast_to(given, shape or (count,)), -1, 0)
    return {f"{vector.name}{place}": column for place, column in enumerate(columns, 1)}
