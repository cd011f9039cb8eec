"""Narrowing a data set to some scenes, frames or conditions, and adding the user's tags."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfeval.core.dataset import Dataset, condition_masks
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.labels import DataSettings
from perfeval.core.tables import FRAMES, TAG_SEPARATOR, other_columns
from perfeval.formats.frame_names import resolve_names
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import numbered_lines, read_table

log = logging.getLogger(__name__)

TAG_KEYS = ["frame_name", "scene"]  # what is said of a frame goes before what is said of its scene
TAGS = dict.fromkeys([*TAG_KEYS, "tags"], "str")


def select(dataset: Dataset, data: DataSettings) -> Dataset:
    if data.tags:
        dataset = _tagged(dataset, existing_path(data.tags, "data.tags"))
    if data.split_file:
        path = existing_path(data.split_file, "data.split_file")
        names = [line for _, line in numbered_lines(path)]
        dataset = _named(dataset, names, f"data.split_file: {path}", "Correct the file")
    if data.scenes is not None:
        dataset = _named(dataset, data.scenes, "data.scenes", "Correct it, or use split=all")
    for condition in data.conditions or []:
        masks = condition_masks(dataset.frames)
        if condition not in masks:
            raise InputError(f"data.conditions: {condition} is not one of {listing(masks)}.")
        dataset = dataset.keep_frames(masks[condition])
    return dataset


def _named(dataset: Dataset, names: list[str], key: str, cure: str) -> Dataset:
    scenes, frames = dataset.frames["scene"], dataset.frames["frame_name"]
    known = {*scenes, *frames}
    wanted = set(resolve_names(pd.Series(names, dtype="str"), known))
    if unknown := sorted(wanted - known):
        raise InputError(
            f"{key} names {listing(unknown, 4)}, but split={dataset.split} has only"
            f" {listing(scenes.unique(), 6)}. {cure}."
        )
    return dataset.keep_frames(scenes.isin(wanted) | frames.isin(wanted))


def with_tags(frames: pd.DataFrame, text: "pd.Series[str]") -> pd.DataFrame:
    """Tags are separated by , or ;. The tags `night` and `rain` set those conditions."""
    conditions = set(condition_masks(frames))

    def other_tags(cell: str) -> str | None:
        tags = {tag.strip() for tag in re.split("[,;]", cell)} - {""}
        kept = sorted(tag for tag in tags if tag.lower() not in conditions)
        return TAG_SEPARATOR.join(kept) or None

    return frames.assign(
        night=frames["night"] | text.str.contains(r"(?:^|[,;])\s*night\s*(?:$|[,;])", case=False),
        rain=frames["rain"] | text.str.contains(r"(?:^|[,;])\s*rain\s*(?:$|[,;])", case=False),
        tags=pd.array([other_tags(cell) for cell in text.fillna("")], "str"),
    )


def _tagged(dataset: Dataset, path: Path) -> Dataset:
    listed = read_table(path, TAGS, [], {"tag": "tags"}, keep_others=True)
    if len(listed.columns) < 2 or not listed.columns.isin(TAG_KEYS).any():
        raise InputError(
            f"data.tags: {path} needs the column scene or frame_name, and tags or other columns."
        )
    table = listed.reindex(columns=list(TAGS)).astype("str")
    frames = dataset.frames.copy()
    table["frame_name"] = resolve_names(table["frame_name"], frames["frame_name"])

    if not dataset.has_scenes:
        scenes = table.dropna(subset=["frame_name", "scene"]).groupby("frame_name")["scene"].first()
        frames["scene"] = frames["frame_name"].map(scenes).astype("str").fillna(frames["scene"])
    table["scene"] = resolve_names(table["scene"], frames["scene"]).where(
        table["frame_name"].isna()
    )

    text = frames["tags"].fillna("")
    for key in TAG_KEYS:
        joined = table.dropna(subset="tags").groupby(key)["tags"].agg(TAG_SEPARATOR.join)
        text += TAG_SEPARATOR + frames[key].map(joined).astype("str").fillna("")
    if not any(frames[key].isin(table[key]).any() for key in TAG_KEYS):
        raise InputError(
            f"data.tags: {path} names no scene or frame of split={dataset.split}, which has"
            f" {listing(frames['scene'].unique(), 4)}. Correct the names."
        )
    columns = _frame_columns(other_columns(listed, TAGS), table, frames, path)
    frames[columns.columns] = columns
    return replace(dataset, frames=with_tags(frames, text))


def _frame_columns(
    values: pd.DataFrame, keys: pd.DataFrame, frames: pd.DataFrame, path: Path
) -> pd.DataFrame:
    """A row for each frame: the first values given for it, or else for its scene."""
    if reserved := [name for name in values if name in FRAMES]:
        log.warning("data.tags: %s cannot set %s. Use other names.", path, listing(reserved))
    values = values.drop(columns=reserved)
    # A frame that is not listed is neither true nor false.
    values = values.astype(dict.fromkeys(values.select_dtypes(bool), "boolean"))
    given = []
    for key in TAG_KEYS:
        groups = values.groupby(keys[key])
        if differing := [name for name in values.columns if groups[name].nunique().gt(1).any()]:
            log.warning(
                "data.tags: %s gives one %s several values of %s. The first is used.",
                path,
                key,
                listing(differing),
            )
        given.append(groups.first().reindex(frames[key]).set_axis(frames.index))
    by_frame, by_scene = given
    return by_frame.where(by_frame.notna(), by_scene)
