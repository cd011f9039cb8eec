"""Rows of the match table of detections, with the boxes and attributes that labels have there."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.rois import clipped
from perfeval.core.spooling import parts_of, steps
from perfeval.core.tables import BOX_2D, BOX_3D, ints
from perfeval.evaluation.attributes import with_attributes
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.protocol import Protocol

ROWS_PER_BAND = 1_000_000
MAX_BANDS = 64  # each is a pass over the detections


def described(
    detections: pd.DataFrame, chosen: Mask, protocol: Protocol, windows: Floats, screen: PathScreen
) -> Iterator[pd.DataFrame]:
    """The chosen, a few at a time and at least once. They are indexed by their row.

    They come by id, as the boxes of a long table are read fastest in their own order.
    """
    frames, ground = screen.inputs.dataset.frames, screen.drive.ground
    given = screen.inputs.detections.rows[["pred_index", "track_id", *BOX_2D, *BOX_3D]]
    for rows in _by_id(detections, chosen, len(given)):
        boxes = given.take(ints(rows, "detection_id")).set_axis(rows.index)
        rows, _ = clipped(pd.concat([rows, boxes], axis=1), windows)
        # Only the frames that it needs, or each step would work out all cameras again.
        local, shown = pd.factorize(ints(rows, "sample_index"))
        shown = shown if len(shown) else np.zeros(1, np.int64)
        yield with_attributes(
            rows.assign(sample_index=local),
            frames.take(shown),
            windows[shown],
            protocol.taxonomy,
            protocol.settings,
        ).assign(sample_index=rows["sample_index"], range_m=ground.range_m(rows))


def _by_id(detections: pd.DataFrame, chosen: Mask, id_count: int) -> Iterator[pd.DataFrame]:
    """They are sorted a band of ids at a time."""
    ids, count = detections["detection_id"].to_numpy(), np.count_nonzero(chosen)
    if not count:
        yield detections[:0]
        return
    band = -(-id_count // min(count // ROWS_PER_BAND + 1, MAX_BANDS))
    for first in range(0, id_count, band):
        rows = np.concatenate(
            [
                np.flatnonzero(chosen[step] & (ids[step] >= first) & (ids[step] < first + band))
                + step.start
                for step in steps(len(ids))
            ]
        )
        if len(rows):
            yield from parts_of(detections.take(rows).take(np.argsort(ids[rows])))
