"""Every architecture's derivatives against finite differences, and what makes each one that architecture."""

import jax
import numpy as np
import pytest
from scipy.interpolate import BSpline

from colloca import Problem
from colloca.discretise.system import System
from colloca.networks.convolutional import Convolutional
from colloca.networks.decomposed import Decomposed
from colloca.networks.fourier import Fourier
from colloca.networks.kolmogorov_arnold import KolmogorovArnold
from colloca.networks.layers import spline
from colloca.networks.pirate import Pirate
from colloca.networks.recurrent import Recurrent
from colloca.networks.separable import Separable
from colloca.networks.taylor import plan_for
from colloca.networks.transformer import Transformer
from colloca.strategies import parts
from colloca.strategies.recipe import recipe_for

PERIODIC = (False, True)
NETWORKS = {
    "msffn": Fourier(PERIODIC, 2, (4, 4), (1.0, 2.0), (1.0, 3.0), 0),
    "cnn": Convolutional(PERIODIC, 2, (6, 4), (2, 2), 5),
    "rnn": Recurrent(PERIODIC, 2, (4, 4), 3, 7, 3, 0),
    "transformer": Transformer(PERIODIC, 2, 4, 1, 0),
    "steady transformer": Transformer(PERIODIC, 2, 4, 1, None),
    "piratenet": Pirate(PERIODIC, 2, 4, 1),
    "spinn": Separable(PERIODIC, 2, (3,), 2),
    "kan": KolmogorovArnold(PERIODIC, 2, (2,), 3, 4),
    "xpinn": Decomposed(PERIODIC, 2, (3, 3), (3, 1), False),
    "fbpinn": Decomposed(PERIODIC, 2, (3, 3), (3, 1), True),
}
VALUE = ((0, 0),)


@pytest.mark.parametrize("name", NETWORKS)
def test_derivatives_match_finite_differences(name):
    network, rng, plan = NETWORKS[name], np.random.default_rng(0), plan_for([(1, 0), (0, 2)], 2)
    weights, points = network.initial(rng) + 0.2 * rng.normal(size=network.size), rng.uniform(-0.9, 0.9, (6, 2))
    jets = network.jets(weights, points, plan)
    for row, lower, step in ((1, 0), (0, 0), (1e-5, 0)), ((0, 1), (0, 0), (0, 1e-5)), ((0, 2), (0, 1), (0, 1e-5)):
        change = (network.jets(weights, points + step, plan) - network.jets(weights, points - step, plan)) / 2e-5
        assert jets[plan.index(row)] == pytest.approx(change[plan.index(lower)], rel=1e-5, abs=1e-6)

    direction, cotangents = rng.normal(size=network.size), rng.normal(size=(1, *jets.shape))
    ahead, behind = (network.jets(weights + sign * 1e-6 * direction, points, plan) for sign in (1, -1))
    network.pull_back(weights, points, plan, cotangents, rows := np.empty((1, 6, network.size)))
    assert rows[0] @ direction == pytest.approx(np.sum(cotangents[0] * (ahead - behind) / 2e-6, axis=(0, 2)), rel=1e-5)

    left, right = (network.jets(weights, np.array([[0.3, end]]), plan) for end in (-1.0, 1.0))
    assert left == pytest.approx(right, abs=1e-10)


def test_splines_are_a_partition_of_unity_that_reproduces_lines():
    with jax.enable_x64(True):
        for value in -1.0, -0.37, 1.0:
            indices, values = map(np.array, spline(np.float64(value), 12, 4, False))
            assert values.sum() == pytest.approx(1)
            assert values @ indices == pytest.approx((value + 1) / 2 * 8 + 1.5)


def test_the_cnn_shares_its_kernels_across_the_grid():
    network = NETWORKS["cnn"]
    parameters = network.parameters(np.random.default_rng(0))
    shifted = parameters | {"grid": np.roll(parameters["grid"], 1, axis=1)}
    with jax.enable_x64(True):
        assert np.array(network.prepare(shifted)) == pytest.approx(np.roll(network.prepare(parameters), 4, axis=1))


def test_the_rnn_carries_its_starting_state_forward():
    network = NETWORKS["rnn"]
    parameters = network.parameters(np.random.default_rng(0))
    with jax.enable_x64(True):
        before, after = (network.prepare(parameters | {"start": parameters["start"] + shift})[0] for shift in (0, 1))
        assert (np.abs(np.array(after - before)).max(axis=1) > 1e-4).all()


@pytest.mark.parametrize(("name", "jumps"), [("xpinn", True), ("fbpinn", False)])
def test_subdomains_abut_or_blend(name, jumps):
    network = NETWORKS[name]
    weights, seam = network.initial(np.random.default_rng(0)), -1 / 3 if jumps else 0.0
    left, right = network.jets(weights, np.array([[seam - 1e-9, 0.2], [seam + 1e-9, 0.2]]), VALUE)[0]
    assert (np.abs(left - right).max() > 1e-4) == jumps


def at(network, parameters, *point):
    with jax.enable_x64(True):
        return np.array(network.at(parameters, jax.numpy.array(point)))


def test_the_transformer_attends_even_with_one_coordinate():
    problem = Problem(unknowns=["u"], equations=["u_x = 1"], conditions=["u = 0 at x = 0"], domain={"x": (0, 1)})
    network = parts.network(System.of(problem), recipe_for(problem, {"network": "transformer", "depth": 1}))
    parameters = network.parameters(np.random.default_rng(0))
    before = at(network, parameters, 0.3)
    parameters["blocks"][0]["attention"][0] *= -3  # the queries
    assert abs(at(network, parameters, 0.3) - before) > 1e-5


def test_a_piratenet_starts_linear_in_its_features_and_then_gates_its_blocks():
    network = Pirate((False,), 1, 4, 1)
    parameters = network.parameters(np.random.default_rng(0))
    phases = 0.3 * parameters["frequencies"][0]
    x = np.concatenate([np.cos(phases), np.sin(phases)])
    assert at(network, parameters, 0.3) == pytest.approx(x @ parameters["output"])

    def layer(weights, state):
        return np.tanh(state @ (weights[0] @ np.diag(weights[1])) + weights[2])

    u, v = (layer(gate, x) for gate in parameters["gates"])
    h = x
    for weights in parameters["blocks"][0][:2]:
        h = v + layer(weights, h) * (u - v)
    h = layer(parameters["blocks"][0][2], h)
    opened = at(network, parameters | {"alphas": np.array([0.25])}, 0.3)
    assert opened == pytest.approx((0.25 * h + 0.75 * x) @ parameters["output"])


def test_a_separable_network_has_its_rank_on_any_grid():
    network, rng = NETWORKS["spinn"], np.random.default_rng(0)
    grid = np.stack(np.meshgrid(*rng.uniform(-1, 1, (2, 7))), axis=-1).reshape(-1, 2)
    for output in network.jets(network.initial(rng), grid, VALUE)[0].T:
        assert np.linalg.matrix_rank(output.reshape(7, 7), tol=1e-12) == 2


def test_a_kan_sums_a_spline_and_a_silu_on_each_edge():
    network = KolmogorovArnold((False, False), 1, (3,), 4, 3)
    parameters = network.parameters(np.random.default_rng(0))
    knots = np.arange(-2.5, 2.6, 0.5)

    def layer(weights, inputs):
        splines = weights[1].reshape(len(inputs), 7, -1)
        return sum(w * x / (1 + np.exp(-x)) + BSpline(knots, c, 3)(x) for x, w, c in zip(inputs, weights[0], splines))

    wanted = layer(parameters[1], np.tanh(layer(parameters[0], [0.3, -0.8])))
    assert at(network, parameters, 0.3, -0.8) == pytest.approx(wanted)
