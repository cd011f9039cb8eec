"""The change in each figure, with an interval from the same resamples of both runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.glossary import HEADLINE, HEADLINE_TRACKING, direction
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.measures import OVERALL, Measure
from perfeval.evaluation.resampling import Draws, interval, mean_of_classes, observed
from perfeval.evaluation.selections import class_mask

GAIN_KEYS = ("map50_from_shared_classes", "map50_from_new_classes")


@dataclass(frozen=True)
class Change:
    a: float | None
    b: float | None
    delta: float | None
    low: float | None
    high: float | None
    verdict: str | None  # None: too few scenes, or a figure that is neither good nor bad


@dataclass(frozen=True)
class Delta:
    roi: str
    kind: str
    name: str
    metric: str
    scenes: int
    change: Change

    @property
    def key(self) -> str:
        return metric_key(
            self.roi, "" if self.kind == OVERALL else self.kind, self.name, self.metric
        )

    @property
    def exploratory(self) -> bool:
        """Among hundreds of verdicts, one in twenty is better or worse by chance alone."""
        return self.kind != OVERALL or self.metric not in (
            *HEADLINE,
            *HEADLINE_TRACKING,
            *GAIN_KEYS,
        )

    @property
    def looks_worse(self) -> bool:
        """Also where there are too few scenes for a verdict, as there often are by night."""
        sign = direction(self.metric)
        return all(
            end is not None and sign * end < 0 for end in (self.change.low, self.change.high)
        )


def change_of(
    metric: str, a: Draws, b: Draws, scene_count: int, bootstrap: BootstrapSettings
) -> Change:
    low, high = interval(b - a, scene_count, bootstrap.level)
    verdict, sign = None, direction(metric)
    if low is not None and high is not None and sign and scene_count >= bootstrap.min_scenes:
        verdict = "unclear" if low <= 0 <= high else "better" if sign * low > 0 else "worse"
    return Change(observed(a), observed(b), observed(b - a), low, high, verdict)


def deltas_of(
    roi: str, a: list[Measure], b: list[Measure], bootstrap: BootstrapSettings
) -> Iterator[Delta]:
    """For every figure that either run has."""
    for first, second in zip(a, b, strict=True):
        for metric, draws in first.draws.items():
            if first.scene_count and np.isfinite([draws[0], second.draws[metric][0]]).any():
                change = change_of(
                    metric, draws, second.draws[metric], first.scene_count, bootstrap
                )
                yield Delta(roi, first.kind, first.name, metric, first.scene_count, change)


def with_gain_split(measures: list[Measure], taxonomy: Taxonomy) -> list[Measure]:
    """Two more overall figures, which add up to mAP50."""
    per_class = np.array([own.draws["map50"] for own in measures if own.kind == "class"])
    shared = class_mask(taxonomy, taxonomy.shared_classes)[:, None]
    parts = mean_of_classes(per_class * shared), mean_of_classes(per_class * ~shared)
    overall, *others = measures
    return [
        replace(overall, draws=overall.draws | dict(zip(GAIN_KEYS, parts, strict=True))),
        *others,
    ]
