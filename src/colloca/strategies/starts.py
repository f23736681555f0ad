"""The networks that a solve starts from. Their sizes depend only on counts of coordinates, unknowns and regions."""

from collections.abc import Callable, Sequence

import numpy as np

from colloca.discretise.layers import Layer
from colloca.discretise.system import System
from colloca.networks.base import Network
from colloca.networks.composite import Piecewise
from colloca.networks.joined import Constant, Joined
from colloca.networks.mlp import MLP

# By the number of coordinates: the sine layer's width and highest frequency, and the deep network's widths.
_SIZES = {1: (16, 12.0, (7, 7, 7)), 2: (100, 9.0, (11,) * 4), 3: (110, 4.5, (14,) * 4), 4: (150, 3.0, (18,) * 4)}

# From which coordinates are periodic, the number of outputs, and the region; None for a network over only some axes.
Maker = Callable[[tuple[bool, ...], int, int | None], Network]


def network_for(system: System, make: Maker, exact: bool = True, framed: bool = True) -> Network:
    """One network for each set of unknowns with the same coordinates and periods, and for each region.

    If `framed`, a region's network sees that region's own box mapped to [-1, 1].
    """
    problem, box = system.problem, system.box

    def build(periodic: tuple[bool, ...], outputs: int) -> Network:
        if len(periodic) < len(box.low):
            return make(periodic, outputs, None) if periodic else Constant(periodic, outputs)
        parts = tuple(make(periodic, outputs, region) for region in range(len(system.parts)))
        boxes = [part.box if framed else box for part in system.parts]
        frames = [(2 * (own.centre - box.centre) / box.width, own.width / box.width) for own in boxes]
        plain = tuple((tuple(centre.tolist()), tuple(half.tolist())) for centre, half in frames)
        return Piecewise(periodic, outputs, parts, plain) if system.division else parts[0]

    sets: dict[tuple[tuple[int, ...], tuple[bool, ...]], list[int]] = {}
    for unknown, wraps in enumerate(problem.periodic):
        axes = problem.scope.axes(unknown)
        sets.setdefault((axes, tuple(exact and axis in wraps for axis in axes)), []).append(unknown)
    parts = tuple(build(periodic, len(unknowns)) for (_, periodic), unknowns in sets.items())
    if len(parts) == 1 and len(parts[0].periodic) == len(problem.coordinates):
        return parts[0]
    columns, seen = tuple(map(tuple, sets.values())), tuple(axes for axes, _ in sets)
    return Joined((False,) * len(problem.coordinates), len(problem.unknowns), parts, columns, seen)


def starting_networks(system: System, layers: Sequence[Layer] = ()) -> tuple[Network, Network]:
    """A layer of waves and a deep network, with inputs for the thin `layers`."""
    # Many regions share the weights of a few.
    share = min(1.0, (8 / len(system.parts)) if system.box.dimension == 1 else len(system.parts) ** -0.6)

    def extras(region: int | None) -> tuple[str, ...]:
        own = [layer for layer in layers if layer.region == region]
        return tuple(dict.fromkeys(text for layer in own for text in layer.inputs(system.parts[layer.region].box)))

    def waves(periodic: tuple[bool, ...], outputs: int, region: int | None) -> Network:
        (width, frequency, _), own = _SIZES[len(periodic)], extras(region)
        width, frequency = round(width * share), frequency * share ** (1 / len(periodic))
        if len(periodic) == 1:
            return MLP(periodic, outputs, (width + 8 * (outputs - 1 + len(own)),), "sin", frequency, extras=own)
        # Unknowns share the layer, so each has fewer parameters to itself and can afford only a narrower band.
        frequency /= outputs**0.35 * (2 if own else 1)
        width = round(width / (1 + len(own) / (2 * len(periodic) + 4)))
        return MLP(periodic, outputs, (width,), "sin", frequency, extras=own)

    def deep(periodic: tuple[bool, ...], outputs: int, region: int | None) -> Network:
        widths = tuple(round(each * outputs**0.3 * np.sqrt(share)) + outputs // 4 for each in _SIZES[len(periodic)][2])
        return MLP(periodic, outputs, widths, "tanh", 2.0, extras=extras(region))

    return network_for(system, waves), network_for(system, deep)
