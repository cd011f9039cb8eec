"""Ultralytics' ByteTrack, with its time constants in seconds and not in frames at 30 Hz."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from ultralytics.engine.results import Boxes
from ultralytics.trackers.byte_tracker import BYTETracker

from perfeval.core.geometry import Floats
from perfeval.core.settings.models import TrackerSettings
from perfeval.core.tables import BOX_2D, columns_of, floats, ints
from perfeval.core.thresholds import reaching

DESIGN_RATE_HZ = 30


def byte_track(
    detections: pd.DataFrame, frames: pd.DataFrame, by_class: Floats, config: TrackerSettings
) -> pd.DataFrame:
    """One sequence. Gives the confirmed tracks, with the boxes of its own filter."""
    step_s = float(np.median(np.diff(frames["time_s"]))) if len(frames) > 1 else 1 / DESIGN_RATE_HZ
    # It knows one threshold. So a box that reaches its class's is lifted to the highest.
    conf = float(by_class[ints(detections, "cls_id")].max(initial=by_class.min()))
    scores = floats(detections, "confidence")
    lifted = np.where(reaching(detections, by_class), np.maximum(scores, conf), scores)
    given = floats(detections.assign(confidence=lifted), [*BOX_2D, "confidence", "cls_id"])
    settings = SimpleNamespace(
        track_high_thresh=conf,
        new_track_thresh=conf,
        track_low_thresh=config.bytetrack.low_conf,
        track_buffer=max(round(config.max_lost_s / step_s), 1),
        match_thresh=config.bytetrack.match_cost,
        # It multiplies overlap by score, which only means something for a probability.
        fuse_score=bool(detections["confidence"].between(0, 1).all()),
    )
    tracker = BYTETracker(settings)
    parts = [detections.iloc[:0].assign(track_id=0)]
    by_frame = detections.groupby("sample_index").indices
    for sample_index, frame in frames.iterrows():
        places = by_frame.get(sample_index, [])
        rows, boxes = (
            detections.iloc[places],
            Boxes(given[places], (frame["height"], frame["width"])),
        )
        found = tracker.update(boxes).reshape(-1, 8).astype(float)
        taken = rows.iloc[found[:, 7].astype(int)]
        parts.append(
            taken.assign(track_id=found[:, 4].astype(int), **columns_of(BOX_2D, found[:, :4]))
        )
    return pd.concat(parts)
