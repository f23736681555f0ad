"""The state at the start of a march: the unknowns and their lower derivatives in time, fitted to the conditions.

Each of those derivatives is an unknown of a steady problem whose only terms are the initial conditions.
"""

from dataclasses import replace

from colloca.arrays import Floats
from colloca.discretise.collocation import Discretisation
from colloca.discretise.formulation import Formulation, TermBuilder, Unsuited
from colloca.discretise.space import Space
from colloca.language.nodes import Held, Jet, find, raised_orders


def initial_formulation(formulation: Formulation) -> Formulation:
    """Unknown k's derivative of order q in time is its unknown k + q·count."""
    assert formulation.time is not None
    count = formulation.count
    order = max(formulation.rates)
    conditions = [each for each in formulation.problem.conditions if each.kind == "initial"]
    residuals = [residual for each in conditions for residual in each.residuals]
    jets = find(Jet, *residuals)
    given = {(jet.unknown, formulation.rate(jet)) for jet in jets if sum(jet.orders) == formulation.rate(jet)}
    state = {(unknown, rate) for unknown, highest in enumerate(formulation.rates) for rate in range(highest)}
    if find(Held, *residuals) or not state <= given or any(rate and (k, rate) not in state for k, rate in given):
        raise Unsuited("initial conditions other than a value for each part of the state")
    renamed = {}
    for jet in jets:
        rate = formulation.rate(jet)
        if rate >= order:
            raise Unsuited("initial conditions on the highest derivative in time")
        renamed[jet] = Jet.of(jet.unknown + rate * count, raised_orders(jet.orders, formulation.time, -rate))
    fields = tuple(k + rate * count for rate in range(order) for k in formulation.fields)
    lumped = tuple(k + rate * count for rate in range(order) for k in formulation.lumped)
    builder = TermBuilder(replace(formulation, fields=fields, lumped=lumped, terms=()))
    for condition in conditions:
        builder.add_initial(replace(condition, residuals=tuple(each.xreplace(renamed) for each in condition.residuals)))
    return builder.finished()


def on_same_cells(initial: Formulation, discretisation: Discretisation, time: float) -> Discretisation:
    space = Space(discretisation.mesh, discretisation.space.network, len(initial.fields), len(initial.lumped))
    return Discretisation.on(initial, space, time)


def as_state(initial: Discretisation, vector: Floats, discretisation: Discretisation) -> Floats:
    """The initial problem's solution as the vector and its derivatives in time, shaped (order, size)."""
    order = max(discretisation.formulation.rates)
    weights, lumped = initial.space.split(vector)
    by_rate = weights.reshape(len(weights), order, -1, weights.shape[2]).swapaxes(0, 1)
    return discretisation.space.joined(by_rate, lumped.reshape(order, len(lumped) // order))
