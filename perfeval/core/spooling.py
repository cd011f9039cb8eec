"""Tables of any length. A long one lies in scratch files, and is read like any other DataFrame.

It costs memory only where it is copied, so long tables are worked on in steps.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.scratch import mapped_bytes, naming_the_folder
from perfeval.core.spooled_columns import SpooledTable

HELD_MB = 64
LONG_RUN_TABLES = 8
ROWS_PER_STEP, MIN_STEP_ROWS = 200_000, 500


def held_bytes() -> float:
    """The most that one table takes in memory."""
    given = os.environ.get("PERFEVAL_HELD_MB") or str(HELD_MB)
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return 1e6 * float(given)
    raise InputError(f"PERFEVAL_HELD_MB={given} is no number of megabytes. Give one, such as 16.")


def _most_held_bytes() -> float:
    """A long run has dozens of middling tables besides its long ones, and they add up."""
    is_long_run = mapped_bytes() > LONG_RUN_TABLES * held_bytes()
    return held_bytes() / LONG_RUN_TABLES if is_long_run else held_bytes()


def table_bytes(table: pd.DataFrame) -> int:
    return sum(column.array.nbytes for _, column in table.items())


class Stack:
    """Tables with the same columns, one below the other."""

    def __init__(self) -> None:
        self._held: list[pd.DataFrame] = []
        self._bytes = 0
        self._spooled: SpooledTable | None = None

    def add(self, part: pd.DataFrame) -> None:
        self._held.append(part)
        if self._spooled is None:
            self._bytes += table_bytes(part)
            if self._bytes > _most_held_bytes():
                self._spooled = SpooledTable(self._held[0])
        with naming_the_folder():
            while self._spooled and self._held:
                self._spooled.add(self._held.pop(0))

    def table(self) -> pd.DataFrame:
        """Once, after the last part."""
        if self._spooled:
            with naming_the_folder():
                return self._spooled.table()
        parts, self._held = self._held, []
        if len(parts) == 1:
            return parts[0].reset_index(drop=True)
        return pd.concat(parts, ignore_index=True)


def stacked(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """As `pd.concat(parts, ignore_index=True)`."""
    stack = Stack()
    for part in parts:
        stack.add(part)
    return stack.table()


def set_aside(values: np.ndarray) -> np.ndarray:
    """The same numbers, for keeping. Many of them go into a scratch file, and are read-only."""
    if values.nbytes <= _most_held_bytes():
        return values
    return stacked([pd.DataFrame({"values": values}, copy=False)])["values"].to_numpy()


def indexed_by(table: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
    return table.set_axis(pd.Index(set_aside(numbers), copy=False))


def with_numbers(table: pd.DataFrame, name: str, numbers: np.ndarray) -> pd.DataFrame:
    """`assign` would copy them into memory."""
    return table.assign(**{name: pd.Series(set_aside(numbers), table.index, copy=False)})


def step_rows() -> int:
    """Fewer where less may be held."""
    return int(
        np.clip(ROWS_PER_STEP * held_bytes() / (1e6 * HELD_MB), MIN_STEP_ROWS, ROWS_PER_STEP)
    )


def steps(count: int, rows_per_step: int | None = None) -> Iterator[slice]:
    """At least one, so that what is made of no rows has its columns."""
    rows_per_step = rows_per_step or step_rows()
    for start in range(0, count or 1, rows_per_step):
        yield slice(start, min(start + rows_per_step, count))


def parts_of(table: pd.DataFrame, rows_per_step: int | None = None) -> Iterator[pd.DataFrame]:
    return (table.iloc[step] for step in steps(len(table), rows_per_step))


def in_steps(table: pd.DataFrame, function: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """What the function makes of each run of rows, newly numbered."""
    return stacked(map(function, parts_of(table)))


def gathered(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Newly numbered. NumPy's `take` is quicker than pandas', and releases the GIL."""
    columns = {
        name: (column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array).take(rows)
        for name, column in table.items()
    }
    return pd.DataFrame(columns, copy=False)


def taken(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """By a mask or by their places, newly numbered. Of a long table, rising places are quickest."""
    if rows.dtype == bool:
        return stacked(table.iloc[step][rows[step]] for step in steps(len(table)))
    return stacked(gathered(table, rows[step]) for step in steps(len(rows)))


def counted(numbers: "pd.Series[int] | np.ndarray", count: int) -> np.ndarray:
    """How often each of 0 to `count` - 1 occurs. -1 is not counted."""
    numbers, counts = np.asarray(numbers), np.zeros(count + 1, np.int64)
    for step in steps(len(numbers), max(step_rows(), count)):
        counts += np.bincount(numbers[step].astype(np.int64) + 1, minlength=count + 1)
    return counts[1:]


def tallied(texts: "pd.Series[str]", chosen: np.ndarray | None = None) -> dict[str, int]:
    """How often each occurs in the chosen rows, by name. Nulls are not counted."""
    counts: Counter[str] = Counter()
    for step in steps(len(texts)):
        rows = texts.iloc[step].notna().to_numpy() & (True if chosen is None else chosen[step])
        if rows.any():
            part = texts.iloc[step][rows].value_counts()
            counts.update(dict(zip(part.index.tolist(), part.tolist(), strict=True)))
    return dict(sorted(counts.items()))
