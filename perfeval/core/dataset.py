"""A labelled data set, whatever format it was read from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import PurePath

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.copies import described_boxes, exact_copies, leave_out_copies
from perfeval.core.errors import InputError, listing
from perfeval.core.hashing import text_hash
from perfeval.core.spooling import gathered, parts_of, taken
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    CAMERA_VELOCITY,
    CONDITION_FLAGS,
    EGO_POSITION,
    FRAMES,
    LENS,
    OBJECTS,
    UP,
    conform,
    conform_keeping_others,
    is_among,
    lenses_of,
    ups_of,
)
from perfeval.core.taxonomy import Taxonomy

FRAME_KEYS = dict.fromkeys(["frame_name", "scene", "sample_token"], "str")
FAMILIES_WITH_CROWDS = ("coco", "bdd100k")


@dataclass(frozen=True)
class WorldLabels:
    """What official nuScenes scoring needs: all labels around the car, in the world frame."""

    boxes: pd.DataFrame  # WORLD_BOXES
    ego_positions: (
        pd.DataFrame
    )  # x, y, z and qw to qz at the lidar's time_s, indexed by sample_token


@dataclass(frozen=True)
class Numbering:
    """What the ids of a COCO file mean, which its results share."""

    class_names: dict[int, str]
    frame_names: dict[int | str, str]  # by the image's id as text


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
    # FRAME_KEYS of the source's other frames, so that what names one is not taken for a mistake.
    unchosen: pd.DataFrame = field(default_factory=pd.DataFrame)
    copies: pd.DataFrame | None = None  # of labels: left out of `objects`, but in the digest
    as_written: pd.DataFrame | None = None  # KITTI_LINES, also of frames that were not chosen
    numbering: Numbering | None = None

    def __post_init__(self) -> None:
        frames = self._by_name(conform_keeping_others(self.frames, FRAMES))
        frames["scene"] = frames["scene"].fillna(frames["frame_name"])
        objects = conform_keeping_others(self.objects, OBJECTS)
        listed = is_among(objects["frame_name"], frames["frame_name"])
        account = self._opened_account()
        if account.kept("labels", "rows") > listed.sum():  # else they went with their frames
            account.leave_out(
                "labels",
                "rows",
                "unknown_frame",
                (~listed).sum(),
                "the data set has no such frame",
                objects["frame_name"][~listed].unique(),
                "Add the frames, or correct their names.",
            )
        objects = objects.reset_index(drop=True) if listed.all() else taken(objects, listed)
        object.__setattr__(self, "frames", frames)
        object.__setattr__(self, "objects", objects)
        object.__setattr__(self, "account", account)
        object.__setattr__(self, "unchosen", conform(self.unchosen, FRAME_KEYS))

    def _by_name(self, frames: pd.DataFrame) -> pd.DataFrame:
        names = frames["frame_name"].array
        if (names[:-1] < names[1:]).all():
            return frames.reset_index(drop=True)
        frames = gathered(frames, names.argsort())
        if len(twice := frames["frame_name"][frames["frame_name"].duplicated()]):
            raise InputError(
                f"{self.source} has two frames named {twice.iloc[0]}. Rename or remove one."
            )
        return frames

    def _opened_account(self) -> Account:
        """Where a reader has counted nothing, it read what it hands on."""
        account = self.account.copy()
        if not account.read["labels", "rows"]:
            account.take_in("labels", "rows", len(self.objects))
        if not account.read["frames", "rows"]:
            account.take_in("frames", "rows", len(self.frames) + self.unreadable_frames)
            account.leave_out(
                "frames",
                "rows",
                "unreadable_image",
                self.unreadable_frames,
                "the image cannot be read",
                cure="Copy the images again.",
            )
        return account

    def keep_frames(
        self,
        keep: "pd.Series[bool]",
        reason: str = "not_chosen",
        why: str = "the frame is not among the chosen ones",
        cure: str = "",
    ) -> "Dataset":
        """The others and their labels go into the account. Give a `cure` unless the user asked."""
        if keep.all():
            return self
        others = self.frames[list(FRAME_KEYS)][~keep]
        gone = is_among(self.objects["frame_name"], others["frame_name"])
        account = self.account.copy()
        account.leave_out("frames", "rows", reason, len(others), why, others["frame_name"], cure)
        account.leave_out("labels", "rows", reason, gone.sum(), why)
        return replace(
            self,
            frames=gathered(self.frames, np.flatnonzero(keep)),
            objects=taken(self.objects, ~gone),
            account=account,
            unchosen=pd.concat([self.unchosen, others], ignore_index=True),
        )

    def without_copies(self) -> "Dataset":
        """Each label once. Labels that share only their class and box stay, with a doubt."""
        account = self.account.copy()
        objects = self.objects
        boxes = ["frame_name", "cls_name", "ignored_region", *BOX_2D, *BOX_3D]
        if not (twins := exact_copies(objects[boxes])).any():
            return self
        is_copy = exact_copies(objects)
        leave_out_copies(objects, is_copy, "labels", account)
        if (twins := twins & ~is_copy).any():
            account.doubts.append(
                f"{twins.sum():,} labels have the class and box of another, and count again since"
                f" some other column differs ({listing(described_boxes(objects, twins), 3)})."
                " Remove those that are the same object."
            )
        copies = taken(objects, is_copy)
        if self.copies is not None:
            copies = pd.concat([self.copies, copies], ignore_index=True)
        return replace(self, objects=taken(objects, ~is_copy), account=account, copies=copies)

    @property
    def known_frames(self) -> "pd.Series[str]":
        """The names of all frames of the source, chosen or not."""
        return pd.concat([self.frames["frame_name"], self.unchosen["frame_name"].dropna()])

    @property
    def crowds(self) -> "pd.Series[bool]":
        return crowds_among(self.objects, self.family)

    @property
    def name(self) -> str:
        return f"{self.family}-{self.split}"

    @property
    def generated(self) -> bool:
        return self.family == "demo"

    @cached_property
    def has_scenes(self) -> bool:
        """False where each frame has to stand for a scene of its own."""
        return bool(self.frames["scene"].nunique() < len(self.frames))

    @property
    def scene_names(self) -> list[str]:
        """What a checkpoint remembers of its training data, to catch leakage."""
        names = set(self.frames["scene"])
        if self.family == "kitti":  # its scenes are the user's, and may differ from run to run
            names |= set(self.frames["frame_name"])
        if self.family == "coco" and not self.has_scenes:  # train/1.jpg is not val/1.jpg
            images = self.frames[["image_path", "scene"]].fillna("").to_numpy()
            names = {f"{PurePath(path).parent.name}/{scene}" for path, scene in images}
        return sorted(names)

    @cached_property
    def digest(self) -> str:
        """Of the labels and calibration: the same on any machine and in any row order."""
        # Checkpoints hold digests, so the tables are hashed as format 1 had them: without the
        # newer columns, with unknown conditions as false, and with the copies of labels.
        frames = self.frames[list(FRAMES)].drop(columns=["image_path", *EGO_POSITION])
        if lenses_of(frames) is None:
            frames = frames.drop(columns=LENS)
        if ups_of(frames) is None:
            frames = frames.drop(columns=UP)
        frames = frames.assign(**frames[CONDITION_FLAGS].fillna(False).astype(bool))
        hashed = [name for name in OBJECTS if name not in CAMERA_VELOCITY]
        objects = [self.objects[hashed]]
        if self.copies is not None:
            is_chosen = is_among(self.copies["frame_name"], frames["frame_name"])
            objects.append(taken(self.copies[hashed], is_chosen))
        return text_hash(_sum_of_hashes([frames]), _sum_of_hashes(objects))[:16]


def _sum_of_hashes(tables: list[pd.DataFrame]) -> int:
    total = 0
    for part in chain.from_iterable(map(parts_of, tables)):
        # Categories hash as their texts do, and each only once.
        texts = {
            str(name): _as_categories(each) for name, each in part.items() if each.dtype == "str"
        }
        total += int(pd.util.hash_pandas_object(part.round(6).assign(**texts), index=False).sum())
    return total % 2**64


def _as_categories(texts: "pd.Series[str]") -> pd.Categorical:
    codes, distinct = pd.factorize(texts)
    return pd.Categorical.from_codes(codes, distinct.astype(object))


def crowds_among(objects: pd.DataFrame, family: str) -> "pd.Series[bool]":
    """The ignored regions that excuse only detections of their own class."""
    if family not in FAMILIES_WITH_CROWDS or "iscrowd" not in objects:
        return pd.Series(False, objects.index)
    return objects["ignored_region"] & objects["iscrowd"].isin([1])


def condition_masks(frames: pd.DataFrame) -> dict[str, "pd.Series[bool]"]:
    """A frame of unknown light is neither day nor night, and likewise with the weather."""
    night, rain = frames["night"], frames["rain"]
    masks = {"day": ~night, "night": night, "clear": ~rain, "rain": rain}
    return {name: mask.fillna(False).astype(bool) for name, mask in masks.items()}
