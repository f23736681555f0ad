"""How many outputs a cell's network starts with. Tables have an entry for 0 to 3 coordinates.

A higher degree pays as the tolerance tightens, and costs more the more coordinates there are: a factorisation's work
goes as the cube of the outputs. The figures are from `benchmarks/ablations.py`.
"""

import math

from colloca.discretise.formulation import Formulation

_AT_THREE_DIGITS = (0, 10, 7, 5)
_FOR_MARCHING = (0, 0, 3, 0)  # fewer cells are changed less often, and condensing makes their size cheap
_FOR_A_DIGIT = (0, 0.7, 0.7, 0.5)
_STAGES = ((6, 9), (4, 8), (3, 5), (3, 3))  # up to three digits, and at most
_ABOVE_THE_ORDER = 3  # a residual needs two degrees beyond its moments
REFERENCE_DEGREES = (0, 3, 2, 1)  # that the reference has beyond the candidate
MOST_DEGREE = (0, 22, 16, 10)


def stages_for(formulation: Formulation, tol: float) -> int:
    """Each pair costs a complex factorisation, so there are many only where those are cheap."""
    digits = max(-math.log10(tol), 2.0)
    fewest, most = _STAGES[len(formulation.axes)]
    return min(max(round(digits + fewest - 3), fewest), most)


def degree_for(formulation: Formulation, tol: float) -> int:
    dimension = len(formulation.axes)
    if not dimension:
        return 0
    digits = max(-math.log10(tol), 2.0)
    degree = round(_AT_THREE_DIGITS[dimension] + _FOR_A_DIGIT[dimension] * (digits - 3))
    degree += _FOR_MARCHING[dimension] * (formulation.time is not None)
    order = max(formulation.orders)
    return max(min(degree, MOST_DEGREE[dimension]), order + _ABOVE_THE_ORDER + 2 * (order > 2))
