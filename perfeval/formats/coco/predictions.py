"""COCO results JSON."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.errors import InputError, listing
from perfeval.core.tables import BOX_2D, columns_of
from perfeval.formats.prediction_source import ClassNames, Found, PredictionSource
from perfeval.io.textfiles import decode_json, read_text


class CocoResult(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str | None = None  # only Ultralytics writes it


def recognises(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".json"


def read(source: PredictionSource) -> Found:
    path = source.path
    results = decode_json(read_text(path), list[CocoResult], path)
    names = source.class_names()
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
        result.file_name or names.image_names.get(result.image_id, str(result.image_id))
        for result in results
    ]
    rows = pd.DataFrame(
        {
            "frame_name": pd.array(frames, "str"),
            "cls_name": ids.map(names.by_id).astype("str"),
            "confidence": np.array([result.score for result in results]),
            **columns_of(BOX_2D, boxes),
        }
    )
    return Found(rows.rename_axis("entry"))


def _first_id(used: set[int], names: ClassNames, by_ultralytics: bool, path: Path) -> int:
    fitting = [
        first for first in (0, 1) if {number - first for number in used} <= names.by_id.keys()
    ]
    if len(fitting) == 1:
        return fitting[0]
    if fitting and by_ultralytics:
        return 1
    raise InputError(
        f"{path} has the category ids {listing(sorted(used))}, and the {len(names.by_id)} class"
        " names do not tell how they are counted. Give prediction_classes a YAML map from id to"
        " name, or the COCO annotation file."
    )
