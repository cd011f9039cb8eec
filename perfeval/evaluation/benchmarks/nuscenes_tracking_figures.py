"""The devkit's tracking figures of one class, in every draw, from the steps of its counts."""

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints
from perfeval.core.tables import floats, ints
from perfeval.evaluation.benchmarks.nuscenes_tracking_matching import (
    COUNTS,
    MATCH_DISTANCE_M,
    NM_PER_M,
)
from perfeval.evaluation.resampling import Draws, Resamples, Weights, ratio

RECALLS = np.linspace(0.1, 1, 40).round(12)[::-1]
SAMPLE_PERIOD_S = 0.5  # the devkit's, whatever the data's is
# For a class that reaches none of the recalls. Its errors cannot be told apart.
WORST = {
    **dict.fromkeys(["recall", "motar", "mota", "mt", "tp"], 0.0),
    **dict.fromkeys(["fp", "ids", "frag"], np.nan),
    **{"motp": MATCH_DISTANCE_M, "faf": 500.0, "tid": 20.0, "lgd": 20.0},
}


def class_figures(
    steps: pd.DataFrame, labelled: pd.DataFrame, resamples: Resamples
) -> dict[str, Draws]:
    """By the devkit's names. NaN in a draw without labels."""
    labels, objects, samples = (
        resamples.total(ints(labelled, "scene_id"), floats(labelled, name))
        for name in ("labels", "objects", "samples")
    )
    steps = steps.sort_values("score", ascending=False, kind="stable")
    thresholds = _thresholds(steps[steps["recalled"] > 0], labels, resamples.weights)
    is_reached = np.isfinite(thresholds)
    count = dict(zip(COUNTS, _counts_at(thresholds, steps, resamples.weights), strict=True))

    found = count["matches"] + count["switches"]
    missed, false = labels - found, count["boxes"] - found
    curves = {  # (recalls, draws)
        "recall": ratio(found, labels),
        "motar": np.maximum(0, 1 - ratio(false, count["matches"])),
        "mota": np.maximum(0, 1 - ratio(missed + count["switches"] + false, labels)),
        "motp": ratio(count["distance_nm"], found) / NM_PER_M,
        "mt": count["mostly_tracked"],
        "ml": objects - count["not_lost"],
        "faf": 100 * ratio(false, samples + count["unlabelled_samples"]),
        "tp": count["matches"],
        "fp": false,
        "fn": missed,
        "ids": count["switches"],
        "frag": count["fragments"],
        "tid": SAMPLE_PERIOD_S * ratio(count["waits"], count["found_objects"]),
        "lgd": SAMPLE_PERIOD_S * ratio(count["longest_gaps"], count["found_objects"]),
    }
    worst: dict[str, float | Draws] = {**WORST, "ml": objects, "fn": labels}
    curves = {name: np.where(is_reached, curve, worst[name]) for name, curve in curves.items()}
    best = np.where(is_reached, curves["mota"], -1).argmax(axis=0)  # of equals, the highest recall
    figures = {
        "amota": curves["motar"].mean(axis=0),
        "amotp": curves["motp"].mean(axis=0),
        "gt": labels,
        **{name: curve[best, np.arange(len(best))] for name, curve in curves.items()},
    }
    return {name: np.where(labels > 0, draws, np.nan) for name, draws in figures.items()}


def _thresholds(recalled: pd.DataFrame, labels: Draws, weights: Weights) -> Floats:
    """(recalls, draws): the score down to which the matches make up that share of the labels."""
    scores, scenes = floats(recalled, "score"), ints(recalled, "scene_id")
    matches = ints(recalled, "recalled")
    thresholds = np.full((len(RECALLS), len(labels)), np.nan)
    for draw in np.flatnonzero(labels):
        repeats = matches * weights[:, draw][scenes]
        if len(drawn := np.flatnonzero(repeats)):
            # Between the first and the last match of one score, the curve is level.
            last = np.cumsum(repeats[drawn])
            ranks = np.column_stack([last - repeats[drawn] + 1, last]).ravel()
            curve = ranks / labels[draw], scores[drawn].repeat(2)
            thresholds[:, draw] = np.interp(RECALLS, *curve, right=np.nan)
    return thresholds


def _counts_at(thresholds: Floats, steps: pd.DataFrame, weights: Weights) -> Floats:
    """(COUNTS, recalls, draws) of the boxes that have at least the threshold's score."""
    falling = -np.nan_to_num(thresholds, nan=np.inf).ravel()
    ends = np.searchsorted(-floats(steps, "score"), falling, side="right")
    totals: Floats = _running_totals(
        np.array(steps["scene_id"], np.int64),
        np.array(floats(steps, COUNTS), order="C"),
        ends,
        np.argsort(ends),
        np.array(weights.T, np.float64, order="C"),
    )
    return totals.reshape(len(COUNTS), *thresholds.shape)


@njit(cache=True, nogil=True, fastmath=True)  # whole numbers, so the order of a sum is free
def _running_totals(
    scenes: Ints, gains: Floats, ends: Ints, order: Ints, repeats: Floats
) -> Floats:
    """One pass down the scores keeps each scene's counts, and weighs them at each threshold."""
    by_scene = np.zeros((gains.shape[1], repeats.shape[1]))
    totals = np.zeros((gains.shape[1], len(ends)))
    passed = 0
    for threshold in order:
        while passed < ends[threshold]:
            for count in range(len(totals)):
                by_scene[count, scenes[passed]] += gains[passed, count]
            passed += 1
        draw = threshold % len(repeats)
        for count in range(len(totals)):
            total = 0.0
            for scene in range(repeats.shape[1]):
                total += by_scene[count, scene] * repeats[draw, scene]
            totals[count, threshold] = total
    return totals
