"""Hand-written derivatives against JAX's, and Jacobians against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from colloca import Problem
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.geometry.box import Box
from colloca.linalg.damped import NormalEquations, Orthogonal
from colloca.networks.mlp import MLP
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Trial, values
from colloca.strategies.starts import network_for


def oracle(network, weights, orders):
    def function(point):
        pairs = [
            [jnp.cos(jnp.pi * s), jnp.sin(jnp.pi * s)] if wraps else [s] for s, wraps in zip(point, network.periodic)
        ]
        state = jnp.array([entry for pair in pairs for entry in pair])
        *hidden, (last, bias) = network.layers(weights)
        for depth, (matrix, shift) in enumerate(hidden):
            state = (jnp.tanh if depth else getattr(jnp, network.activation))(state @ matrix + shift)
        return state @ last + bias

    def along(inner, axis):
        return lambda point: jax.jvp(inner, (point,), (jnp.eye(len(point))[axis],))[1]

    for axis in np.repeat(range(len(orders)), orders):
        function = along(function, axis)
    return function


@pytest.mark.parametrize("seed", range(8))
def test_taylor_mode_matches_nested_differentiation(seed):
    rng, dimension = np.random.default_rng(seed), seed % 4 + 1
    network = MLP(tuple(rng.random(dimension) < 0.4), 2, (4, 3), ("tanh", "sin")[seed // 4], 2.0)
    weights, direction = rng.normal(size=(2, network.size))
    orders = tuple(rng.multinomial(4, np.ones(dimension) / dimension).tolist())
    plan, points = plan_for([orders], dimension), rng.uniform(-1, 1, (3, dimension))
    with jax.enable_x64(True):
        want, change = jax.jvp(lambda w: jax.vmap(oracle(network, w, orders))(points), (weights,), (direction,))
    assert network.jets(weights, points, plan)[-1] == pytest.approx(np.array(want), rel=1e-9, abs=1e-11)
    assert network.tangent(weights, direction, points, plan)[1][-1] == pytest.approx(
        np.array(change), rel=1e-9, abs=1e-11
    )


@pytest.mark.parametrize("tangents", [0, 2])
def test_jacobian_matches_finite_differences(tangents):
    problem = Problem(
        unknowns=["u", "v"],
        equations=["u_t + v*u_x = abs(u)*v_xx + value(u^2, x = 1)", "v_tt = exp(u_tx)*sin(x)"],
        conditions=["v periodic in x", "dn(u) = u^3 on boundary", "u = v at t = 0"],
        domain={"t": (0, 2), "x": (1, 4)},
    )
    rng, network = (
        np.random.default_rng(0),
        network_for(System.of(problem), lambda periodic, outputs, _: MLP(periodic, outputs, (5, 4))),
    )
    trial = Trial(network, rng.normal(size=network.size), problem.box, np.array([3.0, 0]), np.array([0.2, 5]))
    for _ in range(tangents):
        trial = trial.enriched(rng)
    batch = GuidedSampler(System.of(problem), rng).draw(trial, 100)
    step = 1e-6 * rng.normal(size=trial.size)
    difference = (batch.residual(trial.moved(step)) - batch.residual(trial.moved(-step))) / 2
    assert batch.linearise(trial)[1] @ step == pytest.approx(difference, rel=1e-5, abs=1e-13)


def test_reframing_and_widening_keep_the_function():
    rng, network = np.random.default_rng(0), MLP((False, True), 1, (6, 6))
    trial = Trial(network, rng.normal(size=network.size), Box((0, 0), (2, 1)), np.array([300.0]), np.array([4.0]))
    later = Box((2, 0), (2.5, 1))
    points = later.sample(20, rng)
    assert values(trial.reframed(later, np.array([1.0]), np.array([0.1])), points) == pytest.approx(
        values(trial, points)
    )
    wide = Trial(*network.widened(trial.weights, 2, rng), trial.box, trial.offset, trial.scale)
    assert wide.size > 1.5 * trial.size
    assert values(wide, points) == pytest.approx(values(trial, points), abs=0.01)


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_damped_least_squares(shape):
    rng = np.random.default_rng(0)
    matrix, residual = rng.normal(size=shape), rng.normal(size=shape[0])
    matrix /= np.linalg.norm(matrix, axis=0)
    want = -np.linalg.solve(matrix.T @ matrix + 0.09 * np.eye(shape[1]), matrix.T @ residual)
    equations = NormalEquations(matrix)
    assert equations.factor(0.3)
    assert equations.solve(residual) == pytest.approx(want)
    step, left = Orthogonal(matrix, 0.3).solve(residual)
    assert step == pytest.approx(want)
    assert left == pytest.approx(np.hypot(np.linalg.norm(matrix @ want + residual), 0.3 * np.linalg.norm(want)))
