"""The look that all of Matplotlib's plots share."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.textpath import text_to_path

from perfeval.io.images import write_png
from perfeval.reporting.lettering import CJK_FONTS
from perfeval.reporting.palette import COLOURS, GRID

STYLE: Any = {
    "font.family": ["DejaVu Sans", *sorted(CJK_FONTS & set(fontManager.get_font_names()))],
    "font.size": 9.5,
    "text.parse_math": False,  # class names are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titley": 1.0,  # else it is searched for at each drawing
    "axes.titlelocation": "left",
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}
LEGEND_PT, MAX_TEXT_IN = 7.5, 5.0
HINTING_SLACK = 1.1  # small text is drawn wider than its outline


@dataclass(frozen=True)
class Margins:
    """Around each panel. Giving them halves the time of a plot, as no text has to be measured."""

    left_in: float = 0.7
    right_in: float = 0.15
    bottom_in: float = 0.55
    top_in: float = 0.35

    def place(self, panels: Any, columns: int, size_in: tuple[float, float]) -> None:
        rows = len(panels) // columns
        width_in, height_in = size_in[0] / columns, size_in[1] / rows
        inner_in = width_in - self.left_in - self.right_in, height_in - self.bottom_in - self.top_in
        for number, axes in enumerate(panels):
            row, column = divmod(number, columns)
            x_in, y_in = (
                column * width_in + self.left_in,
                (rows - 1 - row) * height_in + self.bottom_in,
            )
            axes.set_position(np.divide([x_in, y_in, *inner_in], size_in * 2))
            axes.xaxis.set_label_coords(0.5, (0.22 - self.bottom_in) / inner_in[1])
            axes.yaxis.set_label_coords((0.22 - self.left_in) / inner_in[0], 0.5)


@contextmanager
def default_style() -> Iterator[None]:
    """For plots made inside a program with a style of its own, which may be dark or need LaTeX."""
    with matplotlib.style.context("default"):
        yield


def widest_in(texts: Iterable[str], size_pt: float) -> float:
    font = FontProperties(family=STYLE["font.family"], size=size_pt)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sizes_pt = [text_to_path.get_text_width_height_descent(text, font, False) for text in texts]
    return min(HINTING_SLACK * max(width_pt for width_pt, *_ in sizes_pt) / 72, MAX_TEXT_IN)


@contextmanager
def panels(
    columns: int, rows: int, size: tuple[float, float], margins: Margins | None
) -> Iterator[Any]:
    """Gives the axes of a new figure, or a flat array of them."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout not applied")
        figure = Figure(size, dpi=110)
        FigureCanvasAgg(figure)  # so that text is measured once
        axes = figure.subplots(rows, columns, squeeze=False).ravel()
        if margins:
            margins.place(axes, columns, size)
        yield axes[0] if len(axes) == 1 else axes


@contextmanager
def plot(
    path: Path,
    columns: int = 1,
    rows: int = 1,
    size: tuple[float, float] = (6.4, 3.8),
    margins: Margins | None = None,
) -> Iterator[Any]:
    """As `panels`, and saves the figure afterwards."""
    with panels(columns, rows, size, margins) as axes:
        yield axes
        figure = np.ravel(axes)[0].figure
        if not margins:
            TightLayoutEngine().execute(figure)  # as the figure's own engine, it would run twice
        figure.canvas.draw()
        write_png(path, np.asarray(figure.canvas.buffer_rgba()))


def legend_beside(axes: Any) -> None:
    # Given outright, because a label that starts with an underscore would be dropped.
    if lines := [line for line in axes.lines if not line.get_label().startswith("_child")]:
        axes.legend(
            lines,
            [line.get_label() for line in lines],
            loc="upper left",
            bbox_to_anchor=(1, 1),
            fontsize=LEGEND_PT,
        )
