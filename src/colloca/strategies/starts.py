"""The networks that a solve starts from. Their sizes depend only on counts of coordinates, unknowns and regions."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from colloca.arrays import rms
from colloca.discretise.system import System
from colloca.geometry.bulk import Bulk
from colloca.networks.base import Network
from colloca.networks.composite import Piecewise
from colloca.networks.joined import Constant, Joined
from colloca.networks.mlp import MLP
from colloca.networks.pooled import MOST_SUMS, Pooled, series

# By the number of coordinates: the sine layer's width and highest frequency, and the deep network's widths.
_SIZES = {1: (16, 12.0, (7, 7, 7)), 2: (100, 9.0, (11,) * 4), 3: (110, 4.5, (14,) * 4), 4: (150, 3.0, (18,) * 4)}
_SUMS, _MOST_DIRECT = 6, 200  # over a vector coordinate: the sums to start with, and the components fed in singly
_USUAL = 0.7  # how far those sums are sized to suit uniform points, and not remote ones

# From which coordinates are periodic, the number of outputs, and the region; None for a network over only some axes.
Maker = Callable[[tuple[bool, ...], int, int | None], Network]


def network_for(system: System, make: Maker, exact: bool = True, framed: bool = True) -> Network:
    """One network for each set of unknowns with the same coordinates, periods and role, and for each region.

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

    sets: dict[tuple[tuple[int, ...], tuple[bool, ...], bool], list[int]] = {}
    for unknown, wraps in enumerate(problem.periodic):
        axes = problem.scope.axes(unknown)
        sets.setdefault(
            (axes, tuple(exact and axis in wraps for axis in axes), unknown in problem.inferred and bool(axes)), []
        ).append(unknown)
    parts = tuple(build(periodic, len(unknowns)) for (_, periodic, _), unknowns in sets.items())
    if len(parts) == 1 and len(parts[0].periodic) == len(problem.coordinates):
        return parts[0]
    columns, seen = tuple(map(tuple, sets.values())), tuple(axes for axes, _, _ in sets)
    return Joined((False,) * len(problem.coordinates), len(problem.unknowns), parts, columns, seen)


def plain_networks(periodic: tuple[bool, ...], outputs: int, share: float = 1.0) -> tuple[MLP, MLP]:
    """A layer of waves and a deep network, with that share of the usual weights."""
    width, frequency, depths = _SIZES[min(len(periodic), 4)]
    width, frequency = round(width * share), frequency * share ** (1 / len(periodic))
    if len(periodic) == 1:
        width += 8 * (outputs - 1)
    else:
        # Unknowns share the layer, so each has fewer parameters to itself and can afford only a narrower band.
        frequency /= outputs**0.35
    widths = tuple(round(each * outputs**0.3 * share**0.5) + outputs // 4 for each in depths)
    waves = MLP(periodic, outputs, (width,), "sin", frequency)
    deep = MLP(periodic, outputs, widths, "tanh", 2.0)
    return waves, deep


@functools.lru_cache(maxsize=8)
def _basis(bulk: Bulk, wraps: bool) -> tuple[tuple[float, ...], ...]:
    """See `Pooled.basis`. Every network of every window has the same, and it takes large samples to find."""
    rng = np.random.default_rng(0)
    samples = bulk.sample(1000, rng, False), bulk.remote(1000, rng, False, [0, 1][: len(bulk.axes)], True)
    usual, remote = (series((each - bulk.centre) / bulk.half, wraps, MOST_SUMS).sum(axis=2) for each in samples)
    # Each sum adds only what those before it lack, and the later ones start faint, as most solutions are smooth.
    factors = np.linalg.inv(np.linalg.qr(np.vstack([usual, remote]), "r"))[:, 1:]
    factors[0] -= (usual @ factors).mean(axis=0) / len(bulk.axes)
    sizes = 3 * rms(usual @ factors, axis=0) ** _USUAL * rms(remote @ factors, axis=0) ** (1 - _USUAL)
    factors /= sizes * np.maximum(np.arange(MOST_SUMS) // (1 + wraps), 1) ** 2
    return tuple(tuple(column[: place + 2].tolist()) for place, column in enumerate(factors.T))


def pooled_network(system: System, like: MLP, direct: Sequence[int], sums: int) -> Pooled:
    """With the layers of `like`. Its inputs are the scalar coordinates, these components, and that many sums."""
    bulk = system.problem.domain.bulk
    assert bulk is not None
    basis = _basis(bulk, like.periodic[bulk.axes.start]) if sums else ()
    inputs = tuple(axis for axis in range(len(like.periodic)) if axis in direct or axis not in bulk.axes)
    shape = like.periodic, like.outputs, like.widths, like.activation, like.sharpness
    return Pooled(*shape, direct=inputs, span=(bulk.axes.start, bulk.axes.stop), basis=basis, sums=sums)


def _wide_networks(system: System, axes: range) -> list[Network]:
    """Waves and a deep network that share their structure across components, and a deep one that shares none."""
    singled = system.problem.singled
    # Readings may show any asymmetry. Sums still help where there are not too many components to tell apart.
    shared = axes if system.problem.readings and len(axes) <= _MOST_DIRECT else singled[:_MOST_DIRECT]

    def make(kind: int, periodic: tuple[bool, ...], outputs: int, region: int | None) -> Network:
        if region is None:
            return plain_networks(periodic, outputs)[kind > 0]
        direct, sums = (axes, 0) if kind == 2 else (shared, _SUMS)
        inputs = len(periodic) - len(axes) + len(direct) + sums
        width = round(np.clip(900 / (inputs + 14), 6, 14) * outputs**0.3)
        like = MLP(periodic, outputs, (width,) * 3, "tanh", 2.5)
        waves = MLP(periodic, outputs, (max(600 // (inputs + 1 + outputs), 6),), "sin", 6.0)
        return pooled_network(system, like if kind else waves, direct, sums)

    return [network_for(system, functools.partial(make, kind)) for kind in range(2 + (len(axes) <= _MOST_DIRECT))]


def starting_networks(system: System) -> list[Network]:
    """One of waves, then one or two deep ones."""
    if vector := system.problem.scope.vector:
        return _wide_networks(system, vector.axes)
    # Many regions share the weights of a few.
    share = min(1.0, (8 / len(system.parts)) if system.box.dimension == 1 else len(system.parts) ** -0.6)

    def make(kind: int, periodic: tuple[bool, ...], outputs: int, region: int | None) -> Network:
        return plain_networks(periodic, outputs, share)[kind]

    return [network_for(system, functools.partial(make, kind)) for kind in range(2)]
