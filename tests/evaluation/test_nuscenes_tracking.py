"""nuScenes' tracking benchmark: on paper, against the devkit, and through the commands."""

import json
import lzma
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from benchmarks.nuscenes_drives import random_drives, write_drives
from benchmarks.nuscenes_tracking import differences, loaded_devkit, loaded_entry, our_score
from perfeval.core.tables import BOX_3D
from perfeval.evaluation.benchmarks.nuscenes_tracking import BENCHMARK, NAME
from perfeval.evaluation.benchmarks.nuscenes_tracking_matching import match_tracks
from perfeval.evaluation.resampling import RESAMPLED, Resamples
from tests.support import needs_devkit, perfeval

NO_PICTURES = (
    "visuals.enabled=false",
    "switch_pictures=0",
    "clip_frames=0",
    "bootstrap.resamples=50",
)


def path(steps, id="a", x=20.0, y=0.0, name="car", score=0.5):
    return pd.DataFrame({"step": steps}).assign(scene=0, id=id, x=x, y=y, name=name, score=score)


def entered(labels, boxes, *overrides, steps=10):
    root = Path(tempfile.mkdtemp(dir=".")).absolute()
    drives = (pd.concat(rows, ignore_index=True) for rows in (labels, boxes))
    return loaded_entry(*write_drives(root, *drives, steps), *overrides)


def figures(entry, *keys):
    tree = our_score(entry).tree
    return [tree[key] for key in keys]


def caveats(entry):
    return "; ".join(map(str, BENCHMARK.match(entry).caveats[NAME]))


def in_cameras(entry, tracker="given", **columns):
    """As a table of tracks, or as a tracker's output."""
    rows = entry.predictions.rows.assign(**columns)
    config = replace(entry.config, tracker=tracker)
    return replace(
        entry, config=config, predictions=replace(entry.predictions, rows=rows, world=None)
    )


def test_a_late_start_a_switch_and_a_false_track_on_paper():
    boxes = [path([2, 3, 4], "first", y=0.5), path([7, 8, 9], "second", y=1.0)]
    tree = our_score(entered([path(range(10))], [*boxes, path([0], "false", y=9)])).tree
    # 5 matches and a switch. A recall of 0.5 reaches 18 of the 40 levels, with MOTAR 1 - 1/5.
    expected = {
        **{"amota": 0.8 * 18 / 40, "amotp": (0.75 * 18 + 2 * 22) / 40, "recall": 0.6, "motar": 0.8},
        **{"mota": 0.4, "motp": 0.75, "mt": 0, "ml": 0, "faf": 10, "gt": 10, "tp": 5, "fp": 1},
        **{"fn": 4, "ids": 1, "frag": 1, "tid": 1.0, "lgd": 1.0},
    }
    assert {key: tree[key] for key in expected} == pytest.approx(expected)
    assert {key: tree[f"class_{key}"]["car"] for key in expected} == pytest.approx(expected)
    assert tree["class_amota"]["bus"] is None


def test_a_track_has_its_mean_score_and_its_gaps_are_filled_as_in_the_devkit():
    # The filled boxes lie at y = 2 and y = 1, not at 1 and 2. The false one scores under the mean.
    labels = [path(range(4), y=[0, 2, 1, 3])]
    boxes = [path([0, 3], y=[0, 3], score=[0.25, 0.75]), path([0], "false", y=9, score=0.375)]
    assert figures(entered(labels, boxes), "amota", "amotp", "tp", "fp") == [1, 0, 4, 0]


def test_an_object_keeps_its_track_though_another_is_nearer():
    boxes = [path([0, 1, 2], "old", y=[1.5, 1.5, 2.0]), path([1, 2], "near")]
    found = figures(entered([path(range(3))], boxes), "tp", "ids", "fp", "motp")
    assert found == pytest.approx([2, 1, 2, 1.0])  # at exactly 2 m it loses it


def test_a_class_that_reaches_no_recall_has_the_worst_values():
    entry = entered([path(range(10)), path([0], "b", y=5)], [path([0])])
    keys = "amota", "amotp", "recall", "faf", "tid", "ml", "fn", "tp", "fp", "ids", "frag"
    assert figures(entry, *keys) == [0, 2, 0, 500, 20, 2, 11, 0, None, None, None]


def test_only_boxes_that_pass_the_filters_count():
    uncounted = [path([0], "far", x=50), path([0], "parked", y=8, name="bicycle")]
    labels = [path([0]), path([0], "rack", y=8, name="rack"), *uncounted]
    entry = entered(labels, [*uncounted, path([0], "cone", y=-8, name="traffic_cone")])
    assert figures(entry, "gt", "amota") == [1, 0]
    assert "nothing is predicted for car" in caveats(entry)
    assert set(figures(entered(uncounted[:1], [path([0])]), "amota", "ids", "gt")) == {None}


def test_a_crowd_gets_the_most_matches_at_the_least_distance():
    rng, count, samples = np.random.default_rng(0), 9, 60
    places_m = rng.uniform(0, 6, (2, samples, count, 2))
    number = np.arange(samples * count)
    labels, boxes = (
        pd.DataFrame(side.reshape(-1, 2), columns=["x", "y"]).assign(
            scene_id=number // count, sample=number // count, cls_id=0, track=number, confidence=1.0
        )
        for side in places_m
    )
    steps = match_tracks(labels, boxes)["steps"]
    assert len(steps) == samples
    for step, labels_m, boxes_m in zip(steps.itertuples(), *places_m, strict=True):
        distance_m = np.linalg.norm(labels_m[:, None] - boxes_m, axis=2)
        chosen_m = distance_m[linear_sum_assignment(np.where(distance_m < 2, distance_m, 1000))]
        near_m = chosen_m[chosen_m < 2]
        assert (step.matches, step.distance_nm / 1e9) == pytest.approx((len(near_m), near_m.sum()))


@pytest.mark.filterwarnings("ignore")  # the devkit's
@needs_devkit
def test_random_scenes_score_as_in_the_devkit(tmp_path):
    drives = random_drives(4, scenes=2, steps=10, objects=5, classes=2)
    score = our_score(loaded_entry(*write_drives(tmp_path, *drives, 10, jitter_us=50_000)))
    summary = loaded_devkit(tmp_path, tmp_path / "tracks.json").evaluate()[0].serialize()
    assert 0 < summary["amota"] < 1
    assert summary["ids"] > 0
    assert differences(score, summary) == {}


def test_real_tracks_score_as_in_the_devkit(real_data):
    packed = real_data / "predictions/nuscenes-tracks-camera.json.xz"
    Path("tracks.json").write_bytes(lzma.decompress(packed.read_bytes()))
    root = real_data / "nuscenes-mini-val"
    entry = loaded_entry("data=nuscenes_mini", f"data.root={root}", "predictions=tracks.json")
    tree = our_score(entry).tree
    expected = json.loads((real_data / "expected-benchmarks.json").read_text())
    for key, value in expected["nuscenes-tracks-camera"][NAME].items():
        assert tree[key] == pytest.approx(value, abs=1e-8), key
    assert caveats(entry) == (
        "it is on 81 of the 6,019 samples of val; there are no labels of trailer"
    )


def test_a_resample_scores_as_its_scenes_repeated():
    drives = random_drives(5, scenes=4, steps=8, objects=10, classes=4)
    tables = BENCHMARK.match(entered(*([rows] for rows in drives), steps=8)).tables
    resamples = Resamples.of_scenes(4, 3)
    (score,) = BENCHMARK.reduce(tables, resamples)
    for draw in range(RESAMPLED.start, resamples.weights.shape[1]):
        chosen = np.repeat(np.arange(4), resamples.weights[:, draw])
        repeated = (
            [rows[rows["scene"] == scene].assign(scene=new) for new, scene in enumerate(chosen)]
            for rows in drives
        )
        expected = our_score(entered(*repeated, steps=8)).figures
        found = {key: figure.draws[draw] for key, figure in score.figures.items()}
        assert found == pytest.approx({k: f.draws[0] for k, f in expected.items()}, nan_ok=True)
    empty = resamples.weights.sum(axis=0) == 0
    assert empty.any()
    assert all(np.isnan(figure.draws[empty]).all() for figure in score.figures.values())


def test_a_submission_counts_all_around_and_a_table_only_in_view():
    paths = [path(range(4)), path(range(4), "beside", x=0, y=20), path([0], "behind", x=-20)]
    entry = entered(paths, paths, "data.cameras=[CAM_FRONT]", "conf=0.9")
    assert figures(entry, "gt", "amota") == [9, 1]
    assert "CAM_FRONT" not in caveats(entry)
    assert figures(in_cameras(entry), "gt", "amota", "amotp") == pytest.approx([4, 1, 0])
    assert "only boxes in the view of CAM_FRONT count" in caveats(in_cameras(entry))


def test_a_trackers_ids_hold_in_one_camera_and_a_tables_in_all():
    passing = [path(range(5), x=[20, 20, 0, -20, -20], y=[0, 0, 20, 0, 0])]
    entry = entered(passing, passing)
    assert figures(in_cameras(entry), "gt", "fn", "fp", "ids") == [4, 0, 0, 0]
    tracked = in_cameras(entry, "world")
    assert figures(tracked, "gt", "fn", "fp", "ids") == [4, 0, 0, 1]
    assert "each camera was tracked by itself" in caveats(tracked)
    assert "were cut off" in caveats(tracked)


def test_boxes_that_are_left_out_are_counted():
    boxes = [path([0, 1]), path([1], y=9, score=0.25), path([0, 1], "other", y=-9, score=0.125)]
    entry = entered([path([0, 1])], boxes)
    assert figures(entry, "amota", "fp") == [1, 0]
    assert "repeat a track id within their sample are left out (1)" in caveats(entry)
    rows = entry.predictions.rows
    for column, reason in (("track_id", "no track id"), ("z", "no 3D box")):
        partly = in_cameras(entry, **{column: rows[column].where(rows["track_id"] != "other")})
        assert f"have {reason} are left out (2)" in caveats(partly)


def test_what_is_missing_is_named():
    entry = entered([path([0])], [path([0])])
    assert BENCHMARK.lacks(entry) is None
    flat = in_cameras(entry, **dict.fromkeys(BOX_3D, np.nan))
    assert BENCHMARK.lacks(flat) == "tracks with 3D boxes"
    untracked = replace(entry.predictions, world=entry.predictions.world.assign(track_id=None))
    assert "tracking_id" in BENCHMARK.lacks(replace(entry, predictions=untracked))
    assert "labels" in BENCHMARK.lacks(replace(entry, dataset=replace(entry.dataset, world=None)))


def test_a_gate_on_amota_fails_worse_tracks(tmp_path):
    cars = [path(range(6), n, y=6.0 * n - 6).assign(scene=s) for s in range(10) for n in range(2)]
    labels = pd.concat(cars, ignore_index=True)
    worse = labels.assign(id=labels["id"] + 10 * (labels["step"] > 2), x=21 + labels["scene"] / 50)
    data = write_drives(tmp_path / "data", labels, labels, 6)
    write_drives(tmp_path / "worse", labels, worse, 6)
    good = perfeval("track", *data, *NO_PICTURES, "tracker=world", "out=a")
    given = "predictions=worse/tracks.json", "tracker=given"
    bad = perfeval("track", *data[:-1], *NO_PICTURES, *given, "out=b")
    assert (good[NAME]["amota"], good[NAME]["ids"], bad[NAME]["ids"]) == (1, 0, 20)
    assert bad[NAME]["amota"] == pytest.approx(32 / 40)  # a recall of 5/6 reaches 32 levels
    interval = bad["benchmarks"][NAME]["intervals"]["amotp"]
    assert interval["low"] < bad[NAME]["amotp"] < interval["high"]

    Path("gate.yaml").write_text(f"rules: [{{metric: {NAME}/amota, max_drop: 0.01}}]")
    perfeval("compare", "a=a", "b=b", "gate=gate.yaml", "out=fell", status=3)
    changes = pd.read_csv("fell/deltas.csv").set_index("key")
    for key, sign in (("amota", -1), ("amotp", 1), ("ids", 1), ("class_ids/car", 1)):
        change = changes.loc[f"{NAME}/{key}"]
        assert (np.sign(change["delta"]), change["verdict"]) == (sign, "worse"), key
