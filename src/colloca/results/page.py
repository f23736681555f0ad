"""Self-contained HTML pages: the report on one run, and the comparison of several."""

import base64
import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape

from matplotlib.figure import Figure

from colloca.errors import InputError
from colloca.linalg.machine import tuned
from colloca.problem.problem import Problem
from colloca.results import fits, training_figures
from colloca.results.animation import animation
from colloca.results.comparison import HEADINGS, Comparison, true_error
from colloca.results.figures import cells_picture, picture
from colloca.results.folder import png
from colloca.results.formats import with_error
from colloca.results.shown import ScaledResidual, output_fields
from colloca.results.solution import Solution

_FEWEST_STEPS = 3  # below which training has no history worth a plot
_ANIMATED = 3  # unknowns, at most
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { margin: 2rem 0 .5rem; border-bottom: 1px solid #ddd }
img { max-width: 100% }
math { font-size: 1.15em; margin: .25rem 0 }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { text-align: left; vertical-align: baseline; padding: .3rem 1.5rem .3rem 0 }
.verdict { padding: .2rem 1rem; border-left: .4rem solid }
.converged { border-color: #2a7d3b; background: #edf7ee }
.inaccurate { border-color: #b47800; background: #fdf5e2 }
.failed { border-color: #b3261e; background: #fceeed }
"""


def report_page(solution: Solution) -> str:
    """What a reader needs comes first: the outputs, the verdict and the fields. How they were found comes last."""
    with tuned():
        lead = f'{_outputs(solution)}<div class="verdict {escape(solution.status)}">{_summary(solution)}</div>'
        fields = _fields(solution, "h2") + _animations(solution)
        return _page(solution.problem, lead, fields + _fit(solution) + _method(solution) + _checks(solution, "h2"))


def _outputs(solution: Solution) -> str:
    problem = solution.problem
    rows = []
    for name, (value, error) in solution.outputs.items():
        relative = f"{error / abs(value):.1e}" if value and error is not None and error < abs(value) else ""
        shown = "no finite value" if value is None else with_error(value, error)
        rows.append([name, shown, problem.unit_of(name) or "", relative, problem.statement.outputs[name]])
    if not rows:
        return ""
    return "<h2>Outputs</h2>" + _table(["Output", "Value", "Unit", "Relative error", "Definition"], rows)


def _method(solution: Solution) -> str:
    report = solution.report
    names = {
        "method": "Method",
        "steps": "Steps",
        "cells": "Cells",
        "windows": "Time windows",
        "parameters": "Weights",
        "seed": "Seed",
    }
    facts = {name: str(report[key]) for key, name in names.items() if key in report}
    if (error := true_error(solution)) is not None:
        facts["Error against [exact]"] = f"{error:.1e}"
    decisions = "".join(f"<li>{escape(line)}</li>" for line in report["decisions"])
    return f"<h2>Method</h2>{_table(list(facts), [list(facts.values())])}" + (decisions and f"<ul>{decisions}</ul>")


def comparison_page(comparison: Comparison) -> str:
    with tuned():
        lead = f"{_table(HEADINGS, comparison.rows())}<p>{escape(comparison.note)}</p>"
        runs = [
            f"<details><summary><b>{escape(name)}</b></summary><p>{escape(solution.summary())}</p>"
            f"{_fields(solution, 'h3')}{_checks(solution, 'h3')}</details>"
            for name, solution in comparison.solutions.items()
        ]
        body = f"<h2>Solutions</h2>{_image(comparison.figure(), 'The solution by each method')}<h2>Each run</h2>"
        return _page(comparison.problem, lead, body + "".join(runs))


def _page(problem: Problem, lead: str, body: str) -> str:
    title = escape(problem.title or "Colloca report")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{lead}"
        f"<h2>Problem</h2>{problem._repr_html_()}{body}</html>\n"
    )


def solution_cell(solution: Solution) -> str:
    """For a notebook: the verdict and the picture."""
    return _summary(solution) + _image(solution.plot(), "The solution")


def _summary(solution: Solution) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in solution.summary().splitlines())


def _fit(solution: Solution) -> str:
    problem, estimates, parts = solution.problem, solution.report["inferred"], []
    if correlations := solution.report.get("correlations"):
        rows = [
            [
                name,
                f"{entry['value']:.6g}",
                f"{entry['stderr']:.2g}",
                " to ".join(f"{end:.5g}" for end in entry["interval"]),
            ]
            + [f"{value:.2f}" for value in correlations[name].values()]
            for name, entry in estimates.items()
        ]
        headings = [
            "Constant",
            "Estimate",
            "Standard error",
            "95% interval",
            *(f"Correlation with {name}" for name in correlations),
        ]
        parts.append(f"<h2>Estimates</h2>{_table(headings, rows)}")
    fields = [name for name in problem.varying if name in problem.statement.infer]
    if fields and solution.field.modes is not None:
        parts.append(f"<h2>Inferred fields</h2>{_image(fits.bands_figure(solution, fields), 'Inferred fields')}")
    if problem.readings:
        with contextlib.suppress(InputError):  # they are of a Python function, which a saved run lacks
            parts.append(f"<h2>Readings</h2>{_image(fits.readings_figure(solution), 'Readings against the solution')}")
    return "".join(parts)


def _fields(solution: Solution, heading: str) -> str:
    sections: dict[str, Callable[..., Figure]] = {"Fields": solution.plot}
    if sources := output_fields(solution.problem):
        sections["Fields that the outputs are taken from"] = lambda: solution.plot(*sources)
    return _sections(sections, heading)


def _animations(solution: Solution) -> str:
    problem = solution.problem
    if problem.scope.time is None or not problem.scope.space_axes:
        return ""
    films = [
        _embedded(animation(problem, name, solution.sampled(name)), "gif", f"{name} through time")
        for name in problem.varying[:_ANIMATED]
    ]
    return f"<h2>Through time</h2>{''.join(films)}"


def _checks(solution: Solution, heading: str) -> str:
    problem, history = solution.problem, solution.history
    sections: dict[str, Callable[[], Figure]] = {}
    if hasattr(solution.field, "boxes") and problem.scope.space_axes:
        sections["Cells"] = lambda: cells_picture(problem, solution.field)

    def residual() -> Figure:
        fields = {"log₁₀ residual": ScaledResidual.of(solution)}
        return picture(problem, fields, "what is left of the equations, over the size of their terms", signed=False)

    sections["Residual"] = residual
    if len(history.steps) >= _FEWEST_STEPS:
        sections["Loss terms"] = lambda: training_figures.losses(history)
        if history.snapshots:
            sections["Through training"] = lambda: training_figures.snapshots(problem, history)
    return _sections(sections, heading)


def _sections(sections: Mapping[str, Callable[..., Figure]], heading: str) -> str:
    parts = []
    for name, make in sections.items():
        try:
            content = _image(make(), name)
        except InputError as error:  # it uses a Python function, which a saved run lacks
            content = f"<p>{escape(str(error))}</p>"
        parts.append(f"<{heading}>{name}</{heading}>{content}")
    return "".join(parts)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row('th', headings)}{''.join(row('td', cells) for cells in rows)}</table>"


def _image(figure: Figure, label: str) -> str:
    return _embedded(png(figure), "png", label)


def _embedded(image: bytes, kind: str, label: str) -> str:
    return f'<img alt="{escape(label)}" src="data:image/{kind};base64,{base64.b64encode(image).decode()}">'
