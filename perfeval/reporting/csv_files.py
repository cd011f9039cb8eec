"""CSV that a spreadsheet opens safely."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEED_QUOTES = frozenset(',"\r\n')
DECIMALS = 9


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A text or name that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = pd.DataFrame(
        {name: _as_text(column) for name, column in table.reset_index(drop=True).items()},
        copy=False,
    )
    names = [_quoted(str(name)) for name in safe.columns]
    quoting = "needed" if NEED_QUOTES & set("".join(names)) else "none"
    pyarrow.csv.write_csv(
        pa.Table.from_pandas(safe.round(DECIMALS), preserve_index=False).rename_columns(names),
        path,
        pyarrow.csv.WriteOptions(quoting_header=quoting),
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
    return column.map(_as_cell, na_action="ignore")


def _as_cell(value: object) -> object:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return msgspec.json.encode(value, enc_hook=lambda array: array.tolist()).decode()
    return _quoted(value) if isinstance(value, str) else value


def _quoted(text: str) -> str:
    # ">=60m" and "<20m" are safe as they are.
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
