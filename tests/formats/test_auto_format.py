import logging
from dataclasses import asdict
from pathlib import Path

import pytest

from perfeval import InputError
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.formats.loading import load_dataset, resolve_data
from tests.formats.json_sets import (
    box,
    frame,
    image,
    label,
    load,
    write_coco,
    write_image,
    write_json,
)

ROOTS = {
    "nuscenes": ["v1.0-mini/sample_data.json"],
    "kitti": ["training/label_2/000000.txt"],
    "kitti_tracking": ["training/label_02/0000.txt"],
    "table": ["frames.csv", "labels.csv"],
    "yolo": ["roads.yaml"],
    "coco": [],
    "bdd100k": [],
}


def write_root(*names):
    for path in (Path("root", file) for name in names for file in ROOTS[name]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("names: [car]\nval: images/val")
    if "coco" in names:
        write_coco("root/annotations/instances_val.json", [image(1, "a.jpg")], [box(1)])
    if "bdd100k" in names:
        write_json("root/labels/det_20/det_val.json", [frame("a.jpg", label())])


def resolved(trained_on=None, **keys):
    return resolve_data(DataSettings(**{"root": "root"} | keys), trained_on)


@pytest.mark.parametrize("name", ROOTS)
def test_a_root_that_plainly_is_one_format_is_taken_and_named(name, caplog, monkeypatch):
    monkeypatch.setenv("NUSCENES", "elsewhere")
    monkeypatch.setattr(logging.getLogger("perfeval"), "propagate", True)
    write_root(name)
    with caplog.at_level(logging.INFO, "perfeval"):
        assert resolved().name == resolved().name == name
    assert set(caplog.messages) == {
        f"Reading {Path('root').absolute()} as data={name}, the one format that fits."
    }


def test_else_the_formats_are_listed():
    write_json("root/notes.json", {"name": "nothing"})
    Path("root/settings.yaml").write_text("names: [car]")
    with pytest.raises(InputError, match=r"in no format .* nuscenes, kitti, .*coco, bdd100k"):
        resolved()
    with pytest.raises(InputError, match=r"data\.labels: .*typo\.json does not exist"):
        resolved(labels="typo.json")
    write_root("kitti", "coco")
    with pytest.raises(InputError, match=r"fits several formats\. Add data=kitti or data=coco"):
        resolved()
    assert resolved(labels="annotations/instances_val.json").name == "coco"
    write_root("nuscenes")  # as in the first release, whatever else it holds
    assert resolved().name == "nuscenes"
    assert resolved(labels="annotations/instances_val.json").name == "coco"
    with pytest.raises(InputError, match=r"notes\.json is neither a COCO annotation file nor"):
        resolved(labels="notes.json")


def test_the_notes_of_label_studios_yolo_export_are_no_coco_file():
    write_root("yolo")
    write_json("root/notes.json", {"categories": [{"id": 0, "name": "car"}], "info": {}})
    assert resolved().name == "yolo"


def test_a_file_that_begins_with_thousands_of_categories_is_coco():
    categories = [{"id": number, "name": f"class {number}"} for number in range(3000)]
    write_json("root/lvis.json", {"categories": categories, "images": []})
    assert resolved().name == "coco"


def test_without_a_root_it_is_nuscenes_or_the_demo(monkeypatch):
    assert resolved(root=None) == DataSettings("demo")
    monkeypatch.setenv("NUSCENES", "there")
    assert resolved(root=None) == DataSettings("nuscenes", "there")


def test_a_named_file_of_labels_goes_before_the_checkpoints_data_set():
    write_root("coco", "kitti")
    for trained in (DataSettings("kitti", "root"), DataSettings("coco", "there", labels="a.json")):
        data = resolved(asdict(trained), root=None, labels="root/annotations/instances_val.json")
        assert data == DataSettings("coco", "root/annotations", labels="instances_val.json")
    with pytest.raises(InputError, match=r"data=kitti does not read data\.labels=a\.json"):
        load_dataset(SourceSettings(data=DataSettings("kitti", "root", labels="a.json")))


def test_a_checkpoint_brings_its_data_set_with_or_without_the_newer_keys():
    trained = DataSettings("table", "there", box_frame="ego", box_origin="bottom")
    assert resolved(asdict(trained), root=None) == trained
    released = {
        k: v for k, v in asdict(trained).items() if k not in ("box_frame", "box_origin", "fps")
    }
    assert resolved(released, root=None) == DataSettings("table", "there")
    assert resolved(asdict(trained)).name == "table"  # whose reader says what the root lacks
    write_root("coco")
    assert resolved(asdict(trained)) == DataSettings("coco", "root")
    write_root("table")
    assert resolved(asdict(trained)).box_frame == "ego"


@pytest.mark.parametrize(
    ("key", "value", "heeding"),
    [
        ("box_frame", "ego", {"table"}),
        ("box_origin", "bottom", {"table"}),
        ("fps", 5.0, {"coco", "bdd100k"}),
    ],
)
def test_a_key_that_the_format_settles_itself_is_refused(key, value, heeding):
    for name in {*ROOTS, "demo"} - heeding:
        data = DataSettings(name, ".", **{key: value})
        with pytest.raises(InputError, match=rf"data\.{key}={value} is only for .*data={name} "):
            load_dataset(SourceSettings(data=data))


@pytest.mark.parametrize(
    ("names", "images", "labels"),
    [("classes.txt", "images", "labels"), ("obj.names", "obj_train_data", "obj_train_data")],
)
def test_a_yolo_export_without_data_yaml_is_told_what_to_write(names, images, labels):
    write_image(f"export/{images}/a.jpg")
    Path("export", labels).mkdir(exist_ok=True)
    Path("export", labels, "a.txt").write_text("0 0.5 0.5 0.2 0.2")
    Path("export", names).write_text("car")
    for words in ([], ["data=yolo"]):
        with pytest.raises(InputError, match=f"with `val: {images}` and `names"):
            load("root=export", *words)
    Path("export/data.yaml").write_text(f"val: {images}\nnames: [car]")
    assert load("root=export").objects["cls_name"].tolist() == ["car"]
