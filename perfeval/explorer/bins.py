"""The bars of a column's histogram. Each has a condition that holds for exactly its rows."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from perfeval.core.errors import InputError
from perfeval.core.geometry import Ints
from perfeval.evaluation.conditions import sql_name, sql_text

MOST_BINS = 10
TAIL_SHARE = 0.005  # so that a few outliers do not squeeze all others into one bar


@dataclass(frozen=True)
class Bins:
    name: str
    of_row: Ints  # 0 where it has no value
    values: Any  # from bin 1 on: each one's value, or its two limits
    are_ranges: bool
    is_ordered: bool  # else the fullest bars come first

    def __len__(self) -> int:
        return len(self.values) + 1

    def title(self, place: int) -> str:
        if place == 0:
            return "no value"
        value = self.values[place - 1]
        if not self.are_ranges:
            return literal(value) if self.is_ordered else str(value) or "empty"
        low, high = value
        if low is None or high is None:
            return f"under {high}" if low is None else f"{low} or more"
        return f"{low} to {high}"

    def condition(self, place: int) -> str:
        name = sql_name(self.name)
        if place == 0:
            return f"{name} IS NULL"
        value = self.values[place - 1]
        if not self.are_ranges:
            return f"{name} = {literal(value)}"
        limits = zip((">=", "<"), value, strict=True)
        return " AND ".join(f"{name} {test} {end}" for test, end in limits if end is not None)


def bins_of(column: pd.Series) -> Bins:
    name, is_number = str(column.name), is_numeric_dtype(column)
    if is_number and not is_bool_dtype(column) and column.nunique() > MOST_BINS:
        numbers = column.to_numpy(float, na_value=np.nan)
        edges = _edges(numbers, column.dtype.kind in "iu")
        # In the column's own precision, as DuckDB compares.
        limits = np.array(edges, np.float32 if str(column.dtype).lower() == "float32" else float)
        of_row = np.where(np.isnan(numbers), 0, np.searchsorted(limits, numbers, "right") + 1)
        return Bins(name, of_row.astype(np.int32), list(pairwise([None, *edges, None])), True, True)
    try:
        codes, values = pd.factorize(column, sort=True)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"chart: {name} holds no plain values. Choose another column.") from error
    return Bins(name, codes.astype(np.int32) + 1, values, False, is_number)


def _edges(numbers: np.ndarray, are_whole: bool) -> list[str]:
    """Round values, as text, so that a bar and its condition mean the same number."""
    finite = numbers[np.isfinite(numbers)]
    low, high = np.quantile(finite, [TAIL_SHARE, 1 - TAIL_SHARE])
    if low == high:
        low, high = finite.min(), finite.max()
    ticks = MaxNLocator(MOST_BINS, steps=[1, 2, 5, 10], integer=are_whole).tick_values(low, high)
    decimals = max(0, -Decimal(f"{ticks[1] - ticks[0]:.0e}").adjusted())
    return list(dict.fromkeys(f"{tick:z.{decimals}f}" for tick in ticks))


def literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, float | np.floating) and np.isfinite(value):
        text = str(value).removesuffix(".0")
        # DuckDB reads a long number as a decimal, which can round to a neighbouring float.
        return text if len(text) < 8 else f"'{text}'"
    return sql_text(str(value))
