"""The counts of one sequence: CLEAR and identity from motmetrics, HOTA as TrackEval defines it."""

import motmetrics
import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.tables import BOX_2D, floats, frame_starts
from perfeval.evaluation.hota import HOTA_ASSOCIATION, HOTA_HITS, Step, hota_counts

REPORTED_COUNTS = [
    "num_switches",
    "num_fragmentations",
    "mostly_tracked",
    "mostly_lost",
    "num_misses",
    "num_false_positives",
    "num_objects",
]
COUNTS = [*REPORTED_COUNTS, "num_predictions", "idtp", "iou_sum", *HOTA_HITS, *HOTA_ASSOCIATION]
EVENT_COLUMNS = [
    "event",
    "sample_index",
    "before_index",
    "object_id",
    "track_id",
    "before_track_id",
]


def score_sequence(
    labels: pd.DataFrame, tracks: pd.DataFrame, frames: Ints, min_iou: float
) -> tuple[dict[str, float], pd.DataFrame]:
    """`frames` lists the sequence's `sample_index` in time order.

    Gives the counts, which add up over sequences, and every switch and fragmentation.
    """
    # Where two objects claim one track, motmetrics takes the first. Benchmark files go by id.
    labels, tracks = (rows.sort_values(["sample_index", "track_id"]) for rows in (labels, tracks))
    object_ids, object_names = pd.factorize(labels["track_id"], sort=True)
    track_ids, track_names = pd.factorize(tracks["track_id"], sort=True)
    boxes = floats(labels, BOX_2D), floats(tracks, BOX_2D)
    starts = [frame_starts(rows, frames.max() + 1) for rows in (labels, tracks)]
    accumulator, steps = motmetrics.MOTAccumulator(auto_id=True), []
    for frame in frames:
        first, second = (slice(start[frame], start[frame + 1]) for start in starts)
        step = Step(
            object_ids[first], track_ids[second], iou_matrix(boxes[0][first], boxes[1][second])
        )
        accumulator.update(
            step.objects, step.tracks, np.where(step.iou >= min_iou, 1 - step.iou, np.nan)
        )
        steps.append(step)

    asked = [*REPORTED_COUNTS, "num_predictions", "idtp"]
    found = motmetrics.metrics.create().compute(accumulator, metrics=asked, return_dataframe=False)
    events = accumulator.mot_events.reset_index()
    matches = events[events["Type"].isin(["MATCH", "SWITCH"])]
    counts = {key: float(found[key]) for key in asked} | {
        "iou_sum": float((1 - matches["D"]).sum())
    }
    counts |= hota_counts(steps, len(object_names), len(track_names))
    rows = [
        (
            event,
            frames[frame],
            frames[before],
            object_names[labelled],
            track_names[track],
            track_names[before_track],
        )
        for event, frame, before, labelled, track, before_track in _breaks(events)
    ]
    return counts, pd.DataFrame(rows, columns=EVENT_COLUMNS)


def _breaks(events: pd.DataFrame) -> list[tuple[str, int, int, int, int, int]]:
    """Each at the frame where the object is found again, with its last match before that."""
    last_match: dict[int, tuple[int, int]] = {}
    lost: set[int] = set()
    breaks: list[tuple[str, int, int, int, int, int]] = []
    steps = events[events["Type"].isin(["MATCH", "SWITCH", "MISS"])]
    for frame, kind, labelled, track in zip(
        steps["FrameId"], steps["Type"], steps["OId"].astype(int), steps["HId"], strict=True
    ):
        if kind == "MISS":
            lost.add(labelled)
            continue
        if labelled in last_match:
            before, before_track = last_match[labelled]
            details = frame, before, labelled, int(track), before_track
            if kind == "SWITCH":
                breaks.append(("switch", *details))
            if labelled in lost:
                breaks.append(("fragmentation", *details))
        lost.discard(labelled)
        last_match[labelled] = frame, int(track)
    return breaks
