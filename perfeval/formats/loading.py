"""From the `data` keys of a config to a data set."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.lens_columns import with_applied_lenses
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.data_yaml import cure_without_yaml
from perfeval.formats.label_files import named_labels
from perfeval.formats.registry import LABEL_FORMATS, OPTIONS, label_format, label_formats
from perfeval.formats.selection import select, select_among_splits
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.paths import existing_path

log = logging.getLogger(__name__)

# What `data=auto` stands for where a variable names the root, and where nothing does.
AUTO_WITH_ROOT, AUTO_WITHOUT_ROOT = "nuscenes", "demo"
# What says where a data set is. The keys that chose its training frames are not inherited.
LOCATING_KEYS = (
    *("root", "version", "cameras", "tags", "labels", "frames", "image_size", "demo"),
    *OPTIONS,
)


def resolve_data(data: DataSettings, trained_on: Mapping[str, Any] | None = None) -> DataSettings:
    """What `data=auto` stands for: the checkpoint's data set, the root's, nuScenes or the demo."""
    if data.name != "auto":
        return _with_root(data)
    data = _with_root_of_labels(data)
    if trained_on and not (data.root and label_format(trained_on["name"]).generate):
        inherited = _inherited(data, trained_on)
        if not data.root or inherited.name in _fitting(inherited):
            return inherited
        # A root that is plainly of another format is not forced into the checkpoint's.
        if len(_fitting(data)) != 1 and not _names_json(data):
            return inherited
    if data.root:
        return replace(data, name=_format_of_root(data))
    located = _with_root(replace(data, name=AUTO_WITH_ROOT))
    return located if located.root else replace(data, name=AUTO_WITHOUT_ROOT)


def _inherited(data: DataSettings, trained_on: Mapping[str, Any]) -> DataSettings:
    """A checkpoint lacks the keys that are newer than it."""
    defaults, given = asdict(DataSettings()), asdict(data)
    keys = [key for key in LOCATING_KEYS if key in trained_on and given[key] == defaults[key]]
    inherited = {key: trained_on[key] for key in (*keys, "name")}
    return msgspec.convert(given | inherited, DataSettings)


def _fitting(data: DataSettings) -> list[str]:
    root, names = Path(os.path.abspath(Path(str(data.root)).expanduser())), []
    for name, entry in label_formats().items():
        if _names_json(data) and not entry.has_json_labels:
            continue
        if entry.recognises and entry.recognises(root, data):
            # Tools leave their own COCO and YOLO files in a nuScenes root.
            if name == AUTO_WITH_ROOT:
                return [name]
            names.append(name)
    return names


def _format_of_root(data: DataSettings) -> str:
    root, names = existing_path(str(data.root), "data.root"), _fitting(data)
    if len(names) > 1:
        choices = " or ".join(f"data={name}" for name in names)
        raise InputError(f"data.root: {root} fits several formats. Add {choices}.")
    if not names:
        if data.labels != DataSettings.labels:
            labels = existing_path(str(named_labels(root, data)), "data.labels")
            if _names_json(data):
                raise InputError(
                    f"data.labels: {labels} is neither a COCO annotation file nor Scalabel's. Add"
                    " data=coco or data=bdd100k to learn what it lacks."
                )
        if cure := cure_without_yaml(root):
            raise InputError(f"data.root: {root} has no data.yaml.{cure}")
        choices = listing(name for name, entry in label_formats().items() if not entry.generate)
        raise InputError(
            f"data.root: {root} is in no format that perfeval recognises. Name the data set's"
            f" folder, or add data= with one of {choices} to learn what it lacks."
        )
    _say_format(root, names[0])
    return names[0]


@cache  # a command resolves its data more than once
def _say_format(root: Path, name: str) -> None:
    log.info("Reading %s as data=%s, the one format that fits.", root, name)


def _with_root(data: DataSettings) -> DataSettings:
    variable = label_format(data.name).root_variable
    if variable and not data.root and (root := os.environ.get(variable)):
        return replace(data, root=root)
    return _with_root_of_labels(data)


def _with_root_of_labels(data: DataSettings) -> DataSettings:
    """A JSON file of labels needs no root."""
    if data.root or not _names_json(data):
        return data
    labels = Path(data.labels)
    return replace(data, root=str(labels.parent), labels=labels.name)


def _names_json(data: DataSettings) -> bool:
    return data.labels.lower().endswith(".json")


def _refuse_unheeded(data: DataSettings) -> None:
    if _names_json(data) and not label_format(data.name).has_json_labels:
        heeding = [f"data={name}" for name, each in LABEL_FORMATS.items() if each.has_json_labels]
        raise InputError(
            f"data={data.name} does not read data.labels={data.labels}. Use {' or '.join(heeding)},"
            " or remove the key."
        )
    for key in OPTIONS:
        is_given = (value := getattr(data, key)) != getattr(DataSettings(), key)
        if is_given and key not in label_format(data.name).options:
            heeding = [
                f"data={name}" for name, each in LABEL_FORMATS.items() if key in each.options
            ]
            raise InputError(
                f"data.{key}={value} is only for {' and '.join(heeding)}, and"
                f" data={data.name} settles that itself. Remove the key."
            )


Reader = Callable[[SourceSettings, str], Dataset]


def load_dataset(
    config: SourceSettings, split: str | None = None, read: Reader | None = None
) -> Dataset:
    """`read` stands for the format's reader where the data is not in files."""
    data = resolve_data(config.data)
    _refuse_unheeded(data)
    entry = label_format(data.name)
    asked = split or config.split
    split = asked or entry.default_split
    stored_split = "all" if data.split_file else split
    reader = read or partial(entry.read, _root(data, stored_split))

    def read_split(name: str) -> Dataset:
        return with_applied_lenses(reader(replace(config, data=data), name))

    if data.split_file and entry.names_by_split:
        dataset = select_among_splits(read_split, data, asked).without_copies()
    else:
        dataset = select(read_split(stored_split), data).without_copies()
    if dataset.split == "all" and config.split not in (None, "all") and not data.split_file:
        account = dataset.account.copy()
        account.doubts.append(
            f"{dataset.source} is one set, so all of it is read, and not split={config.split}."
            " List a part of it in data.split_file, or remove the key."
        )
        dataset = replace(dataset, account=account)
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
