"""The labels and tracks that nuScenes' tracking benchmark matches, and what sets them apart."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.messages import Message
from perfeval.core.rois import roi_windows, serving, whole_image_roi
from perfeval.core.settings.models import TrackerSettings
from perfeval.core.tables import BOX_3D, CENTER, conform, floats, image_windows, ints, positions
from perfeval.core.world_boxes import WORLD_BOXES, into_world
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.benchmarks.nuscenes_boxes import (
    TRACKED_CLASSES,
    in_view,
    passes_filters,
    samples_of,
    world_boxes,
)
from perfeval.evaluation.benchmarks.nuscenes_caveats import (
    MAX_HARMLESS_FLOOR,
    camera_caveat,
    class_caveats,
    covers_full_circle,
    shared_caveats,
)
from perfeval.evaluation.benchmarks.nuscenes_tracking_paths import (
    with_gaps_filled,
    with_track_scores,
)


@dataclass(frozen=True)
class Tracks:
    labels: pd.DataFrame
    boxes: pd.DataFrame
    caveats: list[Message]


def lacks_tracks(entry: Entry) -> str | None:
    if entry.dataset.world is None:
        return "labels in nuScenes' own tables"
    if (submitted := entry.predictions.world) is not None:
        return None if submitted["track_id"].notna().any() else "a tracking_id on the boxes"
    if _camera_rows(entry)[[*BOX_3D, "track_id"]].dropna().empty:
        return "tracks with 3D boxes"
    return None


def scored_tracks(entry: Entry) -> Tracks:
    frames, is_submission = entry.dataset.frames, entry.predictions.world is not None
    is_all_around = covers_full_circle(entry)
    caveats = [] if is_all_around else [camera_caveat(frames)]
    if not is_submission:
        caveats += _tracker_caveats(entry)
        placed = tracks_in_the_world(entry)
        caveats += _left_out(len(_camera_rows(entry)) - len(placed), "without_3d")
        entry = replace(entry, predictions=replace(entry.predictions, world=placed))
    world = world_boxes(entry, TRACKED_CLASSES)
    labels, boxes = (
        rows[passes_filters(rows, world.racks)] for rows in (world.labels, world.predictions)
    )
    caveats += _left_out(boxes["track_id"].isna().sum(), "without_track")
    samples = _samples_in_time(entry)
    labels, boxes = _numbered(labels, samples), _numbered(boxes.dropna(subset="track_id"), samples)
    ranked = boxes.sort_values("confidence", ascending=False, kind="stable")
    repeats = ranked.index[ranked.duplicated(["sample", "cls_id", "track"])]
    caveats += _left_out(len(repeats), "repeated_track")

    times_us: Ints = np.rint(floats(samples, "time_s") * 1e6).astype(np.int64)
    labels = with_gaps_filled(labels, times_us)
    boxes = with_gaps_filled(with_track_scores(boxes.drop(repeats)), times_us)
    if not is_all_around:  # only now, or an object that leaves the view would be filled in again
        labels, boxes = (_in_view(rows, samples, frames) for rows in (labels, boxes))
    caveats += class_caveats(labels, boxes, TRACKED_CLASSES)
    return Tracks(labels, boxes, [*shared_caveats(entry, world), *caveats])


def _tracker(entry: Entry) -> TrackerSettings | None:
    """None where the tracks were given."""
    config = entry.config
    return config if isinstance(config, TrackerSettings) and config.tracker != "given" else None


def _camera_rows(entry: Entry) -> pd.DataFrame:
    frames, rows = entry.dataset.frames, entry.predictions.rows
    if _tracker(entry) is None:  # a tracker has chosen its ROI already
        rows = rows[serving(rows, whole_image_roi(frames, entry.config))]
    return rows[rows["frame_name"].isin(frames["frame_name"])]


def tracks_in_the_world(entry: Entry) -> pd.DataFrame:
    """Not merged across cameras, which would break tracks."""
    rows, frames = _camera_rows(entry), entry.dataset.frames
    if _tracker(entry):  # it numbers each camera's tracks by themselves
        cameras = frames["camera"].array[positions(rows["frame_name"], frames["frame_name"])]
        rows = rows.assign(track_id=rows["track_id"] + " " + cameras)
    # The order of a table's rows must change nothing.
    rows = rows.sort_values(["frame_name", "track_id", "cls_name", *CENTER])
    return conform(into_world(rows, frames), WORLD_BOXES)


def _tracker_caveats(entry: Entry) -> list[Message]:
    if (tracker := _tracker(entry)) is None:
        return []
    frames, (roi_name, roi) = entry.dataset.frames, next(iter(entry.config.roi.items()))
    caveats = [Message("caveat.tracked_per_camera")] if frames["camera"].nunique() > 1 else []
    if (roi_windows(frames, roi) != image_windows(frames)).any():
        caveats.append(Message("caveat.window"))
    conf = entry.config.operating_conf(roi_name)
    if entry.class_conf:
        conf = max(entry.class_conf.values())
    if tracker.tracker == "bytetrack":
        conf = min(conf, tracker.bytetrack.low_conf)
    if conf > max(MAX_HARMLESS_FLOOR, entry.predictions.origin.score_floor or 0):
        caveats.append(Message("caveat.cut_off", {"conf": conf}))
    return caveats


def _left_out(count: int, reason: str) -> list[Message]:
    return [Message(f"caveat.{reason}", {"count": count})] if count else []


def _samples_in_time(entry: Entry) -> pd.DataFrame:
    """By scene and time, indexed by `sample_id`. The devkit's time is that of the lidar."""
    assert entry.dataset.world is not None, "`lacks_tracks` tells"
    samples, ego = samples_of(entry.dataset.frames), entry.dataset.world().ego_positions
    samples["time_s"] = floats(ego.loc[samples["sample_token"]], "time_s")
    return samples.sort_values(["scene_id", "time_s"])


def _numbered(boxes: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    return boxes[["scene_id", "cls_id", "cls_name", *CENTER, "confidence"]].assign(
        sample=np.argsort(samples.index.to_numpy())[ints(boxes, "sample_id")],
        track=boxes.groupby(["scene_id", "track_id"], sort=False).ngroup(),
    )


def _in_view(boxes: pd.DataFrame, samples: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    tokens = samples["sample_token"].array[ints(boxes, "sample")]
    return boxes[in_view(boxes.assign(sample_token=tokens), frames)]
