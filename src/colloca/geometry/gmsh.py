"""Gmsh's .msh files as blocks of cells, each with all the physical groups that it is in.

Format 2 is left to meshio. Format 4 is read here, since meshio keeps only one group for each entity, and refuses
partitioned meshes and those with cells outside any group.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints
from colloca.errors import InputError

_CORNERS = {"vertex": 1, "line": 2, "triangle": 3, "quad": 4, "tetra": 4, "pyramid": 5, "wedge": 6, "hexahedron": 8}

Entity = tuple[int, int]  # its dimension and its tag


class Block(NamedTuple):
    dimension: int
    kind: str  # "triangle", whatever its order
    cells: Ints  # a row of points for each, its corners first
    groups: frozenset[str]


def read_gmsh(path: Path) -> tuple[Floats, list[Block]]:
    """The points, and the cells. A group without a name is called group7, by its number."""
    content = path.read_bytes()
    version, mode, size = _section(content, "MeshFormat").split()[:3]
    binary = mode == b"1"
    if version.startswith(b"2"):
        points, tagged = _format_2(path)
    elif version == b"4.1" or (version == b"4.2" and not binary):
        points, tagged = _format_4(content, int(size) if binary else 0)
    else:
        raise InputError(
            f"Gmsh's format {version.decode():.8} is not read. Save the mesh with Mesh.MshFileVersion = 4.1."
        )
    listed = re.findall(r'(\d) +(\d+) +"(.*)"', _section(content, "PhysicalNames").decode(errors="replace"))
    names = {(int(dimension), int(tag)): re.sub(r"\W", "_", name) for dimension, tag, name in listed}
    blocks = []
    for dimension, kind, cells, tags in tagged:
        # A tag's sign only gives the direction of a curve or a surface.
        groups = frozenset(names.get((dimension, abs(tag)), f"group{abs(tag)}") for tag in tags if tag)
        blocks.append(Block(dimension, kind.rstrip("0123456789"), cells, groups))
    return points, blocks


def _section(content: bytes, name: str) -> bytes:
    start = content.find(f"${name}".encode())
    if start < 0:
        return b""
    return content[content.index(b"\n", start) + 1 : content.index(f"$End{name}".encode(), start)]


def _format_2(path: Path) -> tuple[Floats, list[tuple[int, str, Ints, list[int]]]]:
    from meshio import gmsh  # meshio.read would exit the process on a bad file

    mesh = gmsh.read(path)
    tagged = []
    for place, block in enumerate(mesh.cells):
        tags = mesh.cell_data["gmsh:physical"][place] if "gmsh:physical" in mesh.cell_data else np.zeros(len(block))
        tagged += [(block.dim, block.type, block.data[tags == tag], [int(tag)]) for tag in np.unique(tags)]
    return mesh.points, tagged


class _Stream:
    """The numbers of one section. `size` is the bytes of a count in a binary file, and 0 in a text file."""

    def __init__(self, content: bytes, name: str, size: int) -> None:
        self.file = io.BytesIO(_section(content, name))
        self.types = {"i": "<i4", "d": "<f8", "n": f"<u{size}"} if size else None
        self.words: Iterator[bytes] = iter(())

    def record(self, codes: str) -> list[Any]:
        """The start of the next line. For each number, i is a tag, n a count and d a real."""
        if not self.types:
            self.words = iter(self.file.readline().split())
        return self.more(codes)

    def more(self, codes: str) -> list[Any]:
        if self.types:
            return [self.table(code, 1).item() for code in codes]
        return [float(next(self.words)) if code == "d" else int(next(self.words)) for code in codes]

    def counted(self) -> list[int]:
        """A count, and then that many tags."""
        (count,) = self.more("n")
        return [self.more("i")[0] for _ in range(count)]

    def table(self, code: str, rows: int, columns: int = 1) -> Any:
        if self.types:
            kind = np.dtype(self.types[code])
            found = np.frombuffer(self.file.read(rows * columns * kind.itemsize), kind)
        else:
            found = np.array([word for _, line in zip(range(rows), self.file) for word in line.split()])
        return found.astype(float if code == "d" else np.int64).reshape(rows, columns)


def _format_4(content: bytes, size: int) -> tuple[Floats, list[tuple[int, str, Ints, list[int]]]]:
    from meshio.gmsh import gmsh_to_meshio_type

    groups = _groups(_Stream(content, "Entities", size), partitioned=False) if b"$Entities" in content else {}
    if b"$PartitionedEntities" in content:
        groups |= _groups(_Stream(content, "PartitionedEntities", size), partitioned=True)
    tags, points = _nodes(_Stream(content, "Nodes", size))
    order = np.argsort(tags)
    stream = _Stream(content, "Elements", size)
    tagged = []
    for _ in range(stream.record("nnnn")[0]):
        dimension, entity, code, count = stream.record("iiin")
        kind = gmsh_to_meshio_type[code]
        nodes = _CORNERS.get(kind) or int(kind.lstrip("abcdefghijklmnopqrstuvwxyz"))
        named = stream.table("n", count, 1 + nodes)[:, 1:]
        cells = order[np.searchsorted(tags, named, sorter=order)]
        if (tags[cells] != named).any():
            raise ValueError("a cell has a node that is not listed")
        if (own := groups.get((dimension, entity), [])) is not None:
            tagged.append((dimension, kind, cells, own))
    return points, tagged


def _groups(stream: _Stream, partitioned: bool) -> dict[Entity, list[int] | None]:
    """Each entity's physical tags; None for one that is only a seam between partitions."""
    if partitioned:
        stream.record("n")
        for _ in range(stream.record("n")[0]):  # the ghost entities
            stream.record("ii")
    groups = {}
    for dimension, count in enumerate(stream.record("nnnn")):
        for _ in range(count):
            (tag,) = stream.record("i")
            parent = dimension
            if partitioned:
                parent, _ = stream.more("ii")
                stream.counted()  # its partitions
            stream.more("dddddd" if dimension else "ddd")  # its bounding box
            physical = stream.counted()
            groups[dimension, tag] = physical if parent == dimension else None
            if dimension:
                stream.counted()  # its boundary
    return groups


def _nodes(stream: _Stream) -> tuple[Ints, Floats]:
    tags, points = [], []
    for _ in range(stream.record("nnnn")[0]):
        dimension, _, parametric, count = stream.record("iiin")
        tags.append(stream.table("n", count)[:, 0])
        points.append(stream.table("d", count, 3 + parametric * dimension)[:, :3])
    return np.concatenate(tags), np.vstack(points)
