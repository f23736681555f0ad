"""Fits against classical least squares around exact solutions, and controls against closed forms."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import relative_error
from scipy.optimize import curve_fit, lsq_linear

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.results.page import report_page

T = np.linspace(0.1, 4, 40)


def noisy(values, sigma, seed=0):
    return values + sigma * np.random.default_rng(seed).standard_normal(np.shape(values))


def decay(values, infer=None, equation="u_t = -k*u", start="u = 2 at t = 0", times=T, **entry):
    data = [{"values": {"t": times, "u": values}, **entry}]
    infer = {"k": {"guess": 1}} if infer is None else infer
    return Problem(
        unknowns=["u"],
        equations=[equation],
        conditions=[start] * bool(start),
        domain={"t": (0, 4)},
        infer=infer,
        data=data,
    )


@pytest.mark.parametrize("sigma", [None, 0.07])
def test_estimates_errors_and_correlations_are_the_classical_ones(sigma, tmp_path):
    def model(t, k, a):
        return a * np.exp(-k * t)

    readings = noisy(model(T, 0.7, 2), 0.05)
    infer = {"k": {"guess": 1, "min": 0, "max": 9}, "a": {"guess": -1}}
    colloca.solve(decay(readings, infer, start="u = a at t = 0", sigma=sigma), tol=1e-6).save(tmp_path)
    solution = colloca.load(tmp_path)
    best, covariance = curve_fit(
        model, T, readings, sigma=sigma and np.full(40, sigma), absolute_sigma=bool(sigma), xtol=1e-14, ftol=1e-14
    )
    errors, found = np.sqrt(np.diag(covariance)), solution.report["inferred"]
    assert [found[name]["value"] for name in "ka"] == pytest.approx(best, 1e-5)
    assert [found[name]["stderr"] for name in "ka"] == pytest.approx(errors, 1e-3)
    assert solution.report["correlations"]["k"]["a"] == pytest.approx(covariance[0, 1] / errors.prod(), 1e-3)
    assert solution("stderr(u)", t=0) == pytest.approx(errors[1], 1e-2)
    assert "95% interval" in report_page(solution)


@pytest.mark.parametrize(
    "entry", [{"guess": 1e-9, "min": 0}, {"guess": 1e7, "min": 0}, {"guess": 1e-6}, {"guess": -50}]
)
def test_guesses_that_are_far_off(entry):
    solution = colloca.solve(decay(2 * np.exp(-0.7 * T), {"k": entry}))
    assert solution.report["inferred"]["k"]["value"] == pytest.approx(0.7, 1e-4)


def test_readings_stand_in_for_a_condition():
    readings, shape = noisy(3 * np.exp(-T), 0.1), np.exp(-T)
    solution = colloca.solve(decay(readings, {}, "u_t = -u", start=""), tol=1e-6)
    assert solution(t=0) == pytest.approx(readings @ shape / (shape @ shape), 1e-5)


def test_a_flux_is_all_that_is_read(tmp_path):
    flux = noisy(-0.1 * np.pi * np.exp(-0.1 * np.pi**2 * T), 0.002)
    np.savetxt(tmp_path / "log.txt", np.transpose([T, flux]), header="time (s), heat flow (W)")
    problem = Problem(
        unknowns=["u"],
        equations=["u_t = k*u_xx"],
        conditions=["u = sin(pi*x) at t = 0", "u = 0 on boundary"],
        domain={"t": (0, 4), "x": (0, 1)},
        infer={"k": {"guess": 1, "min": 0}},
        data=[{"file": tmp_path / "log.txt", "columns": {"t": "time", "-k*u_x": "Heat flow"}, "at": {"x": 0}}],
    )
    (best,), _ = curve_fit(lambda t, k: -k * np.pi * np.exp(-k * np.pi**2 * t), T, flux, [0.1])
    assert colloca.solve(problem).report["inferred"]["k"]["value"] == pytest.approx(best, 2e-4)


def test_many_periods_with_one_unknown_observed():
    t = np.linspace(0, 100, 600)
    readings = noisy(np.exp(-0.01 * t) * np.cos(2 * t), 0.05)
    problem = Problem(
        unknowns=["x", "v"],
        equations=["x_t = v - c*x", "v_t = -k*x - c*v"],
        conditions=["x = 1 at t = 0", "v = 0 at t = 0"],
        domain={"t": (0, 100)},
        infer={"k": {"guess": 1, "min": 0}, "c": {"guess": 0.1}},
        data=[{"values": {"t": t, "x": readings}}],
    )
    best, _ = curve_fit(lambda t, k, c: np.exp(-c * t) * np.cos(k**0.5 * t), t, readings, [4, 0.01])
    assert [entry["value"] for entry in colloca.solve(problem).report["inferred"].values()] == pytest.approx(best, 3e-4)


def test_a_conductivity_on_a_shape():
    points = np.random.default_rng(0).uniform(-0.7, 0.7, (60, 2))
    shape = (1 - np.sum(points**2, axis=1)) / 4
    readings = noisy(shape / 50, 1e-4)
    problem = Problem(
        unknowns=["u"],
        equations=["-k*laplace(u) = 1"],
        conditions=["u = 0 on boundary"],
        domain={"shape": "disk([0, 0], 1)"},
        infer={"k": {"guess": 1, "min": 0}},
        data=[{"values": np.column_stack([points, readings]), "columns": {"x": 1, "y": 2, "u": 3}}],
    )
    assert colloca.solve(problem)("k", x=0, y=0) == pytest.approx(shape @ shape / (shape @ readings), 1e-4)


def test_more_readings_than_rows():
    times = np.random.default_rng(0).uniform(0, 4, 50_000)
    readings = noisy(2 * np.exp(-0.7 * times), 0.1)
    (best,), ((variance,),) = curve_fit(lambda t, k: 2 * np.exp(-k * t), times, readings)
    found = colloca.solve(decay(readings, times=times)).report["inferred"]["k"]
    assert found["value"] == pytest.approx(best, abs=0.02 * variance**0.5)
    assert found["stderr"] == pytest.approx(variance**0.5, 0.01)


def test_a_field_is_smoothed_and_its_band_holds_the_truth():
    x = np.linspace(0.01, 0.99, 200)
    problem = Problem(
        unknowns=["u"],
        equations=["-u_xx = f"],
        conditions=["u = 0 on boundary"],
        domain={"x": (0, 1)},
        infer={"f": {"of": ["x"], "guess": 0}},
        data=[{"values": {"x": x, "u": noisy(np.sin(2 * np.pi * x), 0.01)}}],
    )
    solution, truth = colloca.solve(problem, tol=1e-3), 4 * np.pi**2 * np.sin(2 * np.pi * x)
    assert relative_error(solution("f", x=x), truth) < 0.1
    assert np.mean(np.abs(solution("f", x=x) - truth) < 2.5 * solution("stderr(f)", x=x)) > 0.85
    assert solution("stderr(f)", x=0.5) < 1
    assert "Inferred fields" in report_page(solution)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("u_t = -a/b^2*u", r"a/b^2 = 0.7"),
        ("u_t = -(a + 2*b)*u", "a + 2*b = 0.7"),
        ("u_t = -a*u + where(t > 9, b, 0)", "fix b"),
    ],
)
def test_what_the_readings_do_fix_is_named(equation, words):
    solution = attempt(decay(2 * np.exp(-0.7 * T), {"a": {"guess": 1}, "b": {"guess": 2}}, equation))
    assert (solution.status, solution.diagnosis[0].kind) == ("failed", "not-identifiable")
    assert words in solution.diagnosis[0].message


@pytest.mark.parametrize("sigma", [None, 0.01, 0])
def test_a_model_that_does_not_fit(sigma):
    solution = attempt(decay(noisy(2 * np.exp(-0.3 * T) * np.cos(2 * T), 0.01), sigma=sigma))
    assert (solution.status, solution.diagnosis[0].kind) == ("failed", "model-mismatch")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (dict(times=T + 1), r"reading 31 \(t = 4.1\) is outside"),
        (dict(sigma=-1), "negative"),
        (dict(colums={}), "Did you mean 'columns'"),
        (dict(columns={"u": "speed"}), "column 'speed'"),
        (dict(infer={"k": {"guess": -1, "min": 0}}), "outside the bounds"),
        (dict(infer={"k": {"guess": 1, "of": ["s"]}}), "no coordinate"),
    ],
)
def test_errors_name_the_cause(changes, words):
    with pytest.raises(InputError, match=words):
        decay(np.exp(-T), **changes)


def steering(minimize, **bounds):
    keys = dict(unknowns=["x"], equations=["x_t = f"], conditions=["x = 1 at t = 0"], domain={"t": (0, 2)})
    return Problem(**keys, infer={"f": {"of": ["t"], "guess": 0, **bounds}}, minimize=minimize)


def test_a_regulator():
    solution, t = colloca.solve(steering("integral(x^2 + f^2, t)")), np.linspace(0, 2, 50)
    assert relative_error(solution("f", t=t), -np.sinh(2 - t) / np.cosh(2)) < 1e-4
    assert solution.report["minimum"] == pytest.approx(np.tanh(2), 1e-5)


def test_a_bounded_regulator():
    t = (np.arange(400) + 0.5) / 200
    rows = np.vstack([(np.tri(400) - np.eye(400) / 2) / 200, np.eye(400)])
    best = lsq_linear(rows, -np.repeat([1, 0], 400), (-0.5, np.inf), "bvls").x
    solution = colloca.solve(steering("integral(x^2 + f^2, t)", min=-0.5), tol=2e-2)
    assert relative_error(solution("f", t=t), best) < 2e-2
    assert solution("f", t=t).min() > -0.505


@pytest.mark.parametrize(("minimize", "words"), [("integral(x*f, t)", "squares"), ("x^2", "still depends on t")])
def test_costs_that_are_no_sum_of_squares(minimize, words):
    with pytest.raises(InputError, match=words):
        steering(minimize)


def test_tables_are_smooth_and_kept(tmp_path):
    t, x = np.meshgrid(np.linspace(0, 1, 30), np.linspace(0, 1, 25))
    np.savetxt(
        tmp_path / "g.csv",
        np.transpose([t.ravel(), x.ravel(), (np.sin(2 * t) * x**2).ravel()]),
        delimiter=";",
        header="T;X;G",
        comments="",
    )
    keys = dict(
        unknowns=["u"],
        equations=["u_t = diff(g, t)"],
        conditions=["u = 0 at t = 0"],
        define={"g": {"table": str(tmp_path / "g.csv")}},
    )
    with pytest.raises(InputError, match="does not cover t from 0 to 2"):
        Problem(**keys, domain={"t": (0, 2), "x": (0, 1)})
    colloca.solve(Problem(**keys, domain={"t": (0, 1), "x": (0, 1)})).save(tmp_path / "run")
    (tmp_path / "g.csv").unlink()
    assert [colloca.load(tmp_path / "run")(name, t=0.7, x=0.9) for name in "ug"] == pytest.approx(
        [0.81 * np.sin(1.4)] * 2, 1e-4
    )


def test_the_tutorial(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "inverse.md").read_text(encoding="utf-8")
    sheet, cup, control, _ = re.findall(r"```(?:text|toml)\n(.*?)```", page, re.DOTALL)
    for name, text in {"cup.csv": sheet, "cup.toml": cup, "control.toml": control}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert re.search(r"`(tau = .*?)`", page)[1] in colloca.solve(Problem.load(tmp_path / "cup.toml")).summary()
    gain = (10 + np.tanh(2)) / (1 + 10 * np.tanh(2))  # Riccati's equation, back from 10 at the end
    assert colloca.solve(Problem.load(tmp_path / "control.toml")).report["minimum"] == pytest.approx(gain, 1e-4)


def test_renaming_one_column_keeps_the_others():
    keys = dict(unknowns=["u", "v"], equations=["u_t = v", "v_t = -u"], domain={"t": (0, 4)})
    problem = Problem(
        **keys, data=[{"values": {"t": T, "height": np.sin(T), "v": np.cos(T)}, "columns": {"u": "height"}}]
    )
    assert [each.text for each in problem.readings] == ["u", "v"]


def test_a_bounded_eigenvalue_is_still_the_nearest():
    keys = dict(unknowns=["u"], equations=["-u_xx = E*u"], conditions=["u = 0 on boundary", "integral(u^2, x) = 1"])
    problem = Problem(**keys, domain={"x": (0, 1)}, infer={"E": {"guess": 80, "min": 0}})
    assert colloca.solve(problem).report["inferred"]["E"]["value"] == pytest.approx(9 * np.pi**2, 1e-4)


def test_the_classic_pinn_fits_exact_readings():
    solution = colloca.solve(decay(2 * np.exp(-0.7 * T)), method="plain", tol=1e-3)
    assert solution.report["inferred"]["k"] == {"value": pytest.approx(0.7, 2e-3), "stderr": None}
