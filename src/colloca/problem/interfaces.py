"""What must hold across an interface, read from the equations.

Where a differentiated quantity jumps, its derivative has a spike as large as the jump. An equation holds across an
interface when its spikes and point loads cancel, which for div(k*grad(u)) says that the flux is continuous.
"""

import functools
from collections.abc import Sequence

import sympy as sp

from colloca.errors import InputError
from colloca.language.calculus import diff, partial, regular
from colloca.language.nodes import Coordinate, Delta, Derived, Expr, Held, Jet, Normal, Positive, Shifted, find, walk

_SPIKY = (Derived, Delta)


def axes_of(*expressions: Expr) -> set[int]:
    return {node.axis for node in find(Coordinate, *expressions)}


def _bare(kind: type | tuple[type, ...], *expressions: Expr) -> list[Expr]:
    nodes = [node for node in walk(*expressions, stop=(Held, *_SPIKY)) if isinstance(node, kind)]
    return sorted(nodes, key=sp.default_sort_key)


def matching(written: Sequence[Expr], fields: Sequence[Jet], axes: set[int], nudge: float) -> list[Expr]:
    """The residuals on a surface whose normal lies in `axes`. Its two sides are `nudge` away."""

    def order(jet: Jet) -> int:
        return sum(jet.orders[axis] for axis in axes)

    def sides(expression: Expr) -> tuple[Expr, Expr]:
        return Shifted(expression, sp.Float(nudge)), Shifted(expression, sp.Float(-nudge))

    def jump(expression: Expr) -> Expr:
        return sides(expression)[0] - sides(expression)[1] if expression != 0 else sp.S.Zero

    fluxes = [node.args[0] for node in find(Derived, *written) if node.args[1] in axes]
    # Whatever lies below the derivatives that can jump is continuous.
    orders = [(jet.unknown, order(jet)) for jet in _bare(Jet, *fluxes)]
    orders += [(jet.unknown, order(jet) - 1) for jet in _bare(Jet, *written)]
    smooth = {field.unknown: max([0, *(top for own, top in orders if own == field.unknown)]) for field in fields}

    def along_normal(expression: Expr, _: int) -> Expr:
        return sp.Add(*(Normal.of(axis) * diff(expression, axis) for axis in axes))

    def balance(expression: Expr) -> Expr:
        inside, outside = sp.S.Zero, sp.S.Zero  # of the jump
        for leaf in _bare((Jet, *_SPIKY), expression):
            if isinstance(leaf, Delta) and axes_of(leaf) & axes:
                slope = sp.sqrt(sum(diff(leaf.args[0], axis, piecewise=True) ** 2 for axis in axes_of(leaf)))
                jumping, size = None, jump(Positive(leaf.args[0])) ** 2 / slope
            elif isinstance(leaf, Derived) and leaf.args[1] in axes:
                jumping, size = Normal.of(int(leaf.args[1])) * regular(leaf.args[0]), None
            elif isinstance(leaf, Jet) and order(leaf) > smooth.get(leaf.unknown, order(leaf)):
                axis = min(axis for axis in axes if leaf.orders[axis])
                lower = Jet.of(leaf.unknown, tuple(count - (place == axis) for place, count in enumerate(leaf.orders)))
                jumping, size = Normal.of(axis) * lower, None
            else:
                continue
            factor = partial(expression, leaf)
            if find(_SPIKY, factor):
                raise InputError(
                    "two point loads, or derivatives of quantities that jump, are multiplied or stand inside a "
                    "function, which has no meaning. Spread a load at a point of a plane over a small disk."
                )
            if size is None and not find((Jet, Positive), factor):
                inside += factor * jumping
            else:
                outside += (factor if factor.is_number else sum(sides(factor)) / 2) * (
                    jump(jumping) if size is None else size
                )
        if (total := jump(inside) + outside) != 0 and not find(Jet, total):
            raise InputError("no derivative of an unknown can take up this point load or jump. Spread it out.")
        return total

    continuous = [
        jump(functools.reduce(along_normal, range(count), field))
        for field in fields
        for count in range(smooth[field.unknown])
    ]
    nested = [flux for flux in fluxes if find(Derived, flux)]
    return [each for each in dict.fromkeys([*continuous, *map(balance, [*written, *nested])]) if each != 0]
