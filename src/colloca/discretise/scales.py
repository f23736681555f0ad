"""How large the unknowns and the equations are, so that any units work."""

import zlib
from dataclasses import dataclass

import numpy as np
import sympy as sp

from colloca.arrays import Array, Rng
from colloca.discretise.formula import Site
from colloca.discretise.landmarks import landmarks
from colloca.discretise.system import Block, System
from colloca.language.nodes import Exp, Jet, find
from colloca.networks.taylor import Plan, stretch


@dataclass(frozen=True)
class Scales:
    """Each unknown is expected near its offset, and to vary by about its scale."""

    offset: Array
    scale: Array


@dataclass(frozen=True)
class _Rough:
    """A stand-in for the solution whose jets are random, with the sizes that its scales imply."""

    offset: Array
    scale: Array
    half_width: Array

    def jets(self, points: Array, plan: Plan) -> Array:
        # The same at the same points, yet different on the two sides of an interface.
        noise = np.random.default_rng(zlib.crc32(points[:1].tobytes())).uniform(
            0.5, 1.5, (len(plan), len(points), len(self.scale))
        )
        jets = noise * stretch(plan, 1 / self.half_width) * self.scale
        jets[0] += self.offset
        return jets


def expected_scales(system: System, rng: Rng, otherwise: Array = None) -> Scales:
    """Scales from the data in the conditions and from the balance of terms. `otherwise` serves where nothing drives."""
    count, half = len(system.problem.unknowns), system.box.width / 2
    sites, shares = [], {}
    for block in system.blocks:
        points = np.concatenate([block.patch.sample(200, rng), landmarks(block.formula, block.patch, rng)])
        sites.append(block.formula.site(points, block.patch))
        shares[block] = block.patch.box.shares(points, block.patch.dimension)

    def mean(block: Block, values: Array) -> Array:
        """Over a block's patch: a narrow source counts by its integral, and not by its height."""
        return np.nan_to_num(values, posinf=1e300, neginf=-1e300) @ shares[block]

    prescribed: list[list[Array]] = [[] for _ in range(count)]
    for block, site in zip(system.blocks[1:], sites[1:]):
        values, linear = block.formula.linearise(_Rough(np.zeros(count), np.zeros(count), half), site)
        for row, expression in enumerate(block.formula.expressions):
            jets = [jet for jet in block.formula.jets if expression.has(jet)]
            if len(jets) == 1 and not any(jets[0].orders) and not block.formula.held:
                data = -values[row] / linear[0].cotangents[row, 0, :, jets[0].unknown]
                prescribed[jets[0].unknown].append(mean(block, data))
    offset = np.array(
        [np.mean(finite) if (finite := [v for v in data if np.isfinite(v)]) else 0.0 for data in prescribed]
    )

    scope, scale = system.problem.scope, np.zeros(count)
    for readings in system.problem.readings:
        if readings.expression in scope.values() and readings.values.std() > scale[readings.expression.unknown]:
            offset[readings.expression.unknown], scale[readings.expression.unknown] = (
                readings.values.mean(),
                readings.values.std(),
            )
    # A raw unknown that is a logarithm, or the like, stays at its guess while the others are sized.
    stand_in = scope.values()[0]
    raw = [
        scope.owners.index(name)
        for name, form in scope.transforms.items()
        if find(Jet, *find((Exp, sp.sinh), form(stand_in)))
    ]
    offset[[scope.owners.index(name) for name in scope.transforms]] = 0

    def balance(block: Block, site: Site, unknown: int, scale: Array) -> Array:
        """For each residual, the amplitude at which this unknown's terms match the rest; NaN if there is none."""

        def response(amplitude: float) -> Array:
            varied = np.where(np.arange(count) == unknown, amplitude, scale)
            return block.formula.values(_Rough(offset, varied, half), site)

        base, ladder = response(0.0), 10.0 ** np.arange(-30, 31, 2)
        changes = np.array([mean(block, np.abs(response(amplitude) - base)) for amplitude in ladder])
        found = np.full(len(base), np.nan)
        for row, (rest, change) in enumerate(zip(mean(block, np.abs(base)), changes.T)):
            rung = np.argmax(change > rest)
            # A rest that a change within rounding would match is itself only rounding.
            if rest > 0 and rung and ladder[rung] > 1e-12 * abs(offset[unknown]):
                pair = np.log(np.clip(change[rung - 1 : rung + 1], rest * 1e-20, rest * 1e20))
                found[row] = np.exp(np.interp(np.log(rest), pair, np.log(ladder[rung - 1 : rung + 1])))
        return found

    involved = {block: {jet.unknown for jet in find(Jet, *block.formula.expressions)} for block in system.blocks}
    # Sources and data set the first scales; those then drive the unknowns that have no data of their own.
    settled = (scale > 0) | np.isin(range(count), raw)
    for _ in range(min(count, 4)):
        known = scale.copy()
        for unknown in np.flatnonzero(~settled).tolist():
            others = np.where(np.arange(count) == unknown, 0.0, known)
            driven: list[Array] = [
                balance(block, site, unknown, others) if unknown in involved[block] else []
                for block, site in zip(system.blocks, sites)
            ]
            # The stiffest equation limits an unknown, whereas every condition has to be met.
            by_data = np.fmax.reduce(np.concatenate([[0.0], *driven[1:]]))
            scale[unknown] = np.fmax(np.fmin.reduce(driven[0], initial=np.nan), by_data)
            settled[unknown] = by_data > 0 or known[unknown] > 0
    scale[raw] = 1
    owners = np.array(system.problem.scope.owners)
    scale = np.array(
        [scale[owners == owner].max() for owner in owners]
    )  # a complex field turns one part into the other
    if otherwise is None:
        otherwise = np.where(offset != 0, np.abs(offset), 1.0)
    return Scales(offset, np.where(scale > 0, scale, otherwise))
