"""nuScenes detection's matches, as the tables that a run stores.

`labels` and `predictions` hold the boxes that pass the filters, the latter by class and rank. Boxes
are matched three times, as each set of boxes has matches of its own: all around, in view, and
within each range band. A `*_hits` column has a bit for each of DISTANCES_M.
"""

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import SIZE, floats, ints, positions
from perfeval.core.world_boxes import ROTATION, VELOCITY
from perfeval.evaluation.benchmark import Tables
from perfeval.evaluation.benchmarks.nuscenes_boxes import (
    CLASSES,
    WorldBoxes,
    in_view,
    passes_filters,
)

DISTANCES_M = (0.5, 1.0, 2.0, 4.0)
ERROR_DISTANCE = DISTANCES_M.index(2.0)  # the matches whose errors count
ERRORS = ["trans_err", "scale_err", "orient_err", "vel_err", "attr_err"]
OUT_OF_VIEW = -1  # as a `band_id`
Bits = NDArray[np.uint8]


def match_tables(
    boxes: WorldBoxes, frames: pd.DataFrame, band_edges_m: list[float], full_circle: bool
) -> Tables:
    """Without `full_circle`, there are no `circle_hits` and no `circle_errors`."""
    labels, predictions = (
        _counted(side, boxes.racks, frames, band_edges_m)
        for side in (boxes.labels, boxes.predictions)
    )
    labels = labels.sort_values("group", kind="stable")
    # Of equal scores, the devkit takes the later box first.
    rising = np.argsort(floats(predictions, "confidence"), kind="stable")
    order = rising[::-1][np.argsort(predictions["cls_id"].to_numpy()[rising[::-1]], kind="stable")]
    predictions = predictions.take(order).reset_index(drop=True)

    group_count = frames["sample_token"].nunique() * len(CLASSES)
    starts = np.searchsorted(ints(labels, "group"), np.arange(group_count + 1))
    groups = ints(predictions, "group").copy()
    centers_m = [np.ascontiguousarray(floats(side, ["x", "y"]).T) for side in (labels, predictions)]
    bands = [ints(side, "band_id").copy() for side in (labels, predictions)]
    zones = {"band": bands, "view": [np.minimum(band, 0) for band in bands]}
    if full_circle:
        zones["circle"] = [np.zeros_like(band) for band in bands]

    tables, stored = {}, ["scene_id", "cls_id", "band_id"]
    for name, (label_zones, prediction_zones) in zones.items():
        hits, partners = _match(starts, groups, *centers_m, label_zones, prediction_zones)
        predictions[f"{name}_hits"] = hits
        if name != "band":
            found = predictions[partners >= 0]
            errors = _errors(
                boxes.labels.take(ints(labels, "row")[partners[partners >= 0]]),
                boxes.predictions.take(ints(found, "row")),
            )
            tables[f"{name}_errors"] = pd.DataFrame(errors)
    return tables | {
        "labels": labels[stored].reset_index(drop=True),
        "predictions": predictions.drop(columns=["row", "group", "x", "y"]),
    }


def _counted(
    boxes: pd.DataFrame, racks: pd.DataFrame, frames: pd.DataFrame, band_edges_m: list[float]
) -> pd.DataFrame:
    """The few columns that matching needs, of the boxes that pass the filters."""
    rows = np.flatnonzero(passes_filters(boxes, racks))
    cls_id = ints(boxes, "cls_id")[rows]
    band_id = np.searchsorted(band_edges_m, floats(boxes, "range_m")[rows], side="right")
    columns = {
        "row": rows,
        "group": ints(boxes, "sample_id")[rows] * len(CLASSES) + cls_id,
        "scene_id": ints(boxes, "scene_id")[rows].astype(np.int32),
        "cls_id": cls_id.astype(np.int8),
        "band_id": np.where(in_view(boxes, frames)[rows], band_id, OUT_OF_VIEW).astype(np.int16),
        **{name: floats(boxes, name)[rows] for name in ("x", "y", "confidence")},
        "has_velocity": ~np.isnan(floats(boxes, "vx")[rows]),
        "has_attribute": boxes["attribute"].notna().to_numpy()[rows],
    }
    return pd.DataFrame(columns, copy=False)


@njit(cache=True, nogil=True)
def _match(
    starts: Ints,
    groups: Ints,
    labels_m: Floats,
    predictions_m: Floats,
    label_zones: Ints,
    prediction_zones: Ints,
) -> tuple[Bits, Ints]:
    """Each prediction in turn takes the nearest free label of its sample, class and zone.

    Centres are (2, N). It gives the hits, and the label that was taken at ERROR_DISTANCE, or -1.
    """
    taken = np.zeros(len(label_zones), np.uint8)
    hits, partners = np.zeros(len(groups), np.uint8), np.full(len(groups), -1)
    near, near_m = np.empty(len(label_zones), np.int64), np.empty(len(label_zones))
    for row, group in enumerate(groups):
        if prediction_zones[row] == OUT_OF_VIEW:
            continue
        count = 0
        for label in range(starts[group], starts[group + 1]):
            squared = (labels_m[0, label] - predictions_m[0, row]) ** 2
            squared += (labels_m[1, label] - predictions_m[1, row]) ** 2
            if squared < DISTANCES_M[-1] ** 2 and label_zones[label] == prediction_zones[row]:
                near[count], near_m[count] = label, np.sqrt(squared)
                count += 1
        for step in range(len(DISTANCES_M) if count else 0):
            best, best_m = -1, DISTANCES_M[step]
            for place in range(count):
                if near_m[place] < best_m and not taken[near[place]] >> step & 1:
                    best, best_m = near[place], near_m[place]
            if best >= 0:
                taken[best] |= 1 << step
                hits[row] |= 1 << step
                if step == ERROR_DISTANCE:
                    partners[row] = best
    return hits, partners


def _errors(labels: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, Floats]:
    """Of pairs. NaN where either lacks a velocity, or the label an attribute."""

    def gap(columns: list[str]) -> Floats:
        difference = floats(labels, columns) - floats(predictions, columns)
        return np.asarray(np.linalg.norm(difference, axis=1))

    sizes_m = floats(labels, SIZE), floats(predictions, SIZE)
    shared_m3 = np.minimum(*sizes_m).prod(axis=1)
    # A barrier looks the same from either end.
    period_rad = np.where(ints(labels, "cls_id") == CLASSES.index("barrier"), np.pi, 2 * np.pi)
    turn_rad = _heading_rad(labels) - _heading_rad(predictions)
    attributes = labels["attribute"].dropna().unique()
    wanted, given = (positions(side["attribute"], attributes) for side in (labels, predictions))
    differs: Mask = wanted != given
    return {
        "trans_err": gap(["x", "y"]),
        "scale_err": 1 - shared_m3 / (sum(size.prod(axis=1) for size in sizes_m) - shared_m3),
        "orient_err": np.abs((turn_rad + period_rad / 2) % period_rad - period_rad / 2),
        "vel_err": gap(VELOCITY),
        "attr_err": np.where(wanted >= 0, differs, np.nan),
    }


def _heading_rad(boxes: pd.DataFrame) -> Floats:
    """Of the box's length, seen from above. The quaternion may have any norm."""
    w, x, y, z = floats(boxes, ROTATION).T
    return np.asarray(np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z))
