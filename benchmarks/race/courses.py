"""The problems of the race as the other libraries get them, and the judge.

Each is written once for any array module `xp`, over the coordinates (a, b): (t, x) or (x, y). The peers get what an
expert would give them: conditions built into the network, and inputs scaled to the solution's own frequency.
"""

import json
import os
import sys
import time

import numpy as np
from scipy.special import roots_hermite

PI = np.pi


class Course:
    box = ((0.0, 1.0), (0.0, 1.0))
    timed, inputs, outputs = False, 2, 1

    def features(self, xp, a, b, scale):
        return [scale * (2 * z - low - high) / (high - low) for z, (low, high) in zip((a, b), self.box)]

    def moved(self, xp, a, b):
        """From uniform points of the box to where they are wanted."""
        return a, b

    def test_points(self):
        return self.moved(np, *np.random.default_rng(0).uniform(*np.transpose(self.box), (20_000, 2)).T)

    def blended(self, xp, a, b, field):
        """A function with the exact values on the box's edges and made of those alone, and one that is zero there."""
        (left, right), (low, high) = self.box
        s, t = (a - left) / (right - left), (b - low) / (high - low)

        def across(at):
            return (1 - t) * self.exact(xp, at, low + 0 * b)[field] + t * self.exact(xp, at, high + 0 * b)[field]

        gaps = [self.exact(xp, end + 0 * a, b)[field] - across(end + 0 * a) for end in (left, right)]
        if self.timed:
            return across(a) + gaps[0], 4 * s * t * (1 - t)
        return across(a) + (1 - s) * gaps[0] + s * gaps[1], 16 * s * (1 - s) * t * (1 - t)

    def constrained(self, xp, a, b, raw):
        known, bubble = self.blended(xp, a, b, 0)
        return [known + bubble * raw[0]]


class Helmholtz(Course):
    def exact(self, xp, a, b):
        return [xp.sin(4 * PI * a) * xp.sin(4 * PI * b)]

    def constrained(self, xp, a, b, raw):
        return [16 * a * (1 - a) * b * (1 - b) * raw[0]]

    def residuals(self, xp, a, b, u, d):
        """`d(direction, order)` gives the fields' derivatives."""
        return [d((1, 0), 2)[0] + d((0, 1), 2)[0] + (4 * PI) ** 2 * (u[0] + self.exact(xp, a, b)[0])]


class Advection(Course):
    """Its initial condition is a loss term."""

    box, timed, inputs = ((0.0, 2.0), (0.0, 1.0)), True, 3

    def exact(self, xp, a, b):
        return [xp.sin(2 * PI * (b - 8 * a))]

    def features(self, xp, a, b, scale):
        return [xp.cos(2 * PI * b), xp.sin(2 * PI * b), scale * (a - 1)]

    def constrained(self, xp, a, b, raw):
        return [raw[0]]

    def residuals(self, xp, a, b, u, d):
        return [d((1, 8), 1)[0]]


class Burgers(Course):
    box, timed, nu = ((0.0, 1.0), (-1.0, 1.0)), True, 0.01 / PI

    def exact(self, xp, a, b, count=200, nu=nu):
        """Cole and Hopf's integral, by Gauss–Hermite quadrature."""
        nodes, weights = roots_hermite(count)
        y = b[:, None] - np.sqrt(4 * nu * a)[:, None] * nodes
        density = weights * np.exp(-np.cos(PI * y) / (2 * PI * nu))
        return [-(np.sin(PI * y) * density).sum(axis=1) / density.sum(axis=1)]

    def moved(self, xp, a, b):
        return a, 0.9 * b**3 + 0.1 * b  # towards the shock

    def test_points(self):
        return tuple(np.random.default_rng(0).uniform((0, -1), (1, 1), (20_000, 2)).T)

    def constrained(self, xp, a, b, raw):
        return [-xp.sin(PI * b) + a * (1 - b**2) * raw[0]]

    def residuals(self, xp, a, b, u, d):
        return [d((1, 0), 1)[0] + u[0] * d((0, 1), 1)[0] - self.nu * d((0, 1), 2)[0]]


class Fisher(Course):
    box, timed = ((0.0, 1.0), (-5.0, 10.0)), True

    def exact(self, xp, a, b):
        return [(1 + xp.exp(b - 5 * a)) ** -2]

    def residuals(self, xp, a, b, u, d):
        return [d((1, 0), 1)[0] - d((0, 1), 2)[0] - 6 * u[0] * (1 - u[0])]


class Spiral(Course):
    box, outputs = ((0.5, 2.0), (-1.0, 1.0)), 3

    def exact(self, xp, a, b):
        s = a**2 + b**2
        return [-a / s - b / s**2, -b / s + a / s**2, -1 / (2 * s) - 1 / (6 * s**3)]

    def constrained(self, xp, a, b, raw):
        blends = [self.blended(xp, a, b, field) for field in range(2)]
        return [*(known + bubble * own for (known, bubble), own in zip(blends, raw)), raw[2]]

    def residuals(self, xp, a, b, u, d):
        x, y, xx, yy = d((1, 0), 1), d((0, 1), 1), d((1, 0), 2), d((0, 1), 2)
        momentum = [u[0] * x[k] + u[1] * y[k] + (x, y)[k][2] - 0.25 * (xx[k] + yy[k]) for k in range(2)]
        return [*momentum, 3 * (x[0] + y[1])]


class Hole(Course):
    box = ((-1.0, 1.0), (-1.0, 1.0))

    def exact(self, xp, a, b):
        return [a * (1 - 0.04 / (a**2 + b**2)) + xp.log((a**2 + b**2) / 0.04) / 4]

    def moved(self, xp, a, b):
        """Outwards, until the centre becomes the rim of the hole."""
        stretch = 1 + 0.2 * (1 - xp.maximum(xp.abs(a), xp.abs(b))) / xp.sqrt(a**2 + b**2 + 1e-300)
        return stretch * a, stretch * b

    def constrained(self, xp, a, b, raw):
        (known, bubble), near = self.blended(xp, a, b, 0), 0.2 / xp.sqrt(a**2 + b**2)
        on_rim, rim_bubble = self.blended(xp, near * a, near * b, 0)
        return [known - near * bubble / rim_bubble * on_rim + bubble * (1 - near) * raw[0]]

    def residuals(self, xp, a, b, u, d):
        return [d((1, 0), 2)[0] + d((0, 1), 2)[0]]


COURSES = {kind.__name__.lower(): kind() for kind in Course.__subclasses__()}


def error(got, want):
    """The worst field's RMS error over its deviation. A pressure's level is not counted."""
    gaps = np.subtract(got, want)
    gaps[2:] -= gaps[2:].mean(axis=1, keepdims=True)
    return float(np.max(np.sqrt(np.mean(gaps**2, axis=1)) / np.std(want, axis=1)))


class Judge:
    """Stops a peer by its true error. The clock runs from the process's start, except while the judge works."""

    def __init__(self):
        paused, self.settings = time.time(), json.loads(sys.argv[1])
        self.course, self.last = COURSES[self.settings["course"]], 0.0
        self.points = self.course.test_points()
        self.want = self.course.exact(np, *self.points)
        self.start = float(os.environ["RACE_START"]) + time.time() - paused

    def finished(self, predict, always=False):
        """`predict` gives the fields at arrays of a and b."""
        now = time.time() - self.start
        if now - self.last < 0.02 * now and not always:
            return False
        reached = error(predict(*self.points), self.want)
        print("RACE", json.dumps([now, reached]), flush=True)
        self.start, self.last = time.time() - now, now
        return not reached > self.settings["tol"] or now > self.settings["seconds"]
