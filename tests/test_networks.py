"""Every architecture's derivatives against finite differences, and what makes each one that architecture."""

import jax
import numpy as np
import pytest

from colloca.networks.convolutional import Convolutional
from colloca.networks.decomposed import Decomposed
from colloca.networks.fourier import Fourier
from colloca.networks.layers import spline
from colloca.networks.recurrent import Recurrent
from colloca.networks.taylor import plan_for
from colloca.networks.transformer import Transformer

PERIODIC = (False, True)
NETWORKS = {
    "msffn": Fourier(PERIODIC, 2, (4, 4), (1.0, 2.0), (1.0, 3.0), 0),
    "cnn": Convolutional(PERIODIC, 2, (6, 4), (2, 2), 5),
    "rnn": Recurrent(PERIODIC, 2, (4, 4), 3, 7, 3, 0),
    "transformer": Transformer(PERIODIC, 2, 4, 1, 0),
    "steady transformer": Transformer(PERIODIC, 2, 4, 1, None),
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
