"""The keys of a problem file, and plain messages for the ones that are wrong."""

import re
import tomllib
from collections.abc import Sized
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from colloca.errors import InputError, suggest
from colloca.problem import limits

FORMAT = 1
MAX_MODES = 100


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
    """TOML wants a key such as ν in quotes, which nobody types. They are put in wherever it stumbles on one."""
    lines, work = text.split("\n"), 0
    while True:
        try:
            return tomllib.loads("\n".join(lines))
        except (ValueError, RecursionError) as error:
            place, work = re.search(r"line (\d+), column (\d+)", str(error)), work + len(text)
            row, column = (int(number) - 1 for number in place.groups()) if place else (0, -1)
            keys = [key for key in re.finditer(r"\b\w+(?=\s*=)", lines[row]) if key.start() <= column < key.end()]
            if not keys or keys[0][0].isascii() or work > 5 * limits.PROBLEM_BYTES:
                raise InputError(f'is not valid TOML: {error}. Expressions go in quotes, as in k = "4*pi".') from None
            lines[row] = f'{lines[row][: keys[0].start()]}"{keys[0][0]}"{lines[row][keys[0].end() :]}'


def read_statement(entries: dict[str, Any]) -> Statement:
    if entries.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"format {entries['format']!r} is not known; this release reads format {FORMAT}. Upgrade Colloca."
        )
    for table, inner in entries.items():
        if isinstance(inner, Sized) and not isinstance(inner, str) and len(inner) > limits.ENTRIES.get(table, 2000):
            raise InputError(
                f"'{table}' has {len(inner)} entries; up to {limits.ENTRIES.get(table, 2000)} are supported."
            )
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
        faults = error.errors()
    # A misspelt key also makes a required one go missing; the spelling is the cause.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    key, *inner = map(str, fault["loc"])
    if key == "infer" and inner[1:] == ["count"]:
        raise InputError(f"[infer] '{inner[0]}': count must be a whole number from 1 to {MAX_MODES}.")
    if key == "infer" and inner:
        raise InputError(
            f"[infer] '{inner[0]}' takes a guess, and may take min, max, of and count. Write "
            f"{inner[0]} = {{ guess = 1, min = 0 }}."
        )
    if key == "define" and isinstance(entries["define"], dict) and isinstance(entries["define"].get(inner[0]), dict):
        if any(each["loc"][-1] == "interpolation" for each in faults):
            raise InputError(
                f'[define] \'{inner[0]}\': interpolation must be "shape", "linear", "previous" or "spline".'
            )
        raise InputError(
            f"[define] '{inner[0]}' is a table of the wrong form. Write {inner[0]} = {{ table = \"file.csv\" }}."
        )
    if key == "domain" and inner and isinstance(entries["domain"][inner[0]], dict):
        raise InputError(f"'{inner[0]}' in [domain] is a table of the wrong form. {vector_forms(inner[0])}")
    if fault["type"] == "extra_forbidden":
        raise InputError(f"'{key}' is not a known key. {suggest(key, model.model_fields)}")
    if fault["type"] == "missing" and not inner:
        raise InputError(f"the key '{key}' is missing. Add it.")
    if key == "data":
        raise InputError('data must be a list of tables. Write [[data]], and under it file = "readings.csv".')
    if key == "domain" and inner[:1] == ["shape"]:
        raise InputError('the shape in [domain] must be one text. Write shape = "plate - hole".')
    if key in ("domain", "parameters") and inner:
        raise InputError(f"the range of '{inner[0]}' in [{key}] must be two bounds. Write {inner[0]} = [0, 1].")
    raise InputError(f"'{'.'.join([key, *inner[:1]])}' is wrong: {fault['msg'].lower()}, not {fault['input']!r:.60}.")
