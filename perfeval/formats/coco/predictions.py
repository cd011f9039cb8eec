"""COCO results JSON."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats
from perfeval.core.tables import BOX_2D, columns_of
from perfeval.formats.class_names import names_of_coco_ids
from perfeval.formats.coco.annotations import LAYOUT, corners
from perfeval.formats.coco.image_ids import doubt_early_end, names_of_image_ids, refuse_shared_names
from perfeval.formats.inverted_boxes import without_inverted_boxes
from perfeval.formats.json_columns import typed
from perfeval.formats.prediction_source import ClassNames, Found, PredictionSource
from perfeval.io.textfiles import decode_json, read_text

# What detectors' tools write beside a box, and which cannot change its score.
OTHER_KEYS = {"area", "category_name", "id", "iscrowd", "keypoints", "rbox", "segmentation"}
# COCO numbers its 80 classes from 1 to 90, and this is the first id that it skips.
COCO_CLASS_COUNT, FIRST_SKIPPED_COCO_ID = 80, 12
SKIPPED_COCO_IDS = {FIRST_SKIPPED_COCO_ID, 26, 29, 30, 45, 66, 68, 69, 71, 83}


class CocoResult(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    score: float
    bbox: tuple[float, float, float, float] | None = None
    poly: tuple[float, float, float, float, float, float, float, float] | None = None  # of an OBB
    file_name: str | None = None  # only Ultralytics writes it
    track_id: int | str | None = None


def recognises(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".json"


def read(source: PredictionSource) -> Found:
    path, account = source.path, Account()
    text = read_text(path)
    results = decode_json(text, list[CocoResult], path)
    account.take_in("predictions", "files", 1)
    account.take_in("predictions", "rows", len(results))
    _count_keys(text, path, account)

    names = names_of_coco_ids(source)
    rows = pd.DataFrame(
        {
            "frame_name": pd.array(_frame_names(results, names, source, account), "str"),
            "cls_name": pd.array(_class_names(results, names, path, account), "str"),
            "confidence": np.array([result.score for result in results]),
            **columns_of(BOX_2D, _boxes(results, path, account)),
            "track_id": typed([result.track_id for result in results]).astype("str"),
        }
    )
    rows = without_inverted_boxes(rows.rename_axis("entry"), account, path, LAYOUT)
    return Found(rows, account=account)


def _count_keys(text: str, path: Path, account: Account) -> None:
    keys = set().union(*decode_json(text, list[dict[str, msgspec.Raw]], path))
    account.take_in("predictions", "columns", len(keys))
    others, why = sorted(keys & OTHER_KEYS), "only boxes are scored"
    account.leave_out("predictions", "columns", "not_scored", len(others), why, others)
    unknown = sorted(keys - OTHER_KEYS - set(CocoResult.__struct_fields__))
    why = "COCO results have no such key"
    cure = "To score 3D boxes, give the predictions as a table."
    account.leave_out("predictions", "columns", "unknown_column", len(unknown), why, unknown, cure)


def _boxes(results: list[CocoResult], path: Path, account: Account) -> Floats:
    """(N, 4) corners."""
    given = []
    for entry, result in enumerate(results):
        if result.bbox:
            given.append(result.bbox)
        elif result.poly:
            xs, ys = result.poly[::2], result.poly[1::2]
            given.append((min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)))
        else:
            raise InputError(f"{path}, entry {entry} has no box. Give {LAYOUT}.")
    return corners(np.array(given).reshape(-1, 4), path, account)


def _frame_names(
    results: list[CocoResult], names: ClassNames, source: PredictionSource, account: Account
) -> list[str]:
    frames, path = source.dataset.known_frames.tolist(), source.path
    file_names = dict.fromkeys(result.file_name for result in results if result.file_name)
    refuse_shared_names(file_names, frames, path)
    ids = dict.fromkeys(str(result.image_id) for result in results if not result.file_name)
    by_id = names_of_image_ids(ids, names.image_names, frames, path, account)
    doubt_early_end(ids, source.dataset, path, account)
    return [result.file_name or by_id[str(result.image_id)] for result in results]


def _class_names(
    results: list[CocoResult], names: ClassNames, path: Path, account: Account
) -> list[str]:
    used = {result.category_id for result in results}
    by_ultralytics = bool(results) and results[0].file_name is not None
    first = _first_id(used, names, by_ultralytics, path) if names.ids_are_positions and used else 0
    if unnamed := {number - first for number in used} - names.by_id.keys():
        raise InputError(
            f"{path}: category_id {listing(sorted(unnamed))} has no name. Add it to"
            f" prediction_classes. The named ids are {listing(names.by_id)}: if the model counts"
            " its classes otherwise, give prediction_classes its data.yaml or a map of all its ids."
        )
    if by_ultralytics and not names.ids_are_positions:
        _doubt_places(used, names, path, account)
    return [names.by_id[result.category_id - first] for result in results]


def _doubt_places(used: set[int], names: ClassNames, path: Path, account: Account) -> None:
    """Ultralytics numbers a model's classes from 1, whatever ids their labels had."""
    by_place = dict(enumerate(sorted(names.by_id), 1))
    if used <= by_place.keys() and (moved := [key for key in used if by_place[key] != key]):
        ids = "count from 0" if 0 in names.by_id else "skip numbers"
        account.doubts.append(
            f"{path} looks like Ultralytics', whose category ids count from 1, but the classes'"
            f" ids {ids}, so id {min(moved)} is read as {names.by_id[min(moved)]}. If that is"
            " wrong, give prediction_classes the model's data.yaml."
        )


def _first_id(used: set[int], names: ClassNames, by_ultralytics: bool, path: Path) -> int:
    fitting = [
        first for first in (0, 1) if {number - first for number in used} <= names.by_id.keys()
    ]
    may_skip_ids = (
        len(names.by_id) == COCO_CLASS_COUNT
        and names.by_id[0] == "person"
        and max(used) > FIRST_SKIPPED_COCO_ID
        and not used & {0, *SKIPPED_COCO_IDS}
    )
    if not may_skip_ids and (len(fitting) == 1 or (fitting and by_ultralytics)):
        return fitting[-1]
    raise InputError(
        f"{path} has the category ids {listing(sorted(used))}, and the {len(names.by_id)} class"
        " names do not tell how they are counted. Give prediction_classes a YAML map from id to"
        " name, or the COCO annotation file."
    )
