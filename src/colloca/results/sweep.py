"""The outputs of one problem, solved for each of several values of a definition."""

import contextlib
import csv
import html
import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from colloca.arrays import Floats
from colloca.errors import InputError, suggest
from colloca.language.evaluate import constant
from colloca.problem.problem import Problem
from colloca.results.formats import markdown_table, with_error
from colloca.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 3


class Point(NamedTuple):
    value: float | str  # as it was given
    solution: Solution | None
    refusal: str = ""  # why there is no solution

    @property
    def status(self) -> str:
        return self.solution.status if self.solution else "refused"

    @property
    def note(self) -> str:
        if self.solution and self.solution.diagnosis:
            return self.solution.diagnosis[0].kind
        return self.refusal.partition("\n")[0]


def quantities(problem: Problem) -> list[str]:
    """The numbers that a solve gives: its outputs and its inferred constants."""
    return [*problem.outputs, *(name for name in problem.unknowns if name not in problem.varying)]


def results(solution: Solution) -> dict[str, tuple[float | None, float | None]]:
    """The value and the error of each of the `quantities`, and of each of several eigenvalues."""
    found = {name: (entry["value"], entry["error"]) for name, entry in solution.report.get("outputs", {}).items()}
    for name, entry in solution.report["inferred"].items():
        if "values" in entry:
            found |= {f"{name} {number}": (value, None) for number, value in enumerate(entry["values"], 1)}
        else:
            found[name] = entry["value"], entry.get("error", entry["stderr"])
    return found


@dataclass(frozen=True)
class Sweep:
    """`values("flow")` and `errors("flow")` are arrays over the `points`. A failed point gives NaN."""

    problem: Problem
    name: str  # of the definition that is swept
    points: tuple[Point, ...]

    @property
    def converged(self) -> bool:
        return all(point.status == "converged" for point in self.points)

    @property
    def outputs(self) -> list[str]:
        found = [name for point in self.points if point.solution for name in results(point.solution)]
        return list(dict.fromkeys(found)) or quantities(self.problem)

    def values(self, output: str) -> Floats:
        return np.array([self._result(point, output)[0] for point in self.points], float)

    def errors(self, output: str) -> Floats:
        return np.array([self._result(point, output)[1] for point in self.points], float)

    def _result(self, point: Point, output: str) -> tuple[float | None, float | None]:
        if output not in self.outputs:
            raise InputError(f"'{output}' is not an output. {suggest(output, self.outputs)}")
        if point.solution is None or point.status == "failed":
            return None, None
        return results(point.solution).get(output, (None, None))

    def abscissae(self) -> Floats:
        """The swept values as numbers, in SI if they have units. NaN for one that is not a constant."""
        numbers = np.full(len(self.points), np.nan)
        for place, point in enumerate(self.points):
            with contextlib.suppress(InputError):
                numbers[place] = constant(self.problem.expression(str(point.value)))
        return numbers

    def table(self) -> str:
        """As Markdown."""
        headings = [self.name, *map(self.problem.labelled, self.outputs), "Status", "Note"]
        rows = [
            [
                f"{point.value:.10g}" if isinstance(point.value, float) else str(point.value),
                *(with_error(*self._result(point, output)) for output in self.outputs),
                point.status,
                point.note,
            ]
            for point in self.points
        ]
        return markdown_table(headings, rows)

    def csv(self) -> str:
        """At full precision, with a column of absolute errors after each output's."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        labels = [self.problem.labelled(output) for output in self.outputs]
        headings = [heading for label in labels for heading in (label, f"error of {label}")]
        writer.writerow([self.problem.labelled(self.name), *headings, "status"])
        for point, number in zip(self.points, self.abscissae().tolist()):
            results = [part for output in self.outputs for part in self._result(point, output)]
            # In brackets an expression is text to a spreadsheet.
            writer.writerow([f"({point.value})" if np.isnan(number) else number, *results, point.status])
        return text.getvalue()

    def figure(self) -> "Figure":
        """Each output with its error bars. Inaccurate points are hollow, and a dotted line marks one with no value."""
        from matplotlib.figure import Figure

        columns = min(len(self.outputs), _COLUMNS)
        rows = -(-len(self.outputs) // columns)
        figure = Figure(figsize=(max(4.6 * columns, 6), 3.4 * rows + 0.5), layout="constrained")
        figure.suptitle(self.problem.title, parse_math=False, wrap=True)
        numbers = self.abscissae()
        along = np.arange(len(numbers)) if np.isnan(numbers).any() else numbers
        order = np.argsort(along)
        good = np.array([point.status == "converged" for point in self.points])
        for place, output in enumerate(self.outputs, 1):
            axes = figure.add_subplot(rows, columns, place)
            values, errors = self.values(output), np.nan_to_num(self.errors(output))
            axes.errorbar(along[order], np.where(good, values, np.nan)[order], errors[order], fmt="o-", capsize=3)
            if (rough := ~good & np.isfinite(values)).any():
                style: dict[str, Any] = {"fmt": "o", "color": "tab:orange", "markerfacecolor": "white", "capsize": 3}
                axes.errorbar(along[rough], values[rough], errors[rough], label="inaccurate", **style)
            if (lost := np.isnan(values)).any():
                axes.vlines(along[lost], 0, 1, "tab:red", ":", label="failed", transform=axes.get_xaxis_transform())
            if along is not numbers:
                axes.set_xticks(along, [str(point.value) for point in self.points], parse_math=False)
            if rough.any() or lost.any():
                axes.legend()
            axes.set(xlabel=self.problem.labelled(self.name), ylabel=self.problem.labelled(output))
            axes.grid(alpha=0.3)
        return figure

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.table())}</pre>"
