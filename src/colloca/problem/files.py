"""The files that a problem names. What is read from them is kept, so that a saved run needs none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from colloca.arrays import Array, Floats
from colloca.errors import located
from colloca.language.units import read_unit
from colloca.problem.tables import Columns, unit_in


@dataclass(frozen=True)
class Files:
    """Entries have the key 'use: name', where the use tells apart several readings of one file."""

    folder: Path = Path()
    kept: dict[str, dict[str, Array]] = field(default_factory=dict)
    headings: dict[str, dict[str, str]] = field(default_factory=dict)  # of the columns that have a unit

    def arrays(self, name: str, read: Callable[[Path], dict[str, Array]], use: str = "") -> dict[str, Array]:
        if (key := f"{use}: {name}") not in self.kept:
            self.kept[key] = read(self.folder / name)
        return self.kept[key]

    def columns(self, name: str, read: Callable[[Path], Columns], use: str, to_si: bool) -> dict[str, Floats]:
        """A table's columns. They are kept as they were written, and converted from their headings' units if asked."""
        if (key := f"{use}: {name}") not in self.kept:
            self.kept[key], self.headings[key] = read(self.folder / name)
        columns = dict(self.kept[key])
        if to_si:
            for column, unit in self.units.get(key, {}).items():
                with located(f"the heading '{self.headings[key][column]}'"):
                    columns[column] = read_unit(unit).to_si(columns[column])
        return columns

    @property
    def units(self) -> dict[str, dict[str, str]]:
        """The unit in each of the `headings`."""
        return {
            key: {column: unit_in(heading) or "" for column, heading in headings.items()}
            for key, headings in self.headings.items()
        }

    @property
    def paths(self) -> list[Path]:
        return [self.folder / key.split(": ", 1)[1] for key in self.kept]

    def unconverted(self) -> list[str]:
        """For a problem without units, a line for each table whose headings have some."""
        lines = []
        for key, headings in self.headings.items():
            if headings:
                listed = ", ".join(f"{column} from '{heading}'" for column, heading in headings.items())
                lines.append(f"{key.split(': ', 1)[1]} gives {listed}, with no conversion of units.")
        return list(dict.fromkeys(lines))
