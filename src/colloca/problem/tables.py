"""Columns of numbers from text files and workbooks, as people and programs save them."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError, located
from colloca.problem import limits

_SEPARATORS = "\t;, "
_UNITS = re.compile(r"\s*(\([^)]*\)|\[[^]]*\])")
_COMMENT = re.compile(r"\s*(%|#(?![A-Z/0]+[!?/]))")  # unlike #DIV/0! and #N/A

Heading = str | int  # a column's name, or its number from 1


def read_text(path: Path, most: int = limits.TABLE_BYTES) -> str:
    try:
        limits.check_size(path, most)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError("is not UTF-8 text. Save it as UTF-8.") from None


def _lines(path: Path) -> list[str]:
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return read_text(path).splitlines()
    from openpyxl import load_workbook

    limits.check_size(path, limits.WORKBOOK_BYTES)
    try:
        with path.open("rb") as stream:
            sheet = next((each for each in load_workbook(stream, read_only=True, data_only=True).worksheets), None)
            rows = list(sheet.values) if sheet else []
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    except Exception:  # the reader raises whatever its parsing runs into
        raise InputError("is not an xlsx workbook. Save it as xlsx or as CSV.") from None
    return ["\t".join("" if cell is None else " ".join(str(cell).split()) for cell in row) + "\t" for row in rows]


def read_columns(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), headings: Mapping[str, Heading] | None = None
) -> dict[str, Array]:
    """The named columns, under their own names or their `headings`. An empty cell in an optional one is NaN."""
    wanted: dict[str, Heading] = {name: name for name in (*required, *optional)} | dict(headings or {})
    with located(str(path)):
        lines = _lines(path)
        start, separator, width, places = _header(lines, wanted, list(dict.fromkeys([*required, *(headings or ())])))
        cells: dict[str, list[float]] = {name: [] for name in places}
        for number, line in enumerate(lines[start:], start + 1):
            row = _split(line, separator)
            if not any(row) or _COMMENT.match(line):
                continue
            if any(row[width:]) or (separator == " " and len(row) != width):
                raise InputError(
                    f"row {number} has {len(row)} cells but the header has {width}. "
                    "If commas mark decimals, separate the cells with semicolons."
                )
            for name, place in places.items():
                cell = row[place] if place < len(row) else ""
                try:
                    cells[name].append(_number(cell, separator) if cell or name in required else math.nan)
                except ValueError as error:
                    raise InputError(f"row {number}, column '{wanted[name]}': '{cell}' {error}") from None
        return {name: np.array(column) for name, column in cells.items()}


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip() if separator == " " else line
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]


def _header(
    lines: list[str], wanted: Mapping[str, Heading], needed: Sequence[str]
) -> tuple[int, str, int, dict[str, int]]:
    """From the first line that names every needed column: where the rows start, their separator and width, and the
    place of each column. Columns that are all given by number need no header."""
    named = [wanted[name] for name in needed if isinstance(wanted[name], str)]
    numbered = needed and not named
    for number, line in enumerate(lines[:100]):
        below = next(
            (text for text in lines[number + 1 : number + 50] if re.search(r"\w", text) and not _COMMENT.match(text)),
            None,
        )
        for separator in _SEPARATORS:
            text = re.sub(r"^\s*[#%]+ *", "", line)
            cells = _split(
                _UNITS.sub(lambda unit: unit[0].replace(" ", ""), text) if separator == " " else text, separator
            )
            if numbered and (
                text != line or not all(re.fullmatch(r"[-+−]?[\d.,]*([eE][-+]?\d+)?", cell) for cell in cells)
            ):
                continue
            found = {name: _matches(heading, cells, wanted) for name, heading in wanted.items()}
            # A comment may list with commas the columns that spaces separate.
            body = " " if text != line and below and separator not in below else separator
            # A title such as 'values at x and t' names the columns too, but no numbers of that width follow it.
            titled = body == " " and below is not None and len(_split(below, body)) != len(cells)
            if (
                all(found[name] for name in needed)
                and any(found.values())
                and not titled
                and (cells[1:] or separator == ";")
                and any(cells)
            ):
                if twice := [name for name in found if len(found[name]) > 1]:
                    raise InputError(f"row {number + 1} has two columns called '{wanted[twice[0]]}'. Rename one.")
                return number + (not numbered), body, len(cells), {name: at[0] for name, at in found.items() if at}
    names = [str(wanted[name]) for name in needed or wanted]
    raise InputError(
        f"no row names the columns {', '.join(names)}. Start the file with the header '{','.join(names)}'."
    )


def _matches(heading: Heading, cells: list[str], wanted: Mapping[str, Heading]) -> list[int]:
    """The cells that are the heading: exactly, or else but for letter case, spaces and a unit in brackets."""
    if isinstance(heading, int):
        return [heading - 1] * (0 < heading <= len(cells))

    def plain(text: str) -> str:
        return "".join(text.lower().split())

    for spelt in (str, lambda cell: _UNITS.sub("", cell)):
        if found := [place for place, cell in enumerate(cells) if spelt(cell) == heading]:
            return found
    # With a time t and a temperature T, only the case tells them apart.
    taken = [other for other in wanted.values() if other != heading]
    for spelt in (str, lambda cell: _UNITS.sub("", cell)):
        if found := [
            at for at, cell in enumerate(cells) if plain(spelt(cell)) == plain(heading) and spelt(cell) not in taken
        ]:
            return found
    return []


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
