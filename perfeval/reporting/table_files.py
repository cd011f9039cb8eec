"""The tables of an analysis, as files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from perfeval.core.progress import tracked
from perfeval.core.spooling import parts_of, step_rows
from perfeval.core.threads import thread_pool
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.attributes import as_text
from perfeval.evaluation.objects import object_parts
from perfeval.io.parquet import write_parquet
from perfeval.pipeline.analysis import Analysis, threads_for
from perfeval.reporting.benchmark_report import write_benchmarks
from perfeval.reporting.csv_files import write_csvs
from perfeval.store.draws import write_draws
from perfeval.store.folder import write_json
from perfeval.store.matches import write_matches
from perfeval.store.scored_run import store_inputs

Job = Callable[[], None]


def write_tables(analysis: Analysis, out: Path) -> None:
    jobs: list[Job] = [
        partial(store_inputs, out, analysis.inputs),
        partial(write_benchmarks, analysis.benchmarks, out),
    ]
    for name, view in analysis.views.items():
        jobs += _of_view(view, out / name)
    of_draws = [
        partial(write_draws, out / name, view.outcomes, view.measures, analysis.inputs.config.seed)
        for name, view in analysis.views.items()
    ]
    with thread_pool(threads_for(analysis.inputs)) as pool:
        for stage in (jobs, of_draws):
            for job in tracked([pool.submit(job) for job in stage], "writing tables"):
                job.result()


def _of_view(view: ViewAnalysis, folder: Path) -> list[Job]:
    outcomes, records = view.outcomes, parts_of(view.records, step_rows() // 2)  # rows are wide
    return [
        partial(write_json, folder / "summary.json", view.summary),
        partial(write_json, folder / "breakdowns.json", view.breakdowns),
        partial(write_csvs, folder, view.tables),
        partial(write_parquet, folder / "objects.parquet", object_parts(outcomes)),
        partial(write_matches, folder, outcomes.matches),
        partial(write_parquet, folder / "records.parquet", map(_with_text, records)),
    ]


def _with_text(rows: pd.DataFrame) -> pd.DataFrame:
    names = rows.select_dtypes("category").columns
    return rows.assign(**{name: as_text(rows[name]) for name in names})
