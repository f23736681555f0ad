"""Integrals, extremes and error bars, on fields given by formulas so that every answer is known."""

import dataclasses
from math import erf, exp, pi, sqrt

import numpy as np
import pytest

import colloca
from colloca.assess.outputs import assess_outputs, localised, reported, values
from colloca.language.calculus import diff
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Extreme, find
from colloca.problem.patches import leaves
from colloca.problem.regions import anchor_of
from colloca.results.solution import Solution
from colloca.training.history import History

LINE = {"domain": {"x": (0, 30)}}
SQUARE = {"domain": {"x": (0, 1), "y": (0, 1)}, "shapes": {"spot": "disk([0.31, 0.67], 0.002)"}}
ROUND = {"domain": {"r": (0, 1)}, "coordinates": "polar"}
STRIP = {"domain": {"t": (0, 2), "x": (0, 1)}}
RING = {
    "domain": {"shape": "(outer - bore) & quadrant"},
    "shapes": {"outer": "disk([0, 0], 2)", "bore": "disk([0, 0], 1)", "quadrant": "rectangle([0, 0], [3, 3])"},
}
DISK = {"domain": {"shape": "rim"}, "shapes": {"rim": "disk([0, 0], 1)"}}
ELL = {
    "domain": {"shape": "plate - notch"},
    "shapes": {"plate": "rectangle([-1, -1], [1, 1])", "notch": "rectangle([-1, -1], [0, 0])"},
}
SHELL = {
    "domain": {"shape": "shell - core"},
    "shapes": {"shell": "ball([0, 0, 0], 1)", "core": "ball([0, 0, 0], 0.4)"},
}


def problem_on(place, **keys):
    return colloca.Problem(unknowns=["u"], equations=["u = 0"], conditions=[], **place, **keys)


class Exact:
    """A field given by a formula. It has no values outside the domain."""

    modes = None

    def __init__(self, problem, text):
        self.problem = problem
        self.formula = problem.expression(text)

    def jets(self, points, plan):
        jets = np.empty((len(plan), len(points), 1))
        for row, orders in enumerate(plan):
            formula = self.formula
            for axis in np.repeat(np.arange(len(orders)), orders):
                formula = diff(formula, int(axis), piecewise=True)
            jets[row, :, 0] = evaluate(formula, leaves(points))
        return np.where(self.problem.domain.contains(points)[:, None], jets, np.nan)


class Graded(Exact):
    """With cells that halve towards the origin, in the three quadrants of an L."""

    axes = (0, 1)
    breaks = None

    def boxes(self, time=None):
        sizes = 0.5 ** np.arange(1, 25)
        corners = [(size * np.array(at), size) for size in sizes for at in ((1, 0), (0, 1), (1, 1))]
        corners.append((np.zeros(2), sizes[-1]))
        ends = [
            np.sort([low, low + size] * np.array(signs), axis=0)
            for signs in ((1, 1), (-1, 1), (1, -1))
            for low, size in corners
        ]
        return tuple(np.swapaxes(ends, 0, 1))


CASES = [
    (LINE, "exp(-x/10)", "integral(where(3 < x < 3.03, u, 0), x)", 10 * (exp(-0.3) - exp(-0.303))),
    (LINE, "1", "integral(u*exp(-((x - 3)/3e-5)^2), x)", 3e-5 * sqrt(pi)),
    (LINE, "x^2", "integral(where(abs(u - 100) < 0.01, 1, 0), x)", sqrt(100.01) - sqrt(99.99)),
    (LINE, "sin(pi*x)", "integral(abs(u), x)", 60 / pi),
    (LINE, "1", "integral(u/sqrt(x), x)", 2 * sqrt(30)),
    (LINE, "1e4 + exp(-x)*sqrt(x)", "integral(u, x) - 3e5", sqrt(pi) / 2),
    (LINE, "x", "integral((u - integral(u, x)/30)^2, x)", 2250),
    (LINE, "x*exp(-x)", "maximum(u) - minimum(u_x)", exp(-1) + exp(-2)),
    (LINE, "x/30", "maximum(u + 2*exp(-((x - 7)/1e-6)^2))", 2 + 7 / 30),
    (LINE, "x", "maximum(where(x < 7, u, 0))", 7),
    (LINE, "sin(20*x)", "maximum(u*(1 + 1e-4*x))", 1 + 1e-4 * 190.5 * pi / 20),
    (ROUND, "sin(r) + 1e-12", "value(u/r, r = 0) + maximum(u/r)", 2),
    (SQUARE, "1", "integral(u*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-8))", 1e-8 * pi),
    (SQUARE, "y", "integral(u*exp(-(x - 0.3)^2/1e-10))", 0.5e-5 * sqrt(pi)),
    (SQUARE, "x", "integral(where(inside(spot), u, 0))", 0.31 * pi * 0.002**2),
    (SQUARE, "x", "integral(where((x - 0.3)^2 + (y - 0.6)^2 < 1e-6, u, 0))", 0.3e-6 * pi),
    (SQUARE, "x + y^2", "integral(abs(u - 1))", 11 / 30),
    (SQUARE, "x^2 + y", "integral(dn(u), boundary)", 2),
    (SQUARE, "x*y*(1 - y)", "maximum(u) + maximum(-dn(u), boundary)", 1.25),
    (SQUARE, "x + y", "maximum(u + 1.5*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-10))", 2.4),
    (SQUARE, "x", "maximum(where(inside(spot), 1 + u, u))", 1.312),
    (STRIP, "t*x", "integral(where(x < t, u, 0), t, x)", 7 / 8),
    (STRIP, "x", "integral(t*integral(u*exp(-((t - 1)/1e-4)^2), x), t)", 0.5e-4 * sqrt(pi)),
    (STRIP, "sin(t)*x", "maximum(integral(u, x))", 0.5),
    (RING, "x*y", "integral(u)", 15 / 8),
    (RING, "log(x^2 + y^2)", "integral(dn(u), bore)", -pi),
    (RING, "x^2", "integral(dn(u), boundary)", 1.5 * pi),
    (RING, "x^2 + y", "value(u, x = 1, y = 0) + value(u, x = 0, y = 2)", 3),
    (RING, "x + 2*y", "maximum(u) + minimum(u) + maximum(u, bore)", 3 * sqrt(5) + 1),
    (DISK, "1", "integral(u, rim)", 2 * pi),
    (DISK, "1", "integral(u*exp(-(x^2 + y^2)/1e-6) + where(x > 0.6, u, 0))", 1e-6 * pi + np.arccos(0.6) - 0.48),
    (ELL, "x^2", "integral(1, boundary) + integral(dn(u), boundary)", 14),
    (SHELL, "1/sqrt(x^2 + y^2 + z^2)", "integral(dn(u), core)", 4 * pi),
    (
        SHELL,
        "exp(-(x^2 + y^2 + z^2))",
        "integral(u)",
        pi**1.5 * (erf(1) - erf(0.4)) - 2 * pi * (exp(-1) - 0.4 * exp(-0.16)),
    ),
    (SHELL, "x + y + z", "maximum(u)", sqrt(3)),
]


@pytest.mark.parametrize(("place", "formula", "text", "true"), CASES, ids=[case[2] for case in CASES])
def test_a_quantity_meets_the_tolerance_and_its_error_bound(place, formula, text, true):
    problem = problem_on(place)
    tol = 1e-6
    field = (Graded if place is ELL else Exact)(problem, formula)
    found, error = values(problem, field, [problem.expression(text)], anchor_of(problem.domain)[None], tol)
    assert error[0, 0] <= tol * abs(true)
    assert abs(found[0, 0] - true) <= error[0, 0] + 1e-7 * abs(true)


def test_an_integral_that_leaves_a_coordinate_free_follows_a_moving_pulse():
    problem = problem_on(STRIP)
    times = np.linspace(0.1, 0.9, 150)
    expressions = map(problem.expression, ["integral(u*exp(-((x - t)/1e-4)^2), x)", "integral(where(x < t, u, 0), x)"])
    found, _ = values(problem, Exact(problem, "x"), list(expressions), np.stack([times, 0 * times], axis=1), 1e-6)
    assert found == pytest.approx(np.array([1e-4 * sqrt(pi) * times, times**2 / 2]), rel=1e-7)


@pytest.mark.parametrize(
    ("text", "true"), [("(30 - x)^(-0.95)", 20 * 30**0.05), ("1/u", np.inf), ("1/(30 - u)", np.inf)]
)
def test_a_strong_singularity_has_an_honest_error(text, true):
    problem = problem_on(LINE)
    ((found,),), ((error,),) = values(
        problem, Exact(problem, "x"), [problem.expression(f"integral({text}, x)")], np.ones((1, 1)), 1e-4
    )
    assert error > (found if true == np.inf else abs(found - true))


def test_an_integral_that_is_zero_by_symmetry_is_judged_by_its_terms():
    problem = problem_on(SQUARE, outputs={"net": "integral(u)"})
    found = assess_outputs(problem, Exact(problem, "x - y"), Exact(problem, "1.00001*(x - y)"), 1.3, 1e-4)["net"]
    assert 0.2 < found.scale < 0.5
    assert found.error < 1e-4 * found.scale


def test_the_area_where_an_unknown_passes_a_level():
    problem = problem_on(SQUARE)
    for level in (0.02, 0.3, 0.5, 0.77):
        area = problem.expression(f"integral(where(u < {level}, 1, 0))")
        found, error = values(problem, Exact(problem, "x^2 + y^2"), [area], np.ones((1, 2)), 1e-3)
        assert abs(found[0, 0] - pi * level / 4) < error[0, 0] < 1e-4 * found[0, 0]


@pytest.mark.parametrize("place", [LINE, SQUARE])
def test_a_narrow_peak_that_barely_tops_a_slope_is_found_wherever_it_lies(place):
    problem = problem_on(place)
    rng = np.random.default_rng(0)
    for centre, width in zip(rng.uniform(0.05, 0.5, 10), 10 ** rng.uniform(-6, -2, 10)):
        squares = " + ".join(f"({name} - {centre})^2" for name in problem.coordinates)
        peak = problem.expression(f"maximum(u + 1.1*exp(-({squares})/{width}^2))")
        found, _ = values(problem, Exact(problem, f"x/{problem.box.high[0]}"), [peak], problem.box.centre[None], 1e-4)
        assert found[0, 0] == pytest.approx(1.1 + centre / problem.box.high[0], rel=1e-4)


def test_a_value_in_a_hole_is_refused():
    problem = problem_on(RING)
    with pytest.raises(colloca.InputError, match="outside the shape"):
        values(problem, Exact(problem, "x"), [problem.expression("value(u, x = 0.1, y = 0.1)")], np.ones((1, 2)), 1e-4)


def test_a_chance_agreement_with_the_reference_gives_no_false_error_bar():
    outputs = {"point": "value(u, x = 15)", "total": "integral(u, x)", "odd": "value(u - 1, x = 15)"}
    problem = problem_on(LINE, outputs=outputs | {"small": "value(u, x = 30) - 16 + 1e-2"})
    field, reference = Exact(problem, "x - 14"), Exact(problem, "x - 14 + 1e-5*sin(pi*x)")
    found = assess_outputs(problem, field, reference, 1.3, 1e-4)
    assert 3e-6 < found["point"].error < 2e-5
    assert 1e-6 < found["total"].error < 2e-5
    assert found["odd"].scale > 1
    assert found["small"].scale == pytest.approx(1e-2)


@pytest.mark.parametrize(
    ("formula", "unbounded"),
    [
        ("(x^2 + y^2)^(-1/6)", True),
        ("-log(x^2 + y^2)", True),
        ("2 - (x^2 + y^2)^0.05", False),
        ("1/(1e-9 + x^2 + y^2)", False),
    ],
)
def test_growth_towards_a_corner_is_told_from_a_finite_peak(formula, unbounded):
    problem = problem_on(ELL, outputs={"peak": "maximum(u)", "corner": "value(u, x = 0, y = 0)"})
    found = assess_outputs(problem, Graded(problem, formula), Graded(problem, f"1.1*({formula})"), 1.3, 1e-4)
    assert [each.unbounded for each in found.values()] == [unbounded, unbounded]
    assert (reported(problem, found)["peak"]["value"] is None) == unbounded


def test_a_localised_extreme_is_a_value_at_its_place():
    problem = problem_on(RING)
    local = localised(problem, Exact(problem, "x + y"), problem.expression("2*maximum(dn(u), outer)"))
    assert not find(Extreme, local)
    found, _ = values(problem, Exact(problem, "x*y"), [local], np.ones((1, 2)), 1e-6)
    assert found[0, 0] == pytest.approx(4, rel=1e-6)


@pytest.fixture
def modes():
    problem = problem_on(LINE, outputs={"total": "integral(u, x)"})
    pairs = tuple((Exact(problem, f"{n}*x"), Exact(problem, f"{n}*x + 1e-4")) for n in (1, 2))
    report = {"status": "converged", "error_estimate": 1e-5, "tolerance": 1e-4, "seconds": 1.0, "diagnosis": []}
    report["inferred"] = {"k": {"value": 9.8696044, "stderr": None, "values": [9.8696044, 39.4784176]}}
    return Solution(problem, pairs[0][0], report, History(), None, pairs[0][1], pairs)


def test_a_mode_has_its_own_values_outputs_and_error_bars(modes):
    second = modes.mode(2)
    assert second("u", x=3) == 6
    assert second("error(2*u)", x=[3, 4]) == pytest.approx(2.6e-4)
    assert second.outputs["total"] == pytest.approx((900, 1.3 * 30e-4))
    assert second.report["inferred"]["k"]["value"] == 39.4784176
    assert "k = 9.869604, 39.47842\ntotal = 900 ± 0.0039" in second.summary()
    with pytest.raises(colloca.InputError, match="from 1 to 2"):
        modes.mode(3)


def test_an_error_bar_needs_a_reference(modes):
    with pytest.raises(colloca.InputError, match="holds none"):
        dataclasses.replace(modes, reference=None)("error(u)", x=1)


def test_solved_outputs_lie_within_their_error_bars_and_a_saved_run_keeps_them(tmp_path):
    outputs = {"tip": "value(-u_x, x = 1)", "stored": "integral(u)", "steepest": "maximum(abs(u_x))"}
    fin = colloca.Problem(
        unknowns=["u"],
        equations=["u_xx = 64*u"],
        conditions=["u = 1 at x = 0", "u = 0 at x = 1"],
        domain={"x": (0, 1)},
        outputs=outputs,
    )
    colloca.solve(fin, tol=1e-5).save(tmp_path / "run")
    solution = colloca.load(tmp_path / "run")
    for (value, error), true in zip(solution.outputs.values(), [8 / np.sinh(8), np.tanh(4) / 8, 8 / np.tanh(8)]):
        assert abs(value - true) <= error <= 1e-5 * true
    x = np.linspace(0, 1, 200)
    gaps = np.abs(solution("u", x=x) - np.sinh(8 * (1 - x)) / np.sinh(8))
    assert (gaps <= solution("error(u)", x=x) + 1e-12).all()


def test_a_derivative_beyond_the_networks_degree_has_no_error_bar():
    decay = colloca.Problem(unknowns=["u"], equations=["u_t = -u"], conditions=["u = 1 at t = 0"], domain={"t": (0, 1)})
    solution = colloca.solve(decay, tol=1e-2)
    value, error = (solution(text, t=0.5) for text in ("diff(u, t, 8)", "error(diff(u, t, 8))"))
    assert abs(value - exp(-0.5)) <= error
