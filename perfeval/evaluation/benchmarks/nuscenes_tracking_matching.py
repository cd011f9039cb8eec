"""CLEAR MOT's matching as motmetrics does it, at every score threshold.

A resample has thresholds of its own, so the devkit's 40 would not do. Objects and tracks that never
come near each other cannot change each other's matches. So each *cluster* of those that do is
replayed by itself, once for each score in it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Ints, Mask
from perfeval.core.tables import floats, ints
from perfeval.evaluation.benchmark import Tables
from perfeval.evaluation.benchmarks.nuscenes_tracking_paths import spans

MATCH_DISTANCE_M = 2.0
NM_PER_M = 1e9  # whole numbers add up alike in any order, and end the search for a best assignment
NONE, FAR = -1, 2**62
# `matches` leaves out `switches`. `waits` and `longest_gaps` are in samples, over `found_objects`.
REPLAYED = [
    *("matches", "switches", "distance_nm", "fragments", "waits", "longest_gaps"),
    *("found_objects", "mostly_tracked", "not_lost"),
]
MATCHES, SWITCHES, DISTANCE, FRAGMENTS, WAITS, LONGEST_GAPS, FOUND, TRACKED, NOT_LOST = range(9)
COUNTS = [*REPLAYED, "boxes", "unlabelled_samples"]
PLACE = ["cls_id", "scene_id"]


class Pairs(NamedTuple):
    """Labels and boxes that are near enough to match, by label."""

    starts: Ints  # of each label's pairs
    label: Ints
    box: Ints
    track: Ints
    level: Ints  # the first threshold that lets the box in
    distance_nm: Ints


def match_tracks(labels: pd.DataFrame, boxes: pd.DataFrame) -> Tables:
    """`steps` has what each count gains when the threshold sinks to `score`.

    Its `recalled` is how many boxes of that score match without a threshold.
    """
    # Among the labels of a class, the samples and the tracks of other classes do not exist.
    labels, boxes = (
        rows.assign(track=rows.groupby(["cls_id", "track"]).ngroup()) for rows in (labels, boxes)
    )
    scores = boxes[[*PLACE, "sample"]].assign(score=boxes["confidence"])
    best = scores.groupby([*PLACE, "sample"])["score"].max()
    unlabelled = best[~best.index.isin(pd.MultiIndex.from_frame(labels[[*PLACE, "sample"]]))]
    parts = [
        _replayed_steps(labels, boxes),
        scores.groupby([*PLACE, "score"]).size().reset_index(name="boxes"),
        unlabelled.reset_index().assign(unlabelled_samples=1),
    ]
    steps = pd.concat(parts).groupby([*PLACE, "score"])[[*COUNTS, "recalled"]].sum()
    totals = labels.groupby(PLACE).agg(
        labels=("track", "size"), objects=("track", "nunique"), samples=("sample", "nunique")
    )
    return {"steps": steps.astype(np.int64).reset_index(), "labels": totals.reset_index()}


def _near_pairs(labels: pd.DataFrame, boxes: pd.DataFrame) -> tuple[Ints, Ints, Ints]:
    """Rows of one sample and class, and their distance. NumPy sorts complex numbers as pairs."""
    class_count = 1 + max(ints(rows, "cls_id").max(initial=0) for rows in (labels, boxes))
    label_keys, box_keys = (
        ints(rows, "sample") * class_count + ints(rows, "cls_id") + 1j * floats(rows, "x")
        for rows in (labels, boxes)
    )
    order = np.argsort(box_keys, kind="stable")
    reach = 1j * MATCH_DISTANCE_M
    first, end = np.searchsorted(box_keys[order], [label_keys - reach, label_keys + reach])
    label, box = np.repeat(np.arange(len(labels)), end - first), order[spans(first, end - first)]
    distance_m = np.hypot(*(floats(labels, ["x", "y"])[label] - floats(boxes, ["x", "y"])[box]).T)
    near = distance_m < MATCH_DISTANCE_M
    return label[near], box[near], np.rint(distance_m[near] * NM_PER_M).astype(np.int64)


def _replayed_steps(labels: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components  # slow, and `analyze` needs none

    label, box, distance_nm = _near_pairs(labels, boxes)
    objects, tracks = ints(labels, "track"), ints(boxes, "track")
    nodes = len(labels) + len(boxes) + 1
    links = coo_array(
        (np.ones(len(box)), (objects[label], len(labels) + tracks[box])), (nodes,) * 2
    )
    clusters, names = pd.factorize(connected_components(links, directed=False)[1][objects])

    order = np.lexsort((ints(labels, "sample"), clusters))
    labels, objects, clusters = labels.iloc[order], objects[order], clusters[order]
    label = np.argsort(order)[label]
    by_label = np.argsort(label, kind="stable")
    label, box, distance_nm = label[by_label], box[by_label], distance_nm[by_label]
    scores = floats(boxes, "confidence")[box]
    _, examples, level = np.unique(
        clusters[label] - 1j * scores, return_index=True, return_inverse=True
    )
    level_clusters = clusters[label[examples]]
    pair_starts = np.searchsorted(label, np.arange(len(labels) + 1))
    sample_starts = np.unique(clusters + 1j * ints(labels, "sample"), return_index=True)[1]
    counts, is_recalled = _replay(
        np.searchsorted(clusters[sample_starts], np.arange(len(names) + 1)),
        level_clusters,
        np.append(sample_starts, len(labels)),
        objects,
        Pairs(pair_starts, label, pd.factorize(box)[0], tracks[box], level, distance_nm),
    )
    continues = np.flatnonzero(np.diff(level_clusters) == 0) + 1
    counts[continues] -= counts[continues - 1]
    return pd.DataFrame(counts, columns=REPLAYED).assign(
        **{name: ints(labels, name)[label[examples]] for name in PLACE},
        score=scores[examples],
        recalled=np.bincount(level[is_recalled], minlength=len(counts)),
    )


@njit(cache=True, nogil=True)
def _replay(
    cluster_starts: Ints, level_clusters: Ints, sample_starts: Ints, objects: Ints, pairs: Pairs
) -> tuple[Ints, Mask]:
    """REPLAYED at each level, and the pairs that match at the last level of their cluster.

    A cluster is a run of `sample_starts`, and each of those a run of labels.
    """
    counts = np.zeros((len(level_clusters), NOT_LOST + 1), np.int64)
    is_recalled = np.zeros(len(pairs.box), np.bool_)
    of_label, last_track = np.zeros(len(objects), np.int64), np.zeros(len(objects), np.int64)
    of_box = np.zeros(len(pairs.box), np.int64)  # as `of_label`, the chosen pair
    search = np.zeros((3, len(pairs.box)), np.int64)
    history = np.zeros((4, len(objects)), np.int64)
    for level in range(len(level_clusters)):
        cluster = level_clusters[level]
        first, end = (
            sample_starts[cluster_starts[cluster]],
            sample_starts[cluster_starts[cluster + 1]],
        )
        for label in range(first, end):
            of_label[label] = last_track[objects[label]] = NONE
        for pair in range(pairs.starts[first], pairs.starts[end]):
            of_box[pairs.box[pair]], is_recalled[pair] = NONE, False
        for sample in range(cluster_starts[cluster], cluster_starts[cluster + 1]):
            start, stop = sample_starts[sample], sample_starts[sample + 1]
            low, high = pairs.starts[start], pairs.starts[stop]
            # An object keeps its last track. Where two claim one, the earlier label has it.
            for pair in range(low, high):
                label, box = pairs.label[pair], pairs.box[pair]
                is_last = pairs.track[pair] == last_track[objects[label]]
                if is_last and pairs.level[pair] <= level and of_box[box] == NONE:
                    of_label[label] = of_box[box] = pair
            _assign(pairs, low, high, level, of_label, of_box, search)
            for label in range(start, stop):
                pair = of_label[label]
                if pair != NONE:
                    last, last_track[objects[label]] = last_track[objects[label]], pairs.track[pair]
                    is_recalled[pair] = last == NONE or last == pairs.track[pair]
                    counts[level, MATCHES] += is_recalled[pair]
                    counts[level, SWITCHES] += not is_recalled[pair]
                    counts[level, DISTANCE] += pairs.distance_nm[pair]
        _count_objects(objects[first:end], of_label[first:end], history, counts[level])
    return counts, is_recalled


@njit(cache=True, nogil=True)
def _assign(
    pairs: Pairs, low: int, high: int, level: int, of_label: Ints, of_box: Ints, search: Ints
) -> None:
    """Matches as many of a sample's free labels as can be, at the least distance in all.

    Each round adds one by the cheapest chain of exchanges, which Bellman and Ford's search finds.
    """
    cost_nm, reached_by = search[0], search[1]  # by box
    open_count = 0
    for pair in range(low, high):
        is_free = of_label[pairs.label[pair]] == NONE and of_box[pairs.box[pair]] == NONE
        if is_free and pairs.level[pair] <= level:
            search[2, open_count] = pair
            open_count += 1
    open_pairs = search[2, :open_count]
    while True:
        for pair in open_pairs:
            cost_nm[pairs.box[pair]] = FAR
        has_changed = True
        while has_changed:
            has_changed = False
            for pair in open_pairs:
                held, total_nm = of_label[pairs.label[pair]], pairs.distance_nm[pair]
                if held != NONE:
                    if cost_nm[pairs.box[held]] == FAR:
                        continue
                    total_nm += cost_nm[pairs.box[held]] - pairs.distance_nm[held]
                if total_nm < cost_nm[pairs.box[pair]]:
                    cost_nm[pairs.box[pair]], reached_by[pairs.box[pair]] = total_nm, pair
                    has_changed = True
        box, least_nm = NONE, FAR
        for pair in open_pairs:
            if of_box[pairs.box[pair]] == NONE and cost_nm[pairs.box[pair]] < least_nm:
                box, least_nm = pairs.box[pair], cost_nm[pairs.box[pair]]
        if box == NONE:
            return
        while box != NONE:
            pair = reached_by[box]
            held = of_label[pairs.label[pair]]
            of_label[pairs.label[pair]] = of_box[box] = pair
            box = NONE if held == NONE else pairs.box[held]


@njit(cache=True, nogil=True)
def _count_objects(objects: Ints, of_label: Ints, history: Ints, counts: Ints) -> None:
    """Adds what follows from each object's hits and misses. `history` is zero before and after."""
    labels, hits, gap, longest_gap = history[0], history[1], history[2], history[3]
    for label in range(len(objects)):
        one = objects[label]
        labels[one] += 1
        if of_label[label] == NONE:
            gap[one] += 1
            longest_gap[one] = max(longest_gap[one], gap[one])
            continue
        if not hits[one]:
            counts[WAITS] += gap[one]
        elif gap[one]:
            counts[FRAGMENTS] += 1
        hits[one] += 1
        gap[one] = 0
    for one in objects:
        if hits[one]:
            counts[FOUND] += 1
            counts[LONGEST_GAPS] += longest_gap[one]
            counts[TRACKED] += hits[one] / labels[one] >= 0.8
            counts[NOT_LOST] += hits[one] / labels[one] >= 0.2
        labels[one] = hits[one] = gap[one] = longest_gap[one] = 0
