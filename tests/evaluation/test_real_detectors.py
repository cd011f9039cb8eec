"""Real detectors' files against a separate implementation and the devkit."""

import json

import pytest

from perfeval import analyze
from perfeval.evaluation.keys import flattened
from tests.support import SIX_CAMERAS, overall


@pytest.mark.parametrize(
    "name", ["nuscenes-camera-cc3dt", "kitti-object-monodle", "nuscenes-lidar-trelpy"]
)
def test_every_expected_value(real_data, mini, kitti, name):
    path = next((real_data / "predictions").glob(f"{name}*"))
    result = analyze(*(kitti if "kitti" in name else mini), f"predictions={path}")
    rois = {
        name: {"overall": roi.summary["overall"], "breakdowns": roi.breakdowns}
        for name, roi in result._analysis.views.items()
    }
    ours = dict(flattened(rois | result.summary))
    wanted = dict(flattened(json.loads((real_data / "expected.json").read_text())[name]))
    assert {key: ours[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)


def test_the_camera_view_and_a_subset_of_scenes(real_data, mini):
    words = *mini, "data.scenes=[scene-0916]", "roi=whole"
    labels = analyze(*words, "predictions=ground_truth", "ignore.no_points=true").summary[
        "nuscenes_camera_view"
    ]
    assert labels["mean_dist_aps"]["car"] == pytest.approx(1)
    assert labels["tp_errors"]["vel_err"] is None

    result = analyze(
        *words,
        f"predictions={real_data}/predictions/nuscenes-camera-cc3dt.json",
        "visuals.enabled=false",
    )
    around, ahead = result.summary["nuscenes"], result.summary["nuscenes_camera_view"]
    bands = ahead["range_bands"]
    assert (
        sum(band["gt_total"] for band in bands.values())
        == ahead["gt_total"]
        < around["gt_total"] / 2
    )
    assert bands["0-20m"]["mean_ap"] > bands["20-40m"]["mean_ap"]
    result.write("out")
    assert analyze(*words, "predictions=out").summary["nuscenes"] == around


def test_six_cameras_see_nearly_the_full_circle(real_data, mini):
    summary = analyze(
        *mini,
        SIX_CAMERAS,
        "roi=whole",
        f"predictions={real_data}/predictions/nuscenes-camera-cc3dt.json",
    ).summary
    assert summary["nuscenes_camera_view"]["mean_ap"] == pytest.approx(
        summary["nuscenes"]["mean_ap"], abs=0.005
    )


def test_logit_scores_get_a_threshold_in_their_own_range(real_data):
    result = analyze(
        "data=kitti_tracking",
        f"root={real_data}/kitti-tracking",
        f"predictions={real_data}/predictions/kitti-tracking-pointrcnn",
        "roi=whole",
    )
    assert overall(result)["recommended_confidence_2d"] > 1
    cars = result.table("class_metrics").iloc[0]
    assert cars["map50"] > 0.75
    assert cars["z_abs_mae_m"] < 0.2
