"""A labelled data set, whatever format it was read from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError
from perfeval.core.hashing import text_hash
from perfeval.core.tables import (
    CAMERA_VELOCITY,
    EGO_POSITION,
    FRAMES,
    OBJECTS,
    conform_keeping_others,
)
from perfeval.core.taxonomy import Taxonomy


@dataclass(frozen=True)
class WorldLabels:
    """What official nuScenes scoring needs: all labels around the car, in the world frame."""

    boxes: pd.DataFrame  # WORLD_BOXES
    ego_positions: pd.DataFrame  # x, y, z at the lidar's time, indexed by sample_token


@dataclass(frozen=True)
class Dataset:
    """`frames` is sorted by name, so a frame's position orders ties as the protocol asks.

    Both tables keep the columns beyond their schema, which are the user's own.
    """

    family: str  # the format it first came in; scene names are unique within one
    source: str
    split: str
    frames: pd.DataFrame
    objects: pd.DataFrame
    taxonomy: Taxonomy  # the default for this data set
    unreadable_frames: int = 0  # left out, because even their size is unknown
    world: Callable[[], WorldLabels] | None = None
    account: Account = field(default_factory=Account)  # of its frames, labels and tags

    def __post_init__(self) -> None:
        frames = conform_keeping_others(self.frames, FRAMES).sort_values(
            "frame_name", ignore_index=True
        )
        if len(twice := frames["frame_name"][frames["frame_name"].duplicated()]):
            raise InputError(
                f"{self.source} has two frames named {twice.iloc[0]}. Rename or remove one."
            )
        frames["scene"] = frames["scene"].fillna(frames["frame_name"])
        objects = conform_keeping_others(self.objects, OBJECTS)
        objects = objects[objects["frame_name"].isin(frames["frame_name"])]
        object.__setattr__(self, "frames", frames)
        object.__setattr__(self, "objects", objects.reset_index(drop=True))

    def keep_frames(self, keep: "pd.Series[bool]") -> "Dataset":
        return self if keep.all() else replace(self, frames=self.frames[keep])

    @property
    def name(self) -> str:
        return f"{self.family}-{self.split}"

    @property
    def generated(self) -> bool:
        return self.family == "demo"

    @property
    def has_scenes(self) -> bool:
        """False where each frame has to stand for a scene of its own."""
        return bool(self.frames["scene"].nunique() < len(self.frames))

    @property
    def scene_names(self) -> list[str]:
        """What a checkpoint remembers of its training data, to catch leakage."""
        names = set(self.frames["scene"])
        if self.family == "kitti":  # its scenes are the user's, and may differ from run to run
            names |= set(self.frames["frame_name"])
        return sorted(names)

    @cached_property
    def digest(self) -> str:
        """Of the labels and calibration: the same on any machine and in any row order."""
        # Checkpoints hold digests, so columns that format 1 did not have stay out of it.
        tables = (
            self.frames[list(FRAMES)].drop(columns=["image_path", *EGO_POSITION]),
            self.objects[list(OBJECTS)].drop(columns=CAMERA_VELOCITY),
        )
        sums = [int(pd.util.hash_pandas_object(t.round(6), index=False).sum()) for t in tables]
        return text_hash(*sums)[:16]


def condition_masks(frames: pd.DataFrame) -> dict[str, "pd.Series[bool]"]:
    night, rain = frames["night"], frames["rain"]
    return {"day": ~night, "night": night, "clear": ~rain, "rain": rain}
