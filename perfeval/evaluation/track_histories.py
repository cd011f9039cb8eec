"""What became of each labelled track over time. No tracker is needed: the labels have the ids."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.messages import Message
from perfeval.core.tables import floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.track_steps import Tracks

# Times since 1970 are no finer than this, and equal delays have to come out equal.
TIME_DECIMALS = 6
COUNTS = "longest_gap_frames", "flickers", "heading_flips"
NOTES = {
    "tracks.no_ids": "There are no figures over time, because the labels have no track_id.",
    "tracks.no_scenes": "There are no figures over time, because the frames have no scenes.",
    "tracks.some_without_id": "{count:,} of {total:,} labels have no track_id, and are left out of"
    " the figures over time.",
    "tracks.ambiguous": "{count:,} of {total:,} labels are left out of the figures over time,"
    " because their track_id names two objects of one class at once. Give each object its own.",
    "tracks.untimed": "{count:,} of {total:,} tracks have no delay, gaps, flickers or jitter. These"
    " need a time_s on every frame of the scene, no two alike in one camera, and frames at most"
    " path.max_gap_s apart.",
    "tracks.labels_2d": "Tracks have no ranges, jitter or time to collision, because the labels"
    " have no 3D boxes.",
    "tracks.model_2d": "Tracks have no jitter, because the model gives no 3D boxes.",
}


def histories(steps: pd.DataFrame, found_column: str = "found") -> pd.DataFrame:
    """A row for each track among these steps, by its number. NaN is what cannot be computed."""
    track, found = ints(steps, "track"), steps[found_column].to_numpy()
    time_s, lasts_s, range_m = (floats(steps, name) for name in ("time_s", "lasts_s", "range_m"))
    begins = np.diff(track, prepend=-1) != 0
    starts, place = np.flatnonzero(begins), np.cumsum(begins) - 1

    def total(values: Floats | Mask) -> Floats:
        return np.bincount(place, values, len(starts))

    def lowest_missed(values: Floats) -> Floats:
        return np.fmin.reduceat(np.where(found, np.nan, values), starts)

    # A track that is never found points behind the last step, where there is NaN.
    first = np.minimum.reduceat(np.where(found, np.arange(len(steps)), len(steps)), starts)
    found_s = np.append(time_s, np.nan)[first]
    is_timed, has_first = np.isfinite(time_s[starts]), np.isfinite(found_s)
    is_lost = ~found & (np.arange(len(steps)) > first[place])
    was_lost = np.roll(is_lost, 1) & ~begins
    gap_of_step = np.cumsum(is_lost & ~was_lost)[is_lost] - 1

    def longest_gap(sizes: Floats | None) -> Floats:
        longest = np.where(has_first, 0.0, np.nan)
        gaps = np.bincount(gap_of_step, sizes)
        np.maximum.at(longest, place[is_lost & ~was_lost], gaps)
        return longest

    follows = ~begins & (ints(steps, "moment") <= np.roll(ints(steps, "next_moment"), 1))
    depth_m, turn_deg = (
        np.where(follows & is_timed[place], np.diff(floats(steps, name), prepend=np.nan), np.nan)
        for name in ("depth_error_m", "heading_error_deg")
    )
    turn_deg = np.abs((turn_deg + 180) % 360 - 180)

    def mean(changes: Floats) -> Floats:
        pairs = total(np.isfinite(changes))
        return total(np.nan_to_num(changes)) / np.where(pairs > 0, pairs, np.nan)

    with np.errstate(invalid="ignore"):
        gap_frames, gap_s = longest_gap(None), longest_gap(lasts_s[is_lost])
    yaw_jitter_deg = mean(np.minimum(turn_deg, 180 - turn_deg))
    columns = {
        "scene_id": ints(steps, "scene_id")[starts],
        "first_label": steps.index.to_numpy()[starts],
        "frames": np.diff(starts, append=len(steps)),
        "found_frames": total(found).astype(np.int64),
        "first_found_delay_s": (found_s - time_s[starts]).round(TIME_DECIMALS),
        "first_found_range_m": np.where(has_first, np.append(range_m, np.nan)[first], np.nan),
        "longest_gap_frames": gap_frames,
        "longest_gap_s": gap_s.round(TIME_DECIMALS),
        "flickers": np.where(is_timed, total(found & was_lost), np.nan),
        "depth_jitter_m": mean(np.abs(depth_m)),
        "yaw_jitter_deg": yaw_jitter_deg,
        "nearest_miss_m": lowest_missed(range_m),
        "lowest_missed_ttc_s": lowest_missed(floats(steps, "ttc_s")),
        "heading_flips": np.where(np.isfinite(yaw_jitter_deg), total(turn_deg > 90), np.nan),
        "missed_s": np.where(
            is_timed, total(np.where(found, 0, lasts_s)).round(TIME_DECIMALS), np.nan
        ),
    }
    return pd.DataFrame(columns, track[starts])


def tracks_table(outcomes: Outcomes, tracks: Tracks) -> pd.DataFrame:
    """tracks.csv. Its index is the `track` of the steps."""
    rows = histories(tracks.steps)
    first_label: Ints = ints(rows, "first_label")
    frame = ints(outcomes.labels, "sample_index")[first_label]
    places = ["scene"] if outcomes.protocol.space is Space.GROUND else ["scene", "camera"]
    class_names = pd.array(outcomes.taxonomy.names, "str")
    names = {
        **{name: outcomes.frames[name].array.take(frame) for name in places},
        "track_id": outcomes.labels["track_id"].array.take(first_label),
        "cls_name": class_names.take(ints(outcomes.labels, "cls_id")[first_label]),
    }
    figures = rows.drop(columns=["scene_id", "first_label"]).astype(dict.fromkeys(COUNTS, "Int64"))
    return pd.concat([pd.DataFrame(names, rows.index), figures], axis=1).assign(
        first_frame_name=outcomes.frames["frame_name"].array.take(frame)
    )


def track_notes(outcomes: Outcomes, tracks: Tracks) -> list[Message]:
    """What is missing for a figure, and which labels are in no track."""
    labels, steps = outcomes.labels, tracks.steps
    if labels.empty:
        return []
    if tracks.without_id == len(labels):
        has_ids = labels["track_id"].notna().any()
        return [_note("tracks.no_scenes" if has_ids else "tracks.no_ids")]
    notes = [
        _note(key, warns=True, count=count, total=len(labels))
        for key, count in (
            ("tracks.some_without_id", tracks.without_id),
            ("tracks.ambiguous", tracks.ambiguous),
        )
        if count
    ]
    if untimed := steps["track"][steps["time_s"].isna()].nunique():
        total = steps["track"].nunique()
        notes.append(_note("tracks.untimed", warns=untimed < total, count=untimed, total=total))
    if labels["range_m"].isna().all():
        notes.append(_note("tracks.labels_2d"))
    elif not outcomes.has_3d:
        notes.append(_note("tracks.model_2d"))
    return notes


def _note(key: str, warns: bool = False, **values: int) -> Message:
    return Message(NOTES[key].format(**values), values, warns)
