"""Charts of named rows, each with a dot and the interval around it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ImageOps

from perfeval.reporting import lettering
from perfeval.reporting.chart_lines import Stroke
from perfeval.reporting.charts import TEXT_PX, Axis, Chart, Margins, Panel, Series, widest_px

MARGINS = Margins(left_px=14, right_px=20)
ROW_PX, DOT_PX, HOLE_PX = 26, 9, 5


@dataclass(frozen=True)
class Mark:
    row: int
    value: float | None
    low: float | None
    high: float | None
    colour: str
    is_hollow: bool = False


class _Rows(Axis):
    """Their names stand beside the first panel only."""

    def marks(self, most_steps: float) -> list[tuple[float, str]]:
        return [(share, "") for share in self.share(np.arange(self.low)).tolist()]


def write_interval_chart(
    path: Path,
    names: Sequence[str],
    panels: Mapping[str, Sequence[Mark]],
    x_title: str,
    width_px: int,
    with_zero: bool,
) -> None:
    """`panels` are by their titles, and share the width. The first row is at the top."""
    height_px = MARGINS.top_px + ROW_PX * len(names) + MARGINS.bottom_px
    chart = Chart((width_px, height_px), len(panels), margins=MARGINS)
    rows = _Rows("", len(names) - 0.5, -0.5)
    for title, marks in panels.items():
        values = [np.array([each.value, each.low, each.high], float) for each in marks]
        panel = chart.panel(Axis.around(x_title, [*values, [0] * with_zero]), rows, title)
        zero = Series("", [0, 0], [rows.low, rows.high], Stroke("black", 1.3))
        panel.lines([zero] * with_zero + [line for mark in marks for line in _lines(mark)])
    _name_rows(chart, panel, names)
    chart.save(path)


def _lines(mark: Mark) -> list[Series]:
    """A dot is a wide line of no length."""
    ends, dot = np.array([mark.low, mark.high], float), np.array([mark.value] * 2, float)
    parts = [(ends, Stroke(mark.colour)), (dot, Stroke(mark.colour, DOT_PX))]
    parts += [(dot, Stroke("white", HOLE_PX))] * mark.is_hollow
    return [Series("", x, [mark.row] * 2, stroke) for x, stroke in parts]


def _name_rows(chart: Chart, panel: Panel, names: Sequence[str]) -> None:
    names_px = widest_px(names, TEXT_PX) + 12
    chart.image = ImageOps.expand(chart.image, (names_px, 0, 0, 0), "white")
    for row, name in enumerate(names):
        at_px = names_px + 3, float(panel.pixels(0, row)[1])
        lettering.write(chart.image, at_px, name, "black", TEXT_PX, "rm")
