"""Reading camera images. A missing or corrupt one is None, so that callers can count it."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
QUARTER_TURN_ORIENTATIONS = {5, 6, 7, 8}


def read_rgb(path: object) -> Pixels | None:
    """(H, W, 3). `path` is a table's cell, which is null for a frame without an image."""
    if not isinstance(path, str):
        return None
    try:
        # Unlike imread, imdecode refuses a JPEG that is cut short.
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    except (OSError, cv2.error):
        return None
    return None if image is None else np.asarray(image, np.uint8)


def read_size(path: Path) -> tuple[int, int] | None:
    """Width and height from the header alone, after any EXIF rotation."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            orientation = (
                image.getexif().get(ExifTags.Base.Orientation) if image.format == "JPEG" else 1
            )
    # Once imported, Ultralytics answers an unreadable file by importing a HEIF plug-in.
    except (OSError, ImportError):
        return None
    return (height, width) if orientation in QUARTER_TURN_ORIENTATIONS else (width, height)


def write_jpeg(path: Path, image: Pixels, quality: int = 85) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, quality=quality)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
