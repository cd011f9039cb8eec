"""Tracking and scoring a data set: each scene and camera alone, in time order, on the first ROI."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats
from perfeval.core.predictions import Predictions
from perfeval.core.sequences import Sequences
from perfeval.core.settings.commands import TrackConfig
from perfeval.core.tables import BOX_3D, DETECTIONS, conform, floats, ints
from perfeval.evaluation.checks import Check, class_space
from perfeval.evaluation.conventions.check import Finding
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.boxes import moving_classes, tracking_boxes
from perfeval.evaluation.tracking.pooling import pooled_measures
from perfeval.evaluation.tracking.scoring import score_tracks
from perfeval.inference.trackers import tracks_of
from perfeval.inference.world_tracker import has_poses
from perfeval.io.console import progress
from perfeval.pipeline.benchmarks import BenchmarkScores, benchmark_scores, entry_of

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
    conventions: Sequence[Finding] = ()


def track(inputs: Inputs, config: TrackConfig) -> Tracking:
    frames, boxes = inputs.dataset.frames, tracking_boxes(inputs, config.tracker)
    resamples = _resamples(frames, config)

    def scored(detections: pd.DataFrame, conf: Floats, *, by_class: bool) -> Scored:
        tracks = tracks_of(detections, frames, inputs.taxonomy, conf, config)
        with progress("scoring tracks", len(Sequences(frames))) as advance:
            counts, events = score_tracks(boxes, tracks, inputs, by_class=by_class, advance=advance)
        return Scored(tracks, counts, events, pooled_measures(counts, frames, resamples))

    result, ceiling = scored(boxes.detections, boxes.conf, by_class=True), None
    if config.tracker != "given":
        # The labels give no more than the model could: no depth for a 2D model.
        flat = dict.fromkeys(BOX_3D, np.nan) if boxes.detections["z"].isna().all() else {}
        ceiling = scored(
            boxes.labels.assign(confidence=1.0, **flat),
            np.full_like(boxes.conf, 0.5),
            by_class=False,
        )
    space = "image"
    if config.tracker == "world":
        space = "world" if has_poses(frames) else "camera"
    checks = track_resets(result.tracks, frames), moving_classes(boxes, inputs.taxonomy.names)
    return Tracking(inputs, boxes.labels, result, ceiling, space, [*_of_moving(inputs), *checks])


def _of_moving(inputs: Inputs) -> list[Check]:
    """The run's checks. A model that lacks a class which is not tracked loses nothing here."""
    objects, taxonomy = inputs.dataset.objects, inputs.taxonomy
    moving = [number for number, traits in enumerate(taxonomy.classes.values()) if traits.moving]
    objects = objects[np.isin(taxonomy.class_ids(objects["cls_name"]), moving)]
    given = inputs.predictions.origin.classes
    labelled = objects["cls_name"][~objects["ignored_region"]].unique().tolist()
    if not set(taxonomy.targets(given)) & set(taxonomy.targets(labelled)):
        return inputs.checks
    anew = class_space(given, replace(inputs.dataset, objects=objects), taxonomy)
    return [anew if check.name == anew.name else check for check in inputs.checks]


def tracking_benchmarks(tracking: Tracking, config: TrackConfig) -> BenchmarkScores:
    """A file's own tracks are entered whole, as its benchmark's tools would take them."""
    inputs, frames = tracking.inputs, tracking.inputs.dataset.frames
    predictions = inputs.predictions
    if config.tracker != "given":
        tracks = tracking.scored.tracks
        rows = tracks.assign(
            frame_name=frames["frame_name"].array[ints(tracks, "sample_index")],
            cls_name=predictions.rows["cls_name"].array[ints(tracks, "detection_id")],
        )
        predictions = Predictions(conform(rows, DETECTIONS), predictions.origin)
    resamples = _resamples(frames, config)
    entry = entry_of(inputs, predictions)
    if inputs.thresholds:
        entry = replace(entry, class_conf=inputs.thresholds.of_view(next(iter(config.roi))))
    return benchmark_scores(entry, config, resamples, tracks=True)


def _resamples(frames: pd.DataFrame, config: TrackConfig) -> Resamples:
    return Resamples.of_scenes(frames["scene"].nunique(), config.bootstrap.resamples, config.seed)


def track_resets(tracks: pd.DataFrame, frames: pd.DataFrame) -> Check:
    """A tracker that starts afresh on every frame numbers its boxes 1 to N, whatever N is."""
    ids = (
        pd.to_numeric(tracks["track_id"], errors="coerce")
        .groupby(tracks["sample_index"])
        .agg(["size", "min", "max"])
    )
    ranks = (ids["min"] <= 1) & (ids["max"] - ids["min"] == ids["size"] - 1)
    # While the same objects stay in view, real ids are 1 to N as well.
    sizes = floats(ids.reindex(frames.index), "size")
    orders = Sequences(frames).frames
    changes = [order[1:][np.abs(np.diff(sizes[order])) > 0] for order in orders]
    changed = ids.index.isin(np.concatenate(changes))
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
