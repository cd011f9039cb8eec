"""A user's DataFrame, read as its Parquet file would be. It is neither changed nor kept."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_float_dtype

from perfeval.core.tables import Schema
from perfeval.io.cells import column_name, from_arrow

MAX_EXACT_FLOAT = 2.0**53


@dataclass(frozen=True, eq=False)
class GivenTable:
    rows: pd.DataFrame
    name: str  # in messages, such as "the DataFrame labels"

    def __str__(self) -> str:
        return self.name


TableSource = Path | GivenTable


def read_dataframe(given: pd.DataFrame, schema: Schema, known: Collection[str]) -> pd.DataFrame:
    """Indexed by what a message calls each row. An index with a `known` name is also a column."""
    named = [(column_name(header), column) for header, column in given.items()]
    headers = {name for name, _ in named}
    for level, header in enumerate(given.index.names):
        if (name := column_name(header)) in known and name not in headers:
            named.append((name, pd.Series(given.index.get_level_values(level))))
    columns = {
        place: _typed(column.reset_index(drop=True), name, schema.get(name))
        for place, (name, column) in enumerate(named)
    }
    table = pd.DataFrame(columns, pd.RangeIndex(len(given)), copy=True)
    table.columns = pd.Index([name for name, _ in named], dtype="str")
    return table.set_axis(_row_names(given.index))


def _row_names(index: pd.Index) -> pd.Index:
    """The index's own labels. Where they repeat, as after `concat`, the position tells which."""
    if isinstance(index.dtype, np.dtype) and index.dtype.kind == "i":
        if index.is_unique:
            return index.rename("row")
        names = _as_text(index.to_numpy())
    else:
        names = pd.Index([str(label) for label in index], dtype="str")
    if not names.is_unique:
        names = names + " (at position " + _as_text(np.arange(len(index))) + ")"
    return names.rename("row")


def _as_text(numbers: np.ndarray) -> pd.Index:
    return pd.Index(pd.array(pa.array(numbers).cast(pa.large_string()), "str"))


def _typed(column: pd.Series, name: str, kind: str | None) -> pd.Series:
    values = _as_arrow(column)
    if name == "confidence" and values.type == pa.float32():
        # Widened bit by bit, a score of 0.7 would lie below conf=0.7.
        values = values.cast(pa.string()).cast(pa.float64())
    read = from_arrow(pd.Series(pd.arrays.ArrowExtensionArray(values)))
    if kind == "str" and is_float_dtype(read):
        # One missing value makes floats of whole ids, and 7.0 is not the name 7.
        numbers = read.dropna()
        if ((numbers % 1 == 0) & (numbers.abs() < MAX_EXACT_FLOAT)).all():
            return read.astype("Int64")
    return read


def _as_arrow(column: pd.Series) -> pa.Array:
    """What Arrow has no plain type for, such as paths, intervals or mixed cells, becomes text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    with suppress(pa.ArrowException, OverflowError):
        values = pa.array(column, from_pandas=True)
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if not isinstance(values.type, pa.BaseExtensionType):
            return values
    cells = [_plain(cell) for cell in column]
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(cells, from_pandas=True)
    texts = [None if pd.isna(cell) is True else str(cell) for cell in cells]
    return pa.array(texts, pa.large_string())


def _plain(cell: Any) -> Any:
    """A tensor or an array that holds one number is that number."""
    return cell.item() if getattr(cell, "ndim", None) == 0 and hasattr(cell, "item") else cell
