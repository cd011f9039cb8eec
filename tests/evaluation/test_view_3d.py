"""The view `3d`: by hand, against a plain implementation, and on real detectors' files."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from perfeval import Detections, InputError, analyze
from perfeval.evaluation.match import match_all
from perfeval.evaluation.registry import views_of
from tests.support import (
    AWAY,
    QUICK,
    SIX_CAMERAS,
    TINY_DEMO,
    car,
    flat,
    overall,
    perfeval,
    random_drive,
    score,
    write_tables,
)

TEN = "taxonomy=nuscenes10"
COUNTS = "gt_total", "matched_at_conf", "pred_total_at_conf"


def figures(result):
    return result.summary["3d"]["overall"]


def counts(result):
    return tuple(figures(result)[key] for key in COUNTS)


def two_cameras(**changes):
    """At (100, 200) in the world: `a` looks along its x, and `b` 40 degrees to the left of that."""
    looking_along_x = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    turns = Rotation.from_euler("z", [[0], [40]], degrees=True) * looking_along_x
    poses = pd.DataFrame(turns.as_quat(), columns=["pose_qx", "pose_qy", "pose_qz", "pose_qw"])
    place = {"pose_x": 100, "pose_y": 200, "pose_z": 1.5, "scene": "s", "time_s": [0, 0.02]}
    return poses.assign(frame_name=["a", "b"], camera=["A", "B"], **place | changes)


def on_the_seam(frame, range_m=20.0, **more):
    """20 degrees from each camera's axis, heading along the world's x."""
    side = -1 if frame == "a" else 1
    x_m, z_m = side * range_m * np.sin(np.radians(20)), range_m * np.cos(np.radians(20))
    yaw = AWAY + (0 if frame == "a" else np.radians(40))
    return car(frame=frame, x=x_m, z=z_m, yaw=yaw, **more)


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ((), [True, False, False]),
        (("match_distance_m=3",), [True, True, True]),
        (("match_distance_share=0.05",), [True, False, True]),
        # Along its length of 4 m, a shift of d leaves IoU (4 - d) / (4 + d): 1/3, 0.23 and 1/7.
        (("match=iou_bev", "iou=0.2"), [True, True, False]),
        (("match=iou_3d", "iou=0.2"), [True, False, False]),
    ],
)
def test_what_is_close_enough(words, found):
    labels = [car(frame="a"), car(frame="b"), car(frame="c", z=60.0)]
    boxes = [car(frame="a", z=22.0), car(frame="b", z=22.5, y=0.25), car(frame="c", z=63.0)]
    objects = score(labels, boxes, *words).table("objects", "3d").query("outcome != 'false'")
    assert (objects["outcome"] == "found").tolist() == found


def test_the_most_confident_takes_the_nearest_free_label():
    labels = [car(x=0.0), car(x=2.5)]
    found = [car(x=1.0, confidence=0.9), car(x=0.1, confidence=0.8), car(x=9.0, confidence=0.1)]
    result = score(labels, found)
    assert counts(result) == (2, 1, 2)
    assert result.table("records", "3d")[["gt_x_m", "confidence"]].to_numpy().tolist() == [[0, 0.9]]
    false = result.table("bad_cases_false_positive", "3d").iloc[0]
    assert (false["error_kind"], false["nearest_distance_m"]) == ("duplicate", pytest.approx(0.1))
    assert figures(result)["map"] == pytest.approx(51 / 101)


def test_errors_lie_along_and_across_the_line_of_sight():
    # The line of sight is (0.6, 0.8). The box is 1.5 m further along it, and 0.5 m to its right.
    label = car(x=15.0, z=20.0, vx=3.0, vz=0.0)
    found = car(x=15 + 0.9 + 0.4, z=20 + 1.2 - 0.3, y=0.5, yaw=AWAY + np.pi + 0.1, vx=0.0, vz=4.0)
    wanted = {
        "z_bias_m": 1.5,
        "z_rel_median": 1.5 / 25,
        "x_abs_mae_m": 0.5,
        "y_abs_mae_m": 0.25,
        "yaw_mae_deg": np.degrees(0.1),
        "heading_flip_rate": 1,
        "velocity_mae_mps": 5,
    }
    result = score([label], [found])
    assert {key: figures(result)[key] for key in wanted} == pytest.approx(wanted)
    assert result.table("objects", "3d")["range_m"].tolist() == [25]
    assert figures(score([car()], [found | {"x": 0.0}]))["velocity_mae_mps"] is None


def test_kinds_of_error():
    labels = [car(frame=name) for name in "abcde"]
    found = [
        car(frame="a", z=32.0),  # far off, but on the label in the image
        car(frame="b", cls="truck"),
        car(frame="c", cls="truck", z=23.0),
        car(frame="d", x=-15.0, box=(0, 400, 100, 500)),
        car(frame="e", confidence=0.1),
    ]
    objects = score(labels, found, TEN).table("objects", "3d").fillna({"confused_with": ""})
    kinds = objects.groupby("outcome")[["error_kind", "confused_with"]].agg(list)
    assert kinds.loc["false"].tolist() == [
        ["localisation", "class", "both", "background"],
        ["", "car", "car", ""],
    ]
    assert kinds.loc["missed"].tolist() == [
        ["localisation", "class", "missed", "missed", "low_confidence"],
        ["", "truck", "", "", ""],
    ]


def test_ignored_labels_and_regions_excuse():
    labels = [
        car(frame="a", difficulty=3),
        flat(frame="b", ignored_region=True),
        car(frame="c", difficulty=3),
        car(frame="c", x=1.0, difficulty=0),
        car(frame="d", difficulty=3),
    ]
    found = [car(frame="a", z=21.0), car(frame="b"), car(frame="c"), car(frame="d", z=23.0)]
    result = score(labels, found, "ignore.max_difficulty=2")
    assert counts(result) == (1, 1, 2)
    assert result.table("bad_cases_false_positive", "3d")["frame_name"].tolist() == ["d"]


def test_boxes_without_3d_are_left_out_and_counted(capsys):
    boxes = [car(), flat((0, 0, 90, 90)), flat((100, 0, 190, 90))]
    summary = perfeval("analyze", *write_tables(boxes[:2], boxes), *QUICK, "out=out")
    assert [summary["3d"]["overall"][key] for key in COUNTS] == [1, 1, 1]
    tally = summary["3d"]["boxes"]
    assert (tally["labels_without_3d"], tally["detections_without_3d"]) == (1, 2)
    assert "1 labels and 2 detections have no 3D box" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("label", "found", "why"),
    [
        (car(), flat(), "the model gives no 3D boxes"),
        (flat(), car(), "the labels have no 3D boxes"),
    ],
)
def test_without_3d_on_a_side_one_line_says_why(label, found, why, capsys):
    words, line = write_tables([label], [found]), f"There is no view 3d, because {why}."
    summary = perfeval("analyze", *words, *QUICK, "out=out")
    assert ("3d" in summary, Path("out/3d").exists()) == (False, False)
    assert summary["absent_views"] == {"3d": line}
    assert (
        capsys.readouterr().err.count(line) == Path("out/report.html").read_text().count(line) == 1
    )
    with pytest.raises(InputError, match=why):
        analyze(*words).table("objects", "3d")


def test_match_none_turns_it_off():
    summary = score([car()], [car()], "match=none").summary
    assert ("3d" in summary, summary["absent_views"]) == (False, {})


def test_an_object_on_the_seam_counts_once():
    labels = [on_the_seam("a"), on_the_seam("b")]
    found = [on_the_seam("a", 21.0, confidence=0.6), on_the_seam("b", 19.5, confidence=0.7)]
    result = score(labels, found, frames=two_cameras())
    assert (counts(result), overall(result)["gt_total"]) == ((1, 1, 1), 2)
    record = result.table("records", "3d").iloc[0]
    assert record[["confidence", "z_signed_m", "x_abs_m", "yaw_abs_deg"]].tolist() == pytest.approx(
        [0.7, -0.5, 0, 0], abs=1e-6
    )
    # Either camera may find it.
    for box in found:
        assert counts(score(labels, [box], frames=two_cameras())) == (1, 1, 1)
    assert counts(score(labels, found, "merge_distance_m=1", frames=two_cameras())) == (1, 1, 2)


def test_a_box_absorbs_one_of_each_other_camera_and_none_of_its_own():
    found = [
        on_the_seam("a", 20.0, confidence=0.9),
        on_the_seam("b", 20.5, confidence=0.8),
        on_the_seam("b", 21.0, confidence=0.7),
        on_the_seam("b", 20.0, confidence=0.6, cls="bus"),
    ]
    result = score([on_the_seam("a")], found, TEN, frames=two_cameras())
    assert result.table("objects", "3d")["confidence"].tolist() == [0.9, 0.7, 0.6]


def test_range_is_from_the_car_where_the_frames_give_it():
    frames = two_cameras(ego_x=95.0, ego_y=200.0, ego_z=0.0)
    objects = score([car(frame="a")], [car(frame="a")], frames=frames).table("objects", "3d")
    assert objects[["z", "range_m"]].to_numpy().tolist() == [pytest.approx([20, 25])]


def test_cameras_that_cannot_be_merged_are_named():
    labels = [on_the_seam("a"), on_the_seam("b")]
    for frames in (two_cameras(time_s=[0, 1]), two_cameras().drop(columns="pose_x")):
        summary = score(labels, labels, frames=frames).summary["3d"]
        assert summary["overall"]["gt_total"] == 2
        assert "2 frames share their instant with no other camera" in summary["notes"][-1]


def test_a_dropped_frame_does_not_mispair_the_rest():
    frames = pd.concat(
        two_cameras(time_s=step / 30).assign(frame_name=[f"a{step}", f"b{step}"], pose_x=step)
        for step in range(4)
    )[1:]
    labels = [on_the_seam(name[0]) | {"frame_name": name} for name in frames["frame_name"]]
    assert counts(score(labels, labels, frames=frames)) == (4, 4, 4)


def test_frames_of_one_time_or_token_are_merged_without_the_cameras_names():
    labels = [on_the_seam("a"), on_the_seam("b")]
    for frames in (two_cameras(time_s=0), two_cameras(sample_token="t")):
        assert counts(score(labels, labels, frames=frames.drop(columns="camera"))) == (1, 1, 1)


@pytest.mark.parametrize(
    ("frames", "range_m", "warning"),
    [
        (two_cameras().drop(columns="scene"), 20.0, "several cameras but have no scenes"),
        (two_cameras(), 20.3, "1 labels lie within merge_distance_m"),
        (two_cameras(ego_x=0, ego_y=0), 20.0, "ego_x and ego_y are far from the camera"),
    ],
)
def test_what_would_double_or_misplace_objects_is_named(frames, range_m, warning):
    labels = [on_the_seam("a"), on_the_seam("b", range_m)]
    result = score(labels, labels, frames=frames)
    assert warning in result.summary["3d"]["notes"][-1]
    assert result.table("objects", "3d")["range_m"][0] == pytest.approx(20)


class Oracle:
    """A per-camera model that gives each camera's labels, each a little off."""

    def __init__(self, objects):
        self.objects, self.class_names = objects, sorted(objects["cls_name"].unique())

    def detect(self, crops):
        return [self.seen(self.objects.query("frame_name == @crop.frame_name")) for crop in crops]

    def seen(self, rows):
        boxes_3d = rows[["x", "y", "z", "length", "width", "height", "yaw"]] + [
            0.1,
            0,
            0.1,
            0,
            0,
            0,
            0,
        ]
        return Detections(
            rows[["x1", "y1", "x2", "y2"]].to_numpy(),
            np.full(len(rows), 0.9),
            [self.class_names.index(name) for name in rows["cls_name"]],
            boxes_3d=boxes_3d.to_numpy(),
        )


def test_a_per_camera_model_on_six_cameras_is_merged():
    words = *TINY_DEMO, SIX_CAMERAS, "roi=whole", "bootstrap.resamples=0"
    labels = analyze(*words, "predictions=ground_truth").table("objects")
    result = analyze(*words, detector=Oracle(labels))
    instants = labels.assign(time_s=(labels["time_s"] * 2).round())
    objects = len(instants.drop_duplicates(["scene", "time_s", "track_id"]))
    assert counts(result) == (objects,) * 3
    assert objects < len(labels) == overall(result)["gt_total"]


def plainly_matched(labels, found):
    """Whether each detection is right, by falling confidence, and that order."""
    free, right = set(labels.index), []
    found = found.sort_values("confidence", ascending=False)
    for box in found.itertuples():
        alike = labels[
            (labels["frame_name"] == box.frame_name) & (labels["cls_name"] == box.cls_name)
        ]
        gaps = np.hypot(alike["x"] - box.x, alike["z"] - box.z)
        gaps = gaps[(gaps <= 2) & gaps.index.isin(free)]
        right.append(len(gaps) > 0)
        free -= {gaps.idxmin()} if len(gaps) else set()
    return found.assign(right=right)


@pytest.mark.parametrize("seed", range(3))
def test_counts_and_ap_equal_a_plain_implementation(seed):
    frames, labels, found = random_drive(seed, objects=25)
    for rows in (labels, found):
        rows[["x", "z"]] *= 0.3  # crowded, so that labels are contested
    found["z"] += np.random.default_rng(seed).normal(0, 1.3, len(found))
    found["confidence"] += np.arange(len(found)) * 1e-6
    ranked, aps = plainly_matched(labels, found), {}
    for name, rows in ranked.groupby("cls_name"):
        hits = rows["right"].cumsum().to_numpy()
        recall, precision = (
            hits / (labels["cls_name"] == name).sum(),
            hits / (np.arange(len(hits)) + 1),
        )
        levels = np.linspace(0, 1, 101)
        aps[name] = np.mean([precision[recall >= level].max(initial=0) for level in levels])
    result = score(labels, found, frames=frames)
    sure = ranked.query("confidence >= 0.25")
    assert counts(result) == (len(labels), sure["right"].sum(), len(sure))
    assert result.table("class_metrics", "3d").set_index("cls_name")[
        "ap"
    ].to_dict() == pytest.approx(aps)


def test_scene_by_scene_gives_the_same_tables_as_all_at_once():
    frames, labels, found = random_drive(0, scenes=6)
    frames["scene"] = frames["scene"].to_numpy()[np.arange(len(frames)) * 5 % len(frames)]
    inputs = score(labels, found, "fused=true", frames=frames)._analysis.inputs
    views, _ = views_of(inputs)
    whole, by_scene = (match_all(inputs, views, size) for size in (10**9, 1))
    for name, matches in whole.items():
        for table in ("labels", "detections", "records", "tally"):
            pd.testing.assert_frame_equal(getattr(by_scene[name], table), getattr(matches, table))
        assert set(by_scene[name].pairs.itertuples(False)) == set(matches.pairs.itertuples(False))


def test_twelve_metres_along_the_ray_ruin_3d_and_leave_2d(real_data, kitti):
    words = *kitti, "roi=whole", "visuals.enabled=false", "bootstrap.resamples=0"
    before = analyze(*words, f"predictions={real_data}/predictions/kitti-object-monodle")
    before.write("before")
    boxes = pd.read_parquet("before/predictions.parquet")
    center_m = boxes[["x", "y", "z"]]
    boxes[["x", "y", "z"]] *= 1 + 12 / np.linalg.norm(center_m, axis=1, keepdims=True)
    boxes.to_csv("pushed.csv", index=False)
    after = analyze(*words, "predictions=pushed.csv")
    assert overall(after)["map50_2d"] == overall(before)["map50_2d"] > 0
    assert figures(after)["map"] < 0.03 * figures(before)["map"]


@pytest.mark.parametrize(
    ("name", "conf", "wanted"),
    [("camera-cc3dt", 0.893, (4441, 2041, 3172)), ("lidar-trelpy", 0.25, (4441, 894, 905))],
)
def test_counts_on_nuscenes(real_data, mini, name, conf, wanted):
    words = f"predictions={real_data}/predictions/nuscenes-{name}.json", f"conf={conf}"
    assert counts(analyze(*mini, SIX_CAMERAS, *words, *QUICK, "official=false")) == wanted


def test_counts_on_all_of_kitti_val(real_data):
    for name in ("kitti-full", "predictions/kitti-val"):
        with tarfile.open(real_data / f"{name}.tar.xz") as archive:
            archive.extractall(filter="data")
    words = "data=kitti", "root=kitti-full", "roi=whole", "bootstrap.resamples=0"
    found = {
        name: counts(analyze(*words, f"predictions=kitti-val-{name}"))
        for name in ("monodle", "pointpillars")
    }
    assert found == {"monodle": (20870, 9063, 12520), "pointpillars": (20870, 15535, 23815)}
