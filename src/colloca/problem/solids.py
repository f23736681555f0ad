"""The [shapes] table, and the shapes that its texts stand for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError, located, suggest
from colloca.geometry.meshes import mesh_shapes, read_mesh
from colloca.geometry.shapes import Block, Combined, Cylinder, Polytope, Round, Shape
from colloca.language.expressions import Reader
from colloca.language.shapes import read_shape
from colloca.problem import limits
from colloca.problem.files import Files
from colloca.problem.makers import FORMS, check_parts, maker, united

# Each kind's form, and the array shapes that its arguments may have.
_KINDS: dict[str, tuple[str, list[list[tuple[int, ...]]]]] = {
    "rectangle": ("[x0, y0], [x1, y1]", [[(2,), (2,)]]),
    "box": ("[x0, y0, z0], [x1, y1, z1]", [[(3,), (3,)]]),
    "disk": ("[x, y], radius", [[(2,), ()]]),
    "ball": ("[x, y, z], radius", [[(3,), ()]]),
    "ellipse": ("[x, y], a, b", [[(2,), *sizes, *turn] for sizes in ([(), ()], [(2,)]) for turn in ([], [()])]),
    "cylinder": ("[x0, y0, z0], [x1, y1, z1], radius", [[(3,), (3,), ()]]),
    "polygon": ("[[0, 0], [1, 0], [0, 1]]", []),
    "mesh": ("'part.stl'", []),
}
# What other programs call them.
_ALIKE = {"circle": "disk", "sphere": "ball", "square": "rectangle", "cube": "box", "triangle": "polygon"}
_ALIKE |= {"translate": "move", "shift": "move", "rotate": "turn", "reflect": "mirror", "flip": "mirror"}
_ALIKE |= {"array": "repeat", "pattern": "repeat", "prism": "extrude", "lathe": "revolve", "torus": "revolve"}


class Solids:
    """Reads each shape once. `constants` gives the numbers in them."""

    def __init__(self, texts: Mapping[str, str], constants: Reader, files: Files) -> None:
        self.texts, self.constants, self.files = texts, constants, files
        self.known: dict[str, Shape] = {}  # with the groups of cells in mesh files
        self._uses: dict[Shape, int] = {}
        self._images: dict[Shape, dict[str, Shape]] = defaultdict(dict)  # what each name has become within a shape
        self._open: list[str] = []
        # Meshes first, as other shapes may use their groups.
        for name in sorted(texts, key=lambda name: "mesh" not in texts[name]):
            self.named(name)

    def read(self, text: str) -> Shape:
        """The domain's shape. A name that it uses only moved, repeated or made solid then stands for the result."""
        shape = read_shape(self.constants, text, self)
        self.known.update(self._images[shape])
        return shape

    def named(self, name: str) -> Shape:
        if name in self._open:
            raise InputError(f"the shapes go round in a circle: {' -> '.join([*self._open, name])}. Break it.")
        if name.lower() == "boundary":
            raise InputError(f"a shape cannot be called '{name}', which means the whole boundary. Rename it.")
        if name not in self.known:
            if name not in self.texts:
                known = [*self.texts, *self.known]
                raise InputError(f"'{name}' is not a shape. {suggest(name, known) if known else 'Add it to [shapes].'}")
            self._open.append(name)
            with located(f"shape '{name}'"):
                self.known[name] = shape = read_shape(self.constants, self.texts[name], self)
            self._images[shape][name] = shape
            self._open.pop()
        return self.known[name]

    def combined(self, first: Shape, rest: Sequence[tuple[str, Shape]]) -> Shape:
        parts = [first, *(part for _, part in rest)]
        if len({part.dimension for part in parts}) > 1:
            raise InputError("a flat shape cannot be combined with a solid one. Use box, ball and cylinder in space.")
        check_parts(uses := sum(self._uses.get(part, 1) for part in parts))
        self._uses[shape := Combined(first, rest)] = uses
        images = defaultdict(list)
        for part in parts:
            for name, image in self._images[part].items():
                images[name].append(image)
        for name, found in images.items():
            self._images[shape][name] = self.known[name] if self.known[name] in found else united(found)
        return shape

    def check_kind(self, kind: str) -> None:
        if kind not in _KINDS and kind not in FORMS:
            raise InputError(f"'{kind}' is not a kind of shape. {suggest(_ALIKE.get(kind, kind), [*_KINDS, *FORMS])}")

    def _derived(self, kind: str, source: Shape, arguments: Sequence[Array]) -> Shape:
        made = maker(kind, source, arguments)
        check_parts(uses := made.copies * self._uses.get(source, 1))
        self._uses[shape := made.whole(source)] = uses
        self._images[shape] = {name: made.part(image) for name, image in self._images[source].items()}
        return shape

    def made(self, kind: str, arguments: Sequence[Any]) -> Shape:
        if kind in FORMS:
            return self._derived(kind, arguments[0], _arrays(arguments[1:]))
        form, allowed = _KINDS[kind]
        if kind == "mesh" and isinstance(arguments[0], str):
            limits.check_size(self.files.folder / arguments[0], limits.MESH_BYTES)
            whole, groups = mesh_shapes(self.files.arrays(arguments[0], read_mesh, "mesh"))
            self._images[whole] = {name: group for name, group in groups.items() if name not in self.texts}
            self.known.update(self._images[whole])
            return whole
        arrays = _arrays(arguments)
        shapes = [array.shape for array in arrays]
        if kind == "polygon" and len(shapes) == 1 and shapes[0][1:] == (2,):
            return _polygon(arrays[0])
        if shapes not in allowed:
            raise InputError(f"the arguments are wrong. Write {kind}({form}).")
        return _plain(kind, arrays[0], np.hstack(arrays[1:]))


def _arrays(arguments: Sequence[Any]) -> list[Array]:
    """Where one is no array of numbers, they are a single empty one, which fits no form."""
    try:
        return [np.array(argument, float) for argument in arguments]
    except ValueError:
        return [np.zeros(0)]


def _plain(kind: str, point: Array, rest: Array) -> Shape:
    if kind in ("rectangle", "box"):
        sizes = np.abs(rest - point)
    else:
        sizes = np.array([np.linalg.norm(rest[:3] - point), rest[3]]) if kind == "cylinder" else rest[:2]
    if not (sizes > 0).all():
        raise InputError(f"this {kind} has no size. Write {kind}({_KINDS[kind][0]}), with every size above zero.")
    if kind in ("rectangle", "box"):
        return Block(np.minimum(point, rest), np.maximum(point, rest))
    if kind == "cylinder":
        return Cylinder(point, rest[:3], rest[3])
    if kind == "ellipse":
        cos, sin = np.cos(rest[2:].sum()), np.sin(rest[2:].sum())
        return Round(point, sizes[:, None] * [[cos, sin], [-sin, cos]])
    return Round(point, rest[0] * np.eye(len(point)))


def _polygon(vertices: Array) -> Shape:
    vertices = vertices[(vertices != np.roll(vertices, -1, axis=0)).any(axis=1)]  # people often repeat the first
    starts = vertices @ [1, 1j]
    steps = np.roll(starts, -1) - starts
    heights = ((starts - starts[:, None]) / steps[:, None]).imag  # of each vertex over each side
    if len(vertices) < 3 or np.abs(heights).max() < 1e-12:
        raise InputError("this polygon has no area. Give at least three corners that are not in a line.")
    heights[np.abs(heights) < 1e-12] = 0
    straddles = heights * np.roll(heights, -1, axis=1) < 0
    if len(crossing := np.argwhere(straddles & straddles.T)):
        first, second = crossing[0] + 1
        raise InputError(f"sides {first} and {second} of this polygon cross. List the corners in order around it.")
    return Polytope(np.stack([vertices, np.roll(vertices, -1, axis=0)], axis=1))
