"""Text results, where possible as Ultralytics itself saves them."""

from pathlib import Path

import numpy as np
import pytest

from perfeval import InputError
from perfeval.formats.yolo import predictions
from tests.formats.yolo_sets import (
    BUS,
    CAR,
    CAR_PX,
    NAMES,
    YAML,
    labelled,
    left_out,
    read_results,
    write,
)
from tests.support import BOX

BOXES = [CAR_PX, [50, 4, 70, 36]]
SCORES, TRACKS = [0.75, 0.5], [1, 2]
KEYPOINTS = {"pose": (17, 3), "flat pose": (17, 2), "short pose": (2, 2)}
TASKS = ["detect", "segment", "obb", *KEYPOINTS]


@pytest.fixture(autouse=True)
def a_data_set(in_an_empty_folder):
    write(labelled("a", "b") | {"set/data.yaml": YAML})


def read(classes=None):
    return read_results(predictions, "results", classes)


def save_txt(task, *, tracked, save_conf):
    """Returns the prediction_classes of such a model."""
    import perfeval.inference.ultralytics  # noqa: F401, I001  It keeps Ultralytics offline.
    import torch
    from ultralytics.engine.results import Results

    tail = torch.tensor([*[TRACKS] * tracked, SCORES, [0, 1]]).T
    shapes = {"boxes": torch.hstack([torch.tensor(BOXES), tail])}
    if task == "obb":
        turned = torch.tensor([[20, 20, 200**0.5, 200**0.5, np.pi / 4], [60, 20, 20, 32, 0]])
        shapes = {"obb": torch.hstack([turned, tail])}
    elif task == "segment":
        shapes["masks"] = torch.zeros(2, 40, 80)
        for mask, (x1, y1, x2, y2) in zip(shapes["masks"], BOXES, strict=True):
            mask[y1 : y2 + 1, x1 : x2 + 1] = 1
        shapes["masks"][1, :10, :60] = 0
    elif task in KEYPOINTS:
        shapes["keypoints"] = torch.full((2, *KEYPOINTS[task]), 0.9)
        shapes["keypoints"][..., :2] = torch.tensor([[[20.0, 15]], [[65, 30]]])
    result = Results(np.zeros((40, 80, 3), np.uint8), "a.png", {0: "car", 1: "bus"}, **shapes)
    result.save_txt("results/labels/a.txt", save_conf=save_conf)
    write({"model.yaml": f"{NAMES}\nkpt_shape: {list(KEYPOINTS.get(task, (0, 0)))}"})
    return "model.yaml"


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_saved_results_give_their_boxes(task, tracked):
    found = read(save_txt(task, tracked=tracked, save_conf=True))
    assert found.rows[BOX].to_numpy() == pytest.approx(np.array(BOXES), abs=0.001)
    assert found.rows["cls_name"].tolist() == ["car", "bus"]
    assert found.rows["confidence"].tolist() == SCORES
    assert found.rows["track_id"].dropna().tolist() == (["1", "2"] if tracked else [])
    assert len(found.account.warnings) == (task in ("segment", "obb"))


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_results_without_confidences_are_refused(task, tracked):
    classes = save_txt(task, tracked=tracked, save_conf=False)
    with pytest.raises(InputError, match=("track id.*" if tracked else "") + "save_conf=True"):
        read(classes)


@pytest.mark.parametrize("save_conf", [False, True])
@pytest.mark.parametrize("task", KEYPOINTS)
def test_keypoints_are_never_taken_for_a_polygon(task, save_conf):
    save_txt(task, tracked=False, save_conf=save_conf)
    with pytest.raises(InputError, match="kpt_shape"):
        read()


@pytest.mark.parametrize("scores", [[1, 1, 1], [90, 90, 35], [2.5, 1, -3]])
def test_scores_that_cannot_be_ids_are_kept(scores):
    write({"results/a.txt": "\n".join(f"{CAR} {score}" for score in scores)})
    assert read().rows["confidence"].tolist() == scores


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"{CAR} 3 0.9", "line 1: its 7 fields.*whole track id"),
        (f"{CAR} 0.9\n0 0.1 0.1 0.3 0.1 0.3 0.4 0.9", "line 2: its 8 fields"),
        ("0 20 20 20 20 0.9", "a.txt:1: YOLO boxes are shares"),
        ("2 0.5 0.5 0.1 0.1 0.9", "class 2 has no name"),
        ("0 0.5 0.5 -0.1 0.1 0.9", "negative.*class cx cy w h"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(rows, message):
    write({"results/a.txt": rows})
    with pytest.raises(InputError, match=message):
        read()


def test_inverted_boxes_and_stray_files_are_counted():
    write({"results/a.txt": f"{CAR} 0.9\n0 0.5 0.5 -0.01 0.1 0.1", "results/more/b.txt": CAR})
    assert left_out(read().account) == {
        ("predictions", "rows", "inverted_box"): 1,
        ("predictions", "files", "elsewhere"): 1,
    }


def test_files_of_nested_images_find_their_frames():
    write(labelled("x/1", "y/1", "y/2"))
    write({f"results/{stem}.txt": f"{CAR} 0.9" for stem in ("x_1", "y__1", "y_2")})
    assert sorted(read().rows["frame_name"]) == ["2", "x/1", "y/1"]
    write({"results/2.txt": f"{CAR} 0.9"})
    with pytest.raises(InputError, match="both of the frame 2"):
        read()
    Path("results/2.txt").rename("results/1.txt")
    with pytest.raises(InputError, match="it fits x/1, y/1"):
        read()


@pytest.mark.parametrize("names", ["[car, car, bus, van]", "{0: car, 2: bus, 3: van}"])
def test_ids_follow_a_data_yaml_that_repeats_or_skips(names):
    write({"set/data.yaml": f"val: images/val\nnames: {names}"})
    write({"results/a.txt": "2 0.5 0.5 0.1 0.1 0.9"})
    assert read().rows["cls_name"].tolist() == ["bus"]


def test_an_empty_line_among_names_is_refused():
    write({"results/a.txt": f"{BUS} 0.9", "obj.names": "# ours\ntruck\nvan\n\n"})
    assert read("obj.names").rows["cls_name"].tolist() == ["van"]
    write({"obj.names": "truck\n\nvan"})
    with pytest.raises(InputError, match="empty line where class 1 would be"):
        read("obj.names")
