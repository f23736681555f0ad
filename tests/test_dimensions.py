"""Vector coordinates and ranges of parameters."""

import random

import numpy as np
import pytest
from conftest import heat, relative_error
from scipy.special import hyp0f1

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.discretise.system import System, formula_in
from colloca.examples import catalogue
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial
from colloca.problem.checks import check
from colloca.problem.describe import describe
from colloca.results.page import report_page
from colloca.strategies.starts import starting_networks


def cube(dim, equation="laplace(u) = 0", conditions=("u = 0 on boundary",), **keys):
    domain = keys.pop("domain", {}) | {"x": {"range": (-1, 1), "dim": dim}}
    return Problem(unknowns=["u"], equations=[equation], conditions=list(conditions), domain=domain, **keys)


def random_scalar(rng, depth):
    """The same expression over the vector x, and written out over x, y and z."""
    if not depth:
        return rng.choice([("u", "u"), ("x[2]", "y"), ("dot([1, -2, 3], x)", "(x - 2*y + 3*z)"), ("0.7", "0.7")])
    (a, first), (b, second) = random_scalar(rng, depth - 1), random_scalar(rng, depth - 1)

    def added(form):
        return f"({' + '.join(form.format(name) for name in 'xyz')})"

    return rng.choice(
        [
            (f"sin({a}*{b})", f"sin({first}*{second})"),
            (f"sum(cos(x*{a} + {b}))", added(f"cos({{}}*{first} + {second})")),
            (f"mean((x - {a})^2*x)", added(f"({{0}} - {first})^2*{{0}}") + "/3"),
        ]
    )


@pytest.mark.parametrize("seed", range(15))
def test_unexpanded_forms_equal_written_out_ones(seed):
    rng, (wide, plain) = np.random.default_rng(seed), random_scalar(random.Random(seed), 2)
    box = Problem(unknowns=["u"], equations=["u = 0"], domain=dict.fromkeys("xyz", (-1, 1)))
    network, points = MLP((False,) * 3, 1, (5,)), rng.uniform(-1, 1, (6, 3))
    trial = Trial(network, rng.standard_normal(network.size), box.box, np.zeros(1), np.ones(1))
    forms = [("laplace({0})",) * 2, ("diff({0}, x[2])", "diff({0}, y)"), ("grad({0})[3]",) * 2]
    forms.append(("div({0}*grad(u)) + dot(x, grad({0}))", "div({0}*grad(u)) + dot([x, y, z], grad({0}))"))
    found = []
    for problem, texts in (cube(3), [a.format(wide) for a, _ in forms]), (box, [b.format(plain) for _, b in forms]):
        formula = formula_in(problem, list(map(problem.expression, texts)))
        values, (probe,) = formula.linearise(trial, formula.site(points, problem.domain.interior))
        rows = np.empty((len(texts), len(points), trial.size))
        trial.pull_back(points, probe.plan, probe.cotangents, rows)
        found.append(np.dstack([values, rows]))
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("conditions", [[], ["periodic in x"]])
def test_the_forward_laplacian_equals_taylor_mode(conditions):
    problem = Problem(
        unknowns=["u", "v"],
        equations=["u_t = laplace(u) + v*sum(x)" if conditions else "u_t = laplace(u) + x[2]*v", "v_t = laplace(v)"],
        conditions=conditions,
        domain={"t": (0, 1), "x": {"range": (0, 1), "dim": 5}},
    )
    system, rng = System.of(problem), np.random.default_rng(0)
    plan, points = system.blocks[0].formula.plan, rng.uniform(-1, 1, (7, 6))
    for network in starting_networks(system):
        network, weights = network.widened(network.initial(rng), 1.3, rng)
        direction, cotangents = rng.standard_normal(network.size), rng.standard_normal((2, len(plan), 7, 2))
        got, want = np.empty((2, 2, 7, network.size))
        network.pull_back(weights, points, plan, cotangents, got)
        MLP.pull_back(network, weights, points, plan, cotangents, want)
        np.testing.assert_allclose(got, want, atol=1e-10)
        want = MLP.tangent(network, weights, direction, points, plan)
        np.testing.assert_allclose(network.tangent(weights, direction, points, plan), want, atol=1e-10)
        step = 1e-4 * np.eye(6)[3]
        above, here, below = (network.jets(weights, points + side * step, plan[:1])[0] for side in (1, 0, -1))
        second = network.jets(weights, points, plan)[plan.index((0, 0, 0, 2, 0, 0))]
        np.testing.assert_allclose((above - 2 * here + below) / 1e-8, second, atol=1e-5)


@pytest.mark.parametrize("entry", [{"range": (1, 3)}, {"radius": 2, "centre": 1}])
def test_the_divergence_theorem_holds_on_samples(entry):
    problem = Problem(unknowns=["u"], equations=["u = 0"], domain={"x": entry | {"dim": 12}})
    rng, bulk, (rim,) = np.random.default_rng(0), problem.domain.bulk, problem.domain.boundary(set())
    inner, outer = problem.domain.interior.sample(40_000, rng), rim.sample(40_000, rng)
    flux = np.sum(outer**3 * rim.normals(outer), axis=1).mean() * 12 / bulk.half  # area over volume
    assert flux == pytest.approx(np.sum(3 * inner**2, axis=1).mean(), rel=0.02)


def test_the_hjb_example_matches_its_closed_form(tmp_path):
    colloca.solve(Problem.load(catalogue()["hjb"]), tol=1e-3).save(tmp_path)
    solution, rng = colloca.load(tmp_path), np.random.default_rng(1)

    def exact(x):  # exp(-u) solves a linear equation
        squared = 10 * np.sum(x**2, axis=-1)
        radial = [hyp0f1(15 + degree, squared) / hyp0f1(15 + degree, 10) for degree in (0, 1)]
        return -np.log(radial[0] + 0.8 * x[..., 0] * radial[1])

    x = solution.problem.domain.interior.sample(3000, rng)
    assert relative_error(solution(x=x), exact(x)) < solution.error_estimate
    x = x * rng.random((3000, 1))
    assert relative_error(solution(x=x), exact(x)) < solution.report["error_around"]["centre"]
    assert solution(x=0) == pytest.approx(exact(np.zeros(30)), rel=1e-2)
    with pytest.raises(InputError, match="outside the domain"):
        solution(x=0.5)
    with pytest.raises(InputError, match="30 components"):
        solution(x=np.zeros(3))
    assert "30 components" in report_page(solution)


def test_a_hundred_dimensions_through_time():
    problem = cube(
        100,
        "u_t = laplace(u)",
        ["u = g at t = 0", "u = g on boundary"],
        domain={"t": (0, 1)},
        define={"g": "mean(x^2) + 2*t"},
    )
    solution, x = colloca.solve(problem, tol=1e-3), np.random.default_rng(1).uniform(-1, 1, (500, 100))
    assert relative_error(solution(t=0.7, x=x), np.mean(x**2, axis=1) + 1.4) < 1e-3
    assert solution("laplace(u)", t=0.7, x=x) == pytest.approx(2, rel=1e-3)


def test_one_face_and_the_rest():
    conditions = ["u = g at x1 = -1", "dn(u) = dn(g) elsewhere"]
    problem = cube(6, "laplace(u) = 12", conditions, define={"g": "dot(x, x) + x[1]*x[4]"})
    assert problem.singled == (0, 3)
    x = np.random.default_rng(1).uniform(-1, 1, (500, 6))
    assert relative_error(colloca.solve(problem)(x=x), np.sum(x**2, axis=1) + x[:, 0] * x[:, 3]) < 1e-4
    assert "x with 6 components" in "\n".join(describe(problem))


@pytest.mark.parametrize(
    "problem",
    [
        cube(20, conditions=["u = x[2] at x1 = -1"]),
        cube(20, "u_t + laplace(u) = 0", ["u = dot(x, x) at t = 1"], domain={"t": (0, 1)}),
        cube(20, "u_t + sum(grad(u)) = 0", ["u = sum(x) at t = 0"], domain={"t": (0, 1)}),
    ],
)
def test_a_boundary_with_no_condition_is_not_unique(problem):
    assert attempt(problem, tol=1e-2, time=20).diagnosis[0].kind == "not-unique"


def test_an_outflow_needs_no_condition():
    problem = cube(8, "u_t + dot(x, grad(u)) = 0", ["u = dot(x, x) at t = 0"], domain={"t": (0, 1)})
    assert colloca.solve(problem, tol=1e-3)(t=1, x=np.linspace(-1, 1, 8)) == pytest.approx(24 / 7 / np.e**2, rel=1e-2)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cube(5, "laplace(laplace(u)) = 0"), "further unknown"),
        (lambda: cube(5, "u_xx = 0"), "number of equations, 5"),
        (lambda: cube(5, "laplace(u) = integral(u)"), "cannot act on the vector"),
        (lambda: cube(5, "laplace(u) = x[6]"), "from 1 to 5"),
        (lambda: cube(5, "laplace(u) = sum(u)"), "this is a scalar"),
        (lambda: cube(5, "laplace(u) = sum(log(x))"), "log is not a finite"),
        (lambda: cube(5, "div(where(x[1] < 0, 1, 2)*grad(u)) = 0"), "Smooth the jump"),
        (lambda: cube(10**9), "from 1 to 1000"),
        (lambda: heat(domain={"t": (0, 1), "x": {"dims": 3}}), "range = "),
        (lambda: heat(parameters={"k": (0, 1)}), "declared twice"),
        (lambda: heat(parameters={"a": (0, 1)}, infer={"b": {"guess": 1}}), "--set"),
    ],
)
def test_faults_are_named(make, words):
    with pytest.raises(InputError, match=words):
        check(make())


def test_a_family_and_its_sensitivity():
    solution = colloca.solve(heat(define={}, parameters={"k": (0.02, 0.5)}), tol=1e-4)
    t, x = np.random.default_rng(1).random((2, 2000))
    for k in 0.02, 0.137, 0.5:
        exact = np.exp(-k * np.pi**2 * t) * np.sin(np.pi * x)
        assert relative_error(solution(t=t, x=x, k=k), exact) < solution.error_estimate
        assert relative_error(solution("diff(u, k)", t=t, x=x, k=k), -(np.pi**2) * t * exact) < 3e-3
    assert 0.02 <= solution.report["worst_parameters"]["k"] <= 0.5
    assert solution.to_xarray(points=5, times=3)["u"].shape == (3, 5, 3)
    assert "Through time" in report_page(solution)
    assert solution.problem.with_definitions({"k": 0.1}).coordinates == ("t", "x")


def test_the_verdict_covers_the_smallest_member_of_a_family():
    problem = Problem(
        unknowns=["u"],
        equations=["-u_xx = a*exp(3*x)"],
        conditions=["u = 0 on boundary"],
        domain={"x": (0, 1)},
        parameters={"a": (1, 3000)},
    )
    solution, x = colloca.solve(problem, tol=1e-3), np.linspace(0, 1, 200)
    assert relative_error(solution(x=x, a=1), (1 - np.exp(3 * x) + (np.e**3 - 1) * x) / 9) < solution.error_estimate


def test_a_family_through_a_resonance_does_not_converge():
    problem = Problem(
        unknowns=["u"],
        equations=["u_xx + k^2*u = 1"],
        conditions=["u = 0 on boundary"],
        domain={"x": (0, 1)},
        parameters={"k": (1, 4)},
    )
    assert attempt(problem, tol=1e-2, time=6).status == "failed"
