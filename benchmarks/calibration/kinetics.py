"""Ordinary differential equations in time. Quantities that span many decades are integrated in their logarithms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import expm

from .cases import Case, Curve, Draw, greatest, inverse, marched


def _case(draw: Draw, rates: dict[str, str], start: list[float], end: float, true: Curve, **more: Any) -> Case:
    """The system name' = rate. `outputs` gives the text and the true value of each."""
    outputs = more.pop("outputs", {})
    times, weights = draw.graded(end)
    keys = dict(
        unknowns=list(rates),
        equations=[f"{name}_t = {rate}" for name, rate in rates.items()],
        conditions=[f"{name} = {value} at t = 0" for name, value in zip(rates, start)],
        domain={"t": (0, end)},
        outputs={name: text for name, (text, _) in outputs.items()},
        **more,
    )
    values = {name: value for name, (_, value) in outputs.items()}
    return Case(keys, {"t": times}, dict(zip(rates, true(times))), values, weights=weights)


def _positive(growth: Callable[..., Any], start: list[float], end: float, **options: Any) -> Curve:
    """y(t) for y' = y·growth(t, y)."""
    logarithms = marched(lambda t, z: growth(t, np.exp(z)), np.log(start), (0, end), **options)
    return lambda t: np.exp(logarithms(t))


def decay_chain(draw: Draw) -> Case:
    a, b, c = (draw.decades(1e-2, 1e3) for _ in range(3))
    end = draw.between(1, 20) / min(a, b)
    matrix = np.array([[-a, 0, 0], [a, -b, 0], [0, b, -c]])

    def true(t: Any) -> Any:
        return expm(np.multiply.outer(t, matrix))[..., 0].T

    peak_time = np.log(a / b) / (a - b)
    outputs = {"left": (f"value(B, t = {end})", true(end)[1]), "peak": ("maximum(B)", true(min(peak_time, end))[1])}
    rates = {"A": f"-{a}*A", "B": f"{a}*A - {b}*B", "C": f"{b}*B - {c}*C"}
    return _case(draw, rates, [1, 0, 0], end, true, outputs=outputs)


def robertson(draw: Draw) -> Case:
    a, b, c, end = draw.decades(0.01, 0.1), draw.decades(1e3, 3e4), draw.decades(1e6, 1e8), draw.decades(1, 1e5)

    def slope(t: float, y: Any) -> list[float]:
        made, back, joined = a * y[0], b * y[1] * y[2], c * y[1] ** 2
        return [back - made, made - back - joined, joined]

    true = marched(slope, [1, 0, 0], (0, end), method="LSODA", atol=[1e-14, 1e-19, 1e-14])
    rates = {"A": f"-{a}*A + {b}*B*C", "B": f"{a}*A - {b}*B*C - {c}*B^2", "C": f"{c}*B^2"}
    return _case(draw, rates, [1, 0, 0], end, true, outputs={"radical": (f"value(B, t = {end})", true(end)[1])})


def second_wave(draw: Draw) -> Case:
    """An epidemic that a lockdown all but ends."""
    people, free, locked = draw.decades(1e3, 1e8), draw.between(0.5, 0.9), draw.between(0.01, 0.1)
    first, last = draw.between(5, 20), draw.between(60, 220)
    end = round(last * 1.9 + 40)

    def growth(t: float, y: Any) -> list[float]:
        contacts = (locked if first < t < last else free) / people
        return [-contacts * y[1], contacts * y[0] - 0.2]

    true = _positive(growth, [people, 1], end, stops=[first, last])
    define = {"beta": f"where({first} < t < {last}, {locked}, {free})/{people}"}
    outputs = {"worst": ("maximum(J)", greatest(lambda t: true(t)[1], 0, end, [first, last]))}
    return _case(
        draw, {"S": "-beta*S*J", "J": "beta*S*J - 0.2*J"}, [people, 1], end, true, define=define, outputs=outputs
    )


def predator_prey(draw: Draw) -> Case:
    death, prey, end = draw.between(0.3, 2), draw.decades(2, 30), draw.between(15, 60)
    true = _positive(lambda t, y: [1 - y[1], death * (y[0] - 1)], [prey, 1], end)
    return _case(draw, {"u": "u*(1 - v)", "v": f"{death}*v*(u - 1)"}, [prey, 1], end, true)


def regrowth(draw: Draw) -> Case:
    """A population through a hard season."""
    depth, period, crowding = draw.decades(3, 45), draw.decades(0.1, 400), draw.one_of(0, 0.1, 1)
    rate = depth * np.pi / period
    end = draw.between(1, 1.2) * period
    true = _positive(lambda t, y: rate * (-np.sin(2 * np.pi * t / period) - crowding * y), [0.5], end)
    return _case(draw, {"n": f"{rate}*n*(-sin(2*pi*t/{period}) - {crowding}*n)"}, [0.5], end, true)


def ignition(draw: Draw) -> Case:
    energy, rise, loss = draw.between(6e3, 1.4e4), draw.between(100, 600), draw.between(0, 0.3)
    factor = float(f"{np.exp(energy / 600) * 600**2 / energy / rise:.3g}")

    def slope(t: float, y: Any) -> list[float]:
        burning = factor * y[0] * np.exp(-energy / y[1])
        return [-burning, rise * burning - loss * (y[1] - 600)]

    true = marched(slope, [1, 600], (0, 5), method="LSODA", atol=1e-14)
    rates = {"Y": "-w", "T": f"{rise}*w - {loss}*(T - 600)"}
    define = {"w": f"{factor}*Y*exp(-{energy}/T)"}
    outputs = {"hottest": ("maximum(T)", greatest(lambda t: true(t)[1], 0, 5))}
    return _case(draw, rates, [1, 600], 5, true, define=define, outputs=outputs)


def latent_heat(draw: Draw) -> Case:
    """A heater melts a block whose heat capacity has a narrow peak. Its enthalpy rises steadily."""
    melting, width, latent = draw.between(1, 40), draw.decades(3e-3, 1), draw.between(10, 80)
    text, pulse, stops = draw.pulse("T", melting, width)
    enthalpy = marched(lambda heat, _: 1 + latent / width * pulse(heat), [0], (-10, 400), stops)
    end = round(float(enthalpy(melting + draw.between(5, 50))[0]))

    def true(t: Any) -> Any:
        return inverse(lambda heat: enthalpy(heat)[0], t, -10, 400)[None]

    return _case(draw, {"T": f"1/(1 + {latent}/{width}*{text})"}, [-10], end, true)


def kicked_oscillator(draw: Draw) -> Case:
    pitch, damping, when, width = (
        draw.between(1, 6),
        draw.between(0.05, 0.5),
        draw.between(2, 8),
        draw.decades(1e-5, 0.1),
    )
    text, pulse, stops = draw.pulse("t", when, width)
    start = [draw.one_of(0, 0.1), 0]
    true = marched(lambda t, y: [y[1], pulse(t) / width - damping * y[1] - pitch**2 * y[0]], start, (0, 12), stops)
    rates = {"x": "v", "v": f"{text}/{width} - {damping}*v - {pitch}^2*x"}
    outputs = {"swing": ("maximum(abs(x))", greatest(lambda t: np.abs(true(t)[0]), 0, 12))}
    return _case(draw, rates, start, 12, true, outputs=outputs)


def van_der_pol(draw: Draw) -> Case:
    mu = draw.decades(0.5, 30)
    end = round(10 + draw.between(1, 3) * mu)
    true = marched(lambda t, y: [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], (0, end))
    return _case(draw, {"x": "v", "v": f"{mu}*(1 - x^2)*v - x"}, [2, 0], end, true)


def enzyme(draw: Draw) -> Case:
    """Michaelis and Menten's substrate runs out abruptly when K is small. Its exposure ∫S dt is known."""
    start, speed = draw.decades(1e-6, 1e2), draw.decades(1e-6, 1)
    half = float(f"{start * draw.decades(1e-3, 1):.3g}")
    end = float(f"{(start + draw.between(2, 20) * half) / speed:.4g}")
    true = _positive(lambda t, y: -speed / (half + y), [start], end)
    left = true(end)[0]
    exposure = (half * (start - left) + (start**2 - left**2) / 2) / speed
    outputs = {"exposure": ("integral(S, t)", exposure)}
    return _case(draw, {"S": f"-{speed}*S/({half} + S)"}, [start], end, true, outputs=outputs)


def rectifier(draw: Draw) -> Case:
    """A diode charges a capacitor near each crest, and is steep or kinked in the unknown."""
    amplitude, load, end = draw.between(2, 12), draw.decades(0.02, 1), draw.between(2, 5)
    text, diode = draw.one_of(
        ("50*max(drop - 0.6, 0)", lambda drop: 50 * max(drop - 0.6, 0)),
        ("1e-6*(exp(drop/0.05) - 1)", lambda drop: 1e-6 * np.expm1(min(drop / 0.05, 100))),
    )

    def slope(t: float, y: Any) -> float:
        return diode(amplitude * np.sin(2 * np.pi * t) - y[0]) - load * y[0]

    true = marched(slope, [0], (0, end), np.arange(0.25, end), method="LSODA")
    return _case(draw, {"V": f"{text} - {load}*V"}, [0], end, true, define={"drop": f"{amplitude}*sin(2*pi*t) - V"})


def logged_ambient(draw: Draw) -> Case:
    """A room follows a table of readings, with a step or a brief spike in it."""
    times = np.linspace(0, 24, draw.one_of(13, 25, 97))
    readings = np.round(10 + 5 * np.sin(times / 4) + draw.rng.normal(0, 0.3, len(times)), 1)
    event, brief = draw.between(5, 19) + 1e-3, draw.decades(1e-4, 1e-3)
    level = np.interp(event, times, readings)
    times = np.append(times, event + brief * np.array([-0.2, 0, 0.2]))
    readings = np.append(readings, [level, level + draw.one_of(0.1, 10) / brief, level])
    times, readings = np.sort(times), readings[np.argsort(times)]
    kind, lag = draw.one_of("linear", "previous"), draw.decades(0.3, 10)

    def ambient(t: float) -> float:
        return np.interp(t, times, readings) if kind == "linear" else readings[np.searchsorted(times, t) - 1]

    true = marched(lambda t, y: (ambient(t) - y) / lag, [20], (0, 24), times)
    define = {"ambient": draw.table(kind, t=times, ambient=readings)}
    return _case(draw, {"T": f"(ambient - T)/{lag}"}, [20], 24, true, define=define)


def dosing_function(draw: Draw) -> Case:
    """Brief infusions, written as a Python function."""
    import jax.numpy as jnp

    every, brief, clearance = draw.between(4, 12), draw.decades(1e-3, 0.5), draw.between(0.1, 1)
    starts = np.arange(1, 24, every)

    def infusion(t: Any) -> Any:
        return jnp.sum(jnp.where((starts < t) & (t < starts + brief), 1 / brief, 0))

    def slope(t: float, y: Any) -> float:
        return np.any((starts < t) & (t < starts + brief)) / brief - clearance * y[0] / (1 + y[0])

    true = marched(slope, [0], (0, 24), [*starts, *(starts + brief)])
    return _case(draw, {"c": f"dose - {clearance}*c/(1 + c)"}, [0], 24, true, define={"dose": infusion})


def orbit(draw: Draw) -> Case:
    """Kepler's problem, from the far end of an ellipse."""
    eccentricity, end = draw.between(0.1, 0.95), draw.between(5, 20)
    start = [1 + eccentricity, 0, 0, round(np.sqrt((1 - eccentricity) / (1 + eccentricity)), 4)]
    true = marched(lambda t, y: [*y[2:], *(-y[:2] / np.hypot(*y[:2]) ** 3)], start, (0, end))
    return _case(
        draw, {"x": "u", "y": "v", "u": "-x/r^3", "v": "-y/r^3"}, start, end, true, define={"r": "sqrt(x^2 + y^2)"}
    )


FAMILIES = [
    *(decay_chain, robertson, second_wave, predator_prey, regrowth, ignition, latent_heat, kicked_oscillator),
    *(van_der_pol, enzyme, rectifier, logged_ambient, dosing_function, orbit),
]
