"""From `predictions=` to checked detections, whichever format they are in."""

from functools import partial
from typing import NoReturn

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.box_frames import BoxLayout
from perfeval.core.copies import exact_copies, without_copies
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Ints
from perfeval.core.kitti_lines import DONT_CARE
from perfeval.core.mapping import NAMES_PER_STEP, map_labels
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.spooling import counted, parts_of
from perfeval.core.tables import CAMERA_VELOCITY, DETECTIONS, conform, ints, positions
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.threads import in_threads
from perfeval.formats.class_names import class_names
from perfeval.formats.prediction_source import Found, PredictionSource
from perfeval.formats.registry import (
    PREDICTION_FORMATS,
    TABLE_BOXES,
    label_format,
    prediction_format,
)
from perfeval.formats.table.predictions import FILE_NAME, read_users_table
from perfeval.io.cells import column_name
from perfeval.io.dataframes import GivenTable, TableSource
from perfeval.io.paths import existing_path

GROUND_TRUTH = "ground_truth"
MAX_DETECTIONS_PER_FRAME = 20_000


def labels_as_predictions(
    dataset: Dataset, taxonomy: Taxonomy, config: LabelSettings
) -> Predictions:
    labels = map_labels(dataset, taxonomy, config).rows
    labels = labels[~labels["ignored"]].drop(columns=CAMERA_VELOCITY).reset_index(drop=True)
    rows = labels.assign(
        frame_name=dataset.frames["frame_name"].array[ints(labels, "sample_index")],
        cls_name=pd.array(taxonomy.names, "str")[ints(labels, "cls_id")],
        confidence=1.0,
    )
    account = Account()
    account.take_in("predictions", "rows", len(rows))
    origin = Origin(GROUND_TRUTH, taxonomy.names)
    lines = dataset.as_written
    if lines is not None:
        is_object = lines["cls_name"].str.lower() != DONT_CARE.lower()
        chosen = lines["frame_name"].isin(dataset.frames["frame_name"])
        lines = lines[is_object & chosen].assign(confidence=1.0)
    return Predictions(conform(rows, DETECTIONS), origin, account=account, as_written=lines)


def read_predictions(location: str, dataset: Dataset, config: AnalyzeConfig) -> Predictions:
    """`config.data` is resolved: it names a format."""
    path = existing_path(location, "predictions")
    path = path / FILE_NAME if (path / FILE_NAME).is_file() else path
    numbered = dataset.taxonomy.names if label_format(config.data.name).has_class_ids else None
    names = partial(class_names, config.prediction_classes, numbered)
    entry, layout = prediction_format(path), _layout(config)
    if layout.words and entry is not PREDICTION_FORMATS["table"]:
        raise InputError(
            f"{layout.words[0]} is for tables. The format of {path} says itself how its boxes are"
            " given. Remove the key."
        )
    found = entry.read(PredictionSource(path, dataset, config, names, layout))
    return _checked(found.of_known_frames(dataset), path, path.name, dataset, entry.box_layout)


def given_predictions(table: GivenTable, dataset: Dataset, config: AnalyzeConfig) -> Predictions:
    name = config.run_name or "DataFrame"
    if not len(table.rows):
        # An empty file is a failed export, but an early epoch may well find nothing.
        columns = {column_name(header) for header in table.rows}
        origin = Origin(name, [], empty_in_3d="yaw" in columns or "x1" not in columns)
        return Predictions(conform(pd.DataFrame(), DETECTIONS), origin, from_table=True)
    found = read_users_table(table, dataset, config, _layout(config))
    return _checked(found, table, name, dataset, TABLE_BOXES)


def _layout(config: AnalyzeConfig) -> BoxLayout:
    return BoxLayout("predictions", config.prediction_box_frame, config.prediction_box_origin)


def _checked(
    found: Found, path: TableSource, name: str, dataset: Dataset, box_layout: str | None
) -> Predictions:
    if found.rows.empty and found.origin is None:
        _refuse_empty(path, found.unknown_frames, dataset)
    if not found.is_checked:
        refuse_bad_boxes(found.rows, dataset.frames, str(path), box_layout)
    _refuse_floods(found.rows, dataset.frames["frame_name"], path)
    boxes = found.rows if found.world is None else found.world
    origin = found.origin or Origin(
        name,
        sorted(boxes["cls_name"].unique()),
        unlisted_frames=found.unlisted_frames,
        of_instants=found.of_instants,
    )
    unknown_count = origin.unknown_frames + len(found.unknown_frames)
    origin = msgspec.structs.replace(origin, unknown_frames=unknown_count)
    account, world = found.account.copy(), found.world
    rows = without_copies(conform(found.rows, DETECTIONS), "predictions", account)
    if world is not None and (copies := exact_copies(world)).any():
        world = world[~copies].reset_index(drop=True)
        account.doubts.append(
            f"{copies.sum():,} boxes of {path.name} are exact copies of others. They count once"
            " here, and again in the nuScenes devkit. Remove the copies."
        )
    return Predictions(rows, origin, world, account, found.as_written, found.from_table)


def _refuse_empty(path: TableSource, unknown_frames: list[str], dataset: Dataset) -> NoReturn:
    if unknown_frames:
        raise InputError(
            f"coverage: {path} has predictions only for {listing(unknown_frames, 2)}, but split="
            f"{dataset.split} has {listing(dataset.frames['frame_name'], 2)}. Choose the data set"
            " and split that they were made on."
        )
    raise InputError(f"coverage: {path} holds no predictions for these frames. Export it again.")


def _refuse_floods(rows: pd.DataFrame, names: "pd.Series[str]", path: TableSource) -> None:
    def counts_in(part: pd.DataFrame) -> Ints:
        return counted(positions(part["frame_name"], names), len(names))

    parts = parts_of(rows[["frame_name"]], NAMES_PER_STEP)
    counts = sum(in_threads(counts_in, parts), np.zeros(len(names), np.int64))
    if counts.max() > MAX_DETECTIONS_PER_FRAME:
        raise InputError(
            f"{path} has {counts.max():,} detections in frame {names.iloc[counts.argmax()]}, and"
            f" the limit is {MAX_DETECTIONS_PER_FRAME:,}. Export them after non-maximum"
            " suppression."
        )
