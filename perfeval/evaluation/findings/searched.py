"""Rows of the table of objects, whose columns are made only when they are asked for.

The whole table would take hundreds of bytes an object, and the search reads a column at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Mask
from perfeval.evaluation.findings.values import Coded, Values, joined, values_of
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.objects import COLUMNS, RESULTS, frame_columns, label_columns, path_names
from perfeval.evaluation.outcomes import Outcomes

Rows = NDArray[np.int32]  # rising

MOST_REMEMBERED = 300_000  # objects whose columns are kept once they are made


def rows_where(chosen: Mask) -> Rows:
    return np.flatnonzero(chosen).astype(np.int32)


class Source:
    """What a run's inputs say of its objects, in all of its views."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.of_path = {shown: name for name, shown in path_names(inputs).items()}

    @cached_property
    def of_frames(self) -> pd.DataFrame:
        return frame_columns(self.inputs)

    @cached_property
    def of_labels(self) -> pd.DataFrame:
        return label_columns(self.inputs)

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*COLUMNS, *self.of_path, *self.of_labels, *self.of_frames]))


@dataclass(frozen=True)
class _Part:
    """Some of a run's labels, or of its unmatched detections."""

    source: Source
    run: Outcomes
    are_labels: bool
    rows: Rows

    def values(self, name: str) -> Values | None:
        source, inputs = self.source, self.source.inputs
        name_here = source.of_path.get(name, name)
        if name in source.of_frames:
            return values_of(source.of_frames[name])[self.numbers("sample_index")]
        if name in source.of_labels:
            ids = self.numbers("label_id") if self.are_labels else None
            return None if ids is None else values_of(source.of_labels[name])[ids]
        if name == "cls_name":
            names = pa.array(self.run.taxonomy.names, pa.large_string())
            return Coded(self.numbers("cls_id"), names)
        if name == "num_points" and self.are_labels:
            source_rows = inputs.labels.rows["source_row"].to_numpy()[self.numbers("label_id")]
            return values_of(inputs.dataset.objects[name])[source_rows]
        return values_of(self._table[name_here])[self.rows] if name_here in self._table else None

    def numbers(self, name: str) -> Rows:
        return self._table[name].to_numpy()[self.rows].astype(np.int32)

    @property
    def _table(self) -> pd.DataFrame:
        return self.run.labels if self.are_labels else self.run.unmatched


class Objects:
    """With the values that `objects_table` gives them, but for the `RESULTS`."""

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts
        self._made: dict[str, Values] = {}

    @classmethod
    def of(
        cls, runs: Sequence[Outcomes], sources: Sequence[Source], false: Sequence[Rows]
    ) -> "Objects":
        """The last run's labels, then these rows of each run's `unmatched`."""
        labels = _Part(sources[-1], runs[-1], True, np.arange(len(runs[-1].labels), dtype=np.int32))
        by_run = zip(sources, runs, false, strict=True)
        return cls([labels, *(_Part(source, run, False, rows) for source, run, rows in by_run)])

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self._parts)

    def __iter__(self) -> Iterator[str]:
        """The columns that all runs have."""
        sources = [part.source for part in self._parts]
        shared = set(sources[0].names).intersection(*(each.names for each in sources)) - RESULTS
        return (name for name in sources[0].names if name in shared)

    def __getitem__(self, name: str) -> Values:
        if name in self._made:
            return self._made[name]
        sizes = [len(part.rows) for part in self._parts]
        values = joined([part.values(name) for part in self._parts], sizes)
        if len(values) <= MOST_REMEMBERED:
            self._made[name] = values
        return values

    def floats(self, name: str) -> Floats:
        return cast(Floats, self[name])

    def coded(self, name: str) -> Coded:
        return cast(Coded, self[name])

    def frames(self) -> Rows:
        return np.concatenate([part.numbers("sample_index") for part in self._parts])

    @cached_property
    def labels(self) -> "Objects":
        return Objects(self._parts[:1])

    def take(self, rows: Rows) -> "Objects":
        starts = np.cumsum([0, *(len(part.rows) for part in self._parts)], dtype=np.int32)
        shares = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        by_part = zip(self._parts, shares, starts, strict=False)
        return Objects([replace(part, rows=part.rows[own - start]) for part, own, start in by_part])
