"""Solutions as JAX functions and as ONNX models, against exact solutions and against `Solution` itself."""

import jax
import numpy as np
import onnxruntime
import pytest
from conftest import heat
from typer.testing import CliRunner

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.cli.main import app
from colloca.results.exports import export
from colloca.results.portable.places import signed_distance

BRIEFLY = dict(method="plain", width=4, depth=1, steps=2, points={"interior": 40})


def poisson(shape, equation="laplace(u) = -1", **keys):
    return Problem(
        unknowns=["u"], equations=[equation], conditions=["u = x on boundary"], domain={"shape": shape}, **keys
    )


def wall():
    keys = dict(equations=["diff(k*u_x, x) = 0"], conditions=["u = 0 at x = 0", "u = 1 at x = 1"])
    return Problem(unknowns=["u"], domain={"x": (0, 1)}, define={"k": "where(x < 0.3, 1, 5)"}, **keys)


def decay(end=2, **keys):
    return Problem(
        unknowns=["u"], equations=["u_t = -a*u"], conditions=["u = 1 at t = 0"], domain={"t": (0, end)}, **keys
    )


def half_line():
    keys = dict(equations=["u_xx = u"], conditions=["u = 1 at x = 0", "u = 0 at x = inf"])
    return Problem(unknowns=["u"], domain={"x": (0, "inf")}, **keys)


CASES = {
    "marched": (heat, {}),
    "time alone": (lambda: decay(define={"a": 3}), {}),
    "inclusion": (
        lambda: poisson(
            "polygon([[0, 0], [2, 0], [0.5, 2]])",
            "div(k*grad(u)) = -1",
            shapes={"core": "disk([0.8, 0.6], 0.3)"},
            define={"k": "where(inside(core), 5, 1)"},
        ),
        {},
    ),
    "notch": (lambda: poisson("rectangle([0, 0], [2, 2]) - rectangle([1, 1], [2, 2])"), {}),
    "unbounded": (half_line, {}),
    "family": (lambda: decay(parameters={"a": (1, 2)}), {}),
    "trained windows": (heat, BRIEFLY | dict(method="marching", windows=2, activation="sin")),
    "trained materials": (wall, BRIEFLY),
    "trained with a finish": (lambda: decay(parameters={"a": (1, 2)}), dict(network="mlp", width=5, depth=2)),
    "kan": (lambda: decay(define={"a": 1}), BRIEFLY | dict(network="kan", width=2)),
    "subdomains": (lambda: decay(define={"a": 1}), BRIEFLY | dict(method="fbpinn", subdomains={"t": 3})),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_gives_the_solutions_values_up_to_the_boundary(case, tmp_path):
    make, settings = CASES[case]
    solution = attempt(make(), tol=1e-2, time=60, **settings)
    problem, rng = solution.problem, np.random.default_rng(3)
    patches = [problem.domain.interior, *problem.domain.boundary(set())]
    points = np.vstack([patch.sample(100, rng) for patch in patches])
    points = problem.to_physical(points[problem.finite_box.contains(points)], solution.evaluate)
    coordinates = dict(zip(problem.coordinates, points.T.copy()))
    slope = f"u_{problem.coordinates[0]}"

    path = export(solution, tmp_path / "model.onnx", ["u", f"slope = 2*{slope}"], None, 21)
    values, slopes = onnxruntime.InferenceSession(path).run(["u", "slope"], coordinates)
    assert values == pytest.approx(solution("u", **coordinates), abs=1e-9)
    with jax.enable_x64(case == "trained with a finish"):
        assert np.array(solution.to_jax("u")(**coordinates)) == pytest.approx(values, abs=1e-3)
    assert slopes == pytest.approx(2 * solution(slope, **coordinates), rel=1e-6, abs=1e-7)


def test_jit_vmap_and_grad_accept_the_function_in_either_precision(solved_heat):
    u = solved_heat.to_jax()
    assert not jax.config.jax_enable_x64
    t, x = np.array([0.0, 0.3, 1.0]), np.array([0.0, 0.4, 1.0])
    slope = np.pi * np.exp(-0.1 * np.pi**2 * t) * np.cos(np.pi * x)
    single = jax.jit(jax.vmap(jax.grad(u, 1)))(t, x)
    assert single.dtype == np.float32
    assert np.array(single) == pytest.approx(slope, abs=1e-4)
    with jax.enable_x64(True):
        assert np.array(u(t[:, None], x=x)) == pytest.approx(solved_heat(t=t[:, None], x=x), abs=1e-12)
    assert np.isnan(u(0.5, 1.01))
    with pytest.raises(InputError, match="takes t, x"):
        u(0.5, y=1)


@pytest.mark.parametrize(
    "shape",
    [
        "turn(extrude(polygon([[0, 0], [2, 0], [1, 0.5], [0, 2]]), 0, 1), 0.4, [1, 1, 0]) - ball([0.3, 0.3, 0.3], 0.4)",
        "revolve(disk([1, 0], 0.4)) + (cylinder([0, 0, -1], [0, 0.2, 1], 0.5) & box([-1, -1, -0.6], [1, 1, 0.6]))",
    ],
)
def test_signed_distances_agree_with_the_shapes(shape):
    problem = poisson(shape)
    solid, points = problem.domain.shape, problem.box.sample(300, np.random.default_rng(0))
    assert [signed_distance(solid, point) < 0 for point in points] == solid.contains(points).tolist()


def test_the_command_writes_a_model_that_is_nan_outside(tmp_path):
    colloca.solve(poisson("disk([0, 0], 1)"), tol=1e-6, output=tmp_path / "run")
    model = tmp_path / "disk.onnx"
    assert CliRunner().invoke(app, ["export", str(tmp_path / "run"), "-o", str(model)]).exit_code == 0
    x, y = np.array([0.1, 0.6, 0.8]), np.array([0.2, 0.8, 0.8])
    [u] = onnxruntime.InferenceSession(model).run(None, {"x": x, "y": y})
    assert u[:2] == pytest.approx((x + (1 - x**2 - y**2) / 4)[:2], abs=1e-5)
    assert np.isnan(u[2])


@pytest.mark.parametrize(
    ("text", "words"), [("integral(u, x)", "an integral"), ("error(u)", "error bar"), ("atan(u)", "needs 'atan'")]
)
def test_what_is_no_formula_is_refused(solved_heat, text, words, tmp_path):
    with pytest.raises(InputError, match=words):
        export(solved_heat, tmp_path / "model.onnx", [text], None, 21)
    assert not list(tmp_path.iterdir())


def test_single_precision_is_refused_where_rounding_swamps_the_solution():
    late = 1e7  # where single precision steps by 1
    keys = dict(equations=["u_x = 1"], conditions=[f"u = 0 at x = {late}"], domain={"x": (late, late + 4)})
    u = colloca.solve(Problem(unknowns=["u"], **keys)).to_jax()
    with pytest.raises(InputError, match="jax_enable_x64"):
        u(late + 0.5)
    with jax.enable_x64(True):
        assert float(u(late + 0.5)) == pytest.approx(0.5, abs=1e-4)
