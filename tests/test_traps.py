"""Problems on which a small residual proves little. Each must converge to the right values, or fail with the reason."""

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import assert_solves, heat, points_in, relative_error
from scipy.integrate import solve_ivp
from scipy.special import erf

import colloca
from colloca import Problem
from colloca.api import attempt

LINE = {"x": (0, 1)}


def scalar(equation, conditions, domain, **keys):
    return Problem(unknowns="u", equations=equation, conditions=conditions, domain=domain, **keys)


@pytest.mark.parametrize(("name", "turn"), [("t", 6), ("t", 9), ("x", 6)])
def test_what_dips_far_and_returns_is_kept(name, turn):
    problem = scalar(f"u_{name} = ({name} - {turn})*u", f"u = 1 at {name} = 0", {name: (0, 2 * turn)})
    assert colloca.solve(problem)(**{name: 2 * turn}) == pytest.approx(1, rel=1e-3)


def test_a_dip_in_a_steady_problem_of_second_order():
    problem = scalar("u_xx = ((x - 5)^2 + 1)*u", ["u = 1 at x = 0", "u_x = -5 at x = 0"], {"x": (0, 10)})
    solution = attempt(problem, tol=1e-3)
    assert solution.status != "converged" or solution(x=10) == pytest.approx(1, rel=1e-2)


def test_a_dip_along_a_stream():
    problem = scalar("u_x = 2*(x - 4)*u", "u = 1 + y at x = 0", {"x": (0, 8), "y": (0, 1)})
    assert colloca.solve(problem, tol=1e-3)(x=8, y=0.5) == pytest.approx(1.5, rel=1e-2)


def test_a_profile_that_dips_and_returns():
    problem = heat(equations=["u_t = k*u_xx + (t - 5)*u"], domain={"t": (0, 12), "x": (0, 1)})
    assert_solves(problem, {"u": lambda t, x: np.exp(t**2 / 2 - (5 + 0.1 * np.pi**2) * t) * np.sin(np.pi * x)}, 1e-4)


def test_an_epidemic_has_its_second_wave():
    problem = Problem(
        unknowns=["S", "J"],
        equations=["S_t = -b*S*J", "J_t = b*S*J - J"],
        conditions=["S = 0.98 at t = 0", "J = 0.02 at t = 0"],
        domain={"t": (0, 50)},
        define={"b": "1.6 + 1.5*tanh(t - 22)"},
    )

    def rates(t, logarithms):
        healthy, ill = np.exp(logarithms)
        contact = 1.6 + 1.5 * np.tanh(t - 22)
        return [-contact * ill, contact * healthy - 1]

    path = solve_ivp(rates, (0, 50), np.log([0.98, 0.02]), "DOP853", rtol=1e-12, atol=1e-12, dense_output=True).sol
    assert_solves(problem, {"S": lambda t: np.exp(path(t)[0]), "J": lambda t: np.exp(path(t)[1])}, 1e-4)


@pytest.mark.parametrize("width", [0.1, 0.003])
def test_melting_takes_its_latent_heat(width):
    """What is put in is 4000 for each degree, and 300000 at the melting point."""
    capacity = f"4000 + 300000*exp(-(u/{width})^2)/({width}*sqrt(pi))"
    problem = scalar(f"({capacity})*u_t = 1000", "u = -10 at t = 0", {"t": (0, 400)})
    assert colloca.solve(problem)(t=[20, 190, 400]) == pytest.approx([-5, 0, 15], abs=2e-3)


def test_a_conductivity_that_is_narrow_in_the_unknown():
    """Kirchhoff's transform, the integral of k over u, is linear in x."""
    define = {"k": "1 + 0.5*exp(-((u - 0.4)/0.01)^2)/(0.01*sqrt(pi))"}
    problem = scalar("diff(k*u_x, x) = 0", "u = x on boundary", LINE, define=define)
    u = np.linspace(0, 1, 501)
    x = (u + 0.25 * (1 + erf((u - 0.4) / 0.01))) / 1.5
    assert relative_error(colloca.solve(problem)(x=x), u) < 1e-4


@pytest.mark.parametrize(("guess", "level"), [(-0.5, 1), (-0.33, 1), (-0.3, 2), (-0.06, 3)])
def test_hydrogen_gives_the_level_nearest_the_guess(guess, level):
    conditions = ["u = 0 on boundary", "integral(u^2, r) = 1"]
    problem = scalar("-u_rr/2 - u/r = E*u", conditions, {"r": (0, 80)}, infer={"E": {"guess": guess}})
    assert colloca.solve(problem).report["inferred"]["E"]["value"] == pytest.approx(-0.5 / level**2, rel=1e-4)


def test_a_table_with_a_step_drives_no_swing(tmp_path):
    (tmp_path / "heater.csv").write_text("t,q\n0,0\n10,0\n20,0\n20.01,80\n30,80\n50,80\n")
    define = {"q": {"table": str(tmp_path / "heater.csv")}}
    solution = colloca.solve(scalar("u_t = (q - u)/4", "u = 0 at t = 0", {"t": (0, 50)}, define=define))
    t = np.linspace(0, 50, 201)
    assert solution(t=t) == pytest.approx(80 * (1 - np.exp(-np.maximum(t - 20.005, 0) / 4)), abs=0.02)


def test_the_stress_where_a_curved_edge_meets_a_plane_of_symmetry():
    """Lamé's ring, with radii 1 and 2 and a pressure p inside, has a hoop stress of p(1 + 4/r²)/3."""
    problem = Problem(
        unknowns=["u", "v"],
        equations="div(stress) = 0",
        conditions=[
            *("u = 0 at x = 0", "sxy = 0 at x = 0", "v = 0 at y = 0", "sxy = 0 at y = 0"),
            *("dot(stress, normal) = -3e6*normal on bore", "dot(stress, normal) = 0 on rim"),
        ],
        domain={"shape": "(rim - bore) & rectangle([0, 0], [3, 3])"},
        shapes={"rim": "disk([0, 0], 2)", "bore": "disk([0, 0], 1)"},
        define={
            "stress": "[[sxx, sxy], [sxy, syy]]",
            "sxx": "2e11*(u_x + 0.3*v_y)",
            "syy": "2e11*(v_y + 0.3*u_x)",
            "sxy": "0.7e11*(u_y + v_x)",
        },
        outputs={"hoop": "value(syy, x = 1, y = 0)"},
    )
    solution = colloca.solve(problem, tol=1e-3)
    hoop = solution.outputs["hoop"]
    assert abs(hoop.value - 5e6) <= hoop.error <= 1e-3 * hoop.value
    assert solution("sxx", x=0, y=[1, 2]) == pytest.approx([5e6, 2e6], rel=5e-3)


def test_a_pulse_inside_a_python_function():
    def pulse(t):
        return jnp.exp(-(((t - 3.3) / 1e-4) ** 2)) / (1e-4 * np.sqrt(np.pi))

    problem = scalar("u_t = f - u", "u = 1 at t = 0", {"t": (0, 5)}, define={"f": pulse})
    assert colloca.solve(problem)(t=[3, 5]) == pytest.approx([np.exp(-3), np.exp(-5) + np.exp(-1.7)], abs=1e-4)


def test_a_spot_in_space_and_time_puts_in_its_heat():
    """The rod is insulated, so its mean rises by the integral of the source."""
    spot = "exp(-((x - 0.37)/0.003)^2 - ((t - 0.41)/0.001)^2)/(3e-6*pi)"
    problem = heat(equations=[f"u_t = k*u_xx + 1 + {spot}"], conditions=["u = 0 at t = 0", "u_x = 0 on boundary"])
    assert colloca.solve(problem, tol=1e-3)("integral(u, x)", t=1, x=0) == pytest.approx(2, rel=2e-3)


def test_a_threshold_that_is_only_grazed():
    problem = Problem(
        unknowns=["u", "v"],
        equations=["u_t = cos(t)", "v_t = 1 + where(u > 0.9999, 100, 0)"],
        conditions=["u = 0 at t = 0", "v = 0 at t = 0"],
        domain={"t": (0, 3)},
    )
    assert colloca.solve(problem, tol=1e-3)("v", t=3) == pytest.approx(3 + 200 * np.arccos(0.9999), rel=2e-3)


def test_channel_flow_is_unique_though_one_velocity_is_zero():
    problem = Problem(
        unknowns=["u", "v", "p"],
        equations=["dot(grad([u, v]), [u, v]) + grad(p) = 1e-3*laplace([u, v])", "u_x + v_y = 0"],
        conditions=["u = 400*y*(0.1 - y) at x = 0", "p = 0 at x = 1", "v_x = 0 at x = 1", "v = 0 at x = 0"]
        + [f"[u, v] = 0 at y = {wall}" for wall in (0, 0.1)],
        domain={"x": (0, 1), "y": (0, 0.1)},
    )
    exact = {"u": lambda x, y: 400 * y * (0.1 - y), "p": lambda x, y: 0.8 * (1 - x)}
    assert np.abs(assert_solves(problem, exact, 1e-4)("v", **points_in(problem))).max() < 1e-4


def test_a_load_just_short_of_the_fold():
    """Bratu's problem has u(1/2) = 2 log cosh(θ/4) where θ² = 2λ cosh²(θ/4), and its fold at θ = 4.8."""
    load = 4.5**2 / (2 * np.cosh(4.5 / 4) ** 2)
    solution = colloca.solve(scalar(f"u_xx + {load}*exp(u) = 0", "u = 0 on boundary", LINE))
    assert solution(x=0.5) == pytest.approx(2 * np.log(np.cosh(4.5 / 4)), rel=1e-4)


UNBALANCED = ["dn(u) = 2 at y = 0", "dn(u) = 0 elsewhere", "u = 0 at x = 0.5, y = 0.5"]


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (heat(define={"k": -0.1}), "backward in time"),
        (heat(conditions=["u = x*(1 - x) at t = 1", "u = 0 on boundary"]), "backward in time"),
        (scalar("laplace(u) = 0", UNBALANCED, {"x": (0, 1), "y": (0, 1)}), "balance"),
        (scalar("u_xx = 1", ["u_x = 0 on boundary", "integral(u) = 0"], LINE), "balance"),
        (scalar("u_xx + 5*exp(u) = 0", "u = 0 on boundary", LINE), "past a fold"),
    ],
    ids=["sign of diffusion", "final condition", "flux", "source", "fold"],
)
def test_a_problem_with_no_solution_is_told_why(problem, words):
    solution = attempt(problem, time=60)
    assert (solution.status, solution.error_estimate) == ("failed", None)
    assert [each.kind for each in solution.diagnosis] == ["no-solution"]
    assert words in solution.diagnosis[0].message


@pytest.mark.parametrize(
    ("squares", "condition", "kinds"),
    [
        (13, "u = 1 on boundary", ["not-unique"]),
        (2, "dn(u) = 0 on boundary", ["not-unique"]),
        (11, "u = 1 on boundary", []),
    ],
)
def test_a_resonance_in_ten_dimensions(squares, condition, kinds):
    """A product of sines or cosines of πkᵢxᵢ can be added to u = 1 if there are kᵢ whose squares have that sum."""
    domain = {"x": {"range": (0, 1), "dim": 10}}
    solution = attempt(scalar(f"laplace(u) + {squares}*pi^2*(u - 1) = 0", condition, domain), tol=1e-2, time=60)
    assert [each.kind for each in solution.diagnosis] == kinds


def test_a_cantilever_under_a_point_load_is_unique():
    conditions = ["u = 0 at x = 0", "u_x = 0 at x = 0", "u_xx = 0 at x = 2.073", "u_xxx = 0 at x = 2.073"]
    problem = scalar("u_xxxx = delta(x - 1.289)", conditions, {"x": (0, 2.073)})
    tip = 1.289**2 * (3 * 2.073 - 1.289) / 6
    assert colloca.solve(problem, tol=1e-6)(x=2.073) == pytest.approx(tip, rel=1e-6)


@pytest.mark.parametrize("mode", [1, 5])
def test_a_beam_at_resonance_is_not(mode):
    problem = scalar(f"u_xxxx = ({mode}*pi)^4*(u - x)", ["u = x on boundary", "u_xx = 0 on boundary"], LINE)
    assert [each.kind for each in attempt(problem).diagnosis] == ["not-unique"]
