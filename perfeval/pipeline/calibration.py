"""The training frames on which INT8's ranges are measured."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.cards import Training
from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError
from perfeval.core.settings.commands import EngineTrialConfig
from perfeval.evaluation.checks import Check
from perfeval.formats.loading import load_dataset

CURE = (
    "List them in train_split_file=, and the scored ones in data.split_file=, or add"
    " allow_leakage=true to calibrate on the scored frames."
)


@dataclass(frozen=True)
class Calibration:
    dataset: Dataset
    on_scored_frames: bool = False

    @property
    def check(self) -> Check:
        frames = f"{len(self.dataset.frames):,} frames of {self.dataset.name}"
        if self.on_scored_frames:
            detail = f"INT8 was calibrated on {frames}, which are scored. Its loss looks too small."
            return Check("calibration", "fail", detail)
        return Check("calibration", "pass", f"INT8 was calibrated on {frames}. None is scored.")

    def added_to(self, training: Training) -> Training:
        return training.with_scenes(self.dataset.family, self.dataset.scene_names)


def calibration_for(
    config: EngineTrialConfig, scored: Dataset, training: Training | None
) -> Calibration:
    data = replace(config.data, split_file=config.train_split_file, scenes=None)
    try:
        train = load_dataset(replace(config, data=data), "train")
    except EmptySplitError:
        train = scored
    shared = set(train.scene_names) & set(scored.scene_names)
    is_scored = train.frames["image_path"].isin(scored.frames["image_path"])
    is_usable = ~(_is_among(train, shared) | is_scored) & _has_image(train)
    # Of a data set that is one set, only the checkpoint knows which part was for training.
    was_trained_on = _is_among(
        train, set(training.scenes.get(train.family, []) if training else [])
    )
    if (is_usable & was_trained_on).any():
        is_usable &= was_trained_on
    if is_usable.any():
        return Calibration(evenly_spread(train.keep_frames(is_usable), config.calibration_frames))
    if not config.allow_leakage:
        raise InputError(
            f"INT8 needs training frames, and {scored.source} has none with an image outside the"
            f" scored scenes. {CURE}"
        )
    return Calibration(evenly_spread(scored, config.calibration_frames), on_scored_frames=True)


def evenly_spread(dataset: Dataset, count: int) -> Dataset:
    """Among the frames that have an image. Without any, inference will say so."""
    frames = dataset.frames
    present = frames.index[_has_image(dataset)]
    if present.empty:
        return dataset
    chosen = present[np.arange(min(count, len(present))) * max(len(present), count) // count]
    return dataset.keep_frames(frames.index.to_series().isin(chosen))


def _has_image(dataset: Dataset) -> "pd.Series[bool]":
    return dataset.frames["image_path"].fillna("").map(lambda path: Path(path).is_file())


def _is_among(dataset: Dataset, scene_names: set[str]) -> "pd.Series[bool]":
    """For KITTI, these name its frames too."""
    return dataset.frames[["scene", "frame_name"]].isin(scene_names).any(axis=1)
