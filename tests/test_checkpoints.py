"""Nothing is lost: to a crash, a signal, a full disk or another run."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import heat, points_in, relative_error

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.examples import catalogue
from colloca.results.comparison import true_error
from colloca.results.folder import claimed
from colloca.training import monitor

STORED = Path(__file__).parent / "stored"
HELD = ["u = sin(pi*x) at t = 0", "u = 0 on boundary"]


class Crash(Exception):
    pass


def crash(problem, folder, when, **options):
    def observer(progress):
        if when(progress) and (folder / "report.json").exists():
            raise Crash

    with pytest.raises(Crash):
        colloca.solve(problem, output=folder, progress=observer, **options)
    return colloca.load(folder)


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    """At every chance, so that no test depends on the machine's speed."""
    monkeypatch.setattr(monitor.Monitor, "save_if_due", monitor.Monitor.save)


def wave():
    return Problem(
        unknowns=["y"],
        equations=["y_tt = -y"],
        conditions=["y = 0 at t = 0", "y_t = 1 at t = 0"],
        domain={"t": (0, 600)},
    )


def bratu(**keys):
    return Problem(
        unknowns="u", equations="u_xx + 3*exp(u) = 0", conditions="u = 0 on boundary", domain={"x": (0, 1)}, **keys
    )


def holed_square():
    return Problem(
        unknowns=["u"],
        equations=["laplace(u) = 0"],
        conditions=["u = log(x^2 + y^2) on boundary"],
        domain={"shape": "rectangle([-1, -1], [1, 1]) - disk([0, 0], 0.1)"},
        exact={"u": "log(x^2 + y^2)"},
    )


def stopped(problem, folder, when, **options):
    """The solution of a solve that is stopped, as by Ctrl-C, at the first news that is `when`."""
    stop = threading.Event()
    solution = attempt(problem, output=folder, stop=stop, progress=lambda news: when(news) and stop.set(), **options)
    assert [each.kind for each in solution.diagnosis] == ["interrupted"]
    return solution


@pytest.mark.usefixtures("frequent_checkpoints")
def test_marching_goes_on_from_its_last_slab(tmp_path):
    left = crash(
        wave(),
        tmp_path,
        lambda news: (tmp_path / "report.json").exists() and colloca.load(tmp_path).report["windows"] > 2,
    )
    assert (left.status, left.diagnosis[0].kind) == ("failed", "interrupted")
    solution, t = colloca.resume(tmp_path), np.linspace(0, 600, 3000)
    assert solution(t=t[:20]).tolist() == left(t=t[:20]).tolist()
    assert relative_error(colloca.load(tmp_path)(t=t), np.sin(t)) < solution.error_estimate < 1e-4


def test_a_tighter_tolerance_and_no_loss_on_the_way(tmp_path):
    first, t = colloca.solve(wave(), tol=1e-2, output=tmp_path), np.linspace(0, 600, 3000)
    with pytest.raises(colloca.NotConverged):
        colloca.resume(tmp_path, tol=1e-12, time=1e-3)
    assert colloca.load(tmp_path).error_estimate <= first.error_estimate
    assert relative_error(colloca.resume(tmp_path, tol=1e-8)(t=t), np.sin(t)) < 1e-8


@pytest.mark.parametrize(
    ("changes", "exact"),
    [
        (dict(), "exp(-k*pi^2*t)*sin(pi*x)"),
        (dict(equations="u_tt = 9*u_xx", conditions=[*HELD, "u_t = 0 at t = 0"]), "cos(3*pi*t)*sin(pi*x)"),
        (
            dict(
                equations="u_tt = 9*u_xx",
                conditions=["u = 0 on boundary", "u = 0 at t = 1", "u_t = sin(pi*x) at t = 1"],
            ),
            "sin(3*pi*(t - 1))*sin(pi*x)/(3*pi)",
        ),
        (dict(equations="u_t = -pi*integral(u, x)*sin(pi*x) + k*(u_xx + pi^2*u)"), "exp(-2*t)*sin(pi*x)"),
    ],
    ids=["heat", "string", "backward", "integral"],
)
def test_a_stopped_march_in_space_goes_on(tmp_path, changes, exact):
    stages = set()
    left = stopped(
        heat(**changes, exact={"u": exact}), tmp_path, lambda news: stages.add(news.stage) or len(stages) > 2, tol=1e-6
    )
    assert left.status == "failed"
    solution = colloca.resume(tmp_path)
    assert true_error(solution) < min(1e-6, 3 * solution.error_estimate + 1e-12)
    assert solution.report["steps"] > left.report["steps"] > 0


@pytest.mark.usefixtures("frequent_checkpoints")
def test_a_steady_solve_goes_on_from_a_crash_and_to_a_tighter_tolerance(tmp_path):
    left = crash(holed_square(), tmp_path, lambda news: news.stage != "starting", tol=1e-2)
    assert (left.status, left.diagnosis[0].kind) == ("failed", "interrupted")
    assert true_error(colloca.resume(tmp_path)) < 1e-2
    solution = colloca.resume(tmp_path, tol=1e-5)
    assert true_error(solution) < 1e-5
    assert solution.history.steps == sorted(solution.history.steps)
    assert solution.history.steps[0] == left.history.steps[0]


def test_a_stopped_steady_solve_judges_what_it_has(tmp_path):
    left = stopped(holed_square(), tmp_path, lambda news: news.weights > 1000, tol=1e-9)
    assert left.status == "inaccurate"
    assert true_error(colloca.load(tmp_path)) < 2 * left.error_estimate < 0.1


def test_a_solve_that_is_stopped_at_once_keeps_its_guess(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_NEWS_EVERY", 0)
    left = stopped(bratu(guess={"u": "2.2*sin(pi*x)"}), tmp_path, lambda news: True)
    assert left.status == "failed"
    assert colloca.resume(tmp_path)(x=0.5) == pytest.approx(1.9752669, rel=1e-4)  # on the upper branch


def test_an_eigenproblem_goes_on_to_a_tighter_tolerance(tmp_path):
    conditions = ["u = 0 on boundary", "integral(u^2) = 1"]
    keys = dict(unknowns="u", equations="-u_xx + x^2*u = E*u", conditions=conditions, domain={"x": (-9, 9)})
    colloca.solve(Problem(**keys, infer={"E": {"guess": 4.6}}), tol=1e-2, output=tmp_path)
    assert colloca.resume(tmp_path, tol=1e-8).report["inferred"]["E"]["value"] == pytest.approx(5, rel=1e-8)


def test_a_solve_that_outgrows_its_memory_says_so_and_goes_on_with_more(tmp_path):
    left = attempt(holed_square(), tol=1e-6, memory=0.02, output=tmp_path)
    assert [each.kind for each in left.diagnosis] == ["out-of-memory"]
    assert left.status == "inaccurate"
    assert true_error(left) < 2 * left.error_estimate
    assert true_error(colloca.resume(tmp_path)) < 1e-6


@pytest.mark.parametrize("problem", [heat(), bratu()], ids=["marching", "steady"])
def test_the_news_and_the_history_follow_a_solve(problem):
    news = []
    solution = colloca.solve(problem, tol=1e-8, progress=news.append)
    for name in "seconds", "steps":
        marks = [getattr(each, name) for each in news]
        assert marks == sorted(marks)
    assert news[-1].steps == solution.report["steps"] == solution.history.steps[-1]
    assert 0 < news[-1].residual < 1e-4
    assert {"equation", "boundary"} <= set(solution.history.losses[-1])


@pytest.mark.usefixtures("frequent_checkpoints")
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
@pytest.mark.usefixtures("frequent_checkpoints")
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
    assert how == signal.SIGKILL or left.status == "inaccurate"
    assert true_error(colloca.resume(tmp_path, tol=1e-7)) < 1e-7


@pytest.mark.usefixtures("frequent_checkpoints")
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
