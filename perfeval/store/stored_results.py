"""The summary and the tables of an output folder, as they were written, in any format."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from perfeval.core.errors import InputError, first_line
from perfeval.io.textfiles import read_parquet, read_text
from perfeval.store.folder import read_summary

QUOTED = re.compile(r'"[^"]*"(?:"[^"]*")*')
GUARDED = r"^'([=+\-@\t\r])"  # the apostrophe that keeps a spreadsheet from running a text


@dataclass(frozen=True)
class StoredResults:
    folder: Path
    summary: dict[str, Any]

    @classmethod
    def of(cls, folder: Path) -> "StoredResults":
        summary = read_summary(folder)
        if "model" not in summary or "checks" not in summary or not (folder / "inputs").is_dir():
            raise InputError(
                f"{folder} is from `{summary.get('command')}`, which scores no model. Name a run"
                " of analyze, baseline, train or track."
            )
        return cls(folder, summary)

    def tables(self, view: str) -> dict[str, Path]:
        """By name. A run of `track` has no views, and its tables lie at the top."""
        folder = self.folder / view if "rois" in self.summary else self.folder
        paths = [*folder.glob("*.parquet"), *folder.glob("*.csv")]
        return {path.stem: path for path in sorted(paths)}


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
        str(name): column.str.replace(GUARDED, r"\1", regex=True)
        for name, column in rows.select_dtypes("str").items()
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
