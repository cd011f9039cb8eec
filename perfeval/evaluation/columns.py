"""A table's columns as arrays. Hundreds of subsets read them, and pandas is slow at that."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import set_aside, steps
from perfeval.core.tables import floats


class Columns(dict[str, np.ndarray]):
    """Each is converted once. Nothing that it gives may be written to."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self._masks: dict[tuple[str, str | None], Mask] = {}

    def __missing__(self, name: str) -> np.ndarray:
        column = self.table[name]
        is_plain = isinstance(column.dtype, np.dtype)
        self[name] = column.to_numpy() if is_plain else set_aside(floats(self.table, name))
        return self[name]

    def equal(self, name: str, value: str) -> Mask:
        if (name, value) not in self._masks:
            self._masks[name, value] = (self.table[name] == value).to_numpy()
        return self._masks[name, value]

    def unknown(self, name: str) -> Mask:
        if (name, None) not in self._masks:
            self._masks[name, None] = self.table[name].isna().to_numpy()
        return self._masks[name, None]


def read_only(values: np.ndarray) -> np.ndarray:
    """numba compiles a kernel anew for each mix of writable and read-only arrays."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def gathered(values: np.ndarray, rows: Ints) -> np.ndarray:
    """`values[rows]`, without a wider copy of narrow `rows`."""
    taken = np.empty(len(rows), values.dtype)
    for step in steps(len(rows)):
        taken[step] = values.take(rows[step])
    return taken
