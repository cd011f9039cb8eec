"""From the `data` keys of a config to a data set."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.generated.writer import ensure_generated
from perfeval.formats.kitti.labels import read_kitti
from perfeval.formats.nuscenes.labels import read_nuscenes
from perfeval.formats.selection import select
from perfeval.formats.table.labels import read_table_dataset
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.formats.yolo.labels import read_yolo
from perfeval.io.paths import existing_path

READERS: dict[str, Callable[[Path, SourceSettings, str], Dataset]] = {
    "nuscenes": read_nuscenes,
    "kitti": partial(read_kitti, tracking=False),
    "kitti_tracking": partial(read_kitti, tracking=True),
    "yolo": read_yolo,
    "table": read_table_dataset,
}
# What says where a data set is. The keys that chose its training frames are not inherited.
LOCATING_KEYS = ("root", "version", "cameras", "tags", "labels", "frames", "image_size", "demo")


def resolve_data(data: DataSettings, trained_on: Mapping[str, Any] | None = None) -> DataSettings:
    """What `data=auto` stands for: the checkpoint's data set, else nuScenes, else the demo."""
    if data.name == "auto" and trained_on and not (trained_on["name"] == "demo" and data.root):
        defaults = asdict(DataSettings())
        given = asdict(data)
        inherited = {key: trained_on[key] for key in LOCATING_KEYS if given[key] == defaults[key]}
        return msgspec.convert(given | inherited | {"name": trained_on["name"]}, DataSettings)
    if data.name in ("auto", "nuscenes") and (root := data.root or os.environ.get("NUSCENES")):
        return replace(data, name="nuscenes", root=root)
    return replace(data, name="demo") if data.name == "auto" else data


def load_dataset(config: SourceSettings, split: str | None = None) -> Dataset:
    data = resolve_data(config.data)
    config = replace(config, data=data)
    split = split or config.split or ("all" if data.name == "kitti_tracking" else "val")
    stored_split = "all" if data.split_file else split

    if data.name == "demo":
        if data.root:
            raise InputError("data=demo is generated and has no data.root. Name the data set.")
        root = ensure_generated(data.demo, data.cameras, stored_split)
        dataset = replace(read_nuscenes(root, config, stored_split), family="demo")
    elif data.name not in READERS:
        raise InputError(f"data.name={data.name} is not one of demo, {listing(READERS)}.")
    elif not data.root:
        raise InputError(f"data={data.name} needs its folder. Add data.root=/path/to/it.")
    else:
        dataset = READERS[data.name](existing_path(data.root, "data.root"), config, stored_split)

    dataset = select(dataset, data)
    if dataset.objects["ignored_region"].all():
        raise EmptySplitError(
            f"split={split} of {dataset.source} has no labels in the {len(dataset.frames)} chosen"
            " frames. Choose a labelled split."
        )
    return replace(dataset, split=split) if data.split_file else dataset


def chosen_taxonomy(config: SourceSettings, dataset: Dataset) -> Taxonomy:
    return load_taxonomy(config.taxonomy) if config.taxonomy else dataset.taxonomy
