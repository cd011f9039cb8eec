"""The tables of a view, as files."""

from pathlib import Path

import pandas as pd

from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.spooling import parts_of, step_rows
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.attributes import as_text
from perfeval.evaluation.objects import object_parts
from perfeval.io.parquet import write_parquet
from perfeval.reporting.csv_files import write_csvs
from perfeval.store.draws import write_draws
from perfeval.store.folder import write_json
from perfeval.store.matches import write_matches


def write_view_files(view: ViewAnalysis, folder: Path) -> None:
    outcomes, config = view.outcomes, view.outcomes.inputs.config
    assert isinstance(config, AnalyzeConfig), "only its runs are written"
    write_json(folder / "summary.json", view.summary)
    write_json(folder / "breakdowns.json", view.breakdowns)
    records = parts_of(view.records, step_rows() // 2)  # its rows are wide
    write_parquet(folder / "records.parquet", map(_with_text, records))
    write_parquet(folder / "objects.parquet", object_parts(outcomes))
    write_matches(folder, outcomes.matches)
    write_draws(folder, outcomes, view.measures, config.seed)
    write_csvs(folder, view.tables)


def _with_text(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{name: as_text(rows[name]) for name in rows.select_dtypes("category")})
