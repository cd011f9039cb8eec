"""The parent run of a sweep: its jobs' headline figures against the swept values."""

from pathlib import Path

import pandas as pd

from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.page import Block, Page, Picture, table_of, term_cell
from perfeval.reporting.plotting import plot

MAX_PANELS = 6


def write_sweep(
    jobs: pd.DataFrame, swept: list[str], keys: list[str], out: Path, run_id: str
) -> None:
    """`jobs` has a row per job: run_id, status, error, the swept keys and the metric keys."""
    write_csv(out / "sweep.csv", jobs)
    finished = jobs[jobs["status"] == "FINISHED"]
    moving = [key for key in keys if finished[key].nunique() > 1] or keys
    blocks: list[Block] = []
    for prefix in dict.fromkeys(key.rpartition("/")[0] for key in keys):
        own = {key: key.rpartition("/")[2] for key in keys if key.rpartition("/")[0] == prefix}
        shown = finished[[*swept, *own]].astype(dict.fromkeys(swept, "str"))
        blocks.append(table_of(shown.rename(columns=own), title=prefix))
    paths = [
        _plot(finished, swept, along, moving, out) for along in swept if len(finished) and keys
    ]
    failed = jobs[jobs["status"] != "FINISHED"].astype(dict.fromkeys(swept, "str"))
    sections: dict[str, list[Block]] = {
        "Jobs": blocks,
        "Plots": [[Picture(path) for path in paths]] if paths else [],
        "Failed jobs": [table_of(failed, [*swept, "error"])] if len(failed) else [],
    }
    banner = f"{len(failed)} of {len(jobs)} jobs failed." * bool(len(failed))
    facts = {"Jobs": len(jobs), "Run": run_id}
    Page(f"Sweep over {', '.join(swept) or 'one job'}", facts, sections, banner=banner).write(
        out / "report.html"
    )


def _plot(jobs: pd.DataFrame, swept: list[str], along: str, keys: list[str], out: Path) -> Path:
    """A panel per metric, and a line per ROI and value of the other swept keys."""
    path, others = out / f"sweep_{swept.index(along)}.png", [key for key in swept if key != along]
    metrics = list(dict.fromkeys(key.rpartition("/")[2] for key in keys))[:MAX_PANELS]
    numbers = pd.to_numeric(jobs[along], errors="coerce")
    jobs = jobs.assign(x=numbers if numbers.notna().all() else jobs[along]).sort_values("x")
    lines = jobs[others].agg(" ".join, axis=1) if others else pd.Series("", jobs.index)
    rows = (len(metrics) + 1) // 2
    with plot(path, 2, rows, (7.5, 2.6 * rows)) as panels:
        for axes, metric in zip(panels, metrics, strict=False):
            for key in (key for key in keys if key.rpartition("/")[2] == metric):
                for name, own in jobs.groupby(lines):
                    axes.plot(
                        own["x"], own[key], marker="o", label=f"{key.rpartition('/')[0]} {name}"
                    )
            axes.set(xlabel=along, title=term_cell(metric).text)
        panels[0].legend(fontsize=7)
        panels[-1].set_visible(len(metrics) % 2 == 0)
    return path
