"""Yaw and length as a model regresses them, against those that it rebuilds from a bottom edge."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from perfeval.core.geometry import Floats
from perfeval.evaluation.metric import (
    IMAGE,
    LOWER,
    NEITHER,
    Metric,
    Statistic,
    Unit,
    count,
    mean,
    over,
    quantile,
)
from perfeval.evaluation.resampling import Draws, ratio
from perfeval.evaluation.subsets import Rows, Subset, Support

YAW_GAIN = "direct_minus_edge_visible_yaw_abs_deg"
_metric = partial(Metric, spaces=IMAGE)


def _yaw_gain_deg(rows: Rows) -> Floats:
    return rows.values(YAW_GAIN)


def _length_gain_m(rows: Rows) -> Floats:
    return np.subtract(rows.values("length_abs_m"), rows.values("side_edge_length_abs_m"))


def _wins(support: Support, gain: Callable[[Rows], Floats], sign: int, subset: Subset) -> Draws:
    rows: Rows = getattr(subset, support)
    gains = gain(rows)
    is_tie = np.abs(gains) <= subset.outcomes.settings.compare_tie_tolerance
    return rows.count_among(np.where(is_tie, 0, np.sign(gains)) == sign)


def _share(wins: Callable[[Subset], Draws], support: Support, subset: Subset) -> Draws:
    return ratio(wins(subset), getattr(subset, support).count)


def _winners(what: str, support: Support, gain: Callable[[Rows], Floats]) -> Iterator[Metric]:
    for name, sign, title, clause in (
        ("edge_better", 1, "Edge better", f"the edge gives the smaller {what} error"),
        ("direct_better", -1, "Direct better", f"regression gives the smaller {what} error"),
        ("tie", 0, "Tie", f"both give the same {what} error"),
    ):
        key, wins = f"{what}_compare_{name}", partial(_wins, support, gain, sign)
        counted, rated = (
            Statistic(wins, support),
            Statistic(partial(_share, wins, support), support),
        )
        yield _metric(f"{key}_count", title, Unit.COUNT, NEITHER, f"Where {clause}.", counted)
        yield _metric(
            f"{key}_rate", title, Unit.SCORE, NEITHER, f"The share where {clause}.", rated
        )


def _yaw_errors(key: str, title: str, column: str, source: str) -> Iterator[Metric]:
    yield _metric(
        f"{key}_yaw_mae_deg",
        f"{title} yaw error",
        Unit.DEGREES,
        LOWER,
        f"Mean error of the {source}.",
        mean("yaws", column),
    )
    yield _metric(
        f"{key}_yaw_p90_deg",
        f"{title} yaw error p90",
        Unit.DEGREES,
        LOWER,
        f"Nine in ten errors of the {source} are smaller.",
        quantile("yaws", column, 0.9),
    )


METRICS = [
    _metric(
        "yaw_compare_eligible_count",
        "Near the axis",
        Unit.COUNT,
        NEITHER,
        "3D matches near the camera's axis.",
        count("eligible"),
    ),
    _metric(
        "yaw_compare_count",
        "Yaws compared",
        Unit.COUNT,
        NEITHER,
        "Matches near the camera's axis that have a confident edge.",
        count("yaws"),
    ),
    _metric(
        "length_compare_count",
        "Lengths compared",
        Unit.COUNT,
        NEITHER,
        "Those whose confident edge is a side.",
        count("lengths"),
    ),
    *_yaw_errors("direct_regression", "Direct", "yaw_abs_deg", "regressed yaw on those"),
    *_yaw_errors(
        "edge_based", "Edge", "edge_visible_yaw_abs_deg", "yaw rebuilt from a bottom edge"
    ),
    *(
        _metric(
            f"{name}_direct_minus_edge_yaw_deg",
            f"{name.title()} gain in yaw",
            Unit.DEGREES,
            NEITHER,
            "The direct error minus the edge's.",
            statistic,
        )
        for name, statistic in (
            ("mean", mean("yaws", YAW_GAIN)),
            ("median", quantile("yaws", YAW_GAIN, 0.5)),
        )
    ),
    *_winners("yaw", "yaws", _yaw_gain_deg),
    _metric(
        "direct_regression_length_mae_m",
        "Direct length error",
        Unit.METRES,
        LOWER,
        "Mean error of the regressed length on those.",
        mean("lengths", "length_abs_m"),
    ),
    _metric(
        "side_edge_length_mae_m",
        "Edge length error",
        Unit.METRES,
        LOWER,
        "Mean error of the side edge's length.",
        mean("lengths", "side_edge_length_abs_m"),
    ),
    _metric(
        "mean_direct_minus_side_edge_length_m",
        "Mean gain in length",
        Unit.METRES,
        NEITHER,
        "The direct error minus the side edge's.",
        over("lengths", lambda rows: rows.mean(_length_gain_m(rows))),
    ),
    *_winners("length", "lengths", _length_gain_m),
]
