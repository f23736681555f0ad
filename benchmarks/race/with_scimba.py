"""ScimBa's JAX branch, with its energy natural gradient."""

import jax
import jax.numpy as jnp
import numpy as np
from courses import PI, Judge
from scimba_jax.domains.meshless_domains.domains_1d import Segment1D
from scimba_jax.domains.meshless_domains.domains_2d import Square2D
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import ApproximationSpace
from scimba_jax.nonlinear_approximation.integration.monte_carlo import DomainSampler, TensorizedSampler
from scimba_jax.nonlinear_approximation.integration.monte_carlo_time import UniformTimeSampler
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.abstract_physical_model import AbstractPhysicalModel
from scimba_jax.physical_models.abstract_residuals import InteriorResidual
from scimba_jax.physical_models.temporal_pde.advection import AdvectionND
from scimba_jax.physical_models.temporal_pde.viscous_burgers import ViscousBurgers1D
from scimba_jax.utils.scimba_pytree import strip_weak_types

judge = Judge()
course, settings, options = judge.course, judge.settings, dict(judge.settings.get("options", {}))
name, key = settings["course"], jax.random.PRNGKey(settings["seed"])
own_model = name not in ("advection", "burgers")  # for which it has none ready
region = Square2D(list(course.box), is_main_domain=True) if own_model else Segment1D(course.box[1], is_main_domain=True)


class Equation(InteriorResidual):
    def construct_residual(self, u):
        if name == "spiral":
            flow = u.components()
            slopes = [[each.partial_derivative("x", axis) for axis in range(2)] for each in u.components()]
            momentum = [
                flow[0] * slopes[k][0] + flow[1] * slopes[k][1] + slopes[2][k] - 0.25 * flow[k].laplacian("x")
                for k in range(2)
            ]
            return type(u).cat([*momentum, 3 * (slopes[0][0] + slopes[1][1])])
        if name == "fisher":
            return (
                u.partial_derivative("x", 0)
                - u.partial_derivative("x", 1).partial_derivative("x", 1)
                - 6 * u
                + 6 * u * u
            )
        return u.laplacian("x") + (4 * PI) ** 2 * u if name == "helmholtz" else u.laplacian("x")


class Model(AbstractPhysicalModel):
    def __init__(self):
        super().__init__(main_domain=region)
        factor = -((4 * PI) ** 2) * (name == "helmholtz")
        source = (lambda z: factor * jnp.stack(course.exact(jnp, *z))) if factor else None
        self.physical_residuals = {
            region.get_label(): Equation(domain=region, size=course.outputs, model_type="x", f_rhs=source)
        }


if own_model:
    model, sampler, form = Model(), TensorizedSampler([DomainSampler(region)], "x", bc=False), "x"
else:
    samplers, form = [UniformTimeSampler(course.box[0]), DomainSampler(region)], "t_x"
    if name == "advection":
        model = AdvectionND(
            region, course.box[0], lambda *_: jnp.array([8.0]), bc="strong", f_ic_rhs=lambda x: jnp.sin(2 * PI * x)
        )
        options["weights"] = {label: [1000.0 if label.startswith("ic") else 1.0] for label in model.physical_residuals}
    else:
        model = ViscousBurgers1D(region, course.box[0], bc="strong", ic="strong", sigma=course.nu)
    sampler = TensorizedSampler(samplers, form, bc=False, ic=name == "advection")

kind = ("vec", 3) if name == "spiral" else ("scalar", None)
space = ApproximationSpace(
    {"x": 2} if own_model else {"x": 1, "t": 1},
    [(MLP(course.inputs, course.outputs, settings["widths"], settings["act"], key=key), *kind)],
    form,
    lambda *z: (jnp.stack(course.features(jnp, *jnp.concatenate(z), settings["scale"])),),
    lambda raw, *z: jnp.stack(course.constrained(jnp, *jnp.concatenate(z), raw)),
)
projector = Projector(model, space, sampler, optimizer="ENG", **options)
sample = projector.build_sample_func(settings["points"], 100, 100, 0)


def arguments(a, b):
    return (jnp.stack([a, b], axis=1),) if own_model else (a[:, None], b[:, None])


@jax.jit
def step(space, key, optimiser):
    """One pass of the library's own loop, so that the judge can look in between."""
    key, drawn = sample(key)
    inner = jnp.concatenate(drawn[region.get_label()], axis=1)
    _, space, optimiser = optimiser.update(space, drawn | {region.get_label(): arguments(*course.moved(jnp, *inner.T))})
    return space, key, optimiser


values = jax.jit(lambda space, a, b: projector.evaluator.evaluate_variables(space, *arguments(a, b)))
state = strip_weak_types(space), key, strip_weak_types(projector.optimizer)
while True:
    state = jax.block_until_ready(step(*state))
    if judge.finished(lambda a, b, space=state[0]: np.asarray(values(space, a, b)).reshape(len(a), -1).T):
        break
