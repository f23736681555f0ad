import re

import numpy as np
import pytest
from conftest import heat, points_in, relative_error

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.discretise.couplings import with_seams, with_soft_periodicity
from colloca.discretise.system import System
from colloca.examples import catalogue
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial
from colloca.strategies.recipe import recipe_for
from colloca.training.adapters import AdaptedFeed, Term
from colloca.training.first_order import adam
from colloca.training.samplers import R3
from colloca.training.weightings import Causal, SelfAdaptive


def heat_error(solution):
    points = points_in(solution.problem)
    return relative_error(solution(**points), np.exp(-0.1 * np.pi**2 * points["t"]) * np.sin(np.pi * points["x"]))


@pytest.mark.parametrize(
    "settings",
    [
        dict(method="plain", width=8),
        dict(method="causal", width=20),
        dict(method="self-adaptive", width=8),
        dict(method="r3", width=20),
        dict(method="xpinn", subdomains={"t": 2, "x": 2}),
        dict(method="fbpinn", subdomains={"t": 2, "x": 2}),
        dict(method="msffn", width=8, scales=[1], time_scales=[1, 2]),
        dict(method="curriculum", curriculum={"k": [1, 0.1]}, stages=3, width=20),
        dict(method="marching", windows=3, width=8),
        dict(network="cnn", width=2),
        dict(network="rnn", width=6),
        dict(network="transformer", width=6, depth=1),
        dict(optimizer="adam+lbfgs", width=12, steps=1000, points={"interior": 400}, sampler="rad", weighting="causal"),
    ],
    ids=lambda settings: next(iter(settings.values())),
)
def test_each_method_solves_is_judged_honestly_and_is_saved(settings, tmp_path):
    solution = colloca.solve(heat(), tol=5e-3, time=120, **settings)
    error = heat_error(solution)
    assert error / 3 <= solution.error_estimate <= 5e-3
    if "network" not in settings:
        assert not any(piece.tangents for piece in solution.field.pieces)  # no finish from auto
    solution.save(tmp_path)
    assert heat_error(colloca.load(tmp_path)) == error


def test_a_large_network_is_judged_on_part_of_its_tangent_space():
    solution = attempt(heat(), optimizer="adam", width=40, steps=300, points={"interior": 200}, tol=1e-4)
    assert solution.status == "inaccurate"
    assert solution.error_estimate == pytest.approx(1.3 * heat_error(solution), rel=0.3)


def test_the_plain_pinn_loses_the_wave_and_is_told_so():
    problem = Problem.load(catalogue()["advection"])
    solution = attempt(problem, method="plain", optimizer="adam", steps=4000, width=16, points={"interior": 1000})
    assert (solution.status, solution.diagnosis[0].kind) == ("failed", "collapse")
    since = float(re.search(r"constant after t ≈ ([\d.]+)", solution.diagnosis[0].message)[1])
    x = np.linspace(0, 1, 50)
    assert solution(t=since + 0.1, x=x).std() < 0.2 * solution(t=0, x=x).std()


def term(misfit, kind="equation", count=320):
    rng, points = np.random.default_rng(0), (np.arange(count)[:, None] + 0.5) / count
    return Term(kind, points, 1.0, lambda n: rng.random((n, 1)), lambda at: misfit(at[:, 0]), np.ravel, None)


def test_causal_weights_sum_only_earlier_slices():
    [weighted] = Causal(10).adapt([term(lambda t: np.full(len(t), 0.5))])
    assert weighted.weights[::10] ** 2 == pytest.approx(np.exp(-0.25 * np.arange(32)))


def test_self_adaptive_weights_climb_and_leave_the_boundary_alone():
    adapter = SelfAdaptive(0.01, np.random.default_rng(0))
    terms = [term(lambda t: 1.0 * (t > 0.5)), term(np.ones_like, "boundary")]
    first, second = adapter.adapt(terms), adapter.adapt(terms)
    assert np.median((second[0].weights - first[0].weights)[160:]) == pytest.approx(0.01, rel=1e-3)
    assert (second[0].weights[:160] == first[0].weights[:160]).all()
    assert second[1].weights == 1


def test_r3_keeps_points_above_the_mean_and_gates_late_ones():
    [plain] = R3(False, 1e-3, 20).adapt([term(lambda t: t)])
    assert plain.points[:160].tolist() == term(None).points[160:].tolist()
    assert len(plain.points) == 320
    gate = R3(True, 1e-3, 20)
    [gated] = gate.adapt([term(np.ones_like)])
    assert gate.front == pytest.approx(-0.4999)
    assert gated.weights == pytest.approx((1 - np.tanh(5 * (gated.points[:, 0] + 0.4999))) / 2)


def test_couplings_match_values_slopes_and_residuals():
    system = System.of(heat(conditions=["u = sin(2*pi*x) at t = 0", "periodic in x"]))
    assert len(with_soft_periodicity(system).blocks[-1].names) == 2
    assert [len(block.names) for block in with_seams(system, (2, 3)).blocks[2:]] == [2, 3, 3]


def test_the_classic_loss_and_one_compilation_for_all_constants():
    traces = []

    class Counted(MLP):
        def jets(self, weights, points, plan):
            traces.extend([] if isinstance(weights, np.ndarray) else [plan])
            return super().jets(weights, points, plan)

    network, rng, optimiser = Counted((False, False), 1, (4,)), np.random.default_rng(0), adam(1e-3, 10)
    for k in 0.1, 0.3:
        problem = heat(
            define={"k": k}, conditions=["u = 3 at t = 0", "u = 2*x on boundary"], equations=[f"u_t = k*u_xx + {k}"]
        )
        trial = Trial(network, np.zeros(network.size), problem.box, np.zeros(1), np.ones(1))
        counts, factors = dict(equation=50, boundary=40, initial=30), dict(equation=5, boundary=7, initial=11)
        batch = AdaptedFeed(System.of(problem), trial, counts, factors, False, [], rng)(trial)
        residual = optimiser.advance(trial, batch, 1)[1]
        assert np.sum(residual**2) == pytest.approx(5 * k**2 + 7 * 2 + 11 * 9)
        assert batch.losses(residual) == pytest.approx(dict(equation=k**2, boundary=2, initial=9))
    assert len(traces) == 4  # the equations, the start and two faces, each traced once


def test_known_values_pin_a_free_constant(tmp_path):
    (tmp_path / "known.csv").write_text("X;u\n0,5;7\n0,75;\n1;7,5\n")
    (tmp_path / "line.toml").write_text(
        'unknowns = ["u"]\nequations = ["u_x = 1"]\ndomain.x = [0, 1]\n[[data]]\nfile = "known.csv"'
    )
    problem = Problem.load(tmp_path / "line.toml")
    for method in "auto", "plain":
        colloca.solve(problem, method=method, tol=1e-3).save(tmp_path / method)
    (tmp_path / "known.csv").unlink()
    assert [colloca.load(tmp_path / method)(x=0) for method in ("auto", "plain")] == pytest.approx([6.5, 6.5], abs=1e-3)


def test_known_values_that_contradict_the_equations_do_not_converge():
    problem = heat(data=[{"values": {"t": [0.5], "x": [0.5], "u": [0.7]}, "sigma": 0}])
    assert attempt(problem, tol=1e-3, time=4).status != "converged"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (dict(name="casual"), "Did you mean 'causal'"),
        (dict(widht=3), "Did you mean 'width'"),
        (dict(weights={"residuals": 1}), "Did you mean 'residual'"),
        (dict(name="auto", optimizer="adam"), "auto chooses"),
        (dict(name="causal"), "initial conditions"),
        (dict(name="marching"), "initial conditions"),
        (dict(network="rnn"), "steady"),
        (dict(name="curriculum", curriculum={"k": [1, 3]}), "ends at 3"),
        (dict(name="curriculum", curriculum={}), "needs a constant"),
        (dict(name="self-adaptive", sampler="r3"), "fixed points"),
        (dict(name="r3", optimizer="lbfgs"), "memory"),
        (dict(name="xpinn", network="cnn"), "each subdomain"),
    ],
)
def test_methods_that_do_not_apply_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        recipe_for(Problem.load(catalogue()["helmholtz"]), settings)
