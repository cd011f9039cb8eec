"""Files of predictions. The format is told by the suffix, and for folders by the first line."""

from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.mapping import map_labels
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import BOX_2D, CAMERA_VELOCITY, DETECTIONS, conform, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.coco.results import CocoResult, class_names, coco_rows
from perfeval.formats.frame_names import resolve_names
from perfeval.formats.kitti.labels import into_left_colour_camera, read_kitti_rows
from perfeval.formats.nuscenes.submission import Submission, read_submission
from perfeval.formats.table.predictions import FILE_NAME, stored_origin, world_path
from perfeval.formats.yolo.labels import into_pixels, read_yolo_rows
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import (
    decode_json,
    numbered_lines,
    read_parquet,
    read_table,
    read_text,
    text_files,
)

GROUND_TRUTH = "ground_truth"
REQUIRED_COLUMNS = ["frame_name", "cls_name", "confidence", *BOX_2D]
MAX_DETECTIONS_PER_FRAME = 20_000
MAX_YOLO_FIELDS = 7


def labels_as_predictions(
    dataset: Dataset, taxonomy: Taxonomy, config: AnalyzeConfig
) -> Predictions:
    labels = map_labels(dataset, taxonomy, config).rows
    labels = labels[~labels["ignored"]].drop(columns=CAMERA_VELOCITY).reset_index(drop=True)
    rows = labels.assign(
        frame_name=dataset.frames["frame_name"].array[ints(labels, "sample_index")],
        cls_name=pd.array(taxonomy.names, "str")[ints(labels, "cls_id")],
        confidence=1.0,
    )
    return Predictions(conform(rows, DETECTIONS), Origin(GROUND_TRUTH, taxonomy.names))


def read_predictions(location: str, dataset: Dataset, config: AnalyzeConfig) -> Predictions:
    path = existing_path(location, "predictions")
    path = path / FILE_NAME if (path / FILE_NAME).is_file() else path
    origin = world = None
    if path.is_dir():
        rows, unknown = _read_folder(path, dataset, config)
    elif path.suffix.lower() == ".json":
        either: Any = Submission | list[CocoResult]
        content = decode_json(read_text(path), either, path)
        if isinstance(content, Submission):
            rows, world, unknown = read_submission(content, path, dataset, config)
        else:
            rows, unknown = _of_known_frames(coco_rows(content, path, dataset, config), dataset)
    else:
        rows, unknown = _of_known_frames(read_table(path, DETECTIONS, REQUIRED_COLUMNS), dataset)
        if path.suffix.lower() == ".parquet" and (origin := stored_origin(path)):
            world = read_parquet(world_path(path)) if world_path(path).exists() else None

    if rows.empty and origin is None:
        frames = listing(dataset.frames["frame_name"], 2)
        raise InputError(
            f"coverage: {path} has predictions only for {listing(unknown, 2)}, but split="
            f"{dataset.split} has {frames}. Choose the data set and split that they were made on."
            if unknown
            else f"coverage: {path} holds no predictions for these frames. Export it again."
        )
    refuse_bad_boxes(rows, dataset.frames, str(path))
    _refuse_floods(rows, path)
    classes = sorted((rows if world is None else world)["cls_name"].unique())
    origin = origin or Origin(path.name, classes)
    origin = msgspec.structs.replace(origin, unknown_frames=origin.unknown_frames + len(unknown))
    return Predictions(conform(rows, DETECTIONS).reset_index(drop=True), origin, world)


def _of_known_frames(rows: pd.DataFrame, dataset: Dataset) -> tuple[pd.DataFrame, list[str]]:
    names = resolve_names(rows["frame_name"], dataset.frames["frame_name"])
    known = names.isin(dataset.frames["frame_name"]).to_numpy()
    rows = rows.assign(frame_name=names.array)
    return rows if known.all() else rows[known], sorted(names[~known].unique())


def _read_folder(
    folder: Path, dataset: Dataset, config: AnalyzeConfig
) -> tuple[pd.DataFrame, list[str]]:
    # KITTI's tools write into data/, and Ultralytics into labels/.
    places = (text_files(place) for place in (folder / "data", folder / "labels", folder))
    paths = [path for path in next(filter(None, places), []) if path.name != "classes.txt"]
    first_line = next((line for path in paths for _, line in numbered_lines(path)), None)
    if first_line is None:
        raise InputError(
            f"predictions: {folder} has no KITTI or YOLO .txt results. Name their folder."
        )
    if len(first_line.split()) > MAX_YOLO_FIELDS:
        rows = read_kitti_rows(paths, tracking=dataset.family == "kitti_tracking", scored=True)
        rows, unknown = _of_known_frames(rows, dataset)
        return into_left_colour_camera(rows, dataset.frames), unknown
    # `convert` writes the frame 0001/000007 as 0001__000007.
    names = {name.replace("/", "__"): name for name in dataset.frames["frame_name"]}
    files = {names.get(path.stem, path.stem): path for path in paths}
    rows = read_yolo_rows(files, class_names(dataset, config).by_id, scored=True)
    rows, unknown = _of_known_frames(rows, dataset)
    return into_pixels(rows, dataset.frames), unknown


def _refuse_floods(rows: pd.DataFrame, path: Path) -> None:
    counts = rows["frame_name"].value_counts()
    if len(counts) and counts.iloc[0] > MAX_DETECTIONS_PER_FRAME:
        raise InputError(
            f"{path} has {counts.iloc[0]:,} detections in frame {counts.index[0]}, and the limit is"
            f" {MAX_DETECTIONS_PER_FRAME:,}. Export them after non-maximum suppression."
        )
