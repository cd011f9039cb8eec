"""What became of each labelled track over time. No tracker is needed: the labels have the ids."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.grouping import steps_of_sorted
from perfeval.core.spooling import stacked
from perfeval.core.tables import floats, ints

# Times since 1970 are no finer than this, and equal delays have to come out equal.
TIME_DECIMALS = 6


def histories(steps: pd.DataFrame, found_column: str = "found") -> pd.DataFrame:
    """A row for each track among these steps, by its number. NaN is what cannot be computed."""
    parts = (steps.iloc[step] for step in steps_of_sorted(ints(steps, "track")))
    table = stacked(_histories(part, found_column) for part in parts)
    return table.drop(columns="track").set_axis(pd.Index(ints(table, "track"), copy=False))


def _histories(steps: pd.DataFrame, found_column: str) -> pd.DataFrame:
    track, found = ints(steps, "track"), steps[found_column].to_numpy()
    time_s, lasts_s, range_m = (floats(steps, name) for name in ("time_s", "lasts_s", "range_m"))
    begins = np.diff(track, prepend=-1) != 0
    starts, place = np.flatnonzero(begins), np.cumsum(begins) - 1

    def total(values: Floats | Mask) -> Floats:
        return np.bincount(place, values, len(starts)).astype(np.float64)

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
    turn_deg = np.abs(turn_deg - 360 * np.rint(turn_deg / 360))

    def mean(changes: Floats) -> Floats:
        known = np.isfinite(changes)
        pairs = total(known)
        return total(np.where(known, changes, 0)) / np.where(pairs > 0, pairs, np.nan)

    with np.errstate(invalid="ignore"):
        gap_frames, gap_s = longest_gap(None), longest_gap(lasts_s[is_lost])
    yaw_jitter_deg = mean(np.minimum(turn_deg, 180 - turn_deg))
    columns = {
        "track": track[starts],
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
    return pd.DataFrame(columns, copy=False)
