"""A protocol: which objects count, what is close, who is assigned, and how AP is integrated.

Each protocol gives a run one *view*. All else, from `match` to the gate, is the same for all.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.messages import Message
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.tables import image_windows
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.thresholds import conf_by_class, reaching
from perfeval.evaluation.pairs import Pairs
from perfeval.evaluation.precision import Verdicts, average_precision
from perfeval.evaluation.resampling import Draws, Resamples
from perfeval.evaluation.scenes import Scenes
from perfeval.evaluation.spaces import Space


@dataclass(frozen=True)
class Criterion:
    close: Mask  # by pair: close enough to match
    excused: Mask  # by detection: not false, if it takes no label


@dataclass(frozen=True)
class Candidates:
    """What a protocol makes of some scenes. Each table keeps the order that it has in `Scenes`."""

    labels: pd.DataFrame  # those that count
    ignored: pd.DataFrame
    detections: pd.DataFrame
    pairs: Pairs
    near: Mask  # by pair: a wrong detection is about this label, and not background
    reported: Floats  # by pair: what tables show of its closeness
    counting: Criterion
    excused_as_any_class: Mask
    ranking: list[Criterion]  # AP is computed for each, and the first is the main one
    tally: dict[str, int]  # counts that add up over scenes


@dataclass(frozen=True)
class Protocol(ABC):
    name: str  # of the view: its folder, and the first part of its keys
    conf: float
    settings: ScoringSettings
    taxonomy: Taxonomy
    class_conf: Mapping[str, float] = field(default_factory=dict, kw_only=True)  # in place of conf

    space: ClassVar[Space]  # which metrics apply
    is_roi: ClassVar[bool] = False
    suffix: ClassVar[str] = ""  # of keys and file names, as in recall_2d_at_conf
    ap_name: ClassVar[str] = "ap"
    distance: ClassVar[str] = "range_m"  # the column that bins and slices of range go by
    reported: ClassVar[str]  # the name of `Candidates.reported`, as in nearest_iou
    unrelated: ClassVar[float] = float("nan")  # its value for a detection that is near no label
    criteria: ClassVar[int] = 1  # how many `Candidates.ranking` has
    record_schema: ClassVar[Mapping[str, Any]]

    @property
    def prefix(self) -> str:
        """Of folders, as in 2d_confidence_curves."""
        return f"{self.suffix[1:]}_" if self.suffix else ""

    @abstractmethod
    def candidates(self, scenes: Scenes) -> Candidates: ...

    @abstractmethod
    def errors(
        self, labels: pd.DataFrame, detections: pd.DataFrame, frames: pd.DataFrame, reported: Floats
    ) -> dict[str, Any]:
        """Columns of the records. Row n of `labels` matched row n of `detections`."""

    def confident(self, detections: pd.DataFrame) -> Mask:
        """Those that count at the operating point."""
        return reaching(detections, conf_by_class(self.class_conf, self.conf, self.taxonomy))

    def frame_count(self, frames: pd.DataFrame) -> int:
        """What a rate per frame is divided by."""
        return len(frames)

    def assign(self, pairs: Pairs, allowed: Mask) -> Ints:
        """For counts and records. AP always goes by confidence."""
        return pairs.by_confidence(allowed)

    def average_precision(
        self, verdicts: Verdicts, scenes: Ints, label_scenes: Ints, resamples: Resamples
    ) -> Draws:
        return average_precision(verdicts, scenes, label_scenes, resamples)

    def windows(self, frames: pd.DataFrame) -> Floats:
        """The part of each frame that boxes are cut to."""
        return image_windows(frames)

    def notes(self, tally: Mapping[str, int]) -> list[Message]:
        """What a reader has to know of the method, and of anything that was left out."""
        return []


@dataclass(frozen=True)
class Absent:
    """A view that this run cannot have."""

    name: str
    reason: Message
