"""The tables of a view, as files."""

from pathlib import Path

from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.io.parquet import write_parquet
from perfeval.reporting.csv_files import write_csvs
from perfeval.store.folder import write_json
from perfeval.store.matches import write_matches


def write_view_files(view: ViewAnalysis, folder: Path) -> None:
    write_json(folder / "summary.json", view.summary)
    write_json(folder / "breakdowns.json", view.breakdowns)
    records = view.records.astype(dict.fromkeys(view.records.select_dtypes("category"), "str"))
    write_parquet(folder / "records.parquet", records)
    write_parquet(folder / "objects.parquet", view.objects())
    write_matches(folder, view.outcomes.matches)
    write_csvs(folder, view.tables)
