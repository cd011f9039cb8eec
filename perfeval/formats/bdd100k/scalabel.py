"""Scalabel JSON, as tables of frames and boxes."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.errors import InputError
from perfeval.core.sanity import MAX_NORMALISED
from perfeval.core.tables import BOX_2D, columns_of
from perfeval.formats.json_columns import Fields, columns_of_fields, flags_of
from perfeval.formats.registry import SCALABEL_BOXES
from perfeval.io.textfiles import decode_json, opening_bytes, read_text

NAME = re.compile(rb'"name"\s*:')
CONTENT = re.compile(rb'"(?:box2d|poly2d|videoName|timeofday)"\s*:|"labels"\s*:\s*(?:\[|null)')
FLAT_RESULT = re.compile(rb'\[\s*\{(?=[^{}]*"category"\s*:)(?=[^{}]*"(?:bbox|box2d)"\s*:\s*\[)')
NOT_OBJECTS = ("lane", "drivable area", "area/")  # BDD100K's other tasks, in the files of 2018
OLD_SPELLINGS = {"Crowd": "crowd", "Occluded": "occluded", "Truncated": "truncated"}


class _Box(msgspec.Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Label(msgspec.Struct, gc=False):
    id: int | str | None = None
    category: str | None = None
    score: float | None = None
    attributes: Fields | None = None
    box2d: _Box | None = None


class _Size(msgspec.Struct, gc=False):
    width: float
    height: float


class _Frame(msgspec.Struct, gc=False):
    name: str | int
    videoName: str | None = None
    video_name: str | None = None  # the first tracking labels have this, and `index`
    frameIndex: int | None = None
    index: int | None = None
    timestamp: float | None = None
    size: _Size | None = None
    attributes: Fields | None = None
    labels: list[_Label] | None = None


class _Config(msgspec.Struct):
    size: _Size | None = msgspec.field(default=None, name="imageSize")


class _Project(msgspec.Struct):
    frames: list[_Frame]
    config: _Config | None = None


class _Moment(msgspec.Struct):
    objects: list[_Label]


class _SingleImage(msgspec.Struct):
    """BDD100K also comes as a file for each image."""

    name: str
    frames: tuple[_Moment]
    attributes: Fields | None = None


class _Result(msgspec.Struct, gc=False):
    """The benchmark first took a flat list of boxes. Its `bbox` has corners too, unlike COCO's."""

    name: str
    category: str
    score: float | None = None
    box2d: tuple[float, float, float, float] | None = None
    bbox: tuple[float, float, float, float] | None = None


class _Keys(msgspec.Struct):
    frames: list[dict[str, msgspec.Raw]]


@dataclass(frozen=True)
class Scalabel:
    frames: pd.DataFrame  # name, video, frame_index, timestamp_ms, width, height
    frame_attributes: pd.DataFrame
    boxes: pd.DataFrame  # frame_row, cls_name, the corners, id, confidence, is_crowd
    box_attributes: pd.DataFrame


def is_scalabel(path: Path) -> bool:
    opening = opening_bytes(path) if path.suffix.lower() == ".json" else b""
    has_frames = opening.startswith(b"[") or b'"frames"' in opening
    is_other = b'"image_id"' in opening
    has_content = CONTENT.search(opening) or FLAT_RESULT.match(opening)
    return has_frames and not is_other and bool(NAME.search(opening) and has_content)


def is_flat(path: Path) -> bool:
    return bool(FLAT_RESULT.match(opening_bytes(path)))


def read_scalabel(paths: list[Path], side: Side, account: Account) -> Scalabel:
    frame_keys: set[str] = set()
    label_keys: set[str] = set()
    frames = [frame for path in paths for frame in _frames(path, frame_keys, label_keys)]
    labels, frame_rows, places = _with_boxes(frames, side, account)

    given = [msgspec.structs.astuple(label.box2d) for label in labels if label.box2d]
    corners = np.array(given, np.float64)
    if len(corners) and np.abs(corners).max() <= MAX_NORMALISED:  # the added pixel would hide that
        raise InputError(
            f"box_sanity: {paths[0]}: every box lies within the first pixels, so its unit is"
            f" wrong. Give {SCALABEL_BOXES}."
        )
    # The last pixel belongs to the box: one from 10 to 19 is ten pixels wide.
    corners = corners.reshape(-1, 4) + np.array([0, 0, 1, 1])
    attributes = [label.attributes or {} for label in labels]
    if OLD_SPELLINGS.keys() & set().union(*attributes):
        attributes = [{OLD_SPELLINGS.get(k, k): v for k, v in each.items()} for each in attributes]
    box_attributes = columns_of_fields(attributes)
    is_crowd = (flags_of(box_attributes, "crowd") | flags_of(box_attributes, "ignored")).fillna(
        False
    )
    boxes = pd.DataFrame(
        {
            "frame_row": np.array(frame_rows, int),
            "cls_name": pd.array([str(label.category).strip() for label in labels], "str"),
            **columns_of(BOX_2D, corners),
            "id": pd.array(
                [None if label.id is None else str(label.id) for label in labels], "str"
            ),
            "confidence": np.array([label.score for label in labels], np.float64),
            "is_crowd": is_crowd.to_numpy(bool),
        },
        pd.Index(places, name="label"),
    )
    frame_attributes = columns_of_fields([frame.attributes or {} for frame in frames])
    _count_keys(label_keys, _Label, box_attributes, side, account)
    if side == "labels":
        _count_keys(frame_keys, _Frame, frame_attributes, "frames", account)
    return Scalabel(_frames_table(frames), frame_attributes, boxes, box_attributes)


def _frames(path: Path, frame_keys: set[str], label_keys: set[str]) -> list[_Frame]:
    """The keys that the file has are added to the two sets."""
    text = read_text(path)
    if is_flat(path):
        label_keys.update(*decode_json(text, list[dict[str, msgspec.Raw]], path))
        label_keys -= {"name", "bbox"}
        label_keys.add("box2d")
        return _frames_of_results(decode_json(text, list[_Result], path))
    if text.lstrip().startswith("["):
        frames = decode_json(text, list[_Frame], path)
        entries = decode_json(text, list[dict[str, msgspec.Raw]], path)
    elif "frames" not in decode_json(text, dict[str, msgspec.Raw], path):
        raise InputError(
            f"{path} has no list of frames, as Scalabel's files do. If it is COCO's, use data=coco."
        )
    elif (entries := decode_json(text, _Keys, path).frames) and "objects" in entries[0]:
        image = decode_json(text, _SingleImage, path)
        labels = image.frames[0].objects
        frames = [_Frame(image.name, attributes=image.attributes, labels=labels)]
        entries = [{"name": msgspec.Raw(), "labels": entries[0]["objects"]}]
    else:
        project = decode_json(text, _Project, path)
        frames = project.frames
        for frame in frames:
            frame.size = frame.size or (project.config.size if project.config else None)
    keys_of = msgspec.json.Decoder(list[dict[str, msgspec.Raw]] | None).decode
    for entry in entries:
        frame_keys.update(entry)
        label_keys.update(*(keys_of(entry.get("labels", b"null")) or []))
    return frames


def _frames_of_results(results: list[_Result]) -> list[_Frame]:
    labels = defaultdict(list)
    for result in results:
        corners = result.box2d or result.bbox
        box = _Box(*corners) if corners else None
        labels[result.name].append(_Label(None, result.category, result.score, box2d=box))
    return [_Frame(name, labels=of_frame) for name, of_frame in labels.items()]


def _with_boxes(
    frames: list[_Frame], side: Side, account: Account
) -> tuple[list[_Label], list[int], list[int]]:
    """The labels, the row of each one's frame, and its place within that."""
    labels, frame_rows, places, classless = [], [], [], []
    boxless: Counter[str] = Counter()
    for row, frame in enumerate(frames):
        account.take_in(side, "rows", len(frame.labels or []))
        for place, label in enumerate(frame.labels or []):
            if not label.category:
                classless.append(frame.name)
            elif label.box2d is None:
                boxless[label.category] += 1
            else:
                labels.append(label)
                frame_rows.append(row)
                places.append(place)
    areas = Counter({name: n for name, n in boxless.items() if name.startswith(NOT_OBJECTS)})
    why = "lanes and drivable areas are no objects"
    account.leave_out(side, "rows", "not_an_object", areas.total(), why, areas)
    boxless -= areas
    why = "there is no box2d"
    account.leave_out(
        side, "rows", "no_box", boxless.total(), why, boxless, f"Give {SCALABEL_BOXES}."
    )
    why, examples = "there is no category", dict.fromkeys(classless)
    account.leave_out(side, "rows", "no_class", len(classless), why, examples, "Give each one.")
    return labels, frame_rows, places


def _count_keys(
    keys: set[str], kind: type[msgspec.Struct], given: pd.DataFrame, side: Side, account: Account
) -> None:
    account.take_in(side, "columns", len(keys - {"attributes", "labels"}) + len(given.columns))
    unread = sorted(keys - set(kind.__struct_fields__))
    unread += list(given.columns) if side == "predictions" else []
    why = "only 2D boxes are scored"
    cure = "To score 3D boxes, give them as a table." if "box3d" in unread else ""
    account.leave_out(side, "columns", "not_scored", len(unread), why, unread, cure)


def _frames_table(frames: list[_Frame]) -> pd.DataFrame:
    def numbers(values: list[Any]) -> Any:
        return np.array(values, np.float64)

    indices = [frame.index if frame.frameIndex is None else frame.frameIndex for frame in frames]
    videos = [frame.videoName or frame.video_name or None for frame in frames]
    return pd.DataFrame(
        {
            "name": pd.array([str(frame.name) for frame in frames], "str"),
            "video": pd.array(videos, "str"),
            "frame_index": numbers(indices),
            "timestamp_ms": numbers([frame.timestamp for frame in frames]),
            "width": numbers([frame.size and frame.size.width for frame in frames]),
            "height": numbers([frame.size and frame.size.height for frame in frames]),
        }
    )
