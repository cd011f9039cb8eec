"""One table of objects. DuckDB evaluates conditions on its Parquet, and can reach no other file.

Each column is binned and ordered once, so that a filter costs DuckDB's test and some counting.
"""

import glob
import re
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from perfeval.core.errors import InputError, first_line, listing
from perfeval.core.geometry import Ints, Mask
from perfeval.core.tables import floats
from perfeval.evaluation.conditions import SEALED, Condition
from perfeval.explorer.bins import Bins, bins_of, literal

OUTCOMES = ("found", "missed", "false", "ignored")
FOUND, MISSED, FALSE, IGNORED = range(len(OUTCOMES))
KEPT = 32  # of each kind of result that is worked out for the whole table


class Table:
    def __init__(
        self,
        path: Path,
        rows: pd.DataFrame,
        added: Path | None = None,
        is_worse: Mask | None = None,
    ) -> None:
        """`rows` is what the files hold. Of two runs, `added` has the columns that tell of both."""
        self.rows, self._is_worse = rows, is_worse
        self.columns = [str(name) for name in self.rows.columns]
        self._database, self._lock = _sealed_on([path, added] if added else [path]), Lock()
        self.holds = lru_cache(KEPT)(self._holds)
        self.bins = lru_cache(KEPT)(self._bins)
        self.order = lru_cache(KEPT // 4)(self._order)
        self.is_lacked_by_false = lru_cache(KEPT)(self._is_lacked_by_false)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def outcome(self) -> Ints:
        """Each row's place in `OUTCOMES`."""
        return pd.Index(OUTCOMES).get_indexer(pd.Index(self.rows["outcome"])).astype(np.int8)

    @cached_property
    def filled_columns(self) -> list[str]:
        return [name for name in self.columns if self.rows[name].notna().any()]

    def column(self, name: str, key: str) -> pd.Series:
        if name not in self.columns:
            raise InputError(
                f"{key}: there is no column {name}. The columns are {listing(self.columns, 200)}."
            )
        return self.rows[name]

    def _holds(self, key: str, text: str) -> tuple[Mask, list[str]]:
        """The rows that fit a condition, and the columns that it reads."""
        condition = Condition.parsed(key, text, self.columns)
        try:
            with self._lock:
                result = self._database.sql(f"SELECT ({text}\n) FROM objects")
                holds = result.to_arrow_table().column(0)
        except duckdb.Error as error:
            raise InputError(f"{key}: {first_line(error)} Correct the condition.") from error
        if holds.type != pa.bool_() or len(holds) != len(self):
            raise InputError(
                f"{key}: {text} is not true or false of each object. Write a test, such as z < 20."
            )
        return holds.fill_null(False).to_numpy(), condition.columns

    def _bins(self, name: str) -> Bins:
        return bins_of(self.column(name, "chart"))

    def _is_lacked_by_false(self, name: str) -> bool:
        """Whether a filter on it keeps out false detections just for being no labels."""
        known, is_false = self.rows[name].notna().to_numpy(), self.outcome == FALSE
        is_lacked = name == "track_id" or not known[is_false].any()
        return bool(is_false.any() and known.any() and is_lacked)

    def _order(self, name: str, descending: bool) -> Ints:
        """Rows without a value come last."""
        if name:
            column = self.column(name, "sort").reset_index(drop=True)
            try:
                return column.sort_values(ascending=not descending, kind="stable").index.to_numpy()
            except (TypeError, ValueError, pa.ArrowException) as error:
                raise InputError(f"sort: {name} has no order. Choose another column.") from error
        return self._errors_first()

    def _errors_first(self) -> Ints:
        """Those that only b makes lead. Then the tallest, one of each track before its second."""
        rank = np.array([2, 1, 1, 3])[self.outcome]
        if self._is_worse is not None:
            rank[self._is_worse] = 0
        order = np.argsort(floats(self.rows, "y1") - floats(self.rows, "y2"), kind="stable")
        track, scene = (self.bins(name).of_row[order] for name in ("track_id", "scene"))
        tracked, repeat = track > 0, np.zeros(len(order), np.int64)
        keys = [of_row[tracked] for of_row in (rank[order], track, scene)]
        repeat[tracked] = pd.Series(keys[0]).groupby(keys, sort=False).cumcount()
        return order[np.lexsort((repeat, rank[order]))]

    def key(self, row: int) -> str:
        """What names an object at any confidence: its frame, and its label or detection there."""
        kind = "d" if self.outcome[row] == FALSE else "l"
        return f"{self.frames[row]}-{kind}{self._places[kind][row]}"

    def row_of(self, key: str) -> int | None:
        if not (found := re.fullmatch(r"([0-9]{1,12})-.*", key)):
            return None
        return next(
            (row for row in self.of_frame(int(found[1])).index if self.key(row) == key), None
        )

    def of_frame(self, frame: int) -> pd.DataFrame:
        start, end = np.searchsorted(self.frames, [frame, frame + 1])
        return self.rows.iloc[start:end]

    @cached_property
    def _places(self) -> dict[str, Any]:
        return {"l": self.rows["gt_index"].array, "d": self.rows["pred_index"].array}

    @cached_property
    def frames(self) -> Ints:
        return self.rows["sample_index"].to_numpy(np.int64)


def _sealed_on(paths: list[Path]) -> duckdb.DuckDBPyConnection:
    """A connection whose view `objects` is those files, side by side."""
    later = "enable_external_access", "lock_configuration"
    database = duckdb.connect(config={key: SEALED[key] for key in SEALED if key not in later})
    patterns = [glob.escape(str(path)) for path in paths]  # a folder may be called `run [2]`
    database.execute("SET allowed_paths = ?", [[*map(str, paths), *patterns]])
    database.execute("SET enable_external_access = false")
    database.execute("SET lock_configuration = true")
    files = (f"read_parquet({literal(text)}, hive_partitioning = false)" for text in patterns)
    database.execute(f"CREATE VIEW objects AS FROM {' POSITIONAL JOIN '.join(files)}")
    return database
