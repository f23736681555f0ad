"""Columns of numbers from text files and workbooks, as people and programs save them."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats
from colloca.errors import InputError, located
from colloca.language.units import read_unit
from colloca.problem import dates
from colloca.problem.numerals import BadCell, decimal_marks, numbers
from colloca.problem.sheets import UNCOMPUTED, WORKBOOKS, Row, read_text, text_rows, workbook_rows

_SEPARATORS = "\t;, "
_SHEET = ""  # in place of a separator, for a workbook
_TITLE_ROWS = 150  # within which the header must be
_UNIT = re.compile(r"\s{0,9}(?:\(((?:[^()]|\([^()]{0,40}\)){0,80})\)|\[([^]]{0,80})\])")
_COMMENT = re.compile(r"%|#(?![A-Z/0]+[!?/])")  # unlike #DIV/0! and #N/A
_NUMERIC = re.compile(r"[-+−]?[.,]?\d")  # how a number or a date starts
_PLAIN_NUMBER = re.compile(r"[-+−]?[\d.,]*([eEdD][-+]?\d+)?")

Heading = str | int  # a column's name, or its number from 1


class Columns(NamedTuple):
    values: dict[str, Floats]
    headings: dict[str, str]  # whole, of the columns that have a unit


class _Layout(NamedTuple):
    separator: str
    first_row: int  # the number from which rows hold data
    places: dict[str, int]  # of the wanted columns
    header: list[str]  # in a file that has none, empty cells


def unit_in(heading: str) -> str | None:
    """The text in its last brackets."""
    found = _UNIT.findall(heading)
    return "".join(found[-1]).strip() if found else None


def read_columns(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), headings: Mapping[str, Heading] | None = None
) -> dict[str, Floats]:
    """The values of `read_table`."""
    return read_table(path, required, optional, headings).values


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), headings: Mapping[str, Heading] | None = None
) -> Columns:
    """The named columns, under their own names or their `headings`. An empty cell in an optional one is NaN."""
    wanted: dict[str, Heading] = {name: name for name in (*required, *optional)} | dict(headings or {})
    needed = list(dict.fromkeys([*required, *(headings or ())]))
    with located(str(path)):
        if path.suffix.lower() in WORKBOOKS:
            sheet = workbook_rows(path)
            layout = _layout({_SHEET: sheet[:_TITLE_ROWS]}, wanted, needed)
            rows = iter(sheet)
        else:
            text = read_text(path)
            layout = _layout(_tops(text), wanted, needed)
            rows = text_rows(text, layout.separator)
        return _columns(list(_data_rows(rows, layout)), layout, wanted, required)


def _tops(text: str) -> dict[str, list[Row]]:
    """The first rows, as each separator would split them."""
    top = "\n".join(line[:100_000] for line in text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS])
    tops = {}
    for separator in _SEPARATORS:
        # Between spaces, a unit has to stay with its name.
        joined = _UNIT.sub(lambda unit: unit[0].lstrip(" ").replace(" ", "\xa0"), top) if separator == " " else top
        try:
            tops[separator] = list(text_rows(joined, separator))
        except InputError:  # with another separator the quotation marks may pair up
            tops[separator] = []
    return tops


def _layout(tops: Mapping[str, list[Row]], wanted: Mapping[str, Heading], needed: Sequence[str]) -> _Layout:
    """From the first row that names every needed column. Columns that are all given by number need no header."""
    numbered = bool(needed) and all(isinstance(wanted[name], int) for name in needed)
    starts = [(rows[index].number, separator, index) for separator, rows in tops.items() for index in range(len(rows))]
    for _, same_row in itertools.groupby(sorted(starts, key=lambda start: start[0]), lambda start: start[0]):
        tried = [(separator, index) for _, separator, index in same_row]
        if numbered:
            # A row whose first wanted cell is numeric is data, even if it is faulty under every separator.
            layouts = (_numbered(tops, *each, wanted, clean) for clean in (True, False) for each in tried)
        else:
            layouts = (_named(tops, *each, wanted, needed) for each in tried)
        if layout := next(filter(None, layouts), None):
            return layout
    if numbered:
        raise InputError(f"no row has numbers in the columns {', '.join(str(wanted[n]) for n in needed)}. Check them.")
    names = [str(wanted[name]) for name in needed or wanted]
    raise InputError(
        f"no row names the columns {', '.join(names)}. Start the file with the header '{','.join(names)}'."
    )


def _is_comment(row: Row) -> bool:
    return bool(row.cells and _COMMENT.match(row.cells[0]))


def _is_split(cells: list[str], separator: str) -> bool:
    """A single column counts as separated by semicolons, so that its commas are decimal ones."""
    return any(cells) and (len(cells) > 1 or separator in (";", _SHEET))


def _named(
    tops: Mapping[str, list[Row]], separator: str, index: int, wanted: Mapping[str, Heading], needed: Sequence[str]
) -> _Layout | None:
    """The layout, if this row is the header."""
    row = tops[separator][index]
    header = [" ".join(cell.split()) for cell in row.cells]
    if _is_comment(row):
        header[0] = header[0].lstrip("#% ")
        if separator == " " and not header[0]:
            del header[0]
    found = {name: _matches(heading, header, wanted) for name, heading in wanted.items()}
    if not (_is_split(header, separator) and all(found[name] for name in needed) and any(found.values())):
        return None

    def below(separator: str) -> Row | None:
        later = (each for each in tops[separator] if each.number > row.number and not _is_comment(each))
        return next((each for each in later if re.search(r"\w", "".join(each.cells))), None)

    following = below(separator)
    # A comment may list with commas the columns that spaces separate.
    if _is_comment(row) and following and len(following.cells) == 1 and separator != _SHEET:
        separator = " "
        following = below(separator)
    # A title such as 'values at x and t' names the columns too, but no numbers of that width follow it.
    if separator == " " and following and len(following.cells) != len(header):
        return None
    if twice := [name for name in found if len(found[name]) > 1]:
        raise InputError(f"row {row.number} has two columns called '{wanted[twice[0]]}'. Rename one.")
    places = {name: at[0] for name, at in found.items() if at}
    if following and _gives_units(following, places):
        units = [cell if _UNIT.fullmatch(cell) or not cell else f"({cell})" for cell in following.cells]
        header = [f"{name} {unit}".strip() for name, unit in itertools.zip_longest(header, units, fillvalue="")]
        row = following
    return _Layout(separator, row.number + 1, places, header)


def _gives_units(row: Row, places: Mapping[str, int]) -> bool:
    """Whether a row has no numbers, and its wanted cells are in brackets or are known units."""
    cells = [row.cells[place] for place in places.values() if place < len(row.cells) and row.cells[place]]
    if not cells or any(map(_PLAIN_NUMBER.fullmatch, set(cells) - {"-"})) or any(map(dates.is_stamp, row.cells)):
        return False
    try:
        for cell in cells:
            if not _UNIT.fullmatch(cell):
                read_unit(cell)
    except InputError:
        return False
    return not {"N/A", "NA"} & set(cells)  # newtons per ampere, and Avogadro's number


def _numbered(
    tops: Mapping[str, list[Row]], separator: str, index: int, wanted: Mapping[str, Heading], clean: bool
) -> _Layout | None:
    """The layout, if this row is the first of the data. If it has to be `clean`, all its wanted cells are numbers."""
    row = tops[separator][index]
    places = {name: heading - 1 for name, heading in wanted.items() if isinstance(heading, int)}
    if not _is_split(row.cells, separator) or not all(0 <= place < len(row.cells) for place in places.values()):
        return None
    cells = [row.cells[place] for place in sorted(places.values())]
    if _is_remark(row, places) or not (_NUMERIC.match(cells[0]) or cells[0].startswith(UNCOMPUTED)):
        return None
    if clean and not all(_PLAIN_NUMBER.fullmatch(cell) or dates.is_stamp(cell) for cell in cells):
        return None
    header = [""] * len(row.cells)
    above = tops[separator][index - 1]
    if index and separator != " " and not _is_comment(above) and not any(map(_NUMERIC.match, above.cells)):
        header = above.cells if len(above.cells) > max(places.values()) else header
    return _Layout(separator, row.number, places, header)


def _matches(heading: Heading, cells: list[str], wanted: Mapping[str, Heading]) -> list[int]:
    """The cells that are the heading: exactly, or else but for letter case, spaces and a unit in brackets."""
    if isinstance(heading, int):
        return [heading - 1] if 0 < heading <= len(cells) else []

    def plain(text: str) -> str:
        return "".join(text.lower().split())

    spellings = [cells, [_UNIT.sub("", cell) for cell in cells]]
    for spelt in spellings:
        if found := [place for place, cell in enumerate(spelt) if cell == heading]:
            return found
    # With a time t and a temperature T, only the case tells them apart.
    taken = [other for other in wanted.values() if other != heading]
    for spelt in spellings:
        if found := [place for place, cell in enumerate(spelt) if plain(cell) == plain(heading) and cell not in taken]:
            return found
    return []


def _is_remark(row: Row, places: Mapping[str, int]) -> bool:
    """Whether it is a comment. A first cell such as '#12' is a label, if it is not wanted and numbers follow."""
    if not _is_comment(row):
        return False
    label = re.fullmatch(r"#\S+", row.cells[0]) and 0 not in places.values()
    return not (label and any(_NUMERIC.match(row.cells[at]) for at in places.values() if at < len(row.cells)))


def _data_rows(rows: Iterator[Row], layout: _Layout) -> Iterator[Row]:
    separator, header = layout.separator, layout.header
    named = max((place + 1 for place, name in enumerate(header) if name), default=len(header))
    named = max(named, max(layout.places.values()) + 1)
    for row in rows:
        if row.number < layout.first_row or not any(row.cells):
            continue
        _check_quotes(row, layout)
        if _is_remark(row, layout.places):
            continue
        # Under the empty names that end a header there may be notes, but digits are the rest of a split number.
        split = separator == "," and any(map(_NUMERIC.match, row.cells[named:]))
        uneven = any(row.cells[len(header) :]) or (separator == " " and len(row.cells) != len(header))
        if separator != _SHEET and (split or uneven):
            raise InputError(
                f"row {row.number} has {len(row.cells)} cells but the header has {named} names. "
                "If commas mark decimals, separate the cells with semicolons."
            )
        yield row


def _check_quotes(row: Row, layout: _Layout) -> None:
    """A stray quotation mark makes one cell of all the rows up to the next one."""
    for line in row.continued:
        cells = [cell.strip() for cell in line.split(layout.separator)]
        wanted = [cells[place] for place in layout.places.values() if place < len(cells)]
        if len(wanted) == len(layout.places) and any(cell and _PLAIN_NUMBER.fullmatch(cell) for cell in wanted):
            raise InputError(
                f"row {row.number} opens a quotation mark that takes in the rows below it. Close it or remove it."
            )


def _columns(rows: list[Row], layout: _Layout, wanted: Mapping[str, Heading], required: Sequence[str]) -> Columns:
    filled: dict[str, dict[int, str]] = {}  # for each column, its cells by their place in `rows`
    for name, place in layout.places.items():
        cells = (row.cells[place] if place < len(row.cells) else "" for row in rows)
        filled[name] = {index: cell for index, cell in enumerate(cells) if cell or name in required}
    dated = {name for name, cells in filled.items() if dates.is_stamp(next(iter(cells.values()), ""))}
    marks = decimal_marks(cell for name in filled.keys() - dated for cell in filled[name].values())
    columns = Columns({}, {})
    for name, place in layout.places.items():
        indices, texts = list(filled[name]), list(filled[name].values())
        columns.values[name] = np.full(len(rows), math.nan)
        try:
            found = dates.seconds(texts) if name in dated else numbers(texts, marks, layout.separator)
        except BadCell as bad:
            raise _refusal(rows[indices[bad.place]].number, wanted[name], texts[bad.place], bad) from None
        columns.values[name][indices] = found
        heading = " ".join(layout.header[place].split())
        if name in dated:
            columns.headings[name] = f"{heading or name}, from its first row (s)"
        elif unit_in(heading) not in (None, "", "-"):
            columns.headings[name] = heading
    return columns


def _refusal(row: int, heading: Heading, cell: str, bad: BadCell) -> InputError:
    if cell.startswith(UNCOMPUTED):
        return InputError(
            f"the formula in cell {cell.removeprefix(UNCOMPUTED)} has never been computed. Open the file in a "
            "spreadsheet program and save it."
        )
    shown = cell if len(cell) < 50 else f"{cell[:40]}…"
    return InputError(f"row {row}, column '{heading}': {shown!r} {bad}")
