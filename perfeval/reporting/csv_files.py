"""CSV that a spreadsheet opens safely."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DECIMALS = 9


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = pd.DataFrame(
        {name: _as_text(column) for name, column in table.reset_index(drop=True).items()},
        copy=False,
    )
    pyarrow.csv.write_csv(
        pa.Table.from_pandas(safe.round(DECIMALS), preserve_index=False),
        path,
        pyarrow.csv.WriteOptions(quoting_header="none"),
    )


def write_csvs(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)


def _as_text(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    if column.dtype == "str":
        return column.mask(column.str.startswith(FORMULA_STARTS), "'" + column)
    return column.map(_quoted, na_action="ignore")


def _quoted(cell: object) -> object:
    # ">=60m" and "<20m" are safe as they are.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
