"""The changes in each class, condition and range, with their intervals."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from perfeval.comparison.deltas import Delta
from perfeval.reporting.page import Picture
from perfeval.reporting.plotting import GREEN, GREY, RED, plot
from perfeval.reporting.subset_names import subset_name

MAX_PLOTTED, MAX_NAME_CHARS = 24, 28
KINDS = "class", "condition", "range"
# AP alone would hide a model that pays for its recall with false detections.
PANELS = {
    "AP": ("map50", "ap50", "ap"),
    "Recall": ("recall", "recall_at_conf", "recall_2d_at_conf"),
    "Precision": ("precision", "precision_at_conf", "precision_2d_at_conf"),
    "HOTA": ("hota",),
    "IDF1": ("idf1",),
    "MOTA": ("mota",),
}
PANEL_OF_KEY = {key: title for title, keys in PANELS.items() for key in keys}


def change_plots(
    details: Iterable[Delta], titles: Mapping[str, str], out: Path
) -> Iterator[Picture]:
    by_view: dict[str, list[Delta]] = {}
    for delta in details:
        if delta.metric.key in PANEL_OF_KEY and delta.kind in KINDS:
            by_view.setdefault(delta.view, []).append(delta)
    for view, deltas in by_view.items():
        yield _plot(titles[view], deltas, out / view / "changes.png")


def _plot(view: str, deltas: list[Delta], path: Path) -> Picture:
    subsets = list(dict.fromkeys((delta.kind, delta.name) for delta in deltas))
    by_loss = sorted(deltas, key=lambda delta: delta.change.delta or 0)
    worst = list(dict.fromkeys((delta.kind, delta.name) for delta in by_loss))[:MAX_PLOTTED]
    shown = [subset for subset in subsets if subset in worst]
    present = {PANEL_OF_KEY[delta.metric.key] for delta in deltas}
    titles = [title for title in PANELS if title in present]
    with plot(path, len(titles), size=(7.2, 1.2 + 0.23 * len(shown))) as drawn:
        panels = dict(zip(titles, np.ravel(drawn), strict=True))
        for delta in (delta for delta in deltas if (delta.kind, delta.name) in shown):
            axes, change = panels[PANEL_OF_KEY[delta.metric.key]], delta.change
            place = shown.index((delta.kind, delta.name))
            colour = RED if delta.looks_worse else GREEN if change.verdict == "better" else GREY
            axes.plot([change.low, change.high], [place, place], color=colour, linestyle="-")
            fill = colour if change.verdict else "white"
            axes.plot(change.delta, place, "o", color=colour, markerfacecolor=fill, markersize=5)
        names = [subset_name(*subset)[-MAX_NAME_CHARS:] for subset in shown]
        for title, axes in panels.items():
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_yticks(range(len(shown)), names if title == titles[0] else [""] * len(shown))
            axes.set(title=title, xlabel="b minus a", ylim=(len(shown) - 0.5, -0.5))
            axes.locator_params(axis="x", nbins=3)
    caption = (
        f"{f'{view}: c' if view else 'C'}hanges with their intervals. Right of the line b is"
        " higher. Green is better, red is worse, and a hollow dot has no verdict."
    )
    if len(shown) < len(subsets):
        caption += f" These are the {len(shown)} of {len(subsets)} where b gains least."
    return Picture(path, caption)
