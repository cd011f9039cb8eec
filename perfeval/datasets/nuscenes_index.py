"""nuScenes' JSON tables, joined once into two columnar ones: keyframes and world boxes."""

import codecs
from collections.abc import Callable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from perfeval.datasets.world_boxes import VELOCITY, WORLD_BOXES, geometry_columns, rotations
from perfeval.errors import InputError
from perfeval.geometry import Floats
from perfeval.tables import (
    INTRINSICS,
    POSE_POSITION,
    POSE_ROTATION,
    columns_of,
    conform,
    floats,
    positions,
)
from perfeval.textfiles import decode_json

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
# nuScenes' own visibility levels, then T4's.
DIFFICULTY_OF_LEVEL = {"v80-100": 0, "v60-80": 1, "v40-60": 2, "v0-40": 3} | {
    "full": 0,
    "most": 1,
    "partial": 2,
    "none": 3,
}
MAX_VELOCITY_GAP_S = 1.5  # the devkit's, for each neighbouring annotation
BLOCK_BYTES = 1 << 18  # blocks of megabytes take about twice as long to read

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class Row(msgspec.Struct, gc=False):
    token: str


class Named(Row, gc=False):
    name: str


class Pose(Row, gc=False):
    translation: Vector
    rotation: Quaternion


class CalibratedSensor(Pose, gc=False):
    sensor_token: str
    camera_intrinsic: list[Vector] = []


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
    list[Vector]: pa.list_(pa.list_(pa.float64())),
}


def _blocks(path: Path, kind: type[Decoded]) -> Iterator[list[Decoded]]:
    """A JSON array of objects, a block at a time: trainval's tables hold gigabytes."""
    rows: Any = list[kind]  # type: ignore[valid-type]
    with path.open("rb") as stream:
        pending = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while more := stream.read(BLOCK_BYTES):
            cut = pending.rfind(b"},") + 1
            try:
                decoded = msgspec.json.decode(pending[:cut] + b"]", type=rows, strict=False)
            except (msgspec.DecodeError, UnicodeDecodeError):
                # The cut fell inside a row, or the file is bad: the whole rest will tell.
                pending += more + stream.read()
                break
            yield decoded
            pending = b"[" + pending[cut + 1 :] + more
    yield decode_json(pending, rows, path)


def _read(
    folder: Path,
    name: str,
    kind: type[Decoded],
    keep: Callable[[Decoded], bool] | None = None,
) -> pd.DataFrame:
    """A column per field. A vector becomes `translation0`, `translation1`, ..."""
    fields = msgspec.structs.fields(kind)
    parts = []
    for block in _blocks(folder / f"{name}.json", kind):
        rows = list(filter(keep, block))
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
    table: pd.DataFrame = pa.concat_tables(parts).combine_chunks().to_pandas()
    table.attrs["path"] = str(folder / f"{name}.json")
    if "rotation0" in table and not _vectors(table, "rotation").any(axis=1).all():
        raise InputError(f"{table.attrs['path']} has a rotation of all zeros. Correct that row.")
    return table.drop_duplicates("token", ignore_index=True) if "token" in table else table


def _parts(field: str) -> list[str]:
    return [f"{field}{axis}" for axis in range(VECTOR_WIDTHS[field])]


def _vectors(table: pd.DataFrame, field: str) -> Floats:
    return floats(table, _parts(field))


def _join(tokens: "pd.Series[str]", table: pd.DataFrame) -> pd.DataFrame:
    """The row of `table` for each token."""
    rows = positions(tokens, table["token"])
    if (rows < 0).any():
        raise InputError(
            f"{table.attrs['path']} has no row for the {tokens.name} {tokens[rows < 0].iloc[0]}."
            " The tables do not belong together: extract them again."
        )
    return table.iloc[rows].reset_index(drop=True)


def _lookup(tokens: "pd.Series[str]", table: pd.DataFrame, column: str) -> "pd.Series[str]":
    """Null where there is no such token."""
    return tokens.map(table.set_index("token")[column])


def build_index(folder: Path) -> dict[str, pd.DataFrame]:
    samples = _read(folder, "sample", Sample)
    return {"keyframes": _keyframes(folder, samples), "boxes": _boxes(folder, samples)}


def _keyframes(folder: Path, samples: pd.DataFrame) -> pd.DataFrame:
    """A row per sample and sensor, with that sensor's pose at its own time."""
    data = _read(folder, "sample_data", SampleData, attrgetter("is_key_frame"))
    if data.empty:
        raise InputError(f"{data.attrs['path']} has no keyframes. Extract the tables again.")
    wanted = set(data["ego_pose_token"].tolist())
    poses = _read(folder, "ego_pose", Pose, lambda pose: pose.token in wanted)
    ego = _join(data["ego_pose_token"], poses)

    mounts = _read(folder, "calibrated_sensor", CalibratedSensor)
    mounts[INTRINSICS] = [
        (k[0][0], k[1][1], k[0][2], k[1][2]) if len(k) == 3 else (np.nan,) * 4
        for k in mounts["camera_intrinsic"]
    ] or np.nan
    mount = _join(data["calibrated_sensor_token"], mounts)
    scene = _join(
        _join(data["sample_token"], samples)["scene_token"], _read(folder, "scene", Scene)
    )

    world_from_ego = rotations(_vectors(ego, "rotation"))
    ego_m = _vectors(ego, "translation")
    position_m = world_from_ego.apply(_vectors(mount, "translation").copy()) + ego_m
    world_from_sensor = world_from_ego * rotations(_vectors(mount, "rotation"))
    return data[["sample_token", "filename", "width", "height"]].assign(
        camera=_join(mount["sensor_token"], _read(folder, "sensor", Sensor))["channel"],
        scene=scene["name"],
        description=scene["description"],
        location=_lookup(scene["log_token"], _read(folder, "log", Log), "location"),
        time_s=data["timestamp"] * 1e-6,
        **columns_of(INTRINSICS, floats(mount, INTRINSICS)),
        **columns_of(POSE_POSITION, position_m),
        **columns_of(POSE_ROTATION, world_from_sensor.as_quat(scalar_first=True)),
        **columns_of(["ego_x", "ego_y", "ego_z"], ego_m),
    )


def _boxes(folder: Path, samples: pd.DataFrame) -> pd.DataFrame:
    labels = _read(folder, "sample_annotation", Annotation)
    instance = _join(labels["instance_token"], _read(folder, "instance", Instance))
    level = _lookup(labels["visibility_token"], _read(folder, "visibility", Visibility), "level")
    time_s = floats(_join(labels["sample_token"], samples), "timestamp") * 1e-6
    geometry = (_vectors(labels, field) for field in ("translation", "size", "rotation"))
    boxes = labels[["sample_token"]].assign(
        cls_name=_join(instance["category_token"], _read(folder, "category", Named))["name"],
        attribute=_lookup(labels["attribute_tokens"], _read(folder, "attribute", Named), "name"),
        track_id=labels["instance_token"],
        difficulty=level.map(DIFFICULTY_OF_LEVEL),
        # Lyft writes -1 for "not counted".
        num_points=(labels["num_lidar_pts"] + labels["num_radar_pts"]).where(
            labels["num_lidar_pts"] >= 0
        ),
        **geometry_columns(*geometry),
        **columns_of(VELOCITY, _velocities(labels, time_s)),
    )
    return conform(boxes, WORLD_BOXES)


def _velocities(labels: pd.DataFrame, time_s: Floats) -> Floats:
    """(N, 2) m/s from the neighbouring annotations, as the devkit's `box_velocity`."""
    own = np.arange(len(labels))
    rows = positions(pd.concat([labels["prev"], labels["next"]]), labels["token"]).reshape(2, -1)
    first, last = np.where(rows >= 0, rows, own)
    gap_s = time_s[last] - time_s[first]
    neighbours = (first != own).astype(int) + (last != own)
    gap_s[(gap_s <= 0) | (gap_s > MAX_VELOCITY_GAP_S * neighbours)] = np.nan
    position_m = _vectors(labels, "translation")[:, :2]
    return (position_m[last] - position_m[first]) / gap_s[:, None]
