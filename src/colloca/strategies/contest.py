"""The terms of a comparison: what each entry is solved with, what they all share, and in what they differ."""

from collections.abc import Mapping
from typing import Any

from colloca.errors import InputError, suggest
from colloca.problem.problem import Problem
from colloca.strategies.parts import DEPTH, POINTS, STEPS, rows_per_weight, usual_width
from colloca.strategies.recipe import CHOICES, METHODS, Recipe, recipe_for


def entry_settings(entry: str) -> dict[str, str]:
    """'r3:cnn:adam' as keys of the [method] table. An entry with no method is `plain`."""
    keys = "name", "network", "weighting", "optimizer"
    settings: dict[str, str] = {}
    for word in (word.strip().lower() for word in entry.split(":")):
        fitting = [key for key in keys if word in CHOICES[key]]
        if not fitting:
            hint = suggest(word, [each for key in keys for each in CHOICES[key]])
            raise InputError(f"'{word}' is not a method, a network, a weighting or an optimiser. {hint}")
        free = [key for key in fitting if key not in settings]
        if not free:
            raise InputError(f"in '{entry}', '{word}' is the second of its kind. Make it an entry of its own.")
        settings[free[0]] = word
    return {"name": "plain"} | settings


def held_settings(problem: Problem, own: Mapping[str, str], shared: Mapping[str, Any], tuned: bool) -> dict[str, Any]:
    """An entry's `own` settings over the `shared` ones, and unless `tuned`, over the same defaults for every method.

    Left alone, the methods differ in their first layer, their size, their periodicity and their steps.
    """
    if own["name"] == "auto":
        return dict(own)
    settings = {**shared, **own}
    if tuned:
        return settings
    given = problem.statement.method | METHODS[own["name"]] | settings
    optimizer = str(given.get("optimizer", Recipe().optimizer)).lower()
    common = str({**problem.statement.method, **shared}.get("optimizer", Recipe().optimizer)).lower()
    held: dict[str, Any] = {"activation": "tanh"}
    if not (problem.scope.vector and any(problem.periodic)):
        held["periodicity"] = "exact"
    if phases := [STEPS[name] for name in optimizer.split("+") if name in STEPS]:
        held["steps"] = phases[0] // len(phases)
    if given.get("network", "mlp") == "mlp" and given.get("strategy") not in ("xpinn", "fbpinn"):
        held |= {"width": usual_width(common), "depth": DEPTH}
    return {key: value for key, value in held.items() if key not in problem.statement.method} | settings


def terms(problem: Problem, settings: Mapping[str, Any]) -> dict[str, str]:
    """In words, whatever could decide a named method's result other than its own idea. Nothing for `auto`."""
    recipe = recipe_for(problem, settings)
    if recipe.name == "auto":
        return {}
    network = getattr(recipe.network, "__name__", str(recipe.network or "mlp"))
    is_mlp = network == "mlp"
    if recipe.strategy in ("xpinn", "fbpinn", "marching"):
        network += " in each window" if recipe.strategy == "marching" else " in each subdomain"
    # An MLP's defaults depend on the method, and those of the other networks on the optimiser alone.
    usual = "its own" if is_mlp else f"that of {network} under {recipe.optimizer}"
    sizes = [f"{key} {value}" for key in ("depth", "width") if (value := getattr(recipe, key))]
    found = {
        "network": network,
        "size": ", ".join(sizes) or usual,
        "first layer": (recipe.activation or usual) if is_mlp else f"that of {network}",
        "optimiser": recipe.optimizer,
        "steps": f"at most {recipe.steps * len(recipe.optimizer.split('+')):,}" if recipe.steps else "its own",
    }
    if recipe.optimizer == "gauss-newton" and "interior" not in recipe.points:
        found["interior points"] = f"enough for {rows_per_weight(recipe)} residuals a weight"
    else:
        found["interior points"] = f"{recipe.points.get('interior', POINTS):,}"
    if any(problem.periodic):
        found["periodicity"] = recipe.periodicity
    return found
