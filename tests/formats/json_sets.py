"""Small COCO and Scalabel files."""

import json
import tarfile
from pathlib import Path

from PIL import Image

from perfeval.api import configured
from perfeval.formats.loading import load_dataset

CATEGORIES = [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}]


def load(*words):
    return load_dataset(configured(*words))


def write_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))
    return path


def write_image(path, size=(640, 480)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path)
    return str(Path(path).absolute())


def image(number, name, **more):
    return {"id": number, "file_name": name, "width": 640, "height": 480, **more}


def box(image_id, category_id=3, bbox=(100, 200, 50, 40), **more):
    return {"image_id": image_id, "category_id": category_id, "bbox": list(bbox), **more}


def write_coco(path, images, annotations, categories=CATEGORIES, **more):
    numbered = [{"id": number} | each for number, each in enumerate(annotations, 1)]
    content = {**more, "images": images, "annotations": numbered, "categories": categories}
    return write_json(path, content)


def label(category="car", corners=(100, 200, 149, 239), **more):
    box2d = dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))
    return {"category": category, "box2d": box2d, **more}


def frame(name, *labels, **more):
    return {"name": name, "labels": list(labels), **more}


def unpack(archive):
    with tarfile.open(archive) as opened:
        opened.extractall(filter="data")


def published(real_data, name):
    return json.loads((real_data / "expected-benchmarks.json").read_text())[name]["coco"]
