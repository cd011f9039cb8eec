"""What a metric is. evaluation/metrics/ declares them, and registry.py finds them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, Flag, auto

from perfeval.evaluation.resampling import Draws
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.subsets import Rows, Subset, Support
from perfeval.evaluation.support import SceneSupport

HIGHER, LOWER, NEITHER = 1, -1, 0  # which way is better


class Unit(Enum):
    """Its symbol, and the decimals that people read."""

    COUNT = "", 0
    SCORE = "", 3  # a share, a ratio or a confidence
    PERCENT = "%", 2
    RATE = "", 1
    METRES = "m", 2
    METRES_PER_SECOND = "m/s", 2
    DEGREES = "°", 2
    RADIANS = "rad", 3
    SECONDS = "s", 2
    MILLISECONDS = "ms", 1

    def __init__(self, symbol: str, decimals: int) -> None:
        self.symbol, self.decimals = symbol, decimals

    @property
    def full_marks(self) -> float:
        """The most that a figure can be."""
        return {Unit.SCORE: 1, Unit.PERCENT: 100}.get(self, math.inf)


class Level(Flag):
    """The sets of objects that a view is measured on."""

    OVERALL = auto()
    CLASS = auto()
    BUCKET = auto()
    SLICE = auto()


NOWHERE = Level(0)
IN_DETAIL = Level.OVERALL | Level.CLASS | Level.BUCKET  # slices have a few figures only
IMAGE, GROUND = (Space.IMAGE,), (Space.GROUND,)
VIEWS = IMAGE + GROUND
OVER_TIME = "over_time"  # a section


@dataclass(frozen=True)
class Statistic:
    compute: Callable[[Subset], Draws]
    # An interval takes enough scenes that hold such rows. A function may count them instead.
    support: Support | Callable[[Subset], SceneSupport] = "labels"

    def support_in(self, subset: Subset) -> SceneSupport:
        if callable(self.support):
            return self.support(subset)
        return SceneSupport.of_sizes(getattr(subset, self.support).sizes)


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    unit: Unit
    direction: int
    meaning: str
    statistic: Statistic | None = None  # None: a command computes it, and not `reduce`
    spaces: tuple[Space, ...] = VIEWS
    levels: Level = IN_DETAIL  # where it is computed
    shown: Level = NOWHERE  # where the report's tables have it
    followed: Level = NOWHERE  # below overall: where MLflow gets it, and `compare` lists it
    swept: bool = False  # a sweep shows it beside the headline metrics
    part_of: str | None = None  # `compare` shows it under that headline metric
    has_interval: bool = True  # a count of labels says nothing of a model, and has none
    decimals: int | None = None  # where its field prints others than its unit has
    of_pairs: bool = False  # only `compare` has it, and there as a headline metric
    section: str | None = None  # shows its overall figure, with an interval, outside the headline

    @property
    def is_headline(self) -> bool:
        return self.of_pairs or (Level.OVERALL in self.shown and self.direction != NEITHER)


def benchmark_metric(key: str, title: str, unit: Unit, direction: int, meaning: str) -> Metric:
    """Of a public benchmark, whose own `reduce` computes it."""
    return Metric(
        key,
        title,
        unit,
        direction,
        meaning,
        spaces=(Space.BENCHMARK,),
        levels=Level.OVERALL,
        has_interval=direction != NEITHER,
        decimals=3 if unit in (Unit.METRES, Unit.METRES_PER_SECOND) else None,
    )


def over(support: Support, compute: Callable[[Rows], Draws]) -> Statistic:
    return Statistic(lambda subset: compute(getattr(subset, support)), support)


def count(support: Support) -> Statistic:
    return over(support, lambda rows: rows.count)


def mean(support: Support, column: str) -> Statistic:
    return over(support, lambda rows: rows.mean(rows.values(column)))


def quantile(support: Support, column: str, share: float) -> Statistic:
    def compute(rows: Rows) -> Draws:
        known = rows.having(column)
        return known.quantile(known.values(column), share)

    return over(support, compute)
