"""Each data set is loaded by Ultralytics too, which must find the same images and boxes."""

import errno
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from perfeval import InputError
from perfeval.core.settings.labels import LabelSettings
from perfeval.formats.yolo.export import write_yolo
from perfeval.io.images import read_rgb
from tests.formats.yolo_sets import (
    BUS,
    CAR,
    CAR_PX,
    IMAGE,
    NAMES,
    YAML,
    labelled,
    left_out,
    load,
    picture,
    write,
)
from tests.support import BOX


def in_ultralytics(root="set"):
    import perfeval.inference.ultralytics  # noqa: F401, I001  It keeps Ultralytics offline.
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    data = check_det_dataset(str(Path(root).absolute()), autodownload=False)
    return YOLODataset(img_path=data["val"], data=data, augment=False)


def loaded_by_both(root="set"):
    ours, theirs = load(root), in_ultralytics(root)
    wanted = []
    for label in theirs.labels:
        height, width = label["shape"]
        centre, size = label["bboxes"][:, :2], label["bboxes"][:, 2:]
        boxes = np.hstack([centre - size / 2, centre + size / 2]) * [width, height, width, height]
        names = [theirs.data["names"][int(number)] for number in label["cls"][:, 0]]
        wanted.append(described(label["im_file"], width, height, names, boxes))
    found = []
    for frame in ours.frames.itertuples():
        rows = ours.objects[ours.objects["frame_name"] == frame.frame_name]
        boxes = rows[BOX].to_numpy()
        found.append(
            described(frame.image_path, frame.width, frame.height, rows["cls_name"], boxes)
        )
    assert sorted(found) == sorted(wanted)
    return ours


def described(image, width, height, names, boxes):
    rows = sorted(zip(names, boxes.round(3).tolist(), strict=True))
    return os.path.realpath(image), width, height, rows


def encoded(kind, image=None, **options):
    stream = io.BytesIO()
    (image or picture()).save(stream, kind, **options)
    return stream.getvalue()


def spec(val, more=NAMES):
    return {"set/data.yaml": f"train: {val}\nval: {val}\n{more}"}


AB = labelled("a") | labelled("b", rows=BUS)
LAYOUTS = {
    "usual": AB | {"set/data.yaml": YAML},
    "nested": labelled("x/a", "y/a") | spec("images/val"),
    "folders": labelled("a") | labelled("a", folder="more") | spec("[images/val, images/more]"),
    "roboflow": {
        **{f"set/valid/images/{stem}.rf.1.jpg": IMAGE for stem in "ab"},
        **{f"set/valid/labels/{stem}.rf.1.txt": CAR for stem in "ab"},
        **spec("../valid/images"),
    },
    "labels beside images": {
        **{f"set/all/{stem}.png": IMAGE for stem in "ab"},
        **{f"set/all/{stem}.txt": CAR for stem in "ab"},
        **spec("all"),
    },
    "images twice in the path": labelled("a", "b", root="set/images") | spec("images/images/val"),
    "absolute path": labelled("a", "b", root="far") | spec("images", f"path: $HERE/far\n{NAMES}"),
    "path from here": labelled("a", "b", root="far") | spec("images", f"path: far\n{NAMES}"),
    "empty keys": AB | spec("images/val", f"path:\ntest:\nkpt_shape: [0, 0]\n{NAMES}"),
    "list": labelled("a", "b", "c")
    | spec("val.txt")
    | {"set/val.txt": "\ufeff./images/val/a.png\r\n$HERE/set/images/val/b.png\r\n"},
    "list from here": AB
    | spec("lists/val.txt")
    | {"set/lists/val.txt": "set/images/val/a.png\n./../images/val/b.png"},
    "list and folder": labelled("a")
    | labelled("b", folder="more")
    | spec("[images/val, more.txt]")
    | {"set/more.txt": "./images/more/b.png"},
    "validation": AB | {"set/data.yaml": f"train: images/val\nvalidation: images/val\n{NAMES}"},
    "names by id": AB | spec("images/val", "nc: '2'\nnames: {1: bus, '0': 7}"),
    "only nc": AB | spec("images/val", "nc: 2.0"),
    "grey": AB | spec("images/val", f"channels: 1\n{NAMES}"),
    "other file name": AB | {"set/roads.yml": YAML},
    "brackets": labelled("a", "b", folder="v[1]") | spec("'images/v[1]'"),
    "linked subfolder": {
        "raw/b.png": IMAGE,
        "set/images/val/more": Path("raw"),
        "set/labels/val/more/b.txt": BUS,
        **labelled("a"),
        **spec("images/val"),
    },
    "linked split": labelled("a", "b", root="far")
    | {"set/images/val": Path("far/images/val")}
    | spec("images/val"),
    "linked files": {
        "raw/1.png": IMAGE,
        "set/images/val/b.png": Path("raw/1.png"),
        "set/labels/val/b.txt": BUS,
        **labelled("a"),
        **spec("images/val"),
    },
    "twins": labelled("a") | {"set/images/val/a.JPG": IMAGE} | spec("images/val"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_images_and_boxes_of_ultralytics(layout):
    write(LAYOUTS[layout])
    dataset = loaded_by_both()
    assert (len(dataset.frames), len(dataset.objects)) == (2, 2)
    assert dataset.objects[BOX].iloc[0].tolist() == CAR_PX
    assert dataset.account.warnings == []


SQUARE = "0 0.125 0.25 0.375 0.25 0.375 0.75 0.125 0.75"
ROWS = {
    "polygons": (f"{SQUARE}\n1 0.5 0.5 0.75 0.5 0.5 1", "", 2),
    "oriented": ("0 0.25 0.25 0.375 0.5 0.25 0.75 0.125 0.5", "", 1),
    "polygon over the edge": (f"{SQUARE}\n0 0.5 0.5 1.25 0.5 0.75 0.75", "", 2),
    "keypoints": (f"{CAR} 0.2 0.4 2 0 0 0\n{BUS}", "kpt_shape: [2, 3]", 2),
    "flat keypoints": (f"{CAR} 0.9 0.9 0.1 0.1", "kpt_shape: [2, 2]", 1),
    "repeats": (f"{CAR}\n{BUS}\n0.0 0.250 .5 0.25 5e-1", "", 2),
    "repeated polygons": (f"{SQUARE}\n{SQUARE}\n0 0.125 0.25 0.375 0.25 0.375 0.75", "", 2),
    "slightly outside": (f"{CAR}\n1 -0.01 1.01 0.25 1.005\n1 0.5 0.5 0 0", "", 3),
    "saved on Windows": (f"\ufeff{CAR}  \r\n\r\n{BUS.replace(' ', chr(9))}\r\n", "", 2),
}


@pytest.mark.parametrize("kind", ROWS)
def test_a_kind_of_row_gives_the_boxes_of_ultralytics(kind):
    rows, key, count = ROWS[kind]
    write(labelled("a", rows=rows) | spec("images/val", f"{key}\n{NAMES}"))
    dataset = loaded_by_both()
    assert len(dataset.objects) == count
    assert dataset.objects[BOX].iloc[0].tolist() == CAR_PX
    repeats = left_out(dataset.account).get(("labels", "rows", "repeated_row"), 0)
    assert repeats == len(dataset.account.warnings) == kind.startswith("repeat")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0 0.5 0.5 1.02 0.5", "line 1: 1.02 is above 1"),
        ("0 -0.02 0.5 0.5 0.5", "-0.02 is negative"),
        ("0 0.5 0.5 -0.001 0.5", "-0.001 is negative"),
        (f"{CAR}\n2 0.5 0.5 0.5 0.5", "line 2: class 2 has no name"),
        ("0.5 0.5 0.5 0.5 0.5", "class 0.5 has no name"),
        (f"{CAR} 0.9", "6 fields"),
        (f"{CAR} 0.2 0.4 2", "8 fields.*kpt_shape"),
        (f"{SQUARE}\n{CAR}", "only boxes or only polygons"),
        ("car 0.5 0.5 0.5 0.5", "line 1.*car"),
        ("0 nan 0.5 0.5 0.5", "not finite"),
    ],
)
def test_a_corrupt_label_file_costs_its_image_and_is_named(rows, cause):
    write(labelled("bad", rows=rows) | spec("images/val"))
    with pytest.raises(InputError, match=cause):
        load()
    write(labelled("a"))
    dataset = loaded_by_both()
    assert dataset.frames["frame_name"].tolist() == ["a"]
    assert left_out(dataset.account) == {
        ("frames", "rows", "corrupt_labels"): 1,
        ("labels", "rows", "corrupt_labels"): len(rows.splitlines()),
        ("labels", "files", "frame_left_out"): 1,
    }
    (warning,) = dataset.account.warnings
    assert "bad.txt" in warning


def test_corrupt_and_hidden_images_are_left_out_and_named():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 80, 3), np.uint8))
    images = {
        "empty.png": b"",
        "short.png": encoded("PNG", noise)[:2000],
        "short_too.jpg": encoded("JPEG", noise)[:1500],
        "tiny.png": encoded("PNG", picture().resize((80, 9))),
        "gif.png": encoded("GIF"),
        "padded.jpg": encoded("JPEG") + b"\0\0",
        "dangling.png": Path("nowhere.png"),
        ".checkpoints/a.png": IMAGE,
        "._a.png": b"\0",
        "clip.mp4": b"\0",
    }
    write({f"set/images/val/{name}": content for name, content in images.items()})
    write(labelled("a") | {"set/labels/val/padded.txt": ""} | spec("images/val"))
    dataset = loaded_by_both()
    assert dataset.frames["frame_name"].tolist() == ["a", "padded"]
    assert left_out(dataset.account) == {
        ("frames", "files", "not_an_image"): 2,
        ("frames", "files", "hidden"): 1,
        ("frames", "rows", "missing_image"): 1,
        ("frames", "rows", "corrupt_image"): 5,
    }
    assert dataset.unreadable_frames == 6
    assert len(dataset.account.warnings) == 3


@pytest.mark.parametrize("suffix", ["jpg", "mpo", "png", "webp", "tif", "avif", "jp2", "bmp"])
def test_an_image_is_turned_as_in_ultralytics(suffix):
    write(spec("images/val") | {f"set/labels/val/{turn}.txt": CAR for turn in range(1, 9)})
    Path("set/images/val").mkdir(parents=True)
    pages = {"save_all": True, "append_images": [picture()]} if suffix == "mpo" else {}
    for turn in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = turn
        picture().save(f"set/images/val/{turn}.{suffix}", exif=exif.tobytes(), **pages)
    frames = loaded_by_both().frames
    from ultralytics.utils.patches import imread

    for frame in frames.itertuples():
        pixels = read_rgb(frame.image_path)
        assert pixels.shape == (frame.height, frame.width, 3)
        np.testing.assert_array_equal(pixels, imread(frame.image_path)[..., ::-1])
    if suffix in ("jpg", "mpo", "png", "avif"):
        assert frames["width"].tolist() == [80] * 4 + [40] * 4


def test_images_without_labels_and_labels_without_images_are_named():
    strays = ["images/val/b.txt", "labels/val/c.TXT", "labels/val/gone.txt", "labels/val/old/a.txt"]
    write({f"set/{name}": CAR for name in strays} | {"set/labels/val/classes.txt": "car"})
    write({f"set/images/val/{stem}.png": IMAGE for stem in "bc"})
    write(labelled("a") | labelled("background", rows="") | spec("images/val"))
    account = loaded_by_both().account
    assert left_out(account) == {("labels", "files", "without_image"): 4}
    assert account.kept("labels", "files") == 2
    stray, bare = account.warnings
    assert "images/val/b.txt" in stray
    assert bare.startswith("2 of 4 images have no label file")


def test_a_cvat_export_is_read_from_any_folder(monkeypatch):
    write(labelled("a", "of_train", root="data"))
    write({"data/data.yaml": f"path: .\nval: val.txt\n{NAMES}"})
    lines = ["a.png", "a.png", "gone.png", "b"]
    write({"data/val.txt": "\n".join(f"data/images/val/{line}" for line in lines)})
    wanted = {
        ("frames", "rows", reason): 1
        for reason in ("repeated_image", "missing_image", "not_an_image")
    }
    assert left_out(load("data").account) == wanted
    Path("data").rename("export")
    monkeypatch.chdir("export")
    dataset = load(".")
    assert dataset.objects[BOX].to_numpy().tolist() == [CAR_PX]
    assert left_out(dataset.account) == wanted


def test_a_path_that_fits_two_data_sets_is_refused():
    write(labelled("a") | labelled("a", root=".", rows=BUS))
    write(spec("images/val", f"path: .\n{NAMES}"))
    with pytest.raises(InputError, match=r"may be .*set/images/val or .*Make its `path` absolute"):
        load()


def test_a_path_is_sought_in_the_datasets_folder_and_then_beside_the_file(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("config").absolute()))
    write(labelled("a") | {"set/data.yaml": f"path: roads\nvalid: images/val\n{NAMES}"})
    assert "set/images/val is read instead" in load().account.warnings[0]
    write(labelled("b", root="store/roads"))
    write({"config/Ultralytics/settings.json": json.dumps({"datasets_dir": "$HERE/store"})})
    assert load().frames["frame_name"].tolist() == ["b"]


def test_labels_beside_a_linked_folder_are_read_with_a_warning():
    write({"raw/a.png": IMAGE, "raw/loop": Path("raw"), "set/images/val": Path("raw")})
    write({"set/labels/val/a.txt": CAR} | spec("images/val"))
    dataset = load()
    assert dataset.objects[BOX].to_numpy().tolist() == [CAR_PX]
    assert "1 label files are read that Ultralytics misses" in dataset.account.warnings[0]


def test_labels_that_a_link_hides_are_named():
    write(labelled("a", root="far") | {"set/images/val": Path("far/images/val")})
    write({"set/labels/val/a.txt": BUS} | spec("images/val"))
    dataset = loaded_by_both()
    assert dataset.objects["cls_name"].tolist() == ["car"]
    assert "set/labels/val/a.txt" in dataset.account.warnings[0]


def test_an_image_of_two_splits_counts_once():
    write(AB | {"set/data.yaml": YAML})
    account = load(split="all").account
    assert left_out(account) == {("frames", "rows", "in_two_splits"): 2}
    assert account.warnings == []


@pytest.mark.parametrize(
    ("rows", "more", "doubt"),
    [
        (f"{CAR} 0.2 0.4", NAMES, "Every label has 7 fields.*kpt_shape"),
        (CAR, "names: [car, car]", "names the classes 0, 1 all car"),
        (CAR, f"channels: 10\n{NAMES}", "has 10 channels"),
    ],
)
def test_what_may_be_meant_otherwise_is_doubted(rows, more, doubt):
    write(labelled("a", "b", rows=rows) | spec("images/val", more))
    (warning,) = loaded_by_both().account.warnings
    assert re.search(doubt, warning)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (spec("images/val", f"nc: 3\n{NAMES}"), "2 names, but nc is 3"),
        (spec("images/val", "names:"), "no list of classes"),
        (spec("images/test"), "set/images/test, which does not exist"),
        (spec("val.txt") | {"set/val.txt": "x/a.png"}, "set/x/a.png does not exist"),
        ({"set/one.yaml": YAML, "set/two.yaml": YAML}, "has one.yaml, two.yaml"),
    ],
)
def test_a_data_set_that_cannot_be_read_is_refused_with_its_cause(files, message):
    write(AB | files)
    with pytest.raises(InputError, match=message):
        load()


def convert():
    source = load()
    write_yolo({"val": source}, source.taxonomy, LabelSettings(), Path("out"))
    return source


def test_images_are_copied_where_links_are_not_allowed(monkeypatch, caplog):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    write(AB | {"set/data.yaml": YAML})
    monkeypatch.setattr(os, "symlink", refuse)
    source = convert()
    assert Path("out/images/val/b.png").read_bytes() == Path("set/images/val/b.png").read_bytes()
    assert caplog.text.count("allows no links") == 1
    assert loaded_by_both("out").digest == source.digest


def test_two_frames_are_not_converted_into_one():
    write(labelled("x/a", "y/a", "x__a") | {"set/data.yaml": YAML})
    with pytest.raises(InputError, match=r"x/a and x__a .* would both be written as x__a"):
        convert()
