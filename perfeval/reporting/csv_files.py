"""CSV that a spreadsheet opens safely."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from perfeval.core.spooling import steps
from perfeval.evaluation.attributes import as_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEED_QUOTES = frozenset(',"\r\n')
DECIMALS = 9
CELLS_PER_STEP = 4_000_000


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A text or name that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = [_quoted(str(name)) for name in table.columns]
    quoting = "needed" if NEED_QUOTES & set("".join(names)) else "none"
    with path.open("wb") as file:
        for step in steps(len(table), CELLS_PER_STEP // max(len(names), 1)):
            columns = [_cells(column) for _, column in table.iloc[step].items()]
            options = pyarrow.csv.WriteOptions(
                include_header=not step.start, quoting_header=quoting
            )
            pyarrow.csv.write_csv(pa.table(columns, names), file, options)


def write_csvs(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)


def _cells(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    kind = column.dtype
    if pd.api.types.is_float_dtype(kind):
        return pa.array(np.asarray(column.array, float).round(DECIMALS), from_pandas=True)
    if pd.api.types.is_numeric_dtype(kind):
        return pa.array(column.values)
    is_named = isinstance(kind, pd.CategoricalDtype) and kind.categories.dtype == "str"
    if not is_named and not isinstance(kind, pd.StringDtype):
        return pa.array(column.map(_as_cell, na_action="ignore"))
    texts = pa.array(as_text(column))
    is_formula = pc.is_in(pc.utf8_slice_codeunits(texts, 0, 1), pa.array(FORMULA_STARTS))
    if pc.any(is_formula).as_py():
        return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
    return texts


def _as_cell(value: object) -> object:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return msgspec.json.encode(value, enc_hook=lambda array: array.tolist()).decode()
    return _quoted(value) if isinstance(value, str) else value


def _quoted(text: str) -> str:
    # ">=60m" and "<20m" are safe as they are.
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
