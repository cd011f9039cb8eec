"""Conventions in real detectors' files, as they are and with a fault planted."""

import json
import tarfile
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from perfeval.core.tables import BOX_3D, CENTER, SIZE
from perfeval.evaluation.conventions.check import check_conventions
from tests.planting import (
    BAD_MODELS,
    FAULTS_3D,
    RESIZES,
    causes,
    frames_shifted,
    in_world,
    inputs_of,
    planted,
    renamed,
)
from tests.support import SIX_CAMERAS

DETECTORS = "monodle", "pointpillars", "pointrcnn", "camera"
CAMERA_FILE, CAMERA_CONF = "predictions/nuscenes-camera-cc3dt.json", "conf=0.893"
KITTI_FRAMES = 150


@pytest.fixture(scope="module")
def real(real_data, mini, kitti, tmp_path_factory):
    def pointpillars():
        """On the first frames of KITTI val."""
        folder, last = tmp_path_factory.mktemp("kitti"), f"{2 * KITTI_FRAMES:06d}.txt"
        for name in ("kitti-full.tar.xz", "predictions/kitti-val.tar.xz"):
            with tarfile.open(real_data / name, "r|xz") as archive:
                for member in archive:
                    if member.isfile() and member.name.rpartition("/")[2] <= last:
                        archive.extract(member, folder, filter="data")
        results = folder / "kitti-val-pointpillars"
        (folder / "kitti-full/ImageSets").mkdir(exist_ok=True)
        names = "\n".join(path.stem for path in results.iterdir())
        (folder / "kitti-full/ImageSets/val.txt").write_text(names)
        return "data=kitti", f"root={folder}/kitti-full", f"predictions={results}"

    words = {
        "monodle": lambda: (*kitti, f"predictions={real_data}/predictions/kitti-object-monodle"),
        "pointpillars": pointpillars,
        "pointrcnn": lambda: (
            "data=kitti_tracking",
            f"root={real_data}/kitti-tracking",
            f"predictions={real_data}/predictions/kitti-tracking-pointrcnn",
        ),
        "camera": lambda: (*mini, f"predictions={real_data}/{CAMERA_FILE}", CAMERA_CONF),
    }
    return cache(lambda detector: inputs_of(*words[detector]()))


def named(inputs):
    """Without scoring the corrections, which the generated drive tests."""
    findings = check_conventions(inputs, lambda _: {}).findings
    return [(finding.cause, finding.side) for finding in findings]


def test_the_published_lidar_file_sits_half_a_height_too_low(real_data, mini):
    path = real_data / "predictions/nuscenes-lidar-trelpy.json"
    inputs = inputs_of(*mini, SIX_CAMERAS, f"predictions={path}", "conf=0", "match=none")
    (finding,) = check_conventions(inputs).findings
    assert (finding.cause, finding.columns) == ("boxes_too_low", ["translation"])
    key = "roi0/class/car/precision_2d_at_conf"
    assert (finding.before[key], finding.after[key]) == pytest.approx((0.205, 0.96), abs=5e-4)


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_real_file_passes_and_so_do_worse_models(real, detector):
    assert check_conventions(real(detector)).check.status == "pass"
    found = {
        model: named(planted(real(detector), predictions=change(np.random.default_rng(0))))
        for model, change in BAD_MODELS.items()
    }
    assert found == {model: [] for model in BAD_MODELS}


@pytest.mark.parametrize("detector", DETECTORS)
def test_each_planted_fault_gets_its_name_alone(real, detector):
    inputs = real(detector)
    frames, names = inputs.dataset.frames, inputs.taxonomy.names
    size = frames[["width", "height"]].iloc[0].to_numpy()
    faults = FAULTS_3D | {name: ("resized_image", made(size)) for name, made in RESIZES.items()}
    faults["classes"] = "class_ids_shifted", renamed(dict(pairwise(names)))
    faults["late"] = "frames_shifted", frames_shifted(frames, 1)
    for variant in ("lidar, but for yaw", "y up", "-yaw - pi/2", "yaw + pi", "stretched"):
        del faults[variant]  # the generated drive has them
    if detector == "camera":
        faults["world"] = "world_frame", in_world(frames)
    if detector != "pointrcnn":  # whose scores are logits
        faults["percent"] = "scores_in_percent", lambda t: t.assign(confidence=t.confidence * 100)
    found = {name: named(planted(inputs, predictions=fault[1])) for name, fault in faults.items()}
    assert found == {name: [(cause, "predictions")] for name, (cause, _) in faults.items()}


def test_faults_of_real_labels_are_laid_at_the_labels(real):
    faults = {name: FAULTS_3D[name] for name in ("bottom", "yaw + pi/2", "swapped", "lidar", "car")}
    found = {name: named(planted(real("pointpillars"), labels=f[1])) for name, f in faults.items()}
    assert found == {name: [(cause, "labels")] for name, (cause, _) in faults.items()}


def test_the_camera_files_scores_all_lie_above_the_default_conf(real):
    assert causes(planted(real("camera"), conf=0.25)) == ["conf_below_scores"]


def swap_sizes(results, later):
    for box in (box for boxes in results.values() for box in boxes):
        box["size"] = [box["size"][1], box["size"][0], box["size"][2]]
    return results


def mirror_yaw(results, later):
    boxes = [box for boxes in results.values() for box in boxes]
    turns = Rotation.from_quat([box["rotation"] for box in boxes], scalar_first=True)
    yaw = -turns.as_euler("ZYX")[:, 0] - np.pi / 2
    for box, half in zip(boxes, yaw / 2, strict=True):
        box["rotation"] = [np.cos(half), 0, 0, np.sin(half)]
    return results


def delay(results, later):
    return {later[token]: boxes for token, boxes in results.items() if token in later}


@pytest.mark.parametrize(
    ("change", "cause", "column"),
    [
        (swap_sizes, "length_width_swapped", "size"),
        (mirror_yaw, "yaw_sign_and_zero", "rotation"),
        (delay, "frames_shifted", "sample_token"),
    ],
)
def test_a_submission_is_corrected_in_the_world(real, real_data, mini, change, cause, column):
    frames = real("camera").dataset.frames.sort_values("time_s")
    later = frames.groupby("scene")["sample_token"].shift(-1).set_axis(frames["sample_token"])
    results = json.loads((real_data / CAMERA_FILE).read_text())["results"]
    with open("faulty.json", "w") as file:
        json.dump({"results": change(results, later.dropna().to_dict())}, file)
    (finding,) = check_conventions(
        inputs_of(*mini, "predictions=faulty.json", CAMERA_CONF, "match=none")
    ).findings
    assert (finding.cause, finding.columns) == (cause, [column])
    right = json.loads((real_data / "expected.json").read_text())["nuscenes-camera-cc3dt"]
    wanted = right["roi0"]["overall"]["map50_2d"]
    assert finding.after["roi0/map50_2d"] == pytest.approx(wanted, abs=0.02)
    assert finding.before["roi0/map50_2d"] < finding.after["roi0/map50_2d"]


def test_a_trackers_unbounded_scores_are_not_percent(real_data):
    with tarfile.open(real_data / "predictions/kitti-tracks-ciwt.tar.xz") as archive:
        archive.extractall(filter="data")
    words = (
        "data=kitti_tracking",
        f"root={real_data}/kitti-tracking",
        "predictions=kitti-tracks-ciwt",
    )
    assert named(inputs_of(*words)) == []


def with_rows(inputs, side, change):
    mapped = getattr(inputs, side)
    return replace(inputs, **{side: replace(mapped, rows=change(mapped.rows))})


def in_centimetres(rows):
    return rows.assign(**{name: rows[name] * 100 for name in (*CENTER, *SIZE)})


def length_for_height(rows):
    """In a KITTI file, which gives the bottom."""
    y = rows["y"] + (rows["height"] - rows["length"]) / 2
    return rows.assign(length=rows["height"], height=rows["length"], y=y)


def centre_for_corner(rows):
    x, y = (rows["x2"] - rows["x1"]) / 2, (rows["y2"] - rows["y1"]) / 2
    moved = rows.assign(x1=rows["x1"] + x, x2=rows["x2"] + x, y1=rows["y1"] + y, y2=rows["y2"] + y)
    return moved.assign(**dict.fromkeys(BOX_3D, np.nan))


@pytest.mark.parametrize(
    ("side", "change", "wanted"),
    [
        ("detections", in_centimetres, ("length_unit", "predictions")),
        ("labels", in_centimetres, ("length_unit", "labels")),
        ("detections", length_for_height, ("size_order", "predictions")),
        ("labels", length_for_height, ("size_order", "labels")),
        ("detections", centre_for_corner, ("other_corner", "predictions")),
    ],
)
def test_units_orders_and_corners(real, side, change, wanted):
    assert named(with_rows(real("monodle"), side, change)) == [wanted]
