"""The table of objects, conditions on it, and the slices that they make."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from tests.support import (
    QUICK,
    TINY_DEMO,
    CountingDetector,
    car,
    flat,
    perfeval,
    random_drive,
    score,
    store,
    write_tables,
)

FRAMES, LABELS, FOUND = random_drive(0, scenes=6)
FRAMES["ego_speed"] = np.linspace(0, 17, len(FRAMES))
LABELS["colour"] = np.resize(["red", "blue", "red", None], len(LABELS))
LABELS["difficulty"] = np.resize([0, 1, 0, 0, 3], len(LABELS))


def sliced(*words, view="roi0"):
    result = score(LABELS, FOUND, *words, frames=FRAMES)
    return result.table("slices", view).set_index(["kind", "slice"]), result.table("objects", view)


def recounted(objects, suffix):
    found, missed, false = (
        (objects["outcome"] == name).sum() for name in ("found", "missed", "false")
    )
    return {
        "gt_total": found + missed,
        "pred_total_at_conf": found + false,
        f"matched{suffix}_at_conf": found,
        f"false_negatives{suffix}_at_conf": missed,
        f"false_positives{suffix}_at_conf": false,
        f"recall{suffix}_at_conf": found / (found + missed),
        f"precision{suffix}_at_conf": found / (found + false),
        f"f1{suffix}_at_conf": 2 * found / (2 * found + missed + false),
    }


def test_every_count_can_be_had_again_from_the_table():
    words = "fused=true", "ignore.max_difficulty=2", "visuals.enabled=false"
    result = score(LABELS, FOUND, *words, frames=FRAMES)
    result.write("out")
    for view, summary in {"3d": result.summary["3d"], **result.summary["rois"]}.items():
        objects, suffix = (
            pd.read_parquet(f"out/{view}/objects.parquet"),
            "" if view == "3d" else "_2d",
        )
        pd.testing.assert_frame_equal(objects, result.table("objects", view))
        assert (objects["outcome"] != "false").sum() == len(LABELS)
        assert set(objects["outcome"]) == {"found", "missed", "ignored", "false"}
        wanted = {
            key: value for key, value in summary["overall"].items() if key.endswith("_at_conf")
        }
        wanted["gt_total"] = summary["overall"]["gt_total"]
        assert recounted(objects, suffix) == pytest.approx(wanted)
        for row in result.table("class_metrics", view).to_dict("records"):
            again = recounted(objects[objects["cls_name"] == row["cls_name"]], suffix)
            assert again == pytest.approx({key: row[key] for key in wanted})
        found = objects.query("outcome == 'found' and position_eligible")
        assert found["z_abs_m"].mean() == pytest.approx(summary["overall"]["z_abs_mae_m"])


def test_a_row_has_its_frame_its_errors_and_the_users_columns():
    frames = {
        "frame_name": ["f0"],
        "camera": "front",
        "time_s": 1.5,
        "tags": "night",
        "outcome": "ok",
    }
    label = car(track_id="t7", colour="red", wheels=4)
    result = score([label], [car(z=21.0), car(box=(0, 0, 50, 50), x=-12.0)], frames=frames)
    found, false = result.table("objects").to_dict("records")
    wanted = {"camera": "front", "time_s": 1.5, "night": True, "frame_outcome": "ok"}
    assert wanted.items() <= false.items()
    wanted |= {"track_id": "t7", "colour": "red", "wheels": 4, "z": 20, "z_signed_m": 1}
    assert wanted.items() <= found.items()
    assert pd.isna([false["colour"], false["wheels"], false["z_abs_m"]]).all()
    for name in (
        "bad_cases_vertical",
        "bad_cases_2d_false_negative",
        "bad_cases_2d_false_positive",
    ):
        assert {"track_id", "time_s", "camera"} <= set(result.table(name))


@pytest.mark.parametrize("view", ["roi0", "3d"])
def test_a_condition_gives_the_figures_of_the_built_in_slice_that_it_describes(view):
    distance = "z" if view == "roi0" else "range_m"
    words = "slices.dark=night", f"slices.mid={distance} >= 20 AND {distance} < 40"
    slices, _ = sliced(*words, "bootstrap.resamples=30", view=view)
    numbers = slices.drop(columns=[name for name in slices if "common" in name])
    for name, same in (("dark", ("condition", "night")), ("mid", ("range", "20-40m"))):
        pd.testing.assert_series_equal(
            numbers.loc["slice", name], numbers.loc[same], check_names=False
        )


def test_a_named_slice_by_hand():
    labels = [car(frame="a", z=10.0), car(frame="b", z=15.0), car(frame="c", z=30.0)]
    found = [labels[0], car(frame="c", z=12.0, box=(0, 0, 50, 50)), labels[2]]
    result = score(labels, found, "slices.near_cars=cls_name IN ('car', 'van') AND z < 20")
    row = result.table("slices").query("kind == 'slice'").iloc[0]
    assert row[["slice", "gt_total", "recall", "precision"]].tolist() == ["near_cars", 2, 0.5, 0.5]


def test_slices_by_a_column_add_up_and_know_what_they_cannot_tell():
    slices, objects = sliced("slice_by=[colour,ego_speed]")
    labels = objects.query("outcome != 'false'").fillna({"colour": "unknown"})
    recall = (labels["outcome"] == "found").groupby(labels["colour"]).mean()
    assert slices.loc["colour"]["recall"].to_dict() == pytest.approx(recall.to_dict())
    # A false detection has no colour, so no colour has a precision. It does have its frame's speed.
    assert slices.loc["colour"][["precision", "ap50"]].isna().all(axis=None)
    speeds = slices.loc["ego_speed"]
    assert speeds.index.tolist() == ["<5", "5-9", "9-13", ">=13"]
    assert speeds["gt_total"].sum() == len(LABELS)
    slow = recounted(objects.query("ego_speed < 5"), "")
    assert speeds.loc["<5", "precision"] == pytest.approx(slow["precision_at_conf"])


@pytest.mark.parametrize(
    "text", ["colour = 'red'", "colour IS NULL", "coalesce(colour, '') = 'red'"]
)
def test_no_wording_gives_false_detections_a_labels_column(text):
    row = sliced(f"slices.mine={text}")[0].loc["slice", "mine"]
    assert row[["recall", "precision", "ap50"]].notna().tolist() == [True, False, False]


def test_slices_reach_mlflow_and_an_empty_one_is_named(capsys):
    words = *write_tables(LABELS, FOUND, FRAMES), *QUICK, "slice_by=[colour]"
    conditions = "slices.near_cars=cls_name = 'car' AND z < 20", "slices.typo=cls_name = 'Car'"
    summary = perfeval("analyze", *words, *conditions, "out=out")
    assert {"roi0/colour/red/recall", "roi0/slice/near_cars/recall", "3d/slice/near_cars/ap"} < set(
        store().get_run(summary["run_id"]).data.metrics
    )
    assert "No labelled object fits slices.typo" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    ["cls_name IN ('a', 'b')", "'car' = cls_name", '"my column" > 3', "z<20", "tags LIKE '%雨%'"],
)
@pytest.mark.parametrize("sweeping", [[], ["-m"]])
def test_a_condition_reaches_the_config_as_typed(text, sweeping):
    assert configured(*sweeping, f"slices.mine={text}").slices == {"mine": text}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("slices.a=color = 'red'", r"slices\.a: there is no column color.*frame_name.*range_m"),
        ("slices.a=cls_name = Car", "single quotes"),
        ("slices.a=z <", "syntax error"),
        ("slices.a=z", "not true or false"),
        ("slices.a=cls_name > 3", r"slices\.a: .*Correct the condition"),
        ("slices.a=z > avg(z)", r"slices\.a: "),
        ("slice_by=[color]", r"slice_by: there is no column color.*frame_name"),
        ("slice_by=[outcome]", "is a result"),
        ("slices.a=confidence > 0.3", "confidence is a result"),
        ("slices.近=z < 20", "cannot be a key"),
    ],
)
def test_a_bad_condition_is_refused_before_the_model_runs(word, message):
    detector = CountingDetector("calls")
    with pytest.raises(InputError, match=message):
        analyze(*TINY_DEMO, word, detector=detector)
    assert detector.calls() == []


@pytest.mark.parametrize(
    "text",
    [
        "cls_name IN (SELECT name FROM read_csv('secret.csv'))",
        "EXISTS (FROM 'secret.csv')",
        "true; COPY (SELECT 1) TO 'written.csv'",
        "true) FROM objects; COPY (SELECT 1) TO 'written.csv'; SELECT (true",
        "true; SELECT 1",
        "true UNION SELECT 1",
        "true ORDER BY z",
        "read_text('secret.csv') IS NULL",
    ],
)
def test_a_condition_reads_and_writes_no_file_and_is_one_expression(text):
    Path("secret.csv").write_text("name\ncar\n")
    with pytest.raises(InputError, match=r"slices\.a: "):
        score([flat()], [flat()], f"slices.a={text}")
    assert not Path("written.csv").exists()
