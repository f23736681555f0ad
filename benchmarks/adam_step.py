"""The time of one Adam step of the plain PINN, here and in DeepXDE: Burgers, 3 layers of 32, float64, equal points.

python benchmarks/adam_step.py [PYTHON_WITH_DEEPXDE]
"""

import os
import subprocess
import sys
import time

INTERIOR, BOUNDARY, INITIAL, WIDTH, DEPTH = 2500, 200, 100, 32, 3
WARM, STEPS = 200, 1000


def ours() -> float:
    import colloca
    from colloca.api import attempt
    from colloca.examples import catalogue

    clock: dict[int, float] = {}
    attempt(
        colloca.Problem.load(catalogue()["burgers"]),
        method="plain",
        optimizer="adam",
        steps=WARM + STEPS,
        width=WIDTH,
        depth=DEPTH,
        points={"interior": INTERIOR, "boundary": BOUNDARY, "initial": INITIAL},
        progress=lambda progress: clock.update({progress.steps: progress.seconds}),
    )
    return (clock[WARM + STEPS] - clock[WARM]) / STEPS


def theirs() -> float:
    import deepxde as dde
    import numpy as np

    dde.config.set_default_float("float64")

    def burgers(x, u):
        slope = dde.grad.jacobian(u, x, j=0)
        return dde.grad.jacobian(u, x, j=1) + u * slope - 0.01 / np.pi * dde.grad.hessian(u, x, i=0, j=0)

    domain = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(domain, lambda x: 0, lambda _, on: on),
        dde.icbc.IC(domain, lambda x: -np.sin(np.pi * x[:, :1]), lambda _, on: on),
    ]
    data = dde.data.TimePDE(domain, burgers, conditions, INTERIOR, BOUNDARY, INITIAL)
    model = dde.Model(data, dde.nn.FNN([2, *[WIDTH] * DEPTH, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    model.train(iterations=WARM, verbose=0)
    start = time.perf_counter()
    model.train(iterations=STEPS, verbose=0)
    return (time.perf_counter() - start) / STEPS


if __name__ == "__main__":
    if sys.argv[1:] == ["--deepxde"]:
        print(f"DeepXDE: {1e3 * theirs():.2f} ms a step")
    else:
        print(f"Colloca: {1e3 * ours():.2f} ms a step", flush=True)
        for python in sys.argv[1:]:
            subprocess.run([python, __file__, "--deepxde"], env=os.environ | {"DDE_BACKEND": "pytorch"}, check=True)
