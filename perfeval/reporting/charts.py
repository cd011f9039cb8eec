"""Line charts and heat maps, drawn straight into an image.

An analysis has two dozen, and Matplotlib takes ten times as long for each. They look like the
plots of `plotting`, which is for all other kinds.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from perfeval.core.geometry import Floats
from perfeval.io.images import write_png
from perfeval.reporting import lettering
from perfeval.reporting.chart_lines import Stroke, draw_lines
from perfeval.reporting.palette import GRID, shades

HEADING_PX, TITLE_PX, TEXT_PX, LEGEND_PX, SMALL_PX = 17.5, 16, 14.5, 13, 11.5
TICK_PX, TICK_GAP_PX, MOST_TEXT_PX = 5, 11, 550
X_STEP_PX, Y_STEP_PX, MOST_STEPS = 44, 29, 9  # between ticks
SLACK = 0.05  # of an axis, beyond its values


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[float] | None = None  # by default round numbers

    @classmethod
    def around(cls, title: str, values: Iterable[ArrayLike]) -> "Axis":
        known = np.concatenate([[], *map(np.ravel, values)])
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        slack = SLACK * ((high - low) or abs(high) or 1)
        return cls(title, low - slack, high + slack)

    @classmethod
    def from_zero(cls, title: str, values: Iterable[ArrayLike], room: float = 1) -> "Axis":
        return cls(title, 0, room * cls.around(title, values).high)

    def share(self, values: ArrayLike) -> Floats:
        return (np.asarray(values, float) - self.low) / (self.high - self.low)

    def marks(self, most_steps: float) -> list[tuple[float, str]]:
        """The share of each tick along the axis, and its text."""
        ticks = self._round_numbers(most_steps) if self.ticks is None else np.array(self.ticks)
        smallest = np.diff(ticks).min(initial=1)
        decimals = next(
            (n for n in range(8) if (abs(ticks.round(n) - ticks) < smallest / 1000).all()), None
        )
        form = (
            "z.3g" if decimals is None or np.abs(ticks).max(initial=0) >= 1e6 else f"z.{decimals}f"
        )
        texts = (format(tick, form).replace("-", "\N{MINUS SIGN}") for tick in ticks)
        return list(zip(self.share(ticks).tolist(), texts, strict=True))

    def _round_numbers(self, most_steps: float) -> Floats:
        least = (self.high - self.low) / min(max(int(most_steps), 2), MOST_STEPS)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(n * decade for n in (1, 2, 2.5, 5, 10) if n * decade >= least * (1 - 1e-9))
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return step * np.arange(first, last + 1, dtype=float)


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike
    stroke: Stroke
    band: tuple[ArrayLike, ArrayLike] | None = None  # low and high, shaded


@dataclass(frozen=True)
class Margins:
    """Around each panel."""

    left_px: int = 77
    right_px: int = 17
    bottom_px: int = 61
    top_px: int = 39


USUAL = Margins()


@dataclass(frozen=True)
class Panel:
    image: Image.Image
    box_px: tuple[int, int, int, int]
    x: Axis
    y: Axis

    def pixels(self, x: ArrayLike, y: ArrayLike) -> Floats:
        left, top, right, bottom = self.box_px
        x_px, y_px = self.x.share(x) * (right - left), self.y.share(y) * (top - bottom)
        return np.stack([left + x_px, bottom + y_px], axis=-1) + 0.5

    def lines(self, series: Sequence[Series]) -> None:
        lines = [(self.pixels(each.x, each.y), each.stroke) for each in series]
        bands = [
            (
                np.vstack([self.pixels(each.x, low), self.pixels(each.x, high)[::-1]]),
                each.stroke.colour,
            )
            for each in series
            for low, high in filter(None, [each.band])
        ]
        draw_lines(self.image, self._inside_px, lines, bands)

    def cells(self, shares: Floats, ramp: Sequence[str]) -> None:
        """They fill the panel, the first row at the top. NaN leaves a cell empty."""
        left, top, right, bottom = self._inside_px
        cells = Image.fromarray(shades(shares, ramp))
        cells = cells.resize((right - left, bottom - top), Image.Resampling.NEAREST)
        self.image.paste(cells, (left, top), cells)

    def text(
        self, x: float, y: float, text: str, colour: str, size_px: float, anchor: str = "mm"
    ) -> None:
        lettering.write(self.image, tuple(self.pixels(x, y)), text, colour, size_px, anchor)

    def name_cells(self, names: Sequence[str], size_px: float) -> None:
        """Those of the rows and of the columns, which are the same."""
        left, top, right, bottom = self.box_px
        for number, name in enumerate(names):
            share = (number + 0.5) / len(names)
            row_px = left - 6, top + share * (bottom - top)
            lettering.write(self.image, row_px, name, "black", size_px, "rm")
            column_px = left + share * (right - left), bottom + 9
            lettering.write(self.image, column_px, name, "black", size_px, "rm", 45)

    def triangle(self, x: float, y: float) -> None:
        corners_px = self.pixels(x, y) + np.array([(0, -6), (5, 4), (-5, 4)])
        ImageDraw.Draw(self.image).polygon(corners_px.ravel().tolist(), "black")

    def legend(self, series: Sequence[Series], beside: bool = False) -> None:
        """In the upper left corner, or else to the right of the panel."""
        if not series:
            return
        left, top, right, _ = self.box_px
        size_px, step_px = (SMALL_PX, 17) if beside else (LEGEND_PX, 20)
        x_px, rows_px = (
            (right if beside else left) + 11,
            top + 17 + step_px * np.arange(len(series)),
        )
        samples = []
        for each, y_px in zip(series, rows_px.tolist(), strict=True):
            lettering.write(self.image, (x_px + 34, y_px), each.name, "black", size_px, "lm")
            plain = Stroke(each.stroke.colour, each.stroke.width_px, each.stroke.dashes)
            samples.append((np.array([(x_px, y_px), (x_px + 24, y_px)], float), plain))
            if each.stroke.has_dots:
                samples.append((np.array([(x_px + 12, y_px)], float), each.stroke))
        draw_lines(self.image, (x_px - 3, top, x_px + 28, int(rows_px[-1]) + 6), samples)

    def colour_bar(self, highest: float, ramp: Sequence[str]) -> None:
        """To the right of the panel, from 0."""
        _, top, right, bottom = self.box_px
        left, right, inset_px = right + 11, right + 24, round(0.15 * (bottom - top))
        top, bottom, scale = top + inset_px, bottom - inset_px, Axis("", 0, highest)
        bar = Panel(self.image, (left, top, right, bottom), scale, scale)
        bar.cells(np.linspace([1], [0], bottom - top), ramp)
        draw = ImageDraw.Draw(self.image)
        draw.rectangle(bar.box_px, outline="black")
        for share, text in scale.marks((bottom - top) / Y_STEP_PX):
            y_px = round(bottom - share * (bottom - top))
            draw.line([right, y_px, right + TICK_PX, y_px], "black")
            lettering.write(self.image, (right + TICK_GAP_PX, y_px), text, "black", TEXT_PX, "lm")

    @property
    def _inside_px(self) -> tuple[int, int, int, int]:
        left, top, right, bottom = self.box_px
        return left + 1, top, right, bottom

    def _draw_axes(self, ground: str) -> None:
        (left, top, right, bottom), draw = self.box_px, ImageDraw.Draw(self.image)
        draw.rectangle(self.box_px, ground)
        for share, text in self.x.marks((right - left) / X_STEP_PX):
            x_px = round(left + share * (right - left))
            draw.line([x_px, top, x_px, bottom], GRID)
            draw.line([x_px, bottom, x_px, bottom + TICK_PX], "black")
            lettering.write(self.image, (x_px, bottom + TICK_GAP_PX), text, "black", TEXT_PX, "mt")
        for share, text in self.y.marks((bottom - top) / Y_STEP_PX):
            y_px = round(bottom - share * (bottom - top))
            draw.line([left, y_px, right, y_px], GRID)
            draw.line([left - TICK_PX, y_px, left, y_px], "black")
            lettering.write(self.image, (left - TICK_GAP_PX, y_px), text, "black", TEXT_PX, "rm")
        draw.line([left, top, left, bottom, right, bottom], "black")


class Chart:
    """Panels of one size, in rows."""

    def __init__(
        self, size_px: tuple[int, int], columns: int = 1, rows: int = 1, margins: Margins = USUAL
    ) -> None:
        self.image = Image.new("RGB", size_px, "white")
        self._columns, self._margins, self._count = columns, margins, 0
        self._cell_px = size_px[0] // columns, size_px[1] // rows

    def panel(self, x: Axis, y: Axis, title: str = "", ground: str = "white") -> Panel:
        """The next one, with its axes drawn."""
        (width_px, height_px), margins = self._cell_px, self._margins
        row, column = divmod(self._count, self._columns)
        self._count += 1
        x_px, y_px = column * width_px, row * height_px
        left, top = x_px + margins.left_px, y_px + margins.top_px
        right, bottom = x_px + width_px - margins.right_px, y_px + height_px - margins.bottom_px
        for at_px, text, size_px, anchor, turn_deg in (
            ((left, top - 9), title, TITLE_PX, "ls", 0),
            (((left + right) / 2, y_px + height_px - 13), x.title, TEXT_PX, "ms", 0),
            ((x_px + 20, (top + bottom) / 2), y.title, TEXT_PX, "ms", 90),
        ):
            lettering.write(self.image, at_px, text, "black", size_px, anchor, turn_deg)
        panel = Panel(self.image, (left, top, right, bottom), x, y)
        panel._draw_axes(ground)
        return panel

    def heading(self, text: str) -> None:
        lettering.write(self.image, (14, 24), text, "black", HEADING_PX, "ls")

    def save(self, path: Path) -> None:
        write_png(path, np.asarray(self.image))


def widest_px(texts: Iterable[str], size_px: float) -> int:
    return min(math.ceil(max(lettering.width_px(text, size_px) for text in texts)), MOST_TEXT_PX)
