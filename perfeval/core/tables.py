"""The schemas of the three tables that everything else is computed from."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import pandas_dtype

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.cameras import Cameras

Schema = Mapping[str, str]

BOX_2D = ["x1", "y1", "x2", "y2"]
CENTER = ["x", "y", "z"]
SIZE = ["length", "width", "height"]
BOX_3D = [*CENTER, *SIZE, "yaw"]
IMAGE_SIZE = ["width", "height"]
INTRINSICS = ["fx", "fy", "cx", "cy"]
# A lens as a user writes it. These stay the user's own columns, which conditions may name.
LENS_TERMS = ["k1", "k2", "k3", "k4", "p1", "p2", "k5", "k6", "image_circle_deg"]
# The lens that is applied: the fields of a Lens. Null or 0 without one, as in earlier releases.
LENS = [f"applied_{name}" for name in ("fisheye", *LENS_TERMS)]
# Where boxes point up in the camera's frame. Null where the camera's y and its lens decide.
UP = ["applied_up_x", "applied_up_y", "applied_up_z"]
# The camera's pose in the world: a position in metres and a unit quaternion.
POSE_POSITION = ["pose_x", "pose_y", "pose_z"]
POSE_ROTATION = ["pose_qw", "pose_qx", "pose_qy", "pose_qz"]
# KITTI gives 3D boxes in camera 0; this is camera 0's position in the camera of the image.
CAMERA_OFFSET = ["offset_x", "offset_y", "offset_z"]
EGO_POSITION = ["ego_x", "ego_y", "ego_z"]  # the car in the world
CAMERA_VELOCITY = ["vx", "vy", "vz"]  # an object's speed over the ground, along the camera's axes
CONDITION_FLAGS = ["night", "rain"]
TAG_SEPARATOR = ";"
MAX_HASHED_NAMES = 20_000
NO_IDENTITY = "-1"  # the track id by which MOT's and KITTI's files say that a box has none

FRAMES: Schema = {
    "frame_name": "str",
    "image_path": "str",
    **dict.fromkeys([*IMAGE_SIZE, *INTRINSICS], "float64"),
    "scene": "str",
    "camera": "str",
    "time_s": "float64",
    **dict.fromkeys([*POSE_POSITION, *POSE_ROTATION, *CAMERA_OFFSET], "float64"),
    "sample_token": "str",
    "location": "str",
    "night": "boolean",  # null where the data set says nothing of light
    "rain": "boolean",  # or of weather
    "tags": "str",
    **dict.fromkeys([*EGO_POSITION, *LENS, *UP], "float64"),
}

OBJECTS: Schema = {
    "frame_name": "str",
    "cls_name": "str",
    **dict.fromkeys([*BOX_2D, *BOX_3D], "float64"),
    "difficulty": "float64",
    "num_points": "float64",
    "track_id": "str",
    "ignored_region": "bool",
    **dict.fromkeys(CAMERA_VELOCITY, "float64"),
}

DETECTIONS: Schema = {
    "frame_name": "str",
    "cls_name": "str",
    **dict.fromkeys(["confidence", *BOX_2D], "float64"),
    "roi": "str",
    **dict.fromkeys([*BOX_3D, "edge_yaw", "edge_length"], "float64"),
    "edge_confident": "bool",
    "track_id": "str",
    **dict.fromkeys(CAMERA_VELOCITY, "float64"),
}


def conform(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Exactly the schema's columns and types. Absent values are null, or false in a `bool`.

    A column of the right type is not copied, and the absent ones of a type share their memory.
    """
    kinds = {kind for name, kind in schema.items() if name not in table}
    absent = {kind: _absent(kind, table.index) for kind in kinds}

    def column(name: str, kind: str) -> pd.Series:
        if name not in table:
            return absent[kind]
        if kind == "bool" and table[name].dtype != bool:
            return table[name].isin([True]).astype(bool)
        return table[name].astype(pandas_dtype(kind))

    columns = {name: column(name, kind) for name, kind in schema.items()}
    return pd.DataFrame(columns, table.index, copy=False)


def _absent(kind: str, index: pd.Index) -> pd.Series:
    if kind == "str":  # turning a float column of nulls into text looks at every value
        return pd.Series(
            pd.array(pa.nulls(len(index), pa.large_string()), "str"), index, copy=False
        )
    return pd.Series(False if kind == "bool" else np.nan, index).astype(pandas_dtype(kind))


def has_any(table: pd.DataFrame, columns: list[str]) -> Mask:
    """The rows with a value in one of these columns, which the table need not have."""
    given = np.zeros(len(table), bool)
    for name in columns:
        if name in table:
            given |= table[name].notna().to_numpy()
    return given


def other_columns(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Those beyond the schema: the user's own."""
    return table[[name for name in table if name not in schema]]


def conform_keeping_others(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    return pd.concat([conform(table, schema), other_columns(table, schema)], axis=1)


def floats(table: pd.DataFrame, columns: str | list[str]) -> Floats:
    if not isinstance(
        columns, str
    ):  # pandas would copy the columns twice, and search them for nulls
        return np.array([floats(table, name) for name in columns]).T
    column = table[columns]
    if column.dtype == np.float64:
        return column.to_numpy()
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def ints(table: pd.DataFrame, column: str) -> Ints:
    return table[column].to_numpy(dtype=np.int64)


def identities(table: pd.DataFrame) -> "pd.Series[str]":
    """The track ids, null where a box has none."""
    return table["track_id"].mask(table["track_id"] == NO_IDENTITY)


def columns_of(names: Sequence[str], values: Floats) -> dict[str, Floats]:
    return dict(zip(names, values.T, strict=True))


def boxes_3d(table: pd.DataFrame) -> Boxes3D:
    return Boxes3D(floats(table, CENTER), floats(table, SIZE), floats(table, "yaw"))


def velocities_mps(table: pd.DataFrame) -> Floats:
    """(N, 3) along the camera's axes. `vy` may be left out, as roads are nearly level."""
    return floats(table[CAMERA_VELOCITY].fillna({"vy": 0.0}), CAMERA_VELOCITY)


def cameras_of(frames: pd.DataFrame) -> Cameras:
    wxyz, position_m = floats(frames, POSE_ROTATION), floats(frames, POSE_POSITION)
    posed = np.isfinite(position_m).all(axis=1) & (np.linalg.norm(wxyz, axis=1) > 0)
    return Cameras(
        floats(frames, INTRINSICS),
        floats(frames, IMAGE_SIZE),
        np.where(posed[:, None], position_m, np.nan),
        _turns(np.where(posed[:, None], wxyz, np.nan)),
        lenses_of(frames),
    ).with_tilts(ups_of(frames))


def _turns(wxyz: Floats) -> Floats:
    """(N, 3, 3) of quaternions. SciPy's Rotation takes longer to import than a small run."""
    w, x, y, z = wxyz.T
    w, x, y, z = wxyz.T / np.sqrt(x * x + y * y + z * z + w * w)
    xx, yy, zz, ww = x * x, y * y, z * z, w * w
    rows = [
        *(xx - yy - zz + ww, 2 * (x * y - z * w), 2 * (x * z + y * w)),
        *(2 * (x * y + z * w), -xx + yy - zz + ww, 2 * (y * z - x * w)),
        *(2 * (x * z - y * w), 2 * (y * z + x * w), -xx - yy + zz + ww),
    ]
    return np.stack(rows, axis=1).reshape(-1, 3, 3)


def ups_of(frames: pd.DataFrame) -> Floats | None:
    """(N, UP). None if no frame has one."""
    if UP[0] not in frames or np.isnan(floats(frames, UP[0])).all():
        return None
    return floats(frames, UP)


def lenses_of(frames: pd.DataFrame) -> Floats | None:
    """(N, LENS), with 0 for null. None if no frame has a lens."""
    if LENS[0] not in frames or np.isnan(floats(frames, LENS[0])).all():
        return None
    lenses = np.nan_to_num(floats(frames, LENS))
    return lenses if lenses.any() else None


def box_3d_columns(boxes: Boxes3D) -> dict[str, Floats]:
    return columns_of(BOX_3D, np.column_stack([boxes.center_m, boxes.size_m, boxes.yaw_rad]))


def positions(values: "pd.Series[str]", among: "Sequence[str] | pd.Series[str]") -> Ints:
    """Where each value first stands in `among`, or -1."""
    wanted, known = (pd.Series(text, dtype="str") for text in (values, among))
    if len(known) <= MAX_HASHED_NAMES:
        return _index_in(wanted, known)
    # A batch of a long table names few of all frames, and a small hash table is far quicker.
    codes, distinct = pd.factorize(wanted)
    code_of_known = _index_in(known, pd.Series(distinct))
    rows = np.flatnonzero(code_of_known >= 0)[::-1]
    places = np.full(len(distinct) + 1, -1)  # the last is for a null
    places[code_of_known[rows]] = rows
    return places[codes]


def _index_in(wanted: "pd.Series[str]", known: "pd.Series[str]") -> Ints:
    places = pc.index_in(pa.array(wanted), pa.array(known), skip_nulls=True)
    return np.array(places.fill_null(-1), np.int64)


def is_among(values: "pd.Series[str]", among: "Sequence[str] | pd.Series[str]") -> Mask:
    """A null never is. `isin` would turn each of `among` into a Python object."""
    return positions(values, among) >= 0


def image_windows(frames: pd.DataFrame) -> Floats:
    """(N, 4) boxes that cover each frame's whole image."""
    return np.hstack([np.zeros((len(frames), 2)), floats(frames, IMAGE_SIZE)])


def frame_starts(rows: pd.DataFrame, frame_count: int) -> Ints:
    """Where each frame begins in rows that are sorted by frame, and where the last one ends."""
    return np.searchsorted(ints(rows, "sample_index"), np.arange(frame_count + 1))
