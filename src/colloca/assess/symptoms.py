"""What a stalled fit's residual says about the obstacle: where it gathers, and at which frequencies it lies."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from colloca.arrays import Array, Rng, rms
from colloca.discretise.foci import Focus
from colloca.discretise.layers import Layer
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.linalg.damped import Orthogonal
from colloca.networks.trial import Trial

Place = TypeVar("Place", Focus, Layer)

_NEAR = 0.15  # of the domain's size
_CLOSE = 0.05
_NARROW = 0.04


class Residual:
    def __init__(self, sampler: GuidedSampler, rough: Trial) -> None:
        self.system, self.rough = sampler.system, rough
        self.batch = sampler.draw(rough, 2000)
        self.parts = [np.nan_to_num(np.sum(group.residuals(rough) ** 2, axis=0)) for group in self.batch.groups]
        self.shares = np.concatenate(self.parts) / max(np.concatenate(self.parts).sum(), 1e-300)
        self.points = np.concatenate([group.site.points for group in self.batch.groups])

    def _near(self, place: Focus | Layer) -> Array:
        if isinstance(place, Focus):
            return place.distance(self.points) < _CLOSE * place.size
        axes, width = list(place.at), self.system.box.width
        gaps = np.abs(self.points[:, axes] - list(place.at.values())) / width[axes]
        wraps = [any(axis in each for each in self.system.problem.periodic) for axis in axes]
        return (np.where(wraps, np.minimum(gaps, 1 - gaps), gaps) < _NEAR).all(axis=1)

    def gathered(self, places: Sequence[Place]) -> list[Place]:
        """The places at which it gathers, the worst first; none unless they hold far more than their share."""
        near = [self._near(place) for place in places]
        if not near or not self.shares[np.any(near, axis=0)].sum() > min(0.3, 4 * np.any(near, axis=0).mean()):
            return []
        shares = np.array([self.shares[mask].sum() for mask in near])
        return [places[index] for index in np.argsort(-shares, kind="stable") if shares[index] > 0.1 / len(places)]

    def at_foci(self) -> bool:
        """Whether most of it lies where local networks already are."""
        near = [focus.distance(self.points) < 1.3 * focus.radius + 0.02 * focus.size for focus in self.system.foci]
        return bool(near) and self.shares[np.any(near, axis=0)].sum() > 0.5

    def spot(self) -> Focus | None:
        """A narrow place that holds most of it, and that has no network yet."""
        axes = self.system.problem.scope.space_axes or (0,)
        peak = self.points[self.shares.argmax()].copy()
        size = float(self.system.box.width[list(axes)].max())
        distances = np.linalg.norm((self.points - peak)[:, axes], axis=1)
        near = distances < 2 * _NARROW * size
        if self.shares[near].sum() < 0.6:
            return None
        centre = np.average(self.points[near][:, axes], axis=0, weights=self.shares[near])
        radius = 2 * float(
            np.sqrt(np.average(np.sum((self.points[near][:, axes] - centre) ** 2, axis=1), weights=self.shares[near]))
        )
        known = any(focus.distance(peak[None])[0] < 2 * max(radius, focus.radius) for focus in self.system.foci)
        if known or not 1e-9 * size < radius < 2 * _NARROW * size:
            return None
        return Focus("a narrow spot", axes, centre, size, int(self.system.regions(peak[None])[0]), radius)

    def frequencies(self, rng: Rng) -> Array:
        """Its RMS frequency along each axis, over coordinates mapped to [-1, 1], in the block that holds most of it."""
        block = self.batch.groups[int(np.argmax([part.sum() for part in self.parts]))].block
        points = block.patch.sample(1500, rng)
        here, found = block.values(self.rough, points), np.zeros(points.shape[1])
        sizes = np.maximum(rms(here, axis=1)[:, None], 1e-300)
        if np.median(np.abs(here) / sizes) < 0.25:  # it lies in a few places, so it is no wave
            return found
        for axis in np.flatnonzero(block.patch.box.width) if block.patch.dimension == block.patch.box.dimension else ():
            moved = points + np.eye(len(found))[axis] * 1e-6 * self.system.box.width[axis]
            slopes = np.abs(block.values(self.rough, moved) - here) / 2e-6
            found[axis] = np.median(slopes / sizes) / np.median(np.abs(here) / sizes)
        return np.nan_to_num(found)


def gap_cuts(system: System, rng: Rng, most: int = 6) -> list[tuple[float, ...]]:
    """Planes that run along a shape's narrow gaps, on whose two sides one smooth function cannot differ much."""
    domain = system.problem.domain
    if not domain.shape:
        return []
    size = system.box.width[list(domain.axes)].max()
    samples = [rim.sample(int(300 * rim.extent), rng) for rim in domain.rims]
    starts, normals = np.vstack(samples), np.vstack([rim.normals(points) for rim, points in zip(domain.rims, samples)])
    steps = np.geomspace(1e-4, 0.06, 30) * size
    met = np.array([domain.contains(starts + step * normals) for step in steps])
    facing = met.any(axis=0) & ~met[0]
    starts, normals = starts[facing], normals[facing]
    ends = starts + steps[met.argmax(axis=0)][facing, None] * normals
    cuts: list[tuple[float, ...]] = []
    while len(starts) > 0.03 * len(facing) and len(cuts) < most:
        offsets = np.sum(normals * (starts + ends) / 2, axis=1)
        parted = (starts @ normals.T > offsets) != (ends @ normals.T > offsets)
        best = parted.sum(axis=0).argmax()
        if parted[:, best].sum() < 0.03 * len(facing):
            break
        length = np.ptp(starts[parted[:, best]] @ np.linalg.svd([normals[best]])[2][1:].T, axis=0).max()
        if length > 4 * np.linalg.norm(ends[best] - starts[best]):  # or it is only a hole
            cuts.append((*normals[best].tolist(), float(offsets[best])))
        starts, ends, normals = (each[~parted[:, best]] for each in (starts, ends, normals))
    return cuts


def readings_band(system: System, rng: Rng) -> Array:
    """The frequency by axis that the readings mostly lie below, where that is more than a plain network follows."""
    band, box = np.zeros(len(system.box.low)), system.box
    for readings in system.problem.readings:
        step = len(readings.values) // 3000 + 1
        unit, values = 2 * (readings.points[::step] - box.centre) / box.width, readings.values[::step]
        varying, held = np.ptp(unit, axis=0) > 0, rng.random(len(values)) < 0.25
        errors: dict[float, float] = {}
        for frequency in 8 * 1.5 ** np.arange(12):
            count = int(12 + 0.9 * frequency ** varying.sum())
            if count > min(0.7 * len(values), 1200) or not held.any() or min(errors.values(), default=1) < 0.1:
                break
            waves = frequency * rng.uniform(-1, 1, (len(varying), count)) * varying[:, None]
            features = np.cos(unit @ waves + rng.uniform(0, 2 * np.pi, count))
            weights = Orthogonal(features[~held], 1e-2).solve(values.mean() - values[~held])[0]
            errors[frequency] = float(
                rms(features[held] @ weights + values.mean() - values[held]) / (values.std() or 1)
            )
            if errors[8] < 0.5:
                break
        if errors and (least := min(errors.values())) < 0.6 * errors[8]:
            band = np.maximum(band, varying * next(key for key, error in errors.items() if error < 1.5 * least + 0.05))
    return band
