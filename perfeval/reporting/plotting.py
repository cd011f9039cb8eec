"""The look that all plots share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import TightLayoutEngine

BLUE, ORANGE, GREEN, RED, GREY = "#1f63b5", "#e07b00", "#1a8a4a", "#c62f2f", "#7b8594"
COLOURS = [BLUE, ORANGE, GREEN, RED, "#7d55b5", "#0f9aa8", "#8c5a3c", "#d4579f", "#94951c", GREY]
_CJK_FONTS = {"Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei"}
STYLE: Any = {
    "font.family": ["DejaVu Sans", *sorted(_CJK_FONTS & set(fontManager.get_font_names()))],
    "font.size": 9.5,
    "text.parse_math": False,  # class names are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}


@contextmanager
def plot(
    path: Path, columns: int = 1, rows: int = 1, size: tuple[float, float] = (6.4, 3.8)
) -> Iterator[Any]:
    """Gives the axes, or a flat array of them, and saves the figure afterwards."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout not applied")
        figure = Figure(size, dpi=110)
        FigureCanvasAgg(figure)  # so that text is measured once
        axes = figure.subplots(rows, columns, squeeze=False).ravel()
        yield axes[0] if len(axes) == 1 else axes
        TightLayoutEngine().execute(figure)  # as the figure's own engine, it would run twice
        figure.savefig(path, pil_kwargs={"compress_level": 3})


def legend_beside(axes: Any) -> None:
    # Given outright, because a label that starts with an underscore would be dropped.
    if lines := [line for line in axes.lines if not line.get_label().startswith("_child")]:
        axes.legend(
            lines,
            [line.get_label() for line in lines],
            loc="upper left",
            bbox_to_anchor=(1, 1),
            fontsize=7.5,
        )
