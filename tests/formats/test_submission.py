"""A submission gives the same boxes however it is cut, and whichever decoder gets them."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from perfeval.core.errors import InputError
from perfeval.core.world_boxes import WORLD_BOXES
from perfeval.formats.nuscenes import submission, submitted_boxes

TOKENS = [f"sample{n}" for n in range(12)]


def results():
    rng = np.random.default_rng(0)
    return {
        token: [
            {
                "sample_token": token,
                "translation": rng.normal(900, 30, 3).tolist(),
                "size": [2, 4.5, 1.5],
                "rotation": rng.normal(size=4).tolist(),
                "velocity": rng.normal(size=2).tolist(),
                "detection_name": "car",
                "detection_score": rng.random(),
                "attribute_name": "vehicle.parked" if n else "",
            }
            for n in range(number % 4)
        ]
        for number, token in enumerate(TOKENS)
    }


def read(text, wanted=TOKENS):
    Path("submission.json").write_text(text)
    return submission.read_submission(Path("submission.json"), wanted)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(submission, "BLOCK_BYTES", 700)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_usual_file_is_read_in_pieces_and_suits_the_quick_decoder(monkeypatch, indent):
    monkeypatch.delattr(submission, "_pieces_of_the_whole")
    given = results()
    given["sample7"][1]["velocity"] = [np.nan, np.nan]
    found = read(json.dumps({"meta": {}, "results": given}, indent=indent), TOKENS[:-1])
    boxes = [box for token in TOKENS[:-1] for box in given[token]]
    assert found.box_counts == {token: len(given[token]) for token in TOKENS}
    assert dict(found.boxes.dtypes) == dict(WORLD_BOXES)
    for columns, field in (
        ("sample_token", "sample_token"),
        (["x", "y", "z"], "translation"),
        (["width", "length", "height"], "size"),
        (["qw", "qx", "qy", "qz"], "rotation"),
        (["vx", "vy"], "velocity"),
        ("confidence", "detection_score"),
    ):
        np.testing.assert_array_equal(found.boxes[columns], [box[field] for box in boxes])
    assert found.boxes["attribute"].notna().tolist() == [bool(b["attribute_name"]) for b in boxes]
    texts = [msgspec.Raw(json.dumps(given[token], indent=indent)) for token in TOKENS[:6]]
    assert submitted_boxes._of_like_boxes(texts) is not None


@pytest.mark.parametrize("changed", [slice(1), slice(1, 2), slice(None)])
@pytest.mark.parametrize(
    "change",
    [
        {"num_pts": 0},
        {"velocity": [1.0]},
        {"velocity": [1.0, 2.0, 3.0]},
        {"velocity": None},
        {"velocity": ["fast", 0]},
        {"attribute_name": None},
        {"attribute_name": 3},
        {"detection_score": "0.25"},
        {"detection_name": "", "tracking_name": "bus", "tracking_id": 7},
        {"detection_score": None, "tracking_score": 0.5, "tracking_id": "a:b"},
        {"translation": [1, 2]},
        {"translation": [1, None, 2]},
        {"size": None},
        {"size": [True, True, True]},
        {"detection_score": False},
        {"detection_name": ["car"]},
        {"extra": {"a": [{"b": 1}]}},
        {"sample_token": ..., "tracking_id": "7"},
        {"velocity": ...},
        {"rotation": ...},
    ],
    ids=str,
)
def test_both_decoders_give_the_same_boxes_or_the_same_refusal(monkeypatch, change, changed):
    boxes = results()["sample3"]
    boxes[changed] = [
        {name: value for name, value in (box | change).items() if value is not ...}
        for box in boxes[changed]
    ]

    def outcome():
        try:
            return read(json.dumps({"results": {"sample3": boxes}})).boxes.to_csv()
        except InputError as error:
            return str(error)

    quick = outcome()
    monkeypatch.setattr(submitted_boxes, "_of_like_boxes", lambda _: None)
    assert quick == outcome()


@pytest.mark.parametrize("order", [["meta", "results"], ["results", "meta"]])
def test_lists_of_objects_beside_the_results_are_no_samples(order):
    parts = {"meta": {f"stage{n}": [{"note": "x" * 300}] for n in range(9)}, "results": results()}
    found = read(json.dumps({key: parts[key] for key in order}))
    plain = read(json.dumps({"results": results()}))
    assert found.box_counts == plain.box_counts
    pd.testing.assert_frame_equal(found.boxes, plain.boxes)


def test_a_repeated_sample_counts_once_as_in_the_devkit():
    again = json.dumps(results()["sample1"])
    text = json.dumps({"results": results()})[:-2] + f', "sample3": {again}}}}}'
    found = read(text)
    assert found.box_counts == {token: len(v) for token, v in json.loads(text)["results"].items()}
    assert len(found.boxes) == sum(found.box_counts.values())


def test_a_fault_late_in_the_file_is_placed_from_its_start():
    text = json.dumps({"results": results()})
    with pytest.raises(InputError, match="is cut short"):
        read(text[:-40])
    place = text.rindex("[2, 4.5")
    with pytest.raises(InputError, match=f"byte {place}"):
        read(f"{text[:place]}?{text[place:]}")
