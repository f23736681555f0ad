"""What was understood of a problem, in plain lines."""

import numpy as np

from colloca.language.calculus import components, partial
from colloca.language.expressions import Reader
from colloca.language.nodes import Held, Jet, Positive, find
from colloca.problem.patches import Bounding, Patch
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint


def describe(problem: Problem) -> list[str]:
    names, box = problem.coordinates, problem.box
    ranges = [
        f"{name}{' (time)' * (axis == problem.scope.time)} from {box.low[axis]:g} to {box.high[axis]:g}"
        for axis, name in enumerate(names)
    ]
    lines = [f"Unknowns: {', '.join(problem.unknowns)}", f"Domain: {', '.join(ranges)}"]
    if problem.domain.shape:
        lines[-1] = f"Domain: the shape {problem.statement.domain['shape']}, within {', '.join(ranges)}"
    if problem.division:
        lines.append(f"Regions: {len(problem.division.parts)}, with values and fluxes matched between them")
    reader = Reader(problem.scope)
    values = {name: components(reader.definition(name)) for name in problem.statement.define}
    if constants := [f"{name} = {float(v[0]):g}" for name, v in values.items() if len(v) == 1 and v[0].is_Number]:
        lines.append(f"Constants: {', '.join(constants)}")
    lines += ["Equations:", *(f"  {equation.text}  ({_character(equation)})" for equation in problem.equations)]
    lines.append("Conditions:")
    for condition in problem.conditions:
        places = "; ".join(dict.fromkeys(_place(problem, patch) for patch in condition.patches))
        lines.append(f"  {condition.text}  ({condition.kind}: {places})")
    for name, axes in zip(problem.unknowns, problem.periodic):
        lines += [f"  {name} is periodic in {names[axis]}, with all its derivatives" for axis in sorted(axes)]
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
    fixed = ", ".join(
        f"{name} = {low:g}" for name, low, high in zip(problem.coordinates, box.low, box.high) if low == high
    )
    if isinstance(patch, Bounding):
        size = (
            patch.outline.surface.measure
            * len(patch.keep(patch.candidates(20_000, np.random.default_rng(0), 0)))
            / 20_000
        )
        return f"{'an area' if len(patch.axes) == 3 else 'a length'} of {size:.3g}{f' at {fixed}' if fixed else ''}"
    return fixed if patch.test == 1 else f"part of {fixed}"
