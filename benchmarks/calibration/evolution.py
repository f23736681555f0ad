"""Evolution on a line, against series and the Fourier method of lines."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from .cases import Case, Draw, marched

TIGHTEST = 1e-5
GRID = np.arange(256) * 2 * np.pi / 256
WAVES = np.arange(129)


def _derivative(values: Any, order: int) -> Any:
    return np.fft.irfft((1j * WAVES) ** order * np.fft.rfft(values))


def _periodic(draw: Draw, rates: dict[str, str], starts: dict[str, Any], slope: Callable[..., Any], end: float) -> Case:
    """On [0, 2π]. `starts` gives each initial condition's text and its values on GRID."""
    initial = np.concatenate([values for _, values in starts.values()])
    flat = marched(lambda t, y: np.ravel(slope(*y.reshape(len(rates), -1))), initial, (0, end), atol=1e-11)
    t, x = draw.points(0, end), draw.points(0, 2 * np.pi)
    spectra = np.fft.rfft(flat(t).reshape(len(rates), len(GRID), -1), axis=1) / len(GRID)
    true = (2 * spectra * np.exp(1j * np.outer(WAVES, x))).real.sum(axis=1) - spectra[:, 0].real
    keys = dict(
        unknowns=list(rates),
        equations=[f"{name}_t = {rate}" for name, rate in rates.items()],
        conditions=["periodic in x", *(f"{name} = {text} at t = 0" for name, (text, _) in starts.items())],
        domain={"t": (0, end), "x": (0, "2*pi")},
    )
    return Case(keys, {"t": t, "x": x}, dict(zip(rates, true)), tightest=TIGHTEST)


def burgers(draw: Draw) -> Case:
    viscosity, drift = draw.decades(0.05, 0.2), draw.between(0, 1)

    def slope(u: Any) -> Any:
        return viscosity * _derivative(u, 2) - _derivative(u**2 / 2, 1)

    starts = {"u": (f"{drift} + sin(x)", drift + np.sin(GRID))}
    return _periodic(draw, {"u": f"{viscosity}*u_xx - u*u_x"}, starts, slope, 2)


def invasion(draw: Draw) -> Case:
    """Fisher's front runs into a tail that is decades below its crest, and is pulled by it."""
    spread, seed, sharpness = draw.decades(0.01, 0.05), draw.decades(1e-3, 0.5), draw.between(2, 6)

    def slope(u: Any) -> Any:
        return spread * _derivative(u, 2) + u * (1 - u)

    starts = {"u": (f"{seed}*exp({sharpness}*(cos(x) - 1))", seed * np.exp(sharpness * (np.cos(GRID) - 1)))}
    return _periodic(draw, {"u": f"{spread}*u_xx + u*(1 - u)"}, starts, slope, 10)


def brusselator(draw: Draw) -> Case:
    feed, spread = draw.between(2.2, 3.2), draw.decades(0.01, 0.04)

    def slope(u: Any, v: Any) -> Any:
        reaction = u**2 * v - feed * u
        return spread * _derivative(u, 2) + 1 - u + reaction, spread * _derivative(v, 2) - reaction

    rates = {"u": f"{spread}*u_xx + 1 + u^2*v - ({feed} + 1)*u", "v": f"{spread}*v_xx + {feed}*u - u^2*v"}
    starts = {"u": ("1 + 0.5*sin(x)", 1 + 0.5 * np.sin(GRID)), "v": ("3", 3 + 0 * GRID)}
    return _periodic(draw, rates, starts, slope, 6)


def quenched_plate(draw: Draw) -> Case:
    """A sudden start, by the series whose roots satisfy z tan z = Bi."""
    half, diffusivity, biot, fourier = (
        draw.decades(1e-3, 0.3),
        draw.decades(1e-7, 1e-4),
        draw.decades(0.1, 50),
        draw.decades(0.2, 3),
    )
    end = float(f"{fourier * half**2 / diffusivity:.3g}")
    roots = np.array(
        [brentq(lambda z: z * np.sin(z) - biot * np.cos(z), n * np.pi, (n + 0.5) * np.pi) for n in range(600)]
    )

    def true(t: Any, x: Any) -> Any:
        terms = np.exp(-np.outer(t, roots**2) * diffusivity / half**2) * np.cos(np.outer(x, roots) / half)
        return 300 + 800 * terms @ (4 * np.sin(roots) / (2 * roots + np.sin(2 * roots)))

    t, x = draw.points(0, end), draw.points(0, half)
    keys = dict(
        unknowns=["T"],
        equations=[f"T_t = {diffusivity}*T_xx"],
        conditions=["T = 1100 at t = 0", "T_x = 0 at x = 0", f"-{half}*T_x = {biot}*(T - 300) elsewhere"],
        domain={"t": (0, end), "x": (0, half)},
        outputs={"core": f"value(T - 300, t = {end}, x = 0)"},
    )
    return Case(keys, {"t": t, "x": x}, {"T": true(t, x)}, {"core": true(end, 0)[0] - 300}, tightest=TIGHTEST)


def flash(draw: Draw) -> Case:
    """A brief source heats a rod. Each of its two sine modes is an ordinary equation."""
    when, width, mode = draw.between(0.2, 0.8), draw.decades(1e-5, 1e-2), draw.one_of(2, 3, 7)
    text, pulse, stops = draw.pulse("t", when, width)
    decays = 0.05 * (np.pi * np.array([1, mode])) ** 2
    sizes = marched(lambda t, y: np.array([0, pulse(t) / width]) - decays * y, [1, 0], (0, 1), stops)
    t, x = draw.points(0, 1), draw.points(0, 1)
    keys = dict(
        unknowns=["u"],
        equations=[f"u_t = 0.05*u_xx + sin({mode}*pi*x)*{text}/{width}"],
        conditions=["u = sin(pi*x) at t = 0", "u = 0 on boundary"],
        domain={"t": (0, 1), "x": (0, 1)},
    )
    true = np.sum(sizes(t) * np.sin(np.pi * np.outer([1, mode], x)), axis=0)
    return Case(keys, {"t": t, "x": x}, {"u": true}, tightest=TIGHTEST)


def plucked_string(draw: Draw) -> Case:
    """d'Alembert's waves, with the images that fixed ends make."""
    centre, width, end = draw.between(0.4, 0.6), draw.between(0.03, 0.09), draw.between(0.5, 2.5)

    def mirrored(x: Any) -> Any:
        shifts = 2 * np.arange(-3, 4)[:, None]
        return np.sum(
            np.exp(-(((x + shifts - centre) / width) ** 2)) - np.exp(-(((x + shifts + centre) / width) ** 2)), 0
        )

    t, x = draw.points(0, end), draw.points(0, 1)
    keys = dict(
        unknowns=["u"],
        equations=["u_tt = u_xx"],
        conditions=[f"u = exp(-((x - {centre})/{width})^2) at t = 0", "u_t = 0 at t = 0", "u = 0 on boundary"],
        domain={"t": (0, end), "x": (0, 1)},
    )
    return Case(keys, {"t": t, "x": x}, {"u": (mirrored(x - t) + mirrored(x + t)) / 2}, tightest=TIGHTEST)


FAMILIES = [burgers, invasion, brusselator, quenched_plate, flash, plucked_string]
