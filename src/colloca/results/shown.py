"""The fields that a report shows beside the unknowns."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from colloca.arrays import Floats, rms
from colloca.errors import InputError
from colloca.language.calculus import partial, regular
from colloca.language.grammar import parse
from colloca.language.nodes import Expr, Held, Jet, find, walk
from colloca.problem.problem import Problem
from colloca.results.solution import Solution

_REDUCTIONS = ("value", "integral", "maximum", "minimum")
_MOST_FIELDS = 6
_SAMPLES = 1000
_ROUNDING = 1e-16


def output_fields(problem: Problem) -> list[str]:
    """The expressions that outputs take a value, an extreme or an integral of, as they were written.

    Left out are the unknowns themselves, and whatever has no value inside the domain, as a normal flux has not.
    """
    found: dict[Expr, str] = {}
    for text in _reduced(problem, list(problem.statement.outputs.values())):
        with contextlib.suppress(InputError):
            expression = problem.expression(text)
            varies = any(isinstance(node, Jet) for node in walk(expression, stop=Held))
            if varies and text not in problem.unknowns:
                found.setdefault(expression, text)
    return list(found.values())[:_MOST_FIELDS]


def _reduced(problem: Problem, texts: list[str]) -> Iterator[str]:
    """The first arguments of the reductions in these texts, and in the definitions that they use."""
    unseen = {name: text for name, text in problem.statement.define.items() if isinstance(text, str)}
    while texts:
        text = texts.pop(0)
        for node in parse(text, "expression").iter_subtrees_topdown():
            if node.data == "name" and node.children[0] in unseen:
                texts.append(unseen.pop(str(node.children[0])))
            elif node.data == "call" and node.children[0] in _REDUCTIONS:
                place = node.children[1].meta
                yield text[place.start_pos : place.end_pos]


@dataclass(frozen=True)
class ScaledResidual:
    """Call it at points for log₁₀ of the largest of the equations' residuals, each over the size of its terms."""

    solution: Solution
    residuals: list[Expr]
    sizes: Floats

    @classmethod
    def of(cls, solution: Solution) -> "ScaledResidual":
        problem = solution.problem
        points = problem.domain.interior.sample(_SAMPLES, np.random.default_rng(0))
        residuals = [regular(residual) for equation in problem.equations for residual in equation.residuals]
        spreads = np.ptp(solution.evaluate(problem.unknowns, points), axis=1)
        sizes = [_size(solution, residual, spreads, points) for residual in residuals]
        return cls(solution, residuals, np.array(sizes))

    def __call__(self, points: Floats) -> Floats:
        relative = np.abs(self.solution.evaluate(self.residuals, points)) / self.sizes[:, None]
        return np.log10(relative.max(axis=0) + _ROUNDING)


def _size(solution: Solution, residual: Expr, spreads: Floats, points: Floats) -> float:
    """The RMS of its largest term.

    All terms may vanish, as in u_xx = 0. So a derivative also counts as its unknown's spread over the domain's widths.
    """
    terms = list(sp.Add.make_args(residual))
    for jet in find(Jet, residual):
        if type(jet) is Jet:
            terms.append(
                partial(residual, jet) * spreads[jet.unknown] / np.prod(solution.problem.box.width**jet.orders)
            )
    return float(np.nanmax(rms(solution.evaluate(terms, points), axis=1))) or 1.0
