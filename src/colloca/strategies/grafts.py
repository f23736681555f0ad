"""Adding a network to a trial function's own, without changing the function much."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.foci import Focus
from colloca.discretise.system import System
from colloca.networks.base import Network
from colloca.networks.charted import Charted
from colloca.networks.composite import Overlaid, Piecewise
from colloca.networks.joined import Joined
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial

_UNITS, _BAND = 36, 4.5  # of a local layer of waves over two coordinates
# From which coordinates are periodic and which fields the network gives.
Maker = Callable[[tuple[bool, ...], tuple[int, ...]], MLP]


def with_focus(trial: Trial, system: System, focus: Focus, share: float, rng: Rng) -> Trial:
    """`share` scales the new network's size."""

    def make(periodic: tuple[bool, ...], fields: tuple[int, ...]) -> MLP:
        inputs, gate = focus.chart(system.parts[focus.region].box, periodic)
        others = [axis for axis in range(len(periodic)) if axis not in focus.axes]
        inputs += [
            text
            for axis in others
            for text in ([f"cos(pi*s{axis})", f"sin(pi*s{axis})"] if periodic[axis] else [f"s{axis}"])
        ]
        units = share * _UNITS * {1: 0.35, 2: 1}.get(len(periodic), 1.5)
        band = (
            _BAND
            * share**0.5
            / len(fields) ** 0.35
            * {1: 1.5, 2: 1}.get(len(periodic), 0.6)
            * (1 if focus.wedge else 0.8)
        )
        gated = tuple(place for place, field in enumerate(fields) if field in focus.unbounded)
        return Charted(
            periodic,
            len(fields),
            (round(units),),
            "sin",
            band,
            extras=tuple(inputs),
            gate=gate if gated else "1",
            gated=gated,
        )

    return _grafted(trial, make, focus.region, rng)


def with_waves(trial: Trial, system: System, band: Array, units: int, rng: Rng) -> Trial:
    """A further layer of waves, up to the frequencies `band`, in every region."""
    for region, part in enumerate(system.parts):
        own = tuple((band * part.box.width / system.box.width).tolist())

        def make(periodic: tuple[bool, ...], fields: tuple[int, ...], own: tuple[float, ...] = own) -> MLP:
            return MLP(periodic, len(fields), (max(units // len(system.parts), 4),), "sin", 1.0, own)

        trial = _grafted(trial, make, region, rng)
    return trial


def _grafted(trial: Trial, make: Maker, region: int, rng: Rng) -> Trial:
    def graft(network: Network, weights: Array, fields: tuple[int, ...]) -> tuple[Network, Array]:
        if len(network.periodic) < len(trial.box.low):
            return network, weights
        if isinstance(network, Joined):
            return network.rebuilt([graft(*part, own) for part, own in zip(network.split(weights), network.columns)])
        if isinstance(network, Piecewise):
            parts = network.split(weights)
            return network.rebuilt([*parts[:region], graft(*parts[region], fields), *parts[region + 1 :]])
        added = make(network.periodic, fields)
        own = added.initial(rng)
        added.layers(own)[-1][0][:] *= 1e-3  # at exactly zero, its other weights would have no gradient
        earlier = network.parts if isinstance(network, Overlaid) else (network,)
        return Overlaid(network.periodic, network.outputs, (*earlier, added)), np.concatenate([weights, own])

    network, weights = graft(trial.network, trial.weights, tuple(range(trial.network.outputs)))
    return replace(trial, network=network, weights=weights)
