"""Columns of a user's table in the types that they stand for, from text or from Parquet."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from perfeval.core.errors import InputError
from perfeval.core.tables import TAG_SEPARATOR, Schema
from perfeval.io.textfiles import refuse_first

BLANK_CELLS = ["", "nan", "na", "n/a", "#n/a", "null", "none", "-"]
FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "1,0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "0,0"], False),
}


def column_name(header: object) -> str:
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


def from_arrow(column: pd.Series, has_nulls: bool = False) -> pd.Series:
    """A Parquet column as text, numbers, flags or times. A list becomes its items, as tags.

    `has_nulls` is for a part of a column whose nulls may lie in another part.
    """
    values = pa.array(column)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kind, types = values.type, pa.types
    read: Any
    if types.is_boolean(kind) or types.is_integer(kind):
        # With a null, NumPy's type would be a float, in which two long ids become one.
        whole = pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
        nullable = pd.BooleanDtype() if types.is_boolean(kind) else whole
        dtype = nullable if has_nulls or values.null_count else None
        read = values.to_pandas(types_mapper=lambda _: dtype)
    elif types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind):
        read = values.cast(pa.float64()).to_pandas()
    elif types.is_duration(kind):
        read = values.to_pandas().dt.total_seconds()
    elif types.is_timestamp(kind):
        read = values.to_pandas()
    else:
        read = _as_text(values)
    return read.set_axis(column.index).rename(column.name)


def _as_text(values: pa.Array) -> pd.Series:
    try:
        if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
            values = pc.binary_join(values.cast(pa.list_(pa.string())), TAG_SEPARATOR)
        return values.cast(pa.large_string()).to_pandas().astype("str")
    except pa.ArrowException:  # a record, or bytes that are no text
        cells = [None if cell is None else str(cell) for cell in values.to_pylist()]
        return pd.Series(cells, dtype="str")


def in_schema_types(
    table: pd.DataFrame, schema: Schema, source: object
) -> tuple[pd.DataFrame, bool]:
    """Also whether its numbers have decimal commas."""
    typed: dict[str, Any] = {}
    spelled = {}
    for name in table.columns:
        column, kind = table[name], schema[name]
        if kind in ("bool", "boolean"):
            flags = _flags(column, source)
            typed[name] = flags if kind == "boolean" else flags.fillna(False).astype(bool)
        elif kind == "str":
            text = column.astype("str").str.strip()
            typed[name] = text.mask(is_empty) if (is_empty := text == "").any() else text
        elif is_numeric_dtype(column):
            typed[name] = column.astype("float64")
        elif name == "time_s" and is_datetime64_any_dtype(column):
            typed[name] = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
        else:
            text = column.astype("str").str.strip()
            spelled[name] = text.mask(text.str.lower().isin(BLANK_CELLS))
    decimal_comma = _has_decimal_commas(list(spelled.values()))
    typed |= {name: _numbers(text, decimal_comma, source) for name, text in spelled.items()}
    in_order = {name: typed[name] for name in table.columns}
    return pd.DataFrame(in_order, table.index, copy=False), decimal_comma


def _flags(column: pd.Series, source: object) -> pd.Series:
    if is_bool_dtype(column):
        return column.astype("boolean")
    words = column.astype("str").str.strip().str.lower().fillna("")
    flags = words.map(FLAG_WORDS)
    wrong = flags.isna() & ~words.isin(BLANK_CELLS)
    refuse_first(wrong, source, f"{column.name} must be true or false")
    return flags.astype("boolean")


def inferred(cells: "pd.Series[str]", decimal_comma: bool, source: object) -> pd.Series:
    """Text in the type that all of its values fit."""
    text = cells.str.strip()
    words = text.str.lower()
    given = ~words.isin(BLANK_CELLS) & words.notna()
    if given.any() and words[given].isin(["true", "false"]).all():
        return (words == "true").astype("boolean").where(given)
    # Leading zeros and long runs of digits make a name, such as 007, and not a number.
    is_number = not words.str.fullmatch(r"0\d+|\d{16,}").any()
    if given.any() and is_number:
        spelled = text.where(given)
        # The rest of the file tells whether 1,500 is one and a half.
        decimal_comma = decimal_comma or _has_decimal_commas([spelled])
        with suppress(InputError, ValueError):
            return _numbers(spelled, decimal_comma and not _has_points([spelled]), source)
    return text.where(text != "")


def _has_points(columns: "list[pd.Series[str]]") -> bool:
    return any(text.str.contains(".", regex=False).any() for text in columns)


def _has_decimal_commas(columns: "list[pd.Series[str]]") -> bool:
    """A comma is a decimal one only if no number has a point, and it cannot group thousands."""
    with_comma = (text[text.str.contains(",", regex=False)] for text in columns)
    if all(text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+").all() for text in with_comma):
        return False
    return not _has_points(columns)


def _numbers(text: "pd.Series[str]", decimal_comma: bool, source: object) -> pd.Series:
    plain = text.str.replace("\N{MINUS SIGN}", "-")
    if decimal_comma:
        plain = plain.str.replace(",", ".")
    try:
        numbers: Any = plain.astype(np.float64)
    except ValueError:
        wrong = pd.to_numeric(plain, errors="coerce").isna() & plain.notna()
        problem = f"{text.name} is '{text[wrong].iloc[0]}'. Write a plain number, such as 1234.5"
        refuse_first(wrong, source, problem)
        raise
    return numbers
