"""The counts of one sequence and class, by TrackEval's rules for KITTI's 2D boxes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.windows import area_px, iou_matrix
from perfeval.core.tables import BOX_2D, floats, ints
from perfeval.evaluation.hota import (
    EPSILON,
    HOTA_ASSOCIATION,
    HOTA_HITS,
    Step,
    hota_counts,
)

MIN_IOU = 0.5
MAX_EXCUSED_HEIGHT_PX = 25
MAX_COVERED_SHARE = 0.5
CONTINUITY_MERIT = 1000  # keeping the last frame's match beats any gain in overlap
COUNTS = ["objects", "tracked", "matches", "switches", "id_matches", *HOTA_HITS, *HOTA_ASSOCIATION]


def sequence_counts(
    labels: pd.DataFrame, regions: pd.DataFrame, tracks: pd.DataFrame
) -> dict[str, float]:
    """COUNTS, which add up over sequences. All rows are sorted by `step`, their frame's turn.

    A label that is not `counted` only excuses the track that matches it.
    """
    objects, object_names = pd.factorize(labels["track_id"], sort=True)
    track_ids, track_names = pd.factorize(tracks["track_id"], sort=True)
    steps = list(
        _steps(labels.assign(track_id=objects), regions, tracks.assign(track_id=track_ids))
    )
    if not steps:
        return dict.fromkeys(COUNTS, 0.0)
    shape = len(object_names), len(track_names)
    matches, switches = _matches_and_switches(steps, len(object_names))
    return {
        "objects": sum(len(step.objects) for step in steps),
        "tracked": sum(len(step.tracks) for step in steps),
        "matches": matches,
        "switches": switches,
        "id_matches": _id_matches(steps, shape),
        **hota_counts(steps, *shape),
    }


def _steps(labels: pd.DataFrame, regions: pd.DataFrame, tracks: pd.DataFrame) -> Iterator[Step]:
    """Without the labels that do not count, and the tracks' boxes that are excused."""
    tables = labels, regions, tracks
    busy = np.union1d(labels["step"], tracks["step"])
    spans = (
        map(slice, *(np.searchsorted(rows["step"], busy, side) for side in ("left", "right")))
        for rows in tables
    )
    label_px, region_px, track_px = (floats(rows, BOX_2D) for rows in tables)
    objects, track_ids = ints(labels, "track_id"), ints(tracks, "track_id")
    counted = labels["counted"].to_numpy()
    for labelled, covering, tracked in zip(*spans, strict=True):
        iou, counts = iou_matrix(label_px[labelled], track_px[tracked]), counted[labelled]
        kept = ~_is_excusable(track_px[tracked], region_px[covering])
        rows, columns = _assigned(iou, iou)
        kept[columns] = counts[rows]
        yield Step(objects[labelled][counts], track_ids[tracked][kept], iou[counts][:, kept])


def _is_excusable(boxes: Floats, regions: Floats) -> Mask:
    """Too low, or mostly inside one region. That excuses a box only if it matches no label."""
    low = np.maximum(boxes[:, None, :2], regions[:, :2])
    high = np.minimum(boxes[:, None, 2:], regions[:, 2:])
    covered_px = np.prod((high - low).clip(0), axis=2).max(axis=1, initial=0)
    is_covered = covered_px / np.maximum(area_px(boxes), EPSILON) > MAX_COVERED_SHARE + EPSILON
    return np.asarray(is_covered | (boxes[:, 3] - boxes[:, 1] <= MAX_EXCUSED_HEIGHT_PX))


def _assigned(merit: Floats, iou: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the pairs with the most merit, among those that overlap enough."""
    allowed = iou >= MIN_IOU - EPSILON
    rows, columns = linear_sum_assignment(merit * allowed, maximize=True)
    return rows[allowed[rows, columns]], columns[allowed[rows, columns]]


def _matches_and_switches(steps: list[Step], object_count: int) -> tuple[int, int]:
    """CLEAR MOT. Unlike motmetrics, TrackEval prefers a match only if the frame before had it."""
    latest, current = np.full((2, object_count), -1)  # by object: its track
    matches = switches = 0
    # A frame without labels, or without tracks, does not end a match.
    for step in (step for step in steps if step.iou.size):
        continues = current[step.objects, None] == step.tracks
        rows, columns = _assigned(CONTINUITY_MERIT * continues + step.iou, step.iou)
        objects, tracks = step.objects[rows], step.tracks[columns]
        matches += len(objects)
        switches += np.count_nonzero((latest[objects] >= 0) & (latest[objects] != tracks))
        current[:] = -1
        latest[objects] = current[objects] = tracks
    return matches, switches


def _id_matches(steps: list[Step], shape: tuple[int, int]) -> float:
    """The most boxes that match if each object has one track, and each track one object."""
    together = np.zeros(shape)
    for step in steps:
        together[np.ix_(step.objects, step.tracks)] += step.iou >= MIN_IOU
    return float(together[linear_sum_assignment(together, maximize=True)].sum())
