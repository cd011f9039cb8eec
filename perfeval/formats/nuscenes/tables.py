"""nuScenes' JSON tables, each read into columns."""

import codecs
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats
from perfeval.core.tables import columns_of, floats
from perfeval.formats.nuscenes.large_tables import Columns, read_large_table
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
LARGE_BYTES = 20_000_000  # less does not repay the start of DuckDB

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
    """Most poses belong to sweeps, whose numbers are not needed and so need not be right."""

    translation: msgspec.Raw
    rotation: msgspec.Raw


class CalibratedSensor(Pose, gc=False):
    sensor_token: str
    camera_intrinsic: tuple[Vector, ...] = ()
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
    attribute_tokens: tuple[str, ...] = ()
    num_lidar_pts: int = -1
    num_radar_pts: int = 0


Decoded = TypeVar("Decoded", bound=msgspec.Struct)
VECTOR_WIDTHS = {"translation": 3, "size": 3, "rotation": 4}
TEXT, NUMBER = pa.large_string(), pa.float64()
ARROW_TYPES: dict[Any, pa.DataType] = {
    **dict.fromkeys([str, str | None], TEXT),
    **dict.fromkeys([int, float, float | None], NUMBER),
    bool: pa.bool_(),
    Vector: pa.list_(NUMBER, 3),
    Quaternion: pa.list_(NUMBER, 4),
    tuple[str, ...]: pa.list_(TEXT),
    list[float] | None: pa.list_(NUMBER),
    tuple[Vector, ...]: pa.list_(pa.list_(NUMBER)),
}


def read_rows(folder: Path, name: str, kind: type[msgspec.Struct]) -> pd.DataFrame:
    path = folder / f"{name}.json"
    return _table(path, _if_large(path, kind) or _columns(_decoded(path, kind), kind))


def read_keyframes(path: Path) -> pd.DataFrame:
    if columns := _if_large(path, SampleData, only="is_key_frame"):
        return _table(path, columns)
    rows = [row for row in _decoded(path, SampleData) if row.is_key_frame]
    return _table(path, _columns(rows, SampleData))


def read_poses(path: Path, tokens: Callable[[], "pd.Series[str]"]) -> pd.DataFrame:
    """Those with these tokens, which are asked for last: another thread may still seek them."""
    if columns := _if_large(path, Pose):
        is_wanted = pc.is_in(columns["token"], pa.array(tokens()))
        return _table(path, {name: columns.pop(name).filter(is_wanted) for name in list(columns)})
    wanted = set(tokens().tolist())
    kept = msgspec.json.encode([row for row in _decoded(path, UnreadPose) if row.token in wanted])
    try:
        rows = msgspec.json.decode(kept, type=list[Pose], strict=False)
    except msgspec.DecodeError:
        rows = _decoded(path, Pose)  # which names the bad row
    return _table(path, _columns(rows, Pose))


def _schema(kind: type[msgspec.Struct]) -> pa.Schema:
    return pa.schema({each.name: ARROW_TYPES[each.type] for each in msgspec.structs.fields(kind)})


def _if_large(path: Path, kind: type[msgspec.Struct], only: str | None = None) -> Columns | None:
    is_large = path.stat().st_size > LARGE_BYTES
    return read_large_table(path, kind, _schema(kind), only) if is_large else None


def _decoded(path: Path, kind: type[Decoded]) -> list[Decoded]:
    rows: Any = list[kind]  # type: ignore[valid-type]
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    decoded: list[Decoded] = decode_json(text, rows, path)
    return decoded


def _columns(rows: list[Decoded], kind: type[Decoded]) -> Columns:
    return {
        field.name: pa.chunked_array([list(map(attrgetter(field.name), rows))], field.type)
        for field in _schema(kind)
    }


def _table(path: Path, given: Columns) -> pd.DataFrame:
    """It empties `given`. A vector becomes the columns `translation0`, `translation1`, ..."""
    columns: dict[str, Any] = {}
    for name in list(given):
        values = given.pop(name).combine_chunks()  # one at a time, to be held only once
        if width := VECTOR_WIDTHS.get(name):
            columns |= columns_of(_parts(name), values.flatten().to_numpy().reshape(-1, width))
        elif name == "attribute_tokens":
            firsts = pc.list_slice(values, 0, 1, return_fixed_size_list=True)
            columns[name] = firsts.flatten()
        else:
            columns[name] = values
    table: pd.DataFrame = pa.table(columns).to_pandas(split_blocks=True)
    table.attrs["path"] = str(path)
    if "rotation0" in table and not vectors_of(table, "rotation").any(axis=1).all():
        raise InputError(f"{path} has a rotation of all zeros. Correct that row.")
    table.attrs["rows"] = len(table)
    is_repeated = "token" in table and table["token"].nunique() < len(table)
    return table.drop_duplicates("token", ignore_index=True) if is_repeated else table


def _parts(field: str) -> list[str]:
    return [f"{field}{axis}" for axis in range(VECTOR_WIDTHS[field])]


def vectors_of(table: pd.DataFrame, field: str) -> Floats:
    return floats(table, _parts(field))
