"""The table of critical misses and of phantoms in the path."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.footprints import ground_distance_m
from perfeval.core.spooling import parts_of, stacked, steps, taken
from perfeval.core.tables import BOX_2D, BOX_3D, floats, ints
from perfeval.evaluation.attributes import categories
from perfeval.evaluation.events import NO_EVENT, miss_events
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.path import PathScreen, timing
from perfeval.evaluation.resampling import ratio

MISS, PHANTOM = "miss", "phantom"
FIT_S = 0.6  # either way; it takes in the neighbours at 2 Hz
MIN_SPREAD_S2 = 1e-5  # below this, the times are one
MOMENT = ["ttc_s", "gap_m", "closing_speed_mps", "critical"]
OF_OBJECT = ["sample_index", "cls_id", "track_id", "error_kind", "range_m", *BOX_2D, *BOX_3D]
OF_FRAME = ["scene", "camera", "frame_name", "time_s"]
COLUMNS = [
    *("kind", "cls_name", "track_id", *OF_FRAME, *MOMENT),
    *("frames", "start_s", "end_s", "nearest_gap_m", "confidence", "error_kind", "range_m"),
    *(*BOX_2D, *BOX_3D, "sample_index"),
]


def critical_events(outcomes: Outcomes) -> pd.DataFrame:
    """Each by its worst moment, the lowest time to collision first. Those without one follow."""
    labels, unmatched, screen = outcomes.labels, outcomes.unmatched, outcomes.screen
    is_missed = labels["critical"].to_numpy(bool, na_value=False) & ~labels["found_at_conf"]
    missed = taken(labels[[*OF_OBJECT, *MOMENT, "label_id"]], is_missed.to_numpy())
    false = taken(
        unmatched[[*OF_OBJECT, *MOMENT, "in_path", "confidence", "phantom"]],
        ints(unmatched, "phantom") != NO_EVENT,
    )
    phantoms = taken(_with_speeds(false, screen), false["in_path"].to_numpy(bool, na_value=False))
    missed = missed.assign(confidence=np.nan)
    events = stacked(
        [
            _worst_moments(MISS, missed, miss_events(missed, screen), screen),
            _worst_moments(PHANTOM, phantoms, ints(phantoms, "phantom"), screen),
        ]
    )

    def named(rows: pd.DataFrame) -> pd.DataFrame:
        frames = ints(rows, "sample_index")
        return rows.assign(
            **{name: outcomes.frames[name].array.take(frames) for name in OF_FRAME},
            cls_name=categories(ints(rows, "cls_id"), outcomes.taxonomy.names),
        )[COLUMNS]

    order = _worst_first(events)
    return stacked(named(events.take(order[step])) for step in steps(len(order)))


def _with_speeds(phantoms: pd.DataFrame, screen: PathScreen) -> pd.DataFrame:
    """Where the model gives no track or velocity, the event is the track.

    Its ranges are far noisier than a label's, so a line is fitted through those around each.
    """
    drive, frames = screen.drive, ints(phantoms, "sample_index")
    range_m = np.concatenate(
        [
            ground_distance_m(drive.ground.centers_m(part), drive.car_m[ints(part, "sample_index")])
            for part in parts_of(phantoms)
        ]
    )
    fitted_mps = -_fitted_slopes(range_m, drive.time_s[frames], ints(phantoms, "phantom"))
    given_mps = floats(phantoms, "closing_speed_mps")
    closing_mps = np.where(np.isnan(given_mps), fitted_mps, given_mps)
    return phantoms.assign(**timing(floats(phantoms, "gap_m"), closing_mps, screen.inputs.config))


def _fitted_slopes(values: Floats, time_s: Floats, events: Ints) -> Floats:
    """By least squares over the event's rows within `FIT_S`, or over all if none is that near."""
    _, firsts, event = np.unique(events, True, True)
    time_s = np.nan_to_num(time_s - time_s[firsts][event])
    # On this axis the events lie one after another, too far apart for a window to hold two.
    axis_s = time_s + event * 2 * (np.abs(time_s).max(initial=0) + FIT_S)
    order = np.argsort(axis_s)
    running, totals = np.zeros((5, len(event) + 1)), np.empty((5, len(firsts)))
    for place, term in enumerate(_terms(time_s, values)):
        np.cumsum(term[order], out=running[place, 1:])
        totals[place] = np.bincount(event, term)
    axis_s = axis_s[order]

    def slope(sums: Floats) -> Floats:
        count, times, total, squares, products = sums
        spread = squares - times**2 / count
        return ratio(products - times * total / count, np.where(spread > MIN_SPREAD_S2, spread, 0))

    fitted = slope(totals)[event]
    for step in steps(len(order)):
        low, high = np.searchsorted(axis_s, [axis_s[step] - FIT_S, axis_s[step] + FIT_S])
        around = slope(running[:, high] - running[:, low])
        fitted[order[step]] = np.where(np.isnan(around), fitted[order[step]], around)
    return fitted


def _terms(time_s: Floats, values: Floats) -> Iterator[Floats]:
    """What least squares sums up."""
    yield np.ones(len(values))
    yield from (time_s, values)
    yield time_s**2
    yield time_s * values


def _worst_first(rows: pd.DataFrame) -> Ints:
    return np.lexsort(tuple(floats(rows, name) for name in ("sample_index", "gap_m", "ttc_s")))


def _worst_moments(kind: str, rows: pd.DataFrame, events: Ints, screen: PathScreen) -> pd.DataFrame:
    """A row for each event, with the columns that are of all its rows."""
    order = _worst_first(rows)
    order = order[np.argsort(events[order], kind="stable")]
    _, firsts, event = np.unique(events[order], True, True)
    frames, step_count = ints(rows, "sample_index")[order], len(screen.drive.step)
    time_s = floats(screen.inputs.dataset.frames, "time_s")[frames]
    instants = np.unique(event * step_count + screen.drive.step[frames])
    # Unknown lies between false and true, so that the highest is their `or`.
    level = np.maximum.reduceat(rows["critical"].to_numpy(float, na_value=0.5)[order], firsts)
    worst = taken(rows[[*OF_OBJECT, *MOMENT, "confidence"]], order[firsts])
    return worst.assign(
        kind=kind,
        frames=np.bincount(instants // step_count),
        start_s=np.minimum.reduceat(time_s, firsts),
        end_s=np.maximum.reduceat(time_s, firsts),
        nearest_gap_m=np.minimum.reduceat(floats(rows, "gap_m")[order], firsts),
        critical=pd.arrays.BooleanArray(level == 1, level == 0.5),
        error_kind=worst["error_kind"].astype("str"),
    )
