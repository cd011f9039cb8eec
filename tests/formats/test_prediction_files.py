import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.formats.loading import load_dataset
from perfeval.pipeline.inputs import prepare
from tests.support import TINY_DEMO, car, flat, overall, score, write_tables

LABELS = [flat((100, 100, 300.5, 200), "007"), flat((400, 450, 800, 900), "012", "bus")]
CLEAN = """frame_name,cls_name,confidence,x1,y1,x2,y2
007,car,0.9,100,100,300.5,200
012,bus,0.5,400,450,800,900
"""
COCO = [
    {"image_id": 7, "category_id": 1, "bbox": [100, 100, 200.5, 100], "score": 0.9},
    {"image_id": 12, "category_id": 2, "bbox": [400, 450, 400, 450], "score": 0.5},
]


def read(name, content, *more):
    words = write_tables(LABELS, LABELS)[:2]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode())
    return prepare(configured(*words, f"predictions={name.split('/')[0]}", *more)).predictions.rows


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Model 7, March\n\n"
        + CLEAN.replace("frame_name,cls_name", " Frame Name , CLS_NAME")
        + ",,,,,,\n\n",
        CLEAN.replace("007", "7").replace("012", "images/012.JPG"),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(saved):
    pd.testing.assert_frame_equal(read("saved.csv", saved), read("clean.csv", CLEAN))


def test_coco_json_and_yolo_text_read_as_the_table():
    Path("data.yaml").write_text("names: [car, bus]")
    clean = read("clean.csv", CLEAN)
    pd.testing.assert_frame_equal(
        read("coco.json", json.dumps(COCO), "prediction_classes=data.yaml"), clean
    )
    pd.testing.assert_frame_equal(
        read("yolo/012.txt", "1 0.375 0.75 0.25 0.5 0.5", "prediction_classes=data.yaml"),
        clean[1:].reset_index(drop=True),
    )


def test_coco_ids_that_could_count_from_either_end_are_refused():
    Path("data.yaml").write_text("names: [car, bus, tram]")
    with pytest.raises(InputError, match="do not tell how they are counted"):
        read("coco.json", json.dumps(COCO), "prediction_classes=data.yaml")
    by_ultralytics = [row | {"file_name": f"{row['image_id']:03d}.jpg"} for row in COCO]
    assert read("coco.json", json.dumps(by_ultralytics), "prediction_classes=data.yaml")[
        "cls_name"
    ].tolist() == ["car", "bus"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("x1", "left"), "has no column x1"),
        (CLEAN[:-9], "line 3: 5 fields.*cut short"),
        (CLEAN.replace("300.5", "50"), "box_sanity.*line 2.*inverted"),
        (CLEAN.replace("300.5", "inf"), "box_sanity.*not finite"),
        (CLEAN.replace("100,100,300.5", "9000,100,9100"), "far outside"),
        (CLEAN.split("\n")[0] + "\n007,car,1,0.1,0.1,0.2,0.2", "not shares"),
        (CLEAN.replace("car", "cat").replace("bus", "dog"), r"class_space.*cat, dog.*bus, car"),
        (CLEAN.replace("\n0", "\nx"), "coverage.*only for x07"),
        (CLEAN.replace("300.5", '"1,300"'), "Write a plain number"),
        (CLEAN + "007,car,0.9,1,1,9,9\n" * 20_000, "the limit is 20,000"),
    ],
    ids=range(10),
)
def test_a_bad_table_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read("bad.csv", content)


def test_a_huge_file_is_refused_unread():
    with Path("huge.csv").open("wb") as sparse:
        sparse.truncate(5_000_000_000)
    with pytest.raises(InputError, match="the limit for text is 4 GB"):
        analyze(*write_tables(LABELS, LABELS), "predictions=huge.csv")


def test_unknown_frames_and_classes_are_counted():
    result = score(
        [flat(), flat(frame="f1")],
        [flat(), flat(cls="kite"), flat(frame="f9")],
        frames={"frame_name": ["f0", "f1"]},
    )
    coverage = next(check for check in result.summary["checks"] if check["name"] == "coverage")
    assert coverage["status"] == "warn"
    assert "1 frame has no predictions" in coverage["detail"]
    assert "no such frame (f9)" in result.summary["account"]["warnings"][0]
    assert result.summary["unmapped"]["predictions"] == {"kite": 1}
    assert overall(result)["recall_2d_at_conf"] == 0.5


def mutated(content, rng):
    at = rng.integers(len(content))
    pieces = [b"", b"-", b"\n", b",", b'"', b"nan", b"1e999", b"\xff", b"0", b" ", b"[]", b"9" * 30]
    if rng.random() < 0.1:
        return content[:at]
    return content[:at] + pieces[rng.integers(len(pieces))] + content[at + rng.integers(6) :]


def sample_files():
    """For each reader: the files to damage, and the overrides that read them."""
    table = write_tables([car(), flat(frame="f1")], [car(edge_yaw=0.1, edge_confident=True)])
    demo = load_dataset(configured(*TINY_DEMO))
    shutil.copytree(demo.source, "nus/v1.0-demo")
    label = demo.world().boxes.iloc[0]
    box = {
        "translation": [label.x, label.y, label.z],
        "size": [2, 4, 2],
        "rotation": [1, 0, 0, 0],
        "detection_name": "car",
        "detection_score": 0.5,
    }
    line = "Car 0 1 0 100 100 300 200 1.5 2 4 1 1.75 20 0.3"
    texts = {
        "submission.json": json.dumps({"results": {label.sample_token: [box] * 2}}),
        "coco.json": json.dumps([COCO[0] | {"image_id": "f0"}]),
        "names.yaml": "0: car\n1: car",
        "mine.yaml": "extends: kitti\nclasses: {Bus: {group: face_3d}}\nmapping: {bus: Bus}",
        "yolo/f0.txt": "0 0.5 0.5 0.1 0.1 0.9",
        "k/label_02/0001.txt": f"0 1 {line}\n1 1 {line}",
        "k/calib/0001.txt": "P2: 700 0 600 42 0 700 180 0 0 0 1 0",
        "k/results/0001.txt": f"0 1 {line} 3.5",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    nuscenes = "data=nuscenes", "root=nus", "data.version=v1.0-demo"
    by_id = *table[:2], "prediction_classes=names.yaml"
    return {
        "table": (sorted(Path("data").iterdir()), table),
        "taxonomy": (["mine.yaml"], (*table, "taxonomy=mine.yaml")),
        "coco": (["coco.json", "names.yaml"], (*by_id, "predictions=coco.json")),
        "yolo": (["yolo/f0.txt"], (*by_id, "predictions=yolo")),
        "kitti": (
            sorted(Path("k").glob("*/*")),
            ("data=kitti_tracking", "root=k", "predictions=k/results"),
        ),
        "submission": (["submission.json"], (*nuscenes, "predictions=submission.json")),
        "nuscenes": (sorted(Path("nus").glob("*/*")), (*nuscenes, "predictions=ground_truth")),
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "reader", ["table", "taxonomy", "coco", "yolo", "kitti", "submission", "nuscenes"]
)
def test_any_mutation_gives_a_result_or_a_clear_refusal(reader):
    paths, words = sample_files()[reader]
    config = configured(*words)
    rng = np.random.default_rng(0)
    results = 0
    trials = 60
    prepare(config)
    for trial in range(trials):
        path = Path(paths[trial % len(paths)])
        clean = path.read_bytes()
        path.write_bytes(mutated(clean, rng))
        with suppress(InputError):
            results += bool(prepare(config))
        path.write_bytes(clean)
    assert 0 < results < trials
