"""jinns, with its natural-gradient optimiser."""

import itertools

import jax

jax.config.update("jax_enable_x64", True)  # before anything makes an array

import equinox as eqx  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import jinns  # noqa: E402
import jinns.validation  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402
from courses import Advection, Judge  # noqa: E402

judge = Judge()
course, settings = judge.course, judge.settings
keys, soft = jax.random.split(jax.random.PRNGKey(settings["seed"]), 3), isinstance(course, Advection)
sizes = [course.inputs, *settings["widths"], course.outputs]
layers = [
    layer for pair in itertools.pairwise(sizes) for layer in ((eqx.nn.Linear, *pair), (getattr(jnp, settings["act"]),))
]
network, weights = jinns.nn.PINN_MLP.create(
    key=keys[0],
    eqx_list=tuple(layers[:-1]),
    eq_type="PDENonStatio" if soft else "PDEStatio",
    input_transform=lambda z, _: jnp.stack(course.features(jnp, *z, settings["scale"])),
    output_transform=lambda z, raw, _: jnp.stack(course.constrained(jnp, *z, jnp.atleast_1d(raw))),
)
parameters = jinns.parameters.Params(nn_params=weights, eq_params={})


class Equations(jinns.loss.PDENonStatio if soft else jinns.loss.PDEStatio):
    def equation(self, z, u, params):
        z = jnp.stack(course.moved(jnp, *z))

        def derivative(direction, order, at=z):
            if not order:
                return u(at, params)
            return jax.jvp(lambda near: derivative(direction, order - 1, near), (at,), (jnp.array(direction, float),))[
                1
            ]

        return jnp.stack(course.residuals(jnp, *z, u(z, params), derivative))


low, high = zip(*course.box)
if soft:  # on fresh points at each step
    batches = {"n": 100_000, "ni": 64, "domain_batch_size": settings["points"], "initial_batch_size": 64}
    data = jinns.data.CubicMeshPDENonStatio(
        key=keys[1], dim=1, min_pts=low[1:], max_pts=high[1:], tmin=low[0], tmax=high[0], method="uniform", **batches
    )
    loss = jinns.loss.LossPDENonStatio(
        u=network,
        dynamic_loss=Equations(Tmax=1),
        params=parameters,
        initial_condition_fun=lambda x: jnp.sin(2 * jnp.pi * x),
        loss_weights=jinns.loss.LossWeightsPDENonStatio(dyn_loss=1.0, initial_condition=1000.0),
    )
else:
    data = jinns.data.CubicMeshPDEStatio(
        key=keys[1], n=settings["points"], dim=2, min_pts=low, max_pts=high, method="halton"
    )
    loss = jinns.loss.LossPDEStatio(
        u=network,
        dynamic_loss=Equations(),
        params=parameters,
        loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0),
    )


def finished(arrays):
    def predict(a, b):  # in NumPy, as a callback must not call JAX
        state = np.array(course.features(np, a, b, settings["scale"]))
        for depth, (matrix, bias) in enumerate(zip(arrays[::2], arrays[1::2])):
            state = np.asarray(matrix) @ (getattr(np, settings["act"])(state) if depth else state)
            state += np.asarray(bias)[:, None]
        return course.constrained(np, a, b, state)

    return np.bool_(judge.finished(predict))


class Stopper(jinns.validation.AbstractValidationModule):
    call_every: int = eqx.field(kw_only=True, default=2)

    def __call__(self, params):
        stop = jax.experimental.io_callback(finished, jax.ShapeDtypeStruct((), bool), jax.tree.leaves(params.nn_params))
        return self, stop, jnp.array(0.0), False


search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
optimiser = jinns.optimizers.vanilla_ngd(gram_reg=settings["damping"], linesearch=search)
jinns.solve(
    n_iter=100_000,
    init_params=parameters,
    data=data,
    loss=loss,
    optimizer=optimiser,
    validation=Stopper(),
    verbose=False,
    key=keys[2],
)
