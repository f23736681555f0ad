"""The classical baseline: spectral methods on SciPy, on finer and finer grids until the judge is content."""

import numpy as np
from courses import PI, Judge
from numpy.polynomial import chebyshev
from scipy.integrate import solve_ivp
from scipy.linalg import solve_sylvester

judge = Judge()
course, name, tol = judge.course, judge.settings["course"], judge.settings["tol"]


def helmholtz(count):
    nodes = chebyshev.chebpts2(count)
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
    second = 4 * chebyshev.chebvander(nodes, count - 3) @ chebyshev.chebder(to_series, 2)
    half = second[1:-1, 1:-1] + (4 * PI) ** 2 / 2 * np.eye(count - 2)
    inner = (nodes[1:-1] + 1) / 2
    source = -((4 * PI) ** 2) * course.exact(np, inner[:, None], inner)[0]
    series = to_series @ np.pad(solve_sylvester(half, half.T, source), 1) @ to_series.T
    return lambda a, b: [chebyshev.chebval2d(2 * a - 1, 2 * b - 1, series)]


def periodic(count):
    """Fourier modes in space and Runge–Kutta in time. Burgers' solution is odd, so it is periodic too."""
    (_, end), (low, high) = course.box
    x, rates = np.linspace(low, high, count, endpoint=False), 2j * PI / (high - low) * np.arange(count // 2 + 1)

    def change(_, modes):
        if name == "advection":
            return -8 * rates * modes
        return course.nu * rates**2 * modes - rates * np.fft.rfft(np.fft.irfft(modes) ** 2) / 2

    start = np.fft.rfft(np.sin(2 * PI * x) if name == "advection" else -np.sin(PI * x))
    modes = solve_ivp(change, (0, end), start, "DOP853", dense_output=True, rtol=tol / 100, atol=tol / 100).sol

    def predict(a, b):
        pieces = zip(np.array_split(a, 20), np.array_split(b, 20))
        sums = [np.sum(modes(t)[1:] * np.exp(rates[1:, None] * (at - low)), axis=0) for t, at in pieces]
        return [2 * np.concatenate(sums).real / count]

    return predict


count = 512 if name == "burgers" else 16
while not judge.finished((helmholtz if name == "helmholtz" else periodic)(count), always=True):
    count *= 2
