"""DataFrames are read as their files would be, and are neither changed nor kept."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval import InputError, analyze, compare
from tests.api.given import WORDS, tables


def overall(result):
    return result.summary["rois"]["roi0"]["overall"]


def test_they_give_the_figures_of_their_files_and_mix_with_them(result):
    given = tables()
    for name in ("frames", "predictions"):
        given.pop(name).to_csv(f"{name}.csv", index=False)
    mixed = analyze(*WORDS, "root=.", "predictions=predictions.csv", **given)
    assert overall(mixed) == pytest.approx(overall(result))
    assert overall(result)["gt_total"] == 72
    assert 0.3 < overall(result)["map50_2d"] < 0.9


def test_any_index_and_type_is_read_and_no_dataframe_is_changed_or_kept(result):
    given = tables()
    given["frames"] = given["frames"].assign(image_path=Path("none.png")).set_index("frame_name")
    given["labels"] = given["labels"].astype({"cls_name": "category", "frame_name": object})
    given["labels"] = given["labels"].rename(columns=str.upper).assign(colour="red")
    found = given["predictions"].convert_dtypes(dtype_backend="pyarrow")
    given["predictions"] = found.assign(
        confidence=found["confidence"].to_numpy("float32"),
        x1=pd.Series([np.array(value) for value in found["x1"]], dtype=object),
    ).set_axis([7] * len(found))
    before = {name: rows.copy() for name, rows in given.items()}

    scored = analyze(*WORDS, **given)
    for name, rows in given.items():
        pd.testing.assert_frame_equal(rows, before[name], check_exact=True)
    given["labels"].loc[:, ["X1", "colour"]] = 0.0, "blue"

    assert overall(scored) == pytest.approx(overall(result))
    labels = scored.table("objects").query("outcome != 'false'")
    assert set(labels["colour"]) == {"red"}
    assert labels["x1"].min() > 0


@pytest.mark.parametrize("nothing", [tables()["predictions"][:0], pd.DataFrame([])])
def test_an_epoch_that_finds_nothing_misses_everything_and_can_be_compared(result, nothing):
    empty = analyze(*WORDS, **tables() | {"predictions": nothing})
    assert overall(empty)["map50_2d"] == 0
    assert empty.table("objects")["outcome"].tolist() == ["missed"] * 72
    warned = {check["name"] for check in empty.summary["checks"] if check["status"] == "warn"}
    assert {"class_space", "coverage"} <= warned
    deltas = compare(empty, result).deltas
    assert deltas.loc["roi0/map50_2d", "delta"] == pytest.approx(overall(result)["map50_2d"])


def test_a_float32_score_at_the_threshold_counts_and_whole_numbers_are_names():
    box = {"cls_name": "car", "x1": 10, "y1": 10, "x2": 90, "y2": 60}
    scored = analyze(
        *WORDS,
        "conf=0.7",
        frames=pd.DataFrame({"frame_name": [7], "width": 200, "height": 100}),
        labels=pd.DataFrame([box | {"frame_name": 7.0, "track_id": 3.0}]),
        predictions=pd.DataFrame([box]).assign(frame_name="7", confidence=np.float32(0.7)),
    )
    (row,) = scored.table("objects").to_dict("records")
    assert (row["frame_name"], row["track_id"], row["outcome"]) == ("7", "3", "found")


@pytest.mark.parametrize(
    ("name", "column", "value", "problem"),
    [
        ("labels", "x1", "left", "x1 is 'left'"),
        ("labels", "x2", -5.0, "the box is inverted"),
        ("labels", "cls_name", None, "cls_name is empty"),
        ("labels", "frame_name", "elsewhere", "its frame is not in the DataFrame frames"),
        ("predictions", "confidence", np.nan, "confidence is empty"),
        ("predictions", "y2", np.inf, "the box is not finite"),
        ("frames", "width", 0, "width and height must be in pixels"),
        ("frames", "fx", np.inf, "fx is infinite"),
        ("frames", "night", "dusk", "night must be true or false"),
        ("frames", "frame_name", "f0000", "this frame_name is listed twice"),
    ],
)
def test_a_bad_cell_is_refused_with_its_label_in_the_index(name, column, value, problem):
    given = tables()
    rows = given[name].astype({column: object})
    given[name] = rows.set_axis(rows.index + 100)
    given[name].loc[105, column] = value
    with pytest.raises(InputError, match=rf"the DataFrame {name}, row 105\b.*{problem}"):
        analyze(*WORDS, **given)


def test_where_labels_of_the_index_repeat_the_position_is_given_too():
    given = tables()
    given["labels"] = pd.concat([given["labels"], given["labels"][2:3].assign(cls_name=None)])
    with pytest.raises(InputError, match=r"row 2 \(at position 72\): cls_name is empty"):
        analyze(*WORDS, **given)


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        ([], {"labels": "labels.csv"}, "labels= takes a pandas DataFrame, and got a str"),
        ([], {"frames": None}, "There are no frames"),
        ([], {"predictions": None}, "nothing to score"),
        ([], {"predictions": tables()["predictions"].assign(frame_name="x")}, "only for x"),
        ([], {"predictions": tables()["labels"]}, "has no column confidence"),
        (["data=kitti"], {}, "data=kitti contradicts the DataFrames"),
        (["predictions=other.csv"], {}, "contradicts the DataFrames"),
        (["ckpt=demo:mono3d", "--help"], {}, "is for the command line"),
        (["cnof=0.3"], {}, "Did you mean conf"),
        ([tables()["labels"]], {}, "got a DataFrame. Give tables by keyword"),
    ],
)
def test_a_bad_call_is_refused(words, changes, message):
    with pytest.raises(InputError, match=message):
        analyze(*words, **tables() | changes)
