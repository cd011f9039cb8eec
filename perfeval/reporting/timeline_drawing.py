"""One track as a picture: its range over time, and below it when it was found.

It is SVG of a few shapes, since a report has dozens and a Matplotlib panel takes 50 ms. It holds
no text of the user's, which goes into the caption.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.tables import floats
from perfeval.reporting.palette import BLUE, GRID, RED

WIDTH_PX, LEFT_PX, RIGHT_PX, TOP_PX = 560, 46, 22, 10
RANGE_PX, STRIP_PX, AXIS_PX = 84, 15, 20
LEAST_SPAN_S = 0.1
DOT, CROSS = "h0", "m-2-2l4 4m0-4l-4 4"
LEGEND = (
    "A blue dot is a frame in which the track is found, and a red cross one in which it is missed,"
    " at its range. The bar repeats them in time, and is blank where the track does not count."
)


@dataclass(frozen=True)
class _Scale:
    """From 0 to `end`."""

    end: float
    start_px: float
    end_px: float

    def px(self, values: Floats) -> Floats:
        return self.start_px + values / self.end * (self.end_px - self.start_px)

    def ticks(self, most: int) -> Iterator[tuple[float, float]]:
        decade = 10 ** math.floor(math.log10(self.end / most))
        step = next(n * decade for n in (1, 2, 5, 10) if n * decade * most >= self.end * 0.999)
        values = np.arange(0, self.end * 1.001, step)
        return zip(values.tolist(), self.px(values).tolist(), strict=True)


def write_timeline(path: Path, runs: Mapping[str, pd.DataFrame]) -> None:
    """From the track's steps in each run. Each has a bar, and the marks are of the last."""
    *_, steps = runs.values()
    time_s, range_m = floats(steps, "time_s"), floats(steps, "range_m")
    start_s = time_s - time_s[0]
    end_s = start_s + np.nan_to_num(floats(steps, "lasts_s"), nan=LEAST_SPAN_S)
    time = _Scale(max(end_s.max(), LEAST_SPAN_S), LEFT_PX, WIDTH_PX - RIGHT_PX)
    starts_px, ends_px = time.px(start_s), time.px(end_s)
    has_range = np.isfinite(range_m).any()
    bars_px = TOP_PX + (RANGE_PX + 6 if has_range else 0)
    bottom_px = bars_px + STRIP_PX * len(runs)

    shapes = []
    for tick_s, x in time.ticks(8):
        shapes += [_grid(x, TOP_PX, x, bottom_px), _text(x, bottom_px + 12, f"{tick_s:g} s")]
    if has_range:
        shapes += _range_marks((starts_px + ends_px) / 2, range_m, steps["found"].to_numpy())
    for number, (name, run) in enumerate(runs.items()):
        found, y = run["found"].to_numpy(), bars_px + STRIP_PX * (number + 0.5)
        shapes.append(_text(LEFT_PX - 7, y + 4, name, "end"))
        for chosen, colour, width_px in ((found, BLUE, 5), (~found, RED, 11)):
            spans = zip(starts_px[chosen].tolist(), ends_px[chosen].tolist(), strict=True)
            strokes = "".join(f"M{start:.1f} {y}H{end:.1f}" for start, end in spans)
            shapes.append(_path(strokes, colour, width_px, "butt"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH_PX} {bottom_px + AXIS_PX}"'
        ' font-family="sans-serif" font-size="11" fill="#5b6675">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>',
        encoding="utf-8",
    )


def _range_marks(x_px: Floats, range_m: Floats, found: Mask) -> Iterator[str]:
    scale = _Scale(10 * (float(np.nanmax(range_m)) // 10 + 1), TOP_PX + RANGE_PX, TOP_PX)
    for tick_m, y in scale.ticks(5):
        yield _grid(LEFT_PX, y, WIDTH_PX - RIGHT_PX, y)
        yield _text(LEFT_PX - 7, y + 4, f"{tick_m:g} m", "end")
    points, known = np.column_stack([x_px, scale.px(range_m)]), np.isfinite(range_m)
    for chosen, mark, colour, width_px in ((found, DOT, BLUE, 4.5), (~found, CROSS, RED, 1.3)):
        marks = (f"M{x:.1f} {y:.1f}{mark}" for x, y in points[known & chosen].tolist())
        yield _path("".join(marks), colour, width_px)


def _path(strokes: str, colour: str, width_px: float, cap: str = "round") -> str:
    style = f'fill="none" stroke="{colour}" stroke-width="{width_px}" stroke-linecap="{cap}"'
    return f'<path d="{strokes}" {style}/>'


def _grid(x1: float, y1: float, x2: float, y2: float) -> str:
    return _path(f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", GRID, 1)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'
