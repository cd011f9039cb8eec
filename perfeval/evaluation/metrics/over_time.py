"""How soon and how steadily the labelled tracks are found."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from perfeval.evaluation.columns import Columns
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
from perfeval.evaluation.subsets import Rows, Subset
from perfeval.evaluation.support import SceneSupport
from perfeval.evaluation.track_histories import histories
from perfeval.evaluation.track_steps import FOUND_BY_OTHER, Tracks


class _Histories:
    """Of a subset. Frames in which a track is outside it do not count, as ignored ones do not."""

    def __init__(self, subset: Subset) -> None:
        tracks = Tracks.of(subset.outcomes)
        steps, is_whole = tracks.steps, len(subset.labels.rows) == len(subset.outcomes.labels)
        if not is_whole:
            steps = steps[np.isin(steps.index, subset.labels.rows)]
        columns = other = Columns(tracks.histories if is_whole else histories(steps))
        if FOUND_BY_OTHER in steps:
            other = Columns(histories(steps, FOUND_BY_OTHER))
        self.all = Rows(columns, np.arange(len(columns.table)), subset.resamples)
        self.timed, self.timed_scenes = self.all.having("flickers"), tracks.timed_scenes
        self._of_other_run = other

    def having(self, column: str) -> Rows:
        """In both runs, if two are compared. Else losing a late track would shorten the delay."""
        # A track that is never found has no flickers, and that is no merit.
        needed = "longest_gap_frames" if column == "flickers" else column
        return self.all.where(np.isfinite(self.all.values(needed) + self._of_other_run[needed]))


_made: WeakKeyDictionary[Subset, _Histories] = WeakKeyDictionary()


def _histories(subset: Subset) -> _Histories:
    if subset not in _made:
        _made[subset] = _Histories(subset)
    return _made[subset]


def _all_tracks(subset: Subset) -> SceneSupport:
    return SceneSupport.of_rows(_histories(subset).all.scenes)


def _timed_tracks(subset: Subset) -> SceneSupport:
    return SceneSupport.of_rows(_histories(subset).timed.scenes)


def _track_total(subset: Subset) -> Draws:
    tracks = _histories(subset).all
    return tracks.count if len(tracks.rows) else subset.resamples.unknown


def _never_found_rate(subset: Subset) -> Draws:
    tracks = _histories(subset).all
    return ratio(tracks.count_among(tracks.values("found_frames") == 0), tracks.count)


def _flickers_per_minute(subset: Subset) -> Draws:
    tracks, resamples = _histories(subset).timed, subset.resamples
    if not len(tracks.rows):
        return resamples.unknown
    minutes = subset.minutes()
    scenes = np.flatnonzero(_histories(subset).timed_scenes & np.isfinite(minutes))
    flickers = resamples.total(tracks.scenes, tracks.values("flickers"))
    return ratio(flickers, resamples.total(scenes, minutes[scenes]))


def _median(column: str) -> Statistic:
    def compute(subset: Subset) -> Draws:
        tracks = _histories(subset).having(column)
        return tracks.quantile(tracks.values(column).astype(np.float64), 0.5)

    def support(subset: Subset) -> SceneSupport:
        return SceneSupport.of_rows(_histories(subset).having(column).scenes)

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
        Statistic(_flickers_per_minute, _timed_tracks),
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
