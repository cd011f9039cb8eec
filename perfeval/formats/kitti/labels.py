"""KITTI's object and tracking layouts. Labels and results share one line format."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError
from perfeval.core.geometry.windows import clip_to
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    CAMERA_OFFSET,
    CENTER,
    INTRINSICS,
    SIZE,
    floats,
    image_windows,
    positions,
)
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.images import is_image, read_size
from perfeval.io.textfiles import numbered_lines, parse_numbers, text_files

FRAME_RATE_HZ = 10
MAX_FRAME_NUMBER = 999_999  # file names have six digits
NUMBER_FIELDS = [
    "truncated",
    "difficulty",
    "alpha",
    *BOX_2D,
    "height",
    "width",
    "length",
    *CENTER,
    "yaw",
]
NO_LOCATION, NO_ANGLE = -1000, -10


def read_objects(root: Path, config: SourceSettings, split: str) -> Dataset:
    return _read(root, config.data, split, tracking=False)


def read_sequences(root: Path, config: SourceSettings, split: str) -> Dataset:
    return _read(root, config.data, split, tracking=True)


def _read(root: Path, data: DataSettings, split: str, *, tracking: bool) -> Dataset:
    label_name, image_name = ("label_02", "image_02") if tracking else ("label_2", "image_2")
    base = root if (root / label_name).is_dir() else root / "training"
    if not (base / label_name).is_dir():
        other = "data=kitti for label_2" if tracking else "data=kitti_tracking for label_02"
        raise InputError(
            f"data.root: {root} has no training/{label_name}. Name the folder that holds"
            f" training/, or use {other}."
        )
    paths = _label_files(root, base / label_name, split, digits=4 if tracking else 6)
    objects = read_kitti_rows(paths, tracking=tracking, scored=False)

    frames = []
    images = {} if tracking else _images(base / image_name)
    for path in paths:
        calibration = _calibration(base / "calib" / path.name)
        if tracking:
            labelled = objects["frame_name"][objects["frame_name"].str.startswith(f"{path.stem}/")]
            sequence = _sequence(path.stem, labelled, _images(base / image_name / path.stem))
        else:
            sequence = [{"frame_name": path.stem, "image_path": images.get(path.stem)}]
        for frame in sequence:
            image = frame["image_path"]
            size = read_size(Path(str(image))) if image else None
            width, height = size or data.image_size
            frames.append({**frame, **calibration, "width": width, "height": height})
    if not frames:
        raise EmptySplitError(f"split={split} of {root} has no frames. Choose another split.")

    table = pd.DataFrame(frames)
    objects = into_left_colour_camera(objects, table)
    refuse_bad_boxes(objects, table, str(base / label_name))
    return Dataset(
        family="kitti_tracking" if tracking else "kitti",
        source=str(root),
        split=split,
        frames=table,
        objects=objects.assign(ignored_region=objects["cls_name"] == "DontCare"),
        taxonomy=load_taxonomy("kitti"),
    )


def _label_files(root: Path, folder: Path, split: str, digits: int) -> list[Path]:
    if split == "all":
        return text_files(folder)
    if split == "test":
        raise EmptySplitError("split=test: KITTI publishes no labels for it. Use split=val.")
    image_set = root / "ImageSets" / f"{split}.txt"
    if not image_set.is_file():
        raise EmptySplitError(
            f"split={split} needs {image_set}. Add it, or use split=all or data.split_file."
        )
    names = dict.fromkeys(Path(line).stem.zfill(digits) for _, line in numbered_lines(image_set))
    return [folder / f"{name}.txt" for name in names]


def _images(folder: Path) -> dict[str, str]:
    return {path.stem: str(path) for path in sorted(folder.glob("*")) if is_image(path)}


def _sequence(
    name: str, labelled: Iterable[str], images: dict[str, str]
) -> list[dict[str, object]]:
    """Every frame up to the last that has a label or an image."""
    stems = [*(frame.rpartition("/")[2] for frame in labelled), *images]
    count = 1 + max((int(stem) for stem in stems if re.fullmatch(r"\d{6}", stem)), default=-1)
    return [
        {
            "frame_name": f"{name}/{number:06d}",
            "image_path": images.get(f"{number:06d}"),
            "scene": name,
            "time_s": number / FRAME_RATE_HZ,
        }
        for number in range(count)
    ]


def _calibration(path: Path) -> dict[str, float]:
    for number, line in numbered_lines(path):
        key, *words = line.replace(":", " ").split() or [""]
        if key == "P2" and len(words) == 12:
            projection = np.reshape(parse_numbers(words, path, number), (3, 4))
            (fx, _, cx, tx), (_, fy, cy, ty), (*_, tz) = projection
            if np.isfinite(projection).all() and fx > 0 and fy > 0:
                offset_m = (tx - cx * tz) / fx, (ty - cy * tz) / fy, tz
                return dict(
                    zip(INTRINSICS + CAMERA_OFFSET, (fx, fy, cx, cy, *offset_m), strict=True)
                )
    raise InputError(f"{path} has no line P2 with a 3 x 4 camera matrix. Copy the file again.")


def read_kitti_rows(paths: list[Path], *, tracking: bool, scored: bool) -> pd.DataFrame:
    """The lines of label or result files, still in camera 0, indexed by file and line."""
    lead = 2 if tracking else 0
    fields = [*NUMBER_FIELDS, "confidence"] if scored else NUMBER_FIELDS
    expected = lead + 1 + len(fields)
    allowed = (expected,) if scored else (expected, expected + 1)  # a label's score is passed over
    places, identities, numbers = [], [], []
    for path in paths:
        for number, line in numbered_lines(path):
            words = line.split()
            if len(words) not in allowed:
                layout = "tracking" if tracking else "object"
                wanted = (
                    f"result has {expected}, the last being its score"
                    if scored
                    else f"label has {expected}"
                )
                raise InputError(
                    f"{path}, line {number}: {len(words)} fields, but a KITTI {layout} {wanted}."
                    " Export it again."
                )
            frame_name, track_id = path.stem, None
            if tracking:
                frame, track = parse_numbers(words[:2], path, number)
                if not (0 <= frame <= MAX_FRAME_NUMBER and np.isfinite(track)):
                    raise InputError(f"{path}, line {number}: the frame or track number is wrong.")
                frame_name = f"{path.stem}/{int(frame):06d}"
                track_id = str(int(track)) if track >= 0 else None
            places.append(f"{path.name}:{number}")
            identities.append((frame_name, words[lead], track_id))
            numbers.append(parse_numbers(words[lead + 1 : expected], path, number))

    index = pd.Index(places, name="line")
    rows = pd.DataFrame(numbers, index, fields, float)
    rows = rows.join(pd.DataFrame(identities, index, ["frame_name", "cls_name", "track_id"], "str"))
    placeholder = (
        (rows["z"] <= NO_LOCATION) | (rows["yaw"] == NO_ANGLE) | (rows[SIZE] <= 0).any(axis=1)
    )
    rows.loc[placeholder, BOX_3D] = np.nan
    return rows.assign(
        difficulty=rows["difficulty"].where(rows["difficulty"] >= 0),
        truncated=rows["truncated"].where(rows["truncated"] >= 0),
        alpha=rows["alpha"].where(rows["alpha"] != NO_ANGLE),
    )


def into_left_colour_camera(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """From a bottom centre in camera 0 to a centre in camera 2, with 2D boxes clamped."""
    row_frames = frames.iloc[positions(rows["frame_name"], frames["frame_name"])]
    rows = rows.copy()
    rows[CENTER] += np.nan_to_num(floats(row_frames, CAMERA_OFFSET))
    rows["y"] -= rows["height"] / 2
    boxes = floats(rows, BOX_2D)
    # An infinite or inverted box is left for the sanity check to refuse.
    sane = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    rows.loc[sane, BOX_2D] = clip_to(boxes[sane], image_windows(row_frames)[sane])[0]
    return rows
