"""A single number computed from a steady solution on cells, with its gradient."""

from dataclasses import replace

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.collocation import Discretisation
from colloca.discretise.formulation import TermBuilder
from colloca.discretise.jacobian import Linearised
from colloca.discretise.terms import Place
from colloca.language.nodes import Expr


def value_and_gradient(discretisation: Discretisation, vector: Floats, expression: Expr) -> tuple[float, Floats]:
    """Of an expression of integrals and held values. Those are evaluated from the innermost out, and then backward."""
    builder = TermBuilder(replace(discretisation.formulation, terms=()))
    builder.add("output", ["the output"], [expression], Place("lumped"))
    blocks = Discretisation.on(builder.finished(), discretisation.space).blocks
    size = len(vector)
    extended = np.concatenate([vector, np.zeros(len(blocks))])[None, None]
    parts = []
    for place, block in enumerate(blocks, size):
        given = block.given(np.zeros(1))
        jets = block.jets(extended)
        parts.append(Linearised(block, block.slopes(given, jets), np.ones((1, 1))))
        extended[..., place] = parts[-1].weigh(block.evaluate(block.term.expressions, given, jets, 1)).item()
    gradient = np.zeros_like(extended)
    gradient[..., -1] = 1
    for place, part in reversed(list(enumerate(parts, size))):
        part.add_transposed(gradient[..., [place]], gradient)
    return float(extended[0, 0, -1]), gradient[0, 0, :size]
