"""The defining formulas of the weightings and optimisers, when adapters are called, and the terms of a comparison."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from conftest import heat

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.discretise.system import System
from colloca.extend import Adapter
from colloca.networks.mlp import MLP
from colloca.networks.pirate import Pirate
from colloca.networks.trial import Trial, values
from colloca.strategies import parts
from colloca.strategies.contest import entry_settings, held_settings
from colloca.strategies.recipe import recipe_for
from colloca.training.adapters import AdaptedFeed
from colloca.training.broyden import updated_inverse
from colloca.training.loop import train
from colloca.training.monitor import Monitor
from colloca.training.samplers import ResidualBased, Uniform
from colloca.training.soap import DECAY, REFRESH, scale_by_soap, weight_shapes
from colloca.training.weightings import Balanced, Causal, gradient_norm, kernel_trace

KINDS = "equation", "boundary", "initial"


def line():
    keys = dict(equations=["u_xx = -4*u"], conditions=["u = 0 at x = 0", "u = 1 at x = 1"], domain={"x": (0, 1)})
    return Problem(unknowns=["u"], exact={"u": "sin(2*x)/sin(2)"}, **keys)


def fed(adapters, network=None):
    problem, rng = heat(), np.random.default_rng(0)
    network = network or MLP((False, False), 1, (3,))
    trial = Trial(network, network.initial(rng), problem.box, np.zeros(1), np.ones(1))
    counts, factors = dict.fromkeys(KINDS, 40), dict.fromkeys(KINDS, 1.0)
    return trial, AdaptedFeed(System.of(problem), trial, counts, factors, False, adapters, rng)


class Idle:
    """An optimiser that only records the batch of every step."""

    def __init__(self):
        self.batches = []

    def advance(self, trial, batch, steps):
        self.batches += [batch] * steps
        return trial, np.ones(batch.rows)


def changes(trial, feed, steps, stride):
    """The steps at which the interior points changed, and those at which their weights did."""
    optimiser = Idle()
    for _ in range(steps // stride):
        train(trial, optimiser, feed, stride, Monitor(60))
    groups = [batch.groups[0] for batch in optimiser.batches]
    return (
        [step for step in range(1, steps) if not np.array_equal(read(groups[step]), read(groups[step - 1]))]
        for read in (lambda group: group.site.points, lambda group: group.weights)
    )


def test_rad_redraws_every_thousand_steps_beside_a_faster_weighting():
    moved, _ = changes(*fed([ResidualBased(np.random.default_rng(0)), Causal(500)]), 2100, 300)
    assert moved == [1000, 2000]


@pytest.mark.parametrize(("by_point", "renewed"), [(False, [250, 500]), (True, [100, 200, 300, 400, 500])])
def test_weights_hold_between_calls_unless_their_points_move(by_point, renewed):
    class Counting(Adapter):
        every, calls = 250, 0

        def adapt(self, terms):
            self.calls += 1
            return [replace(t, weights=np.full(len(t.points), self.calls) if by_point else self.calls) for t in terms]

    moved, weighted = changes(*fed([Uniform(), Counting()]), 600, 60)
    assert (moved, weighted) == ([100, 200, 300, 400, 500], renewed)


@pytest.mark.parametrize("measure", [gradient_norm, kernel_trace])
def test_balanced_weights_follow_their_formula(measure):
    trial, plain = fed([])
    batch = plain(trial)
    kinds = np.concatenate([[group.block.kind] * group.weights.size for group in batch.groups])
    steps = 1e-6 * np.eye(trial.size)
    jacobian = np.transpose([batch.residual(trial.moved(h)) - batch.residual(trial.moved(-h)) for h in steps]) / 2e-6
    residual = batch.residual(trial)
    if measure is gradient_norm:
        sizes = np.array([np.linalg.norm(2 * residual[kinds == kind] @ jacobian[kinds == kind]) for kind in KINDS])
    else:
        sizes = np.array([np.sum(jacobian[kinds == kind] ** 2) for kind in KINDS])
    wanted = 0.9 + 0.1 * sizes.mean() / (sizes + 1e-5 * sizes.mean())
    weighted = fed([Balanced(measure)])[1](trial).residual(trial)
    found = [np.sum(weighted[kinds == kind] ** 2) / np.sum(residual[kinds == kind] ** 2) for kind in KINDS]
    assert found == pytest.approx(wanted, rel=1e-6)


def test_soap_is_adam_in_the_eigenbases():
    rng = np.random.default_rng(0)
    first, *later = rng.standard_normal((REFRESH + 3, 3, 3))
    rule = scale_by_soap([(3, 3)])
    with jax.enable_x64(True):
        update = jax.jit(rule.update)
        direction, state = update(first.ravel(), rule.init(first.ravel()))
        assert not direction.any()
        left, _, right = np.linalg.svd(first)
        right = right.T
        products = [(1 - DECAY) * first @ first.T, (1 - DECAY) * first.T @ first]
        mean = square = np.zeros((3, 3))
        for count, gradient in enumerate(later, 1):
            mean = DECAY * mean + (1 - DECAY) * gradient
            square = DECAY * square + (1 - DECAY) * (left.T @ gradient @ right) ** 2
            wanted = left @ (left.T @ mean @ right / np.sqrt(square * (1 - DECAY**count))) @ right.T
            direction, state = update(gradient.ravel(), state)
            assert np.array(direction) == pytest.approx(wanted.ravel(), abs=1e-5)
            products = [DECAY * old + (1 - DECAY) * g @ g.T for old, g in zip(products, (gradient, gradient.T))]
            if count == REFRESH:
                orders = [np.argsort(-np.diag(q.T @ product @ q)) for q, product in zip((left, right), products)]
                square = square[np.ix_(*orders)]
                left, right = (np.linalg.qr(p @ q[:, o])[0] for p, q, o in zip(products, (left, right), orders))
    assert weight_shapes(MLP((False,), 1, (3,))) == [(1, 3), (3,), (3, 1), (1,)]


@pytest.mark.parametrize("length", [0.05, 1.0])
def test_ssbroyden_is_a_scaled_member_of_broydens_family(length):
    """Against the family's direct form, B ← τ(B - Bs(Bs)ᵀ/sᵀBs + θ·sᵀBs·wwᵀ) + yyᵀ/yᵀs, for B = H⁻¹."""
    rng = np.random.default_rng(1)
    inverse, hessian = (root @ root.T / 4 + 0.2 * np.eye(4) for root in rng.standard_normal((2, 4, 4)))
    inverse *= length
    gradient = rng.standard_normal(4)
    s = -0.7 * inverse @ gradient
    y, direct = hessian @ s, np.linalg.inv(inverse)
    b, h = s @ direct @ s / (y @ s), y @ inverse @ y / (y @ s)
    a = b * h - 1
    rho = min(1, h * (1 - np.sqrt(a / (1 + a))))
    theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
    q, kappa = abs(1 + a * theta) ** (-1 / 3), min(1, 1 / b)
    tau = min(kappa * q, 1 + a * theta) if theta <= 0 else kappa * min(q, 1 / theta)
    bs, w = direct @ s, y / (y @ s) - direct @ s / (s @ direct @ s)
    wanted = tau * (direct - np.outer(bs, bs) / (s @ bs) + theta * (s @ bs) * np.outer(w, w)) + np.outer(y, y) / (y @ s)
    with jax.enable_x64(True):
        found = np.array(updated_inverse(inverse, s, gradient, gradient + y))
    assert found @ y == pytest.approx(s)
    assert found @ wanted == pytest.approx(np.eye(4), abs=1e-9)


def test_a_piratenet_starts_as_the_initial_condition_at_all_times():
    trial, feed = fed([], Pirate((False, False), 1, 32, 1))
    points = np.random.default_rng(1).random((200, 2))
    started = parts.started(feed.system, trial, np.random.default_rng(0))
    assert values(started, points)[:, 0] == pytest.approx(np.sin(np.pi * points[:, 1]), abs=0.1)


@pytest.mark.parametrize(
    "settings",
    [
        dict(network="piratenet", width=6),
        dict(network="spinn", width=4),
        dict(network="kan", width=2, depth=1),
        dict(weighting="grad-norm", width=5),
        dict(weighting="ntk", width=5),
        dict(optimizer="soap", width=6, depth=2, steps=1500, learning_rate=1e-2, points={"interior": 50}),
        dict(optimizer="ssbroyden", width=6, depth=2, steps=100, points={"interior": 50}),
    ],
    ids=lambda settings: next(iter(settings.values())),
)
def test_each_part_solves_and_is_saved(settings, tmp_path):
    colloca.solve(line(), method="plain", tol=2e-3, time=120, **settings).save(tmp_path)
    x = np.linspace(0, 1, 30)
    assert colloca.load(tmp_path)(x=x) == pytest.approx(np.sin(2 * x) / np.sin(2), abs=3e-3)


def test_a_curriculum_keeps_to_the_steps_that_it_is_given():
    settings = dict(curriculum={"k": [1, 0.1]}, stages=3, steps=12, width=3, depth=1, tol=1e-9)
    assert attempt(heat(), method="curriculum", **settings).report["steps"] == 12


def test_a_comparison_gives_every_method_the_same_network():
    problem = heat(conditions=["u = sin(2*pi*x) at t = 0", "periodic in x"])

    def network(entry, tuned):
        settings = held_settings(problem, entry_settings(entry), {}, tuned)
        return parts.network(System.of(problem), recipe_for(problem, settings))

    entries = "plain", "causal", "r3", "self-adaptive", "marching", "plain:adam", "ntk"
    assert {network(entry, False) for entry in entries} == {MLP((False, True), 1, (20, 20, 20), "tanh", 2.0)}
    assert len({network(entry, True) for entry in entries}) == 4


def test_a_comparison_takes_seeds_and_says_what_differed():
    comparison = colloca.compare(line(), ["auto", "plain", "r3", "spinn"], tol=1e-2, seed=3, seeds=2, width=4, steps=40)
    assert [run.report["seed"] for run in comparison.runs["r3"]] == [3, 4]
    assert "2 converged" in comparison.table()
    assert "optimiser: gauss-newton; steps: at most 40" in comparison.note
    assert "Not the same network: mlp for plain, r3; spinn for spinn." in comparison.note
    assert "bind auto" in comparison.note


def test_an_entry_names_each_part_once():
    assert entry_settings("r3:causal:msffn") == {"name": "r3", "weighting": "causal", "network": "msffn"}
    with pytest.raises(InputError, match="second"):
        entry_settings("adam:soap")
    with pytest.raises(InputError, match="Did you mean 'adam'"):
        colloca.compare(line(), ["auto", "plain"], optimizer="adma")
