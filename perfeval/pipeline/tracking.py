"""Tracking and scoring a data set: each scene and camera alone, in time order, on the first ROI."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from perfeval.core.errors import InputError
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.mapping import in_rank_order
from perfeval.core.rois import detections_through, labels_through, roi_windows
from perfeval.core.settings.commands import TrackConfig
from perfeval.core.tables import BOX_2D, BOX_3D, floats, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.overlaps import covered_shares
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.counts import score_sequence
from perfeval.evaluation.tracking.pooling import pooled_measures
from perfeval.inference.world_tracker import has_poses, world_track
from perfeval.io.console import progress

MAX_RANK_LIKE_SHARE = 0.9


@dataclass(frozen=True)
class Scored:
    tracks: pd.DataFrame
    counts: pd.DataFrame
    events: pd.DataFrame
    measures: list[Measure]


@dataclass(frozen=True)
class Tracking:
    inputs: Inputs
    labels: pd.DataFrame
    scored: Scored
    ceiling: Scored | None  # the same tracker on the labels' own boxes
    space: str  # where the tracker worked
    checks: list[Check]


def sequences(frames: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for (scene, camera), sequence in frames.groupby(["scene", frames["camera"].fillna("camera")]):
        yield str(scene), str(camera), sequence.sort_values("time_s", kind="stable")


def track(inputs: Inputs, config: TrackConfig) -> Tracking:
    frames, (roi_name, roi) = inputs.dataset.frames, next(iter(config.roi.items()))
    moving = np.array([traits.moving for traits in inputs.taxonomy.classes.values()])
    windows, min_share = roi_windows(frames, roi), config.ignore.min_inside_share
    labels, ignored = labels_through(windows, inputs.labels.rows, min_share)
    ranked = in_rank_order(inputs.detections.rows)
    detections = detections_through(windows, ranked, roi_name, min_share)
    labels, detections = (rows[moving[ints(rows, "cls_id")]] for rows in (labels, detections))
    conf = config.operating_conf(roi_name)
    _refuse_untrackable(inputs, labels, detections[detections["confidence"] >= conf], config)

    def scored(boxes: pd.DataFrame, threshold: float, *, by_class: bool) -> Scored:
        boxes = boxes if config.track_3d else boxes.assign(**dict.fromkeys(BOX_3D, np.nan))
        tracks = _tracks(boxes, frames, inputs.taxonomy, threshold, config)
        return _score(labels, ignored, tracks, inputs, config, by_class)

    result, ceiling = scored(detections, conf, by_class=True), None
    if config.tracker != "given":
        # The labels give no more than the model could: no depth for a 2D model.
        flat = dict.fromkeys(BOX_3D, np.nan) if detections["z"].isna().all() else {}
        ceiling = scored(labels.assign(confidence=1.0, **flat), 0.5, by_class=False)
    space = "image"
    if config.tracker == "world":
        space = "world" if has_poses(frames) else "camera"
    return Tracking(
        inputs,
        labels,
        result,
        ceiling,
        space,
        [*inputs.checks, track_resets(result.tracks, frames)],
    )


def _refuse_untrackable(
    inputs: Inputs, labels: pd.DataFrame, detections: pd.DataFrame, config: TrackConfig
) -> None:
    frames, source = inputs.dataset.frames, inputs.dataset.source
    if labels.empty:
        raise InputError(
            f"{source} has no labels of a class that is `moving` in"
            f" taxonomy={inputs.taxonomy.name}."
        )
    if (
        labels["track_id"].isna().any()
        or not inputs.dataset.has_scenes
        or frames["time_s"].isna().any()
    ):
        raise InputError(
            f"track needs scenes, times and track ids, which {source} lacks. Use nuScenes,"
            " kitti_tracking, or a table with them."
        )
    if frames.duplicated(["scene", "camera", "time_s"]).any():
        raise InputError(
            f"{source} has two frames of one scene and camera at the same time. Correct them."
        )
    if config.tracker == "given" and detections["track_id"].isna().any():
        raise InputError("tracker=given needs a track id on every prediction. Use tracker=world.")
    for name, rows in (
        (source, labels),
        ("predictions", detections if config.tracker == "given" else labels[:0]),
    ):
        if (twice := rows[rows.duplicated(["sample_index", "track_id"])]).size:
            frame = frames["frame_name"].iloc[twice["sample_index"].iloc[0]]
            raise InputError(
                f"{name}: frame {frame} has the track id {twice['track_id'].iloc[0]} twice."
                " Remove one."
            )


def _tracks(
    detections: pd.DataFrame,
    frames: pd.DataFrame,
    taxonomy: Taxonomy,
    conf: float,
    config: TrackConfig,
) -> pd.DataFrame:
    lowest = min(conf, config.bytetrack.low_conf) if config.tracker == "bytetrack" else conf
    detections, parts = detections[detections["confidence"] >= lowest], []
    for *_, sequence in sequences(frames):
        rows = detections[detections["sample_index"].isin(sequence.index)]
        if config.tracker == "bytetrack":
            from perfeval.inference.ultralytics.bytetrack import byte_track

            rows = byte_track(rows, sequence, conf, config)
        elif config.tracker == "world":
            rows = world_track(rows, sequence, taxonomy, config)
        parts.append(rows.astype({"track_id": "str"}))
    return pd.concat(parts).sort_values("sample_index", kind="stable", ignore_index=True)


def _score(
    labels: pd.DataFrame,
    ignored: pd.DataFrame,
    tracks: pd.DataFrame,
    inputs: Inputs,
    config: TrackConfig,
    by_class: bool,
) -> Scored:
    frames, names = inputs.dataset.frames, inputs.taxonomy.names
    covered = covered_shares(tracks, ignored, len(frames))[0] >= config.ignore.min_covered_share
    marked = tracks.assign(covered=covered)
    classes = np.unique(labels["cls_id"]).tolist() if by_class else []
    counts, events, listed = [], [], list(sequences(frames))
    with progress("scoring tracks", len(listed)) as advance:
        for scene, camera, sequence in listed:
            both = [rows[rows["sample_index"].isin(sequence.index)] for rows in (labels, marked)]
            for cls_id in [None, *classes]:
                truth, found = (
                    rows if cls_id is None else rows[rows["cls_id"] == cls_id] for rows in both
                )
                found = _without_excused(truth, found, config.iou)
                totals, breaks = score_sequence(truth, found, sequence.index.to_numpy(), config.iou)
                name = None if cls_id is None else names[cls_id]
                counts.append({"scene": scene, "camera": camera, "cls_name": name, **totals})
                if cls_id is None:
                    events.append(breaks)
            advance(1)
    table = pd.DataFrame(counts).astype({"cls_name": "str"})
    resamples = Resamples.of_scenes(
        frames["scene"].nunique(), config.bootstrap.resamples, config.seed
    )
    return Scored(
        tracks,
        table,
        pd.concat(events, ignore_index=True),
        pooled_measures(table, frames, resamples),
    )


def _without_excused(labels: pd.DataFrame, tracks: pd.DataFrame, min_iou: float) -> pd.DataFrame:
    """A box inside an ignored one does not count, unless it matches a label."""
    kept, boxes = ~tracks["covered"].to_numpy(), (floats(labels, BOX_2D), floats(tracks, BOX_2D))
    label_frames, track_frames = ints(labels, "sample_index"), ints(tracks, "sample_index")
    for frame in np.unique(track_frames[~kept]):
        rows = np.flatnonzero(track_frames == frame)
        iou = iou_matrix(boxes[0][label_frames == frame], boxes[1][rows])
        matched = linear_sum_assignment(iou * (iou >= min_iou), maximize=True)
        kept[rows[matched[1][iou[matched] >= min_iou]]] = True
    return tracks[kept]


def track_resets(tracks: pd.DataFrame, frames: pd.DataFrame) -> Check:
    """A tracker that starts afresh on every frame numbers its boxes 1 to N, whatever N is."""
    ids = (
        pd.to_numeric(tracks["track_id"], errors="coerce")
        .groupby(tracks["sample_index"])
        .agg(["size", "min", "max"])
    )
    ranks = (ids["min"] <= 1) & (ids["max"] - ids["min"] == ids["size"] - 1)
    # While the same objects stay in view, real ids are 1 to N as well.
    changed = ids.index.isin(
        frames.index[:0].append(
            [
                sequence.index[ids["size"].reindex(sequence.index).diff().abs() > 0]
                for *_, sequence in sequences(frames)
            ]
        )
    )
    if changed.sum() < 3:
        return Check(
            "track_resets", "not_applicable", "The number of tracks changes too seldom to tell."
        )
    share = ranks[changed].mean()
    detail = (
        f"In {share:.0%} of the {changed.sum():,} frames where the number of tracks changes, the"
        " ids are just 1 to N."
    )
    if share > MAX_RANK_LIKE_SHARE:
        return Check(
            "track_resets", "warn", f"{detail} The tracker seems to be restarted on every frame."
        )
    return Check("track_resets", "pass", detail)
