"""The counts of one sequence: CLEAR and identity as motmetrics defines them, and HOTA."""

from typing import NamedTuple

import numpy as np
from lap import lapjv

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.evaluation.hota import HOTA_ASSOCIATION, HOTA_HITS, hota_counts
from perfeval.evaluation.identities import Sightings, identity_matches, steps_of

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
MOSTLY_TRACKED_SHARE, MOSTLY_LOST_SHARE = 0.8, 0.2  # of an object's frames


class Followed(NamedTuple):
    """CLEAR's matches, in the order in which they were made."""

    labels: Sightings
    tracks: Sightings
    iou: Floats
    before: Ints  # the same object's last match, or else this one
    is_switch: Mask
    is_fragmentation: Mask  # the object was missed in between


def follow(labels: Sightings, tracks: Sightings, min_iou: float) -> Followed:
    label, track, iou = _matches(labels, tracks, min_iou)
    place = np.argsort(np.argsort(labels.identity, kind="stable"))[label]  # by object, then step
    order, before = np.argsort(place), np.arange(len(label))
    continues = np.diff(labels.identity[label[order]]) == 0
    before[order[1:][continues]] = order[:-1][continues]
    is_switch = tracks.identity[track] != tracks.identity[track[before]]
    return Followed(labels[label], tracks[track], iou, before, is_switch, place - place[before] > 1)


def sequence_counts(
    labels: Sightings, tracks: Sightings, followed: Followed, min_iou: float
) -> dict[str, float]:
    """COUNTS, which add up over sequences."""
    frames = np.bincount(labels.identity)
    found = np.bincount(followed.labels.identity, minlength=len(frames))
    found_share = found[frames > 0] / frames[frames > 0]
    counts = {
        "num_switches": followed.is_switch.sum(),
        "num_fragmentations": followed.is_fragmentation.sum(),
        "mostly_tracked": (found_share >= MOSTLY_TRACKED_SHARE).sum(),
        "mostly_lost": (found_share < MOSTLY_LOST_SHARE).sum(),
        "num_misses": len(labels) - len(followed.labels),
        "num_false_positives": len(tracks) - len(followed.tracks),
        "num_objects": len(labels),
        "num_predictions": len(tracks),
        "idtp": identity_matches(labels, tracks, min_iou),
        "iou_sum": followed.iou.sum(),
    }
    return {key: float(count) for key, count in counts.items()} | hota_counts(labels, tracks)


def _matches(labels: Sightings, tracks: Sightings, min_iou: float) -> tuple[Ints, Ints, Floats]:
    """An object keeps its last track while that is close. Where two claim one, the first does."""
    last_track = np.full(labels.identity_count, -1)
    label, track, iou = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty(0)]
    for step in steps_of(labels, tracks):
        is_open = step.iou >= min_iou
        is_kept = is_open & (last_track[step.objects, None] == step.tracks)
        rows, columns = np.nonzero(is_kept & (is_kept.cumsum(axis=0, dtype=np.int32) == 1))
        is_open[rows] = is_open[:, columns] = False
        if is_open.any():
            new_rows, new_columns = _cheapest(1 - step.iou, is_open)
            last_track[step.objects[new_rows]] = step.tracks[new_columns]
            rows, columns = np.append(rows, new_rows), np.append(columns, new_columns)
        label.append(step.labelled.start + rows)
        track.append(step.tracked.start + columns)
        iou.append(step.iou[rows, columns])
    return np.concatenate(label), np.concatenate(track), np.concatenate(iou)


def _cheapest(cost: Floats, is_open: Mask) -> tuple[Ints, Ints]:
    """As many open pairs as can be. With motmetrics' solver and penalty, ties fall as there."""
    penalty = 2 * min(cost.shape) * (cost[is_open].max() + 1) + 1
    columns = lapjv(np.where(is_open, cost, penalty), extend_cost=True, return_cost=False)[0]
    rows = np.flatnonzero((columns >= 0) & is_open[np.arange(len(cost)), columns])
    return rows, columns[rows]
