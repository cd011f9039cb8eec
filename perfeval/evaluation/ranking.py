"""A view's detections by rank, class by class. They may be mapped, so no column is copied whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.scratch import mapped, naming_the_folder, scratch_file
from perfeval.core.spooling import held_bytes, set_aside, steps
from perfeval.evaluation.columns import Columns, read_only
from perfeval.evaluation.precision import EXCUSED, TRUE, ClassHits, Verdicts, split_by_class

OfStep = Callable[[slice], np.ndarray]  # a value for each of some consecutive detections


@dataclass(frozen=True)
class Hits:
    """The detections that are right under the first criterion, by rank."""

    rows: Ints
    by_class: list[ClassHits]


class Ranking:
    """In *class order*, the classes follow one another, each in the order of rank."""

    def __init__(self, detections: pd.DataFrame, class_count: int) -> None:
        self.columns, self.count = Columns(detections), len(detections)
        self.cls_ids, self.class_count = self.columns["cls_id"], class_count
        self.confidence: Floats = self.columns["confidence"]
        self.sizes = np.zeros(class_count, np.int64)
        for step in steps(self.count):
            self.sizes += np.bincount(self.cls_ids[step], minlength=class_count)
        self._starts = np.append(0, np.cumsum(self.sizes))
        self.spans = [slice(*ends) for ends in pairwise(self._starts.tolist())]  # in class order

    def verdicts(self, step: slice, criterion: int = 0) -> Verdicts:
        verdicts: Verdicts = (self.columns["ap_verdicts"][step] >> 2 * criterion).astype(np.int8)
        return verdicts & 3

    def mask(self, holds: OfStep) -> Mask:
        mask = np.empty(self.count, bool)
        for step in steps(self.count):
            mask[step] = holds(step)
        return mask

    def reaching(self, confidence: Floats) -> Ints:
        """How many detections have at least that confidence. They are the first."""
        return self.count - np.searchsorted(self.confidence[::-1], confidence)

    def counted_above(self, rows: Ints, cls_ids: Ints, counts: Mask | None = None) -> Ints:
        """For each of some rising rows: how many of its given class that count lie above it."""
        counts = np.ones(self.count, bool) if counts is None else counts
        arrays = self.cls_ids, counts, rows, cls_ids.astype(np.int64, copy=False)
        above: Ints = _counted_above(*map(read_only, arrays), self.class_count)
        return above

    @cached_property
    def hits(self) -> Hits:
        rows = np.flatnonzero(self.mask(lambda step: self.verdicts(step) == TRUE))
        cls_ids, counted = self.cls_ids[rows], self.counted()
        places = self.counted_above(rows, cls_ids, counted)
        totals = self.counted_above(
            np.full(self.class_count, self.count), np.arange(self.class_count), counted
        )
        groups = zip(split_by_class(cls_ids, self.class_count), totals.tolist(), strict=True)
        return Hits(set_aside(rows), [ClassHits(places[hits], total) for hits, total in groups])

    def counted(self) -> Mask:
        """Those that are right or wrong under the first criterion."""
        return self.mask(lambda step: self.verdicts(step) != EXCUSED)

    def in_class_order(self, values: OfStep, dtype: type) -> np.ndarray:
        """More than a byte for each detection of a long ranking goes into a scratch file."""
        size = np.dtype(dtype).itemsize
        if size > 1 and size * self.count > held_bytes():
            with naming_the_folder():
                return self._spooled(values, dtype)
        ordered: np.ndarray = np.empty(self.count, dtype)
        heads = self._starts[:-1].copy()
        for step in steps(self.count):
            _deal(self._typed(values(step), dtype), read_only(self.cls_ids[step]), heads, ordered)
        return ordered

    def _spooled(self, values: OfStep, dtype: type) -> np.ndarray:
        file, heads = scratch_file(), self._starts[:-1].copy()
        for step in steps(self.count):
            cls_ids = read_only(self.cls_ids[step])
            ordered: np.ndarray = np.empty(len(cls_ids), dtype)
            sizes = np.bincount(cls_ids)
            starts = np.cumsum(sizes) - sizes
            _deal(self._typed(values(step), dtype), cls_ids, starts.copy(), ordered)
            for cls_id in np.flatnonzero(sizes):
                file.seek(heads[cls_id] * ordered.itemsize)
                file.write(ordered[starts[cls_id] :][: sizes[cls_id]].data)
                heads[cls_id] += sizes[cls_id]
        return np.frombuffer(mapped(file), dtype)

    @staticmethod
    def _typed(values: np.ndarray, dtype: type) -> np.ndarray:
        return read_only(values.astype(dtype, copy=False))


@njit(cache=True, nogil=True)
def _deal(values: np.ndarray, cls_ids: Ints, heads: Ints, ordered: np.ndarray) -> None:
    for row in range(len(values)):
        cls_id = np.uint64(cls_ids[row])  # unsigned, so that no index is checked for wrapping
        ordered[np.uint64(heads[cls_id])] = values[row]
        heads[cls_id] += 1


@njit(cache=True, nogil=True)
def _counted_above(
    cls_ids: Ints, counts: Mask, rows: Ints, asked_cls_ids: Ints, class_count: int
) -> Ints:
    above, passed, start = np.empty(len(rows), np.int64), np.zeros(class_count, np.int64), 0
    for asked in range(len(rows)):
        for row in range(start, rows[asked]):
            passed[np.uint64(cls_ids[row])] += counts[row]
        above[asked], start = passed[asked_cls_ids[asked]], rows[asked]
    return above
