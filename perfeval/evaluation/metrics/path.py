"""The errors that would have mattered: critical objects missed, and phantoms in the path."""

from functools import partial

import numpy as np

from perfeval.core.geometry import Floats
from perfeval.evaluation.events import NO_EVENT
from perfeval.evaluation.metric import HIGHER, LOWER, NEITHER, Level, Metric, Statistic, Unit
from perfeval.evaluation.resampling import Draws, ratio
from perfeval.evaluation.subsets import Rows, Subset
from perfeval.evaluation.support import SceneSupport


def _critical(subset: Subset) -> Rows:
    return subset.labels.where(subset.labels.values("critical") == 1)


def _none_is_known(rows: Rows, column: str) -> bool:
    return len(rows.rows) > 0 and bool(np.isnan(rows.values(column)).all())


def _critical_total(subset: Subset) -> Draws:
    """Without speeds only the near ones are known, and they must not pass for all."""
    if not subset.outcomes.screen.knows_critical or _none_is_known(subset.labels, "critical"):
        return subset.resamples.unknown
    return _critical(subset).count


def _critical_recall(subset: Subset) -> Draws:
    return ratio(_critical(subset).where("found_at_conf").count, _critical_total(subset))


def _minutes(subset: Subset) -> Floats:
    return subset.outcomes.screen.minutes(subset.frames)


def _phantoms_per_minute(subset: Subset) -> Draws:
    """A phantom counts if one of its detections in the path is in the subset."""
    outcomes, resamples = subset.outcomes, subset.resamples
    false = subset.unmatched and subset.unmatched.where("false_at_conf")
    if not false or not outcomes.model_has_3d or _none_is_known(false, "in_path"):
        return resamples.unknown
    minutes, events = _minutes(subset), false.values("phantom")
    counts = (events != NO_EVENT) & (false.values("in_path") == 1) & (minutes[false.scenes] > 0)
    scenes = false.scenes[counts][np.unique(events[counts], return_index=True)[1]]
    return ratio(resamples.total(scenes), resamples.total(np.arange(len(minutes)), minutes))


def _recorded(subset: Subset) -> SceneSupport:
    return SceneSupport.of_sizes(np.ceil(_minutes(subset) * 60_000))


_metric = partial(Metric, levels=Level.OVERALL, shown=Level.OVERALL)
METRICS = [
    _metric(
        "critical_total",
        "Critical objects",
        Unit.COUNT,
        NEITHER,
        "Labels in the car's path that are near, or soon reached. Each frame of one counts.",
        Statistic(_critical_total),
        has_interval=False,
    ),
    _metric(
        "critical_recall",
        "Critical recall",
        Unit.SCORE,
        HIGHER,
        "The share of critical objects found at the operating confidence.",
        Statistic(_critical_recall, lambda subset: SceneSupport.of_rows(_critical(subset).scenes)),
    ),
    _metric(
        "phantoms_in_path_per_minute",
        "Phantoms in the path per minute",
        Unit.RATE,
        LOWER,
        "False detections in the car's path. One that lasts over consecutive frames counts once.",
        Statistic(_phantoms_per_minute, _recorded),
        decimals=2,
    ),
]
