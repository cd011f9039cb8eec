"""Where the images of a JSON file are, and how large."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

import numpy as np
import pandas as pd

from perfeval.core.account import EXAMPLES, Account
from perfeval.core.errors import listing
from perfeval.core.tables import IMAGE_SIZE
from perfeval.formats.label_files import LabelSource, folders_under, split_of
from perfeval.io.images import read_size

Parts = tuple[str, ...]
IMAGE_FOLDERS = ("", "images", "data", "images/default")


def parts_of(file_name: str) -> Parts:
    """Of a path of any system, or of a URL such as Label Studio's /data/local-files/?d=a/1.jpg."""
    if "?d=" in file_name:
        file_name = unquote(file_name.partition("?d=")[2])
    elif "://" in file_name:
        file_name = unquote(file_name.partition("?")[0])
    return tuple(part for part in re.split(r"[/\\]", file_name) if part not in ("", "."))


def image_paths(
    file_names: Sequence[str], min_depths: Sequence[int], places: Iterable[Path]
) -> list[str | None]:
    """A path may be another machine's, so its first folders are dropped until an image fits.

    `min_depths` says how many of its last parts tell each image from the others.
    """
    folders = [str(place) for place in dict.fromkeys(places) if os.path.isdir(place)]

    @cache
    def names_in(folder: str, inner: Parts) -> dict[str, str]:
        place = os.path.join(folder, *inner)
        try:
            return {normalize("NFC", name): os.path.join(place, name) for name in os.listdir(place)}
        except (OSError, ValueError):
            return {}

    def find(file_name: str, min_depth: int) -> str | None:
        if os.path.isabs(file_name) and os.path.isfile(file_name):
            return file_name
        *inner, last = parts_of(file_name) or ("",)
        last = normalize("NFC", last)
        for start in range(max(len(inner) + 2 - min_depth, 1)):
            for folder in folders:
                if path := names_in(folder, tuple(inner[start:])).get(last):
                    return path
        return None

    return list(map(find, file_names, min_depths))


def image_folders(source: LabelSource, root: Path) -> Iterator[Path]:
    """Those of the split come first, and those of other splits never."""
    beside = source.path if source.path.is_dir() else source.path.parent
    bases = [beside] if root.is_file() else [beside, root]
    bases += [base.parent for base in (beside, *beside.parents[:2]) if _holds_labels(base)]
    bases = list(dict.fromkeys(bases))
    subset = source.path.stem.removeprefix("instances_")  # CVAT's may have any name
    yield from (base / name for base in bases for name in (subset, f"images/{subset}"))
    if source.split:
        for base in bases:
            places = folders_under(base, 2, skipped="images"), folders_under(base / "images", 2)
            for folder in (*places[0], *places[1]):
                if split_of(folder.name) == source.split:
                    yield from (folder / name for name in IMAGE_FOLDERS)
    yield from (base / name for base in bases for name in IMAGE_FOLDERS)


def _holds_labels(folder: Path) -> bool:
    return folder.name in ("annotations", "labels")


def with_sizes(frames: pd.DataFrame) -> pd.DataFrame:
    """A size that is not given is the image's. It stays null where that cannot be read."""
    size = frames[IMAGE_SIZE].to_numpy(np.float64, na_value=np.nan, copy=True)
    for row in np.flatnonzero(~(size > 0).all(axis=1)):
        path = frames["image_path"].iat[row]
        size[row] = (isinstance(path, str) and read_size(Path(path))) or np.nan
    return frames.assign(width=size[:, 0], height=size[:, 1])


def note_absent_images(frames: pd.DataFrame, account: Account) -> None:
    """Files of predictions are scored without images, so this is no warning."""
    if len(absent := frames["frame_name"][frames["image_path"].isna()]):
        account.notes.append(
            f"The images of {len(absent):,} of {len(frames):,} frames were not found"
            f" ({listing(absent, EXAMPLES)}). Models and pictures need them: make data.root their"
            " folder, and data.labels the JSON file."
        )
