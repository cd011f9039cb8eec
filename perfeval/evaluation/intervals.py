"""The interval of a figure and of a change. docs/intervals.md says why, and how well they hold."""

import numpy as np
from scipy.special import stdtrit

from perfeval.evaluation.metric import Metric, Unit
from perfeval.evaluation.resampling import ALONE, RESAMPLED, Draws
from perfeval.evaluation.support import SceneSupport

Bounds = tuple[float, float] | tuple[None, None]
NO_BOUNDS = None, None


def figure_interval(draws: Draws, metric: Metric, support: SceneSupport, level: float) -> Bounds:
    if not metric.has_interval or not _can_be_bounded(draws, support):
        return NO_BOUNDS
    figure, full = float(draws[0]), metric.unit.full_marks
    # No resample holds a long drive that is unlike those seen. So allow for one more scene, as
    # large as the largest and as far off as single scenes are. Totals of one scene tell nothing.
    unseen = 0.0
    if metric.unit is not Unit.COUNT:
        unseen = _distance(draws[ALONE], figure) * _joined(support.largest_share)
    error = float(np.hypot(_distance(draws[RESAMPLED], figure), unseen))
    reach = _student(draws, support, level) * error
    if np.isfinite(full) and figure in (0, full):
        # All rows went one way, so no draw differs. This is Clopper and Pearson's bound.
        reach = max(reach, full * (1 - ((1 - level) / 2) ** (1 / support.rows)))
    if metric.unit is Unit.RATE and not reach and not figure:
        return NO_BOUNDS  # no resample has an event that the drives did not, yet the next may
    return _within(figure, reach, draws, (0, full))


def change_interval(changes: Draws, metric: Metric, support: SceneSupport, level: float) -> Bounds:
    """`changes` is the difference of two figures' draws, on the same resamples."""
    if not metric.has_interval or not _can_be_bounded(changes, support):
        return NO_BOUNDS
    change, limit = float(changes[0]), metric.unit.full_marks
    reach = _student(changes, support, level) * _distance(changes[RESAMPLED], change)
    return _within(change, reach, changes, (-limit, limit))


def _can_be_bounded(draws: Draws, support: SceneSupport) -> bool:
    if support.shortfall is not None:
        return False
    return bool(np.isfinite(draws[0]) and np.isfinite(draws[RESAMPLED]).any())


def _distance(draws: Draws, figure: float) -> float:
    """The root mean square. It is from the figure, so it includes AP's bias on resamples."""
    gaps = draws[np.isfinite(draws)] - figure
    return float(np.sqrt(gaps @ gaps / len(gaps))) if len(gaps) else 0.0


def _joined(share: float) -> float:
    """The share of a scene of that size, once it is added."""
    return share / (1 + share)


def _student(draws: Draws, support: SceneSupport, level: float) -> float:
    """How many errors the interval reaches. For scenes of equal size it is Student's own."""
    # The largest scenes decide how well the spread is known. The half is calibrated on KITTI.
    freedom = min(
        1 / support.largest_share + 0.5,
        support.effective_scenes,
        support.scenes - 1,
        np.isfinite(draws[RESAMPLED]).sum(),
    )
    unbiasing = np.sqrt(support.scenes / (support.scenes - 1))
    return float(stdtrit(freedom, (1 + level) / 2) * unbiasing)


def _within(centre: float, reach: float, draws: Draws, limits: tuple[float, float]) -> Bounds:
    """A limit that some draw passes is none of this figure's: MOTA can be negative."""
    lowest = limits[0] if np.nanmin(draws) >= limits[0] else -np.inf
    highest = limits[1] if np.nanmax(draws) <= limits[1] else np.inf
    return float(max(centre - reach, lowest)), float(min(centre + reach, highest))
