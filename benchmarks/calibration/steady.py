"""Boundary value problems and eigenproblems on a line, against closed forms, collocation and spectral methods."""

import dataclasses
from typing import Any

import numpy as np
from scipy.optimize import brentq

from .cases import Case, Curve, Draw, collocated, greatest, inverse, marched


def _case(draw: Draw, equation: str, conditions: list[str], true: Curve, length: float = 1, **more: Any) -> Case:
    """For one unknown u of x. `outputs` gives the text and the true value of each."""
    outputs = more.pop("outputs", {})
    name = "r" if "coordinates" in more else "x"
    places = draw.points(0, length)
    texts = {key: text for key, (text, _) in outputs.items()}
    keys = dict(unknowns=["u"], equations=[equation], conditions=conditions, domain={name: (0, length)}, outputs=texts)
    return Case(keys | more, {name: places}, {"u": true(places)}, {key: each[1] for key, each in outputs.items()})


def boundary_layer(draw: Draw) -> Case:
    peclet = draw.decades(5, 1e4)

    def true(x: Any) -> Any:
        return x - (np.exp(peclet * (x - 1)) - np.exp(-peclet)) / -np.expm1(-peclet)

    outputs = {"wall": ("value(u_x, x = 1)", 1 + peclet / np.expm1(-peclet))}
    return _case(draw, f"u_x - u_xx/{peclet} = 1", ["u = 0 on boundary"], true, outputs=outputs)


def long_fin(draw: Draw) -> Case:
    """The flux at the tip is many decades below that at the base."""
    length, decay = draw.decades(1e-3, 10), draw.between(2, 14)
    outputs = {"tip": (f"value(-u_x, x = {length})", 80 * decay / length / np.sinh(decay))}

    def true(x: Any) -> Any:
        return 293 + 80 * np.sinh(decay * (1 - x / length)) / np.sinh(decay)

    conditions = ["u = 373 at x = 0", "u = 293 elsewhere"]
    case = _case(draw, f"u_xx = ({decay}/{length})^2*(u - 293)", conditions, true, length, outputs=outputs)
    return dataclasses.replace(case, tightest=1e-5)  # the tip's rise is 1e-7 of its temperature, so rounding shows


def pellet(draw: Draw) -> Case:
    """A second-order reaction in a porous sphere."""
    rate = draw.decades(1, 3000)
    curvature = np.array([[0, 0], [0, -2.0]])
    true = collocated(lambda r, y: [y[1], rate * y[0] ** 2], lambda a, b: [a[1], b[0] - 1], [1, 0], S=curvature)
    outputs = {"uptake": (f"integral({rate}*u^2)", 4 * np.pi * true(1)[1]), "least": ("minimum(u)", true(0)[0])}
    return _case(
        draw,
        f"laplace(u) = {rate}*u^2",
        ["u = 1 at r = 1"],
        lambda r: true(r)[0],
        coordinates="spherical",
        outputs=outputs,
    )


def bratu(draw: Draw) -> Case:
    """On the lower branch, up to near its fold at 3.5138."""
    load = round(3.5138 - draw.decades(1e-2, 3), 4)
    theta = brentq(lambda theta: theta - np.sqrt(2 * load) * np.cosh(theta / 4), 0, 4.7987, xtol=1e-15)

    def true(x: Any) -> Any:
        return -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4))

    return _case(
        draw, f"u_xx + {load}*exp(u) = 0", ["u = 0 on boundary"], true, outputs={"top": ("maximum(u)", true(0.5))}
    )


def peaked_conductivity(draw: Draw) -> Case:
    """Kirchhoff's potential ∫k du is linear in x."""
    middle, width, gain = draw.between(20, 80), draw.decades(0.3, 10), draw.decades(1, 30)
    z = f"((u - {middle})/{width})"
    text, potential = draw.one_of(
        (f"1 + {gain}/(1 + {z}^2)", lambda z: z + gain * np.arctan(z)),
        (f"1 + {gain}*sech({z})^2", lambda z: z + gain * np.tanh(z)),
        (f"1 + {gain}*(1 + tanh({z}))", lambda z: z + gain * (z + np.logaddexp(z, -z))),
    )
    cold, hot = (width * potential((end - middle) / width) for end in (0, 100))

    def true(x: Any) -> Any:
        return inverse(lambda u: width * potential((u - middle) / width), cold + x * (hot - cold), 0, 100)

    outputs = {"flux": ("value(k*u_x, x = 1)", hot - cold)}
    conditions = ["u = 0 at x = 0", "u = 100 at x = 1"]
    return _case(draw, "diff(k*u_x, x) = 0", conditions, true, define={"k": text}, outputs=outputs)


def layered_wall(draw: Draw) -> Case:
    """Thermal resistances in series, one of them a thin film."""
    start, thickness, film = draw.between(0.05, 0.2), draw.decades(1e-5, 1e-2), draw.decades(1e-4, 400)
    outer, transfer = draw.decades(0.03, 2), draw.between(5, 30)
    faces = np.array([0, start, start + thickness, 0.3])
    resistance = np.cumsum([0, *(np.diff(faces) / [1.5, film, outer])])
    flux = 30 / (resistance[-1] + 1 / transfer)
    define = {"k": f"where(x < {start}, 1.5, where(x < {start} + {thickness}, {film}, {outer}))"}
    conditions = ["u = 20 at x = 0", f"-k*u_x = {transfer}*(u + 10) at x = 0.3"]
    outputs = {"flux": (f"value(-k*u_x, x = {start})", flux)}

    def true(x: Any) -> Any:
        return 20 - flux * np.interp(x, faces, resistance)

    return _case(draw, "diff(k*u_x, x) = 0", conditions, true, 0.3, define=define, outputs=outputs)


def hot_spot(draw: Draw) -> Case:
    """A narrow source, beside a weak even one or none. The oracle shoots from the left."""
    centre, width, background = draw.between(0.1, 0.9), draw.decades(1e-5, 1e-2), draw.one_of(0, 1)
    text, pulse, stops = draw.pulse("x", centre, width)
    shot = marched(lambda x, y: [y[1], -background - pulse(x) / width], [0, 0], (0, 1), stops)

    def true(x: Any) -> Any:
        return shot(x)[0] - x * shot(1.0)[0]

    outputs = {"top": ("maximum(u)", greatest(true, 0, 1, stops))}
    return _case(draw, f"-u_xx = {background} + {text}/{width}", ["u = 0 on boundary"], true, outputs=outputs)


def loaded_beam(draw: Draw) -> Case:
    """A steel cantilever with a point load."""
    length, stiffness, load = draw.between(1, 8), draw.decades(1e4, 1e8), draw.decades(1e2, 1e5)
    place = round(draw.between(0.2, 0.95) * length, 3)

    def true(x: Any) -> Any:
        near, far = np.minimum(x, place), np.maximum(x, place)
        return load * near**2 * (3 * far - near) / (6 * stiffness)

    conditions = ["u = 0 at x = 0", "u_x = 0 at x = 0", f"u_xx = 0 at x = {length}", f"u_xxx = 0 at x = {length}"]
    outputs = {"moment": (f"maximum(abs({stiffness}*u_xx))", load * place)}
    return _case(draw, f"{stiffness}*u_xxxx = {load}*delta(x - {place})", conditions, true, length, outputs=outputs)


def near_resonance(draw: Draw) -> Case:
    wavenumber = round(np.pi * draw.one_of(1, 2, 5, 12, 25) + draw.decades(1e-3, 1), 5)

    def true(x: Any) -> Any:
        return np.sin(wavenumber * x) / np.sin(wavenumber)

    outputs = {"energy": ("integral(u^2)", (0.5 - np.sin(2 * wavenumber) / (4 * wavenumber)) / np.sin(wavenumber) ** 2)}
    return _case(draw, f"u_xx + {wavenumber}^2*u = 0", ["u = 0 at x = 0", "u = 1 at x = 1"], true, outputs=outputs)


def double_layer(draw: Draw) -> Case:
    """Gouy and Chapman's solution of the Poisson-Boltzmann equation, which is exponentially steep in the unknown."""
    wall, lengths = draw.between(1, 10), draw.decades(25, 300)

    def true(x: Any) -> Any:
        return 4 * np.arctanh(np.tanh(wall / 4) * np.exp(-lengths * x))

    outputs = {"charge": (f"integral({lengths}*sinh(u))", 2 * np.sinh(wall / 2))}
    return _case(draw, f"u_xx = {lengths}^2*sinh(u)", [f"u = {wall} at x = 0", "u = 0 at x = 1"], true, outputs=outputs)


def spectrum(draw: Draw, keys: dict[str, Any], eigenvalues: Any, tightest: float = 1e-7) -> Case:
    """Some eigenvalues E nearest a guess, out of all of them in rising order."""
    count = draw.one_of(1, 1, 2, 4, 6)
    for _ in range(100):  # until the choice is clear
        guess = float(f"{np.interp(draw.one_of(0, 0, 3, 9) + draw.between(0, 1), range(20), eigenvalues[:20]):.4g}")
        distances = np.sort(np.abs(eigenvalues - guess))
        if distances[count] > 1.02 * distances[count - 1]:
            break
    nearest = np.sort(eigenvalues[np.argsort(np.abs(eigenvalues - guess))[:count]])
    infer = {"E": {"guess": guess} | ({"count": count} if count > 1 else {})}
    return Case(keys | {"unknowns": ["u"], "infer": infer}, eigenvalues=nearest, tightest=tightest)


def quantum_well(draw: Draw) -> Case:
    """The oracle is the sine collocation method, as the modes die out before the walls."""
    depth, tilt = draw.decades(2, 30), draw.between(0, 0.5)
    text, potential = draw.one_of(
        (f"{depth}*x^2 + {tilt}*x^4", lambda x: depth * x**2 + tilt * x**4),
        (f"{depth}*(x^2 - 1)^2 + {tilt}*x + 1", lambda x: depth * (x**2 - 1) ** 2 + tilt * x + 1),
        (
            f"3*x^2 + {depth}*exp(-((x - {tilt})/0.1)^2)",
            lambda x: 3 * x**2 + depth * np.exp(-(((x - tilt) / 0.1) ** 2)),
        ),
    )
    waves = np.arange(1, 500)
    sines = np.sqrt(2 / 500) * np.sin(np.pi * np.outer(waves, waves) / 500)
    matrix = sines * (np.pi * waves / 14) ** 2 @ sines + np.diag(potential(14 * waves / 500 - 7))
    keys = dict(equations=[f"-u_xx + ({text})*u = E*u"], conditions=["u = 0 on boundary", "integral(u^2) = 1"])
    return spectrum(draw, keys | {"domain": {"x": (-7, 7)}}, np.linalg.eigvalsh(matrix))


def beam_modes(draw: Draw) -> Case:
    """A cantilever's, from cos(βL) cosh(βL) = -1."""
    length, stiffness = draw.decades(1e-4, 10), draw.decades(1e-6, 1e3)
    roots = [brentq(lambda b: np.cos(b) + 1 / np.cosh(b), n * np.pi, (n + 1) * np.pi, xtol=1e-14) for n in range(30)]
    conditions = ["u = 0 at x = 0", "u_x = 0 at x = 0", f"u_xx = 0 at x = {length}", f"u_xxx = 0 at x = {length}"]
    keys = dict(equations=[f"{stiffness}*u_xxxx = E*u"], conditions=[*conditions, "integral(u^2) = 1"])
    return spectrum(draw, keys | {"domain": {"x": (0, length)}}, stiffness * (np.array(roots) / length) ** 4, 1e-6)


FAMILIES = [
    *(boundary_layer, long_fin, pellet, bratu, peaked_conductivity, layered_wall, hot_spot, loaded_beam),
    *(near_resonance, double_layer, quantum_well, beam_modes),
]
