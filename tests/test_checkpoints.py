"""Nothing is lost: to a crash, a signal, a full disk or another run."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import heat, points_in, relative_error

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.examples import catalogue
from colloca.results.folder import claimed
from colloca.training import monitor

STORED = Path(__file__).parent / "stored"


class Crash(Exception):
    pass


def crash(problem, folder, when, **options):
    def observer(progress):
        if when(progress) and (folder / "report.json").exists():
            raise Crash

    with pytest.raises(Crash):
        colloca.solve(problem, output=folder, progress=observer, **options)
    return colloca.load(folder)


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(monitor, "_SAVE_EVERY", 0)


def wave():
    return Problem(
        unknowns=["y"],
        equations=["y_tt = -y"],
        conditions=["y = 0 at t = 0", "y_t = 1 at t = 0"],
        domain={"t": (0, 600)},
    )


def test_marching_goes_on_from_its_last_window(tmp_path):
    left = crash(
        wave(),
        tmp_path,
        lambda news: (tmp_path / "report.json").exists() and colloca.load(tmp_path).report["windows"] > 2,
    )
    assert (left.status, left.diagnosis[0].kind) == ("failed", "interrupted")
    solution, t = colloca.resume(tmp_path), np.linspace(0, 600, 3000)
    assert len(left.field.pieces) > 2
    assert (solution.field.pieces[1].weights == left.field.pieces[1].weights).all()
    assert relative_error(colloca.load(tmp_path)(t=t), np.sin(t)) < solution.error_estimate < 1e-4


def test_a_tighter_tolerance_and_no_loss_on_the_way(tmp_path):
    first, t = colloca.solve(wave(), tol=1e-2, output=tmp_path), np.linspace(0, 600, 3000)
    with pytest.raises(colloca.NotConverged):
        colloca.resume(tmp_path, tol=1e-12, time=1e-3)
    assert colloca.load(tmp_path).error_estimate <= first.error_estimate
    assert relative_error(colloca.resume(tmp_path, tol=1e-8)(t=t), np.sin(t)) < 1e-8


def test_local_networks_are_restored(tmp_path):
    problem = Problem(
        unknowns=["u"],
        equations=["laplace(u) = 0"],
        conditions=["u = log(x^2 + y^2) on boundary"],
        domain={"shape": "rectangle([-1, -1], [1, 1]) - disk([0, 0], 0.1)"},
    )
    colloca.solve(problem, tol=0.1, output=tmp_path)
    x = np.linspace(0.1, 0.7, 99)
    assert relative_error(colloca.resume(tmp_path, tol=1e-7)(x=x, y=x), np.log(2 * x**2)) < 1e-6


def test_a_fit_resumes(tmp_path):
    t = np.linspace(0, 2, 30)
    data = [{"values": {"t": t, "u": np.exp(-1.5 * t)}, "sigma": 0.01}]
    problem = Problem(
        unknowns=["u"],
        equations=["u_t = -k*u"],
        conditions=["u = 1 at t = 0"],
        domain={"t": (0, 2)},
        infer={"k": {"guess": 20}},
        data=data,
    )
    assert crash(problem, tmp_path, lambda news: news.steps > 8).status == "failed"
    assert colloca.resume(tmp_path).report["inferred"]["k"]["value"] == pytest.approx(1.5, rel=1e-4)


@pytest.mark.parametrize("method", ["plain", "marching"])
def test_a_named_method_resumes(tmp_path, method):
    crash(
        heat(),
        tmp_path,
        lambda news: news.steps > 5,
        method=method,
        tol=1e-3,
        **{"windows": 3} if method != "plain" else {},
    )
    solution, at = colloca.resume(tmp_path), points_in(heat())
    assert solution.report["method"].startswith(method)
    assert relative_error(solution(**at), np.exp(-0.1 * np.pi**2 * at["t"]) * np.sin(np.pi * at["x"])) < 1.5e-3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signals(tmp_path, how):
    process = subprocess.Popen(
        [sys.executable, "-m", "colloca", "solve", "helmholtz", "--tol", "1e-15", "-o", tmp_path]
    )
    while not (tmp_path / "report.json").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(how)
    assert process.wait(100) == (-how if how == signal.SIGKILL else 3)
    left = colloca.load(tmp_path)
    assert left.diagnosis[0].kind == "interrupted"
    assert how == signal.SIGKILL or left.error_estimate < 1e-6
    assert colloca.resume(tmp_path, tol=1e-6).status == "converged"


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    before = colloca.solve(heat(), tol=1e-2, output=tmp_path)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"), pytest.warns(UserWarning, match="No checkpoint"):
        colloca.resume(tmp_path, tol=before.error_estimate / 2, time=2)
    assert colloca.load(tmp_path).report == before.report
    assert not list(tmp_path.glob(".*partial"))


def test_a_run_is_never_replaced_unasked(solved_heat, tmp_path):
    with claimed(tmp_path, False), pytest.raises(InputError, match="another solve"):
        colloca.solve(heat(), output=tmp_path)
    solved_heat.save(tmp_path)
    for write in solved_heat.save, lambda folder: colloca.solve(heat(), output=folder):
        with pytest.raises(InputError, match="already holds a run"):
            write(tmp_path)
    assert colloca.load(tmp_path).report["title"] == "Heat"
    colloca.solve(heat(title="Other"), output=tmp_path, overwrite=True)
    assert colloca.load(tmp_path).report["title"] == "Other"


def test_a_refused_solve_leaves_no_folder(tmp_path):
    with pytest.raises(InputError):
        colloca.solve(heat(), output=tmp_path / "run", method="nothing")
    assert not list(tmp_path.iterdir())


def test_any_changed_byte_is_noticed(solved_heat, tmp_path):
    solved_heat.save(tmp_path)
    file, rng = tmp_path / "solution.safetensors", np.random.default_rng(0)
    whole = file.read_bytes()
    for place in [*rng.integers(len(whole), size=30), *rng.integers(4000, size=60)]:
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with contextlib.suppress(InputError):
            assert colloca.load(tmp_path)(t=0.3, x=0.3) == solved_heat(t=0.3, x=0.3)


def test_the_same_seed_gives_the_same_result(tmp_path):
    arguments = [sys.executable, "-m", "colloca", "solve", catalogue()["predator-prey"], "-o"]
    subprocess.run([*arguments, tmp_path], check=True)
    there = colloca.load(tmp_path)
    here, at = attempt(there.problem), points_in(there.problem)
    assert here(here.problem.unknowns[0], **at).tolist() == there(here.problem.unknowns[0], **at).tolist()


@pytest.mark.parametrize(
    ("name", "point", "exact"),
    [("layers", {"t": 0.5, "x": 0.75}, 1.125), ("ball", {"x": 0.25, "a": 1.5}, 1.5 * (3 / 16 - 1) / 6)],
)
def test_runs_of_format_1_open_and_resume(tmp_path, name, point, exact):
    shutil.copytree(STORED / f"format-1-{name}", tmp_path / "run")
    stored = colloca.load(tmp_path / "run")
    assert stored.status == "converged"
    assert stored(**point) == pytest.approx(exact, abs=1e-3)
    assert colloca.resume(tmp_path / "run", tol=stored.error_estimate / 1.5)(**point) == pytest.approx(exact, abs=1e-3)
