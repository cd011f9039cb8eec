"""The counts of one sequence and class, by TrackEval's rules for KITTI's 2D boxes."""

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.windows import area_px
from perfeval.evaluation.hota import EPSILON, HOTA_ASSOCIATION, HOTA_HITS, hota_counts
from perfeval.evaluation.identities import Sightings, identity_matches, ious, steps_of

MIN_IOU = 0.5
MAX_EXCUSED_HEIGHT_PX = 25
MAX_COVERED_SHARE = 0.5
CONTINUITY_MERIT = 1000  # keeping the last frame's match beats any gain in overlap
COUNTS = ["objects", "tracked", "matches", "switches", "id_matches", *HOTA_HITS, *HOTA_ASSOCIATION]


def sequence_counts(
    labels: Sightings, is_counted: Mask, regions: Sightings, tracks: Sightings
) -> dict[str, float]:
    """COUNTS, which add up over sequences.

    A label that is not counted only excuses the track that matches it.
    """
    labels, tracks = labels[is_counted], tracks[_kept(labels, is_counted, regions, tracks)]
    matches, switches = _matches_and_switches(labels, tracks)
    return {
        "objects": len(labels),
        "tracked": len(tracks),
        "matches": matches,
        "switches": switches,
        "id_matches": identity_matches(labels, tracks, MIN_IOU),
        **hota_counts(labels, tracks),
    }


def _kept(labels: Sightings, is_counted: Mask, regions: Sightings, tracks: Sightings) -> Mask:
    """The tracks' boxes that are not excused."""
    kept, steps = np.zeros(len(tracks), bool), np.unique(tracks.step)
    spans = (boxes.spans(steps) for boxes in (labels, regions, tracks))
    for labelled, covering, tracked in zip(*spans, strict=True):
        iou = ious(labels.box_px[labelled], tracks.box_px[tracked])
        kept[tracked] = ~_is_excusable(tracks.box_px[tracked], regions.box_px[covering])
        rows, columns = _assigned(iou, iou)
        kept[tracked.start + columns] = is_counted[labelled][rows]
    return kept


def _is_excusable(boxes: Floats, regions: Floats) -> Mask:
    """Too low, or mostly inside one region. That excuses a box only if it matches no label."""
    low = np.maximum(boxes[:, None, :2], regions[:, :2])
    high = np.minimum(boxes[:, None, 2:], regions[:, 2:])
    covered_px = np.prod((high - low).clip(0), axis=2).max(axis=1, initial=0)
    is_covered = covered_px / np.maximum(area_px(boxes), EPSILON) > MAX_COVERED_SHARE + EPSILON
    return np.asarray(is_covered | (boxes[:, 3] - boxes[:, 1] <= MAX_EXCUSED_HEIGHT_PX))


def _assigned(merit: Floats, iou: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the pairs with the most merit, among those that overlap enough."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and `analyze` needs none

    allowed = iou >= MIN_IOU - EPSILON
    rows, columns = linear_sum_assignment(merit * allowed, maximize=True)
    return rows[allowed[rows, columns]], columns[allowed[rows, columns]]


def _matches_and_switches(labels: Sightings, tracks: Sightings) -> tuple[int, int]:
    """CLEAR MOT. Unlike motmetrics, TrackEval prefers a match only if the frame before had it."""
    latest, current = np.full((2, labels.identity_count), -1)  # by object: its track
    objects = np.empty(0, np.int64)
    matches = switches = 0
    # A frame without labels, or without tracks, is no step, and so does not end a match.
    for step in steps_of(labels, tracks):
        continues = current[step.objects, None] == step.tracks
        rows, columns = _assigned(CONTINUITY_MERIT * continues + step.iou, step.iou)
        current[objects] = -1
        objects, partners = step.objects[rows], step.tracks[columns]
        matches += len(objects)
        switches += np.count_nonzero((latest[objects] >= 0) & (latest[objects] != partners))
        latest[objects] = current[objects] = partners
    return matches, switches
