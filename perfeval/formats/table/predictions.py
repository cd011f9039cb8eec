"""Tables of detections. Our own predictions.parquet has its origin in the file's metadata."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perfeval.core.account import Account
from perfeval.core.box_frames import BoxLayout, frames_with_car
from perfeval.core.dataset import Dataset
from perfeval.core.errors import refuse_newer_format
from perfeval.core.geometry import Floats
from perfeval.core.predictions import FORMAT_VERSION, Origin, Predictions
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.core.tables import DETECTIONS, conform
from perfeval.formats.frame_names import resolve_names
from perfeval.formats.prediction_source import Found, PredictionSource, leave_out_other_frames
from perfeval.formats.table.boxes import INSTANT, read_boxes
from perfeval.formats.table.placing import Placing
from perfeval.io.dataframes import TableSource
from perfeval.io.textfiles import decode_json, read_parquet

FILE_NAME = "predictions.parquet"
METADATA_KEY = b"perfeval"
# A digest of the rows, where what they were read from lies beside them.
LINES_KEY, WORLD_KEY = b"perfeval_kitti", b"perfeval_world"
REQUIRED_COLUMNS = ["cls_name", "confidence"]


def read(source: PredictionSource) -> Found:
    path, account = source.path, Account()
    rows = read_boxes(path, DETECTIONS, REQUIRED_COLUMNS, "predictions", account)
    origin = stored_origin(path) if path.suffix.lower() == ".parquet" else None
    if origin is None:
        return _placed(rows, account, path, source.dataset, source.projection, source.layout)
    if words := source.layout.words:
        account.doubts.append(
            f"{' and '.join(words)} is not applied: perfeval wrote {path.name}, with the boxes'"
            " centres in the camera's frame. Remove that, or name the table that was scored."
        )
    world, as_written = _stored_world(path, rows, account), _stored_lines(path, rows, account)
    return Found(rows, origin=origin, world=world, account=account, as_written=as_written)


def read_users_table(
    table: TableSource,
    dataset: Dataset,
    projection: ProjectionSettings,
    layout: BoxLayout = BoxLayout("predictions"),  # noqa: B008
) -> Found:
    account = Account()
    rows = read_boxes(table, DETECTIONS, REQUIRED_COLUMNS, "predictions", account)
    return _placed(rows, account, table, dataset, projection, layout)


def _placed(
    rows: pd.DataFrame,
    account: Account,
    table: TableSource,
    dataset: Dataset,
    projection: ProjectionSettings,
    layout: BoxLayout,
) -> Found:
    """Only the chosen frames have cameras to place a box in."""
    of_instants = rows["frame_name"].isna().to_numpy()
    found = Found(rows[~of_instants] if of_instants.any() else rows, account=account)
    found = found.of_known_frames(dataset)
    if of_instants.any():
        chosen, unchosen = (each[INSTANT].dropna() for each in (dataset.frames, dataset.unchosen))
        tokens = resolve_names(rows[INSTANT][of_instants], pd.concat([chosen, unchosen]), table)
        is_chosen = tokens.isin(chosen)
        leave_out_other_frames(found.account, "rows", tokens[~is_chosen], unchosen)
        found = replace(
            found,
            rows=pd.concat([found.rows, rows[of_instants].assign(**{INSTANT: tokens})[is_chosen]]),
            unknown_frames=[*found.unknown_frames, *sorted(tokens[~is_chosen].unique())],
        )
    # Boxes without 2D columns are also tried in the car's frame, if they miss the images.
    needs_car = layout.frame == "ego" or "x1" not in rows or rows["x1"].isna().any()
    frames = frames_with_car(dataset) if needs_car else dataset.frames
    rows = Placing(table, layout, frames, projection).placed(found.rows, found.account)
    return replace(found, rows=rows, from_table=True, of_instants=bool(of_instants.any()))


def world_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_world")


def lines_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_kitti")


def _stored_lines(path: Path, rows: pd.DataFrame, account: Account) -> pd.DataFrame | None:
    if (digest := pq.read_schema(path).metadata.get(LINES_KEY)) is None:
        return None
    if problem := _why_unusable(lines_path(path), path, rows, digest):
        account.doubts.append(
            f"{problem}, so KITTI's benchmarks score its clamped boxes, and not the lines as they"
            " were written. Name the folder of KITTI results."
        )
        return None
    return read_parquet(lines_path(path))


def _stored_world(path: Path, rows: pd.DataFrame, account: Account) -> pd.DataFrame | None:
    digest = pq.read_schema(path).metadata.get(WORLD_KEY)  # format 1 has none
    if digest and (problem := _why_unusable(world_path(path), path, rows, digest)):
        account.doubts.append(
            f"{problem}, so nuScenes' benchmarks score its boxes in the cameras, which have no"
            " attributes, and not the submission. Name the submission."
        )
        return None
    return read_parquet(world_path(path)) if world_path(path).exists() else None


def _why_unusable(beside: Path, path: Path, rows: pd.DataFrame, digest: bytes) -> str | None:
    if not beside.exists():
        return f"{beside.name} is not beside {path.name}"
    if digest != _digest(rows):
        return f"{path.name} was changed after {beside.name} was written"
    return None


def _digest(rows: pd.DataFrame) -> bytes:
    return str(pd.util.hash_pandas_object(conform(rows, DETECTIONS), index=False).sum()).encode()


def write_predictions(
    path: Path, predictions: Predictions, frames: list[str], windows: dict[str, Floats]
) -> None:
    listed = {name: np.asarray(boxes, int).tolist() for name, boxes in windows.items()}
    origin = msgspec.structs.replace(predictions.origin, frames=frames, windows=listed)
    table = pa.Table.from_pandas(predictions.rows, preserve_index=False)
    metadata = {METADATA_KEY: msgspec.json.encode(origin)}
    if predictions.as_written is not None:
        metadata[LINES_KEY] = _digest(predictions.rows)
        predictions.as_written.to_parquet(lines_path(path), index=False)
    if predictions.world is not None:
        metadata[WORLD_KEY] = _digest(predictions.rows)
        predictions.world.to_parquet(world_path(path))
    table = table.replace_schema_metadata(metadata)
    pq.write_table(table, path, use_dictionary=["frame_name", "cls_name", "roi", "track_id"])


class _Versioned(msgspec.Struct):
    format_version: int


def stored_origin(path: Path) -> Origin | None:
    """None for a Parquet file that perfeval did not write."""
    stored = (pq.read_schema(path).metadata or {}).get(METADATA_KEY)
    if stored is None:
        return None
    refuse_newer_format(path, decode_json(stored, _Versioned, path).format_version, FORMAT_VERSION)
    return decode_json(stored, Origin, path)
