"""Any Ultralytics detection data set. One that `convert` wrote keeps its 3D labels."""

import logging
import os
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError
from perfeval.core.geometry.windows import from_center_size
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import SourceSettings
from perfeval.core.tables import BOX_2D, IMAGE_SIZE, columns_of, floats, positions
from perfeval.formats.taxonomies import taxonomy_of_names
from perfeval.formats.yolo.export import MANIFEST, read_converted
from perfeval.io.images import is_image, read_size
from perfeval.io.textfiles import numbered_lines, parse_numbers, read_yaml, refuse_first

log = logging.getLogger(__name__)


class DataYaml(msgspec.Struct):
    names: list[str] | dict[int, str]
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    test: str | list[str] = ""

    @property
    def class_names(self) -> dict[int, str]:
        return self.names if isinstance(self.names, dict) else dict(enumerate(self.names))


def read_yolo(root: Path, config: SourceSettings, split: str) -> Dataset:
    yaml_path = root if root.is_file() else root / "data.yaml"
    if not yaml_path.is_file():
        raise InputError(f"data.root: {root} has no data.yaml. Name the data set's YAML file.")
    if (yaml_path.parent / MANIFEST).is_file():
        if converted := read_converted(yaml_path, split):
            return converted
        log.warning("%s changed after `convert` wrote it, so only its 2D labels are used.", root)

    spec = read_yaml(yaml_path, DataYaml)
    images = _split_images(spec, yaml_path, split)
    stems = Counter(image.stem for image in images)
    common = os.path.commonpath([image.parent for image in images])
    frames, label_files = [], {}
    for image in images:
        if size := read_size(image):
            relative = image.relative_to(common).with_suffix("").as_posix()
            name = image.stem if stems[image.stem] == 1 else relative
            if name in label_files:
                raise InputError(f"{image} has a twin with another extension. Remove one.")
            # train/0001.jpg and val/0001.jpg are different scenes.
            scene = "/".join([*image.parts[-3:-1], image.stem])
            frames.append((name, str(image), *size, scene))
            label_files[name] = _label_file(image)
    table = pd.DataFrame(frames, columns=["frame_name", "image_path", *IMAGE_SIZE, "scene"])
    present = {name: path for name, path in label_files.items() if path.is_file()}
    objects = into_pixels(read_yolo_rows(present, spec.class_names, scored=False), table)
    refuse_bad_boxes(objects, table, str(yaml_path))
    return Dataset(
        family="yolo",
        source=str(yaml_path),
        split=split,
        frames=table,
        objects=objects,
        taxonomy=taxonomy_of_names([name for _, name in sorted(spec.class_names.items())]),
        unreadable_frames=len(images) - len(frames),
    )


def _split_images(spec: DataYaml, yaml_path: Path, split: str) -> list[Path]:
    entries: list[str] = []
    for name in ("train", "val", "test") if split == "all" else (split,):
        given = getattr(spec, name)
        entries += given if isinstance(given, list) else [given]
    bases = [yaml_path.parent / spec.path, Path(spec.path), yaml_path.parent]
    images: list[Path] = []
    for entry in (entry for entry in entries if entry not in ("", "null", "~")):
        # Roboflow writes ../valid/images for a folder that lies beside data.yaml.
        places = [base / entry for base in bases] + [yaml_path.parent / entry.removeprefix("../")]
        place = next((place for place in places if place.exists()), None)
        if place is None:
            raise InputError(f"{yaml_path} names {places[0]}, which does not exist. Correct it.")
        if place.is_dir():
            images += place.rglob("*")
        else:
            images += [place.parent / line for _, line in numbered_lines(place)]
    if not (found := sorted({Path(os.path.abspath(path)) for path in images if is_image(path)})):
        raise EmptySplitError(f"split={split} has no images in {yaml_path}. Choose another split.")
    return found


def _label_file(image: Path) -> Path:
    parts = image.as_posix().rsplit("/images/", 1)
    return Path("/labels/".join(parts)).with_suffix(".txt")


def read_yolo_rows(files: dict[str, Path], names: dict[int, str], *, scored: bool) -> pd.DataFrame:
    """Lines of `class cx cy w h`, or a polygon in a label, with boxes as shares of the image."""
    if scored:  # `yolo track` adds an id after the confidence
        counts, wanted = [5, 6], "class cx cy w h confidence (use save_conf=True)"
    else:
        counts, wanted = [4], "class cx cy w h"
    places, identities, numbers = [], [], []
    for frame_name, path in files.items():
        for number, line in numbered_lines(path):
            class_id, *values = parse_numbers(line.split(), path, number)
            if not scored and len(values) >= 6 and len(values) % 2 == 0:
                polygon = np.reshape(values, (-1, 2))
                low, high = polygon.min(axis=0), polygon.max(axis=0)
                values = [*(low + high) / 2, *(high - low)]
            if len(values) not in counts:
                raise InputError(
                    f"{path}, line {number}: {len(values) + 1} fields. Write {wanted}."
                )
            if not class_id.is_integer() or int(class_id) not in names:
                raise InputError(f"{path}, line {number}: class {class_id:g} has no name. Add it.")
            places.append(f"{path.name}:{number}")
            track_id = f"{values[5]:.0f}" if len(values) == 6 else None
            identities.append((frame_name, names[int(class_id)], track_id))
            numbers.append(values[: counts[0]])
    index = pd.Index(places, name="line")
    rows = pd.DataFrame(identities, index, ["frame_name", "cls_name", "track_id"], "str")
    array = np.reshape(numbers, (-1, counts[0]))
    if files:
        in_pixels = pd.Series((array[:, :4] > 2).any(axis=1), index)
        folder = next(iter(files.values())).parent
        refuse_first(in_pixels, folder, "YOLO boxes are shares of the image. Divide by its size")
    rows = rows.assign(**columns_of(BOX_2D, from_center_size(array[:, :4])))
    return rows.assign(confidence=array[:, 4]) if scored else rows


def into_pixels(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    size = floats(frames, IMAGE_SIZE)[positions(rows["frame_name"], frames["frame_name"])]
    return rows.assign(**columns_of(BOX_2D, floats(rows, BOX_2D) * np.tile(size, 2)))
