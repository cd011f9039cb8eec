"""Running a detector on a few frames: each image is decoded once, for all of its ROIs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.overlap import survivors
from perfeval.core.settings.models import NmsSettings
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    DETECTIONS,
    cameras_of,
    columns_of,
    conform,
    lenses_of,
)
from perfeval.inference.interface import Crop, Detections, Detector
from perfeval.inference.options import Settings
from perfeval.inference.tallies import Kind, Tally, tally_table
from perfeval.inference.undistortion import undistorted, undistortion_of_crop
from perfeval.io.images import Pixels, read_rgb

NUMBERS = [*BOX_2D, "confidence", "cls_id", *BOX_3D, "edge_yaw", "edge_length", "edge_confident"]
CONFIDENCE, CLS_ID, DEPTH = map(NUMBERS.index, ("confidence", "cls_id", "z"))


@dataclass(frozen=True)
class Shard:
    frames: pd.DataFrame
    windows: dict[str, Floats]  # by ROI, one for each frame
    images: Sequence[Pixels] = ()  # in place of the frames' files


def detect_shard(detector: Detector, shard: Shard, settings: Settings, batch: int) -> pd.DataFrame:
    """DETECTIONS, and then their TALLIES. A frame whose image cannot be read has neither."""
    parts = [np.empty((0, len(NUMBERS)))]
    places = []
    tallies = []
    has_lenses = lenses_of(shard.frames) is not None
    assumes_pinhole = getattr(detector, "assumes_pinhole", None) if has_lenses else False
    for crops in batches(shard, batch, for_pinhole=bool(assumes_pinhole)):
        results = detector.detect(list(map(undistorted, crops)) if assumes_pinhole else crops)
        if len(results) != len(crops):
            raise InputError(
                f"detector: {len(results)} results for {len(crops)} crops. Give one for each."
            )
        for crop, found in zip(crops, results, strict=True):
            rows = _rows(found, crop, len(detector.class_names))
            if assumes_pinhole and (undistortion := undistortion_of_crop(crop)):
                rows[:, :4] = undistortion.boxes_back(rows[:, :4])
            elif assumes_pinhole is None:
                _refuse_3d_without_lens(rows, crop)
            kept, counted = _sifted(rows, found, crop, settings.nms)
            parts.append(kept)
            places += [(crop.frame_name, crop.roi)] * len(kept)
            tallies += counted
    table = pd.DataFrame(places, columns=["frame_name", "roi"])
    table = table.assign(**columns_of(NUMBERS, np.concatenate(parts)))
    table["cls_name"] = np.array(detector.class_names, str)[table["cls_id"].astype(int)]
    return pd.concat([conform(table, DETECTIONS), tally_table(tallies)], ignore_index=True)


def _refuse_3d_without_lens(rows: Floats, crop: Crop) -> None:
    """A crop makes its `camera` when it is first asked for it, and then holds it."""
    if crop.lens and "camera" not in vars(crop) and np.isfinite(rows[:, DEPTH]).any():
        raise InputError(
            f"detector: it gave 3D boxes for {crop.frame_name} without using crop.camera, but that"
            " frame has a lens, which crop.intrinsics leaves out. Use crop.camera. Or give the"
            " detector assumes_pinhole = True to get undistorted crops, or False if it knows the"
            " lens already."
        )


def batches(shard: Shard, batch: int, *, for_pinhole: bool = False) -> Iterator[list[Crop]]:
    """Crops of one ROI and one size, so that padding never depends on a crop's neighbours.

    Those `for_pinhole` are also of one size once they are undistorted.
    """
    waiting: dict[object, list[Crop]] = defaultdict(list)
    cameras = cameras_of(shard.frames)
    with ThreadPoolExecutor(2) as decoders:
        images = shard.images or decoders.map(read_rgb, shard.frames["image_path"])
        for row, image in enumerate(images):
            if image is None:
                continue
            for crop in _crops(shard, row, image, cameras[[row]]):
                undistortion = undistortion_of_crop(crop) if for_pinhole else None
                size = undistortion and tuple(undistortion.pinhole.image_px[0])
                key = crop.roi, crop.image.shape, size
                waiting[key].append(crop)
                if len(waiting[key]) == batch:
                    yield waiting.pop(key)
    yield from waiting.values()


def _crops(shard: Shard, row: int, image: Pixels, camera: Cameras) -> Iterator[Crop]:
    refuse_resized(image, camera.image_px[0], shard.frames["image_path"].iloc[row])
    image.flags.writeable = False  # the ROIs share it
    frame_name = shard.frames["frame_name"].iloc[row]
    lens = bent.lens if (bent := camera.lens_camera) else None
    for roi, windows in shard.windows.items():
        x1, y1, x2, y2 = windows[row].astype(int).tolist()
        matrix = camera.cropped(windows[[row]]).matrices[0] if camera.calibrated[0] else None
        yield Crop(image[y1:y2, x1:x2], matrix, frame_name, roi, (x1, y1, x2, y2), lens)


def refuse_resized(image: Pixels, labelled_px: Floats, path: str) -> None:
    if image.shape[1::-1] != tuple(labelled_px):
        raise InputError(
            f"{path} is {image.shape[1]} x {image.shape[0]}, but its labels are for"
            f" {labelled_px[0]:.0f} x {labelled_px[1]:.0f}. Use the image at its original size."
        )


def _rows(found: Detections, crop: Crop, class_count: int) -> Floats:
    """(N, NUMBERS), with the most confident first."""
    fields = (found.boxes, 4), (found.confidence, 1), (found.class_ids, 1), (found.boxes_3d, 7)
    edges = (found.edge_yaw, 1), (found.edge_length, 1), (found.edge_confident, 1)
    count = np.size(found.confidence)

    def columns(values: ArrayLike | None, width: int) -> Floats:
        if values is None:
            return np.full((count, width), np.nan)
        return np.asarray(values, float).reshape(count, width)

    try:
        rows = np.hstack([columns(values, width) for values, width in (*fields, *edges)])
    except ValueError as error:
        raise InputError(
            f"detector: the arrays for {crop.frame_name} differ in length ({error})."
        ) from error
    if not np.isin(rows[:, CLS_ID], np.arange(class_count)).all():
        raise InputError(
            f"detector: a class id for {crop.frame_name} is not among its class_names."
        )
    return rows[np.argsort(-rows[:, CONFIDENCE], kind="stable")]


def _sifted(
    rows: Floats, found: Detections, crop: Crop, nms: NmsSettings
) -> tuple[Floats, list[Tally]]:
    """The rows in the full image after the suppression that all models share, and what is lost."""
    tallies = []

    def tally(kind: Kind, count: int, confidence: float = np.nan) -> None:
        if count or kind is Kind.GIVEN:
            tallies.append(Tally(crop.frame_name, crop.roi, kind.value, count, confidence))

    def without(rows: Floats, lost: Mask, kind: Kind) -> Floats:
        tally(kind, int(lost.sum()), rows[lost, CONFIDENCE].max(initial=-np.inf))
        return rows[~lost]

    tally(Kind.GIVEN, len(rows) + found.not_finite + found.over_cap)
    finite = np.isfinite(rows[:, : CONFIDENCE + 1]).all(axis=1)
    tally(Kind.NOT_FINITE, int((~finite).sum()) + found.not_finite)
    rows = rows[finite]
    tally(Kind.OVER_CAP, found.over_cap, rows[:, CONFIDENCE].min(initial=np.inf))
    alive = survivors(rows[:, :4], rows[:, CLS_ID].astype(int), np.arange(len(rows)), nms.iou)
    rows = without(rows, ~alive, Kind.SUPPRESSED)
    rows = without(rows, np.arange(len(rows)) >= nms.max_det, Kind.OVER_CAP)
    low, high = np.tile(crop.window[:2], 2), np.tile(crop.window[2:], 2)
    rows[:, :4] = np.clip(rows[:, :4] + low, low, high)
    # A box in the padding has no area left. Inverted ones stay, for the sanity check to name.
    return without(rows, (rows[:, 2:4] == rows[:, :2]).any(axis=1), Kind.OUTSIDE_WINDOW), tallies
