import logging
from dataclasses import asdict
from pathlib import Path

import pytest

from perfeval import InputError
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.formats.loading import load_dataset, resolve_data
from tests.formats.json_sets import box, frame, image, label, write_coco, write_json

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
    with pytest.raises(InputError, match="fits several formats. Add data=kitti or data=coco"):
        resolved()
    assert resolved(labels="annotations/instances_val.json").name == "coco"
    write_root("nuscenes")
    assert resolved().name == "nuscenes"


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
    ("name", "key", "value"),
    [("kitti", "box_frame", "ego"), ("coco", "box_origin", "bottom"), ("table", "fps", 5.0)],
)
def test_a_key_that_the_format_settles_itself_is_refused(name, key, value):
    data = DataSettings(name, ".", **{key: value})
    with pytest.raises(InputError, match=rf"data\.{key}={value} is only for data=.*data={name}"):
        load_dataset(SourceSettings(data=data))
