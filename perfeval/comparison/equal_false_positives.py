"""Both runs' recall at the number of false positives that a has at its own threshold."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from perfeval.comparison.ranked_detections import RankedDetections
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.spooling import steps
from perfeval.core.tables import floats, ints
from perfeval.evaluation.measures import OVERALL, Measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.resampling import Resamples, Weights, ratio
from perfeval.evaluation.scenes import scene_ids
from perfeval.evaluation.support import SceneSupport

KEY = "recall_at_equal_fp"
ROWS_PER_CHECK = 256  # of whether any draw still has a false positive to spare


def equal_fp_measures(
    a: Outcomes, ranked: Sequence[RankedDetections], resamples: Resamples
) -> tuple[list[Measure], list[Measure]]:
    """Of a and of b, whose detections are `ranked`: overall, then for each class.

    Overall, one threshold serves all classes, unless a has one for each.
    """
    scenes, cls_ids = ints(a.labels, "scene_id"), ints(a.labels, "cls_id")
    if not len(labelled := np.unique(cls_ids)):
        return [], []
    scene_of_frame, classes = scene_ids(a.frames), np.arange(len(a.taxonomy.classes))
    false_frames, false_cls_ids = _false(ranked[0], a.protocol)
    false_scenes = scene_of_frame[false_frames]
    allowed = np.array([resamples.total(false_scenes[false_cls_ids == each]) for each in classes])

    def found(group_of_class: Ints, allowed: Floats) -> Floats:
        """(runs, groups, draws)"""
        more = group_of_class, scene_of_frame, allowed.astype(np.int32), resamples.weights
        return np.array([_found_within(*_columns(side), *more) for side in ranked], float)

    def measures(
        level: Level, kind: str, name: str, counts: Floats, label_scenes: Ints
    ) -> tuple[Measure, Measure]:
        support, total = SceneSupport.of_rows(label_scenes), resamples.total(label_scenes)
        place = a.protocol.space, level, kind, name, support.scenes
        first, second = (Measure(*place, {KEY: ratio(n, total)}, {KEY: support}) for n in counts)
        return first, second

    by_class = overall = found(classes, allowed)
    if not a.protocol.class_conf:
        overall = found(np.zeros_like(classes), allowed.sum(axis=0, keepdims=True))
    both = [measures(Level.OVERALL, OVERALL, "", overall.sum(axis=1), scenes)]
    for cls_id in labelled:
        name, of_class = a.taxonomy.names[cls_id], scenes[cls_ids == cls_id]
        both.append(measures(Level.CLASS, "class", name, by_class[:, cls_id], of_class))
    return [first for first, _ in both], [second for _, second in both]


def _false(ranked: RankedDetections, protocol: Protocol) -> Ints:
    """The frames, and the classes, of the detections that are confident and wrong."""
    parts = []
    for step in steps(len(ranked.rows)):
        rows = ranked.rows.iloc[step]
        first, end = np.searchsorted(ranked.hit_rows, [step.start, step.stop])
        is_false = protocol.confident(rows) & ~rows["excused"].to_numpy()
        is_false[ranked.hit_rows[first:end] - step.start] = False
        parts.append([rows[name].to_numpy()[is_false] for name in ("sample_index", "cls_id")])
    return np.concatenate(parts, axis=1)


def _columns(ranked: RankedDetections) -> tuple[np.ndarray, ...]:
    others = (ranked.rows[name].to_numpy() for name in ("cls_id", "sample_index", "excused"))
    return floats(ranked.rows, "confidence"), *others, np.append(ranked.hit_rows, -1)


@njit(cache=True, nogil=True)
def _found_within(
    confidence: Floats,
    cls_ids: np.ndarray,
    frames: np.ndarray,
    excused: Mask,
    hit_rows: Ints,
    group_of_class: Ints,
    scene_of_frame: Ints,
    allowed: np.ndarray,
    weights: Weights,
) -> np.ndarray:
    """By group and draw: the most hits of any threshold with at most the allowed false positives.

    `hit_rows` ends with -1.
    """
    spare = allowed.copy()
    found, best = np.zeros_like(spare), np.zeros_like(spare)
    hit_at = np.full(len(spare), np.nan)  # the confidence of hits that are not yet in `best`
    false_counts, is_spent = np.zeros(len(spare), np.int64), np.zeros(len(spare), np.bool_)
    hit_count = 0
    for row in range(len(confidence)):
        is_hit, group = hit_rows[hit_count] == row, group_of_class[cls_ids[row]]
        hit_count += is_hit
        if is_spent[group] or (excused[row] and not is_hit):
            continue
        # A threshold takes all of equal scores, or none.
        if hit_at[group] > confidence[row]:
            _keep(best[group], found[group], spare[group])
            hit_at[group] = np.nan
        repeats = weights[scene_of_frame[frames[row]]]
        if is_hit:
            _add(found[group], repeats, 1)
            hit_at[group] = confidence[row]
        else:
            _add(spare[group], repeats, -1)
            false_counts[group] += 1
            if false_counts[group] % ROWS_PER_CHECK == 0:
                is_spent[group] = spare[group].max() < 0
    for group in range(len(best)):
        _keep(best[group], found[group], spare[group])
    return best


@njit(cache=True, nogil=True, inline="always")
def _add(counts: np.ndarray, repeats: np.ndarray, sign: int) -> None:
    for draw in range(len(counts)):
        counts[draw] += sign * repeats[draw]


@njit(cache=True, nogil=True, inline="always")
def _keep(best: np.ndarray, found: np.ndarray, spare: np.ndarray) -> None:
    for draw in range(len(best)):
        best[draw] = found[draw] if spare[draw] >= 0 else best[draw]
