"""The changes in each class, condition and range, with their intervals."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from perfeval.comparison.deltas import Delta
from perfeval.reporting.interval_charts import Mark, write_interval_chart
from perfeval.reporting.page import Picture
from perfeval.reporting.palette import GREEN, GREY, RED
from perfeval.reporting.subset_names import subset_name

MAX_PLOTTED, MAX_NAME_CHARS, WIDTH_PX = 24, 28, 660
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
    panels: dict[str, list[Mark]] = {title: [] for title in PANELS if title in present}
    for delta in (delta for delta in deltas if (delta.kind, delta.name) in shown):
        change, row = delta.change, shown.index((delta.kind, delta.name))
        colour = RED if delta.looks_worse else GREEN if change.verdict == "better" else GREY
        mark = Mark(row, change.delta, change.low, change.high, colour, not change.verdict)
        panels[PANEL_OF_KEY[delta.metric.key]].append(mark)
    names = [subset_name(*subset)[-MAX_NAME_CHARS:] for subset in shown]
    write_interval_chart(path, names, panels, "b minus a", WIDTH_PX, with_zero=True)
    caption = (
        f"{f'{view}: c' if view else 'C'}hanges with their intervals. Right of the line b is"
        " higher. Green is better, red is worse, and a hollow dot has no verdict."
    )
    if len(shown) < len(subsets):
        caption += f" These are the {len(shown)} of {len(subsets)} where b gains least."
    return Picture(path, caption)
