"""The self-scaled Broyden method (SSBroyden), a quasi-Newton method with a dense inverse Hessian."""

from typing import NamedTuple

import jax.numpy as jnp
import optax

from colloca.arrays import Array

_LEAST_A = 1e-12  # a ≥ 0 by Cauchy and Schwarz, and the formula divides by it


class _State(NamedTuple):
    inverse: Array  # H
    weights: Array  # at the last call
    gradient: Array


def updated_inverse(inverse: Array, step: Array, old_gradient: Array, gradient: Array) -> Array:
    """H after a step s = -αHg, over which the gradient changed by y. With v = s/yᵀs - Hy/yᵀHy, it is

        (H - Hy(Hy)ᵀ/yᵀHy + φ·yᵀHy·vvᵀ)/τ + ssᵀ/yᵀs,

    where τ and φ follow from b = sᵀH⁻¹s/yᵀs and h = yᵀHy/yᵀs. Both are 1 in BFGS.
    """
    change = gradient - old_gradient
    image = inverse @ change
    ys = change @ step
    yhy = change @ image
    b = (step @ old_gradient) ** 2 / (old_gradient @ inverse @ old_gradient) / ys
    h = yhy / ys
    a = jnp.maximum(b * h - 1, _LEAST_A)
    rho = jnp.minimum(1, h * (1 - jnp.sqrt(a / (1 + a))))
    theta = jnp.maximum((rho - 1) / a, jnp.minimum(1 / rho, (1 - b) / b))
    sigma = 1 + a * theta
    q = jnp.abs(sigma) ** (-1 / max(len(step) - 1, 1))
    kappa = jnp.minimum(1, 1 / b)
    tau = jnp.where(theta <= 0, jnp.minimum(kappa * q, sigma), kappa * jnp.minimum(q, 1 / theta))
    phi = (1 - theta) / sigma
    v = step / ys - image / yhy
    return (inverse - jnp.outer(image, image) / yhy + phi * yhy * jnp.outer(v, v)) / tau + jnp.outer(step, step) / ys


def scale_by_ssbroyden() -> optax.GradientTransformation:
    """Gives Hg. H stays as it is after a step with no positive curvature, and starts anew if rounding spoils it."""

    def init(weights: Array) -> _State:
        return _State(jnp.eye(len(weights)), jnp.asarray(weights), jnp.zeros(len(weights)))

    def update(gradient: Array, state: _State, weights: Array = None) -> tuple[Array, _State]:
        step = weights - state.weights
        is_curved = (gradient - state.gradient) @ step > 0
        inverse = jnp.where(is_curved, updated_inverse(state.inverse, step, state.gradient, gradient), state.inverse)
        inverse = jnp.where(gradient @ inverse @ gradient > 0, inverse, jnp.eye(len(weights)))
        return inverse @ gradient, _State(inverse, weights, gradient)

    return optax.GradientTransformation(init, update)
