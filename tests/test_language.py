import math
import random

import numpy as np
import pytest

from colloca import InputError
from colloca.language.calculus import diff
from colloca.language.evaluate import evaluate
from colloca.language.expressions import Reader
from colloca.language.nodes import Coordinate, Jet
from colloca.language.scope import Scope


def read(text, **definitions):
    return Reader(Scope(("t", "x", "y"), ("u", "v"), definitions, time=0)).expression(text)


def value(expression, t=0.3, x=0.7, y=0.2):
    return evaluate(expression, {Coordinate.of(axis): np.float64(each) for axis, each in enumerate((t, x, y))})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -0.49),
        ("2^3^2", 512),
        ("exp(2000.5*(x - 0.7)) + exp(1)", 1 + math.e),
        ("2**-1", 0.5),
        ("1 - 2 - 3", -4),
        ("8/4/2", 1),
        ("1e-3*2.5E2 + .5", 0.75),
        ("2×π − 1", 2 * math.pi - 1),
        ("x +\n  y", 0.9),
        ("min(x, y, t) + max(x, 1)", 1.2),
        ("abs(y - x)*sign(y - x)", -0.5),
        ("atan2(y, -x)", math.atan2(0.2, -0.7)),
        ("erf(x) + 2*erfc(y) + sech(t)", math.erf(0.7) + 2 * math.erfc(0.2) + 1 / math.cosh(0.3)),
        ("where(0 < y < x and not t > 1, 2, 3)", 2),
        ("where(x <= 0.7, 1, 0) + where(x < 0.7 or y == 0.2, 2, 0)", 3),
        ("where(x < 0, log(-x), 5)", 5),
        ("dot([x, y], [2, 3])", 2),
        ("grad(x*y^2)[2]", 0.28),
        ("laplace(x^2*y + t^2)", 0.4),
        ("div([x*y, y^2])", 0.6),
        ("diff(sin(x*t), x, 2)", -0.09 * math.sin(0.21)),
        ("diff(where(t < 1, x^2, x), x)", 1.4),
    ],
)
def test_values(text, expected):
    with np.errstate(all="ignore"):
        assert value(read(text)) == pytest.approx(expected)


def test_derivative_spellings_agree():
    assert read("u_xy") == read("u_yx") == read("diff(diff(u, x), y)") == Jet.of(0, (0, 1, 1))
    assert read("diff(u*v, t)") == read("u_t*v + u*v_t")


def test_declared_names_hide_built_in_ones():
    assert (
        value(read("E*I + gamma + lambda + pi + T_inf", E="2", I="3", gamma="E", pi="3", T_inf="1", **{"lambda": "1"}))
        == 13
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2x", r"2\*x"),
        ("u''", "u_xx"),
        ("kapa*u", "Did you mean 'kappa'"),
        ("u_z", "one-letter"),
        ("ln(x)", "'log'"),
        ("sin(x", "never closed"),
        ("sin(x, y)", "number of arguments"),
        ("u(0)", "at t = 0"),
        ("9^9^9^9", "not a finite"),
        ("1/0", "not a finite"),
        ("sqrt(-1)", "not a finite"),
        ("(" * 5000 + "x" + ")" * 5000, "nest"),
        ("-" * 5000 + "x", "nests"),
        ("x[1]", "only a vector"),
        ("div([u, v, u])", "2 components"),
        ("2*(x < 1)", "not a number"),
        ("div(where(u < 0.5, 1, 2)*grad(u))", "free boundary"),
        ("diff(delta(x - 0.5), x)", "no derivative"),
        ("delta(u)", "of the coordinates"),
        ("where(inside(core), 1, 2)", r"Add it to \[shapes\]"),
        ("sum(x)", "this is a scalar"),
        ("__import__('os')", "only mathematics"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_the_cause(text, words):
    with pytest.raises(InputError, match=words):
        read(text, kappa="1")


def test_errors_point_at_the_text():
    with pytest.raises(InputError) as error:
        read("u + 3*speed")
    assert str(error.value).endswith("    u + 3*speed\n          ^^^^^")


def test_runaway_definitions_are_refused():
    with pytest.raises(InputError, match="a -> b -> a"):
        read("a", a="b + 1", b="2*a")
    doubling = {f"d{n + 1}": f"sin(d{n}) + cos(d{n})" for n in range(40)}
    with pytest.raises(InputError, match="terms"):
        read("d40", d0="x", **doubling)


def random_expression(rng, depth):
    """The same smooth expression as text and as a Python function of x."""
    if not depth:
        number = round(rng.uniform(0.5, 2), 2)
        return rng.choice([("x", lambda x: x), (str(number), lambda x: number)])
    (a, f), (b, g) = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    return rng.choice(
        [
            (f"({a} + {b})", lambda x: f(x) + g(x)),
            (f"({a} - {b}*{a})", lambda x: f(x) - g(x) * f(x)),
            (f"({a}/(1 + {b}^2))", lambda x: f(x) / (1 + g(x) ** 2)),
            (f"((2 + sin({a}))^cos({b}))", lambda x: (2 + math.sin(f(x))) ** math.cos(g(x))),
            (f"atan2({a}, 2 + tanh({b}))", lambda x: math.atan2(f(x), 2 + math.tanh(g(x)))),
            (f"sqrt(1 + exp(-{a}^2))", lambda x: math.sqrt(1 + math.exp(-(f(x) ** 2)))),
            (f"erf(sech({a}))", lambda x: math.erf(1 / math.cosh(f(x)))),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions_match_python_and_finite_differences(seed):
    text, function = random_expression(random.Random(seed), 3)
    expression = read(text)
    assert value(expression) == pytest.approx(function(0.7), rel=1e-12)
    assert value(diff(expression, 1)) == pytest.approx((function(0.7 + 1e-6) - function(0.7 - 1e-6)) / 2e-6, abs=1e-7)


def test_random_text_gives_a_value_or_our_own_error():
    rng = random.Random(0)
    words = ["x", "u", "u_x", "2", "0", "1e308", *"()[],+-*/^=<'.", "and", "not", "normal"]
    words += ["sin", "log", "grad", "div", "dot", "diff", "where", "value", "max"]
    outcomes = set()
    for _ in range(4000):
        try:
            read(" ".join(rng.choices(words, k=rng.randint(1, 7))))
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
