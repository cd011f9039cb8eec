"""A folder of Ultralytics' text results, a file for each frame."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry.windows import from_center_size
from perfeval.core.tables import BOX_2D, columns_of
from perfeval.formats.class_names import YamlNames, names_of_ids
from perfeval.formats.inverted_boxes import without_inverted_boxes
from perfeval.formats.prediction_source import (
    Found,
    PredictionSource,
    first_fields,
    leave_out_files_elsewhere,
    result_files,
)
from perfeval.formats.yolo.result_rows import Row, detections
from perfeval.formats.yolo.rows import BOX_VALUES, into_pixels
from perfeval.io.textfiles import numbered_lines, parse_numbers, refuse_first

MAX_SHARE = 2  # of the image's side; anything larger is pixels


def recognises(path: Path) -> bool:
    return bool(first_fields(path))


def read(source: PredictionSource) -> Found:
    account = Account()
    names = names_of_ids(source)
    frame_names = _frame_names(_files(source.path, account), source.dataset.frames)
    rows = []
    for path in frame_names:
        for number, line in numbered_lines(path):
            class_id, *values = parse_numbers(line.split(), path, number)
            rows.append(Row(path, number, class_id, values))
    account.take_in("predictions", "rows", len(rows))
    keypoint_values = names.keypoint_values if isinstance(names, YamlNames) else 0
    found = detections(rows, keypoint_values, account)
    for row in rows:
        if not row.class_id.is_integer() or int(row.class_id) not in names.by_id:
            row.refuse(f"class {row.class_id:g} has no name. Add it to prediction_classes")

    index = pd.Index([f"{row.path.name}:{row.line}" for row in rows], name="line")
    identities = [
        (frame_names[row.path], names.by_id[int(row.class_id)], detection.track_id)
        for row, detection in zip(rows, found, strict=True)
    ]
    shares = np.reshape([detection.box for detection in found], (-1, BOX_VALUES))
    in_pixels = pd.Series((shares > MAX_SHARE).any(axis=1), index)
    refuse_first(in_pixels, source.path, "YOLO boxes are shares of the image. Divide by its size")
    table = pd.DataFrame(identities, index, ["frame_name", "cls_name", "track_id"], "str").assign(
        confidence=np.array([detection.confidence for detection in found]),
        **columns_of(BOX_2D, from_center_size(shares)),
    )
    table = without_inverted_boxes(table, account, source.path, "class cx cy w h confidence")
    known = Found(table, account=account).of_known_frames(source.dataset)
    return replace(known, rows=into_pixels(known.rows, source.dataset.frames))


def _files(folder: Path, account: Account) -> list[Path]:
    files = result_files(folder)
    account.take_in("predictions", "files", len(files))
    leave_out_files_elsewhere(folder, set(files), account)
    return files


def _frame_names(files: list[Path], frames: pd.DataFrame) -> dict[Path, str]:
    """By file. A stem that fits no frame is handed on as it is."""
    known = set(frames["frame_name"])
    spellings = {} if all(path.stem in known for path in files) else _spellings(frames)
    paths: dict[str, Path] = {}
    for path in files:
        fitting = {path.stem: True} if path.stem in known else spellings.get(path.stem, {})
        if len(fitting) > 1 or not all(fitting.values()):
            example = next(iter(fitting)).replace("/", "__")
            raise InputError(
                f"{path} does not tell its frame from others of that name: it fits"
                f" {listing(fitting, 4)}. Name each file after its whole frame, as {example}.txt."
            )
        name = next(iter(fitting), path.stem)
        if paths.setdefault(name, path) != path:
            raise InputError(f"{paths[name]} and {path} are both of the frame {name}. Remove one.")
    return {path: name for name, path in paths.items()}


def _spellings(frames: pd.DataFrame) -> dict[str, dict[str, bool]]:
    """For a file's stem, the frames that it fits, and whether it has all folders of their names."""
    spellings: dict[str, dict[str, bool]] = defaultdict(dict)
    for name, image in zip(frames["frame_name"], frames["image_path"], strict=True):
        # `yolo val` writes images/a/1.jpg as a_1.txt, and `convert` the frame a/1 as a__1.
        parts = Path(image).with_suffix("").parts if isinstance(image, str) else ()
        for depth in range(1, len(parts)):
            spellings["_".join(parts[-depth:])][name] = depth > name.count("/")
        spellings[name.replace("/", "__")][name] = True
    return spellings
