"""Python functions are traced into expressions, with the values and derivatives that JAX gives them."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import colloca
from colloca.language.calculus import diff
from colloca.language.evaluate import evaluate
from colloca.language.features import Features
from colloca.language.nodes import Coordinate, Supplied, find
from colloca.problem.functions import Absent, formula_of, function_node

X = Coordinate.of(0)
KNOTS = np.array([0, 1, 1.3, 1.301, 1.302, 3])
SPIKE = np.array([0, 0, 0, 1.0, 0, 0])


def pulse(x):
    return jnp.exp(-(((x - 1.3) / 1e-7) ** 2))


TRANSPARENT = {
    "elementary": lambda x: jnp.sin(3 * x) ** 2 / jnp.sqrt(1 + x) + jnp.arctan2(x, 1.0) - 2**x + jnp.cbrt(x - 1),
    "comparisons": lambda x: jnp.where((x > 1) & ~(x >= 2) | (x < 0.2), x**2, -x) + (x <= 1.5) + jnp.clip(x, 1, 2),
    "nested": jax.jit(lambda x: jax.nn.relu(x - 1) + jax.nn.softplus(x) + jax.nn.sigmoid(x) + jnp.expm1(x)),
    "arrays": lambda x: jnp.sum(jnp.sin(jnp.arange(1, 6) * x)) + jnp.array([x, 1, x**2])[::-1] @ jnp.ones(3),
    "reductions": lambda x: jnp.max(jnp.outer(jnp.array([x, 1.0]), jnp.array([1, x, 2 - x]))) + jnp.sinc(x),
    "branch": lambda x: jax.lax.cond(x > 1, jnp.cos, jnp.exp, x),
}
PARTLY_OPAQUE = {
    "special": lambda x: jax.scipy.special.gammaln(2 + jnp.sin(x)) + x % 0.7,
    "look-up": lambda x: jnp.interp(x, KNOTS, KNOTS**2) + jnp.asarray(KNOTS)[(2 * x).astype(int)],
    "loop": lambda x: jax.lax.fori_loop(0, 5, lambda _, y: jnp.cos(y), x),
}
OPAQUE = {
    "complex": lambda x: jnp.real(jnp.exp(1j * x)),
    "long": lambda x: jnp.mean(jnp.sin(jnp.arange(3000) * x / 1e3)),
}


@pytest.mark.parametrize("name", TRANSPARENT | PARTLY_OPAQUE | OPAQUE)
def test_values_and_slopes_are_those_of_jax(name):
    function = (TRANSPARENT | PARTLY_OPAQUE | OPAQUE)[name]
    node = function_node("f", function, ("x",))
    points = np.random.default_rng(0).uniform(0, 3, 50)
    with jax.enable_x64(True):
        values, slopes = jax.vmap(jax.value_and_grad(function))(points)
    assert evaluate(node, {X: points}) == pytest.approx(np.asarray(values), rel=1e-11, abs=1e-13)
    assert evaluate(diff(node, 0, piecewise=True), {X: points}) == pytest.approx(np.asarray(slopes), abs=1e-10)
    assert bool(find(Supplied, node)) == (name not in TRANSPARENT)


@pytest.mark.parametrize(
    "function",
    [
        pulse,
        lambda x: pulse(x) + PARTLY_OPAQUE["look-up"](x),
        lambda x: jnp.where(x % 1.3 < 1e-3, x > 1, 0),
        lambda x: jnp.interp(x, KNOTS, SPIKE),
        lambda x: jnp.real(jnp.exp(1j * x - ((x - 1.3) / 1e-3) ** 2)),
    ],
)
def test_a_pulse_inside_a_function_is_flagged(function):
    features = Features([function_node("f", function, ("x",))])
    samples = np.linspace([1.01, 2.02], [1.99, 2.48], 8).T
    assert features.hidden({X: np.array([1, 2.01])}, {X: np.array([2, 2.49])}, {X: samples}).tolist() == [True, False]


def layered(conductivity):
    return colloca.Problem(
        unknowns=["u"],
        equations=["diff(k*u_x, x) = 0"],
        conditions=["u = 0 at x = 0", "u = 1 at x = 1"],
        domain={"x": (0, 1)},
        define={"k": conductivity},
    )


def test_a_jump_in_a_function_is_an_interface_and_a_saved_run_keeps_its_place():
    problem = layered(lambda x: jnp.where((x > 0.3) & (x**2 < 0.5), 10.0, 1.0 + x))
    formula = json.loads(json.dumps(formula_of(problem.scope.definitions["k"])))
    loaded = layered(Absent("k", ["x"], formula))
    assert len(problem.division.regions.tests) == 1
    assert loaded.division.regions.tests == problem.division.regions.tests


def test_a_staircase_has_its_interfaces_and_a_look_up_is_refused():
    solution = colloca.solve(layered(lambda x: 1 + jnp.floor(3 * x)))
    assert solution("u_x", x=0.1) == pytest.approx(3 / (1 + 1 / 2 + 1 / 3), rel=1e-6)
    with pytest.raises(colloca.InputError, match="cannot be placed by a Python function"):
        colloca.solve(layered(lambda x: 1.0 + jnp.searchsorted(KNOTS / 2, x)))
