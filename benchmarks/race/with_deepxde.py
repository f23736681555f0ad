"""DeepXDE on PyTorch, in 64 bits: Adam, and then L-BFGS."""

import deepxde as dde
import numpy as np
import torch
from courses import Judge

judge = Judge()
course, settings = judge.course, judge.settings
dde.config.set_default_float("float64")
dde.config.set_random_seed(settings["seed"])


def equations(z, u):
    def derivative(direction, order):
        if order == 2:
            return [dde.grad.hessian(u, z, i=direction.index(1), j=direction.index(1))]
        return [sum(step * dde.grad.jacobian(u, z, j=axis) for axis, step in enumerate(direction) if step)]

    return settings.get("weight", 1) * course.residuals(torch, *z.split(1, 1), [u], derivative)[0]


region, conditions = dde.geometry.Rectangle(*zip(*course.box)), []
if settings["course"] == "advection":
    x = np.linspace(0, 1, 100, endpoint=False)[:, None]
    conditions.append(dde.icbc.PointSetBC(np.hstack([0 * x, x]), course.exact(np, 0, x)[0]))
data = dde.data.PDE(region, equations, conditions, num_domain=settings["points"])
network = dde.nn.FNN([course.inputs, *settings["widths"], 1], settings["act"], settings.get("start", "Glorot uniform"))
factors = torch.tensor([settings.get("wave", 1)] * (course.inputs - 1) + [1])
network.apply_feature_transform(
    lambda z: factors * torch.cat(course.features(torch, *z.split(1, 1), settings["scale"]), 1)
)
network.apply_output_transform(lambda z, raw: course.constrained(torch, *z.split(1, 1), [raw])[0])
model = dde.Model(data, network)


class Stopper(dde.callbacks.Callback):
    done = False

    def on_epoch_end(self):
        self.done = self.done or judge.finished(lambda a, b: model.predict(np.stack([a, b], axis=1)).T)
        model.stop_training = self.done


stopper, rounds = Stopper(), 0
model.compile("adam", lr=1e-3, verbose=0)
model.train(iterations=settings["adam"], callbacks=[stopper], verbose=0)
while not stopper.done:
    adaptive, rounds = settings.get("adaptive"), rounds + 1
    dde.optimizers.set_LBFGS_options(maxiter=(1000 if rounds < 5 else 4000) if adaptive else 10**6, gtol=0)
    dde.optimizers.config.LBFGS_options.update(iter_per_step=200, fun_per_step=250)  # callbacks come between these
    model.compile("L-BFGS", verbose=0)
    model.train(callbacks=[stopper], verbose=0)
    if adaptive:  # more points where the residual is large
        pool = region.random_points(20_000)
        squares = model.predict(pool, operator=equations).ravel() ** 2
        data.add_anchors(pool[np.random.choice(len(pool), 200, replace=False, p=squares / squares.sum())])
