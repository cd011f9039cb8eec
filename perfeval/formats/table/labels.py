"""In-house data as two tables: frames with calibration, and labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.box_frames import BoxLayout
from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.lens_columns import with_lenses
from perfeval.core.sanity import sane_batches
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.spooling import stacked
from perfeval.core.tables import (
    BOX_2D,
    FRAMES,
    IMAGE_SIZE,
    INTRINSICS,
    OBJECTS,
    POSE_POSITION,
    POSE_ROTATION,
    cameras_of,
    conform_keeping_others,
    has_any,
    is_among,
    lenses_of,
    other_columns,
    ups_of,
)
from perfeval.formats.frame_names import EXTENSION, Spellings
from perfeval.formats.registry import TABLE_BOXES
from perfeval.formats.table.boxes import INSTANT, box_batches
from perfeval.formats.table.placing import Placing
from perfeval.formats.tags import doubt_unread_conditions, with_tags
from perfeval.formats.taxonomies import taxonomy_of_names
from perfeval.io.cells import in_schema_types
from perfeval.io.dataframes import TableSource
from perfeval.io.paths import existing_path
from perfeval.io.table_files import read_table
from perfeval.io.textfiles import refuse_first

FRAME_COLUMNS = {**FRAMES, "split": "str"}
FRAME_ALIASES = {"image": "image_path", "tag": "tags"}
SPLITS = ["train", "val", "test"]


def read_table_dataset(
    root: Path,
    config: SourceSettings,
    split: str,
    frames_table: TableSource | None = None,
    labels_table: TableSource | None = None,
) -> Dataset:
    """A table that is given stands for that file of the root."""
    frames_path = frames_table or existing_path(root / config.data.frames, "data.frames")
    labels_path = labels_table or existing_path(root / config.data.labels, "data.labels")
    account = Account()
    required = ["frame_name", *IMAGE_SIZE]
    listed = read_table(
        frames_path, FRAME_COLUMNS, required, "frames", account, FRAME_ALIASES, keep_others=True
    )
    listed = _with_seconds(listed, frames_path, account)
    frames = _checked_frames(listed, frames_path, root)
    frames = with_lenses(frames, frames_path.name, account)
    _doubt_frames(listed, frames_path, account)
    layout = BoxLayout("labels", config.data.box_frame, config.data.box_origin)
    labels = _LabelReader(Placing(labels_path, layout, frames, config), frames_path)
    objects = labels.read(account)
    # Labels as the first releases took them keep their figures: they stand along the camera's y.
    if layout.words or labels.are_projected or lenses_of(frames) is not None:
        frames = layout.with_ups(frames)
    elif ups_of(frames) is None and objects["yaw"].notna().any():
        _note_tilts(frames, account)

    # Without a split column the tables are one set, whichever split is asked for.
    split = split if "split" in listed else "all"
    names = sorted(objects["cls_name"][~objects["ignored_region"]].unique())
    dataset = Dataset(
        family="table",
        source=str(labels_table or root),
        split=split,
        frames=with_tags(frames.drop(columns="split"), frames["tags"], account),
        objects=objects,
        taxonomy=taxonomy_of_names(names, objects["cls_name"][objects["yaw"].notna()].unique()),
        account=account,
    )
    if config.data.cameras != DataSettings().cameras:  # the default is nuScenes' own
        dataset = _of_cameras(dataset, config.data.cameras, frames_path)
    return dataset if split == "all" else _of_split(dataset, frames, frames_path)


def _with_seconds(listed: pd.DataFrame, path: TableSource, account: Account) -> pd.DataFrame:
    """A column `time` stands for `time_s`, though it names no unit."""
    if "time_s" in listed or "time" not in listed:
        return listed
    if not pd.api.types.is_datetime64_any_dtype(listed["time"]):
        account.doubts.append(
            f"The column time of {path.name} is taken for seconds. Name it time_s if it is, and"
            " convert it if it is not."
        )
    listed = listed.rename(columns={"time": "time_s"})
    seconds, _ = in_schema_types(listed[["time_s"]], FRAMES, path)
    return listed.assign(time_s=seconds["time_s"])


def _checked_frames(listed: pd.DataFrame, path: TableSource, root: Path) -> pd.DataFrame:
    frames = conform_keeping_others(listed, FRAME_COLUMNS)
    frames["frame_name"] = frames["frame_name"].str.replace(EXTENSION, "", regex=True)
    calibrated = frames[INTRINSICS].notna()
    named_total = frames["frame_name"].str.fullmatch("(grand )?total|sum", case=False)
    is_total = named_total & (frames["width"] == frames["width"][~named_total].sum())
    for wrong, problem in (
        (is_total, "this is a spreadsheet's total, not a frame. Remove the row"),
        (frames["frame_name"].duplicated(), "this frame_name is listed twice. Remove one"),
        (~frames[IMAGE_SIZE].gt(1).all(axis=1), "width and height must be in pixels"),
        (calibrated.any(axis=1) & ~calibrated.all(axis=1), "give all of fx, fy, cx, cy, or none"),
        (frames[["fx", "fy"]].le(0).any(axis=1), "fx and fy must be positive"),
    ):
        refuse_first(wrong, path, problem)
    for name in [*IMAGE_SIZE, *INTRINSICS]:  # which would put every box out of view
        refuse_first(frames[name].abs().eq(np.inf), path, f"{name} is infinite. Correct it")
    if "image_path" in listed:
        frames["image_path"] = frames["image_path"].map(
            lambda image: str(root / image.replace("\\", "/")), na_action="ignore"
        )
    return frames


def _doubt_frames(listed: pd.DataFrame, path: TableSource, account: Account) -> None:
    """Of columns that do not do what their author may expect."""
    users = other_columns(listed, FRAME_COLUMNS)
    pose = listed.reindex(columns=[*POSE_POSITION, *POSE_ROTATION]).notna()
    if in_part := (pose.any(axis=1) & ~pose.all(axis=1)).sum():
        account.doubts.append(
            f"{in_part:,} frames of {path.name} have only a part of the camera's pose, which is"
            f" not used. Give all of {listing(pose)}."
        )
    doubt_unread_conditions(users, listed, path, account)


def _note_tilts(frames: pd.DataFrame, account: Account) -> None:
    if has_any(frames, POSE_ROTATION).any() and (tilted := cameras_of(frames).is_tilted.sum()):
        account.notes.append(
            f"The cameras of {tilted:,} frames are tilted, and the boxes are taken to be tilted"
            " with them. If they stand on the road, give the labels with data.box_frame=ego or"
            " world, or without 2D columns."
        )


@dataclass
class _LabelReader:
    placing: Placing
    frames_path: TableSource
    are_projected: bool = False  # some of them
    are_of_instants: bool = False  # likewise

    def read(self, account: Account) -> pd.DataFrame:
        path, frames = self.placing.source, self.placing.frames
        given = box_batches(path, OBJECTS, ["cls_name"], "labels", account)
        placed = self.placing.placed_batches(self._of_listed_frames(given), account)
        sane = sane_batches(placed, frames, str(path), TABLE_BOXES, list(OBJECTS))
        objects = stacked(map(self._calibrated, sane))
        return objects.drop(columns=INSTANT) if self.are_of_instants else objects

    def _of_listed_frames(self, batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        path, frames, listing_file = self.placing.source, self.placing.frames, self.frames_path.name
        names, tokens = (Spellings(frames[key].dropna(), path) for key in ("frame_name", INSTANT))
        for given in batches:
            objects = conform_keeping_others(given, OBJECTS)
            self.are_projected |= not has_any(objects, BOX_2D).all()
            objects["frame_name"] = names.resolved(objects["frame_name"])
            is_named = objects["frame_name"].notna()
            unlisted = is_named & ~is_among(objects["frame_name"], frames["frame_name"])
            refuse_first(unlisted, path, f"its frame is not in {listing_file}. Add it there")
            if not is_named.all():
                self.are_of_instants = True
                objects[INSTANT] = tokens.resolved(objects[INSTANT])
                unlisted = ~is_named & ~is_among(objects[INSTANT], frames[INSTANT])
                problem = f"no frame of {listing_file} has its {INSTANT}. Add one"
                refuse_first(unlisted, path, problem)
            yield objects

    def _calibrated(self, objects: pd.DataFrame) -> pd.DataFrame:
        frames = self.placing.frames
        if len(uncalibrated := frames["frame_name"][frames["fx"].isna()]):
            blind = objects["yaw"].notna() & is_among(objects["frame_name"], uncalibrated)
            problem = f"a 3D label needs fx, fy, cx, cy in {self.frames_path.name}"
            refuse_first(blind, self.placing.source, problem)
        return objects


def _of_cameras(dataset: Dataset, cameras: list[str], path: TableSource) -> Dataset:
    given = dataset.frames["camera"]
    if unknown := sorted(set(cameras) - set(given.unique())):
        raise InputError(
            f"data.cameras: {path} has no camera {listing(unknown)}. Choose from"
            f" {listing(given.dropna().unique())}."
        )
    return dataset.keep_frames(given.isin(cameras), "other_camera", "data.cameras does not name it")


def _of_split(dataset: Dataset, frames: pd.DataFrame, path: TableSource) -> Dataset:
    def within(dataset: Dataset, splits: list[str]) -> "pd.Series[bool]":
        names = frames["frame_name"][frames["split"].str.lower().isin(splits)]
        return pd.Series(is_among(dataset.frames["frame_name"], names))

    split, given = dataset.split, listing(frames["split"].dropna().unique())
    if not within(dataset, [split]).any():
        raise EmptySplitError(
            f"split={split} is not in {path}, which has {given}. Choose one of them, or split=all."
        )
    dataset = dataset.keep_frames(
        within(dataset, SPLITS),
        "unknown_split",
        f"the frame's split is none of {listing(SPLITS)}",
        f"Write one of these in {path.name}.",
    )
    why = f"the frame is not in split={split}"
    return dataset.keep_frames(within(dataset, [split]), "other_split", why)
