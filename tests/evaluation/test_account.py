"""Every row that is read ends in one counted place, and a surprise is a warning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval import analyze
from tests.support import QUICK, car, flat, perfeval, random_drive, score, write_tables

TEN = "taxonomy=nuscenes10"


def check(summary, name):
    return next(entry for entry in summary["checks"] if entry["name"] == name)


@pytest.mark.parametrize("seed", range(6))
def test_the_account_adds_up_to_what_was_planted(seed):
    rng = np.random.default_rng(seed)
    frames, labels, found = random_drive(seed)
    of_labels = pd.Series(
        rng.choice(["plain", "unmapped_class", "exact_copy", "hard"], len(labels))
    )
    of_found = pd.Series(
        rng.choice(
            ["plain", "unmapped_class", "exact_copy", "unknown_frame", "other_roi"], len(found)
        )
    )
    labels["cls_name"] = labels["cls_name"].mask(of_labels == "unmapped_class", "ufo")
    labels["difficulty"] = np.where(of_labels == "hard", 3, 0)
    found["cls_name"] = found["cls_name"].mask(of_found == "unmapped_class", "ufo")
    found["frame_name"] = found["frame_name"].mask(of_found == "unknown_frame", "elsewhere")
    found["roi"] = np.where(of_found == "other_roi", "ROI1", None)
    found.loc[of_found == "exact_copy", "roi"] = "roi0"
    found["note"] = "fits nothing"
    labels = pd.concat([labels, labels[of_labels == "exact_copy"]])
    found = pd.concat([found, found[of_found == "exact_copy"]])

    summary = score(labels, found, TEN, "ignore.max_difficulty=2", frames=frames).summary
    account = summary["account"]
    for side, rows, fates in (("labels", labels, of_labels), ("predictions", found, of_found)):
        planted, counts = fates.value_counts().to_dict(), account[side]["rows"]
        assert counts["read"] == len(rows)
        assert counts["scored"] == planted.pop("plain") + planted["exact_copy"]
        assert counts["ignored"] == planted.pop("hard", 0)
        entries = [
            entry
            for entry in account["left_out"]
            if (entry["side"], entry["unit"]) == (side, "rows")
        ]
        assert {entry["reason"]: entry["count"] for entry in entries} == planted
        assert all(entry["examples"] and entry["cure"] for entry in entries)
        for view in account["views"].values():
            assert sum(view[side].values()) == counts["scored"] + counts["ignored"]
            assert min(view[side].values()) >= 0
    for side in ("frames", "labels", "predictions"):
        for counts in account[side].values():
            assert counts["read"] == counts["scored"] + counts["ignored"] + counts["left_out"]
    assert account["predictions"]["columns"]["left_out"] == 1
    for name, figures in {"3d": summary["3d"], **summary["rois"]}.items():
        assert account["views"][name]["labels"]["scored"] == figures["overall"]["gt_total"]


def test_what_was_asked_for_is_no_warning():
    frames, labels, found = random_drive(0)
    summary = score(labels, found, "data.scenes=[s000]", frames=frames).summary
    assert summary["account"]["frames"]["rows"]["left_out"] == 9
    assert check(summary, "all_input")["status"] == check(summary, "coverage")["status"] == "pass"


def test_the_console_and_the_report_name_a_misspelt_roi(capsys):
    found = [flat(roi="roi0"), flat(roi="ROI1")]
    perfeval("analyze", *write_tables([flat()], found), *QUICK[1:], "out=out")
    for text in (capsys.readouterr().err, Path("out/report.html").read_text()):
        assert "their roi is not one of roi0, roi1 (ROI1). Correct the column roi" in text
        assert "No prediction is for the ROI roi1" in text


def test_3d_labels_are_scored_whatever_their_name_or_else_named():
    boxes = [car(cls="lorry")]
    assert score(boxes, boxes).summary["rois"]["roi0"]["overall"]["matched_3d"] == 1
    Path("flat.yaml").write_text("classes: {lorry: {group: 2d_only}}")
    summary = score(boxes, boxes, "taxonomy=flat.yaml").summary
    assert "because their class is 2d_only: lorry x 1" in check(summary, "all_input")["detail"]


def test_a_box_off_the_image_is_no_pass():
    found = check(score([flat()], [flat(), flat((1610, 0, 1650, 50))]).summary, "box_sanity")
    assert found["status"] == "warn"
    assert "1 predicted boxes have no area on their image" in found["detail"]


def test_classes_that_differ_in_case_alone_are_named():
    boxes = [flat(), flat((0, 0, 50, 50), cls="Car")]
    assert "scored apart: Car, car" in check(score(boxes, boxes).summary, "all_input")["detail"]


def test_a_table_is_narrowed_to_the_chosen_cameras():
    boxes, frames = (
        [flat(frame="a"), flat(frame="b")],
        {"frame_name": ["a", "b"], "camera": ["L", "R"]},
    )
    assert score(boxes, boxes, "data.cameras=[R]", frames=frames).summary["data"]["frames"] == 1


def test_frames_without_a_scene_among_others_are_named():
    frames, labels, found = random_drive(0)
    frames.loc[6:, "scene"] = None
    detail = check(score(labels, found, frames=frames).summary, "all_input")["detail"]
    assert "6 of 12 frames have no scene" in detail


def test_clean_public_files_give_no_warning(real_data, kitti, mini):
    for words, name in ((kitti, "kitti-object-monodle"), (mini, "nuscenes-camera-cc3dt.json")):
        account = analyze(
            *words, f"predictions={real_data}/predictions/{name}", *QUICK, "official=false"
        ).summary["account"]
        assert account["warnings"] == []
        assert account["notes"] or account["labels"]["rows"]["left_out"]
