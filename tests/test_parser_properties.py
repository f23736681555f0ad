"""Seeded random texts: what is well formed means what arithmetic says, and anything else is an InputError."""

import contextlib
import math
import random
from xml.etree import ElementTree

import numpy as np
import pytest

from colloca import InputError, Problem
from colloca.language.evaluate import evaluate
from colloca.language.expressions import Reader
from colloca.language.nodes import Coordinate
from colloca.language.scope import Scope
from colloca.language.typeset import typeset
from colloca.language.units import read_unit

SUM, PRODUCT, SIGNED, POWER, ATOM = range(5)  # how tightly each form binds
SMOOTH = {"sin": math.sin, "cos": math.cos, "tanh": math.tanh, "atan": math.atan, "erf": math.erf}


def written(rng, depth):
    """A text with no more brackets than it needs, how tightly it binds, and its function of x."""

    def operand(binding):
        text, own, function = written(rng, depth - 1)
        return (text if own >= binding else f"({text})"), function

    kind = rng.choice(["+", "-", "*", "/", "^", "sign", "call"] if depth else ["x", "number"])
    if kind == "x":
        return "x", ATOM, lambda x: x
    if kind == "number":
        digits = rng.choice(["2", "0.5", ".25", "3.", "1e-1", "1.5E+0"])
        return digits, ATOM, lambda x: float(digits)
    if kind == "call":
        name = rng.choice(list(SMOOTH))
        text, inner = operand(SUM)
        return f"{name}({text})", ATOM, lambda x: SMOOTH[name](inner(x))
    if kind == "sign":
        text, inner = operand(SIGNED)
        return f"{rng.choice('-−')}{text}", SIGNED, lambda x: -inner(x)
    if kind == "^":
        text, base = operand(ATOM)
        return f"{text}{rng.choice(['^', '**'])}2", POWER, lambda x: base(x) ** 2
    binding = SUM if kind in "+-" else PRODUCT
    first, left = operand(binding)
    second, right = operand(binding + 1)
    if kind == "/":
        return f"{first}/(2 + cos({second}))", binding, lambda x: left(x) / (2 + math.cos(right(x)))
    operation = {"+": np.add, "-": np.subtract, "*": np.multiply}[kind]
    return f"{first} {kind} {second}", binding, lambda x: operation(left(x), right(x))


def value_at(text, x):
    return evaluate(Reader(Scope(("x",), ())).expression(text), {Coordinate: np.array([x])})


@pytest.mark.parametrize("seed", range(4))
def test_texts_mean_what_arithmetic_says(seed):
    rng = random.Random(seed)
    for _ in range(40):
        text, _, function = written(rng, 4)
        x, step = rng.uniform(-1, 1), 1e-5
        assert value_at(text, x) == pytest.approx(function(x), rel=1e-10, abs=1e-12), text
        slope = (function(x + step) - function(x - step)) / (2 * step)
        assert value_at(f"diff({text}, x)", x) == pytest.approx(slope, rel=1e-5, abs=1e-6), text
        assert ElementTree.fromstring(typeset(text, "expression")).tag == "math"


@pytest.mark.parametrize("seed", range(2))
def test_products_of_units_multiply(seed):
    rng = random.Random(seed)
    sizes = {"mm": 1e-3, "km": 1e3, "min": 60, "g": 1e-3, "kPa": 1e3, "mA": 1e-3, "K": 1}
    for _ in range(50):
        powers = [(rng.choice(list(sizes)), rng.randint(-3, 3)) for _ in range(rng.randint(1, 4))]
        unit = read_unit(rng.choice("* ·").join(f"{name}^{power}" for name, power in powers))
        assert unit.scale == pytest.approx(math.prod(sizes[name] ** power for name, power in powers))
        assert read_unit(str(unit.dimension)).dimension == unit.dimension


LEAVES = "u v u_x u_t x y t L 0 1 -2 0.5 1e308 pi inf eye normal boundary 2[mm] 20[degC] 0[s] [u,v] [[1,x],[y,u]]"
CALLS = (
    "sin sqrt log abs sign delta atan2 min grad div laplace dn dot diff where value integral inside sum mean maximum"
)
FORMS = ["{} + {}", "{} - {}", "{}*{}", "{}/{}", "({})^({})", "[{}, {}]", "({})[{}]", "{} < {}", "x = {}", "-{}"]


def nonsense(rng, depth):
    """Well-formed pieces, put together with no regard for their meaning."""
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(LEAVES.split())
    parts = [nonsense(rng, depth - 1) for _ in range(3)]
    if rng.random() < 0.5:
        return rng.choice(FORMS).format(*parts)
    name = rng.choice([*CALLS.split(), "transpose", "trace"])
    return f"{name}({', '.join(parts[: rng.choice([1, 1, 2, 2, 3])])})"


def mistyped(rng, text):
    place = rng.randrange(len(text))
    return text[:place] + rng.choice(["", *"()[],=^'.é∞ ", " in ", " at "]) + text[place + 1 :]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("range_of_x", [[0, 1], [0, "1[m]"], [0, "inf"], [0, "1 + t"]], ids=str)
def test_any_text_is_read_or_refused(seed, range_of_x):
    rng = random.Random(seed)
    sound = dict(unknowns=["u", "v"], equations="[u_t, v_t] = 0", define={"L": 2})
    sound["domain"] = {"t": [0, 1], "x": range_of_x, "y": [0, 1]}
    accepted = 0
    for _ in range(100):
        text = nonsense(rng, rng.randint(1, 3))
        if rng.random() < 0.2:
            text = mistyped(rng, text)
        uses = [
            {"equations": f"u_t = {text}"},
            {"conditions": f"u = {text} on boundary"},
            {"conditions": f"u = 0 at x = {text}"},
            {"outputs": {"a": f"maximum({text})"}},
            {"domain": sound["domain"] | {"y": [0, text]}},
        ]
        with contextlib.suppress(InputError):
            Problem(**sound | rng.choice(uses))._repr_html_()
            accepted += 1
    assert 0 < accepted < 100
