"""YOLO data sets written by the tests, and result files read against them."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.formats.class_names import class_names
from perfeval.formats.prediction_source import PredictionSource
from perfeval.formats.yolo.labels import read_yolo

IMAGE = object()  # in `write`, an image of 80 x 40 px
CAR, BUS = "0 0.25 0.5 0.25 0.5", "1 0.75 0.5 0.125 0.25"
CAR_PX = [10, 10, 30, 30]
NAMES = "names: [car, bus]"
YAML = f"train: images/val\nval: images/val\n{NAMES}"


def picture():
    """No two of its turns and mirror images are alike."""
    pixels = np.zeros((40, 80, 3), np.uint8)
    pixels[:16, :24] = 255
    return Image.fromarray(pixels)


def write(files):
    """By name: IMAGE, text, bytes, or a Path to link to."""
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            picture().save(path)
        elif isinstance(content, Path):
            path.symlink_to(content.absolute())
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content.replace("$HERE", str(Path.cwd())), encoding="utf-8")


def labelled(*stems, rows=CAR, root="set", folder="val"):
    images = {f"{root}/images/{folder}/{stem}.png": IMAGE for stem in stems}
    return images | {f"{root}/labels/{folder}/{stem}.txt": rows for stem in stems}


def load(root="set", split="val"):
    dataset = read_yolo(Path(root).absolute(), AnalyzeConfig(), split)
    assert dataset.account.kept("frames", "rows") == len(dataset.frames)
    assert dataset.account.kept("labels", "rows") == len(dataset.objects)
    return dataset


def read_results(reader, path, classes=None):
    dataset = load()
    names = partial(class_names, classes, dataset.taxonomy.names)
    found = reader.read(PredictionSource(Path(path), dataset, AnalyzeConfig(), names))
    if not found.unknown_frames:
        assert found.account.kept("predictions", "rows") == len(found.rows)
    return found


def left_out(account):
    return {(entry.side, entry.unit, entry.reason): entry.count for entry in account.left_out}
