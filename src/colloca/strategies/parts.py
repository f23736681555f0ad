"""From the names in a recipe to networks, optimisers and adapters, with defaults that suit the optimiser."""

from dataclasses import replace
from typing import Any

import numpy as np

from colloca.arrays import Rng
from colloca.discretise.batch import Batch, Group
from colloca.discretise.system import System
from colloca.errors import InputError
from colloca.linalg.machine import in_use
from colloca.networks.base import Network
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial
from colloca.problem.evolution import evolution, order_in
from colloca.problem.problem import Problem
from colloca.strategies.recipe import Recipe
from colloca.strategies.starts import network_for, pooled_network
from colloca.training.adapters import AdaptedFeed, Adapter
from colloca.training.gauss_newton import GaussNewton, form_for
from colloca.training.samplers import R3, ResidualBased, Uniform
from colloca.training.weightings import Balanced, Causal, SelfAdaptive, gradient_norm, kernel_trace

STEPS = {"gauss-newton": 1500, "adam": 30_000, "soap": 30_000, "lbfgs": 30_000, "ssbroyden": 30_000}
POINTS = 2500  # in the interior, unless under Gauss–Newton
DEPTH = 3  # of an MLP
_KAN_INTERVALS = 5
_START_POINTS = 1000  # at which a PirateNet's last layer is fitted
_START_CUTOFF = 1e-3  # of the singular values in that fit, so that the weights stay moderate


def usual_width(optimizer: str) -> int:
    """Of an MLP. A Gauss–Newton step costs the cube of the number of weights."""
    return 20 if optimizer == "gauss-newton" else 32


def rows_per_weight(recipe: Recipe) -> int:
    """Under Gauss–Newton. Self-adaptive weights keep their points fixed, which takes more of them."""
    return 5 if recipe.weighting == "self-adaptive" else 2


def subdomains(problem: Problem, recipe: Recipe) -> tuple[int, ...]:
    """By default slabs of time or, when steady, halves of each axis."""
    wraps, time = set().union(*problem.periodic) if recipe.periodicity == "exact" else set(), problem.scope.time
    if cut := [
        name for axis, name in enumerate(problem.coordinates) if axis in wraps and recipe.subdomains.get(name, 1) > 1
    ]:
        raise InputError(f'[method]: {cut[0]} is periodic, so it cannot be cut. Add periodicity = "soft".')
    if recipe.subdomains:
        return tuple(recipe.subdomains.get(name, 1) for name in problem.coordinates)
    axes = [axis for axis in range(len(problem.coordinates)) if axis not in wraps]
    each = {time: 12} if time in axes else dict.fromkeys(axes, {1: 6, 2: 3}.get(len(axes), 2))
    return tuple(each.get(axis, 1) for axis in range(len(problem.coordinates)))


def network(system: System, recipe: Recipe) -> Network:
    problem = system.problem
    newton, dimension, time = recipe.optimizer == "gauss-newton", len(problem.coordinates), problem.scope.time
    residuals = [residual for equation in problem.equations for residual in equation.residuals]

    # The remedies for collapse work by changing a wave's frequency or reach as they go. On a linear problem one layer
    # of sines follows that in a fraction of the steps that a deep tanh network needs.
    suited = newton and system.linear and recipe.name in ("causal", "r3", "curriculum", "xpinn", "fbpinn")
    activation = recipe.activation or ("sin" if suited else "tanh")
    waves = activation == "sin" and (recipe.depth or 1) == 1

    def widths(width: int, depth: int, first_order: int = usual_width("adam")) -> tuple[int, ...]:
        return (recipe.width or (width if newton else first_order),) * (recipe.depth or depth)

    def make(periodic: tuple[bool, ...], outputs: int, region: int | None) -> Network:
        if region is None:  # an unknown over only some coordinates
            return MLP(periodic, outputs, widths(10, 2, 16), sharpness=2.0)
        if (vector := problem.scope.vector) and not callable(recipe.network):
            return pooled_network(system, MLP(periodic, outputs, widths(14, 3), activation, 2.0), vector.axes, 0)
        band = tuple(10.0 if axis == time else 1.0 if periodic[axis] else 3.3 for axis in range(dimension))
        # The others need JAX, which takes a while to import.
        if callable(recipe.network):
            return recipe.network(periodic, outputs)
        if recipe.strategy in ("xpinn", "fbpinn"):
            from colloca.networks.decomposed import Decomposed

            sizes, counts = widths(20, 1) if waves else widths(9, 2, 16), subdomains(problem, recipe)
            return Decomposed(
                periodic, outputs, sizes, counts, recipe.strategy == "fbpinn", band if waves else (2.0,), activation
            )
        if recipe.network == "msffn":
            from colloca.networks.fourier import Fourier

            return Fourier(periodic, outputs, widths(20, 2), recipe.scales, recipe.time_scales, time)
        if recipe.network == "cnn":
            from colloca.networks.convolutional import Convolutional

            degree = max(order_in(axis, residuals) for axis in range(dimension)) + 3
            channels = widths(4, 2, 8)
            # Time needs few cells: it can be cut into windows.
            space = dimension - (time is not None and dimension > 1)
            cells = {1: 24, 2: 15 if time is None else 8, 3: 6}[space]
            grid = tuple(8 if axis == time and space < dimension else cells for axis in range(dimension))
            return Convolutional(periodic, outputs, grid, channels, degree)
        if recipe.network == "rnn":
            from colloca.networks.recurrent import Recurrent

            assert time is not None
            return Recurrent(
                periodic, outputs, widths(12, 3), 6 if newton else 16, 24, order_in(time, residuals) + 4, time
            )
        if recipe.network == "transformer":
            from colloca.networks.transformer import Transformer

            along = 0 if dimension == 1 else time  # one coordinate would be one token, with nothing to attend to
            return Transformer(periodic, outputs, widths(8, 1, 16)[0] // 2 * 2, recipe.depth or 2, along)
        if recipe.network == "piratenet":
            from colloca.networks.pirate import Pirate

            return Pirate(periodic, outputs, widths(12, 1)[0] // 2 * 2, recipe.depth or (1 if newton else 2))
        if recipe.network == "spinn":
            from colloca.networks.separable import Separable

            sizes = widths(14, 2)
            return Separable(periodic, outputs, sizes, rank=sizes[0])
        if recipe.network == "kan":
            from colloca.networks.kolmogorov_arnold import KolmogorovArnold

            degree = max(order_in(axis, residuals) for axis in range(dimension)) + 3
            return KolmogorovArnold(periodic, outputs, widths(6, 2, 10), _KAN_INTERVALS, degree)
        if waves:
            return MLP(periodic, outputs, widths(80, 1, 80), "sin", 3.0, band)
        small = recipe.strategy == "marching" or recipe.name == "auto"
        return MLP(periodic, outputs, widths(14 if small else usual_width("gauss-newton"), DEPTH), activation, 2.0)

    return network_for(system, make, exact=recipe.periodicity == "exact", framed=recipe.name == "auto")


def started(system: System, trial: Trial, rng: Rng) -> Trial:
    """A PirateNet's last layer is fitted by least squares to the initial conditions, repeated over time."""
    last_layer = getattr(trial.network, "output_weights", None)
    time = system.problem.scope.time
    blocks = [block for block in system.blocks if block.kind == "initial"]
    if last_layer is None or time is None or not blocks:
        return trial
    groups = []
    for block in blocks:
        points = np.resize(block.patch.sample(_START_POINTS, rng), (_START_POINTS, len(system.box.low)))
        group = Group.at(block, points, 1.0)  # its data are those at the start
        spread = group.site.points.copy()
        spread[:, time] = rng.uniform(*system.box.ends(time), len(spread))
        groups.append(replace(group, site=group.site._replace(points=spread)))
    linear = replace(trial, active=last_layer)
    residual, jacobian = Batch(tuple(groups)).linearise(linear)
    return replace(linear.moved(-np.linalg.lstsq(jacobian, residual, _START_CUTOFF)[0]), active=None)


def point_counts(system: System, size: int, recipe: Recipe) -> dict[str, int]:
    """By kind of term, for a network of that size."""
    rows = rows_per_weight(recipe) * size
    usual = rows // len(system.blocks[0].names) if recipe.optimizer == "gauss-newton" else POINTS
    # Over a vector coordinate the boundary is nearly as large as the interior.
    wall = usual // 2 * bool(system.problem.scope.vector)
    counts = {"boundary": max(400, wall), "initial": max(200, wall), "interface": 600, "data": 10**9}
    return counts | {"equation": recipe.points.get("interior", usual)} | recipe.points


def plan_memory(system: System, size: int, recipe: Recipe) -> None:
    """Refuse a run that cannot fit, before anything large is made."""
    machine, counts = in_use(), point_counts(system, size, recipe) | {"data": 0}
    firsts = {block.kind: block for block in reversed(system.blocks)}
    rows = sum(counts[kind] * len(block.names) for kind, block in firsts.items())
    jets = sum(counts[kind] * len(block.formula.plan) for kind, block in firsts.items())
    need = 64.0 * (jets * len(system.problem.unknowns) + rows * len(system.box.low) + 16 * size)
    if recipe.optimizer != "gauss-newton" or form_for(machine, rows, size) == "iterative":
        need += 64.0 * jets * (3 * size) ** 0.5  # a compiled step keeps every layer's jets, and their gradients
    if recipe.optimizer.endswith("ssbroyden"):
        need += 32.0 * size**2  # the inverse Hessian, and its copies during an update
    machine.require(need, f"training {size:,} weights on {rows:,} residuals", "Use fewer points or a smaller network")


def phases(recipe: Recipe, network: Network, shares: int) -> list[tuple[Any, int]]:
    """Each optimiser in turn, with its steps for one of `shares` stages or windows."""
    found = []
    names = recipe.optimizer.split("+")
    for name in names:
        steps = max(1, (recipe.steps or STEPS[name] // len(names) * (3 if shares > 1 else 1)) // shares)
        found.append((_optimiser(name, recipe.learning_rate, steps, network), steps))
    return found


def _optimiser(name: str, rate: float, steps: int, network: Network) -> Any:
    if name == "gauss-newton":
        return GaussNewton()
    from colloca.training import first_order

    if name == "adam":
        return first_order.adam(rate, steps)
    if name == "soap":
        return first_order.soap(rate, steps, network)
    return first_order.lbfgs() if name == "lbfgs" else first_order.ssbroyden()


def feed(system: System, trial: Trial, recipe: Recipe, rng: Rng) -> AdaptedFeed:
    newton = recipe.optimizer == "gauss-newton"
    counts = point_counts(system, trial.size, recipe)
    factors = {"equation": recipe.weights.get("residual", 1.0), "boundary": 1.0, "initial": 1.0, "data": 1.0}
    factors |= {"interface": 5.0} | recipe.weights
    adapters = _adapters(system.problem, recipe, rng)
    return AdaptedFeed(system, trial, counts, factors, recipe.scaled, adapters, rng, each_step=newton)


def _adapters(problem: Problem, recipe: Recipe, rng: Rng) -> list[Adapter]:
    """The sampler, then the weighting. Gauss–Newton takes few steps, so its rates are far higher than Adam's."""
    newton = recipe.optimizer == "gauss-newton"
    # On fixed points Gauss–Newton drives the loss to nothing while the function swings between them.
    sampler = recipe.sampler or ("uniform" if newton and recipe.weighting != "self-adaptive" else "fixed")
    makers = {
        "uniform": Uniform,
        "rad": lambda: ResidualBased(rng),
        "r3": lambda: R3(evolution(problem) is not None, *((0.2, 3e3) if newton else (1e-3, 20.0))),
        # Gauss–Newton wrecks whatever has no weight at all, so for it a weight at most halves from slice to slice.
        "causal": lambda: Causal(10, 0.7) if newton else Causal(500),
        "self-adaptive": lambda: SelfAdaptive(0.05 if newton else 5e-3, rng),
        "grad-norm": lambda: Balanced(gradient_norm),
        "ntk": lambda: Balanced(kernel_trace),
    }
    parts = [part for part in (sampler, recipe.weighting) if part not in ("fixed", "none")]
    return [part() if callable(part) else makers[part]() for part in parts]
