"""Solves on shapes, across interfaces and under point loads, against closed forms."""

import numpy as np
import pytest

import colloca
from colloca import InputError
from colloca.api import attempt
from colloca.results.comparison import true_error


def solved(equation, conditions, domain, exact, tol=1e-6, **keys):
    problem = colloca.Problem(
        unknowns=["u"], equations=[equation], conditions=conditions, domain=domain, exact={"u": exact}, **keys
    )
    solution = colloca.solve(problem, tol=tol)
    assert true_error(solution) < min(tol, 3 * solution.error_estimate + 1e-9)
    return solution


def test_a_hole_and_what_lies_outside():
    conditions = ["u = 0 on hole", "dn(u) = dot(grad(g), normal) elsewhere"]
    keys = dict(define={"g": "log(100*(x^2 + y^2))"}, shapes={"hole": "disk([0, 0], 0.1)"})
    solution = solved("laplace(u) = 0", conditions, {"shape": "ellipse([0.2, 0], 1, 0.6) - hole"}, "g", **keys)
    assert solution("integral(dn(u), hole)", x=0.5, y=0) == pytest.approx(-4 * np.pi, 1e-5)
    assert solution(x=0.0707106, y=0.0707106) == pytest.approx(0, abs=1e-4)  # on the outline, but for rounding
    with pytest.raises(InputError, match=r"outside the domain \(the shape"):
        solution(x=0.05, y=0)


def test_a_reentrant_corner_right_to_its_tip():
    exact = "(x^2 + y^2)^(1/3)*cos(2/3*atan2(y - x, x + y))"
    domain = {"shape": "disk([0, 0], 1) - rectangle([-1, -1], [0, 0])"}
    outputs = {"tip": "1 + value(u, x = 0, y = 0)"}
    solution = solved("laplace(u) = 0", [f"u = {exact} on boundary"], domain, exact, 3e-4, outputs=outputs)
    assert solution.outputs["tip"].value == pytest.approx(1, abs=2 * 3e-4)


def test_the_lowest_mode_of_an_l_is_not_passed_over():
    problem = colloca.Problem(
        unknowns=["u"],
        equations=["-laplace(u) = E*u"],
        conditions=["u = 0 on boundary", "integral(u^2) = 1"],
        domain={"shape": "rectangle([-1, -1], [1, 1]) - rectangle([0, 0], [1, 1])"},
        infer={"E": {"guess": 11}},
    )
    assert colloca.solve(problem).report["inferred"]["E"]["value"] == pytest.approx(9.6397238440, 1e-5)


@pytest.mark.parametrize(("contrast", "test"), [(1e4, "inside(core)"), (1e-4, "x^2 + y^2 < 0.25")])
def test_a_round_inclusion(contrast, test):
    define = {"K": contrast, "k": f"where({test}, K, 1)", "g": "x*(1 - (K - 1)/(K + 1)/4/(x^2 + y^2))"}
    exact, domain = f"where({test}, 2*x/(K + 1), g)", {"x": (-1, 1), "y": (-1, 1)}
    solved(
        "div(k*grad(u)) = 0", ["u = g on boundary"], domain, exact, define=define, shapes={"core": "disk([0, 0], 0.5)"}
    )


def test_a_thin_coating_parts_one_material(tmp_path):
    exact = "where(x < 0.5, x, where(x < 0.501, 0.5 + 1000*(x - 0.5), x + 0.999))"
    equation = "diff(where(0.5 < x < 0.501, 0.001, 1)*u_x, x) = 0"
    solved(equation, ["u = 0 at x = 0", "u_x = 1 at x = 1"], {"x": (0, 1)}, exact).save(tmp_path)
    assert colloca.load(tmp_path)(x=[0.5, 0.501, 1]) == pytest.approx([0.5, 1.5, 1.999])


def test_two_bodies_brought_into_contact():
    exact = "m + where(x < 0, (100 - m)*erf(-x/sqrt(t + 1e-300)), (20 - m)*erf(x/sqrt(0.04*t + 1e-300)))"
    equation = "where(x < 0, 4, 1)*u_t = diff(where(x < 0, 1, 0.01)*u_x, x)"
    conditions = ["u = where(x < 0, 100, 20) at t = 0", f"u = {exact} on boundary"]
    solved(equation, conditions, {"t": (0, 1), "x": (-1, 1)}, exact, 1e-4, define={"m": 202 / 2.1})


def test_an_interface_on_the_seam_of_a_period():
    exact = "where(x < 0.5, -0.6*x, 0.6*(x - 1))"
    conditions = ["periodic in x", "u = 0 at x = 0"]
    solved("diff(where(x < 0.5, 4, 1)*(1 + u_x), x) = 0", conditions, {"x": (0, 1)}, exact)


def test_a_wavy_interface():
    define = {"s": "y - 0.5 - 0.1*sin(5*x)", "k": "where(s < 0, 10, 1)"}
    solved(
        "div(k*grad(u)) = laplace(s)", ["u = s/k on boundary"], {"x": (0, 1), "y": (0, 1)}, "s/k", 1e-4, define=define
    )


def test_a_stepped_beam_under_a_point_load():
    conditions = ["u = 0 at x = 0", "u_x = 0 at x = 0", "u_xx = 0 at x = 3", "u_xxx = 0 at x = 3"]
    exact = "where(x < 1, (x^2 - x^3/6)/2, where(x < 2, x^2 - x^3/6 - 0.75*x + 1/3, 1.25*x - 1))"
    solved("diff(where(x < 1, 2, 1)*u_xx, x, 2) = delta(x - 2)", conditions, {"x": (0, 3)}, exact)


def test_an_impulse():
    solved(
        "u_tt + u = delta(2*t - 2)",
        ["u = 0 at t = 0", "u_t = 0 at t = 0"],
        {"t": (0, 5)},
        "where(t > 1, sin(t - 1)/2, 0)",
    )


def test_pressure_jumps_with_viscosity():
    problem = colloca.Problem(
        unknowns=["u", "p"],
        equations=["diff(where(x < 0.5, 3, 1)*u_x, x) = p_x", "u_x = 1"],
        conditions=["u = 0 at x = 0", "p = 0 at x = 0"],
        domain={"x": (0, 1)},
    )
    assert colloca.solve(problem)("p", x=[0.2, 0.8]) == pytest.approx([0, -2], abs=1e-5)


def test_time_on_a_shape():
    exact, domain = "exp(-2*t)*sin(x + 1)*cos(y)", {"t": (0, 0.3), "shape": "disk([0, 0], 1)"}
    solved("u_t = laplace(u)", [f"u = {exact} at t = 0", f"u = {exact} on boundary"], domain, exact, 1e-3)


@pytest.mark.parametrize("settings", [dict(method="plain", optimizer="adam+lbfgs", steps=1500), dict(method="plain")])
def test_named_methods_respect_interfaces(settings):
    problem = colloca.Problem(
        unknowns=["u"],
        equations=["diff(where(x < 0.5, 3, 1)*u_x, x) = 0"],
        conditions=["u = x on boundary"],
        domain={"x": (0, 1)},
    )
    assert attempt(problem, tol=1e-2, **settings)(x=0.5) == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("equation", "words"),
    [("laplace(u) = delta(x - 0.5)*delta(y - 0.5)", "small disk"), ("laplace(u) = delta(x - 1)", "on its boundary")],
)
def test_loads_that_cannot_be_taken_are_refused(equation, words):
    with pytest.raises(InputError, match=words):
        colloca.Problem(unknowns=["u"], equations=[equation], domain={"x": (0, 1), "y": (0, 1)})
