"""Several methods' solutions of one problem, side by side."""

import functools
import html
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from colloca.arrays import rms
from colloca.problem.problem import Problem
from colloca.results.formats import markdown_table
from colloca.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADINGS = ("Method", "Status", "Estimate", "Error", "Seconds", "Weights", "Steps", "Diagnosis")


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


def _spread(errors: Sequence[float | None]) -> str:
    """The median, and of several the range. An unknown error counts as the largest."""
    known = [math.inf if error is None else error for error in errors]
    median, low, high = (
        f"{error:.1e}" if error < math.inf else "none" for error in (statistics.median(known), min(known), max(known))
    )
    return median if low == high else f"{median} ({low} to {high})"


@dataclass(frozen=True)
class Comparison:
    problem: Problem
    runs: dict[str, list[Solution]]  # by seed
    refusals: dict[str, str]  # why each of the other methods does not apply
    reference: Solution | None  # stands in for [exact]
    terms: dict[str, dict[str, str]]  # each method's network, optimiser and so on, in words. `auto` has none

    @property
    def solutions(self) -> dict[str, Solution]:
        """Those of the first seed."""
        return {name: runs[0] for name, runs in self.runs.items()}

    @functools.cached_property
    def errors_by_seed(self) -> dict[str, list[float | None]]:
        return {name: [true_error(run, self.reference) for run in runs] for name, runs in self.runs.items()}

    @property
    def errors(self) -> dict[str, float | None]:
        """Those of the first seed."""
        return {name: errors[0] for name, errors in self.errors_by_seed.items()}

    @property
    def note(self) -> str:
        """What the errors are against, what the methods shared and in what they differed."""
        if self.reference:
            off = self.reference.error_estimate
            lines = [f"Errors are against a tighter solve by auto, itself off by about {off:.0e}."]
        else:
            lines = ["Errors are against [exact]." if self.problem.exact else "No reference solution converged."]
        if (seeds := len(next(iter(self.runs.values())))) > 1:
            lines.append(f"Figures are the medians of {seeds} seeds, with their ranges. Pictures show the first.")
        lines += self._fairness()
        return "\n".join(lines)

    def _fairness(self) -> list[str]:
        named = {name: terms for name, terms in self.terms.items() if terms}
        same, different = [], []
        for key in next(iter(named.values()), {}):
            holders: dict[str, list[str]] = {}
            for name, terms in named.items():
                holders.setdefault(terms[key], []).append(name)
            if len(holders) == 1 and "its own" not in holders:
                same.append(f"{key}: {next(iter(holders))}")
            elif len(named) > 1:
                listed = "; ".join(f"{value} for {', '.join(names)}" for value, names in holders.items())
                different.append(f"Not the same {key}: {listed}.")
        lines = [f"The named methods share {'; '.join(same)}."] if same else []
        if free := [name for name in self.terms if name not in named]:
            different.append(f"Only the tolerance and the time bind {', '.join(free)}, which makes its own choices.")
        return lines + different

    def rows(self) -> list[list[str]]:
        rows = []
        for name, runs in self.runs.items():
            statuses = Counter(run.status for run in runs)
            status = ", ".join(f"{count} {word}" if len(runs) > 1 else word for word, count in statuses.items())
            errors = _spread([run.error_estimate for run in runs]), _spread(self.errors_by_seed[name])
            seconds, weights, steps = (
                statistics.median(run.report[key] for run in runs) for key in ("seconds", "parameters", "steps")
            )
            kinds = ", ".join(dict.fromkeys(run.diagnosis[0].kind for run in runs if run.diagnosis))
            rows.append([name, status, *errors, f"{seconds:.1f}", f"{weights:,.0f}", f"{steps:,.0f}", kinds])
        blanks = [""] * (len(HEADINGS) - 3)
        return rows + [[name, "refused", *blanks, reason] for name, reason in self.refusals.items()]

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.table())}</pre><p>{html.escape(self.note)}</p>"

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
