"""HOTA as TrackEval defines it: the counts of one sequence, and the figure from their sums."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from perfeval.core.geometry import Floats, Ints
from perfeval.evaluation.resampling import Draws, ratio

HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05)
HOTA_HITS = [f"hota_hits_{n}" for n in range(len(HOTA_THRESHOLDS))]
HOTA_ASSOCIATION = [f"hota_association_{n}" for n in range(len(HOTA_THRESHOLDS))]
EPSILON = np.finfo(float).eps


@dataclass(frozen=True)
class Step:
    """One frame: who is in it, and how much each label overlaps each track."""

    objects: Ints
    tracks: Ints
    iou: Floats


def hota_counts(steps: list[Step], object_count: int, track_count: int) -> dict[str, float]:
    """Luiten et al., 2021. Matches are chosen by overlap times how well two ids align overall."""
    together = np.zeros((object_count, track_count))
    lengths = np.zeros_like(together)  # frames of the object plus frames of the track
    for step in steps:
        rivals = step.iou.sum(axis=0) + step.iou.sum(axis=1, keepdims=True) - step.iou
        together[np.ix_(step.objects, step.tracks)] += step.iou / np.maximum(rivals, EPSILON)
        lengths[step.objects] += 1
        lengths[:, step.tracks] += 1
    alignment = together / np.maximum(lengths - together, EPSILON)

    pairs, ious = [], []
    for step in steps:
        merit = alignment[np.ix_(step.objects, step.tracks)] * step.iou
        rows, columns = linear_sum_assignment(merit, maximize=True)
        pairs.append(step.objects[rows] * track_count + step.tracks[columns])
        ious.append(step.iou[rows, columns])
    counts, pair, iou = {}, np.concatenate(pairs), np.concatenate(ious)
    for threshold, hits_key, association_key in zip(
        HOTA_THRESHOLDS, HOTA_HITS, HOTA_ASSOCIATION, strict=True
    ):
        distinct, hits = np.unique(pair[iou >= threshold - EPSILON], return_counts=True)
        counts[hits_key] = float(hits.sum())
        counts[association_key] = float((hits * hits / (lengths.ravel()[distinct] - hits)).sum())
    return counts


def hota(sums: Mapping[str, Draws], boxes: Draws) -> Draws:
    """`boxes` counts those of labels and of tracks together."""
    # Detection accuracy times association accuracy; their count of hits cancels.
    products = [
        ratio(sums[both], boxes - sums[hits])
        for hits, both in zip(HOTA_HITS, HOTA_ASSOCIATION, strict=True)
    ]
    return np.asarray(np.sqrt(products).mean(axis=0))
