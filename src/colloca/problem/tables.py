"""Columns of numbers from text files, as people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError, located

_SEPARATORS = "\t;, "


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError("is not UTF-8 text. Save it as UTF-8.") from None


def read_columns(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Array]:
    """The named columns. Other columns are ignored, and an empty cell in an optional one is NaN."""
    with located(str(path)):
        lines = read_text(path).splitlines()
        start, separator, header = _header(lines, required, optional)
        places = {name: header.index(name) for name in (*required, *optional) if name in header}
        if twice := [name for name in places if header.count(name) > 1]:
            raise InputError(f"line {start + 1} has two columns called '{twice[0]}'. Rename one.")
        cells: dict[str, list[float]] = {name: [] for name in places}
        for number, line in enumerate(lines[start + 1 :], start + 2):
            row = _split(line, separator)
            if not any(row) or re.match(r"\s*#(?![A-Z/0]+[!?/])", line):  # a comment, unlike #DIV/0! and #N/A
                continue
            if any(row[len(header) :]) or (separator == " " and len(row) != len(header)):
                raise InputError(
                    f"line {number} has {len(row)} cells but the header has {len(header)}. "
                    "If commas mark decimals, separate the cells with semicolons."
                )
            for name, place in places.items():
                cell = row[place] if place < len(row) else ""
                try:
                    cells[name].append(_number(cell, separator) if cell or name in required else math.nan)
                except ValueError as error:
                    raise InputError(f"line {number}, column '{name}': '{cell}' {error}") from None
        return {name: np.array(column) for name, column in cells.items()}


def _split(line: str, separator: str) -> list[str]:
    if separator == " " or '"' in line:
        line = line.strip() if separator == " " else line
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    return [cell.strip() for cell in line.split(separator)]


def _header(lines: list[str], required: Sequence[str], optional: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every required column, its separator, and its names as the problem spells them."""
    known = [*required, *optional]
    for number, line in enumerate(lines[:100]):
        for separator in _SEPARATORS:
            cells = _split(line.lstrip("# ") if line.startswith("#") else line, separator)
            header = [_spelt(cell, known) for cell in cells]
            # A title such as 'values at x and t' names the columns too, but no numbers of that width follow it.
            below = next((row for text in lines[number + 1 : number + 50] if any(row := _split(text, separator))), None)
            titled = separator == " " and below is not None and len(below) != len(header)
            if set(required) <= set(header) and not titled and (len(header) > 1 or separator == ";"):
                return number, separator, header
    raise InputError(
        f"no line names the columns {', '.join(required)}. Start the file with the header '{','.join(required)}'."
    )


def _spelt(cell: str, known: Collection[str]) -> str:
    alike = [name for name in known if name.lower() == cell.lower()]
    return alike[0] if len(alike) == 1 else cell


def _number(cell: str, separator: str) -> float:
    text = cell.replace("−", "-")
    if "," in text:
        if separator != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise ValueError("could hold a decimal comma or a thousands separator. Write it with a point, or without.")
        text = text.replace(",", ".")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("is not a number. Write plain numbers such as 0.25 or 1e-3, without units.")
    return value
