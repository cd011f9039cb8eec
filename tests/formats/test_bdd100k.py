from pathlib import Path

import pandas as pd
import pytest

from perfeval import InputError, analyze
from tests.formats.json_sets import frame, label, load, published, unpack, write_image, write_json
from tests.formats.reading import conditions, left_out, read
from tests.support import BOX, QUICK, perfeval

BDD = "data=bdd100k", "root=set"


def test_a_real_video_scores_as_scalabel_publishes(real_data):
    unpack(real_data / "bdd100k/labels.tar.xz")
    video = "data=bdd100k", "data.labels=bdd100k/video/track_sample_anns.json"
    summary = analyze(*video, "predictions=bdd100k/video/bbox_predictions.json", *QUICK).summary
    expected = published(real_data, "bdd100k-video")
    assert {key: summary["coco"][key] for key in expected} == pytest.approx(expected, abs=1e-9)
    rows = summary["account"]["labels"]["rows"]
    assert rows == {"read": 3241, "scored": 3109, "ignored": 132, "left_out": 0}

    dataset, tracks = read(*video, "predictions=bdd100k/video/track_predictions.json")
    assert (dataset.frames["scene"].nunique(), dataset.frames["time_s"].max()) == (1, 201 / 5)
    assert dataset.objects["occluded"].sum() == 2404
    assert tracks.rows["track_id"].count() == 2301

    words = "predictions=bdd100k/video/track_predictions.json", "tracker=given", "conf=0", *QUICK
    by_class = pd.DataFrame(perfeval("track", *video, *words, "out=out")["class"]).T
    # As in Scalabel's tests of its own scoring, which matches each class alone.
    expected = {
        "num_false_positives": 126,
        "num_misses": 942,
        "num_switches": 45,
        "num_fragmentations": 66,
        "mostly_tracked": 62,
        "mostly_lost": 33,
    }
    assert by_class[list(expected)].sum().to_dict() == expected


def test_real_images_and_files_of_2018(real_data):
    unpack(real_data / "bdd100k/labels.tar.xz")
    labels = Path("bdd100k/val_with_images.json").absolute()
    dataset = load(f"root={real_data}/bdd100k", f"data.labels={labels}")
    assert dataset.frames["image_path"].count() == 74
    assert conditions(dataset) == {"day": 31, "night": 30, "clear": 49, "rain": 16}
    assert dataset.taxonomy.name == "bdd100k"
    old = load("root=bdd100k/original_format_sample.json")
    assert (len(old.objects), left_out(old.account, "labels")) == (18, {"not_an_object": 23})
    assert not old.account.warnings


def write_images_set():
    def said(timeofday, weather):
        return {"timeofday": timeofday, "weather": weather, "scene": "highway"}

    frames = [
        frame(
            "a.jpg",
            label(id="0", attributes={"occluded": True, "trafficLightColor": "none"}),
            label("trailer", (0, 0, 9, 9), id="1"),
            label("bike", (5, 5, 5, 5), attributes={"crowd": True}),
            {"category": "lane", "poly2d": []},
            {"category": "car", "poly2d": []},
            attributes=said("night", "rainy"),
            timestamp=10000,
        ),
        {"name": "b.jpg", "attributes": said("daytime", "overcast")},
        {"name": "c.jpg", "labels": None, "attributes": said("dawn/dusk", "snowy")},
    ]
    for split in ("train", "val"):
        write_json(f"set/labels/det_20/det_{split}.json", frames)
        write_json(f"set/labels/lane/polygons/lane_{split}.json", frames)
        write_image(f"set/images/100k/{split}/a.jpg")


def test_images_with_their_conditions_and_crowds():
    write_images_set()
    dataset = load(*BDD)
    frames, objects = dataset.frames, dataset.objects
    assert frames["image_path"][0] == str(Path("set/images/100k/val/a.jpg").absolute())
    assert frames["width"].tolist() == [640, 1280, 1280]
    assert conditions(dataset) == {"day": 1, "night": 1, "clear": 1, "rain": 1}
    assert frames["tags"][2] == "dawn_dusk;snow"
    assert (dataset.has_scenes, frames["scene_type"][0]) == (False, "highway")
    assert objects[BOX].to_numpy().tolist() == [[100, 200, 150, 240], [0, 0, 10, 10], [5, 5, 6, 6]]
    assert objects["cls_name"].tolist() == ["car", "truck", "bike"]
    assert dataset.crowds.tolist() == [False, True, True]
    assert (objects["difficulty"][0], objects["trafficLightColor"][0]) == (1, "none")
    assert objects["track_id"].count() == frames["time_s"].count() == 0
    assert left_out(dataset.account, "labels") == {"not_an_object": 1, "no_box": 1}
    assert dataset.account.kept("labels", "rows") == 3
    assert load(*BDD, "data.conditions=[night,rain]").frames["frame_name"].tolist() == ["a"]


def test_a_taxonomy_with_trailers_gets_them():
    write_images_set()
    dataset = load(*BDD, "taxonomy=nuscenes10")
    assert dataset.objects["cls_name"].tolist() == ["car", "trailer", "bike"]
    assert dataset.crowds.tolist() == [False, False, True]


def test_other_words_for_conditions_are_doubted():
    words = {"a": " Night", "b": "day", "c": "undefined"}
    frames = [frame(name, label(), attributes={"timeofday": word}) for name, word in words.items()]
    dataset = load("root=" + write_json("l.json", frames))
    assert conditions(dataset) == {"night": 1}
    (warning,) = dataset.account.warnings
    assert "1 frames have the timeofday day, which is not read as a condition" in warning


def test_tags_leave_dusk_unknown_unless_they_speak_of_it():
    write_images_set()
    Path("tags.csv").write_text("frame_name,tags\nb,glare\n")
    assert conditions(load(*BDD, "data.tags=tags.csv")) == conditions(load(*BDD))
    Path("tags.csv").write_text("frame_name,tags\nc,night\n")
    assert conditions(load(*BDD, "data.tags=tags.csv"))["night"] == 2


def video(name, **more):
    return [frame(f"{n}.jpg", label(id=7, **more), videoName=name, frameIndex=n) for n in range(3)]


def test_a_folder_of_videos_on_both_sides():
    for name in ("north", "south"):
        write_json(f"set/labels/box_track_20/val/{name}.json", video(name))
        write_json(f"found/{name}.json", video(name, score=0.5)[:2])
        path = write_image(f"set/images/track/val/{name}/2.jpg")
    dataset, predictions = read(*BDD, "predictions=found")
    frames = dataset.frames
    assert frames.loc[5, ["frame_name", "scene", "image_path"]].tolist() == [
        "south/2",
        "south",
        path,
    ]
    assert frames["time_s"].tolist() == [0, 0.2, 0.4] * 2
    assert load(*BDD, "data.fps=10").frames["time_s"].max() == 0.2
    assert {*dataset.objects["track_id"], *predictions.rows["track_id"]} == {"7"}
    assert predictions.rows.loc[3, ["frame_name", *BOX]].tolist() == ["south/1", 100, 200, 150, 240]
    assert predictions.origin.unlisted_frames == ["north/2", "south/2"]

    write_json("set/labels/det_20/det_val.json", [frame("a.jpg", label())])
    with pytest.raises(InputError, match=r"box_track_20/val, labels/det_20/det_val\.json\. Choose"):
        load(*BDD)
    assert len(load(*BDD, "data.labels=labels/box_track_20/val").frames) == 6


def test_the_first_tracking_labels_and_a_file_for_each_image():
    crowd = label(id="1", attributes={"Crowd": True, "Occluded": False})
    old = [frame(f"v/{n}.jpg", crowd, label(id="2"), video_name="v", index=n) for n in (0, 5)]
    dataset = load("root=" + write_json("old.json", old))
    assert dataset.frames[["scene", "time_s"]].to_numpy().tolist() == [["v", 0], ["v", 1]]
    assert dataset.crowds.sum() == 2

    for name in "ab":
        moments = [{"timestamp": 10000, "objects": [label(), {"category": "area/drivable"}]}]
        content = {"name": name, "frames": moments, "attributes": {"timeofday": "night"}}
        write_json(f"set/100k/val/{name}.json", content)
        write_image(f"set/100k/val/{name}.jpg")
    dataset = load("root=set")
    assert (len(dataset.objects), dataset.frames["image_path"].count()) == (2, 2)
    assert (conditions(dataset), dataset.account.warnings) == ({"night": 2}, [])


def test_a_teams_own_scalabel_project():
    frames = [
        frame(f"{n}.png", label("trailer", id="a", box3d={}), label("forklift", (1, 1, 50, 50)))
        | {"videoName": "yard", "timestamp": 1000 + 50 * n}
        for n in range(2)
    ]
    config = {"imageSize": {"width": 800, "height": 600}, "categories": [{"name": "forklift"}]}
    dataset = load("root=" + write_json("project.json", {"config": config, "frames": frames}))
    assert (dataset.taxonomy.names, dataset.crowds.any()) == (["forklift", "trailer"], False)
    assert dataset.frames[["width", "time_s"]].to_numpy().tolist() == [[800, 1], [800, 1.05]]
    assert "To score 3D boxes, give them as a table" in dataset.account.warnings[0]


def test_a_detectors_numbers_are_no_identities():
    write_json("set/l.json", video("v"))
    write_json("found.json", [frame(f"{n}.jpg", label(id=n, score=0.5)) for n in range(3)])
    assert read(*BDD, "predictions=found.json")[1].rows["track_id"].count() == 0
    write_json("found.json", [frame("1.jpg", label(score=0.5), label())])
    with pytest.raises(InputError, match="label 1 of 1: it has no score"):
        read(*BDD, "predictions=found.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([frame("a.jpg", label()), frame("a.jpg")], r"lists the frame a\.jpg twice"),
        ([frame("a.jpg", label(corners=(90, 9, 20, 20)))], "frame a.*inverted"),
        ([frame("a.jpg", label(corners=(0.1, 0.1, 0.7, 0.9)))], "its unit is wrong"),
        ([frame("a.jpg", {"category": "car", "box2d": {"x1": 1}})], r"\$\[0\].labels\[0\].box2d"),
        ([frame("a.jpg")], "has no label with a box2d"),
        ([], "has no label with a box2d"),
        ({"images": [], "annotations": []}, "use data=coco"),
    ],
)
def test_a_bad_file_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        load("data=bdd100k", "root=" + write_json("l.json", content))


@pytest.mark.parametrize("key", ["box2d", "bbox"])
def test_a_flat_submission_has_corners(key):
    write_json("flat/val.json", [frame(f"{name}.jpg", label()) for name in "abc"])
    entries = [
        {"name": name, "timestamp": 1000, "category": "car", key: [100, 200, 149, 239], "score": s}
        for name, s in (("b.jpg", 0.9), ("a.jpg", 0.8), ("b.jpg", 0.7))
    ]
    write_json("results.json", entries)
    _, predictions = read("data=bdd100k", "root=flat", "predictions=results.json")
    rows = predictions.rows[["frame_name", "confidence", "x2", "y2"]].to_numpy().tolist()
    assert rows == [["b", 0.9, 150, 240], ["b", 0.7, 150, 240], ["a", 0.8, 150, 240]]
    assert predictions.account.warnings == predictions.origin.unlisted_frames == []


def test_one_strange_name_does_not_make_classes_of_crowds_without_a_word():
    write_json("odd/val.json", [frame("a.jpg", label(), label("deer"), label("other vehicle"))])
    (warning,) = load("root=odd").account.warnings
    assert "no class deer, so all names are classes, other vehicle too" in warning
    dataset = load("root=odd", "taxonomy=bdd100k")
    assert (dataset.crowds.sum(), dataset.account.warnings) == (1, [])
