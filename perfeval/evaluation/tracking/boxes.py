"""Which labels and detections take part in tracking: those of moving classes in the first ROI."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats
from perfeval.core.mapping import ANY_CLASS, in_rank_order
from perfeval.core.rois import detections_through, labels_through, roi_windows
from perfeval.core.tables import ints
from perfeval.core.thresholds import conf_by_class, reaching
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs

# An assignment weighs each label of a frame against each track: 200 MB at this many of both.
MAX_FRAME_BOXES = 5_000


@dataclass(frozen=True)
class TrackingBoxes:
    labels: pd.DataFrame  # those that count
    ignored: pd.DataFrame
    static_labels: pd.DataFrame  # of classes that are not `moving`
    detections: pd.DataFrame
    static_detections: pd.DataFrame
    conf: Floats  # by class


def tracking_boxes(inputs: Inputs, tracker: str) -> TrackingBoxes:
    settings = inputs.config
    roi_name, roi = next(iter(settings.roi.items()))
    windows, min_share = roi_windows(inputs.dataset.frames, roi), settings.ignore.min_inside_share
    labels, ignored = labels_through(windows, inputs.labels.rows, min_share)
    ranked = in_rank_order(inputs.detections.rows)
    detections = detections_through(windows, ranked, roi_name, min_share)

    moving = np.array([traits.moving for traits in inputs.taxonomy.classes.values()])
    classed = pd.concat([labels, ignored[ignored["cls_id"] != ANY_CLASS]], ignore_index=True)
    is_tracked = moving[ints(detections, "cls_id")]
    class_conf = inputs.thresholds.of_view(roi_name) if inputs.thresholds else {}
    boxes = TrackingBoxes(
        labels[moving[ints(labels, "cls_id")]],
        ignored,
        classed[~moving[ints(classed, "cls_id")]],
        detections[is_tracked],
        detections[~is_tracked],
        conf_by_class(class_conf, settings.operating_conf(roi_name), inputs.taxonomy),
    )
    confident = boxes.detections[reaching(boxes.detections, boxes.conf)]
    _refuse_untrackable(inputs, boxes.labels, confident, tracker)
    _refuse_crowds(inputs.dataset.frames, boxes.labels, confident)
    return boxes


def moving_classes(boxes: TrackingBoxes, class_names: list[str]) -> Check:
    """Names what tracking does not score, because its class is not `moving`."""
    labels = boxes.static_labels[~boxes.static_labels["ignored"]]
    detections = boxes.static_detections[reaching(boxes.static_detections, boxes.conf)]
    findings = []
    for rows, fate in (
        (labels, "Labels that are ignored, so that a track on one is neither right nor wrong"),
        (detections, "Predictions that are not tracked"),
    ):
        counts = np.bincount(ints(rows, "cls_id"))
        named = [f"{class_names[n]} ({counts[n]:,})" for n in np.flatnonzero(counts)]
        if named:
            findings.append(f"{fate}: {listing(named)}.")
    if not findings:
        return Check("moving_classes", "pass", "Every box is of a class that is `moving`.")
    cure = "To score a class, give it `moving: true` in a taxonomy."
    return Check(
        "moving_classes", "warn", " ".join(["Only `moving` classes count.", *findings, cure])
    )


def _refuse_crowds(frames: pd.DataFrame, labels: pd.DataFrame, detections: pd.DataFrame) -> None:
    for name, rows, cure in (
        ("labels", labels, "Narrow the first ROI"),
        ("predictions", detections, "Raise conf"),
    ):
        counts = np.bincount(ints(rows, "sample_index"), minlength=1)
        if counts.max() > MAX_FRAME_BOXES:
            raise InputError(
                f"Frame {frames['frame_name'].iloc[counts.argmax()]} has {counts.max():,} {name} to"
                f" track, and the limit is {MAX_FRAME_BOXES:,}. {cure}, or track fewer classes."
            )


def _refuse_untrackable(
    inputs: Inputs, labels: pd.DataFrame, detections: pd.DataFrame, tracker: str
) -> None:
    frames, source = inputs.dataset.frames, inputs.dataset.source
    if labels.empty:
        raise InputError(
            f"{source} has no labels of a class that is `moving` in"
            f" taxonomy={inputs.taxonomy.name}. Give those to track `moving: true` in a taxonomy."
        )
    lacking = {
        "a track_id on every label": labels["track_id"].isna().any(),
        "scenes": not inputs.dataset.has_scenes,
        "time_s on every frame": frames["time_s"].isna().any(),
    }
    if any(lacking.values()):
        needs = " and ".join(what for what, lacks in lacking.items() if lacks)
        raise InputError(
            f"track needs {needs}, which {source} lacks. Use nuScenes, kitti_tracking, BDD100K's"
            " videos, a COCO file of videos with data.fps, or a table with scenes, times and track"
            " ids."
        )
    if frames.duplicated(["scene", "camera", "time_s"]).any():
        raise InputError(
            f"{source} has two frames of one scene and camera at the same time. Correct them."
        )
    if tracker == "given" and detections["track_id"].isna().any():
        raise InputError("tracker=given needs a track id on every prediction. Use tracker=world.")
    for name, rows in (
        (source, labels),
        ("predictions", detections if tracker == "given" else labels[:0]),
    ):
        if (twice := rows[rows.duplicated(["sample_index", "track_id"])]).size:
            frame = frames["frame_name"].iloc[twice["sample_index"].iloc[0]]
            raise InputError(
                f"{name}: frame {frame} has the track id {twice['track_id'].iloc[0]} twice."
                " Remove one."
            )
