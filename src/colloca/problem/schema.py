"""The keys of a problem file, and plain messages for the ones that are wrong."""

import re
import tomllib
from collections.abc import Sequence, Sized
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from colloca.errors import InputError, suggest
from colloca.problem import limits

FORMAT = 1
MAX_MODES = 100
_MAX_ENTRIES = 2000  # of a table that has no limit of its own
_MAX_PASSES = 5  # over the largest file that is allowed


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _named(value: Any) -> Any:
    """Unnamed texts are named by their position."""
    value = _listed(value)
    return {str(place): text for place, text in enumerate(value, 1)} if isinstance(value, list | tuple) else value


def _over(value: Any) -> Any:
    """Unknowns with the coordinates that each depends on; None stands for all."""
    value = _listed(value)
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        if twice := [name for name in value if value.count(name) > 1]:
            raise ValueError(f"'{twice[0]}' is declared twice")
        return dict.fromkeys(value)
    return value


def _text(value: Any) -> Any:
    """Numbers and vectors of them become expression text, which is the one form that the language reads."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(str(_text(part)) for part in value)}]"
    return repr(value) if type(value) in (int, float) else value


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[dict[str, str], BeforeValidator(_named)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Inferred(Strict):
    guess: Text
    of: Annotated[list[str], BeforeValidator(_listed)] = []
    min: Text | None = None
    max: Text | None = None
    count: Annotated[int, Field(strict=True, ge=1, le=MAX_MODES)] | None = None  # of eigenvalues nearest the guess


class Table(Strict):
    table: str
    columns: dict[str, str | int] = {}
    interpolation: Literal["shape", "linear", "previous", "spline"] = "shape"


class Dimensions(Strict):
    """A vector coordinate, in a cube or in a ball."""

    dim: Annotated[int, Field(strict=True)]
    range: tuple[Text, Text] | None = None
    radius: Text | None = None
    centre: Text | None = None


class Statement(Strict):
    """A problem as its author stated it. It is all that a saved run needs to rebuild the problem."""

    format: int = FORMAT
    title: str = ""
    unknowns: Annotated[dict[str, list[str] | None], BeforeValidator(_over), Field(min_length=1)]
    complex: Annotated[list[str], BeforeValidator(_listed)] = []
    equations: Annotated[Texts, Field(min_length=1)]
    conditions: Texts = {}
    domain: Annotated[dict[str, tuple[Text, Text] | str | Dimensions], Field(min_length=1)]
    parameters: dict[str, tuple[Text, Text]] = {}
    scale: dict[str, Text] = {}  # of unbounded ranges
    shapes: dict[str, str] = {}
    define: dict[str, Text | Table] = {}
    infer: dict[str, Inferred] = {}
    guess: dict[str, Text] = {}
    exact: dict[str, Text] = {}
    outputs: dict[str, Text] = {}
    data: list[dict[str, Any]] = []
    minimize: str | None = None
    method: dict[str, Any] = {}
    time: str | None = None
    coordinates: str | None = None

    @property
    def defined_texts(self) -> dict[str, str]:
        """The definitions that are not tables."""
        return {name: text for name, text in self.define.items() if isinstance(text, str)}


def read_toml(text: str) -> dict[str, Any]:
    """TOML, with two slips mended wherever the parser stumbles on them: see `_mended`."""
    lines = text.split("\n")
    work = 0  # characters parsed, since each mend starts the parser again
    while True:
        try:
            return tomllib.loads("\n".join(lines))
        except (ValueError, RecursionError) as error:
            work += len(text)
            place = re.search(r"line (\d+), column (\d+)", str(error))
            row = int(place[1]) - 1 if place else 0
            mended = _mended(lines[row], int(place[2]) - 1) if place else None
            if mended is None or work > _MAX_PASSES * limits.PROBLEM_BYTES:
                raise InputError(f'is not valid TOML: {error}. Expressions go in quotes, as in k = "4*pi".') from None
            lines[row] = mended


def _mended(line: str, column: int) -> str | None:
    """The line with a pasted no-break space made plain, or with quotes round a key such as ν, which nobody types."""
    if line[column : column + 1] == "\xa0":
        return line[:column] + re.sub(r"^\s+", " ", line[column:])
    for key in re.finditer(r"\b\w+(?=\s*=)", line):
        if key.start() <= column < key.end() and not key[0].isascii():
            return f'{line[: key.start()]}"{key[0]}"{line[key.end() :]}'
    return None


def read_statement(entries: dict[str, Any]) -> Statement:
    if entries.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"format {entries['format']!r} is not known; this release reads format {FORMAT}. Upgrade Colloca."
        )
    for table, inner in entries.items():
        most = limits.ENTRIES.get(table, _MAX_ENTRIES)
        if isinstance(inner, Sized) and not isinstance(inner, str) and len(inner) > most:
            raise InputError(f"'{table}' has {len(inner)} entries; up to {most} are supported.")
        for key in ("unknowns", "equations", "conditions"):
            if key not in entries and isinstance(inner, dict) and key in inner:
                raise InputError(f"'{key}' stands under [{table}]. Move it above the first [table] of the file.")
    return validated(Statement, entries)


def vector_forms(name: str) -> str:
    return f"Write {name} = {{ range = [0, 1], dim = 10 }} for a cube, or {{ radius = 1, dim = 10 }} for a ball."


Model = TypeVar("Model", bound=Strict)


def validated(model: type[Model], entries: dict[str, Any]) -> Model:
    try:
        return model.model_validate(entries)
    except ValidationError as error:
        raise InputError(_explain(error.errors(), model, entries)) from None


def _explain(faults: Sequence[Any], model: type[Strict], entries: dict[str, Any]) -> str:
    # A misspelt key also makes a required one go missing; the spelling is the cause.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    key, *inner = map(str, fault["loc"])
    if inner and (message := _explain_entry(key, inner[0], entries[key], faults)):
        return message
    if fault["type"] == "extra_forbidden":
        return f"'{key}' is not a known key. {suggest(key, model.model_fields)}"
    if fault["type"] == "missing" and not inner:
        return f"the key '{key}' is missing. Add it."
    if key == "data":
        return 'data must be a list of tables. Write [[data]], and under it file = "readings.csv".'
    return f"'{'.'.join([key, *inner[:1]])}' is wrong: {fault['msg'].lower()}, not {fault['input']!r:.60}."


def _explain_entry(key: str, name: str, table: Any, faults: Sequence[Any]) -> str | None:
    """For a fault in the entry `name` of the table `key`, where its form is worth showing."""
    is_table = isinstance(table, dict) and isinstance(table.get(name), dict)
    wrong = {fault["loc"][-1] for fault in faults if fault["loc"][:2] == (key, name)}
    if key == "infer" and "count" in wrong:
        return f"[infer] '{name}': count must be a whole number from 1 to {MAX_MODES}."
    if key == "infer":
        form = f"{name} = {{ guess = 1, min = 0 }}"
        return f"[infer] '{name}' takes a guess, and may take min, max, of and count. Write {form}."
    if key == "define" and "interpolation" in wrong:
        return f'[define] \'{name}\': interpolation must be "shape", "linear", "previous" or "spline".'
    if key == "define" and is_table:
        return f"[define] '{name}' is a table of the wrong form. Write {name} = {{ table = \"file.csv\" }}."
    if key == "domain" and is_table:
        return f"'{name}' in [domain] is a table of the wrong form. {vector_forms(name)}"
    if key == "domain" and name == "shape":
        return 'the shape in [domain] must be one text. Write shape = "plate - hole".'
    if key == "parameters" and is_table:
        return f"'{name}' in [parameters]: a function as a parameter is not supported. Give a range, {name} = [0, 1]."
    if key in ("domain", "parameters"):
        return f"the range of '{name}' in [{key}] must be two bounds. Write {name} = [0, 1]."
    return None
