"""The boxes within which a field is smooth. Integrals and searches start from them."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.box import Box
from colloca.geometry.search import BoxIndex
from colloca.networks.trial import Field

# Of each window of a field that has no cells, by the number of coordinates: one network may hold many waves.
HALVINGS = {1: 6, 2: 3, 3: 2, 4: 2}

Table = TypeVar("Table", bound=tuple)  # a named tuple of arrays with equally many rows


class Pieces(NamedTuple):
    """Boxes in all of a problem's coordinates, flat in those that are held. Each belongs to one row of a result."""

    row: Ints
    low: Floats  # (pieces, coordinates)
    high: Floats

    def cut(self, axis: int, which: Bools, places: Floats) -> "Pieces":
        """With the chosen pieces cut across an axis. Their lower parts stay in place, and the upper ones come last."""
        upper = picked(self, which)
        upper.low[:, axis] = places
        high = self.high.copy()
        high[which, axis] = places
        return joined(self._replace(high=high), upper)

    def halved(self, along: Bools) -> "Pieces":
        """With each piece halved along the axes that its row of `along` marks."""
        pieces = self
        for axis in np.flatnonzero(along.any(axis=0)).tolist():
            which = along[:, axis]
            pieces = pieces.cut(axis, which, (pieces.low[which, axis] + pieces.high[which, axis]) / 2)
            along = np.concatenate([along, along[which]])
        return pieces


def picked(table: Table, which: Any) -> Table:
    """The rows that a mask, a slice or a list of indices selects."""
    return type(table)(*(column[which] for column in table))


def joined(*tables: Table) -> Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables)))


class Cells:
    """A field's cells, each over its slab of time. The cells of a slab are looked up only when they are needed."""

    def __init__(self, field: Field, box: Box) -> None:
        self._field = field
        self._box = box
        self._breaks = getattr(field, "breaks", None)
        self._indices: dict[tuple[int, int], tuple[Floats, Floats, BoxIndex]] = {}

    def within(self, whole: Pieces) -> Pieces:
        """The pieces, cut at the cells' faces. One that lies in a face is given to one side of it."""
        low, high, owner, cell = self._meeting(whole)
        pieces = Pieces(
            whole.row[owner], np.maximum(whole.low[owner], low[cell]), np.minimum(whole.high[owner], high[cell])
        )
        is_flat = whole.high[owner] == whole.low[owner]
        on_upper_face = is_flat & (pieces.low == high[cell]) & (high[cell] < self._box.high)
        return picked(pieces, ((pieces.high > pieces.low) | is_flat).all(axis=1) & ~on_upper_face.any(axis=1))

    def widths(self, points: Floats) -> Floats:
        """Of the cell that holds each point, shaped like the points."""
        low, high, owner, cell = self._meeting(Pieces(np.arange(len(points)), points, points))
        widths = np.tile(self._box.width, (len(points), 1))
        np.minimum.at(widths, owner, (high - low)[cell])
        if not hasattr(self._field, "boxes"):  # a quarter of a window does about what a cell does
            widths *= 2 ** HALVINGS.get(points.shape[1], 0) / 4
        return widths

    def _meeting(self, pieces: Pieces) -> tuple[Floats, Floats, Ints, Ints]:
        """The corners of some cells, and the pairs of a piece and a cell that touch."""
        first = last = 0
        if self._breaks is not None:
            time = self._field.time  # type: ignore[attr-defined]
            first = int(np.searchsorted(self._breaks[1:-1], np.nanmin(pieces.low[:, time]), "left"))
            last = int(np.searchsorted(self._breaks[1:-1], np.nanmax(pieces.high[:, time]), "right"))
        if (first, last) not in self._indices:
            low, high = np.concatenate([self._slab(slab) for slab in range(first, last + 1)], axis=1)
            self._indices[first, last] = low, high, BoxIndex(low, high)
        low, high, index = self._indices[first, last]
        return low, high, *index.pairs(pieces.low, pieces.high)

    def _slab(self, slab: int) -> Floats:
        """The low and the high corners of a slab's cells."""
        field = self._field
        if not hasattr(field, "boxes"):
            return np.array(self._even_parts()[1:])
        corners = np.array([[self._box.low], [self._box.high]], float)
        middle = None
        if self._breaks is not None:
            corners[:, 0, field.time] = self._breaks[slab : slab + 2]  # type: ignore[attr-defined]
            middle = self._breaks[slab : slab + 2].mean()
        if axes := list(field.axes):  # type: ignore[attr-defined]
            boxes = np.array(field.boxes(middle))
            corners = np.repeat(corners, boxes.shape[1], axis=1)
            corners[:, :, axes] = boxes
        return corners

    def _even_parts(self) -> Pieces:
        """Even parts of each window, for a field without cells."""
        boxes = [window.box for window in getattr(self._field, "pieces", ())] or [self._box]
        pieces = Pieces(np.arange(len(boxes)), np.array([b.low for b in boxes]), np.array([b.high for b in boxes]))
        for _ in range(HALVINGS.get(len(self._box.low), 0)):
            pieces = pieces.halved(np.ones(pieces.low.shape, bool))
        return pieces
