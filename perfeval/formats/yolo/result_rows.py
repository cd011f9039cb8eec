"""What the numbers in Ultralytics' text results mean.

A row is a class, a shape, the confidence if it was saved, and an id if it was tracked. Nothing
in a row says which, so the whole folder decides.
"""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from perfeval.core.account import Account
from perfeval.core.errors import InputError
from perfeval.formats.yolo.rows import BOX_VALUES, polygon_bounds

MIN_POLYGON_VALUES, CORNER_VALUES = 6, 8
CORNER_TOLERANCE = 0.01  # as a share of the image
MAX_SHARE_OF_ONE_LENGTH = 0.8  # among outlines of masks
SAVE_CONF = "Export the results again with save_conf=True"


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    class_id: float
    values: list[float]

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.line}: {problem}.")


@dataclass(frozen=True, slots=True)
class Detection:
    box: list[float]  # cx cy w h
    confidence: float
    track_id: str | None


def detections(rows: list[Row], keypoint_values: int, account: Account) -> list[Detection]:
    """One for each row."""
    for row in rows:
        if not all(map(math.isfinite, row.values)):
            row.refuse("a value is not finite. Correct or remove the row")
    lengths = Counter(len(row.values) for row in rows)
    pose_values = BOX_VALUES + keypoint_values
    if keypoint_values and all(0 <= length - pose_values <= 2 for length in lengths):
        found = [_of_box(row, pose_values) for row in rows]
        account.take_in("predictions", "columns", keypoint_values)
        why = "keypoints are not scored"
        account.leave_out("predictions", "columns", "keypoints", keypoint_values, why)
    elif 2 * sum(len(row.values) <= BOX_VALUES + 2 for row in rows) >= len(rows):
        found = [_of_box(row, BOX_VALUES) for row in rows]
    else:
        _refuse_keypoints(rows, lengths)
        found = [_of_polygon(row) for row in rows]
        account.doubts.append(
            "The predictions are polygons, and their upright bounds are scored. For the boxes"
            " that a segmentation model gives itself, export them with save_json=True."
        )
    _refuse_ids_as_confidences(rows, found)
    is_tracked = any(detection.track_id for detection in found)
    account.take_in("predictions", "columns", 2 + BOX_VALUES + is_tracked)
    return found


def _of_box(row: Row, shape_values: int) -> Detection:
    tail = row.values[shape_values:]
    if not tail or len(tail) > 2 or not all(value.is_integer() for value in tail[1:]):
        shape = "cx cy w h" if shape_values == BOX_VALUES else "cx cy w h, the keypoints"
        row.refuse(
            f"its {len(row.values) + 1} fields are not class, {shape}, confidence and perhaps a"
            f" whole track id. {SAVE_CONF}"
        )
    return _detection(row.values[:BOX_VALUES], tail)


def _of_polygon(row: Row) -> Detection:
    shape_values = (len(row.values) - 1) // 2 * 2
    tail = row.values[shape_values:]
    if shape_values < MIN_POLYGON_VALUES:
        row.refuse("a short row stands among polygons. Give one model's results, written whole")
    if not all(value.is_integer() and value > 0 for value in tail[1:]):
        row.refuse(f"the polygon has no confidence. {SAVE_CONF}")
    return _detection(polygon_bounds(row.values[:shape_values]), tail)


def _detection(box: list[float], tail: list[float]) -> Detection:
    return Detection(box, tail[0], f"{tail[1]:.0f}" if len(tail) == 2 else None)


def _refuse_keypoints(rows: list[Row], lengths: Counter[int]) -> None:
    """Outlines differ in length. Rows that do not, and are no oriented boxes, may be anything."""
    of_one_length = max(count + lengths[length + 1] for length, count in lengths.items())
    if of_one_length <= MAX_SHARE_OF_ONE_LENGTH * len(rows) or all(map(_is_oriented_box, rows)):
        return
    usual = lengths.most_common(1)[0][0]
    next(row for row in rows if len(row.values) == usual).refuse(
        f"its {usual + 1} fields may be a polygon, or a box with keypoints. For a pose model, give"
        " prediction_classes a data.yaml with its kpt_shape. Else export with save_json=True"
    )


def _is_oriented_box(row: Row) -> bool:
    if not 0 <= len(row.values) - CORNER_VALUES <= 2:
        return False
    first, second, third, fourth = np.reshape(row.values[:CORNER_VALUES], (-1, 2))
    return bool(np.abs(first + third - second - fourth).max() <= CORNER_TOLERANCE)


def _refuse_ids_as_confidences(rows: list[Row], found: list[Detection]) -> None:
    """`yolo track` without save_conf puts the id where the confidence would be."""
    values = [detection.confidence for detection in found]
    if any(detection.track_id for detection in found) or max(values, default=0) <= 1:
        return
    if not all(value.is_integer() for value in values):
        return
    # An id stands once in a frame, but a score in percent may stand there twice.
    if len({(row.path, value) for row, value in zip(rows, values, strict=True)}) == len(rows):
        rows[values.index(max(values))].refuse(
            f"the last field is {max(values):.0f}, and a whole number in every row, so it is a"
            f" track id and no confidence. {SAVE_CONF}, or give scores from 0 to 1"
        )
