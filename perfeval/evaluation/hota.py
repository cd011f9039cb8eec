"""HOTA as TrackEval defines it: the counts of one sequence, and the figure from their sums."""

from collections.abc import Mapping

import numpy as np

from perfeval.core.geometry import Floats, Ints
from perfeval.evaluation.identities import PairSums, Sightings, steps_of
from perfeval.evaluation.resampling import Draws, ratio

HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05)
HOTA_HITS = [f"hota_hits_{n}" for n in range(len(HOTA_THRESHOLDS))]
HOTA_ASSOCIATION = [f"hota_association_{n}" for n in range(len(HOTA_THRESHOLDS))]
EPSILON = np.finfo(float).eps


def hota_counts(labels: Sightings, tracks: Sightings) -> dict[str, float]:
    """Luiten et al., 2021. Matches are chosen by overlap times how well two ids align overall."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and `analyze` needs none

    shares = PairSums(tracks.identity_count)
    for step in steps_of(labels, tracks):
        rows, columns = np.nonzero(step.iou)
        iou = step.iou[rows, columns]
        rivals = step.iou.sum(axis=0)[columns] + step.iou.sum(axis=1)[rows] - iou
        shares.add(shares.pairs(step, rows, columns), iou / np.maximum(rivals, EPSILON))
    pairs, together = shares.totals()
    objects, partners = np.divmod(pairs, tracks.identity_count)
    lengths = np.bincount(labels.identity)[objects] + np.bincount(tracks.identity)[partners]
    alignment = together / np.maximum(lengths - together, EPSILON)

    matched, ious = [np.empty(0, np.int64)], [np.empty(0)]
    for step in steps_of(labels, tracks):
        rows, columns = np.nonzero(step.iou)
        merit = np.zeros(step.iou.shape)
        merit[rows, columns] = alignment[pairs.searchsorted(shares.pairs(step, rows, columns))]
        merit *= step.iou
        rows, columns = linear_sum_assignment(merit, maximize=True)
        matched.append(shares.pairs(step, rows, columns))
        ious.append(step.iou[rows, columns])
    return _by_threshold(pairs.searchsorted(np.concatenate(matched)), np.concatenate(ious), lengths)


def _by_threshold(pair: Ints, iou: Floats, lengths: Ints) -> dict[str, float]:
    """`lengths` has the frames of each pair's object plus those of its track."""
    counts = {}
    for threshold, hits_key, association_key in zip(
        HOTA_THRESHOLDS, HOTA_HITS, HOTA_ASSOCIATION, strict=True
    ):
        distinct, hits = np.unique(pair[iou >= threshold - EPSILON], return_counts=True)
        counts[hits_key] = float(hits.sum())
        counts[association_key] = float((hits * hits / (lengths[distinct] - hits)).sum())
    return counts


def hota(sums: Mapping[str, Draws], boxes: Draws) -> Draws:
    """`boxes` counts those of labels and of tracks together."""
    # Detection accuracy times association accuracy; their count of hits cancels.
    products = [
        ratio(sums[both], boxes - sums[hits])
        for hits, both in zip(HOTA_HITS, HOTA_ASSOCIATION, strict=True)
    ]
    return np.asarray(np.sqrt(products).mean(axis=0))
