"""The parent run of a sweep: its jobs' headline figures against the swept values."""

import re
from pathlib import Path

import pandas as pd

from perfeval.core.settings.outputs import MINIMIZE
from perfeval.evaluation.registry import benchmark_headlines, space_of
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.page import Block, Cell, Page, Picture, Table
from perfeval.reporting.plotting import plot
from perfeval.reporting.sweep_choice import Choice, axis_of, plot_objective
from perfeval.reporting.terms import Terms

MAX_PANELS, MAX_RANKED = 6, 5


def write_sweep(
    jobs: pd.DataFrame,
    swept: list[str],
    keys: list[str],
    out: Path,
    run_id: str,
    choice: Choice | None = None,
    is_search: bool = False,
) -> None:
    """`jobs` has a row per job: job, run_id, status, error, the swept keys and the metric keys."""
    write_csv(out / "sweep.csv", jobs)
    jobs = jobs.assign(**{key: jobs[key].map(shortened) for key in swept})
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
        _plot(finished, swept, along, titles, out, is_search)
        for along in swept
        if len(finished) and keys
    ]
    failed = jobs[jobs["status"] != "FINISHED"].astype(dict.fromkeys(swept, "str"))
    sections: dict[str, list[Block]] = {
        "Best job": _best_job(finished, swept, choice, is_search, out) if choice else [],
        "Jobs": blocks,
        "Plots": [[Picture(path) for path in paths]] if paths else [],
        "Failed jobs": [Terms().table(failed, [*swept, "error"])] if len(failed) else [],
    }
    banner = f"{len(failed)} of {len(jobs)} jobs failed." if len(failed) else ""
    title = f"{'Search' if is_search else 'Sweep'} over {', '.join(swept) or 'one job'}"
    repeated = choice.repeated_trials if choice else 0
    facts = {"Jobs": len(jobs), "Trials that repeated a job": repeated, "Run": run_id}
    Page(title, facts, sections, banner=banner).write(out / "report.html")


def shortened(value: str) -> str:
    """A search draws numbers of 17 digits. sweep.csv has them whole."""
    return f"{float(value):.5g}" if re.fullmatch(r"-?\d+\.\d{10,}(e-\d+)?", value) else value


def _best_job(
    jobs: pd.DataFrame, swept: list[str], choice: Choice, is_search: bool, out: Path
) -> list[Block]:
    if not (choice.best and swept):
        return [*choice.sentences]
    ranked = jobs.dropna(subset=choice.objective).sort_values(
        choice.objective, ascending=choice.direction == MINIMIZE, kind="stable"
    )
    rows = [
        [
            Cell(str(job["job"]), number=job["job"], mark="number"),
            *(Cell(job[key]) for key in swept),
            Cell(f"{job[choice.objective]:.6g}", number=job[choice.objective], mark="number"),
            Cell(job["run_id"]),
        ]
        for job in ranked.head(MAX_RANKED).to_dict("records")
    ]
    header = [Cell(text) for text in ("Job", *swept, choice.objective, "Run")]
    table = Table(header, rows, f"The best {len(rows)} of {len(ranked)} jobs with a figure")
    return [
        *choice.sentences,
        table,
        [Picture(plot_objective(jobs, swept, choice, is_search, out))],
    ]


def _view(key: str) -> str:
    return key.partition("/")[0] if "/" in key else ""


def _name(key: str) -> str:
    """By which the registry knows it."""
    return key if key in benchmark_headlines() else key.rpartition("/")[2]


def _plot(
    jobs: pd.DataFrame,
    swept: list[str],
    along: str,
    titles: dict[str, str],
    out: Path,
    is_search: bool,
) -> Path:
    """A panel per title, and a line per view and value of the other swept keys.

    A search seldom repeats those values, so it gets dots, and no lines, if there are any.
    """
    path, others = out / f"sweep_{swept.index(along)}.png", [key for key in swept if key != along]
    others, style = ([], {"linestyle": ""}) if is_search and others else (others, {})
    shown = list(dict.fromkeys(titles.values()))[:MAX_PANELS]
    jobs = jobs.assign(x=axis_of(jobs[along])).sort_values("x")
    lines = jobs[others].agg(" ".join, axis=1) if others else pd.Series("", jobs.index)
    rows = (len(shown) + 1) // 2
    with plot(path, 2, rows, (7.5, 2.6 * rows)) as panels:
        for axes, title in zip(panels, shown, strict=False):
            for key in (key for key in titles if titles[key] == title):
                for name, line in jobs.groupby(lines):
                    label = f"{_view(key)} {name}"
                    axes.plot(line["x"], line[key], marker="o", label=label, **style)
            axes.set(xlabel=along, title=title)
            axes.legend(fontsize=7)  # the views differ between panels
        panels[-1].set_visible(len(shown) % 2 == 0)
    return path
