"""A cell's network against its definition, and the order of the steps in time that are built on it."""

import math

import numpy as np
import pytest
from numpy.polynomial import legendre

from colloca.discretise.stages import Stages, radau
from colloca.networks.sines import FREQUENCY, CellNetwork, SineLayer, time_layer

X, WEIGHTS = legendre.leggauss(60)


@pytest.mark.parametrize("layer", [SineLayer(1, 2), SineLayer(8, 2), SineLayer(25, 2), time_layer(9)])
def test_outputs_are_orthonormal(layer):
    outputs = layer.outputs(X)
    assert outputs.T @ (WEIGHTS[:, None] / 2 * outputs) == pytest.approx(np.eye(layer.degree + 1), abs=1e-12)


@pytest.mark.parametrize("neuron", range(7))
def test_a_layer_holds_each_neuron_with_its_derivatives(neuron):
    def wave(order):
        phase = np.pi / 2 * (order - neuron % 2)
        return (neuron * FREQUENCY) ** order * np.cos(neuron * FREQUENCY * X + phase)

    layer = time_layer(neuron)
    coefficients = (WEIGHTS / 2 * wave(0)) @ layer.outputs(X)
    for order in range(3):
        assert layer.outputs(X, order) @ coefficients == pytest.approx(wave(order), abs=1e-10)


def test_a_quadratic_is_held_exactly():
    points = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    x, y, z = points.T
    values, mixed = CellNetwork(3, 2).table(points, [(0, 0, 0), (1, 0, 1)])
    quadratic = 1 + x - y**2 + 3 * x * z
    coefficients = np.linalg.lstsq(values, quadratic)[0]
    assert values @ coefficients == pytest.approx(quadratic, abs=1e-13)
    assert mixed @ coefficients == pytest.approx(3, abs=1e-12)


@pytest.mark.parametrize("orders", [(0,), (3,), (0, 0), (1, 2), (1, 0, 1)])
def test_each_derivative_is_the_slope_of_the_one_below(orders):
    dimension = len(orders)
    network = CellNetwork(dimension, 7)
    points = np.random.default_rng(0).uniform(-1, 1, (2, 20, dimension))
    assert network.size == math.comb(7 + dimension, dimension)
    for unit in np.eye(dimension, dtype=int):
        step = 1e-5 * unit
        differences = (network.table(points + step, [orders]) - network.table(points - step, [orders])) / 2e-5
        exact = network.table(points, [tuple((orders + unit).tolist())])
        assert np.abs(differences - exact).max() < 1e-7 * np.abs(exact).max()


def amplification(stages, z):
    """u(1) for u' = zu and u(0) = 1, from one step: D(U - 1) = zU."""
    derivative = radau(stages).derivative
    return np.linalg.solve(derivative - z * np.eye(stages), derivative.sum(axis=1))[-1]


@pytest.mark.parametrize("stages", [3, 4])
def test_a_step_has_radaus_order(stages):
    """With s stages, that is 2s - 1."""
    errors = [abs(amplification(stages, 8j / count) ** count - np.exp(8j)) for count in (4, 8)]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2 * stages - 1, abs=0.4)


@pytest.mark.parametrize("stages", range(3, 11))
def test_a_step_damps_stiff_modes_and_amplifies_no_wave(stages):
    assert abs(amplification(stages, -1e8)) < 1e-6
    assert max(abs(amplification(stages, 1j * y)) for y in np.geomspace(0.01, 1000, 200)) < 1 + 1e-8


@pytest.mark.parametrize("stages", [3, 4, 9])
def test_the_modes_put_the_derivative_together_again(stages):
    scheme = radau(stages)
    rebuilt = (scheme.from_modes * scheme.shifts) @ scheme.to_modes
    assert rebuilt.real == pytest.approx(scheme.derivative, abs=1e-8)


@pytest.mark.parametrize("length", [0.5, -0.5])
def test_rates_at_the_stages(length):
    stages = Stages(radau(9), 1.0, length, np.array([[np.sin(1)], [np.cos(1)]]))
    t = stages.times
    rates = stages.rates(np.sin(t)[:, None])[:, :, 0]
    assert rates == pytest.approx(np.array([np.sin(t), np.cos(t), -np.sin(t)]), abs=1e-8)
