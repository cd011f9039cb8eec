from pathlib import Path

import pandas as pd
import pytest
import yaml

from perfeval import InputError, analyze
from perfeval.core.errors import EmptySplitError
from tests.formats.json_sets import (
    CATEGORIES,
    box,
    image,
    load,
    published,
    unpack,
    write_coco,
    write_image,
    write_json,
)
from tests.formats.reading import conditions, left_out, read
from tests.support import BOX, QUICK, overall, perfeval

COCO = "data=coco", "root=set"


def test_cocos_own_files_score_as_in_pycocotools(real_data):
    unpack(real_data / "coco.tar.xz")
    results = "predictions=coco/instances_val2014_fakebbox100_results.json"
    summary = analyze("data=coco", "root=coco", results, *QUICK).summary
    expected = published(real_data, "coco")
    assert {key: summary["coco"][key] for key in expected} == pytest.approx(expected, abs=1e-9)
    rows = summary["account"]["labels"]["rows"]
    assert rows == {"read": 839, "scored": 830, "ignored": 9, "left_out": 0}


def test_cocos_own_layout():
    for split in ("train", "val"):
        write_image(f"set/{split}2017/000042.jpg")
        outline = [[100, 200, 150, 200, 150, 240]]
        boxes = [box(42, area=1000.5, iscrowd=0.0, segmentation=outline), box(42, 1, iscrowd=1)]
        images = [image(42, "000042.jpg", license=3), image(7, "000007.jpg")]
        for task in ("instances", "person_keypoints"):
            write_coco(f"set/annotations/{task}_{split}2017.json", images, boxes)
    dataset = load(*COCO)
    assert (dataset.family, dataset.split, dataset.taxonomy.names) == (
        "coco",
        "val",
        ["person", "car"],
    )
    assert dataset.frames["image_id"].tolist() == [7, 42]
    assert dataset.frames["image_path"][1] == str(Path("set/val2017/000042.jpg").absolute())
    assert dataset.frames["license"].tolist() == [pd.NA, 3]
    columns = ["frame_name", "cls_name", *BOX, "area", "iscrowd", "ignored_region"]
    assert dataset.objects[columns].to_numpy().tolist() == [
        ["000042", "car", 100, 200, 150, 240, 1000.5, 0, False],
        ["000042", "person", 100, 200, 150, 240, 2000, 1, True],
    ]
    account = dataset.account
    assert left_out(account, "labels", "files") == {"other_split": 1}
    assert left_out(account, "labels", "columns") == {"not_scored": 1}
    assert not account.warnings
    assert "1 of 2 frames were not found (000007)" in account.notes[0]
    # The two splits' images of one name are not taken for leakage.
    assert "train2017/000042" in set(load(*COCO, "split=train").scene_names) - {
        *dataset.scene_names
    }
    with pytest.raises(EmptySplitError, match=r"split=test is not in .* train, val"):
        load(*COCO, "split=test")
    write_coco("set/annotations/instances_val2014.json", images, boxes)
    with pytest.raises(InputError, match=r"instances_val2014\.json, .*val2017\.json\. Choose one"):
        load(*COCO)
    for words in (
        ["data.labels=set/annotations/instances_val2017.json"],
        ["root=set/annotations/instances_val2017.json"],
        ["root=set", "data.labels=annotations/instances_val2017.json"],
    ):
        pd.testing.assert_frame_equal(load("data=coco", *words).frames, dataset.frames)


def test_roboflows_splits_convert_without_its_parent_category():
    categories = [
        {"id": 0, "name": "car", "supercategory": "none"},
        {"id": 1, "name": "bus", "supercategory": "car"},
        {"id": 2, "name": "car", "supercategory": "car"},
    ]
    for folder in ("train", "valid"):
        write_image(f"set/{folder}/a_jpg.rf.1f.jpg")
        images = [image(0, "a_jpg.rf.1f.jpg", extra={"name": "a.jpg"})]
        boxes = [box(0, 2, (160, 120, 320, 240), id=0)]
        write_coco(f"set/{folder}/_annotations.coco.json", images, boxes, categories)
    both = load(*COCO, "split=all")
    assert both.frames["frame_name"].tolist() == ["train/a_jpg.rf.1f", "val/a_jpg.rf.1f"]
    assert [Path(path).parent.name for path in both.frames["image_path"]] == ["train", "valid"]
    assert both.frames["extra_name"].tolist() == ["a.jpg"] * 2
    assert not both.account.warnings
    write_json("results.json", [box(0, 2, score=0.5)])
    with pytest.raises(InputError, match="serial numbers"):  # each split has an image 0
        read(*COCO, "split=all", "predictions=results.json")

    perfeval("convert", "root=set", "out=out")
    assert yaml.safe_load(Path("out/data.yaml").read_text())["names"] == {0: "bus", 1: "car"}
    assert Path("out/labels/val/a_jpg.rf.1f.txt").read_text() == "1" + " 0.500000" * 4 + "\n"
    assert load("root=out").digest == load(*COCO).digest


@pytest.mark.parametrize(
    "folder",
    [
        "images/",
        "images\\",
        "..\\..\\label-studio\\media\\upload\\4\\",
        "/data/upload/4/",
        "/data/local-files/?d=drive%201%2F",
        "s3://bucket/drive/",
    ],
)
def test_label_studios_paths_and_ids_from_zero(folder):
    paths = [write_image(f"set/images/{name}.png", (320, 300)) for name in ("cb06-a", "ff01-b")]
    images = [
        image(0, f"{folder}cb06-a.png", width=320, height=300),
        image(1, f"{folder}ff01-b.png", width=None, height=None),
        image(2, f"{folder}lost.png", width=None, height=None),
    ]
    categories = [{"id": 0, "name": "Car"}, {"id": 1, "name": "Bus"}]
    write_coco("set/result.json", images, [box(0, 0, id=0, ignore=0, segmentation=[])], categories)
    write_json("results.json", [box(1, 0, score=0.5), box(0, 1, score=0.4)])
    dataset, predictions = read(*COCO, "predictions=results.json")
    assert dataset.split == "all"
    assert dataset.frames[["frame_name", "image_path", "width"]].to_numpy().tolist() == [
        ["cb06-a", paths[0], 320],
        ["ff01-b", paths[1], 320],
    ]
    assert left_out(dataset.account, "frames") == {"unknown_size": 1}
    found = predictions.rows[["frame_name", "cls_name"]].to_numpy().tolist()
    assert found == [["ff01-b", "Car"], ["cb06-a", "Bus"]]


def write_cvat_video():
    images = [image(n + 1, f"frame_{2 * n:06d}.PNG", license=0, date_captured=0) for n in range(4)]
    said = {"occluded": True, "rotation": 0.0, "track_id": 0, "height": "tall", "is parked": False}
    boxes = [box(n + 1, attributes=said | {"occluded": n == 0}) for n in range(4)]
    write_coco("set/annotations/instances_default.json", images, boxes, licenses=[{"id": 0}])
    return images, boxes


def test_cvats_attributes_and_turned_boxes():
    images, boxes = write_cvat_video()
    path = write_image("set/images/default/frame_000000.PNG")
    boxes[1]["attributes"]["rotation"] = 90
    boxes[2]["attributes"]["rotation"] = 30
    write_coco("set/annotations/instances_default.json", images, boxes)
    dataset = load(*COCO)
    objects = dataset.objects
    assert dataset.frames["image_path"][0] == path
    assert objects["track_id"].tolist() == ["0"] * 4
    assert objects["difficulty"].tolist() == objects["occluded"].tolist() == [1, 0, 0, 0]
    assert objects["height"].isna().all()
    assert (objects["attribute_height"][0], objects["is_parked"][0]) == ("tall", False)
    assert objects.loc[1, BOX].tolist() == pytest.approx([105, 195, 145, 245])
    # 50 cos 30 + 40 sin 30 wide, and 50 sin 30 + 40 cos 30 high.
    assert objects.loc[2, BOX].tolist() == pytest.approx([93.35, 190.18, 156.65, 249.82], abs=0.01)
    assert objects["area"].tolist()[:2] == [2000, 2000]
    assert "2 boxes have a rotation" in dataset.account.warnings[0]


def test_cvats_video_is_tracked_once_it_has_a_frame_rate(capsys):
    write_cvat_video()
    write_json("results.json", [box(n + 1, score=0.9, track_id=n // 3) for n in range(4)])
    words = "track", *COCO, "predictions=results.json", "tracker=given", *QUICK
    perfeval(*words, "out=refused", status=2)
    assert "track needs scenes and time_s" in capsys.readouterr().err
    assert load(*COCO, "data.fps=10").frames["time_s"].tolist() == [0, 0.2, 0.4, 0.6]
    summary = perfeval(*words, "data.fps=10", "out=out")
    assert summary["overall"]["mota"] == 0.75  # one switch in four labels


def test_subfolders_videos_and_conditions():
    paths = [write_image(f"set/images/{name}/1.jpg") for name in "ab"]
    write_image("set/images/1.jpg")
    images = [
        image(5, "a/1.jpg", video_id=1, frame_id=6, night=True, tags=["rain", "tunnel"], speed=3),
        image(9, "b/1.jpg", video_id=2, frame_id=0, night=False, speed=4.5),
        image(11, "c/1.jpg", scene="given", frame_id=0, time_s=7, night=None),
    ]
    write_coco("set/l.json", images, [box(5, instance_id=8)], videos=[{"id": 1, "name": "north"}])
    dataset = load(*COCO, "data.fps=3")
    frames = dataset.frames
    assert frames["frame_name"].tolist() == ["a/1", "b/1", "c/1"]
    assert frames["image_path"].fillna("").tolist() == [*paths, ""]
    assert frames["scene"].tolist() == ["north", "l/2", "given"]
    assert (frames["time_s"].tolist(), frames["speed"][1]) == ([2, 0, 7], 4.5)
    assert conditions(dataset) == {"day": 1, "night": 1, "clear": 2, "rain": 1}
    assert (frames["tags"][0], dataset.objects["track_id"][0]) == ("tunnel", "8")


def test_a_crowd_excuses_only_its_own_class():
    crowd = (0, 0, 300, 300)
    categories = [*CATEGORIES, {"id": 20, "name": "sheep"}]
    labels = [
        box(1, 3, (400, 400, 50, 50)),
        box(1, 1, crowd, iscrowd=1),
        box(1, 20, crowd, iscrowd=1),
    ]
    write_coco("set/l.json", [image(1, "a.jpg")], labels, categories)
    found = [labels[0] | {"score": 0.5}, box(1, 1, score=0.9), box(1, 3, score=0.9)]
    write_json("results.json", found)
    result = analyze(*COCO, "predictions=results.json", "taxonomy=coco6", *QUICK)
    assert overall(result)["precision_2d_at_conf"] == result.summary["coco"]["AP"] == 0.5


def test_what_find_wrote_is_read_back():
    path = write_image("elsewhere/a.jpg")
    boxes = [
        box(1, attributes={"chosen": True}),
        box(1, 4, iscrowd=1, attributes={"chosen": False, "ignored_region": True}),
    ]
    categories = [*CATEGORIES, {"id": 4, "name": "DontCare"}]
    images, info = [image(1, "a.jpg", frame_name="0001/a")], {"image_root": str(Path(path).parent)}
    write_coco("set/labels.coco.json", images, boxes, categories, info=info)
    dataset = load(*COCO)
    assert dataset.frames[["frame_name", "image_path"]].to_numpy().tolist() == [["0001/a", path]]
    assert dataset.objects["chosen"].tolist() == [True, False]
    assert dataset.objects["ignored_region"].tolist() == [False, True]
    assert (dataset.crowds.any(), dataset.taxonomy.names) == (False, ["person", "car"])


def test_all_that_is_left_out_or_doubtful_is_told():
    boxes = [box(1), box(1, ignore=1), box(2), box(1, bbox=[]), box("1", "1", area=0)]
    write_coco("set/instances_val.json", [image(1, "a.jpg")], boxes)
    write_coco("set/merged.json", [image(1, "a.jpg")], boxes)
    dataset = load(*COCO)
    account = dataset.account
    assert left_out(account, "labels") == {"unknown_frame": 1, "no_box": 1}
    assert left_out(account, "labels", "files") == {"unknown_split": 1}
    assert account.kept("labels", "rows") == len(dataset.objects) == 3
    for doubt in ("1 labels have `ignore`", "the class and box of another", "have the area 0"):
        assert any(doubt in warning for warning in account.warnings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"annotations": [box(1, 0)]},
            "category_id 0 is not among its categories, whose ids are 1, 3",
        ),
        ({"annotations": [box(2)]}, "no image has image_id 2"),
        ({"annotations": []}, "has no annotations"),
        ({"annotations": [box(1, bbox=[1, 2, 3, 4, 5])]}, "annotation 0: bbox has 5 values"),
        ({"annotations": [box(1), box(1, bbox=[9, 9, -5, 4])]}, "annotation 1.*inverted"),
        ({"annotations": [box(1, bbox=[0.1, 0.2, 0.3, 0.4])]}, "its unit is wrong"),
        ({"annotations": [{"image_id": 1}]}, r"`category_id` - at `\$.annotations\[0\]`"),
        ({"images": [image(1, "a.jpg"), image(1, "b.jpg")]}, "the id 1 to two images"),
        ({"images": [image(1, "a.jpg"), image(2, "a.jpg")]}, r"lists the image a\.jpg twice"),
        ({"images": [image(1, "a.jpg", width=0)]}, "No image .* has a size"),
        ({"images": [image(1, "a.jpg", night="dusk")]}, "image 0: night must be true or false"),
        ({"images": []}, "no image has image_id 1"),
        ({"categories": [*CATEGORIES, {"id": 3, "name": "bus"}]}, "id 3 to car and to bus"),
    ],
)
def test_a_bad_file_is_refused(changes, message):
    content = {"images": [image(1, "a.jpg")], "annotations": [box(1)], "categories": CATEGORIES}
    write_json("set/l.json", content | changes)
    with pytest.raises(InputError, match=message):
        load(*COCO)


def test_an_annotation_file_as_predictions_goes_by_its_own_ids():
    write_coco("set/l.json", [image(n, f"{n}.jpg") for n in (1, 2, 3)], [box(1)])
    images, categories = [image(1, "run/2.jpg"), image(2, "run/9.jpg")], [{"id": 1, "name": "car"}]
    boxes = [box(1, 1, attributes={"score": 0.7, "track_id": 4}), box(2, 1, score=0.2)]
    words = *COCO, "predictions=found.json"
    write_coco("found.json", images, boxes, categories)
    _, predictions = read(*words)
    columns = ["frame_name", "cls_name", "confidence", "track_id", "x2"]
    assert predictions.rows[columns].to_numpy().tolist() == [["2", "car", 0.7, "4", 150]]
    assert left_out(predictions.account, "predictions") == {"unknown_frame": 1}
    assert predictions.origin.unlisted_frames == ["1", "3"]

    write_coco("found.json", images, [boxes[0], box(1, 1)], categories)
    with pytest.raises(InputError, match="annotation 1: it has no score"):
        read(*words)
    write_coco("found.json", images, [box(1, 1), box(1, 1, iscrowd=1)], categories)
    _, predictions = read(*words)
    assert predictions.rows["confidence"].tolist() == [1]
    assert left_out(predictions.account, "predictions") == {"crowd": 1}
    assert "all get the confidence 1" in predictions.account.warnings[0]


def test_class_ids_of_results_are_not_guessed():
    write_coco("set/l.json", [image(7, "a.jpg")], [box(7)])
    write_json("results.json", [box(7, 0, score=0.5)])
    with pytest.raises(InputError, match="category_id 0 has no name"):
        read(*COCO, "predictions=results.json")
    Path("names.yaml").write_text("0: car")
    _, predictions = read(*COCO, "predictions=results.json", "prediction_classes=names.yaml")
    assert predictions.rows[["frame_name", "cls_name"]].to_numpy().tolist() == [["a", "car"]]
    Path("yolo").mkdir()
    Path("yolo/a.txt").write_text("1 0.5 0.5 0.1 0.1 0.9")
    with pytest.raises(InputError, match="Add prediction_classes"):
        read(*COCO, "predictions=yolo")


def test_cvats_masks_are_not_ignored_without_a_word():
    said = {"occluded": False}
    mask = box(
        1, 1, iscrowd=1, segmentation={"counts": [9, 9], "size": [480, 640]}, attributes=said
    )
    write_coco("set/l.json", [image(1, "a.jpg")], [box(1, attributes=said), mask])
    (warning,) = load(*COCO).account.warnings
    assert "1 labels with CVAT's attributes have iscrowd 1" in warning
    write_coco("set/l.json", [image(1, "a.jpg")], [mask])
    with pytest.raises(InputError, match=r"Every annotation .* has iscrowd 1"):
        load(*COCO)


def test_ultralytics_counts_classes_otherwise_than_ids_that_skip():
    categories = [{"id": 2, "name": "bus"}, {"id": 5, "name": "car"}]
    write_coco("set/l.json", [image(1, "a.jpg")], [box(1, 5)], categories)
    words = *COCO, "predictions=results.json"
    write_json("results.json", [box("a", 2, score=0.5, file_name="a.jpg")])
    assert "ids skip numbers, so id 2 is read as bus" in read(*words)[1].account.warnings[0]
    Path("data.yaml").write_text("names: [bus, car]")
    assert read(*words, "prediction_classes=data.yaml")[1].rows["cls_name"].tolist() == ["car"]
    write_json("results.json", [box("a", 5, score=0.5, file_name="a.jpg")])
    assert read(*words)[1].account.warnings == []


def test_a_split_file_keeps_the_names_and_ids_of_its_split():
    for folder, names in (("train", "ab"), ("valid", "ac")):
        images = [image(n, f"{name}.jpg") for n, name in enumerate(names)]
        write_coco(f"set/{folder}/_annotations.coco.json", images, [box(0), box(1)])
        for name in names:
            write_image(f"set/{folder}/{name}.jpg")
    write_json("results.json", [box(0, score=0.5), box(1, score=0.4)])
    perfeval("convert", *COCO, "out=converted")

    def listed(names, *words):
        Path("list.txt").write_text("\n".join(names))
        paths = load(*words, "data.split_file=list.txt").frames["image_path"]
        return ["/".join(Path(path).resolve().parts[-2:]) for path in paths]

    assert listed(["train/b", "val/a"], *COCO) == ["train/b.jpg", "valid/a.jpg"]
    for words in (COCO, ["root=converted"]):
        assert listed("ac", *words) == ["valid/a.jpg", "valid/c.jpg"]
        assert listed("a", *words, "split=train") == ["train/a.jpg"]
        with pytest.raises(InputError, match="Add split=train or split=val"):
            listed("a", *words)
    with pytest.raises(InputError, match="names d, but"):
        listed("d", *COCO)
    # With names of its own in each split, only the ids recur.
    write_coco("set/train/_annotations.coco.json", [image(0, "b.jpg")], [box(0)])
    assert listed("c", *COCO) == ["valid/c.jpg"]
    _, predictions = read(*COCO, "data.split_file=list.txt", "predictions=results.json")
    assert predictions.rows[["frame_name", "confidence"]].to_numpy().tolist() == [["c", 0.4]]
    assert left_out(predictions.account, "predictions") == {"not_chosen": 1}


def test_one_set_is_converted_and_read_back_and_a_turned_image_is_told(capsys):
    write_image("set/a.jpg", (480, 640))
    write_coco("set/result.json", [image(0, "a.jpg")], [box(0)])
    perfeval("convert", *COCO, "out=converted")
    assert "a is 480 x 640, not 640 x 480" in capsys.readouterr().err
    converted = load("root=converted")
    assert (converted.split, converted.digest) == ("all", load(*COCO).digest)


def test_a_split_is_not_passed_over_without_a_word():
    write_coco("set/result.json", [image(0, "a.jpg")], [box(0)])
    assert load(*COCO, "split=all").account.warnings == []
    assert "all of it is read, and not split=test" in load(*COCO, "split=test").account.warnings[0]


def test_roboflows_tags_and_frame_numbers():
    names = [
        "a_mp4-0002_jpg.rf.70f9.jpg",
        "a_mp4-0004_jpg.rf.8c1v2tnrAx.jpg",
        "cb0618f6-a_mp4-6.png",
    ]
    images = [image(n, name, extra={"name": "a.jpg"}) for n, name in enumerate(names)]
    images[0]["extra"]["user_tags"] = ["night", "tunnel"]
    write_coco("set/valid/_annotations.coco.json", images, [box(0)])
    dataset = load(*COCO, "data.fps=2")
    assert dataset.frames["time_s"].tolist() == [1, 2, 3]
    assert (conditions(dataset), dataset.frames["tags"][0]) == ({"day": 2, "night": 1}, "tunnel")
    assert dataset.account.warnings == []
    images.append(image(3, "b_mp4-0008_jpg.rf.1f.jpg"))
    write_coco("set/valid/_annotations.coco.json", images, [box(0)])
    (warning,) = load(*COCO, "data.fps=2").account.warnings
    assert "a_mp4-#, b_mp4-# are taken for one video" in warning


def test_results_of_a_smaller_split_are_doubted():
    for folder, count in (("valid", 6), ("test", 3)):
        images = [image(n, f"{folder}{n}.jpg") for n in range(count)]
        write_coco(f"set/{folder}/_annotations.coco.json", images, [box(0)])
    write_json("results.json", [box(n, score=0.5) for n in range(3)])
    (warning,) = read(*COCO, "predictions=results.json")[1].account.warnings
    assert "end at 2, and 3 of the 6 frames of split=val have higher ones" in warning
    assert read(*COCO, "predictions=results.json", "split=test")[1].account.warnings == []
