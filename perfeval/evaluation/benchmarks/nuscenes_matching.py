"""nuScenes detection's matches, as the tables that a run stores.

`labels` and `predictions` hold the boxes that pass the filters, the latter by class and rank. Boxes
are matched three times, as each set of boxes has matches of its own: all around, in view, and
within each range band. A `*_hits` column has a bit for each of DISTANCES_M.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.mapping import rank_order
from perfeval.core.spooling import gathered
from perfeval.core.tables import SIZE, floats, ints, positions
from perfeval.core.world_boxes import ROTATION, VELOCITY
from perfeval.evaluation.benchmark import Tables
from perfeval.evaluation.benchmarks.nuscenes_boxes import (
    CLASSES,
    WorldBoxes,
    in_view_of_sample,
    passes_filters,
)

DISTANCES_M = (0.5, 1.0, 2.0, 4.0)
ERROR_DISTANCE = DISTANCES_M.index(2.0)  # the matches whose errors count
ERRORS = ["trans_err", "scale_err", "orient_err", "vel_err", "attr_err"]
OUT_OF_VIEW = -1  # as a `band_id`
COMPARED = ["cls_id", "x", "y", *SIZE, *ROTATION, *VELOCITY, "attribute"]
Zones = NDArray[np.int16]
Bits = NDArray[np.uint8]


def match_tables(
    boxes: WorldBoxes, frames: pd.DataFrame, band_edges_m: list[float], full_circle: bool
) -> Tables:
    """Without `full_circle`, there are no `circle_hits` and no `circle_errors`."""
    labels, predictions = (
        _counted(side, boxes.racks, frames, band_edges_m)
        for side in (boxes.labels, boxes.predictions)
    )
    labels = labels.sort_values("group", kind="stable", ignore_index=True)
    predictions = gathered(predictions, _rank_order(predictions))

    group_count = frames["sample_token"].nunique() * len(CLASSES)
    starts = np.searchsorted(ints(labels, "group"), np.arange(group_count + 1))
    groups = ints(predictions, "group").copy()
    centers_m = [np.ascontiguousarray(floats(side, ["x", "y"]).T) for side in (labels, predictions)]
    bands = [side["band_id"].to_numpy(copy=True) for side in (labels, predictions)]
    zones = {"view": [np.minimum(band, 0) for band in bands], "band": bands}
    if full_circle:
        zones = {"circle": [np.zeros_like(band) for band in bands], **zones}
    with ThreadPoolExecutor(2) as pool:
        matches = list(pool.map(lambda of: _match(starts, groups, *centers_m, *of), zones.values()))

    tables = {"labels": labels[["scene_id", "cls_id", "band_id"]]}
    for name, (hits, partners) in zip(zones, matches, strict=True):
        predictions[f"{name}_hits"] = hits
        if name != "band":
            found = np.flatnonzero(partners >= 0)
            tables[f"{name}_errors"] = _errors(
                gathered(boxes.labels[COMPARED], ints(labels, "row")[partners[found]]),
                gathered(boxes.predictions[COMPARED], ints(predictions, "row")[found]),
            )
    return tables | {"predictions": predictions.drop(columns=["row", "group", "x", "y"])}


def _counted(
    boxes: pd.DataFrame, racks: pd.DataFrame, frames: pd.DataFrame, band_edges_m: list[float]
) -> pd.DataFrame:
    """The few columns that matching needs, of the boxes that pass the filters."""
    rows = np.flatnonzero(passes_filters(boxes, racks))
    cls_id, sample_id = ints(boxes, "cls_id")[rows], ints(boxes, "sample_id")
    band_id = np.zeros(len(boxes), np.int16)
    for edge_m in band_edges_m:
        band_id += floats(boxes, "range_m") >= edge_m
    band_id[~in_view_of_sample(boxes, sample_id, frames)] = OUT_OF_VIEW
    columns = {
        "row": rows,
        "group": sample_id[rows] * len(CLASSES) + cls_id,
        "scene_id": ints(boxes, "scene_id").astype(np.int32)[rows],
        "cls_id": cls_id.astype(np.int8),
        "band_id": band_id[rows],
        **{name: floats(boxes, name)[rows] for name in ("x", "y", "confidence")},
        "has_velocity": ~np.isnan(floats(boxes, "vx"))[rows],
        "has_attribute": boxes["attribute"].notna().to_numpy()[rows],
    }
    return pd.DataFrame(columns, copy=False)


def _rank_order(predictions: pd.DataFrame) -> Ints:
    """By class and falling confidence. Of equal scores, the devkit takes the later box first."""
    cls_ids, confidence = predictions["cls_id"].to_numpy(), floats(predictions, "confidence")

    def of_class(cls_id: int) -> Ints:
        rows = np.flatnonzero(cls_ids == cls_id)
        return rows[rank_order(confidence[rows], [-rows])]

    with ThreadPoolExecutor(2) as pool:
        return np.concatenate(list(pool.map(of_class, range(len(CLASSES)))))


@njit(cache=True, nogil=True)
def _match(
    starts: Ints,
    groups: Ints,
    labels_m: Floats,
    predictions_m: Floats,
    label_zones: Zones,
    prediction_zones: Zones,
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


def _errors(labels: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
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
    errors = {
        "trans_err": gap(["x", "y"]),
        "scale_err": 1 - shared_m3 / (sum(size.prod(axis=1) for size in sizes_m) - shared_m3),
        "orient_err": np.abs((turn_rad + period_rad / 2) % period_rad - period_rad / 2),
        "vel_err": gap(VELOCITY),
        "attr_err": np.where(wanted >= 0, differs, np.nan),
    }
    return pd.DataFrame(errors)


def _heading_rad(boxes: pd.DataFrame) -> Floats:
    """Of the box's length, seen from above. The quaternion may have any norm."""
    w, x, y, z = floats(boxes, ROTATION).T
    return np.asarray(np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z))
