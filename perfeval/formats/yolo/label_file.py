"""One label file, under the rules by which Ultralytics loads it for detection."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from perfeval.core.errors import InputError
from perfeval.formats.data_yaml import DataYaml
from perfeval.formats.yolo.rows import BOX_VALUES, polygon_bounds
from perfeval.io.textfiles import numbered_lines, parse_numbers

TOLERANCE = 0.01  # how far a share of the image may lie outside 0 to 1


@dataclass(frozen=True)
class Label:
    line: int
    cls_name: str
    box: list[float]  # cx cy w h
    polygon_points: int  # none for a box


@dataclass
class LabelFile:
    row_count: int = 0
    labels: list[Label] = field(default_factory=list)
    repeated_lines: list[int] = field(default_factory=list)
    flaw: str = ""  # for which Ultralytics drops the image as corrupt


def read_label_file(path: Path, spec: DataYaml) -> LabelFile:
    file = LabelFile()
    try:
        lines = numbered_lines(path)
        file.row_count = len(lines)
        rows = {number: parse_numbers(line.split(), path, number) for number, line in lines}
        for row in rows.values():
            if len(row) == 1 + BOX_VALUES + spec.keypoint_values:
                del row[1 + BOX_VALUES :]
        has_polygons = any(len(row) > 2 + BOX_VALUES for row in rows.values())
        seen = set()
        for number, row in rows.items():
            if problem := _problem(row, has_polygons, spec):
                raise InputError(f"{path}, line {number}: {problem}.")
            # Ultralytics compares rows in single precision.
            key = tuple(np.array(row, np.float32).tolist())
            if key in seen:
                file.repeated_lines.append(number)
            else:
                seen.add(key)
                box = polygon_bounds(row[1:]) if has_polygons else row[1:]
                points = len(row) // 2 if has_polygons else 0
                file.labels.append(Label(number, spec.class_names[int(row[0])], box, points))
    except InputError as error:
        return LabelFile(file.row_count, flaw=str(error))
    return file


def _problem(row: list[float], has_polygons: bool, spec: DataYaml) -> str | None:
    class_id, *values = row
    if not all(map(math.isfinite, row)):
        return "a value is not finite. Correct it"
    if has_polygons and len(values) == BOX_VALUES:
        return "a box stands among longer rows. Give only boxes or only polygons in one file"
    is_polygon = has_polygons and len(values) > 0 and len(values) % 2 == 0
    if len(values) != BOX_VALUES and not is_polygon:
        return (
            f"{len(row)} fields. Write class cx cy w h, or a polygon; for keypoints, give"
            f" {spec.file.name} their kpt_shape"
        )
    if not class_id.is_integer() or int(class_id) not in spec.class_names:
        return f"class {class_id:g} has no name. Add it to {spec.file.name}"
    box = polygon_bounds(values) if is_polygon else values
    if max(box) > 1 + TOLERANCE:
        return f"{max(box):g} is above 1, but YOLO boxes are shares of the image. Divide or clip it"
    if min(box) < -TOLERANCE or min(box[2:]) < 0:
        return f"{min(box):g} is negative. Clip the box to the image"
    return None
