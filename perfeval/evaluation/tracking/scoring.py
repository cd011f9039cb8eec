"""Tracks against labels: which tracks are excused, and the counts of every sequence and class."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.sequences import sequences
from perfeval.core.tables import BOX_2D, floats, ints
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.overlaps import covered_shares
from perfeval.evaluation.tracking.boxes import TrackingBoxes
from perfeval.evaluation.tracking.counts import score_sequence


def score_tracks(
    boxes: TrackingBoxes,
    tracks: pd.DataFrame,
    inputs: Inputs,
    *,
    by_class: bool,
    advance: Callable[[int], object] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The counts by scene, camera and class, and the switches and fragmentations.

    `advance` is called with 1 after each sequence.
    """
    frames, names, settings = inputs.dataset.frames, inputs.taxonomy.names, inputs.config
    covered_share = covered_shares(tracks, boxes.ignored, len(frames))[0]
    marked = tracks.assign(covered=covered_share >= settings.ignore.min_covered_share)
    classes = np.unique(boxes.labels["cls_id"]).tolist() if by_class else []
    counts, events = [], []
    for scene, camera, sequence in sequences(frames):
        static, *both = (
            rows[rows["sample_index"].isin(sequence.index)]
            for rows in (boxes.static_labels, boxes.labels, marked)
        )
        for cls_id in [None, *classes]:
            truth, found = (
                rows if cls_id is None else rows[rows["cls_id"] == cls_id] for rows in both
            )
            found = _without_excused(truth, static, found, settings.iou)
            totals, breaks = score_sequence(truth, found, sequence.index.to_numpy(), settings.iou)
            name = None if cls_id is None else names[cls_id]
            counts.append({"scene": scene, "camera": camera, "cls_name": name, **totals})
            if cls_id is None:
                events.append(breaks)
        if advance:
            advance(1)
    return pd.DataFrame(counts).astype({"cls_name": "str"}), pd.concat(events, ignore_index=True)


def _without_excused(
    labels: pd.DataFrame, static: pd.DataFrame, tracks: pd.DataFrame, min_iou: float
) -> pd.DataFrame:
    """A box that matches no label does not count inside an ignored one, or on a static label.

    That takes a match, one to one: a false track behind a long barrier stays false.
    """
    kept = ~tracks["covered"].to_numpy()
    label_px, static_px, track_px = (floats(rows, BOX_2D) for rows in (labels, static, tracks))
    label_frames, static_frames, track_frames = (
        ints(rows, "sample_index") for rows in (labels, static, tracks)
    )
    for frame in np.unique(track_frames[~kept | np.isin(track_frames, static_frames)]):
        rows = np.flatnonzero(track_frames == frame)
        on_labels = rows[_matched(label_px[label_frames == frame], track_px[rows], min_iou)]
        rest = np.setdiff1d(rows, on_labels)
        kept[on_labels] = True
        kept[rest[_matched(static_px[static_frames == frame], track_px[rest], min_iou)]] = False
    return tracks[kept]


def _matched(label_boxes: Floats, track_boxes: Floats, min_iou: float) -> Ints:
    """The rows of the tracks that the best assignment gives a label."""
    iou = iou_matrix(label_boxes, track_boxes)
    labels, tracks = linear_sum_assignment(iou * (iou >= min_iou), maximize=True)
    return np.asarray(tracks[iou[labels, tracks] >= min_iou])
