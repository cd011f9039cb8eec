"""Narrowing a data set to some scenes, frames or conditions."""

from collections.abc import Callable
from contextlib import suppress

import pandas as pd

from perfeval.core.dataset import Dataset, condition_masks
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.labels import DataSettings
from perfeval.core.tables import is_among
from perfeval.formats.frame_names import resolve_names
from perfeval.formats.tags import FLAG_OF_CONDITION, tagged
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import numbered_lines


def select(dataset: Dataset, data: DataSettings) -> Dataset:
    if data.tags:
        dataset = tagged(dataset, existing_path(data.tags, "data.tags"))
    if data.split_file:
        path = existing_path(data.split_file, "data.split_file")
        names = [line for _, line in numbered_lines(path)]
        named = _named(dataset, names, f"data.split_file: {path}", "Correct the file")
        dataset = dataset.keep_frames(named, "not_listed", "the frame is not in data.split_file")
    if data.scenes is not None:
        named = _named(dataset, data.scenes, "data.scenes", "Correct it, or use split=all")
        dataset = dataset.keep_frames(named, "other_scene", "the frame is not in data.scenes")
    if data.conditions:
        why = f"the frame is not {' and '.join(data.conditions)}"
        dataset = dataset.keep_frames(_meeting(dataset, data.conditions), "other_condition", why)
    return dataset


def select_among_splits(
    read: Callable[[str], Dataset], data: DataSettings, asked: str | None
) -> Dataset:
    """For data.split_file, where each split may have a frame 0001 and an image id 0 of its own.

    Read together, such splits have longer names and no ids. A list that was made from a run on
    one of them, and the results for that one, fit only it.
    """
    try:
        whole = select(read("all"), data)
    except InputError as error:
        fitting = _fitting_splits(read, data)
        if asked is not None and asked in fitting:
            return fitting[asked]
        if len(fitting) > 1:
            raise InputError(
                f"data.split_file: {data.split_file} fits several splits, whose frames have the"
                f" same names. Add {' or '.join(f'split={name}' for name in fitting)}."
            ) from error
        if fitting:
            return next(iter(fitting.values()))
        raise
    if whole.numbering is None or whole.numbering.frame_names:
        return whole
    names = whole.frames["frame_name"].tolist()
    parts = _fitting_splits(read, data).values()
    return next((part for part in parts if part.frames["frame_name"].tolist() == names), whole)


def _fitting_splits(read: Callable[[str], Dataset], data: DataSettings) -> dict[str, Dataset]:
    fitting = {}
    for split in ("train", "val", "test"):
        with suppress(InputError):
            fitting[split] = select(read(split), data)
    return fitting


def _named(dataset: Dataset, names: list[str], key: str, cure: str) -> "pd.Series[bool]":
    scenes, frames = dataset.frames["scene"], dataset.frames["frame_name"]
    known = {*scenes.unique().tolist(), *frames.tolist()}
    wanted = set(resolve_names(pd.Series(names, dtype="str"), known, key))
    if unknown := sorted(wanted - known):
        raise InputError(
            f"{key} names {listing(unknown, 4)}, but split={dataset.split} has only"
            f" {listing(scenes.unique(), 6)}. {cure}."
        )
    return pd.Series(is_among(scenes, [*wanted]) | is_among(frames, [*wanted]))


def _meeting(dataset: Dataset, conditions: list[str]) -> "pd.Series[bool]":
    masks = condition_masks(dataset.frames)
    for condition in conditions:
        if condition not in masks:
            raise InputError(f"data.conditions: {condition} is not one of {listing(masks)}.")
        if dataset.frames[flag := FLAG_OF_CONDITION[condition]].isna().all():
            raise InputError(
                f"data.conditions: {dataset.source} does not say which frames are {condition}."
                f" Add data.tags=FILE with the tag or column {flag}."
            )
    return pd.DataFrame(masks)[conditions].all(axis=1)
