import tracemalloc

import motmetrics
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from perfeval import InputError
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.sequences import Sequences, sequences
from perfeval.evaluation import identities
from perfeval.evaluation.hota import EPSILON, HOTA_ASSOCIATION, HOTA_THRESHOLDS
from perfeval.evaluation.identities import Sightings
from perfeval.evaluation.tracking.boxes import MAX_FRAME_BOXES
from perfeval.evaluation.tracking.counts import REPORTED_COUNTS, follow, sequence_counts
from perfeval.inference import world_tracker
from tests.evaluation.test_tracking import sequence, tracked
from tests.support import flat, write_tables

STEPS, IDS = 25, 7


def sightings(step, identity, left_px):
    box_px = left_px[:, None] * [1.0, 0, 1, 0] + [0, 0, 10, 10]
    return Sightings(np.arange(len(step)), step, identity, box_px)


def jostling(random, on_grid):
    """Boxes that come, go and cross. On a grid, many overlaps are equal."""
    step, identity = np.nonzero(random.random((STEPS, IDS)) < random.uniform(0.1, 1, IDS))
    left_px = 4 * identity + random.normal(0, 3, len(step))
    return sightings(step, identity, left_px.round() if on_grid else left_px)


def counts_of(labels, tracks):
    return sequence_counts(labels, tracks, follow(labels, tracks, 0.5), 0.5)


def frames_of(labels, tracks):
    for step in range(STEPS):
        one, other = labels[labels.step == step], tracks[tracks.step == step]
        yield one.identity, other.identity, iou_matrix(one.box_px, other.box_px)


@pytest.mark.parametrize("seed", range(24))
def test_the_counts_are_those_of_motmetrics_also_with_ties(seed, monkeypatch):
    monkeypatch.setattr(identities, "MAX_LOOSE_PAIRS", 10)
    random = np.random.default_rng(seed)
    labels, tracks = jostling(random, seed % 2), jostling(random, seed % 2)
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for objects, partners, iou in frames_of(labels, tracks):
        accumulator.update(objects, partners, np.where(iou >= 0.5, 1 - iou, np.nan))
    keys = [*REPORTED_COUNTS, "num_predictions", "idtp"]
    wanted = motmetrics.metrics.create().compute(accumulator, metrics=keys, return_dataframe=False)
    counts = counts_of(labels, tracks)
    assert {key: counts[key] for key in keys} == {key: wanted[key] for key in keys}

    followed, events = follow(labels, tracks, 0.5), accumulator.mot_events
    matches = events[events["Type"].isin(["MATCH", "SWITCH"])]
    assert followed.labels.identity.tolist() == matches["OId"].tolist()
    assert followed.tracks.identity.tolist() == matches["HId"].tolist()
    assert followed.is_switch.tolist() == (matches["Type"] == "SWITCH").tolist()
    assert counts["iou_sum"] == (1 - matches["D"]).sum()


@pytest.mark.parametrize("seed", range(8))
def test_hota_is_that_of_a_table_of_all_pairs(seed, monkeypatch):
    monkeypatch.setattr(identities, "MAX_LOOSE_PAIRS", 10)
    random = np.random.default_rng(seed)
    labels, tracks = jostling(random, seed % 2), jostling(random, seed % 2)
    together, lengths = np.zeros((2, IDS, IDS))
    for objects, partners, iou in frames_of(labels, tracks):
        rivals = iou.sum(axis=0) + iou.sum(axis=1, keepdims=True) - iou
        together[np.ix_(objects, partners)] += iou / np.maximum(rivals, EPSILON)
        lengths[objects] += 1
        lengths[:, partners] += 1
    hits = np.zeros((len(HOTA_THRESHOLDS), IDS, IDS))
    for objects, partners, iou in frames_of(labels, tracks):
        pairs = np.ix_(objects, partners)
        merit = together[pairs] / (lengths - together)[pairs] * iou
        rows, columns = linear_sum_assignment(merit, maximize=True)
        is_hit = iou[rows, columns] >= HOTA_THRESHOLDS[:, None] - EPSILON
        hits[:, objects[rows], partners[columns]] += is_hit
    wanted = (hits * hits / np.maximum(lengths - hits, 1)).sum(axis=(1, 2))
    counts = counts_of(labels, tracks)
    assert [counts[key] for key in HOTA_ASSOCIATION] == pytest.approx(wanted, rel=1e-12)


def test_ten_thousand_identities_take_memory_in_step_with_their_boxes():
    """Each object is there for two frames. Its track takes over the next object after one."""
    step, lane = np.divmod(np.arange(20_000), 100)
    labels = sightings(step, step // 2 * 100 + lane, 20 * lane)
    tracks = sightings(step, (step + 1) // 2 * 100 + lane, 20 * lane)
    counts_of(labels[step < 2], tracks[step < 2])  # loads what it needs
    tracemalloc.start()
    counts = counts_of(labels, tracks)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts["idtp"], counts["num_switches"], counts["num_misses"]) == (10_000, 10_000, 0)
    assert peak_bytes < 500 * len(labels)


def test_boxes_are_shared_out_among_the_sequences_in_time_order():
    random = np.random.default_rng(0)
    frames = pd.DataFrame(
        {
            "scene": random.choice(["b", "a", "c"], 40),
            "camera": pd.array(random.choice(np.array(["rear", None, "a"]), 40), "str"),
            "time_s": random.integers(0, 9, 40).astype(float),
        }
    )
    boxes = pd.DataFrame({"sample_index": random.integers(0, 40, 30)})
    shared = Sequences(frames)
    steps = shared.steps_of(boxes)
    for (*name, wanted), *found, rows in zip(
        sequences(frames), shared.names, shared.frames, shared.rows_of(boxes), strict=True
    ):
        assert [tuple(name), wanted.index.tolist()] == [found[0], found[1].tolist()]
        assert rows.tolist() == boxes.index[boxes["sample_index"].isin(wanted.index)].tolist()
        assert wanted.index[steps[rows]].tolist() == boxes["sample_index"][rows].tolist()


def test_the_world_tracker_loses_nothing_by_weighing_only_near_pairs(monkeypatch):
    random = np.random.default_rng(0)
    boxes = [
        flat((x, 40, x + size, 40 + size), frame=f"f{n}", track_id=k + 1)
        for n in range(6)
        for k, (x, size) in enumerate(random.uniform([0, 10], [500, 90], (12, 2)))
    ]
    words = write_tables(boxes, boxes, sequence(6))
    monkeypatch.setattr(world_tracker, "PAIRS_AT_ONCE", 30)
    near = tracked(*words).scored.tracks["track_id"]
    monkeypatch.undo()
    within_reach = world_tracker._within_reach
    monkeypatch.setattr(
        world_tracker, "_within_reach", lambda old, new, _: within_reach(old, new, np.inf)
    )
    assert 12 < near.nunique() < len(near)
    assert near.equals(tracked(*words).scored.tracks["track_id"])


def test_a_frame_past_the_limit_is_refused():
    crowd = [flat(frame="f1", track_id=n + 1) for n in range(MAX_FRAME_BOXES + 1)]
    with pytest.raises(InputError, match="f1 has 5,001 predictions to track, and the limit is 5,0"):
        tracked(*write_tables(crowd[:1], crowd, sequence(2)))
