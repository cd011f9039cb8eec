"""Thresholds by class, on a ranking that is worked out on paper."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.comparison.comparing import compare
from perfeval.comparison.equal_false_positives import equal_fp_measures
from perfeval.comparison.ranked_detections import RankedDetections
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.match import match_all
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.inputs import prepare
from perfeval.store.folder import write_summary
from perfeval.store.scored_run import store_inputs
from tests.support import QUICK, car, flat, overall, perfeval, random_drive, score, write_tables

FRAMES = {"frame_name": [f"f{n}" for n in range(10)], "scene": [f"s{n // 2}" for n in range(10)]}
ELSEWHERE = (100, 100, 200, 200)
# Right, right, wrong, right, then a right and a wrong one of equal score, wrong, wrong, right.
CARS = [
    (0.95, 1),
    (0.85, 1),
    (0.75, 0),
    (0.65, 1),
    (0.55, 1),
    (0.55, 0),
    (0.35, 0),
    (0.25, 0),
    (0.15, 1),
]
LABELS = [*(flat(frame=f"f{n}") for n in range(10)), flat((1000, 400, 1200, 500), cls="bus")]
FOUND = [
    *(
        flat(frame=f"f{n}", confidence=conf)
        if is_right
        else flat(ELSEWHERE, f"f{n}", confidence=conf)
        for n, (conf, is_right) in enumerate(CARS)
    ),
    flat(ELSEWHERE, cls="bus", confidence=0.9),
    flat((1000, 400, 1200, 500), cls="bus", confidence=0.3),
]


def paper(*words, found=FOUND):
    return score(LABELS, found, "roi=whole", *words, frames=FRAMES)


def check(result):
    return next(each for each in result.summary["checks"] if each["name"] == "thresholds")


def stored(result, name):
    """As much of its folder as `compare` reads."""
    Path(name).mkdir()
    store_inputs(Path(name), result._analysis.inputs)
    write_summary(Path(name), "analyze", None, result.summary)
    return Path(name)


def changes(a, b, thresholds=None):
    found = compare((a, b), [], BootstrapSettings(0), 0, thresholds)
    return {delta.key: (delta.change.a, delta.change.b) for delta in found.deltas}


def test_each_target_on_paper():
    result = paper("precision_targets=[0.75,0.8,0.6]", "fp_per_frame_targets=[0,0.1,0.2]")
    points = result.table("operating_points").set_index("cls_name")
    wanted = {
        "precision_75": (0.3, 0.65),  # 3 of 4. Half of the tie would give 4 of 5
        "precision_80": (0.2, 0.85),
        "precision_60": (0.4, 0.55),
        "fp_per_frame_0": (0.2, 0.85),
        "fp_per_frame_0.1": (0.3, 0.65),
        "fp_per_frame_0.2": (0.4, 0.55),
        "best_f1": (0.5, 0.15),
    }
    for name, point in wanted.items():
        assert tuple(points.loc["car", [f"recall_at_{name}", f"conf_at_{name}"]]) == point
    assert points.loc["car", "best_f1"] == pytest.approx(10 / 19)
    gaps = 0.05 + 0.15 + 0.75 + 0.35 + abs(1 - 1.1) + 0.35 + 0.25 + 0.85
    assert points.loc["car", "calibration_error"] == pytest.approx(gaps / 9)
    assert points.loc["bus", ["recall_at_precision_60", "conf_at_fp_per_frame_0"]].isna().all()
    curve = result.table("curves").query("cls_name == 'car'")
    assert curve[["found", "false"]].to_numpy().tolist() == [[1, 0], [2, 0], [3, 1], [4, 2], [5, 4]]


def test_logits_give_the_same_recalls_and_no_calibration_error():
    logits = [
        row | {"confidence": np.log(row["confidence"] / (1 - row["confidence"]))} for row in FOUND
    ]
    plain, rescaled = (paper(found=rows).table("operating_points") for rows in (FOUND, logits))
    assert rescaled.filter(like="recall").equals(plain.filter(like="recall"))
    assert rescaled["calibration_error"].isna().all()


def test_the_curves_go_by_the_runs_own_iou():
    shifted = [flat((740, 400, 940, 500))]  # IoU 2/3
    for iou, recall in ((0.6, [1]), (0.7, [])):
        assert score([flat()], shifted, f"iou={iou}").table("curves")["recall"].tolist() == recall


def test_the_view_3d_has_its_own_thresholds_and_counts_instants():
    frames = pd.DataFrame({"frame_name": ["f0", "f1"], "camera": ["left", "right"]}).assign(
        scene="s", time_s=0.0, pose_x=[0, 0.5], pose_y=0, pose_z=1.5,
        pose_qw=0.5, pose_qx=-0.5, pose_qy=0.5, pose_qz=-0.5,
    )  # fmt: skip
    far = {"box": ELSEWHERE, "x": -20.0, "z": 40.0}
    found = [car(z=30.0, confidence=0.9), car(**far, confidence=0.6)]
    result = score([car(), car(**far)], found, "operating_point=fp_per_frame:0.5", frames=frames)
    assert result.summary["rois"]["roi0"]["class_conf"] == {"car": 0.6}
    assert result.table("curves", "3d")["fp_per_frame"].tolist() == [1]
    assert result.summary["3d"]["class_conf"] == {}


def test_chosen_thresholds_are_used_and_say_where_they_come_from():
    result = paper("operating_point=precision:0.75")
    assert (overall(result)["matched_2d_at_conf"], overall(result)["pred_total_at_conf"]) == (4, 6)
    assert "on the frames that they are scored on" in check(result)["detail"]
    assert (
        "no threshold that reached precision:0.75 for bus, so conf=0.25" in check(result)["detail"]
    )
    path = stored(result, "chosen") / "thresholds.yaml"
    assert yaml.safe_load(path.read_text())["views"] == {"roi0": {"car": 0.65}}

    again = paper(f"thresholds={path}", "data.scenes=[s0,s1]", "iou=0.6")
    assert "chosen at iou=0.5" in check(again)["detail"]
    assert overall(again)["pred_total_at_conf"] == 6
    assert "on the frames that they are scored on" in check(again)["detail"]
    others = FRAMES | {"scene": ["s0", "s0", *["new"] * 8]}
    mixed = score(LABELS, FOUND, f"thresholds={path}", frames=others)
    assert "2 of the 10 frames" in check(mixed)["detail"]
    assert "In roi1, there is no threshold for" in check(mixed)["detail"]


@pytest.mark.parametrize(
    "text", ["CAR: 0.8\nbus: 5e-1", "classes: {bus: 0.5, car: 0.1}\nviews: {roi0: {car: 0.8}}"]
)
def test_a_typed_file(text):
    Path("typed.yaml").write_text(text)
    result = paper("thresholds=typed.yaml")
    assert (overall(result)["matched_2d_at_conf"], overall(result)["pred_total_at_conf"]) == (2, 3)
    assert check(result)["status"] == "pass"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lorry: 0.5", "names lorry, which is no class"),
        ("car: 0.5\nCar: 0.6", "names car twice"),
        ("car: .nan", "finite"),
        ("car: high", "line 1, car"),
        ("car:", "has no value"),
        ("3d: {car: 0.5}", "under `views:`"),
        ("", "has no thresholds"),
        ("format_version: 2\nnew: 1", "Upgrade perfeval"),
    ],
)
def test_a_bad_file_is_refused(text, message):
    Path("typed.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        paper("thresholds=typed.yaml")


def test_a_threshold_in_percent_is_pointed_out():
    Path("typed.yaml").write_text("car: 40\nbus: 0.1")
    detail = check(paper("thresholds=typed.yaml"))["detail"]
    assert "no detection of car reaches" in detail
    assert "the threshold of bus lies below every score" in detail


@pytest.mark.parametrize("text", ["precision:90", "precision", "f1:1", "recall:0.5"])
def test_a_bad_operating_point_is_refused(text):
    with pytest.raises(InputError, match=r"it must be precision:"):
        paper(f"operating_point={text}")


def test_recall_at_equal_false_positives_on_paper():
    a = stored(paper("conf=0.6"), "a")  # its false positives are a bus and a car
    # b is the same but for higher scores, and one car more.
    more = [*FOUND, flat(frame="f9", confidence=0.6)]
    b = stored(
        paper("conf=0.6", found=[row | {"confidence": row["confidence"] + 0.5} for row in more]),
        "b",
    )
    found = changes(a, b)
    assert found["roi0/recall_2d_at_conf"] == (3 / 11, 7 / 11)
    assert found["roi0/recall_at_equal_fp"] == (3 / 11, 4 / 11)
    assert found["roi0/class/car/recall_at_equal_fp"] == (0.3, 0.4)
    assert found["roi0/class/bus/recall_at_equal_fp"] == (1, 1)

    Path("typed.yaml").write_text("car: 0.8\nbus: 2")
    found = changes(a, b, Path("typed.yaml"))
    assert found["roi0/recall_2d_at_conf"] == (2 / 11, 5 / 11)
    assert found["roi0/recall_at_equal_fp"] == (2 / 11, 2 / 11)


def pair_of(labels, found_a, found_b, frames):
    def outcomes(found):
        inputs = prepare(configured(*write_tables(labels, found, frames), "roi=whole", "conf=0.5"))
        views = views_of(inputs)[0]
        matches = match_all(inputs, views)
        return [outcomes_of(view, matches[view.name], inputs) for view in views]

    return list(zip(outcomes(found_a), outcomes(found_b), strict=True))


def recalls(pairs, resamples):
    sides = (
        side
        for pair in pairs
        for side in equal_fp_measures(pair[0], list(map(RankedDetections.of, pair)), resamples)
    )
    return np.array([measure.draws["recall_at_equal_fp"] for side in sides for measure in side])


def test_no_rising_function_of_the_scores_changes_either_recall():
    frames, labels, a = random_drive(0, scenes=5)
    b = a.assign(confidence=np.random.default_rng(1).permutation(a["confidence"]))
    resamples = Resamples.of_scenes(5, 20)
    plain = recalls(pair_of(labels, a, b, frames), resamples)
    assert len(np.unique(plain[:, 0])) > 8
    for rising in (lambda conf: conf**4, lambda conf: np.log(conf + 0.01) * 7 + 40):
        rescaled = b.assign(confidence=rising(b["confidence"]))
        np.testing.assert_array_equal(
            recalls(pair_of(labels, a, rescaled, frames), resamples), plain
        )

    # A resample is the data set with its scenes repeated.
    def repeated(table):
        scene = table["frame_name"].map(frames.set_index("frame_name")["scene"])
        copy = table[scene == "s001"]
        return pd.concat([table[scene != "s002"], copy.assign(frame_name=copy["frame_name"] + "x")])

    weights = Resamples(np.array([[1], [2], [0], [1], [1]], np.uint8))
    np.testing.assert_allclose(
        recalls(pair_of(*map(repeated, (labels, a, b, frames))), Resamples.of_scenes(4)),
        recalls(pair_of(labels, a, b, frames), weights),
    )


def test_the_report_and_a_stored_runs_thresholds():
    words = write_tables(LABELS, FOUND, FRAMES)
    analyze(*words, *QUICK, "operating_point=precision:0.75").write("a")
    report = Path("a/report.html").read_text()
    for text in ("not reached", "Threshold in use", "on the frames that they are scored on"):
        assert text in report
    assert Path("a/reliability.png").exists()
    Path("a/thresholds.yaml").unlink()  # the user took it for the car
    assert changes(Path("a"), Path("a"))["roi0/pred_total_at_conf"] == (6, 6)


@pytest.mark.parametrize("tracker", ["world", "bytetrack"])
def test_track_takes_each_class_at_its_own_threshold(tracker):
    frames = pd.DataFrame({"frame_name": [*"abcd"], "scene": "s", "time_s": np.arange(4) / 10})
    boxes = {"car": (700, 400, 900, 500), "bus": (1000, 400, 1200, 500), "truck": ELSEWHERE}
    labels = pd.DataFrame(
        flat(box, frame, name, track_id=name) for frame in "abcd" for name, box in boxes.items()
    )
    found = labels.assign(confidence=labels["cls_name"].map({"car": 0.2, "bus": 0.7, "truck": 0.7}))
    Path("typed.yaml").write_text("car: 0.15\nbus: 0.8")
    words = *write_tables(labels, found, frames), "taxonomy=nuscenes10", f"tracker={tracker}"
    summary = perfeval("track", *words, *QUICK, "thresholds=typed.yaml", "out=t")
    misses = {name: figures["num_misses"] for name, figures in summary["class"].items()}
    assert misses == {"car": 0, "bus": 4, "truck": 0}
