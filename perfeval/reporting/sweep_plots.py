"""The figures of a sweep's jobs against the swept values."""

from collections import defaultdict
from pathlib import Path

import pandas as pd
from matplotlib.ticker import MaxNLocator

from perfeval.core.settings.outputs import MAXIMIZE
from perfeval.reporting.page import Picture
from perfeval.reporting.palette import BLUE, GREY, ORANGE
from perfeval.reporting.plotting import STYLE, plot
from perfeval.reporting.sweep_axes import SweptAxis, without_common_folders
from perfeval.reporting.sweep_choice import Choice

MAX_PANELS, MAX_IN_LEGEND = 6, 12


def view_of(key: str) -> str:
    return key.partition("/")[0] if "/" in key else ""


def plot_objective(
    jobs: pd.DataFrame, swept: list[str], choice: Choice, title: str, is_search: bool, out: Path
) -> Picture:
    """Against each swept key, and for a search against the trials, to show whether it settled."""
    path, scored = out / "objective.png", jobs.dropna(subset=choice.objective)
    figures = scored[choice.objective]
    along = [SweptAxis.of(key, scored[key]) for key in swept]
    if is_search:
        along.append(SweptAxis(scored["job"], "job", []))
    is_best = scored["job"] == (choice.best and choice.best.job)
    columns, rows = min(len(along), 2), (len(along) + 1) // 2
    with plot(path, columns, rows, (7.5, rows * max(axis.height_in for axis in along))) as drawn:
        panels = drawn if columns > 1 else [drawn]
        for axes, axis in zip(panels, along, strict=False):
            axis.draw(axes, figures, marker="o", color=BLUE, markersize=4)
            axis.draw(axes, figures[is_best], marker="*", color=ORANGE, markersize=13)
            axes.set(title=title)
        if is_search:
            so_far = figures.cummax() if choice.direction == MAXIMIZE else figures.cummin()
            axes.step(scored["job"], so_far, "-", where="post", color=GREY, zorder=1)
            axes.set(title=f"The {choice.extreme} so far")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        panels[-1].set_visible(len(along) == len(panels))
    return Picture(path, "A dot is a job, and the star is the best one.")


def plot_figures(
    jobs: pd.DataFrame,
    swept: list[str],
    along: str,
    titles: dict[str, str],
    out: Path,
    is_search: bool,
) -> Picture:
    """A panel per title, and a line per view and value of the other swept keys.

    A search seldom repeats those values, so it gets dots, and no lines, if there are any.
    """
    path, others = out / f"sweep_{swept.index(along)}.png", [key for key in swept if key != along]
    joined, others = not (is_search and others), [] if is_search else others
    every_title = list(dict.fromkeys(titles.values()))
    shown, axis = every_title[:MAX_PANELS], SweptAxis.of(along, jobs[along])
    words = pd.DataFrame({key: f"{key}=" + without_common_folders(jobs[key]) for key in others})
    lines = words.agg(" ".join, axis=1) if others else pd.Series("", jobs.index)
    rows = (len(shown) + 1) // 2
    # A line looks the same in every panel, whichever others that has.
    looks: dict[str, dict[str, str]] = defaultdict(STYLE["axes.prop_cycle"]().__next__)
    with plot(path, 2, rows, (7.5, axis.height_in * rows)) as panels:
        for axes, title in zip(panels, shown, strict=False):
            for key in (key for key in titles if titles[key] == title):
                for name, line in jobs.groupby(lines):
                    label = f"{view_of(key)} {name}".strip()
                    style = looks[label] | {"marker": "o", "label": label}
                    axis.draw(axes, line[key], joined=joined, **style)
            axes.set(title=title)
            # The views differ between panels.
            if 0 < len(axes.get_legend_handles_labels()[1]) <= MAX_IN_LEGEND:
                axes.legend(fontsize=7)
        panels[-1].set_visible(len(shown) % 2 == 0)
    caption = f"Against {along}."
    if len(shown) < len(every_title):
        caption += f" These are {len(shown)} of the {len(every_title)} metrics that change."
    return Picture(path, caption)
