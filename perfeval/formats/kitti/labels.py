"""KITTI's object and tracking layouts."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.tables import BOX_3D, CAMERA_OFFSET, INTRINSICS, floats
from perfeval.formats.kitti.rows import (
    MAX_FRAME_NUMBER,
    REGION,
    fields_of,
    into_left_colour_camera,
    read_kitti_rows,
)
from perfeval.formats.registry import KITTI_BOXES
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.images import is_image, read_size
from perfeval.io.textfiles import numbered_lines, parse_numbers, text_files

FRAME_RATE_HZ = 10
SEQUENCE_MAP = "evaluate_tracking.seqmap"  # the devkit's list of sequences and their lengths
SIZE_TOLERANCE = 1.05  # KITTI's own images differ in size by less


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
    account = Account()
    present = _by_stem(base / label_name)
    files = _label_files(root, base, present, split, digits=4 if tracking else 6)
    others = [name for name in present if name not in files]
    account.take_in("labels", "files", len(present))
    why = f"the {'sequence' if tracking else 'frame'} is not in split={split}"
    account.leave_out("labels", "files", "other_split", len(others), why, others)
    objects, as_written = read_kitti_rows(files, account, tracking=tracking, scored=False)

    if tracking:
        listed = _sequences(root, base, list(files), objects["frame_name"], base / image_name)
    else:
        images = _images(base / image_name)
        listed = {name: [{"frame_name": name, "image_path": images.get(name)}] for name in files}
        _leave_out_unlabelled(images, present, account)
    calibrations = _calibrations(base / "calib", list(files))
    frames = []
    for name, sequence in listed.items():
        for frame in sequence:
            image = frame["image_path"]
            size = read_size(Path(str(image))) if image else None
            width, height = size or data.image_size
            frames.append({**frame, **calibrations[name], "width": width, "height": height})
    if not frames:
        raise EmptySplitError(f"split={split} of {root} has no frames. Choose another split.")
    table = pd.DataFrame(frames)
    account.take_in("frames", "rows", len(table))

    if table["fx"].isna().all() and objects["z"].notna().any():
        account.doubts.append(
            f"{base} has no calib/, so its {objects['z'].count():,} 3D labels are scored only in"
            " 2D. Add that folder."
        )
        objects[BOX_3D] = np.nan
    _doubt_image_size(objects, table, data, account)
    objects = into_left_colour_camera(objects, table)
    refuse_bad_boxes(objects, table, str(base / label_name), KITTI_BOXES)
    return Dataset(
        family="kitti_tracking" if tracking else "kitti",
        source=str(root),
        split=split,
        frames=table,
        objects=objects.assign(ignored_region=objects["cls_name"].str.lower() == REGION),
        taxonomy=load_taxonomy("kitti"),
        account=account,
        unchosen=pd.DataFrame({"scene": others, "frame_name": None if tracking else others}),
        as_written=as_written,
    )


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in text_files(folder):
        if files.setdefault(path.stem, path) != path:
            raise InputError(f"{folder} has {files[path.stem].name} and {path.name}. Remove one.")
    return files


def _label_files(
    root: Path, base: Path, present: dict[str, Path], split: str, digits: int
) -> dict[str, Path]:
    if split == "all":
        return present
    if split == "test":
        raise EmptySplitError("split=test: KITTI publishes no labels for it. Use split=val.")
    image_set = root / "ImageSets" / f"{split}.txt"
    lists = [image_set, *(folder / f"{SEQUENCE_MAP}.{split}" for folder in (root, base))]
    path = next((path for path in lists if path.is_file()), None)
    if path is None:
        raise EmptySplitError(
            f"split={split} needs {image_set}. Add it, or use split=all or data.split_file."
        )
    words = (line if path == image_set else fields_of(line)[0] for _, line in numbered_lines(path))
    names = dict.fromkeys(Path(word).stem.zfill(digits) for word in words)
    if missing := [name for name in names if name not in present]:
        raise InputError(
            f"{path} names {listing(missing, 3)}, which have no file of labels. Add the files, or"
            " correct the list."
        )
    return {name: present[name] for name in names}


def _leave_out_unlabelled(
    images: dict[str, str], labelled: dict[str, Path], account: Account
) -> None:
    unlabelled = [Path(path).name for name, path in images.items() if name not in labelled]
    account.take_in("frames", "files", len(images))
    account.leave_out(
        "frames",
        "files",
        "no_labels",
        len(unlabelled),
        "the image has no file of labels",
        unlabelled,
        "Add one, which is empty where the image shows no object.",
    )


def _doubt_image_size(
    objects: pd.DataFrame, frames: pd.DataFrame, data: DataSettings, account: Account
) -> None:
    """Clamping would hide that the images of such frames are larger."""
    imageless = objects["frame_name"].isin(frames["frame_name"][frames["image_path"].isna()])
    reach_px = floats(objects[imageless], ["x2", "y2"])
    if beyond := (reach_px > np.multiply(data.image_size, SIZE_TOLERANCE)).any(axis=1).sum():
        account.doubts.append(
            f"{beyond:,} labels of frames without an image reach beyond data.image_size="
            f"{data.image_size}, and are cut to it. Set that key to the size of the images."
        )


def _images(folder: Path) -> dict[str, str]:
    return {path.stem: str(path) for path in sorted(folder.glob("*")) if is_image(path)}


def _sequences(
    root: Path, base: Path, names: list[str], labelled: "pd.Series[str]", image_folder: Path
) -> dict[str, list[dict[str, object]]]:
    lengths: dict[str, int] = {}
    for path in sorted({*root.glob(f"{SEQUENCE_MAP}*"), *base.glob(f"{SEQUENCE_MAP}*")}):
        for number, line in numbered_lines(path):
            name, *rest = fields_of(line)
            if len(rest) >= 3:  # "empty", the first frame, and the count of frames
                (count,) = parse_numbers(rest[2:3], path, number)
                if not 0 <= count <= MAX_FRAME_NUMBER:
                    raise InputError(f"{path}, line {number}: correct the count of frames.")
                lengths[name] = max(lengths.get(name, 0), int(count))
    return {
        name: _sequence(
            name,
            labelled[labelled.str.startswith(f"{name}/")].unique(),
            _images(image_folder / name),
            lengths.get(name, 0),
        )
        for name in names
    }


def _sequence(
    name: str, labelled: Iterable[str], images: dict[str, str], listed_count: int
) -> list[dict[str, object]]:
    """Every frame up to the last that has a label or an image, or that the devkit's list has."""
    stems = [*(frame.rpartition("/")[2] for frame in labelled), *images]
    last = max((int(stem) for stem in stems if re.fullmatch(r"\d{6}", stem)), default=-1)
    count = max(last + 1, listed_count)
    return [
        {
            "frame_name": f"{name}/{number:06d}",
            "image_path": images.get(f"{number:06d}"),
            "scene": name,
            "time_s": number / FRAME_RATE_HZ,
        }
        for number in range(count)
    ]


def _calibrations(folder: Path, names: list[str]) -> dict[str, dict[str, float]]:
    """The devkits need none, so the folder may be absent. A file that it lacks is an error."""
    if not folder.is_dir():
        return {name: dict.fromkeys(INTRINSICS + CAMERA_OFFSET, np.nan) for name in names}
    files = _by_stem(folder)
    return {name: _calibration(files.get(name, folder / f"{name}.txt")) for name in names}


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
