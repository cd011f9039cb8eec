"""COCO and BDD100K files in the commands that score no file of predictions."""

from pathlib import Path

import pytest

from perfeval import InputError, analyze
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
from tests.formats.reading import conditions
from tests.support import QUICK, overall, perfeval

BRIEFLY = *QUICK, "epochs=1", "imgsz=64", "batch=2", "workers=0", "device=cpu"


def write_set(name):
    """Two images in each split, with a car each, and a crowd of cars in the one by night."""
    for split in ("train", "val"):
        day, night = f"{split}-day.jpg", f"{split}-night.jpg"
        for each in (day, night):
            write_image(f"set/images/{split}/{each}")
        if name == "coco":
            images = [image(3, day, night=False), image(8, night, night=True)]
            boxes = [box(3), box(8), box(8, bbox=(0, 0, 90, 90), iscrowd=1)]
            write_coco(f"set/annotations/instances_{split}.json", images, boxes)
        else:
            crowd = label(corners=(0, 0, 89, 89), attributes={"crowd": True})
            frames = [
                frame(day, label(), attributes={"timeofday": "daytime"}),
                frame(night, label(), crowd, attributes={"timeofday": "night"}),
            ]
            write_json(f"set/labels/det_{split}.json", frames)


@pytest.mark.parametrize(("name", "car_id"), [("coco", 1), ("bdd100k", 2)])
def test_a_converted_set_keeps_crowds_and_conditions(name, car_id):
    write_set(name)
    summary = perfeval("convert", "root=set", "out=yolo")
    for split in ("train", "val"):
        # 50 x 40 px around (125, 220) of 640 x 480. The crowd is not taught as one car.
        line = Path(f"yolo/labels/{split}/{split}-night.txt").read_text()
        assert line == f"{car_id} 0.195312 0.458333 0.078125 0.083333\n"
    converted = load("root=yolo")
    assert converted.digest == load("root=set").digest
    assert (converted.crowds.sum(), conditions(converted)) == (1, {"day": 1, "night": 1})
    assert perfeval("portrait", "root=set", "out=out")["splits"]["val"] == summary["splits"]["val"]


@pytest.mark.parametrize("name", ["coco", "bdd100k"])
def test_a_trained_checkpoint_finds_its_data_set_and_knows_its_images(name):
    pytest.importorskip("ultralytics")
    from tests.inference.tiny_models import checkpoint

    write_set(name)
    words = f"model={checkpoint('Detect', width=8)}", "ultralytics.plots=false", *BRIEFLY
    summary = perfeval("train", "root=set", *words, "out=out")
    again = analyze("ckpt=out/weights/best.pt", *QUICK)
    assert (again.summary["data"]["family"], overall(again)["gt_total"]) == (name, 2)
    assert again.summary["coco"] == summary["coco"]
    with pytest.raises(InputError, match=r"scene_leakage.* 2 of the scored scenes"):
        analyze("ckpt=out/weights/best.pt", "split=train", *QUICK)


def test_what_a_command_lacks_is_said(capsys):
    pytest.importorskip("ultralytics")
    write_set("bdd100k")
    write_coco("bare/result.json", [image(1, "a.jpg")], [box(1)])
    for words, message in (
        (["train", "root=bare"], "is one set, so it would be both trained on and scored"),
        (["train", "root=set", "model=mono3d", "init=narrow"], "model=mono3d needs 3D labels"),
        (["convert", "root=bare"], "has a readable image. Add the images"),
        (["track", "root=set", "predictions=ground_truth"], "track needs a track_id"),
    ):
        perfeval(*words, status=2)
        (error,) = (line for line in capsys.readouterr().err.splitlines() if "error" in line)
        assert message in error
