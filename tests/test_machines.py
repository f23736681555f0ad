"""Memory, devices and several processes. JAX's CPU stands in for an accelerator."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import heat, points_in, relative_error

import colloca
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.linalg.damped import Orthogonal
from colloca.linalg.devices import Devices
from colloca.linalg.machine import Machine, tuned
from colloca.networks.mlp import MLP
from colloca.training.gauss_newton import GaussNewton, form_for

COMMAND = [sys.executable, "-m", "colloca"]


@pytest.mark.parametrize(("form", "memory"), [("chunked", 4e5), ("iterative", 1e4), ("sharded", 1e9)])
def test_every_form_takes_the_same_step(form, memory):
    system, rng = System.of(heat(equations=["u_t = k*u_xx + u*integral(u, x)"])), np.random.default_rng(0)
    network = MLP((False, False), 1, (6, 6))
    trial = system.trial(network, network.initial(rng), np.zeros(1), np.ones(1))
    batch, machine = (
        GuidedSampler(system, rng).draw(trial, 600),
        Machine(memory, Devices() if form == "sharded" else None),
    )
    assert form_for(machine, batch.rows, trial.size) == form
    want = GaussNewton().advance(trial, batch, 1)[0].weights - trial.weights
    with tuned(machine):
        got = GaussNewton().advance(trial, batch, 1)[0].weights - trial.weights
    assert np.linalg.norm(got - want) < (0.02 if form == "iterative" else 1e-9) * np.linalg.norm(want)


def test_the_device_qr_equals_lapacks():
    rng = np.random.default_rng(0)
    matrix, residual = rng.standard_normal((90, 20)) * np.geomspace(1, 100, 20), rng.standard_normal(90)
    got, want = Devices().orthogonal(matrix, 1e-9).damped(0.3), Orthogonal(matrix, 0.3)
    for mine, theirs in zip(got.solve(residual), want.solve(residual)):
        np.testing.assert_allclose(mine, theirs, atol=1e-12)
    np.testing.assert_allclose(got.coloured(got.whitened(matrix)), want.coloured(want.whitened(matrix)), atol=1e-12)


@pytest.mark.parametrize("options", [{"device": "jax"}, {"memory": 0.1}])
def test_a_solve_on_devices_or_in_little_memory(options):
    problem = heat(equations=["u_t = k*u_xx + u^2 - (exp(-k*pi^2*t)*sin(pi*x))^2"])
    solution, at = colloca.solve(problem, **options), points_in(problem)
    assert relative_error(solution(**at), np.exp(-0.1 * np.pi**2 * at["t"]) * np.sin(np.pi * at["x"])) < 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {"memory": 1e-6},
        {"memory": 0.01, "network": "mlp"},
        {"method": "plain", "optimizer": "adam", "width": 1024, "depth": 16, "points": {"interior": 10**7}},
    ],
)
def test_a_run_that_cannot_fit_is_refused_with_its_need(options):
    with pytest.raises(colloca.InputError, match=r"needs about \S+ GB"):
        colloca.solve(heat(), **options)


def pair(folder, *arguments):
    """Two processes on loopback, each with two devices."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = f"127.0.0.1:{free.getsockname()[1]}"
    shared = [*COMMAND, "solve", *arguments, "-o", folder, "--coordinator", meeting, "--processes", "2", "--process"]
    settings = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu", "OPENBLAS_NUM_THREADS": "1"}
    return [subprocess.Popen([*shared, rank], env=settings, stderr=subprocess.PIPE, text=True) for rank in "01"]


def test_two_processes_agree_with_one(tmp_path):
    processes = pair(tmp_path, "kovasznay")
    assert [process.wait(200) for process in processes] == [0, 0]
    shared = colloca.load(tmp_path)
    alone, at = colloca.solve(shared.problem), points_in(shared.problem)
    assert shared.report["steps"] == alone.report["steps"]
    assert shared.history.losses[0] == pytest.approx(alone.history.losses[0], rel=1e-6)
    assert relative_error(shared("p", **at), alone("p", **at)) < 1e-6


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_dies_the_other_says_so(tmp_path, victim):
    processes = pair(tmp_path, "predator-prey", "--tol", "1e-13")
    try:
        while not (tmp_path / "report.json").exists() and processes[0].poll() is None:
            time.sleep(0.05)
        processes[victim].kill()
        assert "colloca resume" in processes[1 - victim].communicate(timeout=100)[1]
        assert processes[1 - victim].returncode == 4
    finally:
        for process in processes:
            process.kill()
    assert colloca.resume(tmp_path, tol=1e-3).status == "converged"
