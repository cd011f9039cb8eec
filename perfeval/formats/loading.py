"""From the `data` keys of a config to a data set."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.registry import label_format
from perfeval.formats.selection import select
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.paths import existing_path

# What `data=auto` stands for where there is a root, and where there is none.
AUTO_WITH_ROOT, AUTO_WITHOUT_ROOT = "nuscenes", "demo"
# What says where a data set is. The keys that chose its training frames are not inherited.
LOCATING_KEYS = ("root", "version", "cameras", "tags", "labels", "frames", "image_size", "demo")


def resolve_data(data: DataSettings, trained_on: Mapping[str, Any] | None = None) -> DataSettings:
    """What `data=auto` stands for: the checkpoint's data set, else nuScenes, else the demo."""
    if data.name != "auto":
        return _with_root(data)
    if trained_on and not (data.root and label_format(trained_on["name"]).generate):
        defaults = asdict(DataSettings())
        given = asdict(data)
        inherited = {key: trained_on[key] for key in LOCATING_KEYS if given[key] == defaults[key]}
        return msgspec.convert(given | inherited | {"name": trained_on["name"]}, DataSettings)
    located = _with_root(replace(data, name=AUTO_WITH_ROOT))
    return located if located.root else replace(data, name=AUTO_WITHOUT_ROOT)


def _with_root(data: DataSettings) -> DataSettings:
    variable = label_format(data.name).root_variable
    if variable and not data.root and (root := os.environ.get(variable)):
        return replace(data, root=root)
    return data


Reader = Callable[[SourceSettings, str], Dataset]


def load_dataset(
    config: SourceSettings, split: str | None = None, read: Reader | None = None
) -> Dataset:
    """`read` stands for the format's reader where the data is not in files."""
    data = resolve_data(config.data)
    entry = label_format(data.name)
    split = split or config.split or entry.default_split
    stored_split = "all" if data.split_file else split
    read = read or partial(entry.read, _root(data, stored_split))
    dataset = read(replace(config, data=data), stored_split)
    dataset = select(dataset, data).without_copies()
    if dataset.objects["ignored_region"].all():
        raise EmptySplitError(
            f"split={split} of {dataset.source} has no labels in the {len(dataset.frames)} chosen"
            " frames. Choose a labelled split."
        )
    return replace(dataset, split=split) if data.split_file else dataset


def _root(data: DataSettings, split: str) -> Path:
    if generate := label_format(data.name).generate:
        if data.root:
            raise InputError(
                f"data={data.name} is generated and has no data.root. Name the data set."
            )
        return generate(data, split)
    if not data.root:
        raise InputError(f"data={data.name} needs its folder. Add data.root=/path/to/it.")
    return existing_path(data.root, "data.root")


def chosen_taxonomy(config: SourceSettings, dataset: Dataset) -> Taxonomy:
    return load_taxonomy(config.taxonomy) if config.taxonomy else dataset.taxonomy
