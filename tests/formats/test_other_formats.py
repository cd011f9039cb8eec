from pathlib import Path

import pandas as pd
import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.formats.loading import load_dataset
from perfeval.formats.taxonomies import load_taxonomy
from tests.support import BOX, TINY_DEMO, car, flat, needs_devkit, overall, perfeval, write_tables


def load(*overrides):
    return load_dataset(configured(*overrides))


def test_a_kitti_label_moves_to_its_centre_in_the_colour_camera():
    for folder, text in {
        "label_2": "Car 0 1 0 1200 100 1300 200 1.5 2 4 1 1.75 20 0.3\nDontCare -1 -1 -10 5 5 50"
        " 50 -1 -1"
        " -1 -1000 -1000 -1000 -10",
        "calib": "P2: 700 0 600 42 0 700 180 0 0 0 1 0",
    }.items():
        Path("training", folder).mkdir(parents=True)
        Path("training", folder, "000007.txt").write_text(text)
    label, region = load("data=kitti", "root=.", "split=all").objects.to_dict("records")
    wanted = {
        "x": 1.06,
        "y": 1.0,
        "z": 20,
        "length": 4,
        "width": 2,
        "height": 1.5,
        "x2": 1242,
        "difficulty": 1,
    }
    assert {key: label[key] for key in wanted} == pytest.approx(wanted)
    assert region["ignored_region"]
    assert pd.isna(region["z"])


@needs_devkit
def test_the_official_classes_follow_the_devkit():
    from nuscenes.eval.detection.utils import category_to_detection_name

    ten = load_taxonomy("nuscenes10")
    names = load_taxonomy("nuscenes23").names
    assert len(names) == 23
    assert [ten.target(name) for name in names] == [
        category_to_detection_name(name) for name in names
    ]


def test_a_taxonomy_can_be_extended():
    Path("mine.yaml").write_text("extends: kitti\nclasses: {no: {}}\nmapping: {auto: Car}")
    mine = load_taxonomy("mine.yaml")
    assert (mine.target("auto"), mine.target("person"), mine.names[-1]) == (
        "Car",
        "Pedestrian",
        "no",
    )


def test_tags_and_split_files_choose_and_slice():
    labels = [flat(frame=name) for name in ("001", "002", "003")]
    words = write_tables(labels, labels[:1])
    Path("tags.csv").write_text("frame_name;tags\n1;tunnel, Night\n2.jpg;tunnel")
    Path("split.txt").write_text("001\n002\n")
    slices = (
        analyze(*words, "data.tags=tags.csv", "data.split_file=split.txt")
        .table("slices")
        .set_index("slice")
    )
    assert slices["recall"][["tunnel", "night", "day"]].tolist() == [0.5, 1, 0]


def test_a_converted_set_keeps_its_3d_labels_until_it_is_edited():
    summary = perfeval("convert", *TINY_DEMO, "out=yolo")
    source, converted = load(*TINY_DEMO), load("data=yolo", "root=yolo")
    assert converted.digest == source.digest
    assert summary["splits"]["val"]["objects"] == len(source.objects)
    assert all(path.is_symlink() for path in Path("yolo/images/val").iterdir())
    assert len(list(Path("yolo/visuals").iterdir())) == 12

    with next(Path("yolo/labels/train").iterdir()).open("a") as file:
        file.write("0 0.5 0.5 0.1 0.1\n")
    plain = load("data=yolo", "root=yolo")
    assert plain.objects["z"].isna().all()
    first, second = (
        dataset.objects.sort_values(["frame_name", "y2", "x1"])[BOX].to_numpy()
        for dataset in (plain, source)
    )
    assert first == pytest.approx(second, abs=0.01)
    assert (
        overall(analyze("data=yolo", "root=yolo", "predictions=ground_truth"))["map50_95_2d"] == 1
    )


def test_the_portrait_counts_by_hand():
    labels = [
        car(),
        car(z=40.0, box=(0, 0, 30, 40)),
        car(frame="f1", x=30.0),
        flat(frame="f1", cls="cone"),
    ]
    words = write_tables(labels, labels)[:2]
    summary = perfeval("portrait", *words, "indicative.class_objects=2", "out=out")["splits"]["all"]
    assert (summary["class_counts"], summary["rare_classes"]) == ({"car": 3, "cone": 1}, ["cone"])
    assert pd.read_csv("out/all_portrait/classes.csv")["median_depth_m"][0] == 20
    cuts = pd.read_csv("out/all_portrait/class_attributes.csv").query(
        "attribute == 'cut_status' and cls_name == 'car'"
    )
    assert dict(zip(cuts["value"], cuts["count"], strict=True)) == {"cut": 1, "non_cut": 2}


def test_a_label_of_an_unlisted_frame_is_refused():
    words = write_tables([flat(), flat(frame="f9")], [flat()], {"frame_name": ["f0"]})
    with pytest.raises(InputError, match=r"labels\.csv, line 3: its frame is not in"):
        analyze(*words)
