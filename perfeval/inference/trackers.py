"""Running the chosen tracker on every sequence."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats
from perfeval.core.sequences import Sequences
from perfeval.core.settings.models import TrackerSettings
from perfeval.core.tables import BOX_3D
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.thresholds import reaching
from perfeval.inference.world_tracker import world_track


def tracks_of(
    detections: pd.DataFrame,
    frames: pd.DataFrame,
    taxonomy: Taxonomy,
    conf: Floats,  # by class
    config: TrackerSettings,
) -> pd.DataFrame:
    if not config.track_3d:
        detections = detections.assign(**dict.fromkeys(BOX_3D, np.nan))
    lowest = np.minimum(conf, config.bytetrack.low_conf) if config.tracker == "bytetrack" else conf
    detections, parts = detections[reaching(detections, lowest)], []
    sequences = Sequences(frames)
    for indexes, numbers in zip(sequences.frames, sequences.rows_of(detections), strict=True):
        sequence, rows = frames.iloc[indexes], detections.iloc[numbers]
        if config.tracker == "bytetrack":
            from perfeval.inference.ultralytics.bytetrack import byte_track

            rows = byte_track(rows, sequence, conf, config)
        elif config.tracker == "world":
            rows = world_track(rows, sequence, taxonomy, config)
        parts.append(rows.astype({"track_id": "str"}))
    return pd.concat(parts).sort_values("sample_index", kind="stable", ignore_index=True)
