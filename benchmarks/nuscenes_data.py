"""Generated nuScenes tables with a submission, which perfeval and the devkit both read."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from perfeval.formats.generated.writer import CAMERA_YAW_DEG, EGO_FROM_FRONT_CAMERA

VERSION = "v1.0-generated"
RACK = "static_object.bicycle_rack"
# A category's class, and roughly its share of val's labels.
CATEGORIES = {
    "vehicle.car": ("car", 40),
    "human.pedestrian.adult": ("pedestrian", 18),
    "movable_object.barrier": ("barrier", 14),
    "movable_object.trafficcone": ("traffic_cone", 8),
    "vehicle.truck": ("truck", 8),
    "vehicle.trailer": ("trailer", 2),
    "vehicle.bus.rigid": ("bus", 2),
    "vehicle.construction": ("construction_vehicle", 2),
    "vehicle.motorcycle": ("motorcycle", 2),
    "vehicle.bicycle": ("bicycle", 2),
    "animal": ("pedestrian", 2),  # which is no class, and is mistaken for one
}
NAMES = np.array([name for name, _ in CATEGORIES.values()])
SHARES = np.array([share for _, share in CATEGORIES.values()]) / 100
ATTRIBUTES = np.array(["", "vehicle.moving", "vehicle.parked", "cycle.with_rider"])


def write_data(
    root: Path,
    seeds: Sequence[int],
    samples: Sequence[int],
    objects: int = 32,
    boxes: int = 300,
    score_decimals: int = 12,
) -> tuple[str, ...]:
    """A scene for each seed, with that many samples. It gives the overrides that score them."""
    tables, results = defaultdict(list), {}
    for number, (seed, count) in enumerate(zip(seeds, samples, strict=True)):
        rng, scene = np.random.default_rng(seed), f"drive{number:03d}"
        tokens = [f"{scene}-{step:022d}" for step in range(count)]
        _add_frames(tables, scene, tokens)
        for token, truth in zip(tokens, _add_labels(tables, rng, tokens, objects), strict=True):
            results[token] = json.dumps(_predictions(rng, token, truth, boxes, score_decimals))
    for channel, yaw_deg in {**CAMERA_YAW_DEG, "LIDAR_TOP": 0}.items():
        turn = Rotation.from_euler("z", yaw_deg, degrees=True) * EGO_FROM_FRONT_CAMERA
        focal_px = 800 if channel == "CAM_BACK" else 1260
        matrix = [[focal_px, 0, 800], [0, focal_px, 450], [0, 0, 1]] if "CAM" in channel else []
        tables["sensor"].append({"token": channel, "channel": channel, "modality": "camera"})
        tables["calibrated_sensor"].append(
            {"token": channel, "sensor_token": channel, "camera_intrinsic": matrix}
            | {"translation": [0, 0, 1.5], "rotation": turn.as_quat(scalar_first=True).tolist()}
        )
    tables |= {
        "category": [{"token": name, "name": name} for name in (*CATEGORIES, RACK)],
        "attribute": [{"token": name, "name": name} for name in ATTRIBUTES[1:]],
        "visibility": [{"token": "4", "level": "v80-100"}],
        "log": [{"token": "log"}],
        "map": [{"token": "map", "filename": "map.png", "log_tokens": ["log"]}],
    }
    (root / VERSION).mkdir(parents=True)
    (root / "map.png").touch()
    for name, rows in tables.items():
        (root / VERSION / f"{name}.json").write_text(json.dumps(rows))
    listed = ",".join(f'"{token}": {text}' for token, text in results.items())
    (root / "submission.json").write_text(f'{{"meta": {{}}, "results": {{{listed}}}}}')
    data = "data=nuscenes", f"root={root}", f"data.version={VERSION}", "split=all"
    return *data, "taxonomy=nuscenes10", "roi=whole", f"predictions={root}/submission.json"


def _add_frames(tables: dict[str, list], scene: str, tokens: list[str]) -> None:
    tables["scene"].append({"token": scene, "name": scene, "log_token": "log"})
    for step, token in enumerate(tokens):
        time = {"timestamp": 500_000 * step}
        tables["sample"].append({"token": token, "scene_token": scene, **time})
        pose = {"translation": [step / 2, 0, 0], "rotation": [1, 0, 0, 0]}
        tables["ego_pose"].append({"token": token, **pose})
        tables["sample_data"] += [
            {"token": token + channel, "filename": f"{token}_{channel}.jpg", **time}
            | {"sample_token": token, "ego_pose_token": token, "calibrated_sensor_token": channel}
            | {"is_key_frame": True, "width": 1600, "height": 900}
            for channel in (*CAMERA_YAW_DEG, "LIDAR_TOP")
        ]


def _add_labels(
    tables: dict[str, list], rng: np.random.Generator, tokens: list[str], objects: int
) -> list[dict[str, np.ndarray]]:
    """The first objects are two bicycles, a rack around one, and a car's crowded neighbours."""
    kinds = np.append([9, 9, 0, 0, 0], rng.choice(len(SHARES), objects - 5, p=SHARES))
    start_m = np.column_stack([rng.normal(0, 20, (objects, 2)), np.ones(objects)])
    start_m[3:5] = start_m[2] + rng.normal(0, [1.5, 1.5, 0], (2, 3))
    velocity_mps = rng.normal(0, [0.5, 0.5, 0], (objects, 3))
    size_m, yaw_rad = rng.uniform(0.5, 4, (objects, 3)), rng.uniform(-np.pi, np.pi, objects)
    attributes = rng.choice(ATTRIBUTES, objects)
    is_linked = rng.random(objects + 1) < 0.9  # the others have no velocity
    categories = [*np.array(list(CATEGORIES))[kinds], RACK]
    instances = [f"{tokens[0]}/{n}" for n in range(objects + 1)]
    tables["instance"] += [
        {"token": token, "category_token": category}
        for token, category in zip(instances, categories, strict=True)
    ]
    truths, rotations = [], _rotations(yaw_rad)
    for step, token in enumerate(tokens):
        center_m = start_m + velocity_mps * step / 2
        for n, points in enumerate(rng.integers(0, 12, objects + 1).tolist()):
            row = n % objects  # the rack is where the first bicycle is
            tables["sample_annotation"].append(
                {"token": f"{token}:{n}", "sample_token": token, "instance_token": instances[n]}
                | {"translation": center_m[row].tolist(), "size": size_m[row].tolist()}
                | {"rotation": rotations[row], "num_lidar_pts": points, "num_radar_pts": 0}
                | {"attribute_tokens": [attributes[row]] if attributes[row] else []}
                | {
                    link: f"{tokens[at]}:{n}" if is_linked[n] and 0 <= at < len(tokens) else ""
                    for link, at in (("prev", step - 1), ("next", step + 1))
                }
            )
        truths.append({"center": center_m, "size": size_m, "yaw": yaw_rad, "kind": kinds})
    return truths


def _predictions(
    rng: np.random.Generator, token: str, truth: dict[str, np.ndarray], count: int, decimals: int
) -> list[dict]:
    """Two boxes for each object, drawn at random, and unsure ones around them."""
    of = rng.integers(len(truth["kind"]), size=count)
    is_near = np.arange(count) < 2 * len(truth["kind"])
    spread_m = np.where(is_near, rng.exponential(0.7, count), 12)
    scores = rng.random(count) * np.where(is_near, 1 / (1 + spread_m), 0.25)
    velocity_mps = rng.normal(0, 0.5, (count, 2))
    velocity_mps[rng.random(count) < 0.2] = np.nan
    columns = {
        "translation": truth["center"][of] + rng.normal(0, 1, (count, 3)) * spread_m[:, None],
        "size": truth["size"][of] * rng.uniform(0.7, 1.3, (count, 3)),
        "rotation": np.array(_rotations(truth["yaw"][of] + rng.standard_cauchy(count) / 8)),
        "velocity": velocity_mps,
    }
    columns = {name: values.round(4) for name, values in columns.items()} | {
        "detection_name": NAMES[truth["kind"][of]],
        "detection_score": scores.round(decimals),
        "attribute_name": rng.choice(ATTRIBUTES, count),
    }
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [{"sample_token": token, **dict(zip(columns, row, strict=True))} for row in rows]


def _rotations(yaw_rad: np.ndarray) -> list[list[float]]:
    """With a little pitch, as on a slope."""
    angles_rad = np.column_stack([yaw_rad, np.full(len(yaw_rad), 0.05)])
    return Rotation.from_euler("zy", angles_rad).as_quat(scalar_first=True).tolist()
