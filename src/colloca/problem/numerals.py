"""Cells as numbers, with a decimal point or a decimal comma. What could be read in two ways is refused."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from colloca.arrays import Floats

_OTHER = {".": ",", ",": "."}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")  # as 1.200 is
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?P<group>[., '’\xa0\u202f\u2009])\d{3}((?P=group)\d{3})*(?P<rest>[.,]\d*)?")
_NOT_A_NUMBER = "is not a number. Write plain numbers such as 0.25 or 1e-3, with any unit in the heading."


class BadCell(ValueError):
    """The message goes on from the cell's text."""

    def __init__(self, place: int, message: str) -> None:
        super().__init__(message)
        self.place = place  # in its column


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves to be decimal ones."""
    marks = set()
    for cell in cells:
        if ("," in cell and "," not in marks) or ("." in cell and "." not in marks):
            if _EITHER.fullmatch(cell):
                continue
            if grouped := _GROUPED.fullmatch(cell):
                marks.add(grouped["rest"][0] if grouped["rest"] else _OTHER.get(grouped["group"], "."))
            else:
                marks.add("," if "," in cell else ".")
    return marks


def numbers(cells: Sequence[str], table_marks: set[str], separator: str) -> Floats:
    """`table_marks` are the `decimal_marks` of all the table's columns of numbers."""
    own_marks = decimal_marks(cells)
    if own_marks or table_marks:
        decimal = own_marks or table_marks
    elif separator != "," and any(re.fullmatch(r"[-+−]?[1-9]\d\d", cell) for cell in cells):
        decimal = set()  # 900 and then 1.200
    else:
        decimal = {".", ","} if separator == ";" else {"."}
    # Thousands are taken as such only in a column that also has them in a form that leaves no doubt.
    groups = {match["group"] for cell in cells if (match := _GROUPED.fullmatch(cell)) and not _EITHER.fullmatch(cell)}
    values = np.empty(len(cells))
    for place, cell in enumerate(cells):
        either = _EITHER.fullmatch(cell)
        if either and (either[1] in decimal) == (either[1] in groups):
            name = "point" if either[1] == "." else "comma"
            raise BadCell(
                place,
                f"could hold a decimal {name} or a thousands separator. Save the numbers without thousands "
                "separators, and all with the same decimal mark.",
            )
        values[place] = _number(cell, is_decimal=bool(either and either[1] in decimal))
        if not math.isfinite(values[place]):
            raise BadCell(place, _NOT_A_NUMBER)
    return values


def _number(cell: str, is_decimal: bool) -> float:
    """NaN if it is none. `is_decimal` says that its one mark is not between thousands."""
    grouped = None if is_decimal else _GROUPED.fullmatch(cell)
    if grouped and not (grouped["rest"] or "").startswith(grouped["group"]):
        cell = cell.replace(grouped["group"], "")
    cell = cell.replace("−", "-").replace(",", ".").replace("D", "e").replace("d", "e")  # Fortran writes 1.0D+03
    return float(cell) if _NUMBER.fullmatch(cell) else math.nan
