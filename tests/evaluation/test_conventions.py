"""Each wrong convention, planted in a generated drive, gets its own name and its true score."""

import numpy as np
import pandas as pd
import pytest

from perfeval.api import configured
from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.core.geometry.boxes import heading_error_deg
from perfeval.core.settings.commands import TrackConfig
from perfeval.evaluation.conventions.check import check_conventions
from perfeval.pipeline.inputs import prepare
from perfeval.pipeline.tracking import track
from tests.planting import (
    BAD_MODELS,
    FAULTS_3D,
    RESIZES,
    causes,
    drive,
    frames_shifted,
    in_world,
    inputs_of,
    lowered,
    planted,
    projected,
    renamed,
)
from tests.support import BOX, car, perfeval, score, write_tables


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return inputs_of(*write_tables(*drive(), folder=tmp_path_factory.mktemp("drive")))


def only_finding(inputs):
    conventions = check_conventions(inputs)
    assert conventions.check.status == "warn"
    (finding,) = conventions.findings
    return finding


def test_a_good_model_passes_and_the_detail_says_that_it_is_a_sample(clean):
    conventions = check_conventions(clean)
    assert (conventions.check.status, conventions.findings) == ("pass", [])
    assert "sample" in conventions.check.detail


@pytest.mark.parametrize(
    ("fault", "side"),
    [(fault, "predictions") for fault in FAULTS_3D]
    # A box that is turned back to front projects as before, so its side cannot be told.
    + [(fault, "labels") for fault in FAULTS_3D if fault != "yaw + pi"],
)
def test_a_3d_fault_is_named_on_its_side(clean, fault, side):
    cause, change = FAULTS_3D[fault]
    inputs = planted(clean, **{side: change})

    def gaps(corrected):
        """From the rows as they were before the fault."""
        rows, right = (
            each.labels.rows if side == "labels" else each.detections.rows
            for each in (corrected, clean)
        )
        lengths = ["x", "y", "z", "length", "width", "height"]
        return {
            "m": (rows[lengths] - right[lengths]).abs().to_numpy().max(),
            "deg": heading_error_deg(rows.yaw, right.yaw).max(),
        }

    (finding,) = check_conventions(inputs, gaps).findings
    assert (finding.cause, finding.side) == (cause, side)
    assert finding.side_is_certain == (fault != "yaw + pi")
    if fault == "car":  # the camera's place is estimated
        assert finding.after["m"] < 0.5
        assert finding.after["deg"] < 0.5
    else:
        assert finding.after == pytest.approx({"m": 0, "deg": 0}, abs=1e-6)


def test_the_scores_are_those_of_the_faulty_and_the_mended_file():
    labels, predictions, frames = drive()
    faulty = score(labels, projected(lowered(predictions)), "roi=whole", frames=frames).summary
    mended = score(labels, projected(predictions), "roi=whole", frames=frames).summary
    (finding,) = faulty["conventions"]
    assert (finding["cause"], finding["columns"]) == ("boxes_too_low", ["y"])
    assert "y - height / 2" in finding["cure"]
    assert [check["name"] for check in faulty["checks"][-2:]] == ["sample_size", "conventions"]
    assert mended["conventions"] == []
    for summary, figures in ((faulty, finding["before"]), (mended, finding["after"])):
        overall = summary["rois"]["roi0"]["overall"]
        assert figures["roi0/map50_2d"] == pytest.approx(overall["map50_2d"])
        assert figures["3d/y_abs_mae_m"] == pytest.approx(summary["3d"]["overall"]["y_abs_mae_m"])
    assert finding["before"]["roi0/map50_2d"] < 0.1 < 0.7 < finding["after"]["roi0/map50_2d"]


@pytest.mark.parametrize("side", ["predictions", "labels"])
def test_the_worlds_frame(clean, side):
    change = in_world(clean.dataset.frames)
    finding = only_finding(planted(clean, **{side: change}))
    assert (finding.cause, finding.side) == ("world_frame", side)
    assert finding.columns == ["x", "y", "z", "yaw"]
    assert finding.after["3d/yaw_mae_deg"] < 4


def test_a_fault_that_both_sides_share_is_named_for_each(clean):
    change = FAULTS_3D["lidar"][1]
    findings = check_conventions(planted(clean, labels=change, predictions=change)).findings
    assert [(finding.cause, finding.side) for finding in findings] == [
        ("lidar_frame", "labels"),
        ("lidar_frame", "predictions"),
    ]
    assert findings[1].before == findings[0].after
    assert findings[1].after["3d/recall_at_conf"] > 0.75


def test_labels_are_examined_beside_a_2d_model(clean):
    def flat(rows):
        return rows.drop(columns=["x", "y", "z", "length", "width", "height", "yaw"])

    assert causes(planted(clean, predictions=flat)) == []
    assert causes(planted(clean, predictions=flat, labels=lowered)) == ["boxes_too_low"]


def test_two_faults_get_two_names(clean):
    def both(rows):
        return FAULTS_3D["swapped"][1](FAULTS_3D["-yaw"][1](rows))

    assert causes(planted(clean, predictions=both)) == ["length_width_swapped", "yaw_sign"]


def test_boxes_that_miss_their_own_2d_boxes_for_an_unknown_reason(clean):
    finding = only_finding(planted(clean, labels=lambda rows: rows.assign(x=rows.x + 12)))
    assert (finding.cause, finding.side, finding.after) == ("not_projecting", "labels", None)
    halved = planted(clean, frames=lambda rows: rows.assign(fx=500, fy=500, cx=400, cy=225))
    finding = only_finding(halved)
    assert (finding.cause, finding.side) == ("not_projecting", "frames")
    assert "fx" in finding.columns


@pytest.mark.parametrize(
    ("resize", "side"),
    [("stretched", "predictions"), ("letterbox", "predictions"), ("half", "labels")],
)
def test_boxes_of_a_resized_image(clean, resize, side):
    finding = only_finding(planted(clean, **{side: RESIZES[resize]((1600, 900))}))
    assert (finding.cause, finding.side, finding.columns) == ("resized_image", side, BOX)
    assert finding.before["roi0/map50_2d"] < 0.2 < 0.7 < finding.after["roi0/map50_2d"]
    assert ("padding" in finding.problem) == (resize == "letterbox")


def test_class_ids(clean):
    one_up = renamed({"bus": "car", "car": "pedestrian", "pedestrian": "beyond the list"})
    finding = only_finding(planted(clean, predictions=one_up))
    assert finding.cause == "class_ids_shifted"
    assert "pedestrian stands for car" in finding.problem
    assert "Subtract 1" in finding.cure
    assert finding.after["roi0/recall_2d_at_conf"] > 0.5

    exchanged = renamed({"bus": "car", "car": "bus", "pedestrian": "cyclist"})
    finding = only_finding(planted(clean, predictions=exchanged))
    assert finding.cause == "class_order"
    assert finding.after["roi0/map50_2d"] > 0.7


@pytest.mark.parametrize(("step", "word"), [(1, "previous"), (-1, "next")])
def test_frames_shifted_by_one(clean, step, word):
    finding = only_finding(planted(clean, predictions=frames_shifted(clean.dataset.frames, step)))
    assert (finding.cause, finding.columns) == ("frames_shifted", ["frame_name"])
    assert f"labels of the {word} frame" in finding.problem
    assert finding.after["roi0/map50_2d"] > finding.before["roi0/map50_2d"] + 0.1


@pytest.mark.parametrize(
    ("factor", "offset", "conf", "cause"),
    [
        (100, 0, 0.25, "scores_in_percent"),
        (1, 0, 25, "conf_in_percent"),
        (0.1, 0, 0.25, "conf_above_scores"),
        (0.1, 0.8, 0.25, "conf_below_scores"),
        (100, 0, 25, None),
        (20, -5, 0.25, None),
        (0.1, 0.8, 0, None),
        (0, 1, 0.25, None),
    ],
)
def test_scores_and_conf(clean, factor, offset, conf, cause):
    def scaled(rows):
        return rows.assign(confidence=rows.confidence * factor + offset)

    findings = check_conventions(planted(clean, predictions=scaled, conf=conf)).findings
    assert [finding.cause for finding in findings] == ([cause] if cause else [])
    for finding in findings:
        for key in ("roi0/precision_2d_at_conf", "roi0/recall_2d_at_conf"):
            assert finding.after[key] > 0.8
        assert finding.after != finding.before


def test_an_rois_own_conf_is_named():
    inputs = prepare(configured(*write_tables(*drive(scenes=2)), "roi.roi1.conf=40"))
    (finding,) = check_conventions(
        inputs, lambda run: {"conf": run.config.roi["roi1"].conf}
    ).findings
    assert (finding.columns, finding.after) == (["roi.roi1.conf"], {"conf": 0.4})


@pytest.mark.parametrize(
    ("factor", "cure"),
    [(1e3, "by 1,000."), (1e6, "by 1,000,000."), (1e9, "by 1,000,000,000."), (1 / 3600, "seconds")],
)
def test_times_that_are_not_seconds(clean, factor, cure):
    inputs = planted(clean, frames=lambda rows: rows.assign(time_s=rows.time_s * factor))
    (finding,) = check_conventions(inputs, lambda _: {}).findings
    assert (finding.cause, finding.columns) == ("time_unit", ["time_s"])
    assert cure in finding.cure


def test_a_gap_of_33_is_milliseconds_only_where_objects_stay_in_place(clean):
    video = planted(clean, frames=lambda rows: rows.assign(time_s=rows.index * 33.0))
    assert causes(video) == ["time_unit"]
    stills = planted(clean, frames=lambda t: t.assign(scene="all", time_s=t.index % 6 * 900.0))
    stills = planted(stills, frames=lambda t: t.assign(time_s=t.time_s + t.index // 6 * 33.0))
    assert causes(stills) == []


def test_track_says_what_seconds_would_give():
    labels, predictions, frames = drive(scenes=2)
    words = *write_tables(labels, predictions, frames), "roi=whole", "bootstrap.resamples=0"
    config = typed("track", compose("track", split_arguments(list(words), TrackConfig)[1]))
    right = track(prepare(config), config).scored.measures[0].figures["idf1"]

    write_tables(labels, predictions, frames.assign(time_s=frames.time_s * 1000))
    summary = perfeval("track", *words, "visuals.enabled=false", "out=ms")
    (check,) = (check for check in summary["checks"] if check["name"] == "conventions")
    assert check["status"] == "warn"
    assert f"idf1 {right:.3f} (now {summary['overall']['idf1']:.3f})" in check["detail"]
    assert len(summary["conventions"]) == 1


@pytest.mark.parametrize("model", BAD_MODELS)
def test_a_merely_bad_model_passes(clean, model):
    change = BAD_MODELS[model](np.random.default_rng(0))
    conventions = check_conventions(planted(clean, predictions=change))
    assert conventions.check.status == "pass", conventions.check.detail


def test_too_few_pairs_do_not_pass():
    (*_, check) = score([car()], [car(yaw=0.0)]).summary["checks"]
    assert (check["name"], check["status"]) == ("conventions", "not_applicable")


def test_the_order_of_rows_changes_nothing(clean):
    def faulty(rows):
        return lowered(rows).assign(confidence=rows.confidence.round(1))

    shuffled = planted(clean, predictions=lambda rows: faulty(rows).sample(frac=1, random_state=1))
    assert check_conventions(shuffled).check == (
        check_conventions(planted(clean, predictions=faulty)).check
    )


def test_the_sample_is_bounded(clean):
    def many(rows):
        return pd.concat(rows.assign(frame_name=f"{n}-" + rows.frame_name) for n in range(20))

    def many_frames(rows):
        return many(rows).assign(scene=None)

    large = planted(clean, frames=many_frames, labels=many, predictions=many)
    assert "a sample of 1,000 confident boxes" in check_conventions(large).check.detail
