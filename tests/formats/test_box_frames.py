"""The same boxes give the same figures, in whichever frame and with whichever origin."""

import json
import re

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.cli.embedded import config_of
from perfeval.core.box_frames import frames_with_car
from perfeval.core.tables import DETECTIONS, OBJECTS, boxes_3d, cameras_of
from perfeval.evaluation.benchmarks.nuscenes import BENCHMARK as NUSCENES
from perfeval.evaluation.conventions.check import check_conventions
from perfeval.evaluation.keys import flattened
from perfeval.io.dataframes import GivenTable
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import GivenTables, prepare
from perfeval.pipeline.tracking import track
from tests.formats.rigs import OPTICAL_AXES, WXYZ, XYZ, drive, keys, pose, written
from tests.support import BOX, CAMERA, SIX_CAMERAS

QUICK = "roi=whole", "bootstrap.resamples=0", "findings=0", "official=false"
FRAMES, LABELS, PREDICTIONS = drive()
CAR = {"cls_name": "car", "length": 4.0, "width": 2.0, "height": 1.5}


def read(frames, labels, predictions, *words, config=None):
    tables = {"frames": frames, "labels": labels, "predictions": predictions}
    given = GivenTables(**{name: GivenTable(rows, name) for name, rows in tables.items()})
    words = "data=table", "predictions=given", *QUICK, *words
    return prepare(config(words) if config else configured(*words), given=given)


def tables(of_labels, of_predictions, by="frame_name"):
    """Each side's frame and origin."""
    return (
        written(LABELS, FRAMES, *of_labels, by=by),
        written(PREDICTIONS, FRAMES, *of_predictions, by=by),
        *keys("labels", *of_labels),
        *keys("predictions", *of_predictions),
    )


def figures(labels, predictions, *words):
    summary = analyze(*QUICK, *words, frames=FRAMES, labels=labels, predictions=predictions).summary
    assert summary["conventions"] == []
    views = {"3d": summary["3d"], **summary["rois"]}
    return dict(flattened({name: view["overall"] for name, view in views.items()}))


def assert_same_rows(rows, right, schema):
    def comparable(table):
        table = table[list(schema)].reset_index(drop=True)
        return table.assign(yaw=np.cos(table.yaw), sine=np.sin(table.yaw))

    pd.testing.assert_frame_equal(comparable(rows), comparable(right), atol=1e-6, rtol=0)


@pytest.fixture(scope="module")
def in_cameras():
    return read(FRAMES, *tables(["camera"], ["camera"]))


@pytest.mark.parametrize(
    ("frame", "origin", "by"),
    [
        ("camera", "bottom", "frame_name"),
        ("ego", "center", "frame_name"),
        ("ego", "bottom", "sample_token"),
        ("world", "center", "sample_token"),
        ("world", "bottom", "frame_name"),
    ],
)
def test_each_camera_gets_the_same_boxes_velocities_and_tracks(in_cameras, frame, origin, by):
    inputs = read(FRAMES, *tables([frame, origin], [frame, origin], by))
    assert_same_rows(inputs.dataset.objects, in_cameras.dataset.objects, OBJECTS)
    assert_same_rows(inputs.predictions.rows, in_cameras.predictions.rows, DETECTIONS)


def test_every_figure_is_the_same_and_each_object_counts_once():
    right = figures(*tables(["camera"], ["camera"]))
    mixed = figures(*tables(["ego", "bottom"], ["world"], "sample_token"))
    assert mixed == pytest.approx(right, abs=1e-5)
    # Nine objects in eight instants, of which two are in two cameras.
    assert right["3d", "gt_total"] == 72 < right["roi0", "gt_total"]
    assert 0.2 < right["3d", "velocity_mae_mps"] < 0.6
    assert right["3d", "critical_total"] > 0
    assert 0.6 < right["3d", "recall_at_conf"] < 0.9


def test_tracking_gives_the_same_figures():
    def tracked(*layouts, by):
        inputs = read(FRAMES, *tables(*layouts, by), config=lambda w: config_of("track", w))
        return track(inputs, inputs.config).scored.measures[0].figures

    right = tracked(["camera"], ["camera"], by="frame_name")
    assert tracked(["world"], ["ego", "bottom"], by="sample_token") == pytest.approx(right)
    assert 0.3 < right["idf1"] < 1


def one_frame(turn=OPTICAL_AXES, **more):
    """A camera that is 2 m ahead of the car's origin, and 1.5 m above it."""
    return pd.DataFrame([{"frame_name": "f", **CAMERA, **pose("pose", [2, 0, 1.5], turn), **more}])


def one_box(**changes):
    box = {"frame_name": "f", **CAR, "x": 22.0, "y": 3.0, "z": 0.0, "yaw": 0.0, "confidence": 0.9}
    return pd.DataFrame([box | changes])


ON_THE_ROAD = *keys("labels", "ego", "bottom"), *keys("predictions", "ego", "bottom")


def test_a_box_beside_a_mounted_camera_on_paper():
    box = one_box(vx=5.0, vy=1.0)
    (label,) = read(one_frame(), box, box, *ON_THE_ROAD).dataset.objects.to_dict("records")
    # Its rear is 18 m from the camera, its front 22 m, and its roof at the camera's height.
    pixels = [800 - 4000 / 18, 450, 800 - 2000 / 22, 450 + 1500 / 18]
    assert [label[name] for name in BOX] == pytest.approx(pixels)
    assert [label[name] for name in [*XYZ, "yaw"]] == pytest.approx([-3, 0.75, 20, -np.pi / 2])
    assert [label[name] for name in ("vx", "vy", "vz")] == pytest.approx([-1, 0, 5])


def test_through_a_tilted_camera_the_box_stands_on_the_road():
    turn = Rotation.from_euler("xy", [6, 12], degrees=True) * OPTICAL_AXES
    box = one_box(yaw=np.pi / 2)
    placed = read(one_frame(turn), box, box, *ON_THE_ROAD).dataset.objects
    (label,) = placed[BOX].to_numpy()
    corners = np.array([(x, y, z) for x in (21, 23) for y in (1, 5) for z in (0, 1.5)])
    matrix = np.array([[1000.0, 0, 800], [0, 1000, 450], [0, 0, 1]])
    pixels = cv2.projectPoints(
        corners - [2, 0, 1.5], turn.inv().as_rotvec(), np.zeros(3), matrix, None
    )[0][:, 0]
    assert label == pytest.approx([*pixels.min(axis=0), *pixels.max(axis=0)])

    box = placed.drop(columns=BOX).assign(confidence=0.9)
    (in_camera,) = read(one_frame(turn), box, box).dataset.objects[BOX].to_numpy()
    assert in_camera == pytest.approx(label)


DOWN = Rotation.from_euler("y", 25, degrees=True) * OPTICAL_AXES


def in_tilted_camera(box, origin="center"):
    """Of boxes in the car's frame, with their bottom as origin."""
    points = box[XYZ].to_numpy() - [2, 0, 1.5] + [0, 0, 0.75 * (origin == "center")]
    heading = DOWN.inv().apply(np.column_stack([np.cos(box.yaw), np.sin(box.yaw), 0 * box.yaw]))
    columns = dict(zip(XYZ, DOWN.inv().apply(points).T, strict=True))
    return box.assign(**columns, yaw=np.arctan2(-heading[:, 2], heading[:, 0]))


@pytest.mark.parametrize("layout", [("ego", "bottom"), ("camera", "center"), ("camera", "bottom")])
def test_before_a_tilted_pinhole_every_step_stands_the_box_on_the_road(layout):
    label = one_box(x=14.0, y=7.0, yaw=0.0)
    found = label.assign(yaw=np.radians(10))
    if layout[0] == "camera":
        label, found = (in_tilted_camera(box, layout[1]) for box in (label, found))
    words = *keys("labels", *layout), *keys("predictions", *layout)
    dataset = read(one_frame(DOWN), label, found, *words).dataset
    stored = cameras_of(dataset.frames)
    corners_m = DOWN.apply(stored.corners_of(boxes_3d(dataset.objects))[0]) + [2, 0, 1.5]
    assert [*corners_m.min(axis=0), *corners_m.max(axis=0)] == pytest.approx([12, 6, 0, 16, 8, 1.5])
    result = analyze(*QUICK, *words, frames=one_frame(DOWN), labels=label, predictions=found)
    assert result.summary["3d"]["overall"]["yaw_mae_deg"] == pytest.approx(10)


def test_labels_in_the_released_form_stay_along_the_cameras_y_and_that_is_said():
    box = in_tilted_camera(one_box()).assign(x1=570.0, y1=10.0, x2=700.0, y2=90.0)
    dataset = read(one_frame(DOWN), box, box).dataset
    assert cameras_of(dataset.frames).ups is None
    assert "taken to be tilted with them" in " ".join(dataset.account.notes)


def test_an_empty_table_of_3d_predictions_has_the_view_3d():
    given = {"frames": one_frame(), "labels": one_box(), "predictions": one_box()[:0]}
    assert analyze(*QUICK, *ON_THE_ROAD, **given).summary["3d"]["overall"]["map"] == 0


def test_on_a_steep_road_the_cars_boxes_are_tilted_with_the_car():
    slope = Rotation.from_euler("y", 10, degrees=True)
    frames = one_frame(slope * OPTICAL_AXES).assign(k1=-0.1, **pose("ego", np.zeros(3), slope))
    dataset = read(frames, one_box(), one_box(), *ON_THE_ROAD).dataset
    assert cameras_of(dataset.frames).ups is None


def test_a_pose_that_lays_the_camera_on_its_side_is_doubted():
    rolled = OPTICAL_AXES * Rotation.from_euler("z", 90, degrees=True)
    for turn, is_doubted in ((rolled, True), (DOWN, False)):
        account = read(one_frame(turn), one_box(), one_box(), *ON_THE_ROAD).dataset.account
        assert ("lie on their side" in " ".join(account.doubts)) == is_doubted


def test_the_cars_frame_is_named_though_a_fisheye_shows_some_boxes_without_it():
    frames = one_frame().assign(camera_model="fisheye", fx=500.0, fy=500.0)
    boxes = pd.concat(
        [one_box(x=20.0 + step, y=(20.0 + step) * (2 if step % 4 else 0.05)) for step in range(24)]
    )
    (doubt,) = read(frames, boxes, boxes, *ON_THE_ROAD[2:]).dataset.account.misplaced
    assert doubt.cure == "Use data.box_frame=ego."
    assert ", 0 are in view" not in doubt.evidence


def test_a_given_2d_box_is_kept_and_a_box_out_of_view_is_counted():
    given = dict(zip(BOX, [570.0, 440, 700, 530], strict=True))
    boxes = pd.concat([one_box(**given), one_box(x=-20.0), one_box(y=-3.0)], ignore_index=True)
    inputs = read(one_frame(), boxes, boxes, *ON_THE_ROAD)
    assert inputs.dataset.objects["x1"].tolist() == pytest.approx([570, 800 + 2000 / 22])
    summary = analyze(*QUICK, *ON_THE_ROAD, frames=one_frame(), labels=boxes, predictions=boxes)
    account = json.dumps(summary.summary["account"])
    assert account.count('"out_of_view"') == 2
    assert "row 1" in account


MOVING = FRAMES.drop(columns=[f"ego_{name}" for name in WXYZ])
OF_INSTANTS = tables(["ego"], ["ego"], "sample_token")


@pytest.mark.parametrize(
    ("frames", "boxes", "words", "message"),
    [
        (one_frame().iloc[:, :7], one_box(), ON_THE_ROAD, "row 0: .*=ego needs the camera's pose"),
        (one_frame().drop(columns=list(CAMERA)[2:]), one_box(), ON_THE_ROAD, "needs fx, fy"),
        (one_frame(), one_box(z=np.nan), ON_THE_ROAD, "row 0: the 3D box is incomplete"),
        (one_frame(), one_box(yaw=90.0), ON_THE_ROAD, "row 0: yaw is too large"),
        (one_frame(), one_box(height=-1.5), ON_THE_ROAD, "row 0: a 3D size is not positive"),
        (one_frame(), one_box(x1=500.0), ON_THE_ROAD, "row 0: y1 is empty"),
        (MOVING, OF_INSTANTS[0], OF_INSTANTS[2:], "needs the car's pose in their world"),
        (FRAMES.assign(ego_x=FRAMES.ego_x + 99), OF_INSTANTS[0], OF_INSTANTS[2:], "same world"),
        (
            FRAMES.assign(ego_x=FRAMES.ego_x + FRAMES.index % 3 / 10),
            OF_INSTANTS[0],
            OF_INSTANTS[2:],
            "sample_token t00 differ in ego_x",
        ),
        (FRAMES, OF_INSTANTS[0], (), "needs its frame_name.* data.box_frame=ego"),
        (FRAMES[3:], OF_INSTANTS[0], OF_INSTANTS[2:], "row 0: no frame .* has its sample_token"),
    ],
)
def test_what_cannot_be_placed_is_refused(frames, boxes, words, message):
    with pytest.raises(InputError, match=message):
        read(frames, boxes, boxes, *words)


def test_the_keys_are_refused_where_they_would_do_nothing():
    with pytest.raises(InputError, match=r"data\.box_frame=ego is only for data=table"):
        analyze("data=demo", "data.box_frame=ego", "predictions=ground_truth")
    with pytest.raises(InputError, match="prediction_box_origin"):
        analyze("data=demo", "prediction_box_origin=bottom", "predictions=ground_truth")


def advice(frames, labels, predictions, words):
    """The keys that a refusal or the check names."""
    try:
        inputs = read(frames, labels, predictions, *words)
    except InputError as error:
        told = [str(error)]
    else:
        told = [each.cure for each in check_conventions(inputs, lambda _: {}).findings]
    named = [re.findall(r"[Uu]se (\S+box_\w+=\w+)", text) for text in told]
    assert all(named), told
    return [word for of_text in named for word in of_text]


@pytest.mark.parametrize(
    ("side", "frame", "origin", "with_2d"),
    [
        ("predictions", "ego", "bottom", True),
        ("predictions", "camera", "bottom", False),
        ("predictions", "world", "bottom", False),
        ("labels", "world", "bottom", True),
        ("labels", "ego", "center", False),
    ],
)
def test_following_the_cure_gives_the_right_boxes(in_cameras, side, frame, origin, with_2d):
    right = {"labels": in_cameras.dataset.objects, "predictions": in_cameras.predictions.rows}
    given = {name: rows.dropna(axis=1, how="all") for name, rows in right.items()}
    wrong = written(LABELS if side == "labels" else PREDICTIONS, FRAMES, frame, origin)
    if with_2d:
        wrong = wrong.merge(right[side][["frame_name", "track_id", *BOX]])
    given[side], words = wrong, []
    for _ in range(3):
        if not (cures := advice(FRAMES, *given.values(), words)):
            break
        words += cures
    defaults = keys(side, "camera", "center")
    assert words == [word for word in keys(side, frame, origin) if word not in defaults]
    inputs = read(FRAMES, *given.values(), *words)
    assert_same_rows(inputs.dataset.objects, right["labels"], OBJECTS)
    assert_same_rows(inputs.predictions.rows, right["predictions"], DETECTIONS)


def test_a_world_that_lies_around_the_car_is_told_from_the_cars_frame():
    """Many such boxes are in view in either frame, and fit their own projections."""
    frames = FRAMES.copy()
    boxes = {"labels": LABELS.copy(), "predictions": PREDICTIONS.copy()}
    for rows, prefix in ((frames, "pose_"), (frames, "ego_"), *((t, "") for t in boxes.values())):
        start_x = 400 + 90 * rows["sample_token"].str[1].astype(int)
        rows[f"{prefix}x"] -= start_x
        rows[[f"{prefix}y", f"{prefix}z"]] -= [-700, 12]
    given = [
        written(rows, frames, "ego" if name == "predictions" else "world", by="sample_token")
        for name, rows in boxes.items()
    ]
    words = *keys("labels", "world"), *keys("predictions", "world")
    assert advice(frames, *given, words) == ["prediction_box_frame=ego"]


def test_where_a_stray_box_is_in_view_the_check_still_names_the_frame():
    labels, predictions, *_ = tables(["camera"], ["ego"])
    predictions.loc[0, XYZ] = 0.0, 0.8, 20.0
    summary = analyze(*QUICK, frames=FRAMES, labels=labels, predictions=predictions).summary
    (finding,) = summary["conventions"]
    assert (finding["cause"], finding["cure"]) == ("car_frame", "Use prediction_box_frame=ego.")
    assert "1 are in view" in finding["evidence"]


def test_the_check_says_what_its_cure_will_give(in_cameras):
    shown = in_cameras.predictions.rows[["frame_name", "track_id", *BOX]]
    given = {
        "frames": FRAMES,
        "labels": written(LABELS, FRAMES, "camera"),
        "predictions": written(PREDICTIONS, FRAMES, "ego").merge(shown),
    }
    (finding,) = analyze(*QUICK, **given).summary["conventions"]
    assert (finding["cause"], finding["cure"]) == ("car_frame", "Use prediction_box_frame=ego.")
    cured = analyze(*QUICK, "prediction_box_frame=ego", **given).summary["3d"]["overall"]
    assert finding["before"]["3d/map"] < 0.1 < cured["map"]
    assert finding["after"]["3d/map"] == pytest.approx(cured["map"])


def level(rows, turns):
    """With yaw for the rotation."""
    heading = turns.apply([1, 0, 0])
    return rows.assign(yaw=np.arctan2(heading[:, 1], heading[:, 0]))


def turns_of(rows, prefix=""):
    wxyz = rows[[prefix + name for name in WXYZ]].to_numpy().copy()
    return Rotation.from_quat(wxyz, scalar_first=True)


def in_the_car(boxes, frames):
    """As a lidar's tools give them: yaw about the car's z, which a slope tilts."""
    cars = frames.drop_duplicates("sample_token").set_index("sample_token").loc[boxes.sample_token]
    back = turns_of(cars, "ego_").inv()
    center_m = back.apply(boxes[XYZ].to_numpy() - cars[["ego_x", "ego_y", "ego_z"]].to_numpy())
    speed_mps = back.apply(boxes[["vx", "vy"]].assign(vz=0.0).to_numpy().copy())
    columns = dict(zip([*XYZ, "vx", "vy", "vz"], [*center_m.T, *speed_mps.T], strict=True))
    columns["z"] -= boxes["height"].to_numpy() / 2
    return level(boxes.assign(**columns), back * turns_of(boxes)).drop(columns=WXYZ)


def test_real_boxes_in_six_cameras(mini, real_data):
    words = *QUICK, "conf=0.893", "taxonomy=nuscenes10"
    submission = f"predictions={real_data}/predictions/nuscenes-camera-cc3dt.json"
    result = analyze(*mini, SIX_CAMERAS, submission, *words)
    inputs, right = result._analysis.inputs, result.summary["3d"]["overall"]
    frames = frames_with_car(inputs.dataset)
    sides = inputs.dataset.world().boxes, inputs.predictions.world
    labels, found = (rows.drop(columns="attribute").dropna(axis=1, how="all") for rows in sides)
    labels = labels[labels.sample_token.isin(frames.sample_token)]
    found = in_the_car(found, frames)
    as_in_world = *mini, *words, "prediction_box_frame=world"
    unsaid = prepare(
        configured(*as_in_world, "predictions=given"),
        given=GivenTables(predictions=GivenTable(found, "found")),
    )
    (finding,) = check_conventions(unsaid, lambda _: {}).findings
    assert finding.cure == "Use prediction_box_frame=ego."
    for given, is_table in ((unsaid, True), (inputs, False)):
        caveats = NUSCENES.match(entry_of(given)).caveats["nuscenes_camera_view"]
        assert ("a table has no attributes, which lowers NDS" in map(str, caveats)) is is_table

    in_world = analyze(
        *words,
        *keys("labels", "world"),
        *keys("predictions", "ego", "bottom"),
        frames=frames,
        labels=level(labels, turns_of(labels)).drop(columns=WXYZ),
        predictions=found,
    ).summary
    assert in_world["conventions"] == []
    overall = in_world["3d"]["overall"]
    counts = "gt_total", "matched_at_conf", "pred_total_at_conf"
    assert [overall[key] for key in counts] == [right[key] for key in counts] == [4441, 2041, 3172]
    for key in ("map", "z_abs_mae_m", "y_abs_mae_m", "velocity_mae_mps", "never_found_rate"):
        assert overall[key] == pytest.approx(right[key], abs=1e-3), key
    assert overall["yaw_mae_deg"] == pytest.approx(right["yaw_mae_deg"], abs=0.05)
    pixels = result.summary["rois"]["roi0"]["overall"], in_world["rois"]["roi0"]["overall"]
    assert pixels[1]["map50_2d"] == pytest.approx(pixels[0]["map50_2d"], abs=2e-3)
