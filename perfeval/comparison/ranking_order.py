"""The order of several runs by one figure, and how sure it is. docs/ranking.md says how well."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from perfeval.comparison.deltas import ROUNDING, Change, change_of
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.benchmark import Figure
from perfeval.evaluation.resampling import RESAMPLED
from perfeval.evaluation.support import weaker

LEADER = "leader"  # in place of a verdict against itself


@dataclass(frozen=True)
class Standing:
    name: str
    rank: int  # equal figures share one
    value: float | None
    low: float | None
    high: float | None
    share_best: float | None
    change: Change  # this run minus the leader


def pair_level(level: float, run_count: int) -> float:
    """The data picks the leader, so any two runs might have met: Bonferroni over all pairs."""
    return level if run_count <= 2 else 1 - (1 - level) / comb(run_count, 2)


def standings(
    figures: Mapping[str, Figure], scene_count: int, bootstrap: BootstrapSettings
) -> list[Standing]:
    """Best first. The figures have values, and draws from the same resamples."""
    gains = {name: figure.metric.direction * figure.draws[0] for name, figure in figures.items()}
    ranks = {
        name: 1 + sum(bool(other > gain + ROUNDING) for other in gains.values())
        for name, gain in gains.items()
    }
    names = sorted(figures, key=lambda name: (ranks[name], name))
    ordered = [figures[name] for name in names]
    leader = ordered[0]
    strict = replace(bootstrap, level=pair_level(bootstrap.level, len(names)))

    def against_leader(figure: Figure) -> Change:
        support = weaker(leader.support, figure.support)
        return change_of(leader.draws, figure.draws, figure.metric, support, scene_count, strict)

    changes = [Change(verdict=LEADER), *map(against_leader, ordered[1:])]
    bounds = [figure.interval(bootstrap.level) for figure in ordered]
    rows = zip(names, bounds, _shares_best(ordered), changes, strict=True)
    return [
        Standing(name, ranks[name], figures[name].value, low, high, share, change)
        for name, (low, high), share, change in rows
    ]


def _shares_best(figures: list[Figure]) -> list[float | None]:
    """Of the resamples in which all have a value. On a few scenes it would only look sure."""
    gains = np.array([figure.metric.direction * figure.draws[RESAMPLED] for figure in figures])
    gains = gains[:, np.isfinite(gains).all(axis=0)]
    if not gains.size or any(figure.support.shortfall for figure in figures):
        return [None] * len(figures)
    is_best = gains >= gains.max(axis=0) - ROUNDING
    return list((is_best / is_best.sum(axis=0)).mean(axis=1).tolist())
