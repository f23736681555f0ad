"""How large a problem and its files may be. The language's own limits stand with its grammar and its reader."""

from pathlib import Path

from colloca.errors import InputError

COORDINATES, PARAMETERS, DIM = 4, 4, 1000
ENTRIES = {"unknowns": 100, "infer": 100, "equations": 100, "conditions": 500, "define": 2000, "data": 200}
PROBLEM_BYTES, TABLE_BYTES, WORKBOOK_BYTES, MESH_BYTES = 10**6, 5 * 10**8, 10**8, 5 * 10**8


def check_size(path: Path, most: int) -> None:
    if path.is_char_device() or (path.exists() and path.stat().st_size > most):
        raise InputError(f"is larger than {most // 10**6} MB, the limit for its kind. Check the path, or thin it out.")
