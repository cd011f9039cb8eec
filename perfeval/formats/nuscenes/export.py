"""Writes boxes in the world as a submission to nuScenes' detection or tracking challenge."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.tables import CENTER, floats
from perfeval.core.world_boxes import ROTATION, VELOCITY
from perfeval.io.paths import written_atomically

# What a camera model uses. Only its author knows of more, such as external data.
META = {"use_camera": True} | dict.fromkeys(
    ["use_lidar", "use_radar", "use_map", "use_external"], False
)


def write_submission(
    path: Path, boxes: pd.DataFrame, sample_tokens: Sequence[str], *, tracking: bool = False
) -> None:
    """`boxes` are WORLD_BOXES with the official class names. A sample without any is listed too.

    Their order is kept, as it decides between equal scores.
    """
    if tracking and (untracked := int(boxes["track_id"].isna().sum())):
        raise InputError(
            f"A tracking submission needs a track_id for each box, and {untracked:,} have none."
            " Export from `perfeval track`."
        )
    rows_of_sample = boxes.groupby("sample_token", sort=False).indices
    tokens = dict.fromkeys([*boxes["sample_token"].unique(), *sample_tokens])
    columns = {
        "translation": floats(boxes, CENTER),
        "size": floats(boxes, ["width", "length", "height"]),
        "rotation": floats(boxes, ROTATION),
        "velocity": floats(boxes, VELOCITY),
        **_task_columns(boxes, tracking),
    }
    if (is_empty := boxes["num_points"].eq(0)).any():  # the devkit leaves such boxes out
        columns["num_pts"] = is_empty.to_numpy(int) - 1
    with written_atomically(path) as scratch, scratch.open("w", encoding="utf-8") as stream:
        stream.write(f'{{"meta": {json.dumps(META)}, "results": {{')
        for number, token in enumerate(tokens):
            values = (column[rows_of_sample.get(token, [])].tolist() for column in columns.values())
            sample = [
                {"sample_token": token, **dict(zip(columns, box, strict=True))}
                for box in zip(*values, strict=True)
            ]
            # Python's json writes an unknown velocity as NaN. The devkit fails on a null.
            stream.write(f"{',' if number else ''}\n{json.dumps(token)}: {json.dumps(sample)}")
        stream.write("\n}}\n")


def _task_columns(boxes: pd.DataFrame, tracking: bool) -> dict[str, Any]:
    names, scores = boxes["cls_name"].to_numpy(), floats(boxes, "confidence")
    if tracking:
        ids = boxes["track_id"].to_numpy()
        return {"tracking_id": ids, "tracking_name": names, "tracking_score": scores}
    attributes = boxes["attribute"].fillna("").to_numpy()
    return {"detection_name": names, "detection_score": scores, "attribute_name": attributes}
