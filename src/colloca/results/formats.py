"""Numbers and tables as text."""

import math
from collections.abc import Sequence

_USUAL_DIGITS, _MOST_DIGITS = 6, 10


def with_error(value: float | None, error: float | None) -> str:
    """A value to the digit that its error's second one is at, as in '7164.031 ± 0.021'."""
    if value is None:
        return "none"
    if not error:
        return f"{value:.{_USUAL_DIGITS}g}"
    place = math.floor(math.log10(error)) - 1
    if abs(value) < 10.0**place:
        return f"0 ± {error:.2g}"
    digits = min(math.floor(math.log10(abs(value))) - place + 1, _MOST_DIGITS)
    if 1e-3 <= abs(value) < 1e6:
        decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
        return f"{value:.{decimals}f} ± {float(f'{error:.2g}'):g}"
    return f"{value:.{digits - 1}e} ± {error:.1e}"


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The last column is for remarks, and is not padded to the longest of them."""
    lines = [headings, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings) - 1)] + [len(headings[-1])]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
