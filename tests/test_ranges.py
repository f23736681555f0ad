"""Ranges that are unbounded or that move, against closed forms."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import erf
from typer.testing import CliRunner

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.cli.main import app
from colloca.examples import catalogue
from colloca.language.maps import Unbounded

INF = math.inf


def solved(problem, tol=1e-5):
    solution = colloca.solve(problem, tol=tol)
    assert solution.status == "converged"
    return solution


def line(equation, conditions, ends=(0, INF), **keys):
    return Problem(unknowns="u", equations=equation, conditions=conditions, domain={"x": ends}, **keys)


def charged_ball(**keys):
    return Problem(
        unknowns="V",
        equations="laplace(V) = -where(r < R, 3/R^2, 0)",
        conditions=["V_r = 0 at r = 0", "V = 0 at r = inf"],
        domain={"r": [0, "inf"]},
        coordinates="spherical",
        define={"R": 1e-3},
        **keys,
    )


@pytest.mark.parametrize("ends", [(2, INF), (-INF, 2), (-INF, INF)])
def test_the_map_has_its_inverse(ends):
    unbounded = Unbounded(0, *ends, scale=3.0)
    places = np.linspace(*unbounded.ends, 9)
    assert unbounded.to_box(unbounded.to_physical(places)) == pytest.approx(places, abs=1e-11)
    assert tuple(unbounded.to_physical(np.array(unbounded.ends))) == ends


def test_a_charged_ball_in_open_space():
    solution = solved(charged_ball(outputs={"flux": "value(r^2*V_r, r = 5*R)"}))
    assert solution(r=[0, 5e-4, 2e-3, 1, INF]) == pytest.approx([1.5, 1.375, 0.5, 1e-3, 0], abs=3e-5)
    assert solution.outputs["flux"].value == pytest.approx(-1e-3, rel=2e-5)


def test_a_radius_that_starts_above_zero_has_a_boundary_there():
    given = dict(unknowns="V", equations="laplace(V) = 0", domain={"r": [2, INF]}, coordinates="spherical")
    solution = solved(Problem(**given, conditions=["V = 0 at r = inf", "dn(V) = 1 elsewhere"]))
    assert solution(r=[2, 8]) == pytest.approx([2, 0.5], rel=1e-4)
    with pytest.raises(InputError, match=r"r = 1\) is outside the domain \(r from 2 to inf"):
        solution(r=1)


def test_a_slope_at_infinity_holds_of_itself():
    problem = line("u_xx = 400*(u - 20)", ["u = 100 at x = 0", "u_x = 0 at x = -inf"], (-INF, 0))
    x = np.array([-1, -0.1, -0.01])
    assert solved(problem)(x=x) == pytest.approx(20 + 80 * np.exp(20 * x), abs=2e-3)


def test_a_density_is_normalised_over_the_whole_line():
    solution = solved(line("u_xx + diff(x*u, x) = 0", ["u = 0 on boundary", "integral(u) = 1"], (-INF, INF)), 1e-4)
    x = np.linspace(-6, 6, 13)
    assert solution(x=x) == pytest.approx(np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi), abs=1e-4)


def test_hydrogen():
    solution = solved(Problem.load(catalogue()["hydrogen"]), 1e-4)
    assert solution.report["inferred"]["E"]["value"] == pytest.approx(-0.5, rel=1e-4)
    assert solution.outputs["mean_radius"].value == pytest.approx(1.5, rel=2e-4)


def test_a_point_load_on_the_whole_line():
    x = np.array([-3, 0, 0.9, 1.1, 5])
    solution = solved(line("u - u_xx = delta(2*x - 2)", "u = 0 on boundary", (-INF, INF)))
    assert solution(x=x) == pytest.approx(np.exp(-np.abs(x - 1)) / 4, abs=1e-5)


def test_a_value_that_is_needed_at_infinity_is_missed():
    given = dict(unknowns="V", equations="laplace(V) = 0", domain={"r": [1, INF]}, coordinates="spherical")
    solution = attempt(Problem(**given, conditions="V = 1 at r = 1"), tol=1e-4)
    assert [each.kind for each in solution.diagnosis] == ["not-unique"]


def test_readings_along_an_unbounded_range():
    x = np.array([0.5, 1, 3])
    data = [{"values": {"x": x, "u": np.exp(-2 * x)}, "sigma": 0}]
    problem = line("u_xx = k*u", ["u = 1 at x = 0", "u = 0 at x = inf"], infer={"k": {"guess": 1, "min": 0}}, data=data)
    assert solved(problem, 1e-4).report["inferred"]["k"]["value"] == pytest.approx(4, rel=1e-3)


def test_the_scale_follows_the_problem_and_is_kept_with_it():
    problem = charged_ball()
    scale = problem.scope.maps[0].scale
    assert 1e-3 < scale < 1e-2
    assert problem.with_definitions({"R": 1e3}).scope.maps[0].scale == pytest.approx(1e6 * scale)
    assert float(problem.statement.scale["r"]) == scale
    assert charged_ball(scale={"r": "2*R"}).with_definitions({"R": 1}).scope.maps[0].scale == 2


def test_melting_follows_neumanns_solution(tmp_path):
    stefan, diffusivity = 4200 * 10 / 334e3, 0.6 / (1000 * 4200)
    root = brentq(lambda lam: math.sqrt(math.pi) * lam * math.exp(lam**2) * erf(lam) - stefan, 0.01, 1)
    t = np.array([900.0, 3600.0, 7200.0])
    front = 2 * root * np.sqrt(diffusivity * t)
    solution = solved(Problem.load(catalogue()["melting"]))
    assert solution("s", t=t, x=0) == pytest.approx(front, rel=1e-4)
    assert solution("T in degC", t=t, x=front / 2) == pytest.approx(10 - 10 * erf(root / 2) / erf(root), abs=1e-3)
    assert solution("T", t=t, x=front) == pytest.approx(273.15, abs=1e-3)
    with pytest.raises(InputError, match="outside the domain"):
        solution("T", t=900, x=front[1])

    solution.save(tmp_path / "run")
    (tmp_path / "points.csv").write_text(f"t,x\n3600,{front[1] / 2}\n")
    arguments = ["eval", str(tmp_path / "run"), "--points", str(tmp_path / "points.csv"), "--expr", "T_t"]
    warming = 10 / erf(root) * root / 2 * math.exp(-(root**2) / 4) / math.sqrt(math.pi) / 3600
    assert float(CliRunner().invoke(app, arguments).stdout.split(",")[-1]) == pytest.approx(warming, rel=1e-3)


def test_exports_are_in_physical_coordinates():
    conditions = ["u = x + t on boundary", "u = x at t = 0"]
    domain = {"t": [0, 1], "x": [0, "1 + t"]}
    grid = solved(Problem(unknowns="u", equations="u_t = u_xx + 1", conditions=conditions, domain=domain)).to_xarray()
    assert float(grid.x.max()) == pytest.approx(2)
    assert float(abs(grid.u - grid.x - grid.t).max()) < 1e-4


def test_both_ends_move_as_prescribed():
    conditions = ["u = exp(-t)*sin(x) on boundary", "u = sin(x) at t = 0"]
    domain = {"t": [0, 1], "x": ["-t", "1 + t^2"]}
    solution = solved(Problem(unknowns="u", equations="u_t = u_xx", conditions=conditions, domain=domain))
    x = np.array([-0.9, 0.3, 1.9])
    assert solution(t=1, x=x) == pytest.approx(np.sin(x) / math.e, abs=2e-5)
    assert solution("value(u, t = 1, x = 1 + t^2)", t=0, x=0) == pytest.approx(math.sin(2) / math.e, abs=2e-5)
    assert solution("integral(1, t, x)", t=0, x=0) == pytest.approx(1 + 1 / 2 + 1 / 3)
    assert solution("integral(u)", t=1, x=0) == pytest.approx((math.cos(1) - math.cos(2)) / math.e, rel=1e-4)


def test_time_ends_at_a_landing():
    conditions = ["y = 10 at t = 0", "y_t = 0 at t = 0", "y = 0 at t = landing"]
    keys = dict(domain={"t": [0, "landing"]}, infer={"landing": {"guess": 1}})
    solution = solved(Problem(unknowns="y", equations="y_tt = -9.81", conditions=conditions, **keys))
    assert solution.report["inferred"]["landing"]["value"] == pytest.approx(math.sqrt(20 / 9.81), rel=1e-5)


def test_a_range_that_shrinks_to_nothing_fails():
    problem = Problem(
        unknowns={"u": ["t", "x"], "s": ["t"]},
        equations=["u_t = u_xx", "s_t = -1"],
        conditions=["u = 1 on boundary", "u = 1 at t = 0", "s = 1.5 at t = 0"],
        domain={"t": [0, 2], "x": [0, "s"]},
    )
    assert attempt(problem, tol=1e-4).status == "failed"


def test_a_range_ends_at_an_inferred_constant():
    conditions = ["u = 4 at x = 0", "u = 0 at x = L", "u_x = 0 at x = L"]
    solution = solved(line("u_xx = 2", conditions, (0, "L"), infer={"L": {"guess": 1}}))
    assert solution.report["inferred"]["L"]["value"] == pytest.approx(2, rel=1e-5)
    assert solution(x=1.5) == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize(
    ("equation", "condition", "message"),
    [
        ("u_xx = u", "u_x = 1 at x = inf", "grow without bound"),
        ("u_xx = u", "u = x at x = inf", "grow without bound"),
        ("u_xx = u", "u = 0 at x = -1", "outside the range"),
        ("u_xx = u", "periodic in x", "cannot be periodic"),
        ("u_xx = u", "integral(u - 1) = 0", "this is infinite"),
        ("u_xx = exp(x)*u", "u = 0 at x = inf", "grows exponentially"),
        ("u_xx = inf", "u = 0 at x = inf", "infinity is no number"),
        ("u_xx = u", "u = 0 at infinity", "outside of a shape"),
        ("u_xx = value(u, x = x - 1)", "u = 0 at x = inf", "delays"),
        ("u_x = integral(value(u, x = s), s = [0, x])", "u = 0 at x = inf", "their own limits"),
        ("diff(u, x, 0.5) = u", "u = 0 at x = inf", "fractional"),
        ("u_xx = u", "jump(u) = 1 at x = 1", "jump is not supported"),
    ],
)
def test_what_does_not_apply_is_refused(equation, condition, message):
    with pytest.raises(InputError, match=message):
        line(equation, ["u = 1 at x = 0", condition])


def test_an_integral_that_would_magnify_errors_is_refused():
    with pytest.raises(InputError, match=r"put it in \[outputs\]"):
        line("u_xx = u", ["u = 1 at x = 0", "u = 0 at x = inf"]).expression("integral(u)")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"conditions": "s = 0 at t = 0"}, "starts with a length of 0"),
        ({"domain": {"t": [0, 2], "x": [0, "1 - t"]}}, "has no length at t = 1"),
        ({"unknowns": {"u": ["x"], "s": ["t"]}}, "'u' needs time"),
        ({"conditions": "u = 0 at x = 0.5"}, "one of its ends"),
        ({"conditions": "u = 0 at t = 0 where x < 0.5"}, "after 'where'"),
        ({"outputs": {"a": "value(diff(integral(u), t), t = 1)"}}, "Leibniz"),
        ({"define": {"a": "value(u, t = 0)"}, "conditions": "u = a at t = 1"}, "need not be in it"),
        ({"equations": "u_t = diff(where(x < 0.5, 1, 2)*u_x, x)"}, "interfaces"),
        ({"domain": {"t": [0, 1], "x": [0, "u"]}}, "this one depends on x"),
        ({"domain": {"t": [0, 1], "x": ["s", "inf"]}}, "both move and be unbounded"),
        ({"domain": {"t": [0, 1], "x": [0, "where(t < 0.5, 1, 2)"]}}, "cannot jump"),
    ],
)
def test_faults_of_moving_ranges(keys, message):
    given = dict(unknowns={"u": ["t", "x"], "s": ["t"]}, equations="u_t = u_xx", domain={"t": [0, 1], "x": [0, "s"]})
    with pytest.raises(InputError, match=message):
        Problem(**given | keys)
