"""Which frames INT8 is calibrated on, and how two engines' detections are compared."""

from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest

from perfeval.api import configured
from perfeval.core.cards import Training
from perfeval.core.errors import InputError
from perfeval.core.settings.commands import ExportConfig
from perfeval.core.tables import DETECTIONS, conform
from perfeval.formats.loading import load_dataset
from perfeval.inference.ultralytics.engines import ENGINES
from perfeval.pipeline.agreement import agreeing_share, paired_differences
from perfeval.pipeline.calibration import calibration_for
from perfeval.pipeline.model_export import agreement_check
from tests.formats.json_sets import write_image
from tests.support import car, random_drive, write_tables


def calibrated(scored=None, trained=None, **keys):
    """In one set of the scenes s000 to s003, of three frames each."""
    frames, labels, _ = random_drive(0)
    images = [write_image(f"{name}.jpg", (16, 9)) for name in frames["frame_name"]]
    words = write_tables(labels, labels, frames.assign(image_path=images))[:2]
    if scored:
        Path("scored.txt").write_text(scored)
        words += ("data.split_file=scored.txt",)
    config = msgspec.convert(asdict(configured(*words)) | keys, ExportConfig)
    dataset = load_dataset(config)
    training = Training("run", dataset.taxonomy, {dataset.family: trained or []}, "", {})
    calibration = calibration_for(config, dataset, training)
    return calibration, calibration.added_to(training).scenes[dataset.family]


def test_no_frame_of_a_scored_scene_is_calibrated_on():
    calibration, known = calibrated(scored="f0004", calibration_frames=3)
    assert calibration.dataset.frames["frame_name"].tolist() == ["f0000", "f0006", "f0009"]
    assert known == ["s000", "s002", "s003"]
    assert calibration.check.status == "pass"


def test_the_training_scenes_come_from_the_checkpoint_or_a_file():
    assert calibrated("s001", trained=["s002", "gone"])[0].dataset.scene_names == ["s002"]
    Path("train.txt").write_text("s001\ns003")
    assert calibrated("s001", train_split_file="train.txt")[0].dataset.scene_names == ["s003"]


def test_the_scored_frames_serve_only_if_allowed_and_then_fail_the_check():
    with pytest.raises(InputError, match="INT8 needs training frames"):
        calibrated()
    assert calibrated(allow_leakage=True)[0].check.status == "fail"


def test_a_detection_is_paired_with_the_one_of_its_class_and_crop_that_overlaps_most():
    def rows(*detections):
        return conform(pd.DataFrame([{"roi": "roi0", **row} for row in detections]), DETECTIONS)

    wanted = rows(
        car(confidence=0.1, frame="faint"),
        car(confidence=0.9, yaw=np.pi - 0.01),
        car(confidence=0.3, frame="fading"),
        car(confidence=0.9, frame="lost"),
    )
    found = rows(
        car(confidence=0.9, box=(700, 400, 900, 540), z=50),
        car(confidence=0.89, box=(703, 400, 900, 500), z=19.5, yaw=0.01 - np.pi),
        car(confidence=0.2, frame="fading"),
        car(confidence=0.9, frame="lost", cls="bus"),
        car(confidence=0.9, frame="lost", roi="roi1"),
        car(confidence=0.9, frame="lost", box=(700, 400, 760, 500)),
    )
    differences = paired_differences(found, wanted, 0.25)[["box_px", "score", "depth_m", "yaw_deg"]]
    by_hand = [[3, 0.01, 0.5, np.degrees(0.02)], [0, 0.1, 0, 0]]
    np.testing.assert_allclose(differences, by_hand, atol=1e-4)
    assert agreeing_share(found, wanted, 0.25) == pytest.approx(1 / 3)
    assert agreeing_share(found, wanted, 0.95) is None
    assert paired_differences(found.head(0), wanted, 0.25).empty


@pytest.mark.parametrize(
    ("losses", "agreement", "status"),
    [
        ([0.009, -0.009], 0.5, "pass"),
        ([0.02, -0.02], 1, "warn"),
        ([0, -0.02], 1, "warn"),
        ([], 0.95, "pass"),
        ([], 0.5, "warn"),
        ([0, 0], None, "warn"),
    ],
)
def test_each_rois_map_is_held_to_a_hundredth(losses, agreement, status):
    rois = {f"roi{n}": {"map50_lost": lost} for n, lost in enumerate(losses)}
    trial = SimpleNamespace(config=ExportConfig())
    plan = SimpleNamespace(engine=ENGINES["onnx_int8"], fixed_px=None, trial=trial)
    assert agreement_check({"rois": rois, "agreement": agreement}, plan).status == status
