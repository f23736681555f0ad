"""Units: conversion to SI, the check of dimensions, and the units of results. Also tensors."""

import math
import subprocess
import sys

import numpy as np
import pytest

import colloca
from colloca import InputError, Problem
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate
from colloca.language.typeset import typeset
from colloca.language.units import read_unit


def beam(**keys):
    given = dict(
        unknowns="w",
        equations="E*I*w_xxxx = -q",
        conditions=["w = 0 on boundary", "w_x = 0 on boundary"],
        domain={"x": [0, "L"]},
        define={"L": "6000[mm]", "E": "210[GPa]", "I": "800[cm^4]", "q": "5[kN/m]"},
    )
    return Problem(**(given | keys))


def slab(*conditions, define=None, **keys):
    given = dict(
        unknowns="T",
        equations="rho_c*T_t = k*laplace(T)",
        conditions=["T = T0 at t = 0", *(conditions or ["T = -5[degC] on boundary"])],
        domain={"t": [0, "10[min]"], "x": [0, "20[cm]"]},
        define={"k": "45[W/(m*degC)]", "rho_c": "3.6[MJ/(m^3*K)]", "T0": "20[°C]"} | (define or {}),
    )
    return Problem(**(given | keys))


@pytest.mark.parametrize(
    ("text", "size", "name"),
    [
        ("kN/m^2", 1e3, "Pa"),
        ("N/mm²", 1e6, "Pa"),
        ("W m-2 K-1", 1, "W/(m^2*K)"),
        ("W·m⁻¹·K⁻¹", 1, "W/(m*K)"),
        ("kJ/kg/degC", 1e3, "J/(kg*K)"),
        ("g/cm3", 1e3, "kg/m^3"),
        ("mPa.s", 1e-3, "Pa*s"),
        ("1/h", 1 / 3600, "1/s"),
        ("ft/s**2", 0.3048, "m/s^2"),
        ("MPa*m^(1/2)", 1e6, "Pa*m^0.5"),
        ("mol/L", 1e3, "mol/m^3"),
        ("µm", 1e-6, "m"),
        ("kV/cm", 1e5, "V/m"),
        ("%", 0.01, "1"),
        ("°", math.pi / 180, "1"),
    ],
)
def test_units_have_their_size_and_their_si_name(text, size, name):
    unit = read_unit(text)
    assert unit.to_si(1) == pytest.approx(size, rel=1e-11)
    assert str(unit.dimension) == name
    assert read_unit(name).dimension == unit.dimension


@pytest.mark.parametrize(
    "text",
    [
        "m^9^9^9",
        "m**999999",
        "m^(1/0)",
        "((((Ym^12)^12)^12)^12)",
        "__import__('os')",
        "W/m K",
        "dB",
        "kdegC",
        "m" * 500,
    ],
)
def test_bad_units_are_refused(text):
    with pytest.raises(InputError, match="unit"):
        read_unit(text)


def test_a_beam_in_the_units_of_its_drawing():
    solution = colloca.solve(beam(), tol=1e-6)
    sag = -5e3 * 6**4 / (384 * 210e9 * 8e-6)
    assert solution.status == "converged"
    assert solution("w", x=3) == pytest.approx(sag, rel=1e-5)
    assert solution("value(w, x = 300[cm]) in mm", x=0) == pytest.approx(1e3 * sag, rel=1e-5)


def test_results_have_units():
    problem = beam(outputs={"sag": "value(w, x = L/2) in mm", "twice": "2*sag"})
    texts = ["x", "w", "w_x", "E*w_x", "integral(q)", "sag", "twice", "error(twice)", "nonsense", "w + E"]
    assert list(map(problem.unit_of, texts)) == ["m", "m", None, "Pa", "N", "mm", "m", "m", None, None]
    assert problem.outputs["sag"] == 500.0 * problem.outputs["twice"] == problem.expression("sag")
    assert [problem.labelled("w"), problem.labelled("w in mm")] == ["w (m)", "w (mm)"]
    assert problem.to_si("x", np.array([250.0]), "cm") == 2.5
    with pytest.raises(InputError, match="'w' is in m, but 'kPa' is in Pa"):
        problem.expression("w in kPa")


@pytest.mark.parametrize(
    ("text", "kelvin"),
    [("T0", 293.15), ("-40[degF]", 233.15), ("T0 - 5[degC]", 15), ("T0 + 5[K]", 298.15), ("300[K] in degC", 26.85)],
)
def test_temperatures(text, kelvin):
    assert float(slab().expression(text)) == pytest.approx(kelvin, rel=1e-12)


def test_convection_and_radiation_take_celsius():
    define = {"h": "10[W/(m^2*K)]", "sigma": "5.67e-8[W/(m^2*K^4)]"}
    problem = slab("-k*dn(T) = h*(T - T0) + 0.8*sigma*(T^4 - T0^4) on boundary", define=define)
    assert problem.unit_of("integral(k*dn(T), boundary)") == "W/m^2"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"equations": "T_t = k*T_xx"}, r"equation 1: .*'T_t' is in K/s, but 'k\*T_xx' is in W/m\^3"),
        ({"conditions": ["T = T0 at t = 0", "T = 100 on boundary"]}, r"'100' has no unit. .* 1\[K\]"),
        ({"conditions": ["T = T0 at t = 0", "T = T0 at x = 0.1[s]"]}, r"'x' is in m, but '0.1\[s\]' is in s"),
        ({"domain": {"t": [0, 1], "x": [0.1, "20[cm]"]}}, "the range of 'x'.*'0.1' has no unit"),
        ({"define": {"f": "sin(x)"}}, "definition 'f'.*argument of sin"),
        ({"define": {"f": "where(T > 50, 1, 0)"}}, "'50' has no unit"),
        ({"define": {"f": "T0 + 5[degC]"}}, "ambiguous"),
        ({"define": {"swing": "5[degC]", "f": "T0 + swing*sin(t/1[s])"}}, "'swing' is a temperature"),
        ({"conditions": ["T = T0 at t = 0", "T = T0 - 5[degC] on boundary"]}, "a difference of temperatures"),
        ({"define": {"T0": 20}}, "'T0': this is a temperature with no unit"),
        ({"define": {"f": "-300[degC]"}}, "absolute zero"),
        ({"define": {"f": "3[furlongz]"}}, "not a known unit"),
        ({"define": {"f": "3 mm"}}, "units in brackets"),
        ({"define": {"f": "3 in mm"}}, "unit of a result"),
        ({"guess": {"T": "1[m]"}}, "guess.*'T' is in K"),
        ({"shapes": {"a": "disk([0, 0], 3[s])"}}, "sizes are lengths"),
    ],
)
def test_faults_name_the_terms(keys, message):
    with pytest.raises(InputError, match=message):
        slab(**keys)


def test_a_problem_in_plain_si_may_ask_for_a_unit():
    problem = beam(define={"L": 6, "E": 210e9, "I": 8e-6, "q": 5000}, outputs={"sag": "value(w, x = 3) in mm"})
    assert [problem.unit_of("sag"), problem.unit_of("w")] == ["mm", None]


def test_a_bare_constant_takes_whatever_unit_fits():
    problem = slab(define={"k": 45})
    assert problem.unit_of("k") == "W/(m*K)"


def test_other_values_keep_their_units():
    assert float(beam().with_definitions({"L": "20[ft]"}).box.high[0]) == pytest.approx(6.096)
    assert beam().with_definitions({"L": 2, "E": "1e9", "I": 1, "q": 1}).unit_of("w") == "m"
    with pytest.raises(InputError, match="clash"):
        slab().with_definitions({"k": "45[W]"})
    with pytest.raises(InputError, match="ambiguous"):
        slab().with_definitions({"T0": 30})


def test_noise_in_celsius_is_a_difference():
    data = [{"values": {"t": [60.0], "T": [290.0]}, "at": {"x": "5[cm]"}, "sigma": "0.1[degC]"}]
    (readings,) = slab(data=data).readings
    assert readings.sigma == pytest.approx(0.1)
    assert readings.points.tolist() == [[60, 0.05]]


def test_headings_are_converted_and_checked(tmp_path):
    log = tmp_path / "log.csv"
    keys = dict(define={"wall": {"table": str(log)}})
    log.write_text("t (min),wall (°C)\n0,20\n10,40\n", encoding="utf-8")
    wall = slab("T = wall on boundary", **keys).expression("wall")
    assert evaluate(wall, {Coordinate: np.array([[300.0], [0.0]])}) == pytest.approx(303.15)
    log.write_text("t (min),wall (C)\n0,20\n10,40\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"heading 'wall \(C\)'.*'wall' is in K"):
        slab("T = wall on boundary", **keys)


def test_a_stress_is_one_line():
    define = {
        "lam": "120[GPa]",
        "mu": "80[GPa]",
        "strain": "(grad([u, v]) + transpose(grad([u, v])))/2",
        "stress": "lam*trace(strain)*eye + 2*mu*strain",
    }
    problem = Problem(
        unknowns=["u", "v"],
        equations="div(stress) = 0",
        conditions=["[u, v] = 0 at x = 0", "dot(stress, normal) = [1[MPa], 0] elsewhere"],
        domain={"shape": "rectangle([0, 0], [30[mm], 10[mm]]) - disk([15[mm], 5[mm]], 2[mm])"},
        define=define,
    )
    for text, expected in [("stress[1][1]", "lam*(u_x + v_y) + 2*mu*u_x"), ("stress[2][1]", "mu*(u_y + v_x)")]:
        assert (problem.expression(text) - problem.expression(expected)).expand() == 0
    assert problem.box.high == pytest.approx((0.03, 0.01))
    assert [problem.unit_of(text) for text in ("v", "stress[1][2]", "integral(1)")] == ["m", "Pa", "m^2"]
    with pytest.raises(InputError, match="needs a matrix"):
        problem.expression("trace(grad(u))")


def test_typesetting():
    assert "<mtext>W/(m²·°C)</mtext>" in typeset("10[W/(m^2*degC)] in kW", "expression")
    assert "<mn>2.1</mn><mo>×</mo><msup><mn>10</mn><mn>11</mn>" in typeset("210000000000.0", "expression")


def test_pint_is_not_imported_without_units():
    script = (
        "import sys, colloca; colloca.Problem(unknowns='u', equations='u_t = v1[2]', conditions='u = 0 at t = 0', "
        "domain={'t': [0, 1]}, define={'v1': [1, 2]}, title='2 [mm]').labelled('u'); sys.exit('pint' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
