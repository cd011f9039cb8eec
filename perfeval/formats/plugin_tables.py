"""A plug-in's DataFrames, read and checked as the tables of `data=table` are."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfeval.core.box_frames import BoxLayout
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError
from perfeval.core.settings.keys import require
from perfeval.core.settings.labels import BOX_FRAMES, BOX_ORIGINS, DataSettings, SourceSettings
from perfeval.formats.plugins import Plugin
from perfeval.formats.prediction_source import Found, PredictionSource
from perfeval.formats.table.labels import read_table_dataset
from perfeval.formats.table.predictions import read_users_table
from perfeval.io.dataframes import GivenTable


def read_labels(plugin: Plugin, root: Path, config: SourceSettings, split: str) -> Dataset:
    for key in ("frames", "labels"):
        if (value := getattr(config.data, key)) != getattr(DataSettings(), key):
            raise InputError(f"data.{key}={value} is not read by {plugin}. Remove the key.")
    tables, doubts = plugin.read(root)
    is_pair = isinstance(tables, tuple | list) and len(tables) == 2
    if not (is_pair and all(isinstance(table, pd.DataFrame) for table in tables)):
        raise InputError(f"read() must return two DataFrames, frames and labels. Correct {plugin}.")
    if tables[0].empty:
        raise InputError(
            f"data.root: {plugin} found no frames in {root}. Name the data set's root."
        )
    frames, labels = (
        GivenTable(table, f"the {side} that {plugin} read from {root.name}")
        for side, table in zip(("frames", "labels"), tables, strict=True)
    )
    box_frame, box_origin = _frame_and_origin(plugin)
    config = replace(config, data=replace(config.data, box_frame=box_frame, box_origin=box_origin))
    folder = root if root.is_dir() else root.parent
    dataset = read_table_dataset(folder, config, split, frames, labels)
    account = dataset.account.copy()
    account.doubts += doubts
    return replace(dataset, family=plugin.point.name, source=str(root), account=account)


def read_predictions(plugin: Plugin, source: PredictionSource) -> Found:
    rows, doubts = plugin.read(source.path)
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"read() must return a DataFrame of predictions. Correct {plugin}.")
    table = GivenTable(rows, f"the predictions that {plugin} read from {source.path.name}")
    layout = BoxLayout("predictions", *_frame_and_origin(plugin))
    found = read_users_table(table, source.dataset, source.projection, layout)
    found.account.doubts += doubts
    found.account.notes.append(f"{source.path.name} was read as {plugin}.")
    return found


def _frame_and_origin(plugin: Plugin) -> tuple[str, str]:
    frame = plugin.member("BOX_FRAME", DataSettings().box_frame)
    origin = plugin.member("BOX_ORIGIN", DataSettings().box_origin)
    for name, value, rule in (
        ("BOX_FRAME", frame, BOX_FRAMES),
        ("BOX_ORIGIN", origin, BOX_ORIGINS),
    ):
        require(rule.holds(value), f"In {plugin}, {name}", value, rule.text)
    return frame, origin
