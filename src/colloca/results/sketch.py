"""The command's picture of a problem in one or two coordinates, drawn with Pillow.

Importing Matplotlib takes as long as many such solves do. Only its font file is used here.
"""

import importlib.util
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from colloca.arrays import Floats
from colloca.problem.problem import Problem
from colloca.results.folder import SOFTWARE
from colloca.results.views import (
    Sampled,
    affordable,
    colours_for,
    has_outlines,
    heights_of,
    is_to_scale,
    is_wide,
    outlines,
    panel_title,
    spread,
    views,
)

# Evenly spaced colours from Matplotlib's maps of these names.
_COLOUR_MAPS = {
    "viridis": "440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725",
    "RdBu_r": "053061 2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b 67001f",
}
_CURVE, _GRID = "#1f77b4", "#e6e6e6"
# In pixels.
_PLOT, _WIDE_PLOT = (400, 300), (780, 220)  # at most
_TICK_SPACE = 40  # at least; half as much again along a horizontal axis
_LEFT, _RIGHT, _ABOVE, _BELOW = 100, 130, 30, 55  # a panel's margins
_HEADING = 50
_TICK = 4
_BAR_GAP, _BAR_WIDTH = 14, 16
_SMOOTHING = 2  # a curve or an outline is drawn this much larger, and then shrunk
_COLUMNS = 3


def is_plain(problem: Problem) -> bool:
    """Whether one curve or one map, with even axes, shows the whole of a field."""
    return views(problem)[1] == [{}] and not (problem.domain.bulk or problem.scope.maps)


def _plot_size(problem: Problem, shown: Sequence[int]) -> tuple[int, int]:
    largest = _WIDE_PLOT if is_wide(problem, shown) else _PLOT
    if not is_to_scale(problem, shown):
        return largest
    sides = problem.box.width[list(shown)]
    width, height = sides * np.min(largest / sides)
    return round(width), round(height)


def sketch(problem: Problem, fields: Mapping[str, Sampled], caption: str, seconds: float) -> bytes:
    """As `figures.picture`, as a PNG file."""
    shown, _ = views(problem)
    plot = _plot_size(problem, shown)
    columns = 1 if is_wide(problem, shown) else 2 if len(fields) == 4 else min(len(fields), _COLUMNS)
    width = _LEFT + max(plot[0], _PLOT[0]) + _RIGHT
    height = _ABOVE + plot[1] + _BELOW
    canvas = _Canvas(columns * width, _HEADING + math.ceil(len(fields) / columns) * height, plot)
    cover = _cover(problem, shown, plot) if len(shown) > 1 and has_outlines(problem) else None
    for row, line in enumerate([" ".join(problem.title.split()), caption]):
        canvas.text(columns * width / 2, 8 + 20 * row, line, "ma")
    labels = [problem.labelled(problem.coordinates[axis]) for axis in shown]
    for place, (name, field) in enumerate(fields.items()):
        left = place % columns * width + _LEFT + max(_PLOT[0] - plot[0], 0) // 2
        top = _HEADING + place // columns * height + _ABOVE
        heights = heights_of(problem, field, shown, {}, affordable(problem, field, shown, {}, seconds / len(fields)))
        if len(shown) == 1:
            upward = canvas.curve(left, top, heights)
        else:
            upward = problem.box.ends(shown[1])
            canvas.map(left, top, heights, cover)
            canvas.text(left - 70, top + plot[1] / 2, labels[1], "mm")
        canvas.frame(left, top, problem.box.ends(shown[0]), upward)
        canvas.text(left + plot[0] / 2, top - 8, panel_title(problem, name, {}), "ms")
        canvas.text(left + plot[0] / 2, top + plot[1] + 28, labels[0], "ma")
    about = PngImagePlugin.PngInfo()
    about.add_text("Software", SOFTWARE)
    buffer = io.BytesIO()
    canvas.image.save(buffer, "png", pnginfo=about, compress_level=3)
    return buffer.getvalue()


def _cover(problem: Problem, shown: Sequence[int], plot: tuple[int, int]) -> Image.Image:
    """White outside the domain, black on its outline and interfaces, and clear elsewhere."""
    outside, edges = outlines(problem, shown, {}, [_SMOOTHING * side for side in plot])
    grey_and_opacity = np.stack([~edges, outside | edges], axis=-1)[::-1]
    return Image.fromarray(255 * grey_and_opacity.astype(np.uint8)).reduce(_SMOOTHING)


def ticks(low: float, high: float, length: int = 400) -> list[tuple[float, str]]:
    """Round numbers along a line of that many pixels, each as its share of the way and its label."""
    most = min(max(length / _TICK_SPACE, 2.1), 6.5)
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if (high - low) / (factor * power) < most)
    values = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    digits = max(math.ceil(math.log10(max(abs(low), abs(high)) / step)) + 1, 5)
    return [((value - low) / (high - low), f"{value:.{digits}g}".replace("-", "−")) for value in values.tolist()]


def _widened(low: float, high: float, margin: float = 0.0) -> tuple[float, float]:
    """A range that can be drawn, even for a constant."""
    extra = margin * (high - low)
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
        extra = 0.05 * abs(high) if abs(high) > 1e-200 else 0.05
    return low - extra, high + extra


class _Canvas:
    """Methods take the top left corner of a panel's plot."""

    def __init__(self, width: int, height: int, plot: tuple[int, int]) -> None:
        self.plot = plot
        package = importlib.util.find_spec("matplotlib")
        assert package and package.origin
        file = Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
        self.font = ImageFont.truetype(file, 14) if file.exists() else ImageFont.load_default(14)
        self.image = Image.new("RGB", (width, height), "white")
        self.pen = ImageDraw.Draw(self.image)

    def text(self, x: float, y: float, text: str, anchor: str) -> None:
        self.pen.text((round(x), round(y)), text[:200], "black", self.font, anchor)

    def frame(self, left: int, top: int, across: tuple[float, float], upward: tuple[float, float]) -> None:
        bottom = top + self.plot[1]
        self.pen.rectangle((left, top, left + self.plot[0], bottom), outline="black")
        for share, label in ticks(*across, self.plot[0] * 2 // 3):
            x = left + round(share * self.plot[0])
            self.pen.line((x, bottom, x, bottom + _TICK), "black")
            self.text(x, bottom + 2 * _TICK, label, "ma")
        self._scale(left, top, upward, -1)

    def _scale(self, x: int, top: int, ends: tuple[float, float], side: int) -> None:
        """Ticks up a line, on its left if `side` is -1 and on its right if it is 1."""
        for share, label in ticks(*ends, self.plot[1]):
            y = top + round((1 - share) * self.plot[1])
            self.pen.line((x, y, x + side * _TICK, y), "black")
            self.text(x + 2 * side * _TICK, y, label, "lm" if side > 0 else "rm")

    def curve(self, left: int, top: int, heights: Floats) -> tuple[float, float]:
        """Returns the range of heights that is shown."""
        finite = np.isfinite(heights)
        known = heights[finite] if finite.any() else np.zeros(1)
        low, high = _widened(known.min(), known.max(), 0.05)
        width, height = (_SMOOTHING * side for side in self.plot)
        large = Image.new("RGB", (width, height), "white")
        pen = ImageDraw.Draw(large)
        for share, _ in ticks(low, high, self.plot[1]):
            pen.line((0, (1 - share) * height, width, (1 - share) * height), _GRID, _SMOOTHING)
        path = np.column_stack([np.linspace(0, width, len(heights)), (high - heights) / (high - low) * height])
        if finite.any():
            pen.line(path[finite].ravel().tolist(), _CURVE, 2 * _SMOOTHING)
        self.image.paste(large.reduce(_SMOOTHING), (left, top))
        return low, high

    def map(self, left: int, top: int, heights: Floats, cover: Image.Image | None) -> None:
        """With its colour bar."""
        colours = colours_for(heights)
        low, high = _widened(colours["vmin"], colours["vmax"])
        stops = np.array([list(bytes.fromhex(stop)) for stop in _COLOUR_MAPS[colours["cmap"]].split()])

        def coloured(shares: Floats, size: tuple[int, int]) -> Image.Image:
            channels = [np.interp(shares[::-1], np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
            pixels = np.nan_to_num(np.stack(channels, axis=-1), nan=255).astype(np.uint8)
            return Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)

        shares = ((spread(heights) if cover else heights) - low) / (high - low)
        self.image.paste(coloured(shares, self.plot), (left, top))
        if cover:
            self.image.paste(cover, (left, top), cover)
        bar = left + self.plot[0] + _BAR_GAP
        self.image.paste(coloured(np.linspace(0, 1, self.plot[1])[:, None], (_BAR_WIDTH, self.plot[1])), (bar, top))
        self.pen.rectangle((bar, top, bar + _BAR_WIDTH, top + self.plot[1]), outline="black")
        self._scale(bar + _BAR_WIDTH, top, (low, high), 1)
