"""Text files and workbooks as numbered rows of cells."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from colloca.errors import InputError
from colloca.problem import limits

WORKBOOKS = (".xlsx", ".xlsm")
UNCOMPUTED = "\0"  # in place of the value of a workbook's formula that has none, followed by the cell's name


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]
    continued: Sequence[str] = ()  # the further lines of text within its quoted cells


def read_text(path: Path, most: int = limits.TABLE_BYTES) -> str:
    try:
        limits.check_size(path, most)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without its mark is valid UTF-8, with every other byte zero
        raise InputError(
            "is not UTF-8 text. Save it as UTF-8: in a spreadsheet as 'CSV UTF-8' or xlsx, and in an editor with "
            "the encoding 'UTF-8'."
        )
    return text


def text_rows(text: str, separator: str) -> Iterator[Row]:
    """A quoted cell may run over several lines, as RFC 4180 allows. A space stands for any run of blanks."""
    lines: Iterator[str] = io.StringIO(text)
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            continued = [line for cell in cells for line in cell.split("\n")[1:]] if reader.line_num > number else ()
            yield Row(number, [cell.strip() for cell in cells], continued)
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"row {number} has a cell of more than {csv.field_size_limit():,} characters. Shorten it, or look for "
            "a quotation mark that is never closed."
        ) from None


def workbook_rows(path: Path) -> list[Row]:
    """Those of the first sheet that is not hidden."""
    limits.check_size(path, limits.WORKBOOK_BYTES)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    try:
        # Programs that write formulas but cannot compute them ask for this, and some store zeros meanwhile.
        settings = zipfile.ZipFile(io.BytesIO(content)).read("xl/workbook.xml")
        pending = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
        pairs = zip(_sheet(content, computed=True), _sheet(content, computed=False))
        return [
            Row(number, [_cell_text(cell, source, pending) for cell, source in zip(*pair)])
            for number, pair in enumerate(pairs, 1)
        ]
    except MemoryError:
        raise
    except Exception:  # the reader raises whatever its parsing runs into
        raise InputError("is not an xlsx workbook. Save it as xlsx or as CSV.") from None


def _sheet(content: bytes, computed: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
    sheet = next(each for each in book.worksheets if each.sheet_state == "visible")
    sheet.reset_dimensions()  # the size that the file states may be out of date
    return sheet.iter_rows()


def _cell_text(cell: Any, source: Any, pending: bool) -> str:
    value = cell.value
    gave_empty_text = cell.data_type == "str"
    if source.data_type == "f" and not gave_empty_text and (value is None or (pending and value == 0)):
        return UNCOMPUTED + source.coordinate
    if isinstance(value, float):
        return f"{value:.17e}"  # a form that no one could take for thousands
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return "" if value is None else str(value).strip()
