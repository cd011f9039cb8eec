"""Narrowing a data set to some scenes, frames or conditions, and adding the user's tags."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfeval.core.dataset import Dataset, condition_masks
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.labels import DataSettings
from perfeval.core.tables import TAG_SEPARATOR
from perfeval.formats.frame_names import resolve_names
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import numbered_lines, read_table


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
    tags = [{tag.strip() for tag in re.split("[,;]", cell)} - {""} for cell in text.fillna("")]
    conditions = set(condition_masks(frames))
    return frames.assign(
        night=frames["night"] | text.str.contains(r"(?:^|[,;])\s*night\s*(?:$|[,;])", case=False),
        rain=frames["rain"] | text.str.contains(r"(?:^|[,;])\s*rain\s*(?:$|[,;])", case=False),
        tags=pd.array(
            [
                TAG_SEPARATOR.join(sorted(tag for tag in own if tag.lower() not in conditions))
                or None
                for own in tags
            ],
            "str",
        ),
    )


def _tagged(dataset: Dataset, path: Path) -> Dataset:
    schema = dict.fromkeys(["frame_name", "scene", "tags"], "str")
    listed = read_table(path, schema, [], {"tag": "tags"})
    if len(listed.columns) < 2:
        raise InputError(f"data.tags: {path} needs the column tags, and scene or frame_name.")
    table = listed.reindex(columns=list(schema)).astype("str")
    frames = dataset.frames.copy()
    table["frame_name"] = resolve_names(table["frame_name"], frames["frame_name"])

    if not dataset.has_scenes:
        scenes = table.dropna(subset=["frame_name", "scene"]).groupby("frame_name")["scene"].first()
        frames["scene"] = frames["frame_name"].map(scenes).astype("str").fillna(frames["scene"])
    table["scene"] = resolve_names(table["scene"], frames["scene"]).where(
        table["frame_name"].isna()
    )

    text = frames["tags"].fillna("")
    keys = ("frame_name", "scene")
    for key in keys:
        joined = table.dropna(subset="tags").groupby(key)["tags"].agg(TAG_SEPARATOR.join)
        text += TAG_SEPARATOR + frames[key].map(joined).astype("str").fillna("")
    if not any(frames[key].isin(table[key]).any() for key in keys):
        raise InputError(
            f"data.tags: {path} names no scene or frame of split={dataset.split}, which has"
            f" {listing(frames['scene'].unique(), 4)}. Correct the names."
        )
    return replace(dataset, frames=with_tags(frames, text))
