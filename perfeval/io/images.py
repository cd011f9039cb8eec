"""Reading camera images. A missing or corrupt one is None, so that callers can count it."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

Pixels = NDArray[np.uint8]

PILLOW_SUFFIXES = {".avif", ".heic", ".heif"}  # which OpenCV's wheels cannot decode
IMAGE_SUFFIXES = {
    *(".bmp", ".dng", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"),
    *PILLOW_SUFFIXES,
}
QUARTER_TURN_ORIENTATIONS = {5, 6, 7, 8}
JPEG_END = b"\xff\xd9"
# Once imported, Ultralytics answers an unreadable file by importing a HEIF plug-in.
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, ImportError, Image.DecompressionBombError)


def read_rgb(path: object) -> Pixels | None:
    """(H, W, 3). `path` is a table's cell, which is null for a frame without an image."""
    if not isinstance(path, str):
        return None
    try:
        if Path(path).suffix.lower() in PILLOW_SUFFIXES:
            with Image.open(path) as stored:
                return np.array(ImageOps.exif_transpose(stored).convert("RGB"))
        return decode_rgb(Path(path).read_bytes())
    except PILLOW_ERRORS:
        return None


def decode_rgb(content: bytes | bytearray) -> Pixels | None:
    """Of a file's bytes. Unlike imread, imdecode refuses a JPEG that is cut short."""
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    except cv2.error:
        return None
    return None if image is None else np.asarray(image, np.uint8)


def read_size(path: Path) -> tuple[int, int] | None:
    """Width and height as `read_rgb` turns the image, where possible from the header alone."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            if _orientation(image) not in QUARTER_TURN_ORIENTATIONS:
                return width, height
            if image.format in ("JPEG", "MPO"):
                return height, width
    except PILLOW_ERRORS:
        return None
    # Whether other formats are turned differs between versions of the decoders.
    pixels = read_rgb(str(path))
    return None if pixels is None else (pixels.shape[1], pixels.shape[0])


def _orientation(image: Image.Image) -> int | None:
    if image.format == "TIFF":
        return image.getexif().get(ExifTags.Base.Orientation)
    # `getexif` would decode a whole PNG, and would heed XMP, which OpenCV does not.
    exif = Image.Exif()
    with suppress(SyntaxError, struct.error):  # decoders pass over damaged EXIF
        exif.load(image.info.get("exif", b""))
    return exif.get(ExifTags.Base.Orientation)


def is_sound(path: Path) -> bool:
    """False if it is cut short, fails its checksums, or is another format under a known suffix."""
    try:
        with Image.open(path) as image:
            if image.format != "JPEG":
                image.verify()
                return image.format == "JPEG2000" or f".{image.format}".lower() in IMAGE_SUFFIXES
            with path.open("rb") as stream:
                stream.seek(-len(JPEG_END), os.SEEK_END)
                if stream.read() != JPEG_END:  # cameras also append bytes to whole images
                    image.load()
    except PILLOW_ERRORS:
        return False
    return True


def write_jpeg(path: Path, image: Pixels, quality: int = 85) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, quality=quality)


def write_png(path: Path, image: Pixels) -> None:
    """Of RGB, or of RGBA without its alpha. OpenCV takes a third of Pillow's time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    smaller = cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_DEFAULT  # and no slower
    path.write_bytes(cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), smaller)[1].data)


@contextmanager
def opencv_on_one_thread() -> Iterator[None]:
    """On small images, its own threads spend more time waiting for work than they save."""
    count = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(count)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
