"""Physical units: their text, their size in SI, and their dimension.

Pint is asked only for the meaning of single names, and is imported on first use. Products and powers are read by the
grammar here, so no text is ever evaluated.
"""

import functools
import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import lark

from colloca.errors import InputError

MAX_LENGTH = 80
MAX_POWER = 12
_ROUNDING = 1e-9  # below which a power is zero: thirds do not add up exactly

_GRAMMAR = r"""
product: power (TIMES? power)* (DIVIDED power)*
power: base [("^" | "**") exponent | ATTACHED]
?base: NAME | ONE | "(" product ")"
exponent: DECIMAL | "(" DECIMAL ["/" DECIMAL] ")"

TIMES: /[*·⋅.]/
DIVIDED: "/"
ONE: "1"
NAME: /%|°?[^\W\d]+([0-9][^\W\d]+)?|°/
ATTACHED.2: /(?<=[^\W\d])-?[0-9]+/
DECIMAL: /[+-]?[0-9]+(\.[0-9]+)?/
%ignore /\s+/
"""
_FORM = "Write a unit such as mm, kN/m^2 or W/(m*K), with brackets round all that it is divided by."
_SPELLINGS = {"°": "degree", "oC": "degC", "mil": "thou"}  # pint's own mil is an angle

_BASE = {
    "[mass]": "kg",
    "[length]": "m",
    "[time]": "s",
    "[current]": "A",
    "[temperature]": "K",
    "[substance]": "mol",
    "[luminosity]": "cd",
}
# In order of preference, where two give equally short names.
_DERIVED: dict[str, dict[str, float]] = {
    "N": {"kg": 1, "m": 1, "s": -2},
    "Pa": {"kg": 1, "m": -1, "s": -2},
    "J": {"kg": 1, "m": 2, "s": -2},
    "W": {"kg": 1, "m": 2, "s": -3},
    "C": {"A": 1, "s": 1},
    "V": {"kg": 1, "m": 2, "s": -3, "A": -1},
    "F": {"kg": -1, "m": -2, "s": 4, "A": 2},
    "ohm": {"kg": 1, "m": 2, "s": -3, "A": -2},
    "S": {"kg": -1, "m": -2, "s": 3, "A": 2},
    "T": {"kg": 1, "s": -2, "A": -1},
}


@dataclass(frozen=True)
class Dimension:
    """A product of powers of SI base units, and of dimensions that are still to be found, named as '[u]'."""

    powers: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def unknown(cls, name: str) -> "Dimension":
        return cls({f"[{name}]": 1})

    @property
    def unknowns(self) -> list[str]:
        return [name for name in self.powers if name.startswith("[")]

    def __mul__(self, other: "Dimension") -> "Dimension":
        names = {**self.powers, **other.powers}
        sums = {name: self.powers.get(name, 0) + other.powers.get(name, 0) for name in names}
        return Dimension({name: power for name, power in sums.items() if abs(power) > _ROUNDING})

    def __pow__(self, exponent: float) -> "Dimension":
        return Dimension() * Dimension({name: power * exponent for name, power in self.powers.items()})

    def __truediv__(self, other: "Dimension") -> "Dimension":
        return self * other**-1

    def __str__(self) -> str:
        """The usual SI name: W/m^2, and not kg/s^3."""
        spellings = [self.powers]
        if self.powers.keys() & {"kg", "K", "A"}:
            spellings += [{name: 1, **(self / Dimension(powers)).powers} for name, powers in _DERIVED.items()]
        return _spelt(min(spellings, key=_complexity))


def _complexity(powers: Mapping[str, float]) -> tuple[float, float]:
    """Powers of length count last, since quantities per length, area and volume are everyday ones."""
    return sum(abs(power) for name, power in powers.items() if name != "m"), abs(powers.get("m", 0))


def _spelt(powers: Mapping[str, float]) -> str:
    def factor(name: str) -> str:
        size = f"{abs(powers[name]):g}"
        return name if size == "1" else f"{name}^{size}"

    base = list(_BASE.values())
    names = sorted(powers, key=lambda name: base.index(name) if name in base else -1)
    above = "*".join(factor(name) for name in names if powers[name] > 0) or "1"
    below = [factor(name) for name in names if powers[name] < 0]
    if len(below) > 1:
        return f"{above}/({'*'.join(below)})"
    return "/".join([above, *below])


LENGTH = Dimension({"m": 1})
TEMPERATURE = Dimension({"K": 1})


@dataclass(frozen=True)
class Unit:
    """A value v in this unit is scale·v + offset in SI."""

    scale: float
    dimension: Dimension
    offset: float = 0.0

    def to_si(self, values: Any) -> Any:
        return values * self.scale + self.offset

    def from_si(self, values: Any) -> Any:
        return (values - self.offset) / self.scale


@functools.lru_cache(maxsize=256)
def read_unit(text: str) -> Unit:
    """Alone, degC and degF are temperatures. In a product, as in W/(m*degC), they are differences."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a unit has at most {MAX_LENGTH} characters. {_FORM}")
    # This makes ², ⁻¹ and ℃ plain text.
    plain = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("−", "-").strip()
    if plain in ("", "-"):
        return Unit(1.0, Dimension())
    try:
        unit = _unit(_parser().parse(re.sub(r"°\s+", "°", plain)))
    except lark.UnexpectedInput:
        raise InputError(f"'{text}' cannot be read as a unit. {_FORM}") from None
    except (OverflowError, ZeroDivisionError):
        unit = Unit(math.inf, Dimension())
    if not 0 < unit.scale < math.inf:
        raise InputError(f"the unit '{text}' has no finite size. Check its powers.")
    return unit


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", start="product")


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _unit(tree: Any) -> Unit:
    if isinstance(tree, lark.Token):
        return Unit(1.0, Dimension()) if tree.type == "ONE" else _named(str(tree))
    if tree.data == "power":
        base, exponent = tree.children
        return _unit(base) if exponent is None else _raised(_unit(base), _exponent(exponent))
    if len(tree.children) == 1:
        return _unit(tree.children[0])
    scale, dimension = 1.0, Dimension()
    for before, child in zip([None, *tree.children], tree.children):
        if isinstance(child, lark.Tree):
            factor = _raised(_unit(child), -1 if before == "/" else 1)
            scale *= factor.scale
            dimension *= factor.dimension
    return Unit(scale, dimension)


def _exponent(tree: Any) -> float:
    numbers = [float(part) for part in ([tree] if isinstance(tree, lark.Token) else tree.children) if part]
    exponent = numbers[0] / numbers[1] if len(numbers) == 2 else numbers[0]
    if abs(exponent) > MAX_POWER:
        raise InputError(f"a unit's power is at most {MAX_POWER}, not {exponent:g}.")
    return exponent


def _raised(unit: Unit, exponent: float) -> Unit:
    return Unit(unit.scale**exponent, unit.dimension**exponent)


def _named(name: str) -> Unit:
    import pint

    registry = _registry()
    try:
        unit = registry.Unit(registry.get_name(_SPELLINGS.get(name, name)))
        zero, one = (registry.Quantity(value, unit).to_base_units().magnitude for value in (0.0, 1.0))
    except (pint.PintError, ValueError):
        raise InputError(f"'{name}' is not a known unit. Check its case, and write products with '*'.") from None
    dimensions = dict(unit.dimensionality)
    if not dimensions.keys() <= _BASE.keys() or any(power % 1 for power in dimensions.values()):
        raise InputError(f"'{name}' has no equal in SI. Use an SI unit.")
    if zero and dimensions != {"[temperature]": 1}:
        raise InputError(f"'{name}' is a logarithmic unit. Write the quantity itself.")
    # Pint chains its factors, which leaves a litre at 0.0010000000000000002.
    scale = float(f"{one - zero:.{12 if zero else 15}g}")
    return Unit(scale, Dimension({_BASE[key]: power for key, power in dimensions.items()}), zero)
