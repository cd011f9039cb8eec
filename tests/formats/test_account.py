"""Every row and column of a user's tables ends in one counted place."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from perfeval import InputError
from tests.formats.reading import conditions, left_out, read
from tests.support import flat, perfeval, write_tables

FRAMES = {"frame_name": ["a1", "a2", "b1", "c1"], "scene": ["quay", "quay", "ring", "ford"]}
LABELS = [flat(frame=name) for name in FRAMES["frame_name"]]


def tagged(text, *more, frames=FRAMES):
    Path("tags.csv").write_text(text)
    return read(*write_tables(LABELS, LABELS, frames), "data.tags=tags.csv", *more)[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_account_of_messy_tables_adds_up(seed):
    rng = np.random.default_rng(seed)
    frames = pd.DataFrame({"frame_name": [f"{number:03d}" for number in range(20)]}).assign(
        scene=["s0", *rng.choice(["s0", "s1", "s2"], 19)],
        split=["val", *rng.choice(["val", "VAL", "train", "valid", None], 19)],
    )

    def messy(names, **more):
        names = ["000", *rng.choice(names, 40)]
        rows = [flat((n, 9, n + 50, 99), name, **more) for n, name in enumerate(names)]
        rows += [rows[n] for n in rng.integers(len(rows), size=rng.integers(8))]
        truth = pd.DataFrame(rows)
        spellings = [str, "{}.png".format, lambda name: name.lstrip("0") or "0"]
        spelled = [rng.choice(spellings)(name) for name in truth["frame_name"]]
        return truth, truth.assign(frame_name=spelled).sample(frac=1, random_state=rng)

    labels, saved_labels = messy(frames["frame_name"], colour="red")
    found, saved_found = messy([*frames["frame_name"], "x1", "x2"], remark="fine")
    tags = pd.DataFrame({"scene": ["s0", *rng.choice(["s0", "s1", "s2", "S9"], 5)], "tags": "wet"})
    tags.to_csv("tags.csv", index=bool(seed % 2))
    one_scene = ["data.scenes=[s0]"] if rng.random() < 0.5 else []
    words = write_tables(saved_labels, saved_found, frames)
    dataset, predictions = read(*words, "data.tags=tags.csv", *one_scene)
    account = dataset.account + predictions.account

    chosen = frames[frames["split"].isin(["val", "VAL"])]
    chosen = chosen[chosen["scene"] == "s0"] if one_scene else chosen
    for side, given, kept in (
        ("frames", frames, dataset.frames),
        ("labels", labels, dataset.objects),
        ("predictions", found, predictions.rows),
    ):
        wanted = given[given["frame_name"].isin(chosen["frame_name"])]
        assert account.read[side, "rows"] == len(given)
        assert account.kept(side, "rows") == len(kept) == len(wanted.drop_duplicates())
        assert left_out(account, side)["exact_copy"] == wanted.duplicated().sum()
    unknown = found["frame_name"].str.startswith("x").sum()
    assert left_out(account, "predictions")["unknown_frame"] == unknown
    assert (
        left_out(account, "frames")["unknown_split"]
        == (~frames["split"].isin(["val", "VAL", "train"])).sum()
    )
    assert account.read["tags", "rows"] == len(tags)
    assert (
        left_out(account, "tags")["unknown_frame"] == (~tags["scene"].isin(frames["scene"])).sum()
    )
    assert account.kept("tags", "columns") == 2
    assert left_out(account, "predictions", "columns") == {"unknown_column": 1}
    asked_for = {"other_split", "other_scene", "not_chosen", "nameless"}
    warned = {entry.reason for entry in account.left_out if entry.cure}
    assert warned == {entry.reason for entry in account.left_out} - asked_for


def test_copies_are_left_out_and_keep_the_digest_that_checkpoints_hold():
    dataset, _ = read(*write_tables(LABELS + LABELS[:2], LABELS, FRAMES))
    assert len(dataset.objects) == 4
    assert "2 rows of the labels, because each is an exact copy" in dataset.account.warnings[0]
    assert dataset.digest == "cd6dc0ff06d338c7"  # as format 1 gave it


def test_one_box_under_two_ids_is_kept_with_a_doubt():
    dataset, _ = read(*write_tables([flat(serial=1), flat(serial=2)], [flat()]))
    assert len(dataset.objects) == 2
    assert "the class and box of another" in dataset.account.warnings[0]


@pytest.mark.parametrize("side", ["labels", "predictions"])
def test_the_images_of_two_folders_are_not_one_frame(side):
    both = [flat(frame="left/a1.png"), flat(frame="right/a1.png")]
    tables = {"labels": LABELS, "predictions": LABELS, side: both}
    with pytest.raises(
        InputError, match=r"left/a1\.png and right/a1\.png, which cannot both be a1"
    ):
        read(*write_tables(**tables, frames=FRAMES))


def test_a_frame_of_another_split_is_not_taken_for_a_chosen_one():
    frames = {"frame_name": ["7", "old/7"], "split": ["val", "train"]}
    _, predictions = read(
        *write_tables([flat(frame="7")], [flat(frame="7"), flat(frame="old/7")], frames)
    )
    assert len(predictions.rows) == 1
    assert not predictions.account.warnings


def test_tags_that_fit_nothing_are_named():
    dataset = tagged("scene,tags\nquay,night\nRing,night\n,night")
    assert conditions(dataset) == {"night": 2, "day": 2}
    (warning,) = dataset.account.warnings
    assert "(Ring in line 3, no name in line 4)" in warning


@pytest.mark.parametrize(
    ("text", "wanted", "warning"),
    [
        ("scene,tags\nquay,tunnel", {}, None),
        ("scene,tags\nring,rain", {"rain": 1, "clear": 3}, None),
        ("scene,night\nquay,yes", {"night": 2, "day": 2}, None),
        ("scene,light\nquay,Night", {}, "has no column tags, and says day, night"),
        ("scene,tags\nquay,day\nring,night", {"night": 1, "day": 3}, "neither night nor day"),
        ("frame_name,scene,tags\na1,ford,x", {}, "other scenes than the data set"),
    ],
)
def test_light_and_weather_are_known_only_where_something_is_said(text, wanted, warning):
    dataset = tagged(text)
    assert conditions(dataset) == wanted
    assert [warning in said for said in dataset.account.warnings] == ([True] if warning else [])


def test_accents_in_another_unicode_form_name_the_same_scene():
    dataset = tagged("scene,tags\nMalmo\u0308,rain", frames=FRAMES | {"scene": "Malm\u00f6"})
    assert conditions(dataset) == {"rain": 4}


def test_a_row_of_totals_is_no_frame():
    frames = {"frame_name": ["f0", "f1", "Total"], "width": [1600, 1600, 3200]}
    with pytest.raises(InputError, match="line 4: this is a spreadsheet's total"):
        read(*write_tables([flat()], [flat()], frames))


def test_nights_in_another_split_make_this_one_day():
    frames = FRAMES | {"split": ["val", "val", "val", "train"]}
    dataset = tagged("scene,tags\nquay,tunnel\nford,night", frames=frames)
    assert (conditions(dataset), dataset.account.warnings) == ({"day": 3}, [])


def test_an_unknown_condition_cannot_be_chosen_and_is_not_reported():
    words = write_tables(LABELS, LABELS, FRAMES)
    with pytest.raises(InputError, match="does not say which frames are day"):
        read(*words, "data.conditions=[day]")
    summary = perfeval("portrait", *words[:2], "out=out")["splits"]["all"]
    assert not any(summary["frames_by_condition"].values())
    assert pd.read_csv("out/all_portrait/scenes.csv")["night"].isna().all()


@pytest.mark.parametrize(
    ("column", "warning"),
    [
        ({"distortion": -0.3, "p2": 0}, "distortion (distortion in frames.csv) is not applied"),
        ({"time": 5}, "is taken for seconds"),
        ({"pose_x": 5}, "4 frames of frames.csv have only a part of the camera's pose"),
        ({"weather": "rain"}, "in weather, which is not read as a condition"),
        ({"locaton": "pier"}, "rename locaton to location"),
    ],
)
def test_a_column_of_frames_that_does_less_than_it_seems_is_named(column, warning):
    dataset, _ = read(*write_tables(LABELS, LABELS, FRAMES | column))
    assert [warning in said for said in dataset.account.warnings] == [True]


def test_a_misspelt_column_of_predictions_is_named():
    _, predictions = read(*write_tables([flat()], [flat(trackid=3)]))
    assert "rename trackid to track_id" in predictions.account.warnings[0]


def test_parquet_is_read_by_its_types():
    words = write_tables(LABELS, LABELS, FRAMES)
    frames = {
        "frame_name": pa.array([b"a1", b"a2", b"b1", b"c1"]),
        "width": [Decimal("1600.0")] * 4,
        "height": [900] * 4,
        "time_s": pa.array([1500, 2000, 0, None], pa.timestamp("ms", "UTC")),
        "tags": [["night", "tunnel"], [], None, ["rain"]],
        "answer": pa.array(["true", "false", "true", "true"]).dictionary_encode(),
    }
    pq.write_table(pa.table(frames), "data/frames.parquet")
    labels = pa.Table.from_pylist(LABELS).append_column("track_id", [[2**60, 2**60 + 1, None, 3]])
    pq.write_table(labels, "data/labels.parquet")
    dataset, _ = read(*words, "data.frames=frames.parquet", "data.labels=labels.parquet")
    assert dataset.objects["track_id"].dropna().tolist() == [str(2**60), str(2**60 + 1), "3"]
    first = dataset.frames.iloc[0]
    wanted = {"frame_name": "a1", "width": 1600, "time_s": 1.5, "tags": "tunnel", "answer": "true"}
    assert first[list(wanted)].to_dict() == wanted
    assert conditions(dataset) == {"night": 1, "day": 3, "rain": 1, "clear": 3}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        (
            "r.json",
            '[{"image_id":"f0","category_id":0,"bbox":[9,9,-2,9],"score":1}]',
            "x, y, width",
        ),
        ("r/f0.txt", "Car 0 0 0 90 9 9 90 1 1 1 1 1 9 0 0.5", "left, top"),
    ],
)
def test_the_advice_for_a_bad_box_fits_its_format(name, text, advice):
    Path("r").mkdir()
    Path(name).write_text(text)
    Path("names.yaml").write_text("0: car")
    words = *write_tables([flat()], [flat()]), "prediction_classes=names.yaml"
    with pytest.raises(InputError, match=f"box_sanity.*{advice}"):
        read(*words, f"predictions={name.split('/')[0]}")
