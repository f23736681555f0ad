"""Files past the limits, files as people type them, and random damage: only our own errors may come out."""

import copy
import os
import random
import re
import tomllib

import pytest
from conftest import heat

import colloca
from colloca import InputError, Problem
from colloca.examples import catalogue
from colloca.problem.checks import check, gaps
from colloca.problem.describe import describe
from colloca.results.page import report_page
from colloca.strategies.recipe import recipe_for

WIDE = {"t": (0, 1), "x": {"range": (0, 1), "dim": 1000}}


def defining(first, step, count):
    return {"k": f"d{count}", "d0": first} | {f"d{n + 1}": step.format(f"d{n}") for n in range(count)}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (dict(define={"k": "9^9^9^9"}), "not a finite"),
        (dict(define={"k": "(" * 10_000 + "1" + ")" * 10_000}), "longer than|nest"),
        (dict(define=defining("x", "sin({0})*cos({0})", 40)), "terms|nests"),
        (dict(define=defining("x", "[{0}, {0}]", 40)), "terms|nests"),
        (dict(define=defining("exp(sin(x*u))", "diff(sqrt({0}), x, 8)", 3)), "terms|order"),
        (dict(define=defining("tan(x)", "laplace(log({0}))", 30)), "terms|nests"),
        (dict(define=defining("x", "sin({0})", 1900)), "nests"),
        (dict(define=defining("x", "{0}", 5000)), "up to 2000"),
        (dict(define={"k": "a", "a": "b", "b": "k"}), "circle"),
        (dict(equations=["u_t = diff(u, x, 9)"]), "1 to 8"),
        (dict(unknowns=[f"u{n}" for n in range(10**5)]), "up to 100"),
        (dict(domain=dict.fromkeys("txyzw", (0, 1))), "vector coordinate"),
        (dict(domain=WIDE, define=defining("x", "sin({0})*cos({0})", 12) | {"k": f"dot(d12, {[1] * 1000})"}), "terms"),
    ],
)
def test_past_a_limit(changes, words):
    with pytest.raises(InputError, match=words):
        check(heat(**changes))


def test_a_huge_file_is_not_read(tmp_path):
    (tmp_path / "huge.toml").touch()
    os.truncate(tmp_path / "huge.toml", 10**10)
    with pytest.raises(InputError, match="larger than 1 MB"):
        Problem.load(tmp_path / "huge.toml")
    with pytest.raises(InputError, match="larger than 500 MB"):
        heat(define={"k": {"table": str(tmp_path / "huge.toml")}})


def test_a_file_as_it_is_typed(tmp_path):
    text = '''unknowns = ["θ"]
equations = ["""θ_t
    − κ × θ_xx
    == 0"""]
conditions = ["θ == sin(π·x) at t = 0", "θ = 0 at x == 0", "θ = 0 elsewhere"]
[domain]
t = [0, 1]
x = [0, 1]
[define]
κ = 0.1
'''
    (tmp_path / "typed.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    problem = Problem.load(tmp_path / "typed.toml")
    assert problem.equations[0].residuals == heat().equations[0].residuals
    assert problem.conditions[0].residuals == heat().conditions[0].residuals


def test_titles_stay_text_in_pages_and_notebooks():
    solution = colloca.solve(heat(title="<script>alert(1)</script> $\\nonsense$"))
    for page in report_page(solution), solution._repr_html_(), solution.problem._repr_html_():
        assert "<script" not in page
    assert "Converged" in solution._repr_html_()
    assert "<math" in solution.problem._repr_html_()


ODD = [
    0,
    -1,
    1e308,
    float("nan"),
    float("inf"),
    True,
    "",
    "x",
    "1/0",
    "\0",
    [],
    [[]],
    [1],
    ["u", 2],
    {},
    {"a": {}},
    10**30,
]
WORDS = [*"uxty0I()[],+-*/^=<", "u_xx", "1e308", "sum", "mean", "grad", "div", "laplace", "dn", "normal", "integral"]
WORDS += [
    "value",
    "delta",
    "where",
    "diff",
    "dot",
    "at",
    "on",
    "boundary",
    "elsewhere",
    "periodic",
    "in",
    "abs",
    "x[1]",
]


def damaged(value, rng):
    """With one random change somewhere inside."""
    if isinstance(value, dict | list) and value and rng.random() < 0.93:
        value, key = copy.copy(value), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.07:
            del value[key]
        else:
            value[key] = damaged(value[key], rng)
        return value
    if isinstance(value, str) and value and rng.random() < 0.85:
        words = re.findall(r"[\w.]+|\S", value)
        place, word = rng.randrange(len(words)), rng.choice(WORDS + words)
        words[place] = rng.choice([word, word, f"{word}({words[place]})", f"{words[place]}*{word}"])
        return " ".join(words)
    return rng.choice(ODD)


@pytest.mark.parametrize("name", catalogue())
def test_damaged_problems_give_only_our_own_errors(name):
    rng, entries, refused = (
        random.Random(os.environ.get("FUZZ_SEED", "0")),
        tomllib.loads(catalogue()[name].read_text("utf-8")),
        0,
    )
    for _ in range(int(os.environ.get("FUZZ_COUNT", 25))):
        changed = {
            key: damaged(entries.get(key), rng)
            for key in rng.choices([*entries, *entries, "parameters", "infer", "data", "guess"])
        }
        try:
            check(problem := Problem(**entries | changed))
            describe(problem), gaps(problem), recipe_for(problem, {}), problem._repr_html_()
        except InputError:
            refused += 1
    assert refused
