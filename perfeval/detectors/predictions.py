"""A table of detections with what is known of its origin, and its file, predictions.parquet."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perfeval.detectors.cards import Card
from perfeval.errors import refuse_newer_format
from perfeval.geometry import Floats
from perfeval.textfiles import decode_json

FORMAT_VERSION = 1
FILE_NAME = "predictions.parquet"
METADATA_KEY = b"perfeval"


class Origin(msgspec.Struct, frozen=True):
    """None means unknown, as it is for most files."""

    name: str
    classes: list[str]
    cards: list[Card] = []
    frames: list[str] | None = None  # those that were scored; others are left out
    windows: dict[str, list[list[float]]] | None = None  # by ROI, one for each of `frames`
    score_floor: float | None = None
    unknown_frames: int = 0  # that had predictions, but are not in the data set
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Predictions:
    rows: pd.DataFrame  # DETECTIONS
    origin: Origin
    world: pd.DataFrame | None = None  # WORLD_BOXES all around the car, from a submission


def world_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_world")


def write_predictions(
    path: Path, predictions: Predictions, frames: list[str], windows: dict[str, Floats]
) -> None:
    listed = {name: np.asarray(own, int).tolist() for name, own in windows.items()}
    origin = msgspec.structs.replace(predictions.origin, frames=frames, windows=listed)
    table = pa.Table.from_pandas(predictions.rows, preserve_index=False)
    table = table.replace_schema_metadata({METADATA_KEY: msgspec.json.encode(origin)})
    pq.write_table(table, path, use_dictionary=["frame_name", "cls_name", "roi", "track_id"])
    if predictions.world is not None:
        predictions.world.to_parquet(world_path(path))


class _Versioned(msgspec.Struct):
    format_version: int


def stored_origin(path: Path) -> Origin | None:
    """None for a Parquet file that perfeval did not write."""
    stored = (pq.read_schema(path).metadata or {}).get(METADATA_KEY)
    if stored is None:
        return None
    refuse_newer_format(path, decode_json(stored, _Versioned, path).format_version, FORMAT_VERSION)
    return decode_json(stored, Origin, path)
