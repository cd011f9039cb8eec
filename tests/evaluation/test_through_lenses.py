import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.core.geometry.boxes import CORNER_SIGNS
from perfeval.core.tables import BOX_3D, LENS, POSE_ROTATION, boxes_3d, cameras_of, lenses_of
from perfeval.evaluation.conventions.check import check_conventions
from perfeval.formats.loading import load_dataset
from perfeval.pipeline.inputs import prepare
from perfeval.reporting import drawing
from tests.formats.reading import left_out, read
from tests.lens_sets import BARREL, FISHEYE, RATIONAL, Rig, cars_at, street
from tests.support import BOX, flat, overall, perfeval, write_tables


def tables(rig, labels, predictions=None, **more):
    predictions = labels if predictions is None else predictions
    return write_tables(labels, predictions, rig.frames(labels, **more))


@pytest.mark.parametrize(("rig", "widest_deg"), [(FISHEYE, 75), (BARREL, 35), (RATIONAL, 35)])
def test_3d_labels_and_predictions_get_the_2d_boxes_that_opencv_gives(rig, widest_deg):
    labels = street(widest_deg, 4)
    dataset, predictions = read(*tables(rig, labels))
    expected = rig.with_2d(labels).sort_values("x")[BOX].to_numpy()
    for rows in (dataset.objects, predictions.rows):
        assert rows.sort_values("x")[BOX].to_numpy() == pytest.approx(expected, abs=0.05)
    assert not dataset.account.warnings
    assert "The lens of 4 frames of frames.csv is applied" in dataset.account.notes[0]


def test_a_label_past_the_field_of_view_is_counted_and_does_not_fold_back():
    rig = Rig(BARREL.without_lens.columns | {"k1": -0.2})
    labels = cars_at([10, 64], 60)
    assert rig.with_2d(labels)["x2"].between(630, 1280).all()
    dataset, _ = read(*tables(rig, labels))
    assert dataset.objects["x"].tolist() == pytest.approx(labels["x"][:1])
    assert left_out(dataset.account, "labels") == {"out_of_view": 1}


def test_rois_cut_status_and_the_view_3d_of_a_fisheye():
    # roi1 ends at 53 degrees, and the image at 111. A pinhole's would end at 63.
    labels = cars_at([0, 53, -75, 98], 15)
    found = FISHEYE.with_2d(labels[:3])
    found = pd.concat([found, labels[3:]]).assign(x=labels["x"] * 1.02, z=labels["z"] * 1.02)
    result = analyze(*tables(FISHEYE, labels, found), "bootstrap.resamples=0")
    cut = {
        roi: result.table("objects", roi).dropna(subset="gt_index").sort_values("x")["cut_status"]
        for roi in ("roi0", "roi1")
    }
    assert cut["roi0"].tolist() == ["non_cut"] * 4
    assert cut["roi1"].tolist() == ["cut", "non_cut", "cut", "cut"]
    on_ground = result.summary["3d"]["overall"]
    assert overall(result)["recall_2d_at_conf"] == on_ground["recall_at_conf"] == 1
    assert on_ground["z_abs_mae_m"] == pytest.approx(0.3)


@pytest.mark.parametrize("pen", [drawing.LABEL, drawing.PREDICTION])
def test_a_wire_frame_is_drawn_along_opencvs_curves(pen):
    truck = cars_at(25, 5).assign(length=7.0, height=3.5, yaw=0.0)
    dataset, _ = read(*tables(FISHEYE, truck))
    canvas = drawing.Canvas(Image.new("RGB", (1280, 960)), np.array([0.0, 0, 1280, 960]))
    canvas.solids(boxes_3d(truck), cameras_of(dataset.frames), pen)
    drawn = np.argwhere(np.asarray(canvas.image).any(axis=2))[:, ::-1]
    edges = FISHEYE.outlines(truck, 12)[0]
    gaps_px = np.linalg.norm(edges[:, None] - drawn, axis=2).min(axis=1)
    assert gaps_px.max() < 2 + pen.dash_px / 2
    chords = np.linspace(edges[::12], edges[11::12], 3)[1]
    assert np.linalg.norm(chords[:, None] - drawn, axis=2).min(axis=1).max() > 10


def test_boxes_stand_on_the_road_before_a_fisheye_that_looks_down():
    turn = Rotation.from_euler("y", 30, degrees=True) * Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
    pose = dict(zip(POSE_ROTATION, turn.as_quat(scalar_first=True), strict=True))
    pose |= {"pose_x": 2.0, "pose_y": 0.0, "pose_z": 1.0}
    cars = cars_at([0, 0], 1, yaw=np.pi / 4).assign(x=[8.0, 9], y=[3.0, -5], z=0.75)
    words = tables(FISHEYE, cars, cars.assign(yaw=np.pi / 4 + np.radians(10)), **pose)
    words = *words, "data.box_frame=ego", "prediction_box_frame=ego"
    on_road_m = Rotation.from_euler("z", np.pi / 4).apply(CORNER_SIGNS * [2, 0.9, 0.75])
    on_road_m = on_road_m + cars[["x", "y", "z"]].to_numpy()[:, None]
    expected_m = (on_road_m - [2, 0, 1]) @ turn.as_matrix()

    dataset, _ = read(*words)
    camera, seen = cameras_of(dataset.frames), dataset.objects
    assert camera.corners_of(boxes_3d(seen)) == pytest.approx(expected_m)
    on_ground = analyze(*words, "bootstrap.resamples=0", "roi=whole").summary["3d"]["overall"]
    assert on_ground["yaw_mae_deg"] == pytest.approx(10)
    in_camera, _ = read(*tables(FISHEYE, seen[["frame_name", "cls_name", *BOX_3D]], **pose))
    assert in_camera.objects[BOX].to_numpy() == pytest.approx(seen[BOX].to_numpy())


@pytest.mark.parametrize("track_3d", [True, False])
def test_the_world_tracker_follows_parked_cars_past_a_fisheye(track_3d):
    driven_m = np.arange(9) * 3.0  # at 2 Hz
    cars = pd.concat(
        cars_at([0] * 9, 1, [f"f{n}" for n in range(9)], np.pi / 2, track_id=number).assign(
            x=x_m, z=z_m - driven_m
        )
        for number, (x_m, z_m) in enumerate([(7, 23), (7, 29), (-7, 22.5), (-7, 30)])
    )
    forward = {"pose_qw": 0.5, "pose_qx": -0.5, "pose_qy": 0.5, "pose_qz": -0.5}
    drive = {"scene": "s", "time_s": driven_m / 6, "pose_x": driven_m, "pose_y": 0, "pose_z": 1.3}
    words = tables(FISHEYE, cars, cars.drop(columns="track_id"), **drive, **forward)
    summary = perfeval("track", *words, f"track_3d={track_3d}", "visuals.enabled=false", "out=o")
    assert (cars["z"] < 0).any()
    assert (summary["overall"]["num_objects"], summary["overall"]["idf1"]) == (36, 1)


AS_PINHOLE = Rig(FISHEYE.columns | {"camera_model": "pinhole"})


@pytest.mark.parametrize(
    ("given", "of_labels", "of_predictions", "widest_deg", "causes"),
    [
        (FISHEYE, FISHEYE, FISHEYE, 75, []),
        (BARREL, BARREL, BARREL, 35, []),
        (FISHEYE.without_lens, FISHEYE, FISHEYE, 60, ["lens_missing"]),
        (BARREL, BARREL.without_lens, BARREL.without_lens, 35, ["already_undistorted"]),
        (AS_PINHOLE, FISHEYE, FISHEYE, 60, ["lens_is_fisheye"]),
    ],
)
def test_conventions_name_a_wrong_lens(given, of_labels, of_predictions, widest_deg, causes):
    cars = street(widest_deg)
    words = tables(given, of_labels.with_2d(cars), of_predictions.with_2d(cars))
    assert [each.cause for each in findings(words)] == causes


def findings(words):
    return check_conventions(prepare(configured(*words), None, None)).findings


def test_conventions_name_a_model_that_ignores_the_lens():
    labels = FISHEYE.with_2d(street(55))
    middles_px = labels[BOX].to_numpy().reshape(-1, 2, 2).mean(axis=1)
    x, y, _ = np.linalg.solve(FISHEYE.matrix, np.vstack([middles_px.T, np.ones(len(labels))]))
    found = labels.assign(x=x * labels["z"], y=y * labels["z"])
    assert [each.cause for each in findings(tables(FISHEYE, labels, found))] == ["lens_ignored"]


def test_conventions_find_another_fault_through_a_fisheye():
    labels = FISHEYE.with_2d(street(75))
    words = tables(FISHEYE, labels, labels.assign(y=labels["y"] + 0.75))
    assert [each.cause for each in findings(words)] == ["boxes_too_low"]


def with_columns(columns):
    boxes = [flat(frame="a"), flat(frame="b")]
    return load_dataset(configured(*write_tables(boxes, boxes, {"frame_name": [*"ab"]} | columns)))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"k1": [-0.2, "-0.2x"]}, r"frames.csv, line 3, the lens of b: k1 is '-0.2x'"),
        ({"camera_model": "fisheye", "k2": "big"}, "k2 is 'big'"),
        ({"k1": -0.1, "k2": np.inf}, "k2 is 'inf'"),
        ({"camera_model": "Equirectangular"}, "camera_model is Equirectangular. Write pinhole"),
        ({"camera_model": "IMX490", "k1": -0.2}, "If the column names a product, rename it"),
        ({"camera_model": "fisheye", "p1": 0.01}, "fisheye has only k1 to k4, but p1"),
        ({"camera_model": "fisheye", "image_circle_deg": 3.3}, "in degrees"),
        ({"camera_model": "fisheye", "k1": 339.7}, "too large for a fisheye.*not in pixels"),
        ({"camera_model": "pinhole", "k1": -331.9}, "turns back 2 degrees.*not in pixels"),
        ({"frame_name": [], "k1": []}, "its frame is not in frames.csv"),
    ],
)
def test_a_lens_that_cannot_be_applied_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        with_columns(columns)


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"k1": -0.6}, "turns back 37 degrees from the axis, inside the image"),
        ({"k1": 0.1, "k4": 0.01}, "look like a fisheye's"),
        ({"k1": [-0.1, None]}, "1 frames of frames.csv, such as b, have no coefficients"),
        ({"k1": -0.1, "xi": 1.2}, "The lens is applied without xi"),
    ],
)
def test_a_doubtful_lens_is_applied_with_a_warning(columns, warning):
    dataset = with_columns(columns)
    assert lenses_of(dataset.frames) is not None
    assert [warning in said for said in dataset.account.warnings] == [True]


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"camera_model": " Pinhole", "k1": 0}, None),
        ({"applied_fisheye": 1}, None),  # a run's own table, from which the lens was removed
        ({"camera_model": ["IMX490", "AR0231"]}, "taken for a pinhole"),
        ({"k1": ["left", "7"]}, "Lens distortion (k1 in frames.csv) is not applied"),
        ({"k1": [3, 12], "p1": [True, False]}, "(k1, p1 in frames.csv) is not applied"),
        ({"p1": [0.73, 0.05], "k1": 0.4}, "is not applied"),
        ({"k1": 37.5}, "is not applied"),
        ({"dist_coeffs": "[-0.2, 0.1]"}, "(dist_coeffs in frames.csv) is not applied"),
    ],
)
def test_columns_that_give_no_lens_change_nothing_and_stay_the_users(columns, warning):
    dataset = with_columns(columns)
    assert dataset.digest == with_columns({}).digest != with_columns({"k1": -0.1}).digest
    assert lenses_of(dataset.frames) is None
    assert dataset.frames[list(columns.keys() - LENS)].notna().all(axis=None)
    assert [warning in said for said in dataset.account.warnings] == [True] * bool(warning)
