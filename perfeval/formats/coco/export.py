"""Labels as COCO's JSON, with some of them marked."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.core.geometry import Mask
from perfeval.core.tables import BOX_2D, floats, positions
from perfeval.formats.coco.frames import UNDERSTOOD


def image_root(frames: pd.DataFrame) -> str | None:
    """The folder that holds all of their images."""
    folders = {os.path.dirname(path) for path in frames["image_path"].dropna().tolist()}
    return os.path.commonpath(list(map(os.path.abspath, folders))) if folders else None


def marked_labels(
    frames: pd.DataFrame,
    labels: pd.DataFrame,
    chosen: Mask,
    names: list[str],
    root: str | None,
    crowds: Mask,
) -> dict[str, Any]:
    """Ids count from 1, and `names` are the categories.

    Other tools ignore only crowds, so every ignored region is one. Those that are not among the
    `crowds` have no class, and say so with `ignored_region`.
    """
    images = [
        {
            "id": number,
            "file_name": _file_name(frame, root),
            "width": round(frame["width"]),
            "height": round(frame["height"]),
            # Without its scenes, a data set's intervals would be too narrow.
            **{name: frame[name] for name in UNDERSTOOD if pd.notna(frame.get(name))},
        }
        for number, frame in enumerate(frames.to_dict("records"), 1)
    ]
    boxes = floats(labels, BOX_2D)
    boxes[:, 2:] -= boxes[:, :2]
    rows = pd.DataFrame(
        {
            "image_id": positions(labels["frame_name"], frames["frame_name"]) + 1,
            "category_id": positions(labels["cls_name"], names) + 1,
            "bbox": boxes.round(4).tolist(),
            "area": (boxes[:, 2] * boxes[:, 3]).round(4),
            "iscrowd": labels["ignored_region"].to_numpy(int),
        }
    )
    is_classless = labels["ignored_region"].to_numpy(bool) & ~crowds
    columns = zip(
        rows.to_dict("records"), chosen.tolist(), is_classless, labels["track_id"], strict=True
    )
    annotations = [
        {
            "id": number,
            **row,
            "segmentation": [],
            "attributes": {"chosen": is_chosen},
            **({"ignored_region": True} if has_no_class else {}),
            **({"track_id": track_id} if pd.notna(track_id) else {}),
        }
        for number, (row, is_chosen, has_no_class, track_id) in enumerate(columns, 1)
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
