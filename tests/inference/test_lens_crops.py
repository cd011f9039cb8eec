from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from perfeval import Detections, InputError
from perfeval.api import configured
from perfeval.cli.embedded import config_of
from perfeval.core.tables import INTRINSICS, cameras_of
from perfeval.formats.loading import load_dataset
from perfeval.inference import mono3d_codec as codec
from perfeval.io.images import read_rgb
from perfeval.pipeline.inputs import prepare
from tests.lens_sets import FISHEYE, Rig, cars_at
from tests.support import BOX, TINY_DEMO, CountingDetector, perfeval, write_tables

SMALL = {"width": 320, "height": 240, "fx": 220.0, "fy": 222.0, "cx": 163.0, "cy": 118.0}
NARROW_FISHEYE = Rig(FISHEYE.columns | SMALL)
WIDE_FISHEYE = Rig(NARROW_FISHEYE.columns | {"fx": 100.0, "fy": 100.0})
BARREL = Rig(SMALL | {"k1": -0.15, "k2": 0.02, "p1": 0.003, "p2": -0.002})
SPOT_M = np.array([3.0, -1.5, 10])


def spot_in(rig, spot_m=SPOT_M):
    """The words for a black image with one white spot."""
    image = np.zeros((240, 320, 3), np.uint8)
    middle = np.rint(rig.project(spot_m) * 16).astype(int)
    cv2.circle(image, middle.tolist(), 4 * 16, (255, 255, 255), -1, cv2.LINE_AA, 4)
    labels = cars_at(0, 10)
    words = write_tables(labels, labels, rig.frames(labels, image_path="f0.png"))[:2]
    Image.fromarray(image).save("data/f0.png")
    return words


def predicted(words, detector=None):
    return prepare(configured(*words), detector, None).predictions.rows


class ByIntrinsics:
    """Finds the spot, and places it at a depth of 10 m."""

    class_names = ["car"]

    def placed(self, crop, pixel):
        return np.linalg.solve(crop.intrinsics, [*pixel, 1]) * 10

    def detect(self, crops):
        (self.crop,) = crops
        pixel = np.argwhere(self.crop.image[..., 0] > 200).mean(axis=0)[::-1]
        solid = [*self.placed(self.crop, pixel), 4, 2, 1.5, 0]
        return [Detections([[*(pixel - 6), *(pixel + 6)]], [0.9], [0], [solid])]


class ByCamera(ByIntrinsics):
    def placed(self, crop, pixel):
        return crop.camera.unproject(pixel, 10)


class Pinhole(ByIntrinsics):
    assumes_pinhole = True


@pytest.mark.parametrize("rig", [NARROW_FISHEYE, BARREL, Rig(SMALL)])
@pytest.mark.parametrize("detector", [ByCamera, Pinhole])
def test_a_spot_is_placed_where_it_is_from_every_roi(rig, detector):
    spot_m = np.array([6.0, -3, 10])
    words = *spot_in(rig, spot_m), "roi.roi1.window=[150,10,310,130]"
    rows = predicted(words, detector())
    assert rows["roi"].tolist() == ["roi0", "roi1"]
    for _, row in rows.iterrows():
        assert row[["x", "y", "z"]].tolist() == pytest.approx(spot_m, abs=0.04)
        middle_px = row[BOX].to_numpy(float).reshape(2, 2).mean(axis=0)
        assert middle_px == pytest.approx(rig.project(spot_m), abs=0.7)


@pytest.mark.parametrize("rig", [WIDE_FISHEYE, BARREL, Rig(SMALL)])
def test_a_crops_camera_projects_as_opencv_does(rig):
    predicted(spot_in(rig), detector := ByCamera())
    camera, corner_px = detector.crop.camera, detector.crop.window[:2]
    points_m = np.random.default_rng(0).uniform([-3, -2, 6], [3, 2, 20], (4, 5, 3))
    pixels = camera.project(points_m)
    assert min(corner_px) > 0
    assert pixels == pytest.approx(rig.project(points_m) - corner_px)
    assert camera.unproject(pixels, points_m[..., 2]) == pytest.approx(points_m)
    range_m = np.linalg.norm(points_m, axis=2, keepdims=True)
    assert camera.unproject(pixels) == pytest.approx(points_m / range_m)
    assert np.isnan(camera.project([0.1, 0, -5])).all()


def test_3d_boxes_that_ignore_the_lens_are_refused_unless_the_detector_knows_it():
    words, detector = spot_in(BARREL), ByIntrinsics()
    with pytest.raises(InputError, match=r"without using crop.camera.*assumes_pinhole = True"):
        predicted(words, detector)
    detector.assumes_pinhole = False
    assert len(predicted(words, detector)) == 2
    assert detector.crop.image.shape == (120, 160, 3)


def test_a_wide_fisheye_is_refused_to_a_pinhole_model_with_a_cure_that_works():
    words = spot_in(WIDE_FISHEYE)
    with pytest.raises(InputError, match=r"ROI roi0 of the frame f0 is too wide.*roi0.scale=0.5"):
        predicted(words, Pinhole())
    rows = predicted([*words, "roi.roi0.scale=0.5"], Pinhole())
    assert rows["x"].tolist() == pytest.approx([3, 3], abs=0.08)


def test_the_cache_knows_the_lens(tmp_path):
    detector, calls = CountingDetector(tmp_path / "log"), []
    for more in ({}, {"k1": 0}, {"k1": -0.1}, {"k1": -0.1}, {"k1": -0.1, "k6": 0.1}, {}):
        words = spot_in(Rig(SMALL))
        pd.read_csv("data/frames.csv").assign(**more).to_csv("data/frames.csv", index=False)
        predicted([*words, "roi=whole"], detector)
        calls.append(len(detector.calls()))
    assert calls == [1, 1, 2, 2, 3, 3]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The words for two frames of the demo as they are, and through a fisheye."""
    dataset = load_dataset(configured(*TINY_DEMO))
    frames = dataset.frames[["frame_name", "image_path", "width", "height", *INTRINSICS]][::3]
    labels = dataset.objects[dataset.objects["frame_name"].isin(frames["frame_name"])]
    labels = labels.drop(columns=BOX)
    plain, bent = tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("bent")
    # A smaller image, so that the pinhole's fills it.
    fisheyes = frames.assign(camera_model="fisheye", k1=-0.05, width=1080, height=620)
    fisheyes = fisheyes.assign(cx=frames["cx"] - 100, cy=frames["cy"] - 50)
    matrices = cameras_of(dataset.frames[::3]).matrices
    for (_, frame), matrix in zip(fisheyes.iterrows(), matrices, strict=True):
        image = Rig(frame.to_dict()).bent(read_rgb(frame["image_path"]), matrix)
        Image.fromarray(image).save(bent / f"{frame['frame_name']}.bmp")
    fisheyes["image_path"] = frames["frame_name"] + ".bmp"
    return [
        write_tables(labels, labels, listed, folder)[:2]
        for listed, folder in ((frames, plain), (fisheyes, bent))
    ]


def test_mono3d_sees_the_same_3d_boxes_through_a_fisheye(demo):
    model = "ckpt=demo:mono3d", "roi=whole", "allow_leakage=true"
    plain, bent = (predicted([*words, *model]).query("confidence > 0.6") for words in demo)
    pairs = bent.merge(plain, on=["frame_name", "cls_name"], suffixes=("", "_plain"))
    pairs["apart_m"] = np.hypot(pairs["x"] - pairs["x_plain"], pairs["z"] - pairs["z_plain"])
    pairs = pairs.sort_values("apart_m").drop_duplicates(["frame_name", "x"])
    bearing_deg, plain_deg = (
        np.degrees(np.arctan2(pairs[f"x{side}"], pairs[f"z{side}"])) for side in ("", "_plain")
    )
    aside = plain_deg.abs() > 15  # where the lens bends a ray by 0.4 degrees or more
    assert aside.sum() >= 2
    assert (bearing_deg - plain_deg)[aside].abs().median() < 0.2
    assert (pairs["apart_m"] / pairs["z"]).median() < 0.06


@pytest.mark.parametrize("roi", [0, 1])
def test_a_training_sample_is_a_pinholes_image_with_its_box_and_targets(roi):
    from perfeval.train.samples import Windows

    spot_m = np.array([6.0, -3, 10])
    words = *spot_in(NARROW_FISHEYE, spot_m), "roi.roi1.window=[150,10,310,130]"
    cube = dict(zip("xyz", spot_m, strict=True)) | dict.fromkeys(["length", "width", "height"], 0.8)
    cars_at(0, 10).assign(**cube).to_csv("data/labels.csv", index=False)
    still = "mono3d.zoom=1", "mono3d.shift=0", "mono3d.colour=0", "mono3d.piece_px=null"
    config = config_of("train", [*words, "model=mono3d", "imgsz=320", *still])
    dataset = load_dataset(config)
    sample = Windows(dataset, dataset.taxonomy, config, "ray")[roi]
    ((low, high),) = sample.boxes.reshape(-1, 2, 2)
    center_px = (low + high) / 2 + sample.targets[0, codec.CENTER] * (high - low)[1]
    spot_px = np.argwhere(sample.image[..., 0] > 200).mean(axis=0)[::-1] + 0.5
    assert center_px == pytest.approx(spot_px, abs=2)
    assert sample.targets[0, codec.CENTER] == pytest.approx(0, abs=0.06)


def test_convert_keeps_the_lens(demo):
    perfeval("convert", *demo[1], "out=yolo")
    source = load_dataset(configured(*demo[1]))
    converted = load_dataset(configured("data=yolo", f"root={Path('yolo').absolute()}"), "all")
    assert converted.digest == source.digest
    assert cameras_of(converted.frames).has_lens.all()


def test_latency_times_the_undistortion(demo):
    from perfeval.inference import undistortion

    undistortion._maps.cache_clear()
    words = "ckpt=demo:mono3d", "roi=whole", "engines=[pytorch_fp32]", "warmup=1", "runs=2"
    summary = perfeval("latency", *demo[1], *words, "device=cpu", "out=out")
    assert summary["engines"]["pytorch_fp32"]["map50_2d"] > 0.3
    calls = undistortion._maps.cache_info()
    assert calls.hits + calls.misses == 2 + 3  # the scored frames, and the timed ones


def test_train_refuses_a_wide_fisheye_before_it_starts(capsys):
    words = spot_in(WIDE_FISHEYE)
    perfeval("train", *words, "model=mono3d", "init=demo:baseline", "allow_leakage=true", status=2)
    assert "too wide to be undistorted" in capsys.readouterr().err
