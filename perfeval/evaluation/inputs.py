"""What is scored."""

from dataclasses import dataclass

from perfeval.core.dataset import Dataset
from perfeval.core.mapping import Mapped
from perfeval.core.predictions import Predictions
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation import checks


@dataclass(frozen=True)
class Inputs:
    config: AnalyzeConfig  # with `data` resolved
    dataset: Dataset  # the scored frames only
    taxonomy: Taxonomy
    predictions: Predictions
    labels: Mapped
    detections: Mapped
    checks: list[checks.Check]

    @property
    def title(self) -> str:
        return f"{self.predictions.origin.name} on {self.dataset.name}"
