"""The summary and the tables of an output folder, as they were written, in any format."""

import io
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from perfeval.core.errors import InputError, first_line, listing
from perfeval.io.textfiles import decode_json, read_parquet, read_text
from perfeval.store.folder import FORMAT_VERSION, read_summary

QUOTED = re.compile(r'"[^"]*"(?:"[^"]*")*')
GUARDED = r"^'([=+\-@\t\r])"  # the apostrophe that keeps a spreadsheet from running a text


@dataclass(frozen=True)
class StoredResults:
    fetch: Callable[[str], Path]  # the place of a file or folder of the run, if it has that
    summary: dict[str, Any]

    @classmethod
    def of(cls, fetch: Callable[[str], Path], name: str) -> "StoredResults":
        if not (path := fetch("summary.json")).is_file():
            raise InputError(
                f"{name} has no summary.json. Name the id or the output folder of a finished run."
            )
        summary = read_summary(path.parent)
        if "model" not in summary or not summary.keys() & {"rois", "tracker"}:
            raise InputError(
                f"{name} is from `{summary.get('command')}`, which scores no one model. Name a run"
                " of analyze, baseline, train or track."
            )
        return cls(fetch, summary)

    def table(self, name: str, view: str) -> pd.DataFrame:
        """A run of `track` has no views, and its tables lie at the top."""
        folder = self.fetch(view if "rois" in self.summary else "")
        paths = {path.stem: path for path in [*folder.glob("*.csv"), *folder.glob("*.parquet")]}
        if name not in paths:
            is_old = self.summary.get("format_version", 1) < FORMAT_VERSION
            again = " For today's tables, score its predictions.parquet again." if is_old else ""
            names = listing(sorted(paths), 30)
            raise InputError(f"The run stored no table {name}. Choose from {names}.{again}")
        return read_stored_table(paths[name])

    def logged_figures(self) -> dict[str, float]:
        """By their MLflow keys. Empty for a folder that no command wrote."""
        path = self.fetch("run.json")
        return decode_json(read_text(path), _Logged, path).metrics if path.is_file() else {}

    def copy_to(self, out: Path) -> None:
        folder = self.fetch("")
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"out={out} is inside the run's own folder. Name another.")
        shutil.copytree(folder, out, dirs_exist_ok=True)


class _Logged(msgspec.Struct):
    metrics: dict[str, float] = {}


def views_in(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each view's part of a summary, those in metres first."""
    others = {
        name: part for name, part in summary.items() if isinstance(part, dict) and "overall" in part
    }
    return others | summary.get("rois", {})


def read_stored_table(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return read_parquet(path)
    header, _, body = read_text(path).partition("\n")
    if not header:
        return pd.DataFrame()
    try:
        # Only its quotes tell that 000007 is a name, and Arrow does not look at them.
        guessed = _read_csv(f"{header}\n{QUOTED.sub('text', body)}", {}).schema
        types = {entry.name: entry.type for entry in guessed if not pa.types.is_null(entry.type)}
        table = _read_csv(f"{header}\n{body}", dict.fromkeys(guessed.names, pa.float64()) | types)
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is damaged: {first_line(error)} Restore it.") from error
    rows: pd.DataFrame = table.to_pandas()
    texts = {
        name: rows[name].str.replace(GUARDED, r"\1", regex=True)
        for name in rows.columns
        if rows[name].dtype == "str"
    }
    return rows.assign(**texts)


def _read_csv(text: str, types: dict[str, pa.DataType]) -> pa.Table:
    return pyarrow.csv.read_csv(
        io.BytesIO(text.encode()),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=types, strings_can_be_null=True, quoted_strings_can_be_null=False
        ),
    )
