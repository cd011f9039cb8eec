"""Labels as COCO's JSON, with some of them marked."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.core.geometry import Mask
from perfeval.core.tables import BOX_2D, floats, positions


def image_root(frames: pd.DataFrame) -> str | None:
    """The folder that holds all of their images."""
    folders = {os.path.dirname(path) for path in frames["image_path"].dropna().tolist()}
    return os.path.commonpath(list(map(os.path.abspath, folders))) if folders else None


def marked_labels(
    frames: pd.DataFrame, labels: pd.DataFrame, chosen: Mask, names: list[str], root: str | None
) -> dict[str, Any]:
    """Ids count from 1, and `names` are the categories. An ignored region is a crowd."""
    images = [
        {
            "id": number,
            "file_name": _file_name(frame, root),
            "width": round(frame["width"]),
            "height": round(frame["height"]),
        }
        for number, frame in enumerate(frames.to_dict("records"), 1)
    ]
    boxes = floats(labels, BOX_2D)
    boxes[:, 2:] -= boxes[:, :2]
    columns = zip(
        (positions(labels["frame_name"], frames["frame_name"]) + 1).tolist(),
        (positions(labels["cls_name"], names) + 1).tolist(),
        boxes.round(4).tolist(),
        labels["ignored_region"].tolist(),
        chosen.tolist(),
        strict=True,
    )
    annotations = [
        {
            "id": number,
            "image_id": image_id,
            "category_id": category_id,
            "bbox": box,
            "area": round(box[2] * box[3], 4),
            "segmentation": [],
            "iscrowd": int(is_region),
            "attributes": {"chosen": is_chosen},
        }
        for number, (image_id, category_id, box, is_region, is_chosen) in enumerate(columns, 1)
    ]
    return {
        "info": {"image_root": root},
        "licenses": [],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "images": images,
        "annotations": annotations,
    }


def _file_name(frame: dict[Any, Any], root: str | None) -> str:
    if root is None or pd.isna(frame["image_path"]):
        return str(frame["frame_name"])
    return Path(os.path.relpath(frame["image_path"], root)).as_posix()
