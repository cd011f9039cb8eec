"""An entry's labels and results as KITTI's tools would read them.

Both are KITTI_LINES (core/kitti_lines.py) with `sample_index`: by frame, and within a frame in the
file's order. Rows that did not come from KITTI's files are made from our tables.
"""

import numpy as np
import pandas as pd

from perfeval.core.geometry.boxes import wrap_angle
from perfeval.core.geometry.windows import area_px
from perfeval.core.kitti_lines import DONT_CARE, with_placeholders
from perfeval.core.rois import roi_windows, serving
from perfeval.core.spooling import taken
from perfeval.core.tables import (
    BOX_3D,
    CAMERA_OFFSET,
    CENTER,
    floats,
    image_windows,
    positions,
)
from perfeval.core.taxonomy import Taxonomy, folded
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.benchmarks.kitti_rules import CLASSES

SITTING_IN_TRACKS = "Person"  # the tracking labels' name for Person_sitting, which stays


def kitti_labels(entry: Entry) -> pd.DataFrame:
    dataset = entry.dataset
    if dataset.as_written is not None:
        return _entered(dataset.as_written, entry)
    objects = dataset.objects
    objects = objects.assign(
        cls_name=objects["cls_name"].mask(objects["ignored_region"], DONT_CARE),
        occluded=objects["difficulty"],
    )
    if dataset.family not in ("kitti", "kitti_tracking"):  # a converted data set keeps its family
        # A column of the user's with that name may have any unit.
        objects = _with_people(objects.drop(columns="truncated", errors="ignore"), entry)
    return _entered(_as_lines(objects, entry), entry)


def kitti_results(entry: Entry) -> pd.DataFrame:
    """With `confidence`."""
    predictions = entry.predictions
    if predictions.as_written is not None:
        lines = predictions.as_written
        is_tracking = entry.dataset.family == "kitti_tracking"
        return _entered(lines if is_tracking else _with_people(lines, entry), entry)
    wanted = serving(predictions.rows, _widest_roi(entry))
    rows = predictions.rows if wanted.all() else taken(predictions.rows, wanted)
    return _entered(_as_lines(_with_people(rows, entry), entry), entry)


def saw_only_a_window(entry: Entry) -> bool:
    """Whether the results were made for an ROI that leaves out part of an image."""
    name, frames = _widest_roi(entry), entry.dataset.frames
    if name is None:
        return False
    return bool((roi_windows(frames, entry.config.roi[name]) != image_windows(frames)).any())


def _widest_roi(entry: Entry) -> str | None:
    """Of those that rows were made for. None if they serve any."""
    predictions, frames = entry.predictions, entry.dataset.frames
    made_for = set(predictions.rows["roi"].dropna().unique())
    if made_for:  # a model may have found nothing in the widest
        made_for |= set(predictions.origin.windows or ())
    areas_px = {
        name: area_px(roi_windows(frames, roi)).sum()
        for name, roi in entry.config.roi.items()
        if name in made_for
    }
    return max(areas_px, key=lambda name: areas_px[name], default=None)


def _with_people(rows: pd.DataFrame, entry: Entry) -> pd.DataFrame:
    """Outside KITTI's tracking files a `Person` need not sit, unless the taxonomy says so."""
    if entry.taxonomy.target(SITTING_IN_TRACKS) == "Person_sitting":
        return rows
    return rows.assign(cls_name=rows["cls_name"].replace(SITTING_IN_TRACKS, "Pedestrian"))


def _as_lines(rows: pd.DataFrame, entry: Entry) -> pd.DataFrame:
    frames = entry.dataset.frames
    offset_m = np.nan_to_num(floats(frames, CAMERA_OFFSET))
    center_m = floats(rows, CENTER) - offset_m[positions(rows["frame_name"], frames["frame_name"])]
    x_m, y_m, z_m = center_m.T
    rows = rows.assign(
        x=x_m,
        y=y_m + floats(rows, "height") / 2,
        z=z_m,
        alpha=wrap_angle(floats(rows, "yaw") - np.arctan2(x_m, z_m)),
        track_id=_track_numbers(rows["track_id"]),
    )
    rows.loc[rows[BOX_3D].isna().any(axis=1), [*BOX_3D, "alpha"]] = np.nan
    return with_placeholders(rows)


def _track_numbers(track_ids: "pd.Series[str]") -> "pd.Series[float]":
    """Ids that are plain numbers stay. Else all are numbered anew."""
    codes, distinct = pd.factorize(track_ids)
    if distinct.astype("str").str.fullmatch(r"0|[1-9][0-9]{0,8}").all():
        return track_ids.astype("float64")
    return pd.Series(codes, track_ids.index, "float64")


def _entered(lines: pd.DataFrame, entry: Entry) -> pd.DataFrame:
    kitti = entry.built_in("kitti")
    codes, names = pd.factorize(lines["cls_name"])
    spelled = pd.array([_kitti_name(name, kitti, entry.taxonomy) for name in names], "str")
    sample_index = positions(lines["frame_name"], entry.dataset.frames["frame_name"])
    order = np.argsort(sample_index, kind="stable")[np.count_nonzero(sample_index < 0) :]
    lines = lines.assign(cls_name=spelled[codes], sample_index=sample_index)
    return taken(lines, order)


def _kitti_name(name: str, kitti: Taxonomy, users: Taxonomy) -> str:
    """A name that KITTI knows keeps its class, whatever the user merges. An unknown one stays."""
    if folded(name) == folded(DONT_CARE):
        return DONT_CARE
    if name == SITTING_IN_TRACKS:
        return name
    if known := kitti.target(name):
        return known
    if (users_class := users.target(name)) is None:
        return name
    if known := kitti.target(users_class):
        return known
    # A class of the user's, such as `vehicle`, stands for the one scored class that maps into it.
    members = [scored for scored in CLASSES if users.target(scored) == users_class]
    return members[0] if len(members) == 1 else name
