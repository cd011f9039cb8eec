"""From a table of images and their cameras to the table of boxes, as a served model answers."""

import base64
import binascii
import logging
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.core.lens_columns import MODEL, with_lenses
from perfeval.core.tables import (
    DETECTIONS,
    FRAMES,
    INTRINSICS,
    LENS_TERMS,
    cameras_of,
    conform,
    conform_keeping_others,
    image_windows,
    lenses_of,
)
from perfeval.inference.interface import Detector
from perfeval.inference.options import Settings
from perfeval.inference.shards import Shard, detect_shard
from perfeval.inference.undistortion import undistortion_of
from perfeval.io.images import Pixels, decode_rgb

log = logging.getLogger(__name__)

IMAGE = "image"
TEXTS = ["frame_name", MODEL]
NUMBERS = [*INTRINSICS, *LENS_TERMS]
WHOLE_IMAGE = "roi0"
SOURCE = "the input"


def boxes_in(
    images: pd.DataFrame, detector: Detector, settings: Settings, conf: float
) -> pd.DataFrame:
    """DETECTIONS. Each image is run alone, so its boxes never depend on what came with it."""
    if not 0 <= conf <= 1:
        raise InputError(f"conf={conf} is not valid: it must be from 0 to 1.")
    tables = [conform(pd.DataFrame(), DETECTIONS)]
    for name, row in zip(_names(images), images.to_dict("records"), strict=True):
        pixels = _pixels(row[IMAGE], name)
        frame = _frame(row, name, pixels)
        _refuse_too_wide(frame, name, detector)
        shard = Shard(frame, {WHOLE_IMAGE: image_windows(frame)}, [pixels])
        found = detect_shard(detector, shard, settings, batch=1)
        kept = found["tally"].isna() & (found["confidence"] >= max(conf, settings.score_floor))
        tables.append(conform(found[kept], DETECTIONS))
    return pd.concat(tables, ignore_index=True)


def _names(images: pd.DataFrame) -> list[str]:
    """An image without one is named by its position."""
    given = images.get("frame_name", [None] * len(images))
    names = pd.Index([str(row if pd.isna(name) else name) for row, name in enumerate(given)])
    if names.has_duplicates:
        raise InputError(
            f"frame_name {listing(names[names.duplicated()].unique(), 3)} is given twice. Give each"
            " image its own, or leave the column out."
        )
    return names.tolist()


def _pixels(image: object, name: str) -> Pixels:
    if isinstance(image, np.ndarray) and image.ndim > 1:
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(
                f"Image {name} is an array of {image.dtype} and of shape {image.shape}. Give uint8"
                " and (height, width, 3), in RGB."
            )
        return image.view()  # it is made read-only, which the caller's must not be
    if isinstance(image, list):  # MLflow cuts the array of a bare dict into a table's rows
        raise InputError(
            f"Image {name} arrived as a list. Give a list with a dict for each image, as in"
            ' predict([{"image": array}]), or over HTTP a JPEG or PNG file in base64.'
        )
    pixels = decode_rgb(image) if isinstance(image, bytes | bytearray) else None
    # MLflow's server decodes base64 for only some of its request formats.
    if pixels is None and isinstance(image, bytes | str):
        with suppress(binascii.Error, ValueError):
            pixels = decode_rgb(base64.b64decode(image))
    if pixels is None:
        raise InputError(
            f"Image {name} cannot be read. Give each row a whole JPEG or PNG file, as bytes or in"
            " base64 and not as a path, or an RGB array."
        )
    return pixels


def _frame(row: dict, name: str, pixels: Pixels) -> pd.DataFrame:
    """One row of FRAMES."""
    cells = {key: value for key, value in row.items() if not _is_blank(value)}
    numbers = {key: _number(cells[key], key, name) for key in NUMBERS if key in cells}
    if 0 < len(missing := [key for key in INTRINSICS if key not in numbers]) < len(INTRINSICS):
        raise InputError(f"Image {name} lacks {listing(missing)}. Give fx, fy, cx and cy, or none.")
    if min(numbers.get("fx", np.inf), numbers.get("fy", np.inf)) <= 1:
        raise InputError(f"fx and fy of image {name} must be above 1. Give them in pixels.")
    height, width = pixels.shape[:2]
    model = {MODEL: cells[MODEL]} if MODEL in cells else {}
    given = {"frame_name": name, "width": width, "height": height, **numbers, **model}
    account = Account()
    frame = with_lenses(conform_keeping_others(pd.DataFrame([given]), FRAMES), SOURCE, account)
    # A report would only warn of a lens that is not applied. A client sees no warning.
    if account.doubts and lenses_of(frame) is None:
        raise InputError(f"Image {name}: {account.doubts[0]}")
    for doubt in account.doubts:
        log.warning("Image %s: %s", name, doubt)
    return frame


def _is_blank(cell: Any) -> bool:
    return pd.isna(cell) is True


def _number(cell: Any, key: str, name: str) -> float:
    with suppress(TypeError, ValueError):
        if np.ndim(cell) == 0 and np.isfinite(number := float(cell)):
            return number
    raise InputError(f"{key} of image {name} is {str(cell)[:40]!r}. Give one finite number.")


def _refuse_too_wide(frame: pd.DataFrame, name: str, detector: Detector) -> None:
    """The usual refusal asks for a narrower ROI, and a served model has none."""
    camera = cameras_of(frame).lens_camera
    if camera and getattr(detector, "assumes_pinhole", False):
        try:
            undistortion_of(camera, name)
        except InputError as error:
            raise InputError(
                f"The model assumes a pinhole, and image {name} is too wide to be undistorted. Send"
                " a crop of its middle, with cx and cy in the crop's pixels."
            ) from error
