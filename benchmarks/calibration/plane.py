"""Steady problems and eigenproblems in the plane, against closed forms and series."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import exp1, jn_zeros

from .cases import Case, Draw
from .steady import spectrum

TIGHTEST = 1e-5


def _inside(draw: Draw, reach: float, test: Callable[..., Any]) -> tuple[Any, Any]:
    """Even points of the part of a square around the origin where `test` holds."""
    x, y = draw.points(-reach, reach), draw.points(-reach, reach)
    return x[test(x, y)], y[test(x, y)]


def buried_pipe(draw: Draw) -> Case:
    """Conduction between eccentric circles: a source and its image, at the points that are inverse in both."""
    radius = draw.decades(0.02, 0.5)
    offset = round((1 - radius) * draw.between(0.1, 0.9), 4)
    middle = (1 + offset**2 - radius**2) / (2 * offset)
    source = middle - np.sqrt(middle**2 - 1)

    def potential(z: Any) -> Any:
        return np.log(np.abs((1 - source * z) / (z - source)))

    x, y = _inside(draw, 1, lambda x, y: (np.hypot(x, y) < 1) & (np.hypot(x - offset, y) > radius))
    keys = dict(
        unknowns=["T"],
        equations=["laplace(T) = 0"],
        conditions=["T = 350 on pipe", "T = 280 on casing"],
        domain={"shape": "casing - pipe"},
        shapes={"casing": "disk([0, 0], 1)", "pipe": f"disk([{offset}, 0], {radius})"},
        outputs={"loss": "integral(dn(T), pipe)"},
    )
    strength = 70 / potential(offset + radius)
    fields = {"T": 280 + strength * potential(x + 1j * y)}
    return Case(keys, {"x": x, "y": y}, fields, {"loss": 2 * np.pi * strength}, tightest=TIGHTEST)


def twisted_bar(draw: Draw) -> Case:
    """Prandtl's stress function on a rectangle, by its Fourier series."""
    height = draw.decades(1e-3, 1)
    width = float(f"{height * draw.decades(1, 12):.3g}")
    x, y = draw.points(-width, width), draw.points(-height, height)
    odd = np.arange(1, 2000, 2)[:, None]
    waves = odd * np.pi / (2 * height)
    fading = (np.exp(waves * (x - width)) + np.exp(-waves * (x + width))) / (1 + np.exp(-2 * waves * width))
    series = np.sum((-1) ** (odd // 2) / odd**3 * fading * np.cos(waves * y), axis=0)
    torque = 16 * height**3 * width / 3 - 1024 * height**4 / np.pi**5 * np.sum(np.tanh(waves * width) / odd**5)
    shear = 2 * height - 16 * height / np.pi**2 * np.sum(1 / odd**2 / np.cosh((waves * width).clip(max=300)))
    keys = dict(
        unknowns=["phi"],
        equations=["laplace(phi) = -2"],
        conditions=["phi = 0 on boundary"],
        domain={"x": (-width, width), "y": (-height, height)},
        outputs={"torque": "2*integral(phi)", "shear": "maximum(sqrt(phi_x^2 + phi_y^2))"},
    )
    fields = {"phi": height**2 - y**2 - 32 * height**2 / np.pi**3 * series}
    return Case(keys, {"x": x, "y": y}, fields, {"torque": torque, "shear": shear}, tightest=TIGHTEST)


def notched_disk(draw: Draw) -> Case:
    """A re-entrant corner, where the solution goes as r^(π/angle)."""
    slope = draw.between(0.2, 3)
    half = np.pi - np.arctan(slope)
    power = np.pi / (2 * half)
    x, y = _inside(draw, 1, lambda x, y: (np.hypot(x, y) < 1) & (np.abs(np.arctan2(y, x)) < half))
    keys = dict(
        unknowns=["u"],
        equations=["laplace(u) = 0"],
        conditions=[f"u = cos({power}*atan2(y, x)) on rim", "u = 0 on notch"],
        domain={"shape": "rim - notch"},
        shapes={"rim": "disk([0, 0], 1)", "notch": f"polygon([[0, 0], [-2, 2*{slope}], [-2, -2*{slope}]])"},
        outputs={"energy": "integral(dot(grad(u), grad(u)))"},
    )
    fields = {"u": ((x + 1j * y) ** power).real}
    return Case(keys, {"x": x, "y": y}, fields, {"energy": np.pi / 2}, tightest=1e-4)


def laser_spot(draw: Draw) -> Case:
    """A narrow Gaussian source in a disk: that of the free plane, less its image."""
    centre, width = draw.between(0.1, 0.6), draw.decades(1e-3, 0.08)
    x, y = _inside(draw, 1, lambda x, y: np.hypot(x, y) < 1)
    z = x + 1j * y
    core = exp1(np.abs(z - centre) ** 2 / width**2) / 2
    true = (np.log(np.abs((1 - centre * z) / (z - centre))) - core) / 2
    keys = dict(
        unknowns=["T"],
        equations=[f"-laplace(T) = exp(-((x - {centre})^2 + y^2)/{width}^2)/{width}^2"],
        conditions=["T = 0 on boundary"],
        domain={"shape": "plate"},
        shapes={"plate": "disk([0, 0], 1)"},
        outputs={"spot": f"value(T, x = {centre}, y = 0)"},
    )
    spot = (np.log((1 - centre**2) / width) + np.euler_gamma / 2) / 2
    return Case(keys, {"x": x, "y": y}, {"T": true}, {"spot": spot}, tightest=TIGHTEST)


def inclusion(draw: Draw) -> Case:
    """A round core of another conductivity, in a disk whose rim is held at u = x."""
    radius, contrast = draw.decades(0.03, 0.7), draw.decades(1e-3, 1e3)
    dipole = radius**2 * (1 - contrast) / (1 + contrast)
    x, y = _inside(draw, 1, lambda x, y: np.hypot(x, y) < 1)
    keys = dict(
        unknowns=["u"],
        equations=[f"div(where(inside(core), {contrast}, 1)*grad(u)) = 0"],
        conditions=["u = x on boundary"],
        domain={"shape": "plate"},
        shapes={"plate": "disk([0, 0], 1)", "core": f"disk([0, 0], {radius})"},
        outputs={"field": "value(u_x, x = 0, y = 0)"},
    )
    true = x * (1 + dipole / np.maximum(x**2 + y**2, radius**2)) / (1 + dipole)
    return Case(keys, {"x": x, "y": y}, {"u": true}, {"field": 2 / (1 + contrast) / (1 + dipole)}, tightest=TIGHTEST)


def pressed_pipe(draw: Draw) -> Case:
    """Lamé's thick pipe under pressure, as a quarter in plane stress."""
    bore, pressure, modulus, poisson = draw.between(0.02, 0.09), draw.decades(1e5, 1e8), 2e11, draw.between(0.2, 0.45)
    x, y = np.abs(_inside(draw, 0.1, lambda x, y: (np.hypot(x, y) > bore) & (np.hypot(x, y) < 0.1)))
    mean = pressure * bore**2 / (0.01 - bore**2)
    stretch = mean / modulus * (1 - poisson + (1 + poisson) * 0.01 / (x**2 + y**2))
    stiffness = f"{modulus}/(1 - {poisson}^2)"
    keys = dict(
        unknowns=["u", "v"],
        equations=["div(stress) = 0"],
        conditions=[
            *("u = 0 at x = 0", "sxy = 0 at x = 0", "v = 0 at y = 0", "sxy = 0 at y = 0"),
            *(f"dot(stress, normal) = -{pressure}*normal on bore", "dot(stress, normal) = 0 on outer"),
        ],
        domain={"shape": "(outer - bore) & quadrant"},
        shapes={"outer": "disk([0, 0], 0.1)", "bore": f"disk([0, 0], {bore})", "quadrant": "rectangle([0, 0], [1, 1])"},
        define={
            "sxx": f"{stiffness}*(u_x + {poisson}*v_y)",
            "syy": f"{stiffness}*(v_y + {poisson}*u_x)",
            "sxy": f"{stiffness}*(1 - {poisson})/2*(u_y + v_x)",
            "stress": "[[sxx, sxy], [sxy, syy]]",
        },
        outputs={"hoop": "maximum(syy)"},
    )
    fields = {"u": stretch * x, "v": stretch * y}
    return Case(keys, {"x": x, "y": y}, fields, {"hoop": mean * (1 + 0.01 / bore**2)}, tightest=1e-4)


def drum(draw: Draw) -> Case:
    """A round or a rectangular one. Round and square drums have pairs of equal eigenvalues."""
    keys = dict(equations=["-laplace(u) = E*u"], conditions=["u = 0 on boundary", "integral(u^2) = 1"])
    size = draw.decades(0.01, 10)
    if draw.one_of(True, False):
        zeros = np.array([jn_zeros(abs(order), 6) for order in range(-12, 13)])
        shape = {"domain": {"shape": "skin"}, "shapes": {"skin": f"disk([0, 0], {size})"}}
        return spectrum(draw, keys | shape, np.sort(zeros.ravel() / size) ** 2, TIGHTEST)
    other = size * draw.one_of(1, 1.01, 1.7)
    waves = np.pi * np.arange(1, 15)
    eigenvalues = np.sort(np.add.outer((waves / size) ** 2, (waves / other) ** 2).ravel())
    return spectrum(draw, keys | {"domain": {"x": (0, size), "y": (0, other)}}, eigenvalues, TIGHTEST)


FAMILIES = [buried_pipe, twisted_bar, notched_disk, laser_spot, inclusion, pressed_pipe, drum]
