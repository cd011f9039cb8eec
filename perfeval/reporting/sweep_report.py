"""The parent run of a sweep: its best job, and all jobs' figures against the swept values."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from perfeval.core.settings.outputs import MINIMIZE
from perfeval.evaluation.checks import Check
from perfeval.evaluation.registry import benchmark_headlines, space_of
from perfeval.evaluation.spaces import Space
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.page import Block, Cell, Code, Page, Table, Tile
from perfeval.reporting.stored_checks import one_of_each_name
from perfeval.reporting.subset_names import key_name
from perfeval.reporting.sweep_axes import SweptAxis, shortened, without_common_folders
from perfeval.reporting.sweep_choice import Choice
from perfeval.reporting.sweep_plots import plot_figures, plot_objective, view_of
from perfeval.reporting.terms import Terms

MAX_RANKED, MAX_TILES = 5, 4
WHOLE_OF = {"map_shared": "map", "map50_shared": "map50_2d"}
JOB = Cell("Job")
SPACE_TITLES = {Space.IMAGE: "In the image", Space.GROUND: "In 3D"}


@dataclass(frozen=True)
class SweepResult:
    jobs: pd.DataFrame  # a row each: job, run_id, status, error, the swept keys, the metric keys
    swept: list[str]
    keys: list[str]  # of the metrics to show
    choice: Choice | None = None
    has_objective: bool = False  # else the choice goes by a headline figure
    is_search: bool = False
    best_metrics: dict[str, float] = field(default_factory=dict)  # all that the best job logged
    checks: dict[int, list[Check]] = field(default_factory=dict)  # by finished job


def write_sweep(sweep: SweepResult, out: Path, run_id: str) -> None:
    write_csv(out / "sweep.csv", sweep.jobs)
    swept, choice = sweep.swept, sweep.choice
    jobs = _in_order(
        sweep.jobs.assign(**{key: sweep.jobs[key].map(shortened) for key in swept}), swept
    )
    finished, failed = (jobs[(jobs["status"] == "FINISHED") == wanted] for wanted in (True, False))
    distinct = _without_repeats(sweep.keys, finished)
    moving = [key for key in distinct if finished[key].nunique() > 1] or distinct
    titles = {key: Terms().title(_name(key)).text for key in moving}
    plots = [
        plot_figures(finished, swept, along, titles, out, sweep.is_search)
        for along in swept
        if len(finished) and moving
    ]
    sections: dict[str, list[Block]] = {
        "Failed jobs": [_table(failed, sweep, "error", Cell("Why"))] if len(failed) else [],
        "Best job": list(_best_job(finished, sweep, out)),
        "Plots": [plots] if plots else [],
        "Figures": list(_figure_tables(finished, sweep)),
        "Runs": [
            "Each job is a run under this one in MLflow, with a report of its own. Its folder is"
            " job0, job1 and so on, beside this page.",
            _table(jobs, sweep, "run_id", Cell("Run")),
        ],
    }
    facts = {
        "Jobs": len(jobs),
        "Trials that repeated a job": choice.repeated_trials if choice else 0,
        "Objective": choice and sweep.has_objective and choice.objective,
        "Run": run_id,
    }
    Page(
        f"{'Search' if sweep.is_search else 'Sweep'} over {', '.join(swept) or 'one job'}",
        facts,
        sections,
        one_of_each_name({f"job {job}": checks for job, checks in sweep.checks.items()}),
        banner=f"{len(failed)} of {len(jobs)} jobs failed." if len(failed) else "",
        answer=_answer(jobs, sweep),
        tiles=list(_tiles(sweep, distinct)),
        tiles_note=_tiles_note(sweep),
        warnings=choice.caveats if choice else [],
        gists={"Runs": "Each job's run in MLflow."},
        unfolded=["Failed jobs", "Best job", "Plots", "Figures"],
    ).write(out / "report.html")


def _in_order(jobs: pd.DataFrame, swept: list[str]) -> pd.DataFrame:
    """A shell lists epoch_10 before epoch_2."""
    places = pd.DataFrame({key: SweptAxis.of(key, jobs[key]).places for key in swept}, jobs.index)
    return jobs.loc[places.sort_values(swept, kind="stable").index]


def _without_repeats(keys: list[str], jobs: pd.DataFrame) -> list[str]:
    """Where all classes are shared ones, their mAP is the whole one again."""
    wholes = {key: f"{view_of(key)}/{WHOLE_OF.get(_name(key))}" for key in keys}
    return [
        key
        for key, whole in wholes.items()
        if whole not in keys or not jobs[key].equals(jobs[whole])
    ]


def _name(key: str) -> str:
    """By which the registry knows it."""
    return key if key in benchmark_headlines() else key.rpartition("/")[2]


def _answer(jobs: pd.DataFrame, sweep: SweepResult) -> str:
    choice, count = sweep.choice, int((jobs["status"] == "FINISHED").sum())
    if not choice:
        same = " No headline figure that all have differs." if count > 1 and sweep.keys else ""
        return f"{count} of {len(jobs)} jobs finished.{same}"
    if not (best := choice.best):
        return choice.sentences[0]
    row = jobs["job"] == best.job
    words = ", ".join(
        f"{key}={without_common_folders(jobs[key])[row].item()}" for key in sweep.swept
    )
    return (
        f"Job {best.job}{f' ({words})' if words else ''} is the best of {count}: it has the"
        f" {choice.extreme} {key_name(choice.objective)},"
        f" {Terms().number(_name(choice.objective), best.figure)}."
    )


def _tiles_note(sweep: SweepResult) -> str:
    if not (sweep.choice and sweep.choice.best):
        return ""
    told = "Of the best job. Under a figure is its own interval, if it has one."
    return told if sweep.has_objective else f"{told} To go by another figure, give objective=."


def _tiles(sweep: SweepResult, keys: list[str]) -> Iterator[Tile]:
    if not (sweep.choice and sweep.choice.best):
        return
    logged, first = sweep.best_metrics, sweep.choice.objective
    beside = (key for key in keys if view_of(key) == view_of(first) and key in logged)
    for key in list(dict.fromkeys([first, *beside]))[:MAX_TILES]:
        view, _, rest = key.partition("/")
        low, high = (logged.get(f"{view}/interval/{rest}/{end}") for end in ("low", "high"))
        figure = Terms().figure(_name(key), logged[key], low, high)
        yield Tile(key_name(key), figure.text, figure.note, Terms().title(_name(key)).note)


def _job_cells(jobs: pd.DataFrame, sweep: SweepResult) -> list[list[Cell]]:
    """Each job's number and values. They sort as the plots' axes do."""
    best = sweep.choice and sweep.choice.best
    columns = [
        [
            Cell(str(job), "the best", mark="best", order=job)
            if best and job == best.job
            else Cell(str(job), order=job)
            for job in jobs["job"]
        ]
    ]
    for key in sweep.swept:
        values = sweep.jobs[key].map(shortened)
        texts, places = without_common_folders(values), SweptAxis.of(key, values).places
        columns.append([Cell(texts[row], order=places[row]) for row in jobs.index])
    return list(map(list, zip(*columns, strict=True)))


def _table(jobs: pd.DataFrame, sweep: SweepResult, column: str, title: Cell) -> Table:
    texts = jobs[column].fillna("")
    rows = [
        [*cells, Cell(text)] for cells, text in zip(_job_cells(jobs, sweep), texts, strict=True)
    ]
    return Table([JOB, *map(Cell, sweep.swept), title], rows)


def _figure_tables(jobs: pd.DataFrame, sweep: SweepResult) -> Iterator[Table]:
    for view in sorted(set(map(view_of, sweep.keys))):
        names = {key: _name(key) for key in sweep.keys if view_of(key) == view}
        space = space_of(names.values())
        figures = Terms(space).table(jobs[list(names)].rename(columns=names))
        rows = [[*a, *b] for a, b in zip(_job_cells(jobs, sweep), figures.rows, strict=True)]
        yield Table(
            [JOB, *map(Cell, sweep.swept), *figures.header], rows, _title(view, space, names)
        )


def _title(view: str, space: Space, keys: Collection[str]) -> str:
    if benchmark_headlines().keys() >= set(keys):
        return f"The benchmark {view}"
    if space is Space.TRACKS:
        return "The ceiling: the tracker on the labels' own boxes" if view else "The tracks"
    return f"{SPACE_TITLES[space]} ({view})" if view and space in SPACE_TITLES else view


def _best_job(jobs: pd.DataFrame, sweep: SweepResult, out: Path) -> Iterator[Block]:
    if not ((choice := sweep.choice) and choice.best and sweep.swept):
        return
    title = key_name(choice.objective)
    ranked = jobs.dropna(subset=choice.objective).sort_values("job")
    ranked = ranked.sort_values(
        choice.objective, ascending=choice.direction == MINIMIZE, kind="stable"
    )
    best = ranked.head(MAX_RANKED)
    table = _table(best, sweep, "run_id", Cell("Run"))
    figures = [
        Cell(f"{value:.6g}", number=value, mark="number") for value in best[choice.objective]
    ]
    rows = [[*row[:-1], cell, row[-1]] for row, cell in zip(table.rows, figures, strict=True)]
    header = [*table.header[:-1], Cell(title), table.header[-1]]
    caption = f"The best {len(rows)} of {len(ranked)} jobs with a figure"
    yield replace(table, header=header, rows=rows, title=caption)
    yield "To use its values:"
    yield Code(shlex.join(f"{key}={value}" for key, value in choice.best.values.items()))
    if sweep.has_objective:
        yield [plot_objective(jobs, sweep.swept, choice, title, sweep.is_search, out)]
