"""What either trainer is given."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError
from perfeval.core.settings.commands import TrainConfig
from perfeval.core.taxonomy import Taxonomy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """A trainer leaves best.pt and last.pt in `weights`, and results.csv in `folder`."""

    config: TrainConfig
    train: Dataset
    val: Dataset
    taxonomy: Taxonomy
    training: dict[str, Any]  # a `Training`, for the checkpoint to carry
    out: Path
    log_epoch: Callable[[dict[str, float], int], None]  # picklable, for Ultralytics' DDP
    prior: dict[str, Any] | None = None  # mono3d's `Prior`; a resumed training has its own

    @property
    def folder(self) -> Path:
        return self.out / "training"

    @property
    def weights(self) -> Path:
        return self.out / "weights"

    def no_images(self) -> InputError:
        return InputError(
            f"coverage: no training frame of {self.train.source} has a readable image."
        )

    def warn_of_unreadable(self, frames: int) -> None:
        log.warning(
            "%s of the %s training frames have no readable image, and are not trained on.",
            f"{frames:,}",
            f"{len(self.train.frames):,}",
        )
