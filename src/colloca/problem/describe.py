"""What was understood of a problem, in plain lines."""

import functools
from collections import defaultdict

import numpy as np
import sympy as sp

from colloca.language.calculus import partial
from colloca.language.expressions import Reader
from colloca.language.nodes import Held, Jet, Positive, find
from colloca.problem.division import count_regions
from colloca.problem.patches import Bounding, Patch, Wide
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint

_SAMPLES = (2000, 40_000)  # for three digits: the first will do for a surface that is in a place throughout


def describe(problem: Problem) -> list[str]:
    names, shape = problem.coordinates, problem.statement.domain.get("shape")
    lines = [f"Unknowns: {', '.join(problem.unknowns)}"]
    lines.append(f"Domain: {f'the shape {shape}, within ' if shape else ''}{problem.ranges()}")
    if (regions := count_regions(problem.equations, problem.domain, problem.scope)) > 1:
        lines.append(f"Regions: {regions}, with values and fluxes matched between them")
    reader = Reader(problem.scope)
    values = {name: reader.definition(name) for name in problem.statement.define}
    if constants := [f"{name} = {float(v):g}" for name, v in values.items() if isinstance(v, sp.Number)]:
        lines.append(f"Constants: {', '.join(constants)}")
    lines += ["Equations:", *(f"  {equation.text}  ({_character(equation)})" for equation in problem.equations)]
    lines.append("Conditions:")
    place = functools.cache(functools.partial(_place, problem))
    for condition in problem.conditions:
        lines.append(f"  {condition.text}  ({_kind(condition, place(condition.patches))})")
    for name, axes in zip(problem.unknowns, problem.periodic):
        lines += [
            f"  {name} is periodic in {names[axis]}, with all its derivatives"
            for axis in problem.scope.leading(sorted(axes))
        ]
    for each in problem.readings:
        noise = "noise to be estimated" if each.sigma is None else f"noise {each.sigma:g}" if each.sigma else "exact"
        lines.append(f"{each.name.capitalize()}: {each}, from {each.values.min():g} to {each.values.max():g}, {noise}")
    return lines + [f"Minimising: {problem.statement.minimize}"] * bool(problem.statement.minimize)


def _character(equation: Constraint) -> str:
    leaves = find((Jet, Held), *equation.residuals)
    slopes = [partial(residual, leaf) for residual in equation.residuals for leaf in leaves]
    linear = not find(Jet, *slopes, *find(Positive, *equation.residuals))
    order = max(sum(jet.orders) for jet in find(Jet, *equation.residuals))
    return f"{'linear' if linear else 'nonlinear'}, order {order}"


def _kind(condition: Constraint, place: str) -> str:
    return "global" if condition.is_global else f"{condition.kind}: {place}"


def _place(problem: Problem, patches: tuple[Patch, ...]) -> str:
    """The faces one by one, and the outlines by their total size."""
    sizes: dict[str, float] = defaultdict(float)
    faces = []
    for patch in patches:
        box = patch.box
        fixed = problem.listed({axis: low for axis, low in enumerate(box.low) if low == box.high[axis]})
        if isinstance(patch, Wide) and patch.rim:
            fixed = "the sphere" if patch.bulk.round else "the faces of the cube"
        if isinstance(patch, Bounding):
            sizes[fixed] += _size(patch)
        else:
            faces.append(fixed if patch.test == 1 else f"part of {fixed}")
    measure = "an area" if len(problem.domain.axes) == 3 else "a length"
    outlines = [f"{measure} of {size:.3g}{f' at {fixed}' if fixed else ''}" for fixed, size in sizes.items()]
    return "; ".join(dict.fromkeys([*outlines, *faces]))


def _size(patch: Bounding) -> float:
    """Its length or area, from the share of even points on its whole surface that are in it."""
    for count in _SAMPLES:
        share = patch.holds(patch.candidates(count, np.random.default_rng(0), 0)).mean()
        if share == 1:
            break
    return float(patch.outline.surface.measure * share)
