"""Each detection as right, wrong or excused by COCO's rules, at ten IoUs and in four sizes."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.overlap import intersection_px
from perfeval.core.mapping import ANY_CLASS, map_labels, rank_order
from perfeval.core.settings.labels import IgnoreSettings
from perfeval.core.spooling import stacked
from perfeval.core.tables import BOX_2D, floats, ints, positions
from perfeval.evaluation.benchmark import Entry, Tables
from perfeval.evaluation.overlaps import boxes_2d
from perfeval.evaluation.precision import EXCUSED, FALSE, TRUE, split_by_class
from perfeval.evaluation.scenes import scene_ids

IOUS = np.linspace(0.5, 0.95, 10)
# Both ends belong to a size, so an area of 32 x 32 is small and medium.
SIZES_PX = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
MAX_DETECTIONS = 100  # of one class in one image
SIDE_DECIMALS = 9
MATCHED_COLUMNS = ["frame_name", "cls_name", "confidence", *BOX_2D]
# A one for each IoU, in the layout of `packed_verdicts`.
AT_EVERY_IOU = sum(1 << 2 * step for step in range(len(IOUS)))
THREADS = min(os.cpu_count() or 1, 4)  # each takes a class at a time


@dataclass(frozen=True)
class _Labels:
    """By frame, and then in the order of their file, which decides between equal overlaps."""

    sample_index: Ints
    cls_ids: Ints
    boxes: Floats
    is_crowd: Mask
    counted: Mask  # (sizes, labels)


def match_tables(entry: Entry, detections: pd.DataFrame) -> Tables:
    """`detections` come by class and rank, with their packed verdicts in a column for each size."""
    frames, names = entry.dataset.frames, entry.taxonomy.names
    scenes, image_ids = scene_ids(frames).astype(np.int32), _image_ids(frames)
    sides, confidence = [floats(detections, n) for n in BOX_2D], floats(detections, "confidence")

    def matched(cls_id: int) -> pd.DataFrame:
        rows = rows_by_class[cls_id]
        order = rank_order(confidence[rows], (image_ids[sample_index[rows]], rows))
        ranked = np.column_stack([side[rows] for side in sides]).take(order, axis=0)
        in_frames = sample_index[rows[order]]
        area_px = _box_areas_px(ranked)
        chosen = np.flatnonzero((labels.cls_ids == cls_id) | (labels.cls_ids == ANY_CLASS))
        places, verdicts = _verdicts(
            (ranked, area_px, in_frames, _in_sizes(area_px)),
            (labels.boxes, label_area_px, labels.is_crowd, labels.counted),
            chosen,
            np.searchsorted(labels.sample_index[chosen], np.arange(len(frames) + 1)),
        )
        columns = {
            "scene_id": scenes[in_frames],
            "cls_id": np.full(len(rows), cls_id, np.int16),
            "place": places,
            **dict(zip(SIZES_PX, verdicts, strict=True)),
        }
        kept = places < MAX_DETECTIONS
        return pd.DataFrame({name: column[kept] for name, column in columns.items()}, copy=False)

    with ThreadPoolExecutor(THREADS) as pool:
        placed = pool.submit(positions, detections["frame_name"], frames["frame_name"])
        labels, cls_ids = _labels(entry), entry.taxonomy.class_ids(detections["cls_name"])
        sample_index, label_area_px = placed.result(), _box_areas_px(labels.boxes)
        # The first group is of unknown frames and classes.
        _, *rows_by_class = split_by_class((cls_ids + 1) * (sample_index >= 0), len(names) + 1)
        del cls_ids
        found = stacked(pool.map(matched, range(len(names))))
    labelled = pd.DataFrame(
        {
            "scene_id": scenes[labels.sample_index],
            "cls_id": labels.cls_ids.astype(np.int16),
            **dict(zip(SIZES_PX, labels.counted, strict=True)),
        }
    )
    return {
        "classes": pd.DataFrame({"cls_name": pd.array(names, "str")}),
        "labels": labelled[labelled["all"]].reset_index(drop=True),
        "detections": found,
    }


def given_numbers(objects: pd.DataFrame, column: str) -> Floats:
    """Of one of the user's columns. NaN where it is absent, empty or no number."""
    if column not in objects:
        return np.full(len(objects), np.nan)
    numbers = pd.to_numeric(objects[column], errors="coerce")
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _labels(entry: Entry) -> _Labels:
    objects = entry.dataset.objects
    cls_ids = entry.taxonomy.class_ids(objects["cls_name"])
    area_px, flags = (given_numbers(objects, column) for column in ("area", "iscrowd"))
    is_region = (objects["ignored_region"] & ~entry.dataset.crowds).to_numpy()
    # A label that says whether it is a crowd is taken at its word, whatever `ignore.*` says.
    is_crowd = is_region | np.where(np.isnan(flags), _ignored(entry), flags == 1)
    is_classless = np.where(flags == 1, is_region & (cls_ids < 0), is_region)
    is_classless |= np.isnan(flags) & is_crowd & (cls_ids < 0)

    sample_index = positions(objects["frame_name"], entry.dataset.frames["frame_name"])
    rows = np.flatnonzero(is_classless | (cls_ids >= 0))
    rows = rows[np.argsort(sample_index[rows], kind="stable")]
    boxes = boxes_2d(objects)[rows]
    area_px = np.where(np.isnan(area_px[rows]), _box_areas_px(boxes), area_px[rows])
    return _Labels(
        sample_index[rows],
        np.where(is_classless, ANY_CLASS, cls_ids)[rows],
        boxes,
        is_crowd[rows],
        _in_sizes(area_px) & ~is_crowd[rows],
    )


def _ignored(entry: Entry) -> Mask:
    """The labels that a rule of `ignore.*` names."""
    ignored = np.zeros(len(entry.dataset.objects), bool)
    if entry.config.ignore != IgnoreSettings():  # mapping takes as long as the matching
        labels = map_labels(entry.dataset, entry.taxonomy, entry.config).rows
        ignored[ints(labels, "source_row")] = labels["ignored"]
    return ignored


def _image_ids(frames: pd.DataFrame) -> Floats:
    """They order the equal scores of two images. Without them, the frames' names do."""
    given = given_numbers(frames, "image_id")
    return given if np.isfinite(given).all() else np.arange(len(frames), dtype=np.float64)


def _box_areas_px(boxes: Floats) -> Floats:
    """Rounding gives back the width and height of COCO's files, which x2 - x1 misses by a bit."""
    width, height = ((boxes[:, n + 2] - boxes[:, n]).round(SIDE_DECIMALS) for n in (0, 1))
    return np.asarray(width * height)


def _in_sizes(area_px: Floats) -> Mask:
    return np.array([(area_px >= low) & (area_px <= high) for low, high in SIZES_PX.values()])


@njit(cache=True, nogil=True, error_model="numpy")
def _verdicts(
    detections: tuple[Floats, Floats, Ints, Mask],
    labels: tuple[Floats, Floats, Mask, Mask],
    chosen: Ints,
    starts: Ints,
) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Of one class's ranked detections: each one's place in its image, and its verdicts by size.

    `chosen` lists the class's labels, and `starts` says where each frame begins in that list.
    """
    boxes, area_px, frames, in_size = detections
    label_boxes, label_area_px, is_crowd, counted = labels
    places, verdicts = np.zeros(len(boxes), np.uint8), np.zeros(in_size.shape, np.uint32)
    taken = np.zeros((len(label_boxes), len(counted), len(IOUS)), np.uint8)
    near, near_ious = np.zeros(len(chosen), np.int64), np.zeros(len(chosen))
    seen = np.zeros(len(starts), np.int64)
    for row in range(len(boxes)):
        frame = frames[row]
        places[row] = seen[frame]
        if seen[frame] == MAX_DETECTIONS:
            continue
        seen[frame] += 1

        near_count = 0
        for n in range(starts[frame], starts[frame + 1]):
            label = chosen[n]
            shared_px = intersection_px(boxes, row, label_boxes, label)
            union_px = area_px[row] + label_area_px[label] - shared_px
            iou = shared_px / (area_px[row] if is_crowd[label] else union_px)
            if iou >= IOUS[0]:
                near[near_count], near_ious[near_count] = label, iou
                near_count += 1

        for size in range(len(counted)):
            unmatched = FALSE if in_size[size, row] else EXCUSED
            packed = 0 if near_count else unmatched * AT_EVERY_IOU
            for step in range(len(IOUS) if near_count else 0):
                best, best_iou, best_counts = -1, IOUS[step], False
                for n in range(near_count):
                    label, iou, counts = near[n], near_ious[n], counted[size, near[n]]
                    if iou < IOUS[step] or taken[label, size, step]:
                        continue
                    # One that counts beats any that does not. Of two equals, the later wins.
                    if counts > best_counts or (counts == best_counts and iou >= best_iou):
                        best, best_iou, best_counts = label, iou, counts
                verdict = unmatched
                if best >= 0:
                    verdict = TRUE if best_counts else EXCUSED
                    taken[best, size, step] = not is_crowd[best]
                packed |= verdict << 2 * step
            verdicts[size, row] = packed
    return places, verdicts
