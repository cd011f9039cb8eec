"""How soon and how steadily the labelled tracks are found."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from perfeval.core.tables import floats, ints
from perfeval.evaluation.metric import (
    HIGHER,
    LOWER,
    NEITHER,
    OVER_TIME,
    Level,
    Metric,
    Statistic,
    Unit,
)
from perfeval.evaluation.resampling import Draws, ratio
from perfeval.evaluation.subsets import Subset
from perfeval.evaluation.support import SceneSupport
from perfeval.evaluation.track_histories import histories
from perfeval.evaluation.track_steps import FOUND_BY_OTHER, Tracks


class _Histories:
    """Of a subset. Frames in which a track is outside it do not count, as ignored ones do not."""

    def __init__(self, subset: Subset) -> None:
        tracks = Tracks.of(subset.outcomes)
        steps = tracks.steps[np.isin(tracks.steps.index, subset.labels.rows)]
        self.timed_scenes, self.rows = tracks.timed_scenes, histories(steps)
        self.other_rows = histories(steps, FOUND_BY_OTHER) if FOUND_BY_OTHER in steps else self.rows

    def having(self, column: str) -> pd.DataFrame:
        """In both runs, if two are compared. Else losing a late track would shorten the delay."""
        needed = "longest_gap_frames" if column == "flickers" else column
        known = self.rows[needed].notna() & self.other_rows[needed].notna()
        return self.rows.loc[known, ["scene_id", column]]


_made: WeakKeyDictionary[Subset, _Histories] = WeakKeyDictionary()


def _histories(subset: Subset) -> _Histories:
    if subset not in _made:
        _made[subset] = _Histories(subset)
    return _made[subset]


def _all_tracks(subset: Subset) -> SceneSupport:
    return SceneSupport.of_rows(ints(_histories(subset).rows, "scene_id"))


def _timed(subset: Subset) -> pd.DataFrame:
    return _histories(subset).rows.dropna(subset="flickers")


def _track_total(subset: Subset) -> Draws:
    scenes = ints(_histories(subset).rows, "scene_id")
    return subset.resamples.total(scenes) if len(scenes) else subset.resamples.unknown


def _never_found_rate(subset: Subset) -> Draws:
    rows = _histories(subset).rows
    never = (ints(rows, "found_frames") == 0).astype(np.float64)
    return subset.resamples.mean(ints(rows, "scene_id"), never)


def _flickers_per_minute(subset: Subset) -> Draws:
    rows, resamples = _timed(subset), subset.resamples
    if rows.empty:
        return resamples.unknown
    minutes = subset.minutes()
    scenes = np.flatnonzero(_histories(subset).timed_scenes & np.isfinite(minutes))
    flickers = resamples.total(ints(rows, "scene_id"), floats(rows, "flickers"))
    return ratio(flickers, resamples.total(scenes, minutes[scenes]))


def _median(column: str) -> Statistic:
    def compute(subset: Subset) -> Draws:
        rows = _histories(subset).having(column)
        return subset.resamples.quantile(ints(rows, "scene_id"), floats(rows, column), 0.5)

    def support(subset: Subset) -> SceneSupport:
        return SceneSupport.of_rows(ints(_histories(subset).having(column), "scene_id"))

    return Statistic(compute, support)


_metric = partial(Metric, levels=Level.OVERALL, section=OVER_TIME)


def _median_metric(
    column: str, title: str, unit: Unit, direction: int, meaning: str, swept: bool = False
) -> Metric:
    return _metric(
        f"median_{column}", title, unit, direction, meaning, _median(column), swept=swept
    )


METRICS = [
    _metric(
        "track_total",
        "Tracks",
        Unit.COUNT,
        NEITHER,
        "Labelled objects that are followed by their id. In an ROI, once for each camera.",
        Statistic(_track_total, _all_tracks),
        has_interval=False,
    ),
    _metric(
        "never_found_rate",
        "Never found",
        Unit.SCORE,
        LOWER,
        "The share of tracks that are found in none of their frames.",
        Statistic(_never_found_rate, _all_tracks),
        swept=True,
    ),
    _metric(
        "flickers_per_minute",
        "Flickers a minute",
        Unit.RATE,
        LOWER,
        "How often a track is found again after it was lost, in a minute of driving.",
        Statistic(
            _flickers_per_minute,
            lambda subset: SceneSupport.of_rows(ints(_timed(subset), "scene_id")),
        ),
        swept=True,
    ),
    _median_metric(
        "first_found_delay_s",
        "Median delay",
        Unit.SECONDS,
        LOWER,
        "From a track's first frame until it is first found, if it ever is.",
        swept=True,
    ),
    _median_metric(
        "first_found_range_m",
        "Median range when first found",
        Unit.METRES,
        HIGHER,
        "Of the tracks that are ever found.",
        swept=True,
    ),
    _median_metric(
        "longest_gap_s",
        "Median longest gap",
        Unit.SECONDS,
        LOWER,
        "A track's longest run of misses after it was first found.",
    ),
    _median_metric(
        "longest_gap_frames", "Median longest gap in frames", Unit.RATE, LOWER, "The same, counted."
    ),
    _median_metric(
        "flickers", "Median flickers", Unit.RATE, LOWER, "Of the tracks that are ever found."
    ),
    _median_metric(
        "depth_jitter_m",
        "Median depth jitter",
        Unit.METRES,
        LOWER,
        "A track's mean change of the depth error from one frame to the next.",
    ),
    _median_metric(
        "yaw_jitter_deg",
        "Median yaw jitter",
        Unit.DEGREES,
        LOWER,
        "The same of the axis error. A box that turns back to front adds none.",
    ),
    _median_metric(
        "nearest_miss_m",
        "Median nearest miss",
        Unit.METRES,
        HIGHER,
        "The least range at which a track is missed, if it ever is.",
    ),
    _median_metric(
        "lowest_missed_ttc_s",
        "Median lowest missed TTC",
        Unit.SECONDS,
        HIGHER,
        "The least time to collision at which a closing track is missed, in the path or not.",
    ),
    Metric(
        "median_frames",
        "Median frames",
        Unit.RATE,
        NEITHER,
        "The frames in which a track counts.",
        _median("frames"),
        levels=Level.OVERALL,
        has_interval=False,
    ),
    Metric(
        "median_found_frames",
        "Median found frames",
        Unit.RATE,
        HIGHER,
        "The frames in which a track is found.",
        _median("found_frames"),
        levels=Level.OVERALL,
    ),
]
