"""The files that a problem names. What is read from them is kept, so that a saved run needs none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from colloca.arrays import Array


@dataclass(frozen=True)
class Files:
    folder: Path = Path()
    kept: dict[str, dict[str, Array]] = field(default_factory=dict)

    def arrays(self, name: str, read: Callable[[Path], dict[str, Array]], use: str = "") -> dict[str, Array]:
        """`use` tells apart several readings of one file."""
        if (key := f"{use}: {name}") not in self.kept:
            self.kept[key] = read(self.folder / name)
        return self.kept[key]
