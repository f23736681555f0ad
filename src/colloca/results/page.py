"""Self-contained HTML pages: the report on one run, and the comparison of several."""

import base64
import contextlib
import io
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
from matplotlib.figure import Figure

from colloca.arrays import Array
from colloca.discretise.system import System
from colloca.errors import InputError
from colloca.linalg.machine import tuned
from colloca.problem.problem import Problem
from colloca.results import fits, training_figures
from colloca.results.animation import animation
from colloca.results.comparison import HEADINGS, Comparison, true_error
from colloca.results.figures import picture
from colloca.results.solution import Solution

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
    with tuned():
        verdict = _summary(solution)
        facts = [
            (key.capitalize(), str(solution.report[key]))
            for key in ("method", "steps", "windows", "parameters", "seed")
        ]
        if (error := true_error(solution)) is not None:
            facts.append(("Error against [exact]", f"{error:.1e}"))
        table = _table([name for name, _ in facts], [[value for _, value in facts]])
        lead = f'<div class="verdict {escape(solution.status)}">{verdict}</div>{table}'
        decisions = "".join(f"<li>{escape(line)}</li>" for line in solution.report["decisions"])
        body = (
            _fit(solution)
            + _details(solution, "h2", animated=True)
            + f"<h2>Decisions</h2><ul>{decisions}</ul>" * bool(decisions)
        )
        return _page(solution.problem, lead, body)


def comparison_page(comparison: Comparison) -> str:
    with tuned():
        lead = f"{_table(HEADINGS, comparison.rows())}<p>{escape(comparison.note)}</p>"
        runs = [
            f"<details><summary><b>{escape(name)}</b></summary><p>{escape(solution.summary())}</p>"
            f"{_details(solution, 'h3')}</details>"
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


def _details(solution: Solution, heading: str, animated: bool = False) -> str:
    problem, history, system = solution.problem, solution.history, System.of(solution.problem)

    def size(points: Array) -> Array:
        return np.log10(training_figures.residual(system, solution.field, points) + 1e-300) / 2

    sections = {
        "Fields": solution.plot,
        "Residual": lambda: picture(problem, {"log₁₀ of the residual": size}, "", signed=False),
        "Loss terms": lambda: training_figures.losses(history),
        "Through training": lambda: training_figures.snapshots(problem, history),
    }
    parts = []
    for name, make in list(sections.items())[: None if history.steps else 2]:
        try:
            content = _image(make(), name)
        except InputError as error:  # the equations use a Python function, which a saved run lacks
            content = f"<p>{escape(str(error))}</p>"
        parts.append(f"<{heading}>{name}</{heading}>{content}")
    if animated and problem.scope.time is not None and problem.scope.space_axes:
        films = [
            _embedded(animation(problem, name, solution.sampled(name)), "gif", f"{name} through time")
            for name in problem.varying[:3]
        ]
        parts.insert(1, f"<{heading}>Through time</{heading}>{''.join(films)}")
    return "".join(parts)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row('th', headings)}{''.join(row('td', cells) for cells in rows)}</table>"


def _image(figure: Figure, label: str) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", metadata={"Software": None})
    return _embedded(buffer.getvalue(), "png", label)


def _embedded(image: bytes, kind: str, label: str) -> str:
    return f'<img alt="{escape(label)}" src="data:image/{kind};base64,{base64.b64encode(image).decode()}">'
