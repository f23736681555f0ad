import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from conftest import heat

import colloca
from colloca import InputError


def test_expressions_broadcast(solved_heat):
    t, x = np.array([[0.0], [1.0]]), np.linspace(0, 1, 5)
    exact = np.exp(-0.1 * np.pi**2 * t) * np.pi * np.cos(np.pi * x)
    assert solved_heat("k*u_x", t=t, x=x) == pytest.approx(0.1 * exact, abs=1e-6)
    assert solved_heat("u - value(u, t = 0)", t=0, x=0.3) == 0
    assert solved_heat("2*k", t=0, x=[0, 1]).tolist() == [0.2, 0.2]
    assert solved_heat(t=0, x=[]).shape == (0,)
    assert isinstance(solved_heat(t=0, x=0.5), float)


@pytest.mark.parametrize(
    ("expression", "point", "words"),
    [
        ("u", dict(t=1.1, x=0.5), "outside the domain"),
        ("u", dict(t=np.nan, x=0.5), "outside the domain"),
        ("value(u, x = 3)", dict(t=0, x=0.5), "outside the domain"),
        ("u", dict(t=0), "no values are given for x"),
        ("u", dict(t=0, X=0), "Did you mean 'x'"),
        ("u", dict(t=[0, 1], x=[0, 0.5, 1]), "broadcast"),
        ("dn(u)", dict(t=0, x=0), "only in boundary conditions"),
    ],
)
def test_bad_evaluations(solved_heat, expression, point, words):
    with pytest.raises(InputError, match=words):
        solved_heat(expression, **point)


def test_a_saved_run_gives_the_same_values(solved_heat, tmp_path):
    solved_heat.save(tmp_path / "a" / "run")
    loaded, x = colloca.load(tmp_path / "a" / "run"), np.linspace(0, 1, 9)
    assert loaded("k*u_xx", t=0.4, x=x).tolist() == solved_heat("k*u_xx", t=0.4, x=x).tolist()
    assert loaded.report == solved_heat.report == json.loads((tmp_path / "a/run/report.json").read_text())


def test_damaged_and_newer_runs_are_refused(solved_heat, tmp_path):
    solved_heat.save(tmp_path)
    file = tmp_path / "solution.safetensors"
    file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(InputError, match="damaged"):
        colloca.load(tmp_path)
    safetensors.numpy.save_file({"0": np.zeros(1)}, file, {"colloca": '{"format": 99}'})
    with pytest.raises(InputError, match="Upgrade"):
        colloca.load(tmp_path)


def test_saving_spares_other_files(solved_heat, tmp_path):
    (tmp_path / "report.json").write_text("mine")
    with pytest.raises(InputError, match="not from a Colloca run"):
        solved_heat.save(tmp_path)
    assert (tmp_path / "report.json").read_text() == "mine"


def test_the_plot_shows_the_field(solved_heat):
    image = solved_heat.plot("2*u").axes[0].images[0].get_array()
    assert image.max() == pytest.approx(2, abs=1e-4)


def test_a_miss_raises_with_the_solution():
    with pytest.raises(colloca.NotConverged, match="Inaccurate") as miss:
        colloca.solve(heat(), tol=1e-17)
    assert miss.value.solution(t=0, x=0.5) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("options", [dict(tol=0), dict(tol=float("nan")), dict(time=-1), dict(seed=-1)])
def test_bad_options(options):
    with pytest.raises(InputError, match="Give"):
        colloca.solve(heat(), **options)


def test_no_global_jax_setting_changes():
    program = """
import jax, jax.numpy as jnp
before = dict(jax.config.values)
import colloca
colloca.solve(colloca.Problem(unknowns="u", equations="u_t = f", conditions="u = 0 at t = 0", domain={"t": (0, 1)},
                              define={"f": lambda t: jnp.cos(t)}), tol=1e-10)
assert dict(jax.config.values) == before and jnp.ones(1).dtype == jnp.float32
"""
    subprocess.run([sys.executable, "-c", program], check=True)
