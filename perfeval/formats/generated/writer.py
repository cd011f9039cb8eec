"""Writes generated scenes as nuScenes tables and images, which the devkit also opens."""

import json
import logging
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from joblib import Parallel, delayed
from PIL import Image
from scipy.spatial.transform import Rotation

from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.geometry import Floats
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.hashing import text_hash
from perfeval.core.settings.labels import DataSettings, DemoSettings
from perfeval.formats.generated.render import IMAGE_HEIGHT, IMAGE_WIDTH, render
from perfeval.formats.generated.shapes import SHAPES
from perfeval.formats.generated.world import KEYFRAME_RATE_HZ, Actor, Scene, make_scene
from perfeval.io.images import write_jpeg
from perfeval.io.paths import cache_dir, written_atomically

log = logging.getLogger(__name__)

GENERATOR_VERSION = 1
VERSION = "v1.0-demo"
LIDAR = "LIDAR_TOP"
CAMERA_YAW_DEG = {
    "CAM_FRONT": 0,
    "CAM_FRONT_LEFT": 55,
    "CAM_BACK_LEFT": 110,
    "CAM_BACK": 180,
    "CAM_BACK_RIGHT": -110,
    "CAM_FRONT_RIGHT": -55,
}
EGO_FROM_FRONT_CAMERA = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
MAX_RANGE_M = 80
VISIBILITY_EDGES, VISIBILITY_LEVELS = (0.4, 0.6, 0.8), ("v0-40", "v40-60", "v60-80", "v80-100")
ATTRIBUTES = ("vehicle.moving", "vehicle.parked", "pedestrian.moving")
FIRST_TIMESTAMP_US = 1_600_000_000_000_000
MIN_FRAMES_FOR_WORKERS = 200

Tables = dict[str, list[dict[str, Any]]]


def ensure_generated(data: DataSettings, split: str) -> Path:
    """The root of the split's scenes, which are generated on first use."""
    demo, cameras = data.demo, data.cameras
    counts = {"train": demo.train_scenes, "val": demo.val_scenes}
    if split not in (*counts, "all"):
        raise EmptySplitError(f"split={split}: the demo data has train and val. Choose one.")
    if unknown := set(cameras) - set(CAMERA_YAW_DEG):
        raise InputError(
            f"data.cameras: {listing(unknown)} is not among {listing(CAMERA_YAW_DEG)}."
        )
    counts = {name: count for name, count in counts.items() if split in (name, "all")}
    key = text_hash(GENERATOR_VERSION, demo.seed, counts, demo.frames_per_scene, sorted(cameras))
    root = cache_dir("demo") / f"{split}-{key[:16]}"
    with FileLock(f"{root}.lock"):
        if not root.exists():
            log.info("Generating %d demo scenes", sum(counts.values()))
            with written_atomically(root) as scratch:
                _write(scratch, demo, counts, sorted(cameras))
    return root


def _write(root: Path, demo: DemoSettings, counts: dict[str, int], cameras: list[str]) -> None:
    jobs = [(split, number) for split, count in counts.items() for number in range(count)]
    many = len(jobs) * demo.frames_per_scene * len(cameras) >= MIN_FRAMES_FOR_WORKERS
    scenes = Parallel(-1 if many else 1)(
        delayed(_write_scene)(root, demo, split, number, cameras) for split, number in jobs
    )
    tables: Tables = defaultdict(list)
    splits = defaultdict(list)
    for (split, _), scene_tables in zip(jobs, scenes, strict=True):
        splits[split].append(scene_tables["scene"][0]["name"])
        for name, rows in scene_tables.items():
            tables[name] += rows
    logs = [row["token"] for row in tables["log"]]
    tables |= {
        "category": [{"token": name, "name": name, "description": ""} for name in SHAPES],
        "attribute": [{"token": name, "name": name, "description": ""} for name in ATTRIBUTES],
        "visibility": [{"token": str(n), "level": v} for n, v in enumerate(VISIBILITY_LEVELS, 1)],
        "sensor": [
            {"token": name, "channel": name, "modality": "lidar" if name == LIDAR else "camera"}
            for name in (*cameras, LIDAR)
        ],
        "map": [{"token": "map", "filename": "maps/blank.png", "log_tokens": logs}],
    }
    for folder in (VERSION, "maps"):
        (root / folder).mkdir()
    Image.new("L", (8, 8)).save(root / "maps/blank.png")
    for name, content in {**tables, "splits": splits}.items():
        (root / VERSION / f"{name}.json").write_text(json.dumps(content))


def _token(*parts: object) -> str:
    return text_hash(*parts)[:32]


def _pose(position_m: Floats, rotation: Rotation) -> dict[str, list[float]]:
    wxyz = rotation.as_quat(scalar_first=True)
    return {"translation": position_m.tolist(), "rotation": wxyz.tolist()}


def _linked(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for row in rows:
        row.update(prev="", next="")
    for earlier, later in pairwise(rows):
        earlier["next"], later["prev"] = later["token"], earlier["token"]
    return rows


def _write_scene(
    root: Path, demo: DemoSettings, split: str, number: int, cameras: list[str]
) -> Tables:
    # Seeded by its own name, so a scene is the same however many others there are.
    seeds = [demo.seed, split == "val", number]
    rng = np.random.default_rng(seeds)
    name = f"demo{demo.seed}-{split}-{number:04d}"
    scene = make_scene(rng, number, demo.frames_per_scene / KEYFRAME_RATE_HZ)
    focal_px = rng.uniform(980, 1020)
    intrinsics = np.array([focal_px, focal_px, *rng.normal([640, 365], 5)])
    pitch = Rotation.from_euler("y", rng.normal(0, 0.2), degrees=True)
    mount_m = np.array([1.5, 0, 1.5])
    mounts = {
        camera: Rotation.from_euler("z", CAMERA_YAW_DEG[camera], degrees=True)
        * pitch
        * EGO_FROM_FRONT_CAMERA
        for camera in cameras
    }
    lens = Cameras.at_origin(intrinsics, np.array([IMAGE_WIDTH, IMAGE_HEIGHT]))
    tables: Tables = defaultdict(list)
    tables["calibrated_sensor"] = [
        {
            "token": _token(name, sensor),
            "sensor_token": sensor,
            "camera_intrinsic": lens.matrices[0].tolist() if sensor in mounts else [],
            **_pose(mount_m, mounts.get(sensor, Rotation.identity())),
        }
        for sensor in (*cameras, LIDAR)
    ]

    streams, tracks = defaultdict(list), defaultdict(list)
    for frame in range(demo.frames_per_scene):
        time_s = frame / KEYFRAME_RATE_HZ
        timestamp = FIRST_TIMESTAMP_US + round((1000 * number + time_s) * 1e6)
        sample = _token(name, frame)
        tables["sample"].append(
            {"token": sample, "timestamp": timestamp, "scene_token": _token(name)}
        )
        ego_m, heading_rad = scene.pose(scene.ego, time_s)
        world_from_ego = Rotation.from_euler("z", heading_rad)
        tables["ego_pose"].append(
            {"token": sample, "timestamp": timestamp, **_pose(ego_m, world_from_ego)}
        )
        near = {
            key: actor
            for key, actor in enumerate(scene.actors)
            if np.linalg.norm(scene.pose(actor, time_s)[0] - ego_m) <= MAX_RANGE_M
        }
        pixels = np.zeros((2, len(near)))
        for sensor in (*cameras, LIDAR):
            filename = f"samples/{sensor}/{name}__{sensor}__{timestamp}"
            filename += ".jpg" if sensor in mounts else ".pcd.bin"
            if sensor in mounts:
                position_m = ego_m + world_from_ego.apply(mount_m)
                turn = (world_from_ego * mounts[sensor]).as_matrix()
                camera = replace(lens, position_m=position_m[None], world_from_camera=turn[None])
                grain = np.random.default_rng([*seeds, frame])
                image, *counted = render(scene, list(near.values()), camera, time_s, grain)
                write_jpeg(root / filename, image)
                pixels += counted
            streams[sensor].append(
                {
                    "token": _token(sample, sensor),
                    "sample_token": sample,
                    "ego_pose_token": sample,
                    "calibrated_sensor_token": _token(name, sensor),
                    "timestamp": timestamp,
                    "is_key_frame": True,
                    "filename": filename,
                    "fileformat": "jpg" if sensor in mounts else "pcd",
                    "width": IMAGE_WIDTH if sensor in mounts else 0,
                    "height": IMAGE_HEIGHT if sensor in mounts else 0,
                }
            )
        for (key, actor), (covered_px, showing_px) in zip(near.items(), pixels.T, strict=True):
            tracks[key].append(
                {
                    "token": _token(sample, key),
                    "sample_token": sample,
                    "instance_token": _token(name, "instance", key),
                    **_annotation(scene, actor, time_s, covered_px, showing_px),
                }
            )

    samples = _linked(tables["sample"])
    tables["sample_data"] = [row for rows in streams.values() for row in _linked(rows)]
    tables["sample_annotation"] = [row for rows in tracks.values() for row in _linked(rows)]
    tables["instance"] = [
        {
            "token": rows[0]["instance_token"],
            "category_token": scene.actors[key].category,
            "nbr_annotations": len(rows),
            "first_annotation_token": rows[0]["token"],
            "last_annotation_token": rows[-1]["token"],
        }
        for key, rows in tracks.items()
    ]
    tables["log"] = [{"token": _token(name), "logfile": name, "location": "generated"}]
    tables["scene"] = [
        {
            "token": _token(name),
            "log_token": _token(name),
            "name": name,
            "description": _description(scene),
            "nbr_samples": len(samples),
            "first_sample_token": samples[0]["token"],
            "last_sample_token": samples[-1]["token"],
        }
    ]
    return dict(tables)


def _description(scene: Scene) -> str:
    words = ["Generated"]
    if scene.night:
        words.append("night")
    if scene.rain:
        words.append("rain")
    return ", ".join(words)


def _annotation(
    scene: Scene, actor: Actor, time_s: float, covered_px: float, showing_px: float
) -> dict[str, Any]:
    ground_m, heading_rad = scene.pose(actor, time_s)
    length_m, width_m, height_m = actor.size_m
    attribute = {
        "vehicle": "vehicle.moving" if any(actor.velocity_mps) else "vehicle.parked",
        "human": "pedestrian.moving",
    }.get(actor.category.partition(".")[0])
    return {
        **_pose(ground_m + np.array([0, 0, height_m / 2]), Rotation.from_euler("z", heading_rad)),
        "size": [width_m, length_m, height_m],
        "attribute_tokens": [attribute] if attribute else [],
        "visibility_token": str(1 + np.digitize(showing_px / max(covered_px, 1), VISIBILITY_EDGES)),
        # There is no lidar: an object returns points if a camera sees some of it.
        "num_lidar_pts": int(np.ceil(showing_px / 50)),
        "num_radar_pts": 0,
    }
