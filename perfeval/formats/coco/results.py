"""COCO results JSON, and the names of the class ids in it and in YOLO text."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import BOX_2D, columns_of
from perfeval.formats.yolo.labels import DataYaml
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import decode_json, numbered_lines, read_text, read_yaml


class CocoResult(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str | None = None  # only Ultralytics writes it


class _Entry(msgspec.Struct):
    id: int | str
    name: str = ""
    file_name: str = ""


class _Annotations(msgspec.Struct):
    categories: list[_Entry]
    images: list[_Entry] = []


@dataclass(frozen=True)
class ClassNames:
    by_id: dict[int, str]
    ids_are_positions: bool  # in a list of names, which COCO JSON may count from 0 or from 1
    image_names: dict[int | str, str] = field(default_factory=dict)


def class_names(dataset: Dataset, config: AnalyzeConfig) -> ClassNames:
    if config.prediction_classes is None:
        if config.data.name != "yolo":
            raise InputError(
                "These predictions have class ids. Add prediction_classes=FILE: the model's"
                " data.yaml, a COCO annotation file, or a YAML map from id to name."
            )
        return ClassNames(dict(enumerate(dataset.taxonomy.names)), True)
    path = existing_path(config.prediction_classes, "prediction_classes")
    if path.suffix.lower() == ".txt":
        return ClassNames(dict(enumerate(line for _, line in numbered_lines(path))), True)
    if path.suffix.lower() == ".json":
        keys = decode_json(read_text(path), dict[str, msgspec.Raw], path)
        if "categories" in keys:
            file = decode_json(read_text(path), _Annotations, path)
            images = {image.id: image.file_name for image in file.images}
            return ClassNames({int(own.id): own.name for own in file.categories}, False, images)
    if "names" in read_yaml(path, dict[str, object]):
        return ClassNames(read_yaml(path, DataYaml).class_names, True)
    return ClassNames(read_yaml(path, dict[int, str]), False)


def coco_rows(
    results: list[CocoResult], path: Path, dataset: Dataset, config: AnalyzeConfig
) -> pd.DataFrame:
    names = class_names(dataset, config)
    ids: pd.Series = pd.Series([result.category_id for result in results], dtype=object)
    if names.ids_are_positions and results:
        ids -= _first_id(set(ids), names, results[0].file_name is not None, path)
    if unnamed := set(ids) - names.by_id.keys():
        raise InputError(
            f"{path}: category_id {listing(sorted(unnamed))} has no name. Add it to"
            " prediction_classes."
        )
    boxes = np.array([result.bbox for result in results]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    frames = [
        own.file_name or names.image_names.get(own.image_id, str(own.image_id)) for own in results
    ]
    return pd.DataFrame(
        {
            "frame_name": pd.array(frames, "str"),
            "cls_name": ids.map(names.by_id).astype("str"),
            "confidence": np.array([result.score for result in results]),
            **columns_of(BOX_2D, boxes),
        }
    ).rename_axis("entry")


def _first_id(used: set[int], names: ClassNames, by_ultralytics: bool, path: Path) -> int:
    fitting = [first for first in (0, 1) if {own - first for own in used} <= names.by_id.keys()]
    if len(fitting) == 1:
        return fitting[0]
    if fitting and by_ultralytics:
        return 1
    raise InputError(
        f"{path} has the category ids {listing(sorted(used))}, and the {len(names.by_id)} class"
        " names do not tell how they are counted. Give prediction_classes a YAML map from id to"
        " name, or the COCO annotation file."
    )
