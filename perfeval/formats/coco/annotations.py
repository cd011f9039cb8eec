"""One COCO annotation file, as tables."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats
from perfeval.core.tables import BOX_2D, columns_of
from perfeval.formats.json_columns import Fields, flattened, typed
from perfeval.io.textfiles import OPENING_BYTES, decode_json, opening_bytes, read_text

LAYOUT = "bbox as [x, y, width, height]"
# Not `categories`, which is all that the notes.json of Label Studio's YOLO export has.
OPENING = re.compile(rb'"(?:images|annotations|licenses)"\s*:\s*\[')
SHAPES = {"segmentation", "keypoints", "num_keypoints"}
MIN_BOXES_FOR_DOUBT = 10


class _Category(msgspec.Struct):
    id: int
    name: str
    supercategory: Any = None


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None  # LVIS has only this
    width: float | None = None  # Label Studio writes null for an image without labels
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    id: int | str | None = None
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None  # pandas writes 0.0


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


class _Video(msgspec.Struct):
    id: int | str
    name: str | None = None


class _Entries(msgspec.Struct):
    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw] = []
    videos: list[_Video] = []
    info: Any = None


@dataclass(frozen=True)
class Annotations:
    class_names: dict[int, str]
    video_names: dict[str, str]
    images: pd.DataFrame  # image_id, file_name, width, height
    image_fields: list[Fields]
    boxes: pd.DataFrame  # image_row, cls_name, the corners, annotation_id, area, iscrowd
    box_fields: list[Fields]
    image_root: Path | None  # which `perfeval find` writes


def is_annotation_file(path: Path) -> bool:
    opening = opening_bytes(path) if path.suffix.lower() == ".json" else b""
    if not opening.startswith(b"{") or re.search(rb'"frames"\s*:', opening):
        return False
    has_long_categories = b'"categories"' in opening and path.stat().st_size > OPENING_BYTES
    return has_long_categories or bool(OPENING.search(opening))


def read_annotations(path: Path, side: Side, account: Account) -> Annotations:
    text = read_text(path)
    if text.lstrip().startswith("["):
        raise InputError(
            f"{path} is a list, but a COCO annotation file has images, annotations and categories."
            " Results go into predictions=, and Scalabel's labels are data=bdd100k."
        )
    file, entries = decode_json(text, _File, path), decode_json(text, _Entries, path)
    class_names = _class_names(file, path, account)
    images = _images(file.images, path)
    image_rows = {str(image.id): row for row, image in enumerate(file.images)}
    kept = _with_image_and_box(file.annotations, image_rows, path, side, account)
    annotations = [file.annotations[entry] for entry in kept]

    box_fields = _fields(entries.annotations, _Annotation, side, account)
    box_fields = [box_fields[entry] for entry in kept]
    sized = np.array([each.bbox for each in annotations], np.float64).reshape(-1, 4)
    boxes = pd.DataFrame(
        {
            "image_row": np.array([image_rows[str(each.image_id)] for each in annotations], int),
            "cls_name": pd.array([class_names[each.category_id] for each in annotations], "str"),
            **columns_of(BOX_2D, _upright(corners(sized, path, account), box_fields, account)),
            "annotation_id": typed([each.id for each in annotations]).array,
            "area": np.array([each.area for each in annotations], np.float64),
            "iscrowd": np.array([bool(each.iscrowd) for each in annotations], np.int64),
        },
        pd.Index(kept, name="annotation"),
    )
    # Predictions take nothing but names from their images.
    of_images = account if side == "labels" else Account()
    image_fields = _fields(entries.images, _Image, "frames", of_images)
    video_names = {str(video.id): video.name for video in entries.videos if video.name}
    folder = entries.info.get("image_root") if isinstance(entries.info, dict) else None
    image_root = path.parent / folder if isinstance(folder, str) else None
    return Annotations(
        class_names, video_names, images, image_fields, boxes, box_fields, image_root
    )


def corners(boxes: Floats, path: Path, account: Account) -> Floats:
    """(N, 4), of boxes that are given by their size."""
    if len(boxes) >= MIN_BOXES_FOR_DOUBT and (boxes[:, 2:] >= boxes[:, :2]).all():
        account.doubts.append(
            f"In all {len(boxes):,} boxes of {path}, the width is at least x and the height at"
            f" least y, as if they were x1, y1, x2, y2. If they are, give {LAYOUT}."
        )
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _class_names(file: _File, path: Path, account: Account) -> dict[int, str]:
    used = {annotation.category_id for annotation in file.annotations}
    names: dict[int, str] = {}
    for category in sorted(file.categories, key=lambda category: category.id):
        name = category.name.strip()
        # Roboflow puts the project's name first, as the parent of all classes.
        is_parent = category.supercategory == "none" and any(
            other.supercategory == category.name for other in file.categories
        )
        if is_parent and category.id not in used:
            account.notes.append(f"The category {name} only groups the others, and is no class.")
        elif not name:
            raise InputError(f"{path}: category {category.id} has an empty name. Give it one.")
        elif names.setdefault(category.id, name) != name:
            raise InputError(
                f"{path} gives the category id {category.id} to {names[category.id]} and to {name}."
                " Change one."
            )
    if unnamed := sorted(used - names.keys()):
        raise InputError(
            f"{path}: category_id {listing(unnamed)} is not among its categories, whose ids are"
            f" {listing(names)}. Add it there, or correct the annotations."
        )
    if shared := [name for name, count in Counter(names.values()).items() if count > 1]:
        account.doubts.append(
            f"Several categories of {path.name} are named {listing(shared)}, and are scored as one"
            " class. Give them different names to keep them apart, as pycocotools does."
        )
    return names


def _images(images: list[_Image], path: Path) -> pd.DataFrame:
    ids = Counter(str(image.id) for image in images)
    if twice := [key for key, count in ids.items() if count > 1]:
        raise InputError(f"{path} gives the id {twice[0]} to two images. Change or remove one.")
    names = [image.file_name or image.coco_url or str(image.id) for image in images]
    return pd.DataFrame(
        {
            "image_id": typed([image.id for image in images]),
            "file_name": pd.array(names, "str"),
            "width": np.array([image.width for image in images], np.float64),
            "height": np.array([image.height for image in images], np.float64),
        }
    )


def _with_image_and_box(
    annotations: list[_Annotation],
    image_rows: dict[str, int],
    path: Path,
    side: Side,
    account: Account,
) -> list[int]:
    """Their places in the file."""
    kept, imageless, boxless = [], [], []
    for entry, annotation in enumerate(annotations):
        if str(annotation.image_id) not in image_rows:
            imageless.append(f"image_id {annotation.image_id}")
        elif not annotation.bbox:
            boxless.append(f"annotation {entry}")
        elif len(annotation.bbox) != len(BOX_2D):
            raise InputError(
                f"{path}, annotation {entry}: bbox has {len(annotation.bbox)} values. Give"
                f" {LAYOUT}."
            )
        else:
            kept.append(entry)
    if annotations and not kept:
        cause = f"no image has {imageless[0]}" if imageless else "none has a bbox"
        raise InputError(f"No annotation of {path} can be read: {cause}. Export it again.")
    account.take_in(side, "rows", len(annotations))
    why, cure = f"{path.name} lists no such image", "Add the images, or correct the ids."
    examples = dict.fromkeys(imageless)
    account.leave_out(side, "rows", "unknown_frame", len(imageless), why, examples, cure)
    why, cure = "there is no bbox", f"Give {LAYOUT}."
    account.leave_out(side, "rows", "no_box", len(boxless), why, boxless, cure)
    return kept


def _fields(
    entries: list[msgspec.Raw], kind: type[msgspec.Struct], side: Side, account: Account
) -> list[Fields]:
    """Those beyond `kind`'s. Outlines are most of a file, and are never parsed."""
    unread = {*kind.__struct_fields__, *SHAPES}
    split, parse = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode, msgspec.json.decode
    keys: set[str] = set()
    found = []
    for entry in map(split, entries):
        keys.update(entry)
        found.append(flattened({key: parse(entry[key]) for key in entry if key not in unread}))
    account.take_in(side, "columns", len((keys & unread).union(*found)))
    shapes = sorted(keys & SHAPES)
    account.leave_out(side, "columns", "not_scored", len(shapes), "only boxes are scored", shapes)
    return found


def _upright(boxes: Floats, fields: list[Fields], account: Account) -> Floats:
    """CVAT writes a turned box as it was before the turn, with the degrees as an attribute."""
    given = (each.get("rotation") if "occluded" in each else None for each in fields)
    turn_deg = np.array([turn if isinstance(turn, int | float) else 0 for turn in given], float)
    turned = turn_deg % 180 != 0
    if not turned.any():
        return boxes
    cos, sin = (np.abs(of(np.radians(turn_deg)))[:, None] for of in (np.cos, np.sin))
    center, half = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    half = half * cos + half[:, ::-1] * sin
    account.doubts.append(
        f"{turned.sum():,} boxes have a rotation, and are scored by their upright bounds."
        " pycocotools takes them as they were before the turn."
    )
    return np.where(turned[:, None], np.hstack([center - half, center + half]), boxes)
