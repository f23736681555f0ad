"""A solution for other programs: VTU for ParaView, NetCDF and xarray, CSV, and functions for JAX and ONNX."""

import csv
import importlib.util
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np

from colloca.arrays import Array, Floats
from colloca.errors import InputError, located
from colloca.language.calculus import components
from colloca.language.complex import real_parts
from colloca.language.expressions import Reader
from colloca.problem.problem import Problem
from colloca.problem.reading import interior
from colloca.results.cells import cells, counts, mirrored
from colloca.results.folder import check_is_free, staged, write_whole
from colloca.results.views import display_order

if TYPE_CHECKING:
    from xarray import Dataset

    from colloca.results.solution import Solution

FORMATS = {"vtu": ".vtu", "netcdf": ".nc", "csv": ".csv", "onnx": ".onnx"}
FRAMES = ".frames"  # ends the name of the folder whose files a .pvd file lists
_MOST = 50_000_000  # points


class _Quantity(NamedTuple):
    text: str
    parts: list[Any]  # its real components, as `Solution.evaluate` takes them
    rank: int  # 1 for a real vector in space, 2 for a tensor, and otherwise 0


def _quantities(solution: "Solution", texts: Sequence[str]) -> dict[str, _Quantity]:
    """By a name that every format takes."""
    problem = solution.problem
    found: dict[str, _Quantity] = {}
    for text in texts or problem.varying:
        if named := re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", text, re.DOTALL):
            name, text = named[1], named[2].strip()
        else:
            name = re.sub(r"\W+", "_", re.sub(r"^\s*-", "minus ", text)).strip("_")
        while name in found or name in problem.coordinates:
            name += "_"
        with located(f"the expression '{text}'"):
            found[name] = _quantity(problem, text)
    return found


def _quantity(problem: Problem, text: str) -> _Quantity:
    if re.match(r"\s*(error|stderr)\(", text):
        return _Quantity(text, [text], 0)
    value = Reader(problem.scope).expression(text)
    entries = components(value)
    parts = [real for entry in entries for real in real_parts(entry)]
    rank = 0
    if isinstance(value, tuple) and len(parts) == len(entries) and len(value) == len(problem.scope.space_axes):
        rank = 2 if isinstance(value[0], tuple) else 1
    if len(parts) != len(problem.scope.space_axes) ** rank:
        rank = 0
    return _Quantity(text, list(interior(parts, problem.box, problem.scope)), rank)


def _columns(solution: "Solution", texts: Sequence[str]) -> dict[str, tuple[str, Any]]:
    """The text and the expression of each component by itself."""
    return {
        name if len(parts) == 1 else f"{name}_{place}": (text, part)
        for name, (text, parts, _) in _quantities(solution, texts).items()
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
    box = problem.finite_box
    return [np.linspace(*box.ends(axis), sizes.get(axis, times)) for axis in range(len(problem.coordinates))]


def _on_grid(solution: "Solution", expressions: Sequence[Any], lines: list[Array]) -> tuple[Array, Array, Array]:
    """The grid's points, which of them are in the domain, and the values at those."""
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))
    inside = ~np.isnan(solution.problem.domain.admitted(points)[:, 0])
    return points, inside, solution.evaluate(expressions, points[inside])


def dataset(solution: "Solution", texts: Sequence[str], points: int | None, times: int) -> "Dataset":
    """Along an unbounded or a moving range the grid is uneven, so that coordinate is given at every point."""
    import xarray

    problem = solution.problem
    columns = _columns(solution, texts)
    lines = _lines(solution, points, times)
    shape = [len(line) for line in lines]
    nodes, inside, values = _on_grid(solution, [part for _, part in columns.values()], lines)
    filled = np.full((len(columns), len(inside)), np.nan)
    filled[:, inside] = values

    def unit(text: str) -> dict[str, str]:
        found = problem.unit_of(text)
        return {"units": found} if found else {}

    mapped = problem.scope.maps
    dimensions = [f"{name}_index" if axis in mapped else name for axis, name in enumerate(problem.coordinates)]
    physical = problem.to_physical(nodes, solution.evaluate)
    coordinates: dict[str, Any] = {}
    for axis, name in enumerate(problem.coordinates):
        if axis in mapped:
            coordinates[name] = dimensions, physical[:, axis].reshape(shape), unit(name)
        else:
            coordinates[name] = name, lines[axis], unit(name)
    variables = {
        name: (dimensions, row.reshape(shape), {"long_name": text} | unit(text))
        for (name, (text, _)), row in zip(columns.items(), filled)
    }
    about = {key: solution.report[key] for key in ("title", "status", "error_estimate") if solution.report[key]}
    return xarray.Dataset(variables, coordinates, about)


def write_table(stream: TextIO, headings: Sequence[str], rows: Array) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    # A spreadsheet would run a heading such as -u_x as a formula; in brackets it is the same expression, and text.
    writer.writerow(f"({text})" if text.lstrip()[0] in "+-" else text for text in headings)
    writer.writerows(row.tolist() for row in rows)


def export(
    solution: "Solution", path: Path, texts: Sequence[str], points: int | None, times: int, overwrite: bool = False
) -> Path:
    """Write the format that the suffix names, and return the file to open."""
    suffix = path.suffix.lower()
    if suffix not in (*FORMATS.values(), ".pvd"):
        raise InputError(
            f"the name '{path.name}' does not say which format to write. End it in .vtu, .nc, .csv or .onnx."
        )
    if suffix in (".vtu", ".pvd"):
        path = path.with_suffix(".vtu" if solution.problem.scope.time is None else ".pvd")
    check_is_free(path, overwrite)
    if suffix == ".onnx":
        return _write_onnx(solution, path, texts)
    lines = _lines(solution, points, times)
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".nc":
        buffer = io.BytesIO()  # HDF5 does not survive a full disk
        dataset(solution, texts, points, times).to_netcdf(buffer, engine="h5netcdf")
        write_whole(path, buffer.getvalue())
    elif suffix == ".csv":
        columns = _columns(solution, texts)
        nodes, inside, values = _on_grid(solution, [part for _, part in columns.values()], lines)
        places = solution.problem.to_physical(nodes[inside], solution.evaluate)
        with staged(path) as (partial,), partial.open("w", encoding="utf-8", newline="") as stream:
            write_table(stream, [*solution.problem.coordinates, *columns], np.hstack([places, values.T]))
    else:
        _write_vtu(solution, path, _quantities(solution, texts), points, lines, overwrite)
    return path


def jax_function(solution: "Solution", texts: Sequence[str]) -> Callable[..., Array]:
    """See `Solution.to_jax`."""
    from colloca.results.portable.function import broadcasting_function

    return broadcasting_function(solution, [part for _, part in _columns(solution, texts).values()])


def _write_onnx(solution: "Solution", path: Path, texts: Sequence[str]) -> Path:
    if importlib.util.find_spec("onnx") is None:
        raise InputError("writing ONNX needs the package onnx. Install it with: pip install 'colloca[onnx]'")
    from colloca.results.portable.model import onnx_model

    model = onnx_model(solution, {name: part for name, (_, part) in _columns(solution, texts).items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, model)
    return path


def _placement(problem: Problem, nodes: Floats) -> tuple[Floats, Floats]:
    """Where ParaView shows each node, and the unit vector of each space coordinate there, shaped (nodes, 3, axes)."""
    space = problem.scope.space_axes
    order = [space.index(axis) for axis in display_order(problem)]
    basis = np.zeros((len(nodes), 3, len(space)))
    if problem.scope.system == "polar" and len(space) == 2:
        radius, angle = nodes[:, order].T
        basis[:, :2, order[0]] = np.transpose([np.cos(angle), np.sin(angle)])
        basis[:, :2, order[1]] = np.transpose([-np.sin(angle), np.cos(angle)])
        return radius[:, None] * basis[..., order[0]], basis
    basis[:, range(len(space)), order] = 1
    return nodes @ basis[0].T, basis


def _as_shown(values: Floats, rank: int, basis: Floats) -> Floats:
    """A quantity's components, shaped (nodes, components), along ParaView's three axes."""
    if rank == 1 and basis.shape[2] > 1:
        return np.einsum("nia,na->ni", basis, values)
    if rank == 2 and basis.shape[2] > 1:
        tensors = values.reshape(len(values), basis.shape[2], -1)
        return np.einsum("nia,nab,njb->nij", basis, tensors, basis).reshape(-1, 9)
    if values.shape[1] == 2:
        return np.pad(values, ((0, 0), (0, 1)))
    return values.squeeze()


def _write_vtu(
    solution: "Solution",
    path: Path,
    quantities: dict[str, _Quantity],
    points: int | None,
    lines: list[Array],
    overwrite: bool,
) -> None:
    """One file or, with time, a folder of them and a .pvd file that lists them."""
    from xml.etree import ElementTree

    import meshio

    problem = solution.problem
    time, space = problem.scope.time, problem.scope.space_axes
    if not 1 <= len(space) <= 3 or problem.scope.parameters or problem.scope.vector:
        raise InputError("VTU holds one to three space coordinates, and no parameters. Export this one as .csv or .nc.")
    nodes, kind, corners = cells(problem, points)
    if np.linalg.det(_placement(problem, nodes[:1])[1][0, : len(space)]) < 0:
        corners = mirrored(kind, corners)

    def write(target: Path, at: Floats) -> None:
        values = iter(solution.evaluate([part for each in quantities.values() for part in each.parts], at))
        shown, basis = _placement(problem, problem.to_physical(at, solution.evaluate)[:, space])
        data = {}
        for name, quantity in quantities.items():
            stacked = np.stack([next(values) for _ in quantity.parts], axis=1)
            # meshio writes names as they are, in the locale's encoding.
            data[name.encode("ascii", "xmlcharrefreplace").decode()] = _as_shown(stacked, quantity.rank, basis)
        meshio.vtu.write(target, meshio.Mesh(shown, [(kind, corners)], data))

    if time is None:
        with staged(path) as (partial,):
            write(partial, nodes)
        return
    folder = path.with_suffix(FRAMES)
    frames = {folder / f"{number:04}.vtu": moment for number, moment in enumerate(lines[time].tolist())}
    for frame in frames:
        check_is_free(frame, overwrite)
    folder.mkdir(exist_ok=True)
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    listed = ElementTree.SubElement(root, "Collection")
    with staged(*frames, path) as partials:
        for partial, (frame, moment) in zip(partials, frames.items()):
            write(partial, np.insert(nodes, time, moment, axis=1))
            ElementTree.SubElement(listed, "DataSet", timestep=repr(moment), file=f"{folder.name}/{frame.name}")
        ElementTree.ElementTree(root).write(partials[-1], "utf-8", xml_declaration=True)
