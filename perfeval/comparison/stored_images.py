"""The images that a stored run names, which may have moved since."""

import os

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.formats.coco.export import image_root
from perfeval.io.paths import existing_path


def with_images_in(frames: pd.DataFrame, folder: str | None) -> pd.DataFrame:
    """`folder` takes the place of the one that held all of their images."""
    if folder is None:
        return frames
    new_root = existing_path(folder, "image_root").absolute()
    if (old_root := image_root(frames)) is None:
        raise InputError(f"image_root={folder}: the run names no image. Leave the key out.")
    paths = frames["image_path"].map(
        lambda path: str(new_root / os.path.relpath(path, old_root)), na_action="ignore"
    )
    if not any(map(os.path.isfile, paths.dropna())):
        raise InputError(
            f"image_root={folder} has none of the run's images, such as {paths.dropna().iloc[0]}."
            f" Name the folder that now holds what was in {old_root}."
        )
    return frames.assign(image_path=paths.astype("str"))


def absent_images(used: pd.DataFrame, frames: pd.DataFrame) -> list[str]:
    """A warning, if any of the `used` among a run's `frames` names an image that is not there."""
    paths = used["image_path"].dropna().tolist()
    if not (absent := [path for path in paths if not os.path.isfile(path)]):
        return []
    return [
        f"No image is found for {len(absent):,} of the {len(used):,} frames, such as {absent[0]}."
        f" If {image_root(frames)} has moved, name its new place with image_root=."
    ]
