from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from perfeval import InputError
from perfeval.api import configured
from perfeval.core.tables import FRAMES, OBJECTS, other_columns
from perfeval.formats.loading import load_dataset
from tests.support import TINY_DEMO, flat, perfeval, write_tables

LABELS = """\
,frame_name,cls_name,x1,y1,x2,y2,Lane Offset,parked,plate,colour,colour,mass
0,f0,car,10.5,10,90,90,-1.5,TRUE,007,red,dark,1.500
1,f1,car,10,10,90,90,n/a,false,12,,pale,2.250
2,f1,car,20,20,99,99,2,,,blue,,1.125
"""
WANTED = {
    "lane_offset": [-1.5, None, 2],
    "parked": [True, False, None],
    "plate": ["007", "12", None],
    "colour": ["red", None, "blue"],
    "colour_2": ["dark", "pale", None],
    "mass": [1.5, 2.25, 1.125],
}


def load(*overrides):
    return load_dataset(configured(*overrides))


def users(table, schema):
    columns = other_columns(table, schema).astype(object)
    return columns.where(columns.notna(), None).to_dict("list")


@pytest.fixture
def drive():
    frames = {
        "frame_name": ["f0", "f1", "f2", "f3"],
        "scene": ["a", "a", "b", "c"],
        "image_path": "blank.png",
        "driver": ["01", "01", "02", None],
    }
    words = write_tables([flat()], [flat()], frames)[:2]
    Image.new("RGB", (1600, 900)).save("data/blank.png")
    return words


@pytest.mark.parametrize("saved", [LABELS, LABELS.replace(",", ";").replace(".", ",")])
def test_each_column_of_a_csv_gets_the_type_that_fits_it(drive, saved):
    Path("data/labels.csv").write_text(saved)
    dataset = load(*drive)
    assert users(dataset.objects, OBJECTS) == WANTED
    assert dataset.objects["parked"].dtype == "boolean"
    assert users(dataset.frames, FRAMES) == {"driver": ["01", "01", "02", None]}


def test_a_comma_that_may_group_thousands_leaves_a_column_text(drive):
    pd.DataFrame([flat(mass="1,500", share="0,5")]).to_csv("data/labels.csv")
    assert users(load(*drive).objects, OBJECTS) == {"mass": ["1,500"], "share": [0.5]}


def test_parquet_keeps_its_own_types(drive):
    more = {**WANTED, "axles": [2, 2, 3], "code": ["1", "2", "3"]}
    labels = pd.DataFrame([flat()] * 3).assign(**more, **{"": 0, "Mass": 9})
    labels.to_parquet("data/labels.parquet")
    objects = load(*drive, "data.labels=labels.parquet").objects
    assert users(objects, OBJECTS) == more | {"mass_2": [9, 9, 9]}


@pytest.mark.parametrize("name", ["tags.csv", "tags.parquet"])
def test_the_tags_table_gives_columns_to_frames_and_scenes(drive, name):
    tags = pd.DataFrame(
        {
            "frame_name": [None, "f1.jpg", "f1", "f2"],
            "scene": ["a", None, None, None],
            "ego_speed": [3.5, 9, 8, None],
            "towing": [True, False, False, True],
            "route": ["007", None, None, "008"],
            "width": 1,
        }
    )
    tags.to_csv("tags.csv")
    tags.to_parquet("tags.parquet")
    dataset = load(*drive, f"data.tags={name}")
    assert users(dataset.frames, FRAMES) == {
        "driver": ["01", "01", "02", None],
        "ego_speed": [3.5, 9, None, None],
        "towing": [True, False, True, None],
        "route": ["007", "007", "008", None],
    }
    assert dataset.frames["towing"].dtype == "boolean"
    assert dataset.digest == load(*drive).digest


def test_a_tags_table_must_name_frames_or_scenes(drive):
    Path("tags.csv").write_text("tags,ego_speed\ntunnel,3")
    with pytest.raises(InputError, match="needs the column scene or frame_name"):
        load(*drive, "data.tags=tags.csv")


def test_users_columns_survive_convert(drive):
    Path("data/labels.csv").write_text(LABELS)
    Path("tags.csv").write_text("scene,ego_speed\na,3.5")
    perfeval("convert", *drive, "data.tags=tags.csv", "out=yolo")
    source = load(*drive, "data.tags=tags.csv")
    for more in ((), ("data.tags=tags.csv",)):
        converted = load("data=yolo", "root=yolo", "split=all", *more)
        assert users(converted.objects, OBJECTS) == WANTED
        assert users(converted.frames, FRAMES) == users(source.frames, FRAMES)


def test_no_reader_passes_off_a_column_of_its_own_as_the_users():
    line = "Car 0.25 1 -0.5 100 100 300 200 1.5 2 4 1 1.75 20 0.3"
    region = "DontCare -1 -1 -10 5 5 50 50 -1 -1 -1 -1000 -1000 -1000 -10"
    for name, text in {
        "label_2/000000.txt": f"{line}\n{region}",
        "label_02/000000.txt": f"0 1 {line}\n0 -1 {region}",
        "calib/000000.txt": "P2: 700 0 600 42 0 700 180 0 0 0 1 0",
        "labels/a.txt": "0 0.5 0.5 0.2 0.2",
        "data.yaml": "val: images\nnames: [car]",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("images").mkdir()
    Image.new("RGB", (64, 64)).save("images/a.png")
    of_kitti = {"truncated": [0.25, None], "alpha": [-0.5, None]}
    for words, wanted in (
        (("data=kitti", "root=.", "split=all"), of_kitti),
        (("data=kitti_tracking", "root=."), of_kitti),
        (("data=yolo", "root=."), {}),
        (write_tables([flat()], [flat()], {"frame_name": ["f0"], "split": ["val"]})[:2], {}),
        (TINY_DEMO, {}),
    ):
        dataset = load(*words)
        assert users(dataset.objects, OBJECTS) == wanted
        assert users(dataset.frames, FRAMES) == {}
