"""STL and Gmsh files as shapes. Only their outlines are used: no equation is solved on the mesh."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from colloca.arrays import Array, Floats
from colloca.errors import InputError
from colloca.geometry.facets import Facets
from colloca.geometry.gmsh import read_gmsh
from colloca.geometry.shapes import Polytope, Shape

# Each kind of cell's sides, by its corners. Cells of higher order list their corners first.
_SIDES: dict[str, list[tuple[int, ...]]] = {
    "triangle": [(0, 1), (1, 2), (2, 0)],
    "quad": [(0, 1), (1, 2), (2, 3), (3, 0)],
    "tetra": [(0, 1, 2), (0, 1, 3), (0, 2, 3), (1, 2, 3)],
    "hexahedron": [(0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)],
    "wedge": [(0, 1, 2), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)],
    "pyramid": [(0, 1, 2, 3), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)],
}
_CORNERS = {"line": 2, "triangle": 3, "quad": 4}
_WINDING_PAIRS = 5e6  # of a point and a triangle in the search for overlaps, which takes about a second
_NUDGE = 1e-5  # of the part's size: well above the rounding of an STL file's seven digits

Cells = list[tuple[str, Array]]


def read_mesh(path: Path) -> dict[str, Array]:
    """The arrays that a saved run keeps: 'vertices', 'facets', and more facets as 'on:NAME' and 'inside:NAME'."""
    if not path.is_file():
        raise InputError(f"there is no such file as '{path}'. Paths are relative to the problem file.")
    if path.suffix.lower() not in (".stl", ".msh"):
        raise InputError("only .stl and Gmsh's .msh files are read. Export the part as one of those.")
    try:
        arrays = _read_stl(path) if path.suffix.lower() == ".stl" else _read_gmsh(path)
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # the readers raise whatever their parsing runs into
        raise InputError(f"it is damaged, or not what its name says ({error!r:.80}). Export it again.") from None
    vertices, facets = arrays["vertices"], arrays["facets"]
    if not len(facets) or not np.isfinite(vertices).all():
        raise InputError("it holds no surface. Export it again; from Gmsh, with the cells in a physical group.")
    rims = np.sort(np.vstack([np.delete(facets, corner, axis=1) for corner in range(facets.shape[1])]), axis=1)
    if len(loose := _unpaired(rims)):
        place = ", ".join(f"{value:.4g}" for value in vertices[loose[0]].mean(axis=0))
        raise InputError(
            f"the surface is not closed, so it has no inside: it has {len(loose)} open edges, one of them at "
            f"({place}). Fill the holes in a CAD or mesh program."
        )
    return arrays


def _read_stl(path: Path) -> dict[str, Array]:
    import trimesh

    content = path.read_bytes()
    count = int.from_bytes(content[80:84], "little")
    if len(content) != 84 + 50 * count:  # it is text, in which only the solids' names can be other than ASCII
        content = re.sub(rb"[^\0-\x7f]", b"", content)
    mesh = trimesh.load_mesh(io.BytesIO(content), file_type="stl")
    mesh.merge_vertices(merge_norm=True)  # one surface may be in several solids
    _check_overlap(mesh)
    return {"vertices": np.array(mesh.vertices), "facets": _unpaired(np.sort(mesh.faces, axis=1))}


def _check_overlap(mesh: Any) -> None:
    """Where two solids overlap, the surface winds twice around a point, and counting crossings would make a hole."""
    from trimesh.graph import connected_component_labels
    from trimesh.sample import sample_surface

    if not len(mesh.faces) or not mesh.is_winding_consistent:
        return
    if not connected_component_labels(mesh.face_adjacency, len(mesh.faces)).any():
        return
    points, faces = sample_surface(mesh, int(np.clip(_WINDING_PAIRS / len(mesh.faces), 50, 2000)), seed=0)[:2]
    inward = -np.sign(mesh.volume) * _NUDGE * mesh.scale * mesh.face_normals[faces]
    for point in points + inward:
        if abs(_winding_number(mesh.triangles - point)) > 1.5:
            place = ", ".join(f"{value:.4g}" for value in point)
            raise InputError(f"its solids overlap, as at ({place}). Unite them in a CAD program, and export that.")


def _winding_number(triangles: Floats) -> float:
    """Around the origin: the triangles' solid angles Ω over 4π.

    With their corners a, b and c made unit vectors, tan(Ω/2) = a·(b×c) / (1 + a·b + b·c + c·a).
    """
    a, b, c = (triangles / np.linalg.norm(triangles, axis=2, keepdims=True)).swapaxes(0, 1)
    halves = np.arctan2(np.sum(a * np.cross(b, c), axis=1), 1 + np.sum(a * b + b * c + c * a, axis=1))
    return float(halves.sum() / (2 * np.pi))


def _read_gmsh(path: Path) -> dict[str, Array]:
    points, blocks = read_gmsh(path)
    flat = points.shape[1] == 2 or np.ptp(points[:, 2]) <= 1e-9 * np.ptp(points[:, :2], axis=0).max()
    dimension = 2 if flat else 3
    whole: dict[int, Cells] = {dimension: [], dimension - 1: []}
    groups: dict[tuple[int, str], Cells] = {}
    for block in blocks:
        if block.dimension in whole and len(block.cells):
            whole[block.dimension].append((block.kind, block.cells))
            for name in sorted(block.groups):
                groups.setdefault((block.dimension, name), []).append((block.kind, block.cells))
    arrays = {"vertices": np.array(points[:, :dimension], float)}
    arrays["facets"] = _skin(whole[dimension]) if whole[dimension] else _flat(whole[dimension - 1])
    for (size, name), cells in groups.items():
        arrays[f"inside:{name}" if size == dimension else f"on:{name}"] = (_skin if size == dimension else _flat)(cells)
    return arrays


def _simplices(polygons: Array) -> Array:
    """Quadrilaterals are cut through their lowest vertex, so that two cells cut a shared one alike."""
    if polygons.shape[1] == 4:
        turned = np.take_along_axis(polygons, (polygons.argmin(axis=1)[:, None] + np.arange(4)) % 4, axis=1)
        polygons = np.vstack([turned[:, :3], turned[:, [0, 2, 3]]])
    return np.sort(polygons, axis=1).astype(np.int64)


def _flat(cells: Cells) -> Array:
    parts = [_simplices(data[:, : _CORNERS[kind]]) for kind, data in cells]
    return np.unique(np.vstack(parts), axis=0) if parts else np.zeros((0, 2), int)


def _skin(cells: Cells) -> Array:
    """The sides that only one cell has. Format 2 repeats a cell for each group that it is in."""
    sides = []
    for kind in {kind for kind, _ in cells}:
        corners = max(map(max, _SIDES[kind])) + 1
        distinct = np.unique(np.vstack([data[:, :corners] for other, data in cells if other == kind]), axis=0)
        sides += [_simplices(distinct[:, side]) for side in _SIDES[kind]]
    return _unpaired(np.vstack(sides))


def _unpaired(rows: Array) -> Array:
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    return distinct[counts % 2 == 1]


def mesh_shapes(arrays: dict[str, Array]) -> tuple[Shape, dict[str, Shape]]:
    """The whole mesh, whose surfaces carry their groups' names, and each group of cells as a shape."""
    vertices, facets = arrays["vertices"], arrays["facets"]
    names = [key.removeprefix("on:") for key in arrays if key.startswith("on:")]
    members = np.zeros((len(facets), len(names) + 1), bool)
    for column, name in enumerate(names):
        known = set(map(tuple, arrays[f"on:{name}"].tolist()))
        members[:, column] = [facet in known for facet in map(tuple, facets.tolist())]
    kinds, owners = np.unique(members, axis=0, return_inverse=True)
    groups = [
        Facets(vertices[facets[owners.ravel() == place]], frozenset(name for name, on in zip(names, kind) if on))
        for place, kind in enumerate(kinds if names else [])
    ]
    # An STL file's numbers have seven digits.
    precision = 1e-6 if facets.shape[1] == 3 and len(arrays) == 2 else Shape.precision
    parts = {key.removeprefix("inside:"): part for key, part in arrays.items() if key.startswith("inside:")}
    return Polytope(vertices[facets], groups, precision), {
        name: Polytope(vertices[part]) for name, part in parts.items()
    }
