"""The devkit's matching, at every score threshold at once.

The devkit matches anew at each of its 41 thresholds, and a resample has other thresholds. So each
result gets what it *changes* when the threshold falls to its score: the counts of true and false
results, and the sum of orientation similarity. Their running sums are the devkit's counts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.kitti_lines import DONT_CARE, NO_ANGLE
from perfeval.core.tables import floats, ints
from perfeval.evaluation.benchmark import Tables
from perfeval.evaluation.benchmarks.kitti_overlaps import (
    Overlaps,
    has_footprint,
    has_volume,
    in_image,
    on_ground,
)
from perfeval.evaluation.benchmarks.kitti_rules import (
    CLASSES,
    CRITERIA,
    DIFFICULTIES,
    NEIGHBOURS,
    Difficulty,
)

LABELS = "labels"  # the other tables are named by their class
Columns = dict[str, NDArray[Any]]


def match_tables(labels: pd.DataFrame, results: pd.DataFrame, scene_of_frame: Ints) -> Tables:
    """From `kitti_labels` and `kitti_results`. A class has columns for the spaces that it is in."""
    of_scored_class = labels["cls_name"].isin(CLASSES).to_numpy()
    levels = {name: _counts_at(labels, level) for name, level in DIFFICULTIES.items()}
    label_table = labels[["cls_name"]].assign(
        scene_id=scene_of_frame[ints(labels, "sample_index")], **levels
    )
    tables = {LABELS: label_table[of_scored_class].reset_index(drop=True)}

    # As in the devkit, one result that has such a box enters its whole class.
    entered = {"2d": floats(results, "x1") >= 0}
    overlaps = {"2d": in_image(labels, results)}
    if has_footprint(results).any() and has_footprint(labels)[of_scored_class].any():
        entered |= {"bev": has_footprint(results), "3d": has_volume(results)}
        overlaps["bev"], overlaps["3d"] = on_ground(labels, results)
    has_angles = bool(
        (results["alpha"] != NO_ANGLE).all()
        and (labels["alpha"][of_scored_class] != NO_ANGLE).any()
    )
    for cls_name in CLASSES:
        contest = _Contest.of(cls_name, labels, results)
        spaces = {s: overlaps[s] for s, rows in entered.items() if rows[contest.results].any()}
        if spaces:
            columns = _class_columns(contest, spaces, levels, has_angles=has_angles)
            tables[cls_name] = _class_table(contest, columns, scene_of_frame)
    return tables


def _counts_at(labels: pd.DataFrame, level: Difficulty) -> Mask:
    counts = (
        (labels["y2"] - labels["y1"] > level.min_height_px)
        & (labels["occluded"] <= level.max_occluded)
        & (labels["truncated"] <= level.max_truncated)
    )
    return counts.to_numpy(bool)


@dataclass(frozen=True)
class _Contest:
    """One class. The arrays have a value for every label or result, of any class."""

    cls_name: str
    labels: Mask  # of the class
    takers: Mask  # those and their neighbours
    regions: Mask
    label_alpha_rad: Floats
    results: Mask  # of the class
    result_alpha_rad: Floats
    height_px: Floats
    confidence: Floats
    frame: Ints
    ranked: Ints  # the class's results, by frame and falling confidence

    @classmethod
    def of(cls, cls_name: str, labels: pd.DataFrame, results: pd.DataFrame) -> "_Contest":
        of_class = (results["cls_name"] == cls_name).to_numpy()
        confidence, frame = floats(results, "confidence"), ints(results, "sample_index")
        rows = np.flatnonzero(of_class)
        return cls(
            cls_name,
            labels=(labels["cls_name"] == cls_name).to_numpy(),
            takers=labels["cls_name"].isin([cls_name, *NEIGHBOURS[cls_name]]).to_numpy(),
            regions=(labels["cls_name"] == DONT_CARE).to_numpy(),
            label_alpha_rad=floats(labels, "alpha"),
            results=of_class,
            result_alpha_rad=floats(results, "alpha"),
            height_px=np.abs(floats(results, "y2") - floats(results, "y1")),
            confidence=confidence,
            frame=frame,
            ranked=rows[np.lexsort((-confidence[rows], frame[rows]))],
        )


def _class_columns(
    contest: _Contest, spaces: dict[str, Overlaps], levels: dict[str, Mask], *, has_angles: bool
) -> Columns:
    """With a value for each of `contest.ranked`."""
    columns: Columns = {}
    for criterion in (each for each in CRITERIA if each.space in spaces):
        pairs, min_iou = spaces[criterion.space], criterion.min_iou(contest.cls_name)
        excused = np.zeros(len(contest.results), bool)
        excused[pairs.result[contest.regions[pairs.label] & (pairs.covered_share > min_iou)]] = True
        near = contest.takers[pairs.label] & (pairs.iou > min_iou)
        label, result, iou = pairs.label[near], pairs.result[near], pairs.iou[near]
        for difficulty, level in DIFFICULTIES.items():
            counted = (contest.labels & levels[difficulty])[label]
            low = contest.height_px < level.min_height_px
            found = {
                "threshold": _threshold_results(contest, label, result, counted, low),
                **_changes(contest, label, result, iou, counted, contest.results & ~low, excused),
            }
            if criterion.space != "2d" or not has_angles:
                del found["similarity"]
            for quantity, values in found.items():
                columns[criterion.column(difficulty, quantity)] = values[contest.ranked]
    return columns


def _class_table(contest: _Contest, columns: Columns, scene_of_frame: Ints) -> pd.DataFrame:
    """By falling confidence, down to the lowest that any resample can take for a threshold."""
    confidence = contest.confidence[contest.ranked]
    thresholds = np.any([columns[name] for name in columns if name.endswith("threshold")], axis=0)
    rows = np.flatnonzero(confidence >= confidence[thresholds].min(initial=np.inf))
    rows = rows[np.argsort(-confidence[rows], kind="stable")]
    scene_id = scene_of_frame[contest.frame[contest.ranked]]
    columns = {"scene_id": scene_id, "confidence": confidence, **columns}
    return pd.DataFrame({name: values[rows] for name, values in columns.items()})


def _threshold_results(
    contest: _Contest, label: Ints, result: Ints, counted: Mask, low: Mask
) -> Mask:
    """Those whose scores the devkit picks its thresholds from.

    Here a label takes its most confident result, even a low one of any class, which is then none.
    """
    taken = np.zeros(len(label), bool)
    _take(label, result, contest.confidence[result], contest.results | low, taken)
    chosen = np.zeros(len(low), bool)
    chosen[result[taken & counted]] = True
    return chosen & ~low


def _changes(
    contest: _Contest,
    label: Ints,
    result: Ints,
    iou: Floats,
    counted: Mask,
    judged: Mask,
    excused: Mask,
) -> Columns:
    """Here a label takes the result that overlaps it most. A low one changes no precision."""
    paired = np.zeros(len(judged), bool)
    paired[result] = True
    arrivals = contest.ranked[(paired & judged)[contest.ranked]]
    turn_rad = contest.label_alpha_rad[label] - contest.result_alpha_rad[result]
    worth = np.column_stack([counted, ~excused[result], counted * (1 + np.cos(turn_rad)) / 2])
    starts, stops = (
        np.searchsorted(contest.frame[result], contest.frame[arrivals] + step) for step in (0, 1)
    )
    gains = np.zeros((len(judged), 3))
    gains[arrivals] = _gains(label, result, iou, worth, arrivals, starts, stops, len(judged))
    true, no_longer_false, similarity = gains.T
    return {
        "true": true.astype(np.int8),
        "false": ((judged & ~excused) - no_longer_false).astype(np.int8),
        "similarity": similarity,
    }


@njit(cache=True, nogil=True)
def _take(label: Ints, result: Ints, merit: Floats, free: Mask, taken: Mask) -> None:
    """Each label in turn takes the first of its best pairs whose result is free."""
    best = -1
    for pair in range(len(label)):
        taken[pair] = False
        if free[result[pair]] and (best < 0 or merit[pair] > merit[best]):
            best = pair
        if best >= 0 and (pair + 1 == len(label) or label[pair + 1] != label[pair]):
            taken[best], free[result[best]] = True, False
            best = -1


@njit(cache=True, nogil=True)
def _gains(
    label: Ints,
    result: Ints,
    iou: Floats,
    worth: Floats,
    arrivals: Ints,
    starts: Ints,
    stops: Ints,
    result_count: int,
) -> Floats:
    """How the `worth` of its frame's taken pairs, from `starts` to `stops`, grows with each."""
    gains, before = np.zeros((len(arrivals), worth.shape[1])), np.zeros(worth.shape[1])
    free, taken = np.zeros(result_count, np.bool_), np.zeros(len(label), np.bool_)
    for step in range(len(arrivals)):
        start, stop = starts[step], stops[step]
        free[arrivals[step]] = True
        _take(label[start:stop], result[start:stop], iou[start:stop], free, taken[start:stop])
        for pair in range(start, stop):
            if taken[pair]:
                free[result[pair]] = True
                for column in range(len(before)):
                    gains[step, column] += worth[pair, column]
        is_same_frame = step > 0 and starts[step - 1] == start
        for column in range(len(before)):
            total = gains[step, column]
            gains[step, column] -= before[column] if is_same_frame else 0.0
            before[column] = total
    return gains
