"""Operators with a source that is made to give a chosen solution, at scales from 1e-6 to 1e6."""

import random

import numpy as np

import colloca
from colloca.language.evaluate import evaluate
from colloca.problem.patches import leaves

from .cases import Case, Draw

# Each operator acts on U. The coordinates S and X, Y run over the unit range; c is the strength of a nonlinear term.
OPERATORS = {
    "ode": ("t", "Ds(U) + {a}*U + {c}*U^3", 1),
    "oscillator": ("t", "Ds(Ds(U)) + {b}^2*U + {c}*U^3", 2),
    "two-point": ("x", "-Dx(Dx(U)) + {a}*Dx(U) + {c}*U^3", 0),
    "elliptic": ("xy", "-Dx((1 + X*Y)*Dx(U)) - Dy(Dy(U)) + {a}*U + {c}*U^3", 0),
    "parabolic": ("tx", "Ds(U) - {a}/20*Dx(Dx(U)) + {c}*U*Dx(U)", 1),
    "hyperbolic": ("tx", "Ds(Ds(U)) - {a}*Dx(Dx(U)) + {c}*sin(U)", 2),
}


def apply(operator: str, field: str) -> str:
    """An operator's text, with each D(...) written as a derivative in physical units."""
    text = operator.replace("U", field)
    while (start := max(text.rfind(f"D{axis}(") for axis in "sxy")) >= 0:
        depth, end = 1, start + 3
        while depth:
            depth += {"(": 1, ")": -1}.get(text[end], 0)
            end += 1
        name = text[start + 1].replace("s", "t")
        text = f"{text[:start]}(L{name}*diff({text[start + 3 : end - 1]}, {name})){text[end:]}"
    return text


def manufactured(draw: Draw) -> Case:
    rng = random.Random(int(draw.rng.integers(2**32)))
    names, operator, starts = draw.one_of(*OPERATORS.values())
    operator = operator.format(a=round(rng.uniform(0.3, 3), 2), b=rng.randint(2, 30), c=rng.choice([0, 0, 0.5, 1]))
    units = [{"t": "S", "x": "X", "y": "Y"}[name] for name in names]

    def line(size: float) -> str:
        return " + ".join(f"{rng.uniform(-size, size):.2f}*({unit} - {rng.uniform(0.2, 0.8):.2f})" for unit in units)

    sharp = 10 ** rng.uniform(0.7, 2.5 if len(names) == 1 else 1.4)
    features = {
        "smooth": f"exp({line(1.5)})/2",
        "wave": f"sin({line(25)})",
        "front": f"tanh({line(sharp)})",
        "pulse": f"exp(-{sharp**2:.0f}*({' + '.join(f'({unit} - {rng.uniform(0.2, 0.8):.2f})^2' for unit in units)}))",
        "pole": f"0.1/(0.1 + ({line(2)})^2)",
    }
    feature = rng.choice(list(features))
    size = 10 ** rng.uniform(-6, 6)
    define = {f"L{name}": 10 ** rng.uniform(-6, 6) for name in names}
    define |= {unit: f"{name}/L{name}" for unit, name in zip(units, names)}
    define |= {
        "shape": f"{features[feature]} + 0.5*cos({line(4)})",
        "size": size,
        "base": size * rng.choice([0, 0, 100]),
    }
    define |= {"g": "base + size*shape"}
    conditions = ["u = g at t = 0", "u_t = diff(g, t) at t = 0"][:starts]
    if "x" in names:
        conditions += rng.choice([["u = g on boundary"], ["u_x = diff(g, x) at x = 0", "u = g elsewhere"]])
    keys = dict(
        unknowns=["u"],
        equations=[f"{apply(operator, '((u - base)/size)')} = {apply(operator, 'shape')}"],
        conditions=conditions,
        domain={name: (0, f"L{name}") for name in names},
        define=define,
    )
    points = {name: draw.points(0, define[f"L{name}"]) for name in names}
    true = evaluate(colloca.Problem(**keys).expression("g"), leaves(np.column_stack(list(points.values()))))
    return Case(keys, points, {"u": true}, tightest=1e-7 if len(names) == 1 else 1e-5)


FAMILIES = [manufactured]
