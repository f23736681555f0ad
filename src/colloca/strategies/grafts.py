"""Adding networks to a trial function's own, or widening those, without changing the function much."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.foci import Focus, Graded
from colloca.discretise.system import System
from colloca.networks.base import Network
from colloca.networks.charted import Charted
from colloca.networks.composite import Composite, Overlaid, Piecewise
from colloca.networks.joined import Joined
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial
from colloca.strategies.starts import plain_networks

_UNITS, _BAND = 36, 4.5  # of a local layer of waves over two coordinates
# From which coordinates are periodic and which fields the network gives.
Maker = Callable[[tuple[bool, ...], tuple[int, ...]], MLP]


def with_focus(trial: Trial, system: System, focus: Focus, share: float, rng: Rng) -> Trial:
    """`share` scales the new network's size."""
    share *= focus.demand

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
        if isinstance(focus, Graded):  # it is the main network, so it is of the runner's own kind and size
            like = plain_networks(periodic, len(fields))[not trial.network.spectral]
            return Charted(periodic, len(fields), like.widths, like.activation, like.sharpness, extras=tuple(inputs))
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

    return _grafted(trial, system, make, focus.region, rng)


def with_waves(trial: Trial, system: System, band: Array, units: int, rng: Rng) -> Trial:
    """A further layer of waves, up to the frequencies `band`, in every region."""
    for region, part in enumerate(system.parts):
        own = tuple((band * part.box.width / system.box.width).tolist())

        def make(periodic: tuple[bool, ...], fields: tuple[int, ...], own: tuple[float, ...] = own) -> MLP:
            return MLP(periodic, len(fields), (max(units // len(system.parts), 4),), "sin", 1.0, own)

        trial = _grafted(trial, system, make, region, rng)
    return trial


def _grafted(trial: Trial, system: System, make: Maker, region: int, rng: Rng) -> Trial:
    inferred = system.problem.inferred * bool(system.problem.readings)

    def graft(network: Network, weights: Array, fields: tuple[int, ...]) -> tuple[Network, Array]:
        if len(network.periodic) < len(trial.box.low):
            return network, weights
        if isinstance(network, Joined):
            return network.rebuilt([graft(*part, own) for part, own in zip(network.split(weights), network.columns)])
        if isinstance(network, Piecewise):
            parts = network.split(weights)
            return network.rebuilt([*parts[:region], graft(*parts[region], fields), *parts[region + 1 :]])
        if fields[0] in inferred:  # readings show no fine detail of an inferred field
            return network, weights
        added = make(network.periodic, fields)
        own = added.initial(rng)
        added.layers(own)[-1][0][:] *= 1e-3  # at exactly zero, its other weights would have no gradient
        earlier = network.parts if isinstance(network, Overlaid) else (network,)
        return Overlaid(network.periodic, network.outputs, (*earlier, added)), np.concatenate([weights, own])

    network, weights = graft(trial.network, trial.weights, tuple(range(trial.network.outputs)))
    return replace(trial, network=network, weights=weights)


def widened(trial: Trial, factor: float, local: bool, rng: Rng) -> Trial:
    """With about `factor` times the weights. Unless `local`, the local networks' share goes to the others."""

    def widen(network: Network, weights: Array, factor: float) -> tuple[Network, Array]:
        if isinstance(network, Composite):
            return network.rebuilt([widen(*part, factor) for part in network.split(weights)])
        return (
            (network, weights) if isinstance(network, Charted) and not local else network.widened(weights, factor, rng)
        )

    def fixed(network: Network) -> int:
        return (
            sum(map(fixed, network.parts))
            if isinstance(network, Composite)
            else network.size * isinstance(network, Charted)
        )

    share = 1 if local else 1 - fixed(trial.network) / trial.size
    network, weights = widen(trial.network, trial.weights, min(1 + (factor - 1) / share, 2.4))
    return replace(trial, network=network, weights=weights)
