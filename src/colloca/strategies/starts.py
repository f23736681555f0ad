"""The networks that a solve starts from. Their sizes depend only on the numbers of coordinates and unknowns."""

from collections.abc import Callable

from colloca.networks.base import Network
from colloca.networks.joined import Joined
from colloca.networks.mlp import MLP
from colloca.problem.problem import Problem

# By the number of coordinates: the sine layer's width and highest frequency, and the deep network's widths.
_SIZES = {1: (16, 12.0, (7, 7, 7)), 2: (100, 9.0, (11,) * 4), 3: (110, 4.5, (14,) * 4), 4: (150, 3.0, (18,) * 4)}


def network_for(problem: Problem, make: Callable[[tuple[bool, ...], int], Network], exact: bool = True) -> Network:
    """One network from `make(periodic, outputs)` for each set of unknowns that are periodic in the same axes."""
    sets: dict[tuple[bool, ...], list[int]] = {}
    for unknown, axes in enumerate(problem.periodic):
        sets.setdefault(tuple(exact and axis in axes for axis in range(len(problem.coordinates))), []).append(unknown)
    parts = tuple(make(periodic, len(unknowns)) for periodic, unknowns in sets.items())
    if len(parts) == 1:
        return parts[0]
    return Joined(tuple(map(all, zip(*sets))), len(problem.unknowns), parts, tuple(map(tuple, sets.values())))


def starting_networks(problem: Problem, extras: tuple[str, ...] = ()) -> tuple[Network, Network]:
    """A layer of waves and a deep network."""
    dimension = len(problem.coordinates)
    width, frequency, widths = _SIZES[dimension]

    def waves(periodic: tuple[bool, ...], outputs: int) -> Network:
        if dimension == 1:
            return MLP(periodic, outputs, (width + 8 * (outputs - 1),), "sin", frequency)
        # Unknowns share the layer, so each has fewer parameters to itself and can afford only a narrower band.
        units = round(width / (1 + len(extras) / (2 * dimension + 4)))
        return MLP(periodic, outputs, (units,), "sin", frequency / outputs**0.35 / (2 if extras else 1), extras=extras)

    def deep(periodic: tuple[bool, ...], outputs: int) -> Network:
        return MLP(
            periodic,
            outputs,
            tuple(round(each * outputs**0.3) + outputs // 4 for each in widths),
            "tanh",
            2.0,
            extras=extras,
        )

    return network_for(problem, waves), network_for(problem, deep)
