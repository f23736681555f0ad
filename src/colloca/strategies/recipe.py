"""The [method] table. A named method is only a choice of its entries."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from colloca.errors import InputError, located, suggest
from colloca.language.evaluate import constant
from colloca.problem.evolution import evolution
from colloca.problem.problem import Problem
from colloca.problem.schema import Strict, validated

METHODS: dict[str, dict[str, Any]] = {
    "auto": {},
    "plain": {"periodicity": "soft"},
    "causal": {"weighting": "causal"},
    "self-adaptive": {"weighting": "self-adaptive", "periodicity": "soft"},
    "r3": {"sampler": "r3"},
    "xpinn": {"strategy": "xpinn"},
    "fbpinn": {"strategy": "fbpinn"},
    "msffn": {"network": "msffn"},
    "curriculum": {"strategy": "curriculum"},
    "marching": {"strategy": "marching"},
}
CHOICES = {
    "name": tuple(METHODS),
    "network": ("mlp", "msffn", "cnn", "rnn", "transformer", "piratenet", "spinn", "kan"),
    "activation": ("tanh", "sin"),
    "optimizer": ("gauss-newton", "adam", "soap", "lbfgs", "ssbroyden", "adam+lbfgs", "adam+ssbroyden"),
    "weighting": ("none", "causal", "self-adaptive", "grad-norm", "ntk"),
    "sampler": ("fixed", "uniform", "rad", "r3"),
    "strategy": ("none", "curriculum", "marching", "xpinn", "fbpinn"),
    "periodicity": ("exact", "soft"),
}
# What `auto` accepts. A ramp only says how a curriculum would go.
_FOR_AUTO = {"name", "network", "width", "depth", "activation", "scales", "time_scales", "curriculum"}

Count = Annotated[int, Field(gt=0, le=10**7, strict=True)]
Size = Annotated[int, Field(gt=0, le=1024, strict=True)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Part = str | Callable[..., Any]  # a name, or from Python something that makes the part


class Recipe(Strict):
    """Entries left as None take a default that suits the optimiser and the problem."""

    name: str = "auto"
    network: Part | None = None
    width: Annotated[Size, Field(gt=1)] | None = None
    depth: Annotated[Size, Field(le=16)] | None = None
    activation: str | None = None
    scales: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1.0, 5.0)
    time_scales: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1.0, 10.0, 40.0)
    optimizer: str = "gauss-newton"
    steps: Count | None = None
    learning_rate: Positive = 2e-3
    points: dict[str, Count] = {}
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    scaled: bool = True
    periodicity: str = "exact"
    weighting: Part = "none"
    sampler: Part | None = None
    strategy: str = "none"
    curriculum: dict[str, tuple[float | str, float | str]] = {}
    stages: Annotated[Size, Field(gt=1)] = 16
    windows: Size = 16
    subdomains: dict[str, Size] = {}

    @property
    def label(self) -> str:
        """The method's name, with the parts that it does not imply."""
        keys = [key for key in ("network", "weighting", "sampler", "strategy") if key not in METHODS[self.name]]
        parts = [self.name, *(getattr(self, key) for key in keys), self.optimizer]
        return ", ".join(getattr(part, "__name__", str(part)) for part in parts if part not in (None, "none"))


def recipe_for(problem: Problem, overrides: Mapping[str, Any]) -> Recipe:
    """The problem's [method] table with `overrides` on top, checked against the problem."""
    with located("[method]"):
        given = problem.statement.method | {key: value for key, value in overrides.items() if value is not None}
        for key, known in CHOICES.items():
            if isinstance(value := given.get(key), str):
                given[key] = value.lower()
                if given[key] not in known:
                    raise InputError(
                        f"'{value}' is not a known {'method' if key == 'name' else key}. {suggest(value, known)}"
                    )
        validated(Recipe, given)
        if given.get("optimizer") == Recipe().optimizer:
            del given["optimizer"]
        if "name" not in given and "curriculum" in given:
            given.setdefault("strategy", "curriculum")
        if given.get("name") == "auto" and not overrides.get("name") and overrides.keys() & given.keys() - _FOR_AUTO:
            del given["name"]
        name = given.setdefault("name", "plain" if given.keys() - _FOR_AUTO else "auto")
        if name == "auto" and overrides.get("name"):  # asked for by name, it sets the file's method aside
            given = {key: value for key, value in given.items() if key in _FOR_AUTO or overrides.get(key) is not None}
        if name == "auto" and (extra := sorted(given.keys() - _FOR_AUTO)):
            raise InputError(f"auto chooses '{extra[0]}' itself. Remove it, or name another method, such as plain.")
        for key, value in METHODS[name].items():
            if key != "periodicity" and given.get(key, value) != value:
                raise InputError(
                    f"the method {name} has {key} = '{value}', not '{given[key]}'. Combine parts under plain."
                )
        recipe = validated(Recipe, METHODS[name] | given)
        _check_keys(problem, recipe)
        _check_fit(problem, recipe)
        if recipe.strategy == "curriculum":
            ramps(problem, recipe)
    return recipe


def _check_keys(problem: Problem, recipe: Recipe) -> None:
    tables = {
        "points": ("interior", "boundary", "initial", "interface"),
        "weights": ("residual", "boundary", "initial", "interface", "data"),
        "subdomains": problem.coordinates,
    }
    for table, known in tables.items():
        for key in getattr(recipe, table).keys() - set(known):
            raise InputError(f"'{key}' is not a key of '{table}'. {suggest(key, known)}")


def _check_fit(problem: Problem, recipe: Recipe) -> None:
    if recipe.name != "auto" and problem.design:
        raise InputError("the best size or constant is found by a search around many solves. Use auto.")
    if recipe.name != "auto" and (problem.costs or any(problem.scope.axes(index) for index in problem.inferred)):
        raise InputError("a control or an inferred field needs the equations held as constraints. Use auto.")
    for part in recipe.weighting, recipe.strategy:
        if part in ("causal", "marching") and not evolution(problem):
            raise InputError(
                f"{part} follows time from initial conditions, and this problem has none. Choose another method."
            )
    if (
        problem.scope.vector
        and (
            recipe.network in CHOICES["network"][1:] or recipe.strategy in ("xpinn", "fbpinn") or any(problem.periodic)
        )
        and (recipe.name != "auto" or recipe.network)
    ):
        raise InputError("a vector coordinate takes one mlp, and is periodic only under auto. Choose another method.")
    if recipe.network == "rnn" and problem.scope.time is None:
        raise InputError("an rnn runs over time, and this problem is steady. Choose another network.")
    if recipe.network == "cnn" and len(problem.coordinates) > 3:
        raise InputError("a cnn's grid covers up to three coordinates. Choose another network.")
    if recipe.strategy in ("xpinn", "fbpinn") and recipe.network not in (None, "mlp"):
        raise InputError(f"{recipe.strategy} gives each subdomain an mlp. Leave the network out.")
    if recipe.weighting == "self-adaptive" and recipe.sampler not in (None, "fixed"):
        raise InputError("self-adaptive weights belong to fixed points, and a sampler moves them. Drop one of the two.")
    adapts = recipe.weighting != "none" or recipe.sampler not in (None, "fixed")
    if recipe.optimizer in ("lbfgs", "ssbroyden") and adapts:
        raise InputError(
            f"{recipe.optimizer} loses its memory when points or weights change. Use adam+{recipe.optimizer}, which "
            "freezes them for it."
        )


def ramps(problem: Problem, recipe: Recipe) -> dict[str, tuple[float, float]]:
    """The first and the last value of each constant that a curriculum changes."""
    if not recipe.curriculum:
        raise InputError(
            "a curriculum needs a constant to ramp. Add curriculum = { name = [easy, final] } to [method]."
        )
    found = {}
    for name, ends in recipe.curriculum.items():
        with located(f"the curriculum of '{name}'"):
            first, last = (constant(problem.expression(str(end))) for end in ends)
            other, points = (
                problem.with_definitions({name: first}),
                problem.box.sample(20_000, np.random.default_rng(0)),
            )
            layouts = [
                each.domain.contains(points) * (1 + (each.division.regions(points) if each.division else 0))
                for each in (problem, other)
            ]
            if other.box != problem.box or not np.array_equal(*layouts):
                raise InputError("it changes the domain. Ramp a constant of the equations or conditions.")
            own = constant(problem.expression(name))
            if abs(last - own) > 1e-9 * abs(own):
                raise InputError(f"it ends at {last:g}, but the problem has {name} = {own:.12g}. End the ramp there.")
        found[name] = first, own
    return found
