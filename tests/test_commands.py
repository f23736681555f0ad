"""The commands spare the user's files, write what they show, and end in good order."""

import csv
import dataclasses
import errno
import io
import os
import signal
import subprocess
import sys

import meshio
import numpy as np
import pytest
from conftest import heat
from PIL import Image
from typer.testing import CliRunner

import colloca
from colloca import InputError, Problem
from colloca.cli import running
from colloca.cli.main import app
from colloca.cli.sweeping import read_values
from colloca.linalg import damped
from colloca.linalg.machine import total_memory
from colloca.results import sketch, solid_figures
from colloca.results.figures import cells_picture
from colloca.results.formats import with_error
from colloca.results.page import report_page
from colloca.results.shown import ScaledResidual, output_fields

ROD = """
unknowns = ["θ"]
equations = ["θ_xx = -2*sqrt(q)"]
conditions = ["θ = 0 on boundary"]
[domain]
x = [0, 1]
[define]
q = 1
flux = "-θ_x"
[outputs]
peak = "maximum(θ)"
lost = "value(flux, x = 1)"
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def rod(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rod.toml").write_text(ROD, encoding="utf-8")
    return tmp_path / "rod.toml"


def test_check_replaces_only_its_own_pictures(rod, tmp_path):
    (tmp_path / "photo.png").write_text("mine")
    assert "--overwrite" in run("check", rod, "-o", "photo.png").stderr
    assert run("check", rod, "-o", rod, "--overwrite").exit_code == 2
    assert (rod.read_text(encoding="utf-8"), (tmp_path / "photo.png").read_text()) == (ROD, "mine")
    assert run("check", rod, "-o", "photo.png", "--overwrite").exit_code == 0
    assert run("check", rod, "-o", "photo.png").exit_code == 0


@pytest.mark.parametrize(
    ("name", "mine"), [("a.csv", "a.csv"), ("a.nc", "a.nc"), ("a.vtu", "a.pvd"), ("a.pvd", "a.frames/0001.vtu")]
)
def test_an_export_replaces_a_file_only_if_asked_and_only_whole(solved_heat, tmp_path, monkeypatch, name, mine):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    solved_heat.save(tmp_path / "run")
    (tmp_path / mine).parent.mkdir(exist_ok=True)
    (tmp_path / mine).write_text("mine")
    arguments = "export", tmp_path / "run", "-o", tmp_path / name, "--times", 3, "--points", 5
    assert "already exists" in run(*arguments).stderr
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space" in run(*arguments, "--overwrite").stderr
    assert (tmp_path / mine).read_text() == "mine"
    assert not list(tmp_path.rglob("*.partial"))
    assert run(*arguments, "--overwrite").exit_code == 0
    assert (tmp_path / mine).read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("domain", "system", "exact"),
    [
        ({"r": (1, 2), "theta": (0, 2)}, "polar", "r*cos(theta) + 2*r*sin(theta)"),
        ({"theta": (0, 2), "r": (1, 2)}, "polar", "r*cos(theta) + 2*r*sin(theta)"),
        ({"y": (0, 3), "x": (0, 1)}, None, "x + 2*y"),
    ],
)
def test_a_vtu_file_has_cartesian_points_and_vectors(tmp_path, domain, system, exact):
    conditions = [f"u = {exact} on boundary"]
    problem = Problem(
        unknowns=["u"], equations=["laplace(u) = 0"], conditions=conditions, domain=domain, coordinates=system
    )
    colloca.solve(problem, output=tmp_path)
    run("export", tmp_path, "--points", 7, "--expr", "u", "--expr", "g = grad(u)")
    mesh = meshio.read(tmp_path / "solution.vtu")
    assert mesh.point_data["u"] == pytest.approx(mesh.points @ [1, 2, 0], abs=1e-3)
    assert mesh.point_data["g"] == pytest.approx(np.tile([1, 2, 0], (49, 1)), abs=1e-2)
    a, b, c, _ = mesh.points[mesh.cells[0].data].swapaxes(0, 1)
    assert (np.cross(b - a, c - a)[:, 2] > 0).all()


def test_greek_names_in_an_ascii_locale(rod, tmp_path):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def command(*arguments):
        found = subprocess.run([sys.executable, "-m", "colloca", *arguments], env=environment, capture_output=True)
        assert found.returncode == 0, found.stderr
        return found.stdout.decode()

    (tmp_path / "x.csv").write_text("x\n0.5\n")
    command("solve", rod, "-o", "run")
    heading, row = command("eval", "run", "--points", "x.csv", "--expr", "4*θ".encode()).split()
    assert (heading, float(row.split(",")[1])) == ("x,4*θ", pytest.approx(1, abs=1e-4))
    command("export", "run")
    assert list(meshio.read(tmp_path / "run/solution.vtu").point_data) == ["θ"]


def test_an_interrupt_during_the_imports_gives_no_traceback():
    script = """
import os, signal, sys
from colloca.__main__ import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, given: event == "import" and given[0] == "typer" and os.kill(os.getpid(), signal.SIGINT))
main()
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (found.returncode, found.stderr.strip()) == (128 + signal.SIGINT, "Interrupted.")


def test_running_out_of_memory_gives_no_traceback(rod, monkeypatch):
    monkeypatch.setattr(colloca.api, "solve", lambda *_, **__: np.empty(1 << 60, np.uint8))
    found = run("solve", rod)
    assert (found.exit_code, "memory ran out" in found.stderr) == (2, True)


def test_the_start_up_and_the_picture_count_toward_the_time(monkeypatch):
    monkeypatch.setattr(running.time, "perf_counter", lambda: 103.0)
    assert running.time_left(10, 100.0) == 6
    assert running.time_left(2, 100.0) == 1


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/memory.max": "3000000", "job/step/memory.max": "max"}),
        ("4:memory:/outside/name\n0::/", {"memory/memory.limit_in_bytes": "3000000"}),
    ],
)
def test_the_memory_is_a_containers(tmp_path, groups, files):
    for name, text in ({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert total_memory(tmp_path) == 3e6


@pytest.mark.parametrize("shape", [(60, 23), (23, 60)])
def test_wide_normal_equations_are_taken_in_tiles(monkeypatch, shape):
    def narrow(*arguments, **options):
        result = dsyrk(*arguments, **options)
        assert len(result) <= 8
        return result

    dsyrk = damped.blas.dsyrk
    monkeypatch.setattr(damped, "_TILE", 8)
    monkeypatch.setattr(damped.blas, "dsyrk", narrow)
    rng = np.random.default_rng(0)
    jacobian, residual = rng.standard_normal(shape), rng.standard_normal(shape[0])
    equations = damped.NormalEquations(jacobian)
    assert equations.factor(0.5)
    exact = np.linalg.solve(jacobian.T @ jacobian + 0.25 * np.eye(shape[1]), -residual @ jacobian)
    assert equations.solve(residual) == pytest.approx(exact)
    assert not damped.cholesky(np.diag([1.0] * 20 + [-1]).T)


def test_a_sweep_marks_a_point_that_fails_and_goes_on(rod, tmp_path):
    found = run("sweep", rod, "q=-5:4:4")
    assert found.exit_code == 3
    with (tmp_path / "rod.sweep/sweep.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["refused", "refused", "converged", "converged"]
    for row, exact in zip(rows[2:], [0.25, 0.5]):
        assert abs(float(row["peak"]) - exact) <= float(row["error of peak"]) + 1e-12 < 1e-4
    assert colloca.load(tmp_path / "rod.sweep/4")(x=0.5) == pytest.approx(0.5, abs=1e-4)
    assert "already exists" in run("sweep", rod, "q=1,2", "-o", "rod.sweep").stderr


def test_a_sweep_in_python(rod):
    problem = Problem.load(rod)
    sweep = colloca.sweep(problem, "q", np.array([1, 4, 9]), tol=1e-6)
    assert sweep.converged
    assert sweep.values("lost") == pytest.approx([1, 2, 3], rel=1e-6)
    assert (sweep.errors("lost") < 3e-6).all()
    for name, values, words in [("Q", [1], "Did you mean 'q'"), ("q", 3, "a list"), ("q", ["1 +"], "with q = 1 +")]:
        with pytest.raises(InputError, match=words):
            colloca.sweep(problem, name, values)
    with pytest.raises(InputError, match="has none"):
        colloca.sweep(heat(), "k", [1])


def test_the_report_starts_with_the_outputs_and_scales_the_residual(rod):
    solution = colloca.solve(Problem.load(rod).with_definitions({"q": 1e24}), tol=1e-6)
    page = report_page(solution)
    assert page.index("<h2>Outputs") < page.index('class="verdict') < page.index("outputs are taken from")
    assert output_fields(solution.problem) == ["flux"]
    assert ScaledResidual.of(solution)(np.linspace(0, 1, 50)[:, None]).max() < -4
    assert ("Loss terms" in page) == (len(solution.history.steps) > 2)


def test_a_start_must_be_of_a_similar_problem(rod, solved_heat):
    with pytest.raises(InputError, match="other unknowns"):
        colloca.solve(Problem.load(rod), start=solved_heat)


def test_the_values_of_a_sweep():
    assert read_values("0.01:0.03:5") == [0.01, 0.015, 0.02, 0.025, 0.03]
    assert read_values("20[degC]:80[degC]:3") == ["20[degC]", "50[degC]", "80[degC]"]
    assert read_values("1, max(1, 2),pi") == ["1", "max(1, 2)", "pi"]
    for text in "1:2", "1:2:1", "1[mm]:2[m]:3":
        with pytest.raises(InputError):
            read_values(text)


def test_only_the_mode_of_a_run_can_be_set(solved_heat, tmp_path):
    solved_heat.save(tmp_path)
    assert "has no modes" in run("export", tmp_path, "--set", "mode=2").stderr
    assert "solve again" in run("export", tmp_path, "--set", "k=2").stderr


def test_eval_picks_a_mode(solved_heat, tmp_path):
    doubled = colloca.solve(heat(conditions=["u = 2*sin(pi*x) at t = 0", "u = 0 on boundary"]))
    dataclasses.replace(solved_heat, modes=((solved_heat.field, None), (doubled.field, None))).save(tmp_path)
    (tmp_path / "at.csv").write_text("t,x\n0,0.5\n")
    for mode in 1, 2:
        shown = run("eval", tmp_path, "--points", tmp_path / "at.csv", "--set", f"mode={mode}").stdout
        assert float(shown.split(",")[-1]) == pytest.approx(mode, abs=1e-3)


def test_resume_goes_on_while_an_output_misses_the_tolerance(rod, tmp_path):
    solution = colloca.solve(Problem.load(rod), tol=1e-2)
    solution.report.update(error_estimate=1e-9, output_error=5e-3)
    solution.save(tmp_path / "run")
    assert colloca.resume(tmp_path / "run", tol=1e-5).report["output_error"] < 1e-5


def test_the_report_shows_the_cells():
    domain = {"shape": "rectangle([0, 0], [2, 1]) - disk([1, 0.5], 0.2)"}
    problem = Problem(unknowns=["u"], equations=["laplace(u) = -1"], conditions=["u = 0 on boundary"], domain=domain)
    solution = colloca.solve(problem, tol=1e-2)
    (drawn,) = cells_picture(problem, solution.field).axes[0].collections
    assert [path.vertices[0].tolist() for path in drawn.get_paths()] == solution.field.boxes()[0].tolist()
    assert "<h2>Cells" in report_page(solution)


def test_a_value_is_shown_as_far_as_its_error_reaches():
    assert with_error(7164.0312, 0.0213) == "7164.031 ± 0.021"
    assert with_error(-92_712_345.0, 3.1e4) == "-9.2712e+07 ± 3.1e+04"
    assert with_error(1e-17, 2e-9) == "0 ± 2e-09"
    assert with_error(1234.0, 250.0) == "1234 ± 250"


def test_the_quick_picture_shows_the_field_upright(tmp_path):
    problem = Problem(unknowns=["u"], equations=["u = y"], domain={"y": (0, 1), "x": (0, 1)})
    (tmp_path / "u.png").write_bytes(sketch.sketch(problem, {"u": lambda points: points[:, 0]}, "", np.inf))
    column = np.array(Image.open(tmp_path / "u.png"))[:, 300].astype(int)
    yellow, purple = (np.abs(column - colour).sum(axis=1).argmin() for colour in ([253, 231, 37], [68, 1, 84]))
    assert purple - yellow == pytest.approx(300, abs=6)
    assert [label for _, label in sketch.ticks(1e5, 1e5 + 0.5)][:2] == ["100000", "100000.1"]


def test_the_quick_picture_of_a_shape_is_to_scale():
    problem = Problem(unknowns=["u"], equations=["u = x"], domain={"shape": "disk([0, 0], 1) - disk([0, 0], 0.5)"})
    picture = sketch.sketch(problem, {"u": lambda points: np.ones(len(points))}, "", np.inf)
    teal = np.abs(np.array(Image.open(io.BytesIO(picture))) - [33, 145, 140]).sum(axis=-1) < 20
    assert teal.sum() == pytest.approx(0.75 * np.pi * 150**2, rel=0.03)


@pytest.mark.parametrize(
    "keys",
    [
        {"domain": {"x": (0, 1)}, "parameters": {"a": (1, 2)}},
        {"domain": {"x": (0, 1), "y": (0, 1), "z": (0, 1), "t": (0, 1)}},
        {"domain": {"x": (0, 1), "t": (0, 1)}},
        {"domain": {"x": (0, 1)}},
    ],
)
@pytest.mark.parametrize("value", [0.0, np.nan, np.inf])
def test_even_a_failed_solve_gets_its_picture(solved_heat, monkeypatch, keys, value):
    monkeypatch.setattr(colloca.Solution, "sampled", lambda *_: lambda points: np.full(len(points), value))
    solution = dataclasses.replace(solved_heat, problem=Problem(unknowns=["u"], equations=["u = x"], **keys))
    assert Image.open(io.BytesIO(running._picture(solution))).width > 500


def test_a_solids_picture_shows_only_its_near_surface():
    problem = Problem(unknowns=["u"], equations=["u = x"], domain={"shape": "ball([0, 0, 0], 1)"})
    surface = solid_figures.Surface.of(problem, {})
    assert np.linalg.norm(surface.points, axis=1) == pytest.approx(1)
    assert surface.points.mean(axis=0) @ [1, -1, 1] > 0.8
    assert (surface.owners >= 0).sum() == pytest.approx(np.pi * 165**2, rel=0.03)
