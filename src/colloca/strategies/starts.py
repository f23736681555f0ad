"""The networks that a solve starts from. Their sizes depend only on the numbers of coordinates and unknowns."""

from collections.abc import Callable

from colloca.networks.base import Network
from colloca.networks.joined import Constant, Joined
from colloca.networks.mlp import MLP
from colloca.problem.problem import Problem

# By the number of coordinates: the sine layer's width and highest frequency, and the deep network's widths.
_SIZES = {1: (16, 12.0, (7, 7, 7)), 2: (100, 9.0, (11,) * 4), 3: (110, 4.5, (14,) * 4), 4: (150, 3.0, (18,) * 4)}


Maker = Callable[[tuple[bool, ...], int], Network]


def network_for(problem: Problem, make: Maker, exact: bool = True) -> Network:
    """One network from `make(periodic, outputs)` for each set of unknowns with the same coordinates and periods."""
    sets: dict[tuple[tuple[int, ...], tuple[bool, ...]], list[int]] = {}
    for unknown, wraps in enumerate(problem.periodic):
        axes = problem.scope.axes(unknown)
        sets.setdefault((axes, tuple(exact and axis in wraps for axis in axes)), []).append(unknown)
    parts = tuple((make if axes else Constant)(periodic, len(unknowns)) for (axes, periodic), unknowns in sets.items())
    if len(parts) == 1 and len(parts[0].periodic) == len(problem.coordinates):
        return parts[0]
    columns, seen = tuple(map(tuple, sets.values())), tuple(axes for axes, _ in sets)
    return Joined((False,) * len(problem.coordinates), len(problem.unknowns), parts, columns, seen)


def starting_networks(problem: Problem, extras: tuple[str, ...] = ()) -> tuple[Network, Network]:
    """A layer of waves and a deep network. Parts that see every coordinate also get the inputs `extras`."""

    def waves(periodic: tuple[bool, ...], outputs: int) -> Network:
        width, frequency, _ = _SIZES[len(periodic)]
        own = extras * (len(periodic) == len(problem.coordinates))
        if len(periodic) == 1:
            return MLP(periodic, outputs, (width + 8 * (outputs - 1 + len(own)),), "sin", frequency, extras=own)
        # Unknowns share the layer, so each has fewer parameters to itself and can afford only a narrower band.
        frequency /= outputs**0.35 * (2 if own else 1)
        return MLP(
            periodic, outputs, (round(width / (1 + len(own) / (2 * len(periodic) + 4))),), "sin", frequency, extras=own
        )

    def deep(periodic: tuple[bool, ...], outputs: int) -> Network:
        widths = tuple(round(each * outputs**0.3) + outputs // 4 for each in _SIZES[len(periodic)][2])
        return MLP(periodic, outputs, widths, "tanh", 2.0, extras=extras * (len(periodic) == len(problem.coordinates)))

    return network_for(problem, waves), network_for(problem, deep)
