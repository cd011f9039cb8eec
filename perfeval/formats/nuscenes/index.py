"""nuScenes' JSON tables, joined once into two columnar ones: keyframes and world boxes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats
from perfeval.core.progress import working
from perfeval.core.tables import (
    INTRINSICS,
    POSE_POSITION,
    POSE_ROTATION,
    columns_of,
    conform,
    floats,
    positions,
)
from perfeval.core.world_boxes import ROTATION, VELOCITY, WORLD_BOXES, geometry_columns, rotations
from perfeval.formats.nuscenes.tables import (
    Annotation,
    CalibratedSensor,
    Instance,
    Log,
    Named,
    Sample,
    Scene,
    Sensor,
    Visibility,
    read_keyframes,
    read_poses,
    read_rows,
    vectors_of,
)

# nuScenes' own visibility levels, then T4's.
DIFFICULTY_OF_LEVEL = {"v80-100": 0, "v60-80": 1, "v40-60": 2, "v0-40": 3} | {
    "full": 0,
    "most": 1,
    "partial": 2,
    "none": 3,
}
MAX_VELOCITY_GAP_S = 1.5  # the devkit's, for each neighbouring annotation


def _join(tokens: "pd.Series[str]", table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The row of `table` for each token, or only these columns of it."""
    rows = positions(tokens, table["token"])
    if (rows < 0).any():
        raise InputError(
            f"{table.attrs['path']} has no row for the {tokens.name} {tokens[rows < 0].iloc[0]}."
            " The tables do not belong together: extract them again."
        )
    return table[list(columns or table)].iloc[rows].reset_index(drop=True)


def _lookup(tokens: "pd.Series[str]", table: pd.DataFrame, column: str) -> pd.Series:
    """Null where there is no such token."""
    values = table[column].array.take(positions(tokens, table["token"]), allow_fill=True)
    return pd.Series(values, tokens.index)


def build_index(folder: Path) -> dict[str, pd.DataFrame]:
    samples = read_rows(folder, "sample", Sample)
    with working("indexing nuScenes' tables"), ThreadPoolExecutor(3) as pool:
        data = pool.submit(read_keyframes, folder / "sample_data.json")
        poses = pool.submit(
            read_poses, folder / "ego_pose.json", lambda: data.result()["ego_pose_token"]
        )
        coming = pool.submit(_boxes, folder, samples)
        keyframes = _keyframes(folder, samples, data.result(), poses.result())
        boxes, annotations = coming.result()
    pa.default_memory_pool().release_unused()
    counts = pd.DataFrame({"annotations": [annotations]})
    return {"keyframes": keyframes, "boxes": boxes, "counts": counts}


def _keyframes(
    folder: Path, samples: pd.DataFrame, data: pd.DataFrame, poses: pd.DataFrame
) -> pd.DataFrame:
    """A row per sample and sensor, with that sensor's pose at its own time."""
    if data.empty:
        raise InputError(f"{data.attrs['path']} has no keyframes. Extract the tables again.")
    ego = _join(data["ego_pose_token"], poses)

    mounts = read_rows(folder, "calibrated_sensor", CalibratedSensor)
    mounts[INTRINSICS] = [
        (k[0][0], k[1][1], k[0][2], k[1][2]) if len(k) == 3 else (np.nan,) * 4
        for k in mounts["camera_intrinsic"]
    ] or np.nan
    mounts["distorting"] = [
        terms is not None and bool(np.any(terms)) for terms in mounts["camera_distortion"]
    ]
    mount = _join(data["calibrated_sensor_token"], mounts)
    scene = _join(
        _join(data["sample_token"], samples)["scene_token"], read_rows(folder, "scene", Scene)
    )

    world_from_ego = rotations(vectors_of(ego, "rotation"))
    ego_m = vectors_of(ego, "translation")
    position_m = world_from_ego.apply(vectors_of(mount, "translation").copy()) + ego_m
    world_from_sensor = world_from_ego * rotations(vectors_of(mount, "rotation"))
    return data[["sample_token", "filename", "width", "height", "is_valid"]].assign(
        camera=_join(mount["sensor_token"], read_rows(folder, "sensor", Sensor))["channel"],
        distorting=mount["distorting"],
        scene=scene["name"],
        description=scene["description"],
        location=_lookup(scene["log_token"], read_rows(folder, "log", Log), "location"),
        time_s=data["timestamp"] * 1e-6,
        **columns_of(INTRINSICS, floats(mount, INTRINSICS)),
        **columns_of(POSE_POSITION, position_m),
        **columns_of(POSE_ROTATION, world_from_sensor.as_quat(scalar_first=True)),
        **columns_of(["ego_x", "ego_y", "ego_z"], ego_m),
        **columns_of([f"ego_{name}" for name in ROTATION], vectors_of(ego, "rotation")),
    )


def _boxes(folder: Path, samples: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Also how many rows the table has, with those that repeat a token."""
    labels = read_rows(folder, "sample_annotation", Annotation)
    instances = read_rows(folder, "instance", Instance)
    category = _join(labels["instance_token"], instances, "category_token")["category_token"]
    levels = read_rows(folder, "visibility", Visibility)
    levels["difficulty"] = levels["level"].map(DIFFICULTY_OF_LEVEL).astype(float)
    time_s = floats(_join(labels["sample_token"], samples, "timestamp"), "timestamp") * 1e-6
    geometry = (vectors_of(labels, field) for field in ("translation", "size", "rotation"))
    boxes = labels[["sample_token"]].assign(
        cls_name=_join(category, read_rows(folder, "category", Named), "name")["name"],
        attribute=_lookup(
            labels["attribute_tokens"], read_rows(folder, "attribute", Named), "name"
        ),
        track_id=labels["instance_token"],
        difficulty=_lookup(labels["visibility_token"], levels, "difficulty"),
        # Lyft writes -1 for "not counted".
        num_points=(labels["num_lidar_pts"] + labels["num_radar_pts"]).where(
            labels["num_lidar_pts"] >= 0
        ),
        **geometry_columns(*geometry),
        **columns_of(VELOCITY, _velocities(labels, time_s)),
    )
    return conform(boxes, WORLD_BOXES), labels.attrs["rows"]


def _velocities(labels: pd.DataFrame, time_s: Floats) -> Floats:
    """(N, 2) m/s from the neighbouring annotations, as the devkit's `box_velocity`."""
    itself = np.arange(len(labels))
    rows = positions(pd.concat([labels["prev"], labels["next"]]), labels["token"]).reshape(2, -1)
    first, last = np.where(rows >= 0, rows, itself)
    gap_s = time_s[last] - time_s[first]
    neighbours = (first != itself).astype(int) + (last != itself)
    gap_s[(gap_s <= 0) | (gap_s > MAX_VELOCITY_GAP_S * neighbours)] = np.nan
    position_m = vectors_of(labels, "translation")[:, :2]
    return (position_m[last] - position_m[first]) / gap_s[:, None]
