"""Several methods' solutions of one problem, side by side."""

import functools
import html
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from colloca.arrays import rms
from colloca.problem.problem import Problem
from colloca.results.formats import markdown_table
from colloca.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADINGS = ("Method", "Status", "Estimate", "Error", "Seconds", "Diagnosis")


def true_error(solution: Solution, reference: Solution | None = None) -> float | None:
    """The worst field's error against [exact], or else against `reference`."""
    exact, points = solution.problem.exact, solution.problem.domain.interior.sample(20_000, np.random.default_rng(0))
    names = [solution.problem.unknowns[index] for index in exact] or solution.problem.unknowns
    if exact:
        want = solution.evaluate(list(exact.values()), points)
    elif reference:
        want = reference.evaluate(names, points)
    else:
        return None
    size = np.where(want.std(axis=1) > 1e-12 * rms(want, axis=1), want.std(axis=1), rms(want, axis=1))
    return float(np.max(rms(solution.evaluate(names, points) - want, axis=1) / np.where(size > 0, size, 1)))


@dataclass(frozen=True)
class Comparison:
    problem: Problem
    solutions: dict[str, Solution]
    refusals: dict[str, str]  # why each of the other methods does not apply
    reference: Solution | None  # stands in for [exact]

    @functools.cached_property
    def errors(self) -> dict[str, float | None]:
        return {name: true_error(solution, self.reference) for name, solution in self.solutions.items()}

    @property
    def note(self) -> str:
        if self.reference:
            return (
                f"Errors are against a tighter solve by auto, itself off by about {self.reference.error_estimate:.0e}."
            )
        return "Errors are against [exact]." if self.problem.exact else "No reference solution converged."

    def rows(self) -> list[list[str]]:
        def figure(value: float | None) -> str:
            return "none" if value is None else f"{value:.1e}"

        rows = []
        for name, run in self.solutions.items():
            figures = [figure(run.error_estimate), figure(self.errors[name]), f"{run.report['seconds']:.1f}"]
            rows.append([name, run.status, *figures, run.diagnosis[0].kind if run.diagnosis else ""])
        return rows + [[name, "refused", "", "", "", reason] for name, reason in self.refusals.items()]

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.table())}</pre>"

    def table(self) -> str:
        """As Markdown."""
        return markdown_table(HEADINGS, self.rows())

    def figure(self) -> "Figure":
        """The first unknown by each method, after the exact or the reference solution."""
        from colloca.results.figures import picture

        name, fields = self.problem.unknowns[0], {}
        if 0 in self.problem.exact:
            fields["exact"] = next(iter(self.solutions.values())).sampled(self.problem.exact[0])
        elif self.reference:
            fields["reference"] = self.reference.sampled(name)
        for method, solution in self.solutions.items():
            error = self.errors[method]
            fields[f"{method}: {solution.status if error is None else f'error {error:.1e}'}"] = solution.sampled(name)
        return picture(self.problem, fields, "")
