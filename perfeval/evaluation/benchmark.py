"""What a public benchmark is. evaluation/benchmarks/ declares them, and registry.py finds them.

As with a view, `match` gives tables that a run stores, and `reduce` makes draws from them. So a
benchmark's figures have intervals, and a place in `compare`, gates, sweeps and `rank`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.messages import Message
from perfeval.core.predictions import Predictions
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.intervals import Bounds, figure_interval
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.metric import Metric, Unit
from perfeval.evaluation.resampling import Draws, Resamples, observed
from perfeval.evaluation.support import SceneSupport

Tables = dict[str, pd.DataFrame]  # by file name; `scene_id` is as `scene_ids` gives it
KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """What is entered. Classes have their own names, and no threshold or ROI is applied yet."""

    config: ScoringSettings
    dataset: Dataset  # the scored frames only
    predictions: Predictions  # in `track`, the tracks
    taxonomy: Taxonomy  # the user's
    built_in: Callable[[str], Taxonomy]  # by name
    class_conf: Mapping[str, float] = field(default_factory=dict)  # that a tracker cut off at


@dataclass(frozen=True)
class Figure:
    metric: Metric  # its title tells it from the score's others, such as "Car 3D moderate AP40"
    draws: Draws
    support: SceneSupport

    @property
    def value(self) -> float | int | None:
        value = observed(self.draws)
        return round(value) if value is not None and self.metric.unit is Unit.COUNT else value

    def interval(self, level: float) -> Bounds:
        return figure_interval(self.draws, self.metric, self.support, level)


@dataclass(frozen=True)
class Layout:
    """A table as papers print it. A row has its names, then the path of a figure in each column."""

    title: str
    name_columns: Sequence[str]
    figure_columns: Sequence[str]
    rows: Sequence[tuple[Sequence[str], Sequence[KeyPath]]]  # a path without a figure is a blank


@dataclass(frozen=True)
class Score:
    key: str  # in summary.json, and the first part of its metric keys
    title: str
    figures: Mapping[KeyPath, Figure]
    layouts: Sequence[Layout]  # the console shows the first
    method: str = ""  # a sentence or two for the report
    facts: Mapping[KeyPath, Any] = field(default_factory=dict)  # for summary.json; no figures

    def key_of(self, path: KeyPath) -> str:
        return metric_key(self.key, *path)

    @property
    def tree(self) -> dict[str, Any]:
        values = {path: figure.value for path, figure in self.figures.items()}
        tree: dict[str, Any] = {}
        for (*parents, name), value in {**values, **self.facts}.items():
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[name] = value
        return tree


@dataclass(frozen=True)
class Matched:
    tables: Tables
    # By a score's key: why it is not the leaderboard's.
    caveats: Mapping[str, Sequence[Message]] = field(default_factory=dict)


class Benchmark(ABC):
    name: ClassVar[str]  # as `benchmarks=[...]` takes it
    scores_tracks: ClassVar[bool] = False  # it belongs to `track`, and not to `analyze`
    # By whole key. `compare` concludes from these figures, and sweeps show them.
    headlines: ClassVar[Mapping[str, Metric]]
    # One of each other kind, so that a search knows which way is better before any job has run.
    metrics: ClassVar[Sequence[Metric]] = ()
    # Of labels and detections together. `match` holds them at once, and this many take 2 to 3 GB.
    max_boxes: ClassVar[int | None] = None

    @abstractmethod
    def is_for(self, dataset: Dataset) -> bool:
        """Whether this is its own data, on which it appears without being asked for."""

    @abstractmethod
    def lacks(self, entry: Entry) -> str | None:
        """What is missing for it, to follow "it needs". None if it can be computed."""

    @abstractmethod
    def match(self, entry: Entry) -> Matched: ...

    @abstractmethod
    def reduce(self, tables: Tables, resamples: Resamples) -> list[Score]:
        """From the tables alone, as Parquet gives them back."""
