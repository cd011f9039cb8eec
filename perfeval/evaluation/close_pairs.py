"""A view's stored pairs by rank, so that they can be assigned again at any confidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import held_bytes, stacked, steps
from perfeval.evaluation.columns import Columns, gathered, read_only
from perfeval.evaluation.pairs import UNMATCHED, Pairs
from perfeval.evaluation.ranking import Ranking

MAX_BANDS = 4  # of ids. Looking up a quarter at a time takes a byte for each detection
ROWS_PER_GROUP, MAX_GROUPS = 1_000_000, 16  # each group of scenes is a pass over all pairs


@dataclass(frozen=True)
class ClosePairs:
    """`detection` and `label` are rows. A detection's closest pair comes first, as it is stored."""

    columns: Columns
    label_count: int
    frames: Ints  # by detection
    scenes: Ints  # by frame

    @classmethod
    def of(
        cls,
        stored: pd.DataFrame,
        ranking: Ranking,
        label_rows: Ints,
        label_classes: Ints,
        scenes: Ints,
    ) -> "ClosePairs":
        given = Columns(stored)
        keys = _rows_of(given["detection_id"], ranking.columns["detection_id"])
        # With its place in the low half, a key sorts where it lies, and keeps the order of equals.
        for step in steps(len(keys)):
            keys[step] = keys[step] << 32 | np.arange(step.start, step.stop)
        keys.sort()

        def part(step: slice) -> pd.DataFrame:
            detection, pair = keys[step] >> 32, keys[step] & 0xFFFFFFFF
            label = label_rows[given["label_id"][pair]]
            columns = {
                "detection": detection.astype(np.int32),
                "label": label.astype(np.int32),
                "closeness": given["closeness"][pair],
                "same_class": ranking.cls_ids[detection] == label_classes[label],
            }
            return pd.DataFrame(columns, copy=False)

        columns = Columns(stacked(map(part, steps(len(keys)))))
        return cls(columns, len(label_classes), ranking.columns["sample_index"], scenes)

    def among(self, active: Mask) -> Iterator[tuple[Ints, Pairs]]:
        """The rows of the active detections, and their pairs, in which they are numbered from 0.

        They come a group of scenes at a time. No pair joins two scenes.
        """
        groups = min(np.count_nonzero(active) // ROWS_PER_GROUP + 1, MAX_GROUPS)
        for group in range(groups):
            in_group = gathered(self.scenes % groups == group, self.frames) if groups > 1 else True
            yield self._among(active & in_group)

    def _among(self, active: Mask) -> tuple[Ints, Pairs]:
        rows, columns = np.flatnonzero(active), self.columns
        pairs = np.flatnonzero(gathered(active, columns["detection"]))
        return rows, Pairs(
            np.searchsorted(rows, columns["detection"][pairs]),
            columns["label"][pairs].astype(np.int64),
            columns["closeness"][pairs],
            columns["same_class"][pairs],
            len(rows),
            self.label_count,
        )

    def hit_rows(self) -> Ints:
        """The detections that take a label of their class, if each in turn takes its closest."""
        arrays = (read_only(self.columns[name]) for name in ("detection", "label", "same_class"))
        rows: Ints = _hit_rows(*arrays, self.label_count)
        return rows


def _rows_of(wanted: Ints, ids: Ints) -> Ints:
    rows, id_count = np.full(len(wanted), UNMATCHED, np.int64), int(ids.max(initial=0)) + 1
    band = id_count if 4 * id_count <= held_bytes() else id_count // MAX_BANDS + 1
    for first in range(0, id_count, band):
        _look_up(read_only(wanted), read_only(ids), first, band, rows)
    return rows


@njit(cache=True, nogil=True)
def _look_up(wanted: Ints, ids: Ints, first: int, band: int, rows: Ints) -> None:
    row_of = np.full(band, UNMATCHED, np.int32)
    for row in range(len(ids)):
        if first <= ids[row] < first + band:
            row_of[ids[row] - first] = row
    for pair in range(len(wanted)):
        if first <= wanted[pair] < first + band:
            rows[pair] = row_of[wanted[pair] - first]


@njit(cache=True, nogil=True)
def _hit_rows(detection: Ints, label: Ints, same_class: Mask, label_count: int) -> Ints:
    rows, taken, count = np.empty(label_count, np.int64), np.zeros(label_count, np.bool_), 0
    for pair in range(len(detection)):
        is_free = count == 0 or rows[count - 1] != detection[pair]
        if is_free and same_class[pair] and not taken[label[pair]]:
            rows[count], taken[label[pair]] = detection[pair], True
            count += 1
    return rows[:count]
