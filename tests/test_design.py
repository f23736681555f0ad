"""The best size or constant, against optima that are known in closed form."""

import numpy as np
import pytest

import colloca
from colloca import InputError, Problem
from colloca.api import attempt


def sleeve(**entry):
    """A wire loses most heat through a sleeve of radius k/h."""
    return Problem(
        unknowns=["T"],
        equations=["laplace(T) = 0"],
        conditions=["T = 1 on wire", "-dn(T) = T/2 on sleeve"],
        domain={"shape": "sleeve - wire"},
        shapes={"wire": "disk([0, 0], 1)", "sleeve": "disk([0, 0], R)"},
        infer={"R": entry},
        outputs={"loss": "integral(dn(T), wire)"},
        minimize="-loss",
    )


def throw(minimize, **infer):
    return Problem(
        unknowns=["u"],
        equations=["u_t = a - b*t"],
        conditions=["u = 0 at t = 0"],
        domain={"t": (0, 1)},
        define={name: 1 for name in "ab" if name not in infer},
        infer=infer,
        outputs={"end": "value(u, t = 1)"},
        minimize=minimize,
    )


def test_the_critical_radius(tmp_path):
    colloca.solve(sleeve(guess=1.6, min=1.2, max=5), tol=1e-2).save(tmp_path)
    solution = colloca.load(tmp_path)
    found = solution.report["inferred"]["R"]
    assert abs(found["value"] - 2) < min(found["error"], 0.02)
    assert found["error"] < 0.3
    assert solution.report["minimum"] == pytest.approx(-2 * np.pi / (np.log(2) + 1), 1e-3)
    assert solution("T", x=1.95, y=0) == pytest.approx(1 - np.log(1.95) / (np.log(2) + 1), 1e-2)


def test_two_constants_and_a_cost_that_is_no_square():
    solution = colloca.solve(throw("exp(a) + cosh(b) - 2*end", a={"guess": 0}, b={"guess": 1}), tol=1e-6)
    for entry, exact in zip(solution.report["inferred"].values(), (np.log(2), -np.arcsinh(1))):
        assert abs(entry["value"] - exact) < entry["error"] < 1e-2


def test_an_optimum_on_a_bound():
    solution = colloca.solve(throw("-maximum(u)", a={"guess": 0.3, "min": 0.1, "max": 0.8}))
    assert solution.report["inferred"]["a"]["value"] == pytest.approx(0.8)
    assert solution.report["minimum"] == pytest.approx(-0.32, 1e-4)


@pytest.mark.parametrize(("minimize", "kind"), [("-end", "no-solution"), ("end - a", "not-identifiable")])
def test_a_cost_with_no_best_value(minimize, kind):
    solution = attempt(throw(minimize, a={"guess": 1}))
    assert (solution.status, solution.diagnosis[0].kind) == ("inaccurate", kind)


def test_a_guess_outside_the_bounds():
    with pytest.raises(InputError, match="outside the bounds"):
        sleeve(guess=6, min=1.2, max=5)
