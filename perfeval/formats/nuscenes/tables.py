"""nuScenes' JSON tables, each read into columns."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats
from perfeval.core.tables import columns_of, floats
from perfeval.io.textfiles import decode_json

TABLES = [
    "attribute",
    "calibrated_sensor",
    "category",
    "ego_pose",
    "instance",
    "log",
    "sample",
    "sample_annotation",
    "sample_data",
    "scene",
    "sensor",
    "visibility",
]
BLOCK_BYTES = 1 << 18  # larger blocks are no faster

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class Row(msgspec.Struct, gc=False):
    token: str


class Named(Row, gc=False):
    name: str


class Pose(Row, gc=False):
    translation: Vector
    rotation: Quaternion


class UnreadPose(Row, gc=False):
    """Most poses belong to sweeps, and parsing their numbers would double the table's time."""

    translation: msgspec.Raw
    rotation: msgspec.Raw


class CalibratedSensor(Pose, gc=False):
    sensor_token: str
    camera_intrinsic: list[Vector] = []
    camera_distortion: list[float] | None = None  # T4's


class Sensor(Row, gc=False):
    channel: str


class Visibility(Row, gc=False):
    level: str


class Instance(Row, gc=False):
    category_token: str


class Log(Row, gc=False):
    location: str | None = None


class Scene(Named, gc=False):
    log_token: str
    description: str | None = None


class Sample(Row, gc=False):
    scene_token: str
    timestamp: float


class SampleData(msgspec.Struct, gc=False):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    timestamp: float
    is_key_frame: bool
    filename: str
    width: float | None = None
    height: float | None = None
    is_valid: bool = True  # T4 marks the frames that are not to be used


class Annotation(Pose, gc=False):
    sample_token: str
    instance_token: str
    size: Vector
    prev: str = ""
    next: str = ""
    visibility_token: str | None = None
    attribute_tokens: list[str] = []
    num_lidar_pts: int = -1
    num_radar_pts: int = 0


Decoded = TypeVar("Decoded", bound=msgspec.Struct)
VECTOR_WIDTHS = {"translation": 3, "size": 3, "rotation": 4}
TEXT = pa.large_string()
ARROW_TYPES = {
    str: TEXT,
    str | None: TEXT,
    bool: pa.bool_(),
    list[float] | None: pa.list_(pa.float64()),
    list[Vector]: pa.list_(pa.list_(pa.float64())),
}


def _pieces(path: Path) -> Iterator[bytes]:
    """A JSON array of objects, cut into shorter ones: trainval's tables hold gigabytes."""
    with path.open("rb") as stream:
        pending = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while more := stream.read(BLOCK_BYTES):
            cut = pending.rfind(b"},") + 1
            yield pending[:cut] + b"]"
            pending = b"[" + pending[cut + 1 :] + more
    yield pending


def _blocks(path: Path, kind: type[Decoded]) -> Iterator[list[Decoded]]:
    rows: Any = list[kind]  # type: ignore[valid-type]
    count = 0
    try:
        for piece in _pieces(path):
            block = msgspec.json.decode(piece, type=rows, strict=False)
            count += len(block)
            yield block
    except (msgspec.DecodeError, UnicodeDecodeError):
        # A cut fell inside a row, or the file is bad: the whole of it will tell, and say where.
        yield decode_json(path.read_bytes().removeprefix(codecs.BOM_UTF8), rows, path)[count:]


def read_rows(folder: Path, name: str, kind: type[Decoded]) -> pd.DataFrame:
    path = folder / f"{name}.json"
    return _table(_blocks(path, kind), kind, path)


def read_keyframes(path: Path) -> pd.DataFrame:
    blocks = ([row for row in block if row.is_key_frame] for block in _blocks(path, SampleData))
    return _table(blocks, SampleData, path)


def read_poses(path: Path, tokens: set[str]) -> pd.DataFrame:
    kept = ([row for row in block if row.token in tokens] for block in _blocks(path, UnreadPose))
    parse = msgspec.json.Decoder(list[Pose], strict=False).decode
    try:
        return _table((parse(msgspec.json.encode(rows)) for rows in kept), Pose, path)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _table(_blocks(path, Pose), Pose, path)  # which names the bad row


def _table(blocks: Iterable[list[Decoded]], kind: type[Decoded], path: Path) -> pd.DataFrame:
    """A column per field. A vector becomes `translation0`, `translation1`, ..."""
    fields = msgspec.structs.fields(kind)
    parts = []
    for rows in blocks:
        columns: dict[str, Any] = {}
        for field in fields:
            values = list(map(attrgetter(field.name), rows))
            if width := VECTOR_WIDTHS.get(field.name):
                vectors = np.fromiter(chain.from_iterable(values), float).reshape(-1, width)
                columns |= columns_of(_parts(field.name), vectors)
            elif field.name == "attribute_tokens":
                columns[field.name] = pa.array([v[0] if v else None for v in values], TEXT)
            elif field.type in ARROW_TYPES:
                columns[field.name] = pa.array(values, ARROW_TYPES[field.type])
            else:
                columns[field.name] = np.array(values, float)
        parts.append(pa.table(columns))
    whole = pa.concat_tables(parts).combine_chunks()
    del parts
    table: pd.DataFrame = whole.to_pandas(split_blocks=True)
    table.attrs["path"] = str(path)
    if "rotation0" in table and not vectors_of(table, "rotation").any(axis=1).all():
        raise InputError(f"{path} has a rotation of all zeros. Correct that row.")
    table.attrs["rows"] = len(table)
    return table.drop_duplicates("token", ignore_index=True) if "token" in table else table


def _parts(field: str) -> list[str]:
    return [f"{field}{axis}" for axis in range(VECTOR_WIDTHS[field])]


def vectors_of(table: pd.DataFrame, field: str) -> Floats:
    return floats(table, _parts(field))
