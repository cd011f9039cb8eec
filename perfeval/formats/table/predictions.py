"""Tables of detections. Our own predictions.parquet has its origin in the file's metadata."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow.parquet as pq

from perfeval.core.account import Account
from perfeval.core.box_frames import BoxLayout, frames_with_car
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, refuse_newer_format
from perfeval.core.geometry import Floats
from perfeval.core.predictions import PACKED_FORMAT, PLAIN_FORMAT, Origin, Predictions
from perfeval.core.progress import tracked
from perfeval.core.sanity import sane_batches
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.core.spooling import parts_of, stacked, steps
from perfeval.core.tables import DETECTIONS, conform, has_any
from perfeval.formats.prediction_source import Found, FrameChoice, PredictionSource
from perfeval.formats.registry import TABLE_BOXES
from perfeval.formats.table.boxes import INSTANT, box_batches
from perfeval.formats.table.placing import Placing
from perfeval.io.dataframes import TableSource
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import decode_json, parquet_errors, read_parquet

FILE_NAME = "predictions.parquet"
METADATA_KEY, PACKED_KEY = b"perfeval", b"perfeval_packed"
MAX_PLAIN_BYTES = 20_000_000
# A digest of the rows, where what they were read from lies beside them.
LINES_KEY, WORLD_KEY = b"perfeval_kitti", b"perfeval_world"
REQUIRED_COLUMNS = ["cls_name", "confidence"]


def read(source: PredictionSource) -> Found:
    path, dataset, account = source.path, source.dataset, Account()
    origin = stored_origin(path) if path.suffix.lower() == ".parquet" else None
    if origin is None:
        return read_users_table(path, dataset, source.projection, source.layout)
    choice = FrameChoice.by("frame_name", dataset, "predictions")
    rows = _checked(map(choice.kept, _batches(path, account)), path, dataset)
    if words := source.layout.words:
        account.doubts.append(
            f"{' and '.join(words)} is not applied: perfeval wrote {path.name}, with the boxes'"
            " centres in the camera's frame. Remove that, or name the table that was scored."
        )
    world, lines = _stored_world(path, account), _stored_lines(path, account)
    if lines is not None:
        lines = FrameChoice.by("frame_name", dataset, "predictions").kept(lines)
    unknown = choice.leave_out_others(account)
    return Found(rows, unknown, origin, world, account, lines, is_checked=True)


def read_users_table(
    table: TableSource,
    dataset: Dataset,
    projection: ProjectionSettings,
    layout: BoxLayout = BoxLayout("predictions"),  # noqa: B008
) -> Found:
    account, unknown, of_instants = Account(), [], False

    def of_chosen_frames() -> Iterator[pd.DataFrame]:
        """Only they have cameras to place a box in."""
        nonlocal of_instants
        frames = FrameChoice.by("frame_name", dataset, "predictions")
        instants = FrameChoice.by(INSTANT, dataset, table)
        for rows in _batches(table, account):
            if (unnamed := rows["frame_name"].isna().to_numpy()).any():
                of_instants = True
                kept = pd.concat([frames.kept(rows[~unnamed]), instants.kept(rows[unnamed])])
                yield kept.loc[rows.index[rows.index.isin(kept.index)]]  # `pred_index` counts them
            else:
                yield frames.kept(rows)
        for choice in (frames, instants):
            unknown.extend(choice.leave_out_others(account))

    batches = of_chosen_frames()
    first = next(batches)
    # Boxes without 2D columns are also tried in the car's frame, if they miss the images.
    needs_car = layout.frame == "ego" or not has_any(first, ["x1"]).all()
    placing = Placing(
        table, layout, frames_with_car(dataset) if needs_car else dataset.frames, projection
    )
    placed = placing.placed_batches(chain([first], batches), account)
    rows = _checked(placed, table, dataset)
    return Found(
        rows, unknown, account=account, of_instants=of_instants, from_table=True, is_checked=True
    )


def _batches(table: TableSource, account: Account) -> Iterator[pd.DataFrame]:
    batches = box_batches(table, DETECTIONS, REQUIRED_COLUMNS, "predictions", account)
    return tracked(batches, "reading predictions")


def _checked(batches: Iterable[pd.DataFrame], table: TableSource, dataset: Dataset) -> pd.DataFrame:
    sane = sane_batches(batches, dataset.frames, str(table), TABLE_BOXES)
    return stacked(conform(rows, DETECTIONS) for rows in sane)


def world_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_world")


def lines_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_kitti")


def _stored_lines(path: Path, account: Account) -> pd.DataFrame | None:
    if (digest := pq.read_schema(path).metadata.get(LINES_KEY)) is None:
        return None
    if problem := _why_unusable(lines_path(path), path, digest):
        account.doubts.append(
            f"{problem}, so KITTI's benchmarks score its clamped boxes, and not the lines as they"
            " were written. Name the folder of KITTI results."
        )
        return None
    return read_parquet(lines_path(path))


def _stored_world(path: Path, account: Account) -> pd.DataFrame | None:
    digest = pq.read_schema(path).metadata.get(WORLD_KEY)  # format 1 has none
    if digest and (problem := _why_unusable(world_path(path), path, digest)):
        account.doubts.append(
            f"{problem}, so nuScenes' benchmarks score its boxes in the cameras, which have no"
            " attributes, and not the submission. Name the submission."
        )
        return None
    return read_parquet(world_path(path)) if world_path(path).exists() else None


def _why_unusable(beside: Path, path: Path, digest: bytes) -> str | None:
    if not beside.exists():
        return f"{beside.name} is not beside {path.name}"
    if digest != _digest(_batches(path, Account())):
        return f"{path.name} was changed after {beside.name} was written"
    return None


def _digest(parts: Iterable[pd.DataFrame]) -> bytes:
    hashes = (pd.util.hash_pandas_object(conform(rows, DETECTIONS), index=False) for rows in parts)
    return str(sum(int(each.sum()) for each in hashes) % 2**64).encode()


def write_predictions(
    path: Path, predictions: Predictions, frames: list[str], windows: dict[str, Floats]
) -> None:
    listed = {name: _listed(boxes) for name, boxes in windows.items()}
    origin = msgspec.structs.replace(predictions.origin, frames=frames, windows=listed)
    metadata = _metadata(origin)
    if predictions.as_written is not None:
        metadata[LINES_KEY] = _digest(parts_of(predictions.rows))
        predictions.as_written.to_parquet(lines_path(path), index=False)
    if predictions.world is not None:
        metadata[WORLD_KEY] = _digest(parts_of(predictions.rows))
        texts: list[str] = predictions.world.select_dtypes("str").columns.tolist()
        predictions.world.to_parquet(world_path(path), use_dictionary=texts)  # with its index
    write_parquet(path, predictions.rows, metadata)


def _metadata(origin: Origin) -> dict[bytes, bytes]:
    """Arrow reads no entry over 100 MB, which the names of a million frames would be."""
    whole = msgspec.json.encode(msgspec.structs.replace(origin, format_version=PLAIN_FORMAT))
    if len(whole) <= MAX_PLAIN_BYTES:
        return {METADATA_KEY: whole}
    brief = msgspec.structs.replace(origin, frames=None, windows=None, format_version=PACKED_FORMAT)
    packed = base64.b64encode(zlib.compress(whole, level=1))
    return {METADATA_KEY: msgspec.json.encode(brief), PACKED_KEY: packed}


def _listed(windows: Floats) -> list[list[float]]:
    """Frames with the same window share one list."""
    once: dict[tuple[float, ...], list[float]] = {}
    rows = (row for step in steps(len(windows)) for row in windows[step].astype(int).tolist())
    return [once.setdefault(tuple(row), row) for row in rows]


class _Versioned(msgspec.Struct):
    format_version: int


def stored_origin(path: Path) -> Origin | None:
    """None for a Parquet file that perfeval did not write."""
    with parquet_errors(path):
        metadata = pq.read_schema(path).metadata or {}
    if (stored := metadata.get(METADATA_KEY)) is None:
        return None
    version = decode_json(stored, _Versioned, path).format_version
    refuse_newer_format(path, version, PACKED_FORMAT)
    if version == PACKED_FORMAT:
        try:
            stored = zlib.decompress(base64.b64decode(metadata[PACKED_KEY]))
        except (KeyError, ValueError, zlib.error) as error:
            raise InputError(f"{path} has lost its list of frames. Restore it.") from error
    return decode_json(stored, Origin, path)
