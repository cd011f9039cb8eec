"""The curves of a training, from its results.csv."""

import re
from pathlib import Path

import pandas as pd
from matplotlib.ticker import MaxNLocator

from perfeval.reporting.page import Block, Picture
from perfeval.reporting.palette import GREY
from perfeval.reporting.plotting import legend_beside, plot
from perfeval.reporting.terms import Terms

FITNESS = "val/fitness"
# By file: its columns, title and caption.
PANELS = {
    "losses": ("^train/", "Training losses", "The mean of each epoch. Lower is better."),
    "accuracy": (
        "^metrics/|/map|fitness",
        "Accuracy on the validation frames",
        "From 0 to 1. Higher is better.",
    ),
    "yaw_error_deg": (
        "_deg$",
        "Yaw error (°)",
        "Of the validation objects that were found. Lower is better.",
    ),
    "depth_error_and_flips": (
        "z_rel|flip",
        "Depth error and flips",
        "Both are shares: of the true depth, and of the objects whose heading is reversed.",
    ),
}
LOSSES = {"cls": "class", "dfl": "box edges"}


def training_section(folder: Path) -> list[Block]:
    history = pd.read_csv(folder / "results.csv", index_col="epoch")
    # Of equal epochs the trainer keeps the last.
    best = history[FITNESS].iloc[::-1].idxmax() if FITNESS in history else None
    pictures = []
    for name, (pattern, title, caption) in PANELS.items():
        if not (columns := history.filter(regex=pattern).dropna(axis=1, how="all")).empty:
            with plot(folder / f"{name}.png") as axes:
                for column, values in columns.items():
                    axes.plot(values.dropna(), marker=".", label=_curve_name(str(column)))
                if best is not None:
                    axes.axvline(best, color=GREY, linestyle=":")
                axes.set(xlabel="epoch", title=title)
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
                legend_beside(axes)
            pictures.append(Picture(folder / f"{name}.png", caption))
    told = f"It ran {len(history)} epoch{'s' if len(history) > 1 else ''}."
    if best is not None and history[FITNESS].count() == 1:
        return [f"{told} Only the last was validated, so these frames chose nothing.", pictures]
    if best is not None:
        told += (
            f" Epoch {best}, the dotted line, has the highest fitness: mAP50, less a share for the"
            " errors in depth and yaw."
        )
    return [
        f"{told} The best epoch was chosen on the frames that this page scores, which flatters it"
        " a little.",
        pictures,
    ]


def _curve_name(column: str) -> str:
    _, *view, key = column.split("/")
    if key.endswith("_loss"):
        return LOSSES.get(name := key.removesuffix("_loss"), name)
    if metric := Terms().metric(key):
        return ", ".join([metric.title, *view])
    return re.sub(r"\(B\)$", "", key)  # Ultralytics' mark for boxes
