"""How KITTI's lines overlap: in the image, on the ground and in space."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.footprints import Footprints, bev_iou, volume_iou
from perfeval.core.geometry.overlap import intersection_px
from perfeval.core.kitti_lines import DONT_CARE, FIELDS_3D, NO_LOCATION, PLACEHOLDERS
from perfeval.core.tables import BOX_2D, SIZE, floats, frame_starts, ints


@dataclass(frozen=True)
class Overlaps:
    """Pairs of a label and a result, ordered by the label's row and then by the result's."""

    label: Ints
    result: Ints
    iou: Floats
    covered_share: Floats  # of the result, which is what counts for DontCare


def has_footprint(lines: pd.DataFrame) -> Mask:
    placed = (floats(lines, ["x", "z"]) != NO_LOCATION).all(axis=1)
    known: Mask = placed & (floats(lines, ["length", "width"]) > 0).all(axis=1)
    return known


def has_volume(lines: pd.DataFrame) -> Mask:
    upright: Mask = (floats(lines, "y") != NO_LOCATION) & (floats(lines, "height") > 0)
    return has_footprint(lines) & upright


def in_image(labels: pd.DataFrame, results: pd.DataFrame) -> Overlaps:
    """In the devkit's own arithmetic, as whole pixels often give an IoU of just the limit."""
    label_boxes, result_boxes = floats(labels, BOX_2D), floats(results, BOX_2D)
    label, result = _touching(labels, label_boxes, results, result_boxes)
    first, second = label_boxes[label], result_boxes[result]
    sides_px = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    shared_px = sides_px.prod(axis=1)
    label_px, result_px = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    iou = shared_px / (result_px + label_px - shared_px)
    return Overlaps(label, result, iou, shared_px / result_px)


def on_ground(labels: pd.DataFrame, results: pd.DataFrame) -> tuple[Overlaps, Overlaps]:
    """Of the footprints, and of the volumes."""
    # The placeholders are a footprint too, so DontCare covers a result that has no 3D box. But
    # they match nothing, and the tracking labels' other placeholders would cover the whole road.
    placed = has_footprint(labels)
    is_region = (labels["cls_name"] == DONT_CARE).to_numpy()
    labels = labels.assign(**{n: labels[n].where(placed, PLACEHOLDERS[n]) for n in FIELDS_3D})
    label_prints, result_prints = _footprints(labels), _footprints(results)
    label, result = _touching(labels, _bounds(label_prints), results, _bounds(result_prints))
    real = (placed | is_region)[label] & (result_prints.size_m[:, :2] > 0).all(axis=1)[result]
    label, result = label[real], result[real]
    flat = _overlaps(label, label_prints, result, result_prints, axes=2)
    solid = has_volume(labels)[label] & has_volume(results)[result] & (flat.iou > 0)
    return flat, _overlaps(label[solid], label_prints, result[solid], result_prints, axes=3)


def _overlaps(
    label: Ints, labels: Footprints, result: Ints, results: Footprints, axes: int
) -> Overlaps:
    first, second = labels[label], results[result]
    iou = (bev_iou if axes == 2 else volume_iou)(first, second)
    label_size, result_size = (each.size_m[:, :axes].prod(axis=1) for each in (first, second))
    shared = iou / (1 + iou) * (label_size + result_size)
    return Overlaps(label, result, iou, shared / result_size)


def _footprints(lines: pd.DataFrame) -> Footprints:
    x_m, bottom_m, z_m, height_m, yaw_rad = floats(lines, ["x", "y", "z", "height", "yaw"]).T
    return Footprints(
        np.column_stack([x_m, z_m, height_m / 2 - bottom_m]),
        np.abs(floats(lines, SIZE)),
        np.column_stack([np.cos(yaw_rad), -np.sin(yaw_rad)]),
    )


def _bounds(footprints: Footprints) -> Floats:
    along, (length_m, width_m, _) = np.abs(footprints.heading), footprints.size_m.T
    reach_m = (along * length_m[:, None] + along[:, ::-1] * width_m[:, None]) / 2
    center_m = footprints.center_m[:, :2]
    return np.hstack([center_m - reach_m, center_m + reach_m])


def _touching(
    labels: pd.DataFrame, label_boxes: Floats, results: pd.DataFrame, result_boxes: Floats
) -> tuple[Ints, Ints]:
    frames = ints(labels, "sample_index")
    starts = frame_starts(results, frames.max(initial=0) + 1)
    boxes = (np.array(each, order="C") for each in (label_boxes, result_boxes))
    label, result = _touching_pairs(*boxes, starts[frames], starts[frames + 1])
    return label, result


@njit(cache=True, nogil=True)
def _touching_pairs(labels: Floats, results: Floats, starts: Ints, stops: Ints) -> Ints:
    pairs, count = np.empty((2, 0), np.int64), 0
    for filling in (False, True):  # the first round only counts
        pairs, count = np.empty((2, count), np.int64), 0
        for label in range(len(labels)):
            for result in range(starts[label], stops[label]):
                if intersection_px(labels, label, results, result) > 0:
                    if filling:
                        pairs[0, count], pairs[1, count] = label, result
                    count += 1
    return pairs
