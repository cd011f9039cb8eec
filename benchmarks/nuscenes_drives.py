"""Random labels and tracks, written as nuScenes' tables and a submission, for us and the devkit.

A box is a row of `scene`, `step`, `id`, `name`, `x` and `y`. Labels may have `points`, and tracks
have `score`. The car stands at the origin and looks along x.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.nuscenes_splits import official_scenes

CATEGORIES = {
    "car": "vehicle.car",
    "pedestrian": "human.pedestrian.adult",
    "truck": "vehicle.truck",
    "bicycle": "vehicle.bicycle",
    "bus": "vehicle.bus.rigid",
    "motorcycle": "vehicle.motorcycle",
    "trailer": "vehicle.trailer",
    "rack": "static_object.bicycle_rack",
}
SHARES = np.array([0.5, 0.26, 0.1, 0.04, 0.04, 0.03, 0.03])  # of the first seven
UPRIGHT = [1.0, 0.0, 0.0, 0.0]
MOUNTS = {
    "LIDAR_TOP": UPRIGHT,
    "CAM_FRONT": [0.5, -0.5, 0.5, -0.5],
    "CAM_BACK": [0.5, -0.5, -0.5, 0.5],
}
LENS = [[800.0, 0.0, 800.0], [0.0, 800.0, 450.0], [0.0, 0.0, 1.0]]  # it sees 90 degrees
FIRST_US, STEP_US = 1_533_151_603_547_590, 500_000


def random_drives(
    seed: int, scenes: int, steps: int, objects: int, classes: int = 7, clutter: int = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Objects in crowds, some out of range. Their tracks have gaps, twins, and changes of id and
    class. `clutter` is the false tracks for each object."""
    rng, names = np.random.default_rng(seed), np.array(list(CATEGORIES)[:classes])
    shares = SHARES[:classes] / SHARES[:classes].sum()

    def walks(count: int, longest: int) -> pd.DataFrame:
        lengths = rng.integers(1, longest + 1, scenes * count)
        walker = np.repeat(np.arange(scenes * count), lengths)
        age = np.arange(len(walker)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        crowd = rng.integers(len(crowds_m), size=len(lengths))
        start_m = crowds_m[crowd] + rng.normal(0, 1.5, (len(lengths), 2))
        place_m = start_m[walker] + age[:, None] * rng.normal(0, 0.3, (len(lengths), 2))[walker]
        return pd.DataFrame(place_m, columns=["x", "y"]).assign(
            scene=walker // count,
            step=rng.integers(steps - lengths + 1)[walker] + age,
            id=walker % count,
            name=rng.choice(names, len(lengths), p=shares)[walker],
            score=rng.random(len(lengths))[walker],
        )

    crowds_m = rng.uniform(-36, 36, (objects // 6 + 1, 2))
    labels = walks(objects, steps)
    labels["points"] = rng.choice([0, 5], len(labels), p=[0.1, 0.9])
    followers = []
    for number, (found, trust) in enumerate([(0.85, 1.0), (0.3, 0.7)]):
        rows = labels[rng.random(len(labels)) < found].drop(columns="points")
        changes = pd.Series(rng.random(len(rows)) < 0.1, rows.index)
        part = changes.groupby([rows["scene"], rows["id"]]).cumsum()
        followers.append(
            rows.assign(
                id=rows["id"] + objects * (2 * part + number),
                x=rows["x"] + rng.normal(0, 0.7, len(rows)),
                y=rows["y"] + rng.normal(0, 0.7, len(rows)),
                name=rows["name"].where(rng.random(len(rows)) < 0.97, names[0]),
                score=rows["score"] * trust,
            )
        )
    false = walks(objects * clutter, min(steps, 4))
    boxes = pd.concat([*followers, false.assign(id=-1 - false["id"], score=false["score"] / 2)])
    # Even seeds have many equal scores.
    noisy = boxes["score"] + rng.uniform(0, 0.1, len(boxes))
    boxes["score"] = noisy if seed % 2 else boxes["score"].round(1)
    labels = labels.drop(columns="score")
    return labels.sample(frac=1, random_state=seed), boxes.sample(frac=1, random_state=seed)


def write_drives(
    root: Path, labels: pd.DataFrame, boxes: pd.DataFrame, steps: int, jitter_us: int = 0
) -> list[str]:
    """The overrides that score them with `track`. The scenes are the first of val."""
    scenes = official_scenes("val")[: max(labels["scene"].max(), boxes["scene"].max()) + 1]
    times_us = FIRST_US + STEP_US * np.arange(steps)
    times_us += np.random.default_rng(0).integers(jitter_us + 1, size=steps)
    samples = [
        {
            "token": f"{scene}-{step}",
            "scene_token": name,
            "timestamp": int(times_us[step]),
            "next": f"{scene}-{step + 1}",
        }
        for scene, name in enumerate(scenes)
        for step in range(steps)
    ]
    labelled = labels.to_dict("records")
    instances = {f"{row['scene']}-{row['id']}": row["name"] for row in labelled}
    tables = {
        **_rig(samples),
        "sample": samples,
        "scene": [
            {"token": name, "name": name, "log_token": "log"}
            | {"first_sample_token": f"{scene}-0", "last_sample_token": f"{scene}-{steps - 1}"}
            for scene, name in enumerate(scenes)
        ],
        "category": [{"token": token, "name": name} for token, name in CATEGORIES.items()],
        "instance": [{"token": token, "category_token": name} for token, name in instances.items()],
        "sample_annotation": [
            _box(row)
            | {"token": str(number), "instance_token": f"{row['scene']}-{row['id']}"}
            | {"num_lidar_pts": row.get("points", 5), "num_radar_pts": 0, "prev": "", "next": ""}
            for number, row in enumerate(labelled)
        ],
    }
    (root / "v1.0-trainval").mkdir(parents=True)
    (root / "map.png").touch()
    for name, rows in tables.items():
        (root / "v1.0-trainval" / f"{name}.json").write_text(json.dumps(rows))
    results: dict[Any, list[Any]] = {sample["token"]: [] for sample in samples}
    for row in boxes.to_dict("records"):
        box = _box(row) | {"tracking_id": str(row["id"]), "tracking_name": row["name"]}
        results[box["sample_token"]].append(box | {"tracking_score": float(row["score"])})
    (root / "tracks.json").write_text(json.dumps({"meta": {}, "results": results}))
    cameras = "data.cameras=[CAM_FRONT,CAM_BACK]"
    return ["data=nuscenes", f"data.root={root}", cameras, f"predictions={root}/tracks.json"]


def _box(row: dict[Any, Any]) -> dict[str, Any]:
    return {
        "sample_token": f"{row['scene']}-{row['step']}",
        "translation": [float(row["x"]), float(row["y"]), 0.0],
        "size": [2.0, 2.0, 2.0],
        "rotation": UPRIGHT,
        "velocity": [0.0, 0.0],
    }


def _rig(samples: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {
        "attribute": [],
        "visibility": [],
        "log": [{"token": "log"}],
        "map": [{"token": "map", "filename": "map.png", "log_tokens": ["log"]}],
        "ego_pose": [{"token": "origin", "translation": [0.0] * 3, "rotation": UPRIGHT}],
        "sensor": [{"token": name, "channel": name, "modality": "any"} for name in MOUNTS],
        "calibrated_sensor": [
            {"token": name, "sensor_token": name, "translation": [0.0] * 3, "rotation": rotation}
            | {"camera_intrinsic": LENS if name.startswith("CAM") else []}
            for name, rotation in MOUNTS.items()
        ],
        "sample_data": [
            {"token": f"{sample['token']}-{name}", "filename": f"{sample['token']}-{name}.jpg"}
            | {"sample_token": sample["token"], "timestamp": sample["timestamp"]}
            | {"calibrated_sensor_token": name, "ego_pose_token": "origin", "is_key_frame": True}
            | {"width": 1600, "height": 900}
            for sample in samples
            for name in MOUNTS
        ],
    }
