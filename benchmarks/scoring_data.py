"""Generated frames, labels and detections. Size 1 is that of nuScenes val's front camera."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.transform import Rotation

from perfeval.core.tables import BOX_2D, POSE_ROTATION, columns_of, floats
from perfeval.formats.taxonomies import load_taxonomy

FRAMES, LABELS, DETECTIONS, FRAMES_PER_SCENE = 6019, 53_003, 900_000, 40


def write_data(folder: Path, scale: float, models: str = "ab") -> None:
    """In blocks of size 1. Within one, the boxes come in no order."""
    with ExitStack() as files:
        writers: dict[str, pq.ParquetWriter] = {}
        for block in range(int(np.ceil(scale))):
            for name, rows in _block(block, min(scale - block, 1), models):
                table = pa.Table.from_pandas(rows, preserve_index=False)
                if name not in writers:
                    writer = pq.ParquetWriter(folder / f"{name}.parquet", table.schema)
                    writers[name] = files.enter_context(writer)
                writers[name].write_table(table)


def _block(block: int, scale: float, models: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each label gets three noisy detections. The rest are unsure background, as at conf 0.001."""
    rng, classes = np.random.default_rng(block), load_taxonomy("nuscenes23").names
    number = block * FRAMES + np.arange(round(FRAMES * scale))
    scene = number // FRAMES_PER_SCENE
    names = pd.array([f"n008-2018-08-01-15-16-36-0400__CAM_FRONT__{n:016d}" for n in number], "str")
    camera = {"width": 1600, "height": 900, "fx": 1260, "fy": 1260, "cx": 810, "cy": 490}
    conditions = {"night": scene % 10 == 0, "rain": scene % 6 == 0, "location": scene % 4}
    yield "frames", pd.DataFrame({"frame_name": names, "scene": scene, **camera, **conditions})

    def objects(count: int) -> pd.DataFrame:
        z_m, bearing = rng.uniform(6, 80, count), rng.uniform(-0.55, 0.55, count)
        middle = np.column_stack([810 + 1260 * bearing, 490 + 900 / z_m])
        half = rng.uniform(700, 1800, (count, 2)) / z_m[:, None]
        shares = 0.75 ** np.arange(len(classes))
        return pd.DataFrame(np.hstack([middle - half, middle + half]), columns=BOX_2D).assign(
            frame_name=names[rng.integers(len(names), size=count)],
            cls_name=pd.array(classes, "str")[
                rng.choice(len(classes), count, p=shares / shares.sum())
            ],
            **{"x": bearing * z_m, "y": 0.7, "z": z_m, "length": 4.5, "width": 1.9, "height": 1.6},
            yaw=rng.uniform(-3, 3, count),
        )

    labels = objects(round(LABELS * scale))
    yield "labels", labels
    for name in models:
        near = pd.concat([labels] * 3, ignore_index=True)
        jitter = rng.normal(0, 0.1, (len(near), 4)).clip(-0.4, 0.4)
        near[BOX_2D] += jitter * np.tile(floats(near, BOX_2D[2:]) - floats(near, BOX_2D[:2]), 2)
        near[["x", "z", "yaw"]] += rng.normal(0, [0.4, 1.2, 0.1], (len(near), 3))
        rest = objects(round(DETECTIONS * scale) - len(near))
        confidence = np.append(rng.beta(1, 2, len(near)), rng.beta(0.4, 8, len(rest)))
        yield name, pd.concat([near, rest], ignore_index=True).assign(confidence=confidence)


def add_drives(folder: Path) -> None:
    """Times, poses along a bend, and track ids, for the figures over time and in the path."""
    frames, labels = (pd.read_parquet(folder / f"{name}.parquet") for name in ("frames", "labels"))
    step = np.arange(len(frames)) % FRAMES_PER_SCENE
    heading_rad, radius_m = step * 0.02, 150
    looking_along_x = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    turns = Rotation.from_euler("z", heading_rad[:, None]) * looking_along_x
    frames.assign(
        time_s=step / 2,
        pose_x=radius_m * np.sin(heading_rad),
        pose_y=radius_m * (1 - np.cos(heading_rad)),
        pose_z=1.5,
        **columns_of(POSE_ROTATION, turns.as_quat(scalar_first=True)),
    ).to_parquet(folder / "frames.parquet")
    track_id = labels.groupby(["frame_name", "cls_name"]).cumcount().astype("str")
    labels.assign(track_id=labels["cls_name"] + track_id).to_parquet(folder / "labels.parquet")


def overrides(folder: Path, name: str) -> list[str]:
    tables = "data.labels=labels.parquet", "data.frames=frames.parquet", "taxonomy=nuscenes23"
    return ["data=table", f"root={folder}", *tables, f"predictions={folder}/{name}.parquet"]
