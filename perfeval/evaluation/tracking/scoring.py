"""Tracks against labels: which tracks are excused, and the counts of every sequence and class."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.sequences import Sequences
from perfeval.core.tables import ints
from perfeval.evaluation.identities import Sightings, ious, sightings_of
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.overlaps import covered_shares
from perfeval.evaluation.tracking.boxes import TrackingBoxes
from perfeval.evaluation.tracking.counts import Followed, follow, sequence_counts

EVENTS = np.array(["switch", "fragmentation"])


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
    labels = boxes.labels
    covered_share = covered_shares(tracks, boxes.ignored, len(frames))[0]
    is_covered = covered_share >= settings.ignore.min_covered_share
    label_classes, track_classes = ints(labels, "cls_id"), ints(tracks, "cls_id")
    classes = np.unique(label_classes).tolist() if by_class else []
    sequences = Sequences(frames)
    sightings = (sightings_of(rows, sequences) for rows in (labels, boxes.static_labels, tracks))
    counts, breaks = [], []
    for (scene, camera), truth, static, found in zip(sequences.names, *sightings, strict=True):
        of_classes = (
            (names[n], truth[label_classes[truth.row] == n], found[track_classes[found.row] == n])
            for n in classes
        )
        for name, wanted, given in chain([(None, truth, found)], of_classes):
            given = given[_counted(wanted, static, given, is_covered[given.row], settings.iou)]
            # Where two objects claim one track, the first has it. Benchmark files go by id.
            wanted, given = wanted.by_identity(), given.by_identity()
            followed = follow(wanted, given, settings.iou)
            totals = sequence_counts(wanted, given, followed, settings.iou)
            counts.append({"scene": scene, "camera": camera, "cls_name": name, **totals})
            if name is None:
                breaks.append(_breaks(followed))
        if advance:
            advance(1)
    events = _events(np.hstack(breaks), labels, tracks)
    return pd.DataFrame(counts).astype({"cls_name": "str"}), events


def _breaks(followed: Followed) -> Ints:
    """(5, N): which of EVENTS, and the rows of the label and the track, then and before."""
    match, event = np.nonzero(np.column_stack([followed.is_switch, followed.is_fragmentation]))
    label, track, before = followed.labels.row, followed.tracks.row, followed.before[match]
    return np.array([event, label[match], track[match], label[before], track[before]])


def _events(breaks: Ints, labels: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """Each at the frame where the object is found again, with its last match before that."""
    event, label, track, label_before, track_before = breaks
    return pd.DataFrame(
        {
            "event": EVENTS[event],
            "sample_index": ints(labels, "sample_index")[label],
            "before_index": ints(labels, "sample_index")[label_before],
            "object_id": labels["track_id"].array[label],
            "track_id": tracks["track_id"].array[track],
            "before_track_id": tracks["track_id"].array[track_before],
        }
    )


def _counted(
    labels: Sightings, static: Sightings, tracks: Sightings, is_covered: Mask, min_iou: float
) -> Mask:
    """A box that matches no label does not count inside an ignored one, or on a static label.

    That takes a match, one to one: a false track behind a long barrier stays false.
    """
    kept = ~is_covered
    steps = np.unique(tracks.step[is_covered | np.isin(tracks.step, static.step)])
    spans = (boxes.spans(steps) for boxes in (labels, static, tracks))
    for labelled, standing, tracked in zip(*spans, strict=True):
        rows = np.arange(tracked.start, tracked.stop)
        on_labels = _matched(labels.box_px[labelled], tracks.box_px[tracked], min_iou)
        rest = np.delete(rows, on_labels)
        kept[rows[on_labels]] = True
        kept[rest[_matched(static.box_px[standing], tracks.box_px[rest], min_iou)]] = False
    return kept


def _matched(label_boxes: Floats, track_boxes: Floats, min_iou: float) -> Ints:
    """The rows of the tracks that the best assignment gives a label."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and `analyze` needs none

    iou = ious(label_boxes, track_boxes)
    labels, tracks = linear_sum_assignment(iou * (iou >= min_iou), maximize=True)
    return np.asarray(tracks[iou[labels, tracks] >= min_iou])
