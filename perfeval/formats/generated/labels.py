"""The generated scenes, which are stored as nuScenes tables."""

from dataclasses import replace
from pathlib import Path

from perfeval.core.dataset import Dataset
from perfeval.core.settings.labels import SourceSettings
from perfeval.formats.nuscenes.labels import read_nuscenes


def read_generated(root: Path, config: SourceSettings, split: str) -> Dataset:
    return replace(read_nuscenes(root, config, split), family="demo")
