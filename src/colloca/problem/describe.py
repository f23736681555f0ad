"""What was understood of a problem, in plain lines."""

import functools

import numpy as np
import sympy as sp

from colloca.language.calculus import partial
from colloca.language.expressions import Reader
from colloca.language.nodes import Held, Jet, Positive, find
from colloca.problem.patches import Bounding, Patch, Wide
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint


def describe(problem: Problem) -> list[str]:
    names, shape = problem.coordinates, problem.statement.domain.get("shape")
    lines = [f"Unknowns: {', '.join(problem.unknowns)}"]
    lines.append(f"Domain: {f'the shape {shape}, within ' if shape else ''}{problem.ranges()}")
    if problem.division:
        lines.append(f"Regions: {len(problem.division.parts)}, with values and fluxes matched between them")
    reader = Reader(problem.scope)
    values = {name: reader.definition(name) for name in problem.statement.define}
    if constants := [f"{name} = {float(v):g}" for name, v in values.items() if isinstance(v, sp.Number)]:
        lines.append(f"Constants: {', '.join(constants)}")
    lines += ["Equations:", *(f"  {equation.text}  ({_character(equation)})" for equation in problem.equations)]
    lines.append("Conditions:")
    place = functools.cache(functools.partial(_place, problem))
    for condition in problem.conditions:
        places = "; ".join(dict.fromkeys(map(place, condition.patches)))
        lines.append(f"  {condition.text}  ({condition.kind}: {places})")
    for name, axes in zip(problem.unknowns, problem.periodic):
        lines += [
            f"  {name} is periodic in {names[axis]}, with all its derivatives"
            for axis in problem.scope.leading(sorted(axes))
        ]
    for each in problem.readings:
        noise = "noise to be estimated" if each.sigma is None else f"noise {each.sigma:g}" if each.sigma else "exact"
        lines.append(f"{each.name.capitalize()}: {each}, from {each.values.min():g} to {each.values.max():g}, {noise}")
    return lines + [f"Minimising: {problem.statement.minimize}"] * bool(problem.costs)


def _character(equation: Constraint) -> str:
    leaves = find((Jet, Held), *equation.residuals)
    slopes = [partial(residual, leaf) for residual in equation.residuals for leaf in leaves]
    linear = not find(Jet, *slopes, *find(Positive, *equation.residuals))
    order = max(sum(jet.orders) for jet in find(Jet, *equation.residuals))
    return f"{'linear' if linear else 'nonlinear'}, order {order}"


def _place(problem: Problem, patch: Patch) -> str:
    box = patch.box
    fixed = problem.listed({axis: low for axis, low in enumerate(box.low) if low == box.high[axis]})
    if isinstance(patch, Wide) and patch.rim:
        fixed = "the sphere" if patch.bulk.round else "the faces of the cube"
    if isinstance(patch, Bounding):
        size = (
            patch.outline.surface.measure
            * len(patch.keep(patch.candidates(20_000, np.random.default_rng(0), 0)))
            / 20_000
        )
        return f"{'an area' if len(patch.axes) == 3 else 'a length'} of {size:.3g}{f' at {fixed}' if fixed else ''}"
    return fixed if patch.test == 1 else f"part of {fixed}"
