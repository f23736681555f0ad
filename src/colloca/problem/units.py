"""The units of a problem: whether it has any, and the check of every text for dimension."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from colloca.errors import InputError, located
from colloca.language.dimensions import Analysis
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.grammar import asked_unit, has_quantity, parse
from colloca.language.units import TEMPERATURE
from colloca.problem.data import Readings
from colloca.problem.domain import Domain
from colloca.problem.files import Files
from colloca.problem.reading import label
from colloca.problem.schema import Dimensions, Statement

_NOT_EXPRESSIONS = ("title", "method", "file", "table", "columns", "values")


def has_units(statement: Statement) -> bool:
    """Whether any number in it carries a unit."""
    return any(map(has_quantity, _texts(statement)))


def _texts(value: Any, is_record: bool = True) -> Iterator[str]:
    """The expressions in a statement. The keys of a record are the schema's, and those of a table are the user's."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part)
    elif isinstance(value, Mapping):
        for key, part in value.items():
            if not (is_record and key in _NOT_EXPRESSIONS):
                yield from _texts(part, is_record=False)
    elif hasattr(value, "model_dump"):
        yield from _texts(dict(value))


def analyse(
    statement: Statement, reader: Reader, domain: Domain, readings: Sequence[Readings], files: Files
) -> Analysis:
    """Check every text. The simple ones come first, so that a clash is blamed on the equation that has it."""
    analysis = Analysis(reader)
    _check_domain(statement, analysis, domain)
    for name, entry in statement.infer.items():
        with located(f"[infer] '{name}'"):
            for text in filter(None, (entry.guess, entry.min, entry.max)):
                analysis.value_of(name, text)
    for kind, texts in (("condition", statement.conditions), ("equation", statement.equations)):
        for key, text in texts.items():
            with located(label(kind, key)):
                analysis.statement(text, kind)
    for name in reader.scope.definitions:
        analysis.definition(name)
    for table, texts in (("[guess]", statement.guess), ("[exact]", statement.exact)):
        for name, text in texts.items():
            with located(f"{table} '{name}'"):
                analysis.value_of(name, text)
    if statement.minimize:
        with located("minimize"):
            analysis.expression(statement.minimize)
    for name, text in statement.outputs.items():
        with located(f"output '{name}'"):
            analysis.expression(text)
    for place, source in enumerate(statement.data, 1):
        with located(name := f"data {place}"):
            _check_data(source, [each.text for each in readings if each.name == name], analysis)
    for key, headings in files.units.items():
        for text, unit in headings.items():
            with located(f"{key}: the heading '{files.headings[key][text]}'"):
                analysis.has_unit(analysis.expression(text), unit)
    if analysis.has_offset:
        _refuse_bare_temperatures(statement, analysis, files)
    return analysis


def _refuse_bare_temperatures(statement: Statement, analysis: Analysis, files: Files) -> None:
    """Beside temperatures in degC, a bare 20 would be taken as kelvin, which is seldom what is meant."""
    headed = {column for columns in files.units.values() for column in columns}
    for name, source in statement.define.items():
        is_bare = analysis.expression(source).bare if isinstance(source, str) else name not in headed
        if is_bare and analysis.dimension_of(name) == TEMPERATURE:
            form = (
                "20[degC] or 293.15[K]" if isinstance(source, str) else f"the heading '{name} (degC)' or '{name} (K)'"
            )
            raise InputError(
                f"definition '{name}': this is a temperature with no unit, which is ambiguous beside those in degC or "
                f"degF. Give it one, as in {form}."
            )


def _check_domain(statement: Statement, analysis: Analysis, domain: Domain) -> None:
    for name, entry in (statement.domain | statement.parameters).items():
        with located(f"the range of '{name}'"):
            if isinstance(entry, Dimensions):
                analysis.range_of(name, entry.range or list(filter(None, (entry.radius, entry.centre))))
            elif not isinstance(entry, str):
                analysis.range_of(name, entry)
    for name, text in statement.scale.items():
        with located(f"[scale] '{name}'"):
            analysis.value_of(name, text)
    coordinates = [analysis.scope.coordinates[axis] for axis in domain.axes]
    for name, shape in [*statement.shapes.items(), ("shape", statement.domain.get("shape"))]:
        if isinstance(shape, str):
            with located(f"shape '{name}'"):
                analysis.shape(shape, coordinates)


def _check_data(entry: Mapping[str, Any], observed: list[str], analysis: Analysis) -> None:
    """The place and the noise of one [[data]] table, whose columns are of the `observed` expressions."""
    for name, text in entry.get("at", {}).items():
        analysis.value_of(name, str(text))
    if entry.get("sigma") is not None:
        for text in observed:
            analysis.value_of(text, str(entry["sigma"]))


def with_plain_sigma(entry: Mapping[str, Any], reader: Reader) -> Mapping[str, Any]:
    """Noise is a difference, so a sigma of 0.1[degC] is 0.1 K."""
    sigma = entry.get("sigma")
    if not isinstance(sigma, str) or not reader.scope.has_units:
        return entry
    return {**entry, "sigma": constant(Reader(reader.scope, differences=True).expression(sigma))}


def with_unit(name: str, value: Any, analysis: Analysis) -> Any:
    """A new value for a definition or a parameter. A bare number is in SI, and saying so keeps it checked."""
    try:
        size = float(value)
    except (TypeError, ValueError):
        return value
    if analysis.copy().expression(name).offset:
        raise InputError(f"'{name}' is a temperature, so {size:g} is ambiguous. Write {size:g}[degC] or {size:g}[K].")
    dimension = analysis.copy().dimension_of(name)
    is_decided = dimension.powers and not dimension.unknowns
    return f"{size!r}[{dimension}]" if is_decided and math.isfinite(size) else value


def unit_of(text: str, statement: Statement, analysis: Analysis | None) -> str | None:
    """The unit that is asked for with 'in', or else the SI unit where the problem decides it."""
    if error_bar := re.fullmatch(r"\s*(?:error|stderr)\((.*)\)\s*", text, re.DOTALL):
        text = error_bar[1]
    try:
        if unit := asked_unit(parse(statement.outputs.get(text.strip(), text), "expression")):
            return unit
        if analysis is None:
            return None
        analysis.reader.expression(text)
        dimension = analysis.copy().dimension_of(text)
    except InputError:
        return None
    return str(dimension) if dimension.powers and not dimension.unknowns else None
