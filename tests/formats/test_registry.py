import json
from pathlib import Path

import pandas as pd
import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.core.dataset import Dataset
from perfeval.formats.loading import resolve_data
from perfeval.formats.prediction_source import Found
from perfeval.formats.registry import LABEL_FORMATS, PREDICTION_FORMATS, Format, PredictionFormat
from perfeval.formats.taxonomies import taxonomy_of_names
from tests.formats.json_sets import write_json
from tests.support import QUICK, flat, in_new_process, overall, perfeval, write_tables

KITTI_LINE = "Car 0 1 0 100 100 300 200 1.5 2 4 1 1.75 20 0.3"


def read_notes(root, config, split):
    objects = pd.DataFrame(json.loads((root / "notes.json").read_text()))
    frames = objects[["frame_name"]].drop_duplicates().assign(width=1600, height=900)
    return Dataset("notes", str(root), split, frames, objects, taxonomy_of_names(["car"]))


def read_guesses(source):
    rows = pd.DataFrame(json.loads(source.path.read_text())["guesses"])
    return Found(rows.assign(cls_name=rows["id"].map(source.class_names().by_id)))


def test_a_new_format_is_a_reader_and_an_entry(monkeypatch):
    notes = Format(read_notes, has_splits=False, has_class_ids=True, root_variable="NOTES")
    guesses = PredictionFormat(lambda path: path.name.endswith(".guesses.json"), read_guesses)
    monkeypatch.setitem(LABEL_FORMATS, "notes", notes)
    monkeypatch.setitem(PREDICTION_FORMATS, "guesses", guesses)
    Path("root").mkdir()
    monkeypatch.setenv("NOTES", "root")
    Path("root/notes.json").write_text(json.dumps([flat(), flat(frame="f1")]))
    rows = [flat(frame=name, cls=None, id=0, confidence=0.9) for name in ("f0.jpg", "f9")]
    Path("a.guesses.json").write_text(json.dumps({"guesses": rows}))

    words = "data=notes", "predictions=a.guesses.json", *QUICK
    summary = perfeval("analyze", *words, "out=out")
    figures = summary["rois"]["roi0"]["overall"]
    assert (figures["precision_2d_at_conf"], figures["recall_2d_at_conf"]) == (1, 0.5)
    assert (summary["data"]["family"], summary["data"]["split"]) == ("notes", "all")
    assert any("no such frame (f9)" in check["detail"] for check in summary["checks"])

    rows[0]["x2"] = 5
    Path("a.guesses.json").write_text(json.dumps({"guesses": rows}))
    with pytest.raises(InputError, match=r"box_sanity.*row 0.*inverted"):
        analyze(*words)


def test_the_names_of_the_formats_cost_no_heavy_import():
    code = "import sys, perfeval.formats.registry; print('numpy' in sys.modules)"
    assert in_new_process("-c", code).stdout == "False\n"


def test_auto_is_nuscenes_where_there_is_a_root_of_it(monkeypatch):
    def resolved(*words, trained_on=None):
        data = resolve_data(configured(*words).data, trained_on)
        return data.name, data.root

    assert resolved() == ("demo", None)
    write_json("here/v1.0-mini/sample_data.json", [])
    assert resolved("root=here", trained_on={"name": "demo"}) == ("nuscenes", "here")
    monkeypatch.setenv("NUSCENES", "there")
    assert resolved() == resolved("data=nuscenes_mini") == ("nuscenes", "there")
    assert resolved("data=kitti") == ("kitti", None)


def test_what_no_format_reads_is_refused_with_the_formats():
    words = write_tables([flat()], [flat()])
    with pytest.raises(InputError, match=r"data\.name=waymo is not one of demo, nuscenes"):
        analyze(*words, "data.name=waymo")
    with pytest.raises(InputError, match="no results in any of the formats table, coco"):
        analyze(*words, "predictions=data")


def test_kitti_results_have_the_layout_of_their_labels():
    for name, text in {
        "label_2/000000.txt": KITTI_LINE,
        "label_02/000000.txt": f"0 1 {KITTI_LINE}",
        "calib/000000.txt": "P2: 700 0 600 42 0 700 180 0 0 0 1 0",
        "results/000000.txt": f"0 1 {KITTI_LINE} 0.9",
    }.items():
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    words = "root=.", "split=all", "predictions=results", *QUICK
    assert overall(analyze("data=kitti_tracking", *words))["recall_2d_at_conf"] == 1
    with pytest.raises(InputError, match="18 fields, but a KITTI object result has 16"):
        analyze("data=kitti", *words)


def test_kitti_results_beside_a_data_folder_are_named():
    for name, text in {
        "label_2/000000.txt": KITTI_LINE,
        "results/000000.txt": f"{KITTI_LINE} 0.9",
        "results/data/000000.txt": f"{KITTI_LINE} 0.1",
    }.items():
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    account = analyze("data=kitti", "root=.", "split=all", "predictions=results", *QUICK).summary[
        "account"
    ]
    assert account["predictions"]["files"] == {"read": 2, "scored": 1, "ignored": 0, "left_out": 1}
    assert any("results/000000.txt" in warning for warning in account["warnings"])
