"""The parts of `parts.py`: their dimensions, which both solvers read, and their problem files for Colloca."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cantilever:
    """Aluminium in plane stress, clamped at x = 0, under a pressure from above."""

    length: float = 1.0
    depth: float = 0.08
    young: float = 70e9
    poisson: float = 0.33
    pressure: float = 1e5

    def problem(self) -> str:
        return f"""
unknowns = ["u", "v"]
equations = ["div([sxx, sxy]) = 0", "div([sxy, syy]) = 0"]
conditions = [
  "[u, v] = [0, 0] on left",
  "[sxy, syy] = [0, -{self.pressure}] on top",
  "[sxy, syy] = [0, 0] on bottom",
  "[sxx, sxy] = [0, 0] on right",
]
domain = {{ x = [0, {self.length}], y = [0, {self.depth}] }}

[define]
E = {self.young}
nu = {self.poisson}
sxx = "E/(1 - nu^2)*(u_x + nu*v_y)"
syy = "E/(1 - nu^2)*(v_y + nu*u_x)"
sxy = "E/(2*(1 + nu))*(u_y + v_x)"
"""


@dataclass(frozen=True)
class HeatSink:
    """Fins on a base that is heated from below, cooled by air at T = 0. With a depth it is a solid."""

    fins: int
    depth: float | None = None
    pitch: float = 0.009
    thickness: float = 0.002
    base: float = 0.004
    height: float = 0.03
    conductivity: float = 180.0
    film: float = 60.0
    flux: float = 2e4

    @property
    def width(self) -> float:
        return (self.fins - 1) * self.pitch + self.thickness

    def problem(self) -> str:
        base = f"rectangle([0, 0], [{self.width}, {self.base}])"
        fin = f"rectangle([0, {self.base}], [{self.thickness}, {self.height}])"
        section = f"{base} + repeat({fin}, [{self.pitch}, 0], {self.fins})"
        shape = f"extrude({section}, 0, {self.depth})" if self.depth else section
        return f"""
unknowns = ["T"]
equations = ["laplace(T) = 0"]
conditions = ["k*dn(T) = {self.flux} at y = 0", "-k*dn(T) = {self.film}*T elsewhere"]
domain.shape = "{shape}"
define.k = {self.conductivity}
"""


@dataclass(frozen=True)
class Plate:
    """An insulated plate of unit squares. Each has a hole of random place and size, at a random temperature."""

    columns: int
    rows: int

    def holes(self) -> np.ndarray:
        """A row for each: x, y, the radius and the temperature."""
        rng = np.random.default_rng(0)
        squares = np.indices((self.columns, self.rows)).reshape(2, -1).T
        centres = squares + rng.uniform(0.35, 0.65, squares.shape)
        radii = rng.uniform(0.12, 0.25, len(squares))
        temperatures = rng.uniform(0, 100, len(squares))
        return np.column_stack([centres, radii, temperatures]).round(3)

    def problem(self) -> str:
        holes = {f"hole{number}": hole for number, hole in enumerate(self.holes())}
        conditions = [f"T = {hole[3]} on {name}" for name, hole in holes.items()]
        disks = "\n".join(f'{name} = "disk([{x}, {y}], {radius})"' for name, (x, y, radius, _) in holes.items())
        return f"""
unknowns = ["T"]
equations = ["laplace(T) = 0"]
conditions = {[*conditions, "dn(T) = 0 on plate"]}
domain.shape = "plate - {" - ".join(holes)}"

[shapes]
plate = "rectangle([0, 0], [{self.columns}, {self.rows}])"
{disks}
"""


@dataclass(frozen=True)
class Drawing:
    """A solid from an STL file, at T = 1 on its flat face of least x and cooled elsewhere. `film` is h/k."""

    path: str
    film: float = 0.5

    def problem(self) -> str:
        return f"""
unknowns = ["T"]
equations = ["laplace(T) = 0"]
conditions = ["T = 1 on left", "-dn(T) = {self.film}*T elsewhere"]
domain.shape = "mesh('{self.path}')"
"""


Part = Cantilever | HeatSink | Plate | Drawing
PARTS: dict[str, Part] = {
    "cantilever": Cantilever(),
    "heat-sink": HeatSink(fins=6),
    "holes-10": Plate(5, 2),
    "holes-100": Plate(10, 10),
    "holes-400": Plate(20, 20),
    "finned-block": HeatSink(fins=3, depth=0.03),
}


def part_named(name: str) -> Part:
    """Any other name is the path of an STL file."""
    return PARTS.get(name) or Drawing(name)
