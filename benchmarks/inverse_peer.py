"""DeepXDE's side of `inverse.py race`: Adam and then L-BFGS, with exact conditions and a logarithmic viscosity.

python inverse_peer.py READINGS.csv BEST SECONDS
"""

import sys
import time

import deepxde as dde
import numpy as np
import torch

readings, best, limit = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1), float(sys.argv[2]), float(sys.argv[3])
start = time.perf_counter()
dde.config.set_default_float("float64")
dde.config.set_random_seed(0)
logarithm = dde.Variable(np.log(0.2))


def residual(points, u):
    u_t, u_x = dde.grad.jacobian(u, points, j=0), dde.grad.jacobian(u, points, j=1)
    return u_t + u * u_x - torch.exp(logarithm) * dde.grad.hessian(u, points, i=1, j=1)


class Watch(dde.callbacks.Callback):
    """Keeps the viscosity's error through time, and stops at the limit."""

    def __init__(self):
        super().__init__()
        self.errors = []

    def on_epoch_end(self):
        self.errors.append((time.perf_counter() - start, abs(np.exp(logarithm.item()) / best - 1)))
        self.model.stop_training = self.errors[-1][0] > limit


observed = dde.icbc.PointSetBC(readings[:, :2], readings[:, 2:])
network = dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal")
network.apply_output_transform(lambda p, u: p[:, :1] * (1 - p[:, 1:] ** 2) * u - torch.sin(np.pi * p[:, 1:]))
model, watch = (
    dde.Model(dde.data.PDE(dde.geometry.Rectangle([0, -1], [1, 1]), residual, [observed], 2500), network),
    Watch(),
)
model.compile("adam", lr=1e-2, external_trainable_variables=logarithm, verbose=0)
model.train(iterations=2000, callbacks=[watch], verbose=0)
dde.optimizers.set_LBFGS_options(maxiter=10**6, gtol=0)
dde.optimizers.LBFGS_options.update(iter_per_step=100, fun_per_step=125)
model.compile("L-BFGS", external_trainable_variables=logarithm, verbose=0)
model.train(callbacks=[watch], verbose=0)
for goal in 1e-1, 3e-2, 1e-2, 3e-3:  # it only counts once it stays there, as the value passes through on its way
    late = [seconds for seconds, error in watch.errors if error > goal]
    print(f"DeepXDE: within {goal:g}", "never" if late[-1] == watch.errors[-1][0] else f"from {late[-1]:.0f} s")
print(f"DeepXDE: {watch.errors[-1][0]:.0f} s, off by {watch.errors[-1][1]:.1e}")
