"""What is scored."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.mapping import Mapped
from perfeval.core.predictions import Predictions
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.thresholds import Thresholds
from perfeval.evaluation.checks import Check


@dataclass(frozen=True)
class Inputs:
    config: ScoringSettings
    dataset: Dataset  # the scored frames only
    taxonomy: Taxonomy
    predictions: Predictions
    labels: Mapped
    detections: Mapped
    checks: list[Check]
    account: Account = field(default_factory=Account)  # empty for a stored run
    thresholds: Thresholds | None = None  # by class, in place of `conf`

    @cached_property
    def frame_categories(self) -> dict[str, pd.Categorical]:
        """By frame. Made once, since each new type of category holds all of its names again."""
        frames = self.dataset.frames
        return {name: pd.Categorical(frames[name]) for name in ("frame_name", "scene", "camera")}

    @property
    def title(self) -> str:
        return f"{self.predictions.origin.name} on {self.dataset.name}"
