"""A solution for other programs: VTU for ParaView, NetCDF and xarray, and CSV."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError, located
from colloca.language.calculus import components
from colloca.language.complex import real_parts
from colloca.language.expressions import Reader
from colloca.problem.reading import interior
from colloca.results.cells import cells, counts

if TYPE_CHECKING:
    from xarray import Dataset

    from colloca.results.solution import Solution

FORMATS = {"vtu": ".vtu", "netcdf": ".nc", "csv": ".csv"}
_MOST = 50_000_000  # points


def _quantities(solution: "Solution", texts: Sequence[str]) -> dict[str, tuple[str, list[Any]]]:
    """By a name that every format takes: the expression's text, and its real components."""
    problem, found = solution.problem, {}
    for text in texts or problem.varying:
        named = re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", text, re.DOTALL)
        name, text = (
            (named[1], named[2].strip())
            if named
            else (re.sub(r"\W+", "_", re.sub(r"^\s*-", "minus ", text)).strip("_"), text)
        )
        with located(f"the expression '{text}'"):
            parts = [real for part in components(Reader(problem.scope).expression(text)) for real in real_parts(part)]
        while name in found or name in problem.coordinates:
            name += "_"
        found[name] = text, list(interior(parts, problem.box, problem.scope))
    return found


def _columns(solution: "Solution", texts: Sequence[str]) -> dict[str, tuple[str, Any]]:
    """The same, with each component by itself."""
    return {
        name if len(parts) == 1 else f"{name}_{place}": (text, part)
        for name, (text, parts) in _quantities(solution, texts).items()
        for place, part in enumerate(parts, 1)
    }


def _lines(solution: "Solution", points: int | None, times: int) -> list[Array]:
    problem = solution.problem
    if problem.scope.vector and len(problem.scope.space_axes) > 4:
        raise InputError("no grid covers so many dimensions. Evaluate the points that you need with 'colloca eval'.")
    if not all(isinstance(count, int) and count >= 2 for count in (times, 2 if points is None else points)):
        raise InputError("a grid needs at least 2 points and 2 times. Give whole numbers.")
    sizes = (
        dict(zip(problem.scope.space_axes, counts(problem, points))) if problem.scope.space_axes else {0: points or 401}
    )
    if np.prod([float(sizes.get(axis, times)) for axis in range(len(problem.coordinates))]) > _MOST:
        raise InputError(f"this grid has more than {_MOST:,} points. Ask for fewer points or times.")
    return [np.linspace(*problem.box.ends(axis), sizes.get(axis, times)) for axis in range(len(problem.coordinates))]


def _on_grid(solution: "Solution", expressions: Sequence[Any], lines: list[Array]) -> tuple[Array, Array, Array]:
    """The grid's points, which of them are in the domain, and the values at those."""
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
    inside = ~np.isnan(solution.problem.domain.admitted(points)[:, 0])
    return points, inside, solution.evaluate(expressions, points[inside])


def dataset(solution: "Solution", texts: Sequence[str], points: int | None, times: int) -> "Dataset":
    import xarray

    columns, lines, names = _columns(solution, texts), _lines(solution, points, times), solution.problem.coordinates
    _, inside, values = _on_grid(solution, [part for _, part in columns.values()], lines)
    filled = np.full((len(columns), len(inside)), np.nan)
    filled[:, inside] = values
    variables = {
        name: (names, row.reshape(list(map(len, lines))), {"long_name": text})
        for (name, (text, _)), row in zip(columns.items(), filled)
    }
    about = {key: solution.report[key] for key in ("title", "status", "error_estimate") if solution.report[key]}
    return xarray.Dataset(variables, dict(zip(names, lines)), about)


def write_table(stream: TextIO, headings: Sequence[str], rows: Array) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    # A spreadsheet would run a heading such as -u_x as a formula; in brackets it is the same expression, and text.
    writer.writerow(f"({text})" if text.lstrip()[0] in "+-" else text for text in headings)
    writer.writerows(row.tolist() for row in rows)


def export(solution: "Solution", path: Path, texts: Sequence[str], points: int | None, times: int) -> Path:
    """Write the format that the suffix names, and return the file to open."""
    suffix = path.suffix.lower()
    if suffix not in (*FORMATS.values(), ".pvd"):
        raise InputError(f"the name '{path.name}' does not say which format to write. End it in .vtu, .nc or .csv.")
    lines = _lines(solution, points, times)
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".nc":
        dataset(solution, texts, points, times).to_netcdf(path, engine="h5netcdf")
    elif suffix == ".csv":
        columns = _columns(solution, texts)
        nodes, inside, values = _on_grid(solution, [part for _, part in columns.values()], lines)
        with path.open("w", encoding="utf-8", newline="") as stream:
            write_table(stream, [*solution.problem.coordinates, *columns], np.hstack([nodes[inside], values.T]))
    else:
        return _write_vtu(solution, path, _quantities(solution, texts), points, lines)
    return path


def _write_vtu(
    solution: "Solution",
    path: Path,
    quantities: dict[str, tuple[str, list[Any]]],
    points: int | None,
    lines: list[Array],
) -> Path:
    """One file or, with time, a folder of them and a .pvd file that lists them."""
    from xml.etree import ElementTree

    import meshio

    problem = solution.problem
    time, space = problem.scope.time, list(problem.scope.space_axes)
    if not 1 <= len(space) <= 3 or problem.scope.parameters or problem.scope.vector:
        raise InputError("VTU holds one to three space coordinates, and no parameters. Export this one as .csv or .nc.")
    nodes, kind, corners = cells(problem, points)
    shown = np.pad(nodes, ((0, 0), (0, 3 - len(space))))
    if problem.scope.system == "polar" and len(space) == 2:
        radius, angle = (nodes[:, space.index(problem.coordinates.index(name))] for name in ("r", "theta"))
        shown[:, :2] = np.transpose([radius * np.cos(angle), radius * np.sin(angle)])

    def write(target: Path, at: Array) -> None:
        values = iter(solution.evaluate([part for _, parts in quantities.values() for part in parts], at))
        data = {name: np.stack([next(values) for _ in parts], axis=1) for name, (_, parts) in quantities.items()}
        # ParaView takes only three components for a vector.
        data = {name: np.pad(each, ((0, 0), (0, int(each.shape[1] == 2)))).squeeze() for name, each in data.items()}
        meshio.vtu.write(target, meshio.Mesh(shown, [(kind, corners)], data))

    if time is None:
        write(path := path.with_suffix(".vtu"), nodes)
        return path
    (folder := path.with_name(f"{path.stem}.frames")).mkdir(exist_ok=True)
    listed = ElementTree.SubElement(
        root := ElementTree.Element("VTKFile", type="Collection", version="0.1"), "Collection"
    )
    for frame, moment in enumerate(lines[time].tolist()):
        write(folder / f"{frame:04}.vtu", np.insert(nodes, time, moment, axis=1))
        ElementTree.SubElement(listed, "DataSet", timestep=repr(moment), file=f"{folder.name}/{frame:04}.vtu")
    ElementTree.ElementTree(root).write(path := path.with_suffix(".pvd"), "utf-8", xml_declaration=True)
    return path
