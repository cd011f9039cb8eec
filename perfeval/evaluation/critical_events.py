"""The table of critical misses and of phantoms in the path, and what it could not know."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry.footprints import ground_distance_m
from perfeval.core.messages import Message
from perfeval.core.tables import BOX_2D, BOX_3D, floats, ints
from perfeval.evaluation.attributes import categories
from perfeval.evaluation.events import NO_EVENT, miss_events
from perfeval.evaluation.objects import path_names
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.path import PathScreen, timing

MISS, PHANTOM = "miss", "phantom"
MOMENT = ["ttc_s", "gap_m", "closing_speed_mps", "critical"]
OF_OBJECT = ["sample_index", "cls_id", "track_id", "error_kind", "range_m", *BOX_2D, *BOX_3D]
COLUMNS = [
    *("kind", "cls_name", "track_id", "scene", "camera", "frame_name", "time_s", *MOMENT),
    *("frames", "start_s", "end_s", "nearest_gap_m", "confidence", "error_kind", "range_m"),
    *(*BOX_2D, *BOX_3D, "sample_index"),
]


def critical_events(outcomes: Outcomes) -> pd.DataFrame:
    """Each by its worst moment, the lowest time to collision first. Those without one follow."""
    labels, unmatched, frames = outcomes.labels, outcomes.unmatched, outcomes.frames
    is_missed = labels["critical"].to_numpy(bool, na_value=False) & ~labels["found_at_conf"]
    missed = labels.loc[is_missed, [*OF_OBJECT, *MOMENT, "label_id"]]
    misses = missed.assign(event=miss_events(missed, outcomes.screen), confidence=np.nan)
    false = unmatched.loc[
        unmatched["phantom"] != NO_EVENT, [*OF_OBJECT, *MOMENT, "in_path", "confidence", "phantom"]
    ]
    phantoms = _with_speeds(false.rename(columns={"phantom": "event"}), outcomes.screen)
    phantoms = phantoms[phantoms["in_path"].to_numpy(bool, na_value=False)]
    events = _worst_first(
        pd.concat(
            _worst_moments(rows, outcomes.screen).assign(kind=kind)
            for kind, rows in ((MISS, misses), (PHANTOM, phantoms))
        )
    ).reset_index(drop=True)
    of_frame = frames[["scene", "camera", "frame_name", "time_s"]].take(
        ints(events, "sample_index")
    )
    return pd.concat([events, of_frame.reset_index(drop=True)], axis=1).assign(
        cls_name=categories(ints(events, "cls_id"), outcomes.taxonomy.names)
    )[COLUMNS]


def _with_speeds(phantoms: pd.DataFrame, screen: PathScreen) -> pd.DataFrame:
    """Where the model gives no track or velocity, the event is the track.

    Its ranges are far noisier than a label's, so one line is fitted through all of them.
    """
    drive, frames = screen.drive, ints(phantoms, "sample_index")
    _, firsts, event = np.unique(ints(phantoms, "event"), True, True)
    time_s = drive.time_s[frames] - drive.time_s[frames[firsts]][event]
    time_s -= (np.bincount(event, time_s) / np.bincount(event))[event]
    range_m = ground_distance_m(drive.ground.centers_m(phantoms), drive.car_m[frames])
    with np.errstate(invalid="ignore"):
        fitted_mps = -np.bincount(event, time_s * range_m) / np.bincount(event, time_s**2)
    given_mps = floats(phantoms, "closing_speed_mps")
    closing_mps = np.where(np.isnan(given_mps), fitted_mps[event], given_mps)
    return phantoms.assign(**timing(floats(phantoms, "gap_m"), closing_mps, screen.inputs.config))


def _worst_first(rows: pd.DataFrame) -> pd.DataFrame:
    keys = (floats(rows, name) for name in ("sample_index", "gap_m", "ttc_s"))
    return rows.take(np.lexsort(tuple(keys)))


def _worst_moments(rows: pd.DataFrame, screen: PathScreen) -> pd.DataFrame:
    frames = ints(rows, "sample_index")
    time_s = floats(screen.inputs.dataset.frames, "time_s")[frames]
    whole = (
        rows.assign(step=screen.drive.step[frames], time_s=time_s, level=_levels(rows["critical"]))
        .groupby("event")
        .agg(
            frames=("step", "nunique"),
            start_s=("time_s", "min"),
            end_s=("time_s", "max"),
            nearest_gap_m=("gap_m", "min"),
            level=("level", "max"),
        )
    )
    worst = _worst_first(rows).drop_duplicates("event").join(whole, on="event")
    level = floats(worst, "level")
    return worst.assign(
        critical=pd.arrays.BooleanArray(level == 1, level == 0.5),
        error_kind=worst["error_kind"].astype("str"),
    )


def _levels(flags: pd.Series) -> np.ndarray:
    """Unknown lies between false and true, so that the highest is their `or`."""
    return flags.to_numpy(float, na_value=0.5)


def path_notes(views: list[Outcomes]) -> Iterator[Message]:
    """What is missing for the figures, what stands in, and what they leave out."""
    screen = views[0].screen
    inputs, drive = screen.inputs, screen.drive
    labels, frames = inputs.labels.rows, inputs.dataset.frames
    is_timed = np.isfinite(drive.time_s) & drive.is_in_sequence
    lacks = {
        "boxes": labels["yaw"].isna().all(),
        "identities": labels["track_id"].isna().all(),
        "times": not is_timed.any(),
        "front": not drive.has_path.any(),
        "model_boxes": not any(view.model_has_3d for view in views),
    }
    null = {
        "critical_total": not screen.knows_critical,
        "critical_recall": not screen.knows_critical,
        "phantoms_in_path_per_minute": lacks["times"] or lacks["front"] or lacks["model_boxes"],
    }
    if keys := [key for key, is_null in null.items() if is_null]:
        missing = [Message(f"path.lacks.{name}") for name, is_lacked in lacks.items() if is_lacked]
        yield Message(
            "path.null", {"keys": keys, "missing": missing or [Message("path.lacks.tracks")]}
        )
    if lacks["boxes"] and lacks["model_boxes"]:
        return
    counts = {"total": len(frames)}
    if straight := int(drive.is_straight.sum()):
        key = "path.straight" if straight == len(frames) else "path.partly_straight"
        yield Message(key, counts | {"frames": straight})
    if drive.has_path.any() and not drive.has_path.all():
        yield Message("path.no_front", counts | {"frames": int((~drive.has_path).sum())})
    if is_timed.any() and not is_timed.all():
        yield Message("path.untimed", counts | {"frames": int((~is_timed).sum())})
    for view in views:
        false = view.unmatched["in_path"][view.unmatched["false_at_conf"]]
        unknown = {
            "labels": int(view.labels["critical"].isna().sum()) if screen.knows_critical else 0,
            "detections": int(false.isna().sum()) if view.model_has_3d else 0,
        }
        for rows, count in unknown.items():
            if count and not lacks["front"]:
                yield Message(f"path.unknown_{rows}", {"view": view.protocol.name, "count": count})
    for name, shown in path_names(inputs).items():
        if shown != name:
            yield Message("path.renamed", {"name": name, "shown": shown})
