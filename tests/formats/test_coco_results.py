import json

import pytest

from perfeval import InputError, analyze
from perfeval.formats.coco import predictions
from tests.formats.yolo_sets import CAR_PX, YAML, labelled, left_out, read_results, write
from tests.support import BOX, QUICK, overall


def entry(image_id="a", **changes):
    return {
        "image_id": image_id,
        "category_id": 0,
        "bbox": [10, 10, 20, 20],
        "score": 0.9,
    } | changes


def read(entries, stems=("a",), classes=None, images=None):
    write(labelled(*stems) | {"set/data.yaml": YAML, "results.json": json.dumps(entries)})
    if images:
        listed = [{"id": key, "file_name": name} for key, name in images]
        classes = "annotations.json"
        write({classes: json.dumps({"categories": [{"id": 0, "name": "car"}], "images": listed})})
    return read_results(predictions, "results.json", classes)


def frames(found):
    return found.rows["frame_name"].tolist()


def test_one_inverted_box_is_left_out_and_named():
    found = read([entry(), entry(bbox=[60, 10, 4, -0.5], score=0.95)])
    assert left_out(found.account) == {("predictions", "rows", "inverted_box"): 1}
    assert "entry 1" in found.account.warnings[0]
    words = "data=yolo", "root=set", "predictions=results.json", "bootstrap.resamples=0"
    assert overall(analyze(*QUICK[:2], *words))["map50_2d"] == 1


@pytest.mark.parametrize("bbox", [[30, 30, -20, -20], None])
def test_bad_boxes_are_refused_with_the_layout_of_coco(bbox):
    with pytest.raises(InputError, match=r"entry 0.*\[x, y, width, height\]"):
        read([entry(bbox=bbox)])


def test_corners_in_place_of_sizes_are_doubted():
    corners = [entry(bbox=[x, 10, x + 20, 30]) for x in range(0, 50, 5)]
    assert "as if they were x1, y1, x2, y2" in read(corners).account.warnings[0]
    sizes = [entry(bbox=[x, 10, 20, 20]) for x in range(0, 50, 5)]
    assert read(sizes).account.warnings == []


def test_an_oriented_box_gives_its_bounds_and_other_keys_are_counted():
    oriented = entry(poly=[20, 10, 30, 20, 20, 30, 10, 20], rbox=[20, 20, 14, 14, 0.8], depth=4)
    del oriented["bbox"]
    found = read([oriented])
    assert found.rows[BOX].to_numpy().tolist() == [CAR_PX]
    assert found.account.kept("predictions", "columns") == 4
    (warning,) = found.account.warnings
    assert "(depth)" in warning


@pytest.mark.parametrize(
    ("ids", "stems"),
    [
        ([0, 1, 2], ["001", "002", "003"]),
        ([1, 2, 3], ["000", "001", "002"]),
        ([0, 1], ["left", "right"]),
        (range(8), ["002", "005", "040"]),  # serial numbers of more frames than are scored
    ],
)
def test_serial_ids_need_the_annotation_file(ids, stems):
    entries = [entry(number) for number in ids]
    with pytest.raises(InputError, match=r"serial numbers.*COCO annotation file"):
        read(entries, stems)
    images = [(key, f"val/{stem}.png") for key, stem in zip(ids, stems, strict=False)]
    found = read(entries[: len(stems)], stems, images=images)
    assert frames(found) == [name for _, name in images]
    assert found.account.warnings == []


def test_stems_as_ids_find_their_frames():
    found = read([entry(7), entry("12")], ["007", "012", "013"])
    assert (frames(found), found.account.warnings) == (["007", "012"], [])
    found = read([entry(7), entry(9), entry(13)], ["007", "012", "013"])
    assert "1 of the 3 image ids" in found.account.warnings[0]


def test_ids_that_fit_both_the_annotation_file_and_the_stems_are_doubted():
    found = read([entry(4), entry(5)], ["04", "05"], images=[(4, "05.png"), (5, "04.png")])
    assert frames(found) == ["05.png", "04.png"]
    assert "id 4 is 05.png in the annotation file" in found.account.warnings[0]
    found = read([entry("4"), entry(5)], ["04", "05"], images=[(4, "04.png"), ("5", "05.png")])
    assert (frames(found), found.account.warnings) == (["04.png", "05.png"], [])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([(4, "05.png")], "image ids 5, which the annotation file lacks"),
        ([(4, "04.png"), (4, "05.png")], "image id 4 to 04.png and to 05.png"),
    ],
)
def test_an_annotation_file_that_does_not_fit_is_refused(images, message):
    with pytest.raises(InputError, match=message):
        read([entry(4), entry(5)], ["04", "05"], images=images)


@pytest.mark.parametrize("more", [{}, {"file_name": "1.png"}])
def test_a_name_that_two_folders_share_is_refused(more):
    with pytest.raises(InputError, match="fits the frames x/1, y/1"):
        read([entry(1, **more)], ["x/1", "y/1"])


def test_ids_that_may_skip_as_those_of_coco_are_refused():
    write({"names.txt": "\n".join(["person", *map(str, range(1, 80))])})
    found = read([entry(category_id=3, file_name="a.png")], classes="names.txt")
    assert found.rows["cls_name"].tolist() == ["2"]
    with pytest.raises(InputError, match="do not tell how they are counted"):
        read([entry(category_id=13, file_name="a.png")], classes="names.txt")


def test_ids_of_ultralytics_with_a_map_from_zero_are_doubted():
    write({"map.yaml": "0: car\n1: bus"})
    found = read([entry(category_id=1, file_name="a.png")], classes="map.yaml")
    assert "id 1 is read as bus" in found.account.warnings[0]


def test_a_score_that_python_wrote_as_nan_is_named_as_the_likely_cause():
    with pytest.raises(InputError, match="JSON has no NaN"):
        read([entry(score=float("nan"))])
