"""The files that a problem names. What is read from them is kept, so that a saved run needs none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from colloca.arrays import Array
from colloca.errors import located


@dataclass(frozen=True)
class Files:
    folder: Path = Path()
    kept: dict[str, dict[str, Array]] = field(default_factory=dict)  # by the file's name as it is written

    def arrays(self, name: str, read: Callable[[Path], dict[str, Array]]) -> dict[str, Array]:
        if name not in self.kept:
            with located(str(self.folder / name)):
                self.kept[name] = read(self.folder / name)
        return self.kept[name]
