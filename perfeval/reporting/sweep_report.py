"""The parent run of a sweep: its jobs' headline figures against the swept values."""

from pathlib import Path

import pandas as pd

from perfeval.evaluation.registry import benchmark_headlines, space_of
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.page import Block, Page, Picture
from perfeval.reporting.plotting import plot
from perfeval.reporting.terms import Terms

MAX_PANELS = 6


def write_sweep(
    jobs: pd.DataFrame, swept: list[str], keys: list[str], out: Path, run_id: str
) -> None:
    """`jobs` has a row per job: run_id, status, error, the swept keys and the metric keys."""
    write_csv(out / "sweep.csv", jobs)
    finished = jobs[jobs["status"] == "FINISHED"]
    blocks: list[Block] = []
    titles: dict[str, str] = {}
    for view in sorted(set(map(_view, keys))):
        names = {key: _name(key) for key in keys if _view(key) == view}
        terms = Terms(space_of(names.values()))
        shown = finished[[*swept, *names]].astype(dict.fromkeys(swept, "str"))
        blocks.append(terms.table(shown.rename(columns=names), title=view))
        titles |= {key: terms.title(name).text for key, name in names.items()}
    moving = [key for key in keys if finished[key].nunique() > 1] or keys
    titles = {key: titles[key] for key in moving}
    paths = [
        _plot(finished, swept, along, titles, out) for along in swept if len(finished) and keys
    ]
    failed = jobs[jobs["status"] != "FINISHED"].astype(dict.fromkeys(swept, "str"))
    sections: dict[str, list[Block]] = {
        "Jobs": blocks,
        "Plots": [[Picture(path) for path in paths]] if paths else [],
        "Failed jobs": [Terms().table(failed, [*swept, "error"])] if len(failed) else [],
    }
    banner = f"{len(failed)} of {len(jobs)} jobs failed." if len(failed) else ""
    title, facts = f"Sweep over {', '.join(swept) or 'one job'}", {"Jobs": len(jobs), "Run": run_id}
    Page(title, facts, sections, banner=banner).write(out / "report.html")


def _view(key: str) -> str:
    return key.partition("/")[0] if "/" in key else ""


def _name(key: str) -> str:
    """By which the registry knows it."""
    return key if key in benchmark_headlines() else key.rpartition("/")[2]


def _plot(
    jobs: pd.DataFrame, swept: list[str], along: str, titles: dict[str, str], out: Path
) -> Path:
    """A panel per title, and a line per view and value of the other swept keys."""
    path, others = out / f"sweep_{swept.index(along)}.png", [key for key in swept if key != along]
    shown = list(dict.fromkeys(titles.values()))[:MAX_PANELS]
    numbers = pd.to_numeric(jobs[along], errors="coerce")
    jobs = jobs.assign(x=numbers if numbers.notna().all() else jobs[along]).sort_values("x")
    lines = jobs[others].agg(" ".join, axis=1) if others else pd.Series("", jobs.index)
    rows = (len(shown) + 1) // 2
    with plot(path, 2, rows, (7.5, 2.6 * rows)) as panels:
        for axes, title in zip(panels, shown, strict=False):
            for key in (key for key in titles if titles[key] == title):
                for name, line in jobs.groupby(lines):
                    label = f"{_view(key)} {name}"
                    axes.plot(line["x"], line[key], marker="o", label=label)
            axes.set(xlabel=along, title=title)
            axes.legend(fontsize=7)  # the views differ between panels
        panels[-1].set_visible(len(shown) % 2 == 0)
    return path
