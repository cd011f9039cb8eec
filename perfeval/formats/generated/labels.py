"""The generated scenes, which are stored as nuScenes tables."""

from dataclasses import replace
from pathlib import Path

from perfeval.core.dataset import Dataset
from perfeval.core.settings.labels import SourceSettings
from perfeval.core.tables import CONDITION_FLAGS
from perfeval.formats.nuscenes.labels import read_nuscenes


def read_generated(root: Path, config: SourceSettings, split: str) -> Dataset:
    dataset = read_nuscenes(root, config, split)
    # The generator names night and rain wherever they hold, even if none of its scenes has them.
    frames = dataset.frames.fillna(dict.fromkeys(CONDITION_FLAGS, False))
    return replace(dataset, family="demo", frames=frames)
