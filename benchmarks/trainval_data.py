"""Generated nuScenes tables with trainval's counts, and a camera detector's submission for val.

Unlike nuscenes_data.py, which crowds in the cases that the rules treat apart, this keeps to what is
usual. The devkit's time grows with the labels in range that share a prediction's sample and class.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from perfeval.core.nuscenes_splits import official_scenes
from perfeval.formats.generated.writer import CAMERA_YAW_DEG, EGO_FROM_FRONT_CAMERA

VERSION, SUBMISSION_FILE = "v1.0-trainval", "submission.json"
VAL, TRAIN = official_scenes("val"), official_scenes("train")
LONGER_SCENES = {*VAL[:19], *TRAIN[:130]}  # with 41 samples: 6,019 in val, and 34,149 in all
INSTANCES, BOXES_PER_SAMPLE = 76, 300
# Rows of sample_data per keyframe: 77 in all, as in trainval.
RATES = {**dict.fromkeys(CAMERA_YAW_DEG, 6), "LIDAR_TOP": 11, **{f"RADAR_{n}": 6 for n in range(5)}}
LOG = "n008-2018-08-01-15-16-36-0400"
STREAMED = ("scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")
# A category's class, its rough share of the labels, its width, length and height, its attribute.
CATEGORIES = {
    "vehicle.car": ("car", 43, (1.9, 4.6, 1.7), "vehicle.parked"),
    "human.pedestrian.adult": ("pedestrian", 19, (0.7, 0.7, 1.8), "pedestrian.moving"),
    "movable_object.barrier": ("barrier", 14, (2.5, 0.5, 1.0), ""),
    "movable_object.trafficcone": ("traffic_cone", 8, (0.4, 0.4, 1.1), ""),
    "vehicle.truck": ("truck", 8, (2.5, 6.9, 2.8), "vehicle.parked"),
    "vehicle.trailer": ("trailer", 2, (2.9, 12.3, 3.9), "vehicle.parked"),
    "vehicle.bus.rigid": ("bus", 2, (2.9, 11.2, 3.5), "vehicle.moving"),
    "vehicle.construction": ("construction_vehicle", 2, (2.8, 6.4, 3.2), "vehicle.parked"),
    "vehicle.motorcycle": ("motorcycle", 1, (0.8, 2.1, 1.5), "cycle.with_rider"),
    "vehicle.bicycle": ("bicycle", 1, (0.6, 1.7, 1.3), "cycle.with_rider"),
}
CLASSES, PERCENTS, SIZES_M, ATTRIBUTES = map(np.array, zip(*CATEGORIES.values(), strict=True))
Rows = list[dict[str, object]]


def token(kind: int, *numbers: int) -> str:
    return f"{hash((kind, *numbers)) % 2**64:016x}" * 2


@dataclass(frozen=True)
class Drive:
    """A straight one. Each instance is labelled in a span of its samples."""

    name: str
    number: int
    heading_rad: float
    car_m: np.ndarray  # (samples, 3)
    kinds: np.ndarray
    spans: np.ndarray  # (instances, 2)
    center_m: np.ndarray  # (samples, instances, 3)
    size_m: np.ndarray
    yaw_rad: np.ndarray

    @classmethod
    def named(cls, name: str) -> "Drive":
        number = int(name.removeprefix("scene-"))
        rng, steps = np.random.default_rng(number), np.arange(40 + (name in LONGER_SCENES))
        heading_rad = rng.uniform(-np.pi, np.pi)
        road = Rotation.from_euler("z", heading_rad)
        car_m = road.apply(np.outer(steps, [rng.uniform(0, 5), 0, 0]))
        car_m[:, :2] += rng.uniform(400, 2000, 2)
        kinds = rng.choice(len(CLASSES), INSTANCES, p=PERCENTS / 100)
        lengths = rng.integers(2, 35, INSTANCES)
        firsts = rng.integers(len(steps) - lengths + 1)
        middles = firsts + lengths // 2
        size_m = SIZES_M[kinds] * rng.uniform(0.85, 1.15, (INSTANCES, 3))
        middle_m = car_m[middles] + road.apply(rng.normal(0, [28, 20, 0], (INSTANCES, 3)))
        middle_m[:, 2] = size_m[:, 2] / 2
        stride_m = road.apply(rng.normal(0, [1.5, 0.2, 0], (INSTANCES, 3)))
        stride_m[rng.random(INSTANCES) < 0.7] = 0
        center_m = middle_m + (steps[:, None] - middles)[..., None] * stride_m
        spans = np.column_stack([firsts, firsts + lengths])
        yaw_rad = rng.uniform(-np.pi, np.pi, INSTANCES)
        return cls(name, number, heading_rad, car_m, kinds, spans, center_m, size_m, yaw_rad)

    def samples(self) -> Iterator[tuple[int, str, np.ndarray]]:
        """Each one's step, token and labelled instances."""
        for step in range(len(self.car_m)):
            labelled = (self.spans[:, 0] <= step) & (step < self.spans[:, 1])
            yield step, token(2, self.number, step), np.flatnonzero(labelled)


def share_of(scenes: list[str], scale: float) -> list[str]:
    return scenes[: max(round(len(scenes) * scale), 1)]


def write_tables(root: Path, scenes: Sequence[str]) -> None:
    folder = root / VERSION
    folder.mkdir(parents=True)
    Image.new("L", (8, 8)).save(root / "map.png")
    for name, rows in _small_tables().items():
        (folder / f"{name}.json").write_text(json.dumps(rows))
    with ExitStack() as stack:
        files = {
            name: stack.enter_context((folder / f"{name}.json").open("wb")) for name in STREAMED
        }
        for scene in scenes:
            for name, rows in _scene_tables(Drive.named(scene)).items():
                text = msgspec.json.format(msgspec.json.encode(rows), indent=1)
                files[name].write((b"[" if scene == scenes[0] else b",") + text[1:-2])
        for file in files.values():
            file.write(b"]")


def write_submission(root: Path, scenes: Sequence[str]) -> None:
    """With the front camera's images of these scenes, which are links to one."""
    noise = np.random.default_rng(0).integers(256, size=(45, 80, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((1600, 900)).save(root / "image.jpg")  # 170 kB, as real ones
    (root / "samples/CAM_FRONT").mkdir(parents=True)
    with (root / SUBMISSION_FILE).open("wb") as file:
        opening = b'{"meta": {"use_camera": true}, "results": {'
        for drive in map(Drive.named, scenes):
            rng, results = np.random.default_rng([drive.number, 1]), {}
            for step, sample, labelled in drive.samples():
                results[sample] = _detections(rng, drive, step, sample, labelled)
                os.link(root / "image.jpg", root / _filename("CAM_FRONT", _time_us(drive, step)))
            file.write(opening + msgspec.json.format(msgspec.json.encode(results), indent=0)[1:-1])
            opening = b", "
        file.write(b"}}")


def _small_tables() -> dict[str, Rows]:
    def mount(sensor: str) -> dict[str, object]:
        turn = Rotation.from_euler("z", CAMERA_YAW_DEG.get(sensor, 0), degrees=True)
        matrix = [[1260, 0, 810], [0, 1260, 490], [0, 0, 1]]
        return {
            "token": sensor.ljust(32, "0"),
            "sensor_token": sensor,
            "translation": [1.7, 0, 1.5],
            "rotation": (turn * EGO_FROM_FRONT_CAMERA).as_quat(scalar_first=True).tolist(),
            "camera_intrinsic": matrix if sensor in CAMERA_YAW_DEG else [],
        }

    modalities = {"CAM": "camera", "LID": "lidar", "RAD": "radar"}
    return {
        "category": [{"token": token(6, n), "name": name} for n, name in enumerate(CATEGORIES)],
        "attribute": [{"token": token(5, n), "name": name} for n, name in enumerate(ATTRIBUTES)],
        "visibility": [{"token": "4", "level": "v80-100"}, {"token": "1", "level": "v0-40"}],
        "log": [{"token": "log", "location": "boston-seaport"}],
        "map": [{"token": "map", "filename": "map.png", "log_tokens": ["log"]}],
        "sensor": [
            {"token": name, "channel": name, "modality": modalities[name[:3]]} for name in RATES
        ],
        "calibrated_sensor": list(map(mount, RATES)),
    }


def _scene_tables(drive: Drive) -> dict[str, Rows]:
    rng, scene = np.random.default_rng([drive.number, 0]), token(0, drive.number)
    tables: dict[str, Rows] = {name: [] for name in STREAMED}
    weather = "Night" if drive.number % 9 == 0 else "Rain" if drive.number % 5 == 0 else "Parked"
    tables["scene"] = [
        {"token": scene, "name": drive.name, "log_token": "log", "description": weather}
    ]
    tables["instance"] = [
        {"token": token(1, drive.number, n), "category_token": token(6, kind)}
        for n, kind in enumerate(drive.kinds.tolist())
    ]
    for step, sample, labelled in drive.samples():
        time_us = _time_us(drive, step)
        tables["sample"].append(
            {"token": sample, "prev": "", "scene_token": scene, "timestamp": time_us}
        )
        for pose, reading in _readings(rng, drive, step, sample):
            tables["ego_pose"].append(pose)
            tables["sample_data"].append(reading)
        tables["sample_annotation"] += _annotations(rng, drive, step, sample, labelled)
    return tables


def _readings(
    rng: np.random.Generator, drive: Drive, step: int, sample: str
) -> Iterator[tuple[dict[str, object], dict[str, object]]]:
    """A row of ego_pose and one of sample_data, for each sensor's keyframe and sweeps."""
    sweeps = [(sensor, sweep) for sensor, rate in RATES.items() for sweep in range(rate)]
    car_m = drive.car_m[step] + rng.normal(0, [0.05, 0.05, 0], (len(sweeps), 3))
    turns = _quaternions(np.full(len(sweeps), drive.heading_rad))
    turns += rng.normal(0, 1e-3, turns.shape)
    turns /= np.linalg.norm(turns, axis=1, keepdims=True)
    poses = zip(sweeps, car_m.tolist(), turns.tolist(), strict=True)
    for number, ((sensor, sweep), translation, rotation) in enumerate(poses):
        row, time_us = token(3, drive.number, step, number), _time_us(drive, step) + sweep
        pose = {"timestamp": time_us, "rotation": rotation, "translation": translation}
        reading = {
            "token": row,
            "sample_token": sample,
            "ego_pose_token": row,
            "calibrated_sensor_token": sensor.ljust(32, "0"),
            "timestamp": time_us,
            "fileformat": "jpg",
            "is_key_frame": not sweep,
            "height": 900,
            "width": 1600,
            "filename": _filename(sensor, time_us),
            "prev": row,
            "next": row,
        }
        yield {"token": row, **pose}, reading


def _annotations(
    rng: np.random.Generator, drive: Drive, step: int, sample: str, labelled: np.ndarray
) -> Iterator[dict[str, object]]:
    center_m, size_m = drive.center_m[step].round(3).tolist(), drive.size_m.round(3).tolist()
    rotations, spans = _quaternions(drive.yaw_rad).tolist(), drive.spans.tolist()
    points = rng.geometric(0.1, INSTANCES) - 1
    for n in labelled.tolist():
        kind, (first, stop) = int(drive.kinds[n]), spans[n]
        yield {
            "token": token(4, drive.number, step, n),
            "sample_token": sample,
            "instance_token": token(1, drive.number, n),
            "visibility_token": "4" if points[n] > 2 else "1",
            "attribute_tokens": [token(5, kind)] if ATTRIBUTES[kind] else [],
            "translation": center_m[n],
            "size": size_m[n],
            "rotation": rotations[n],
            "prev": token(4, drive.number, step - 1, n) if step > first else "",
            "next": token(4, drive.number, step + 1, n) if step + 1 < stop else "",
            "num_lidar_pts": int(points[n]),
            "num_radar_pts": 0,
        }


def _detections(
    rng: np.random.Generator, drive: Drive, step: int, sample: str, labelled: np.ndarray
) -> Rows:
    """One for most objects, then unsure ones: near an object, or anywhere and of any class."""
    count = BOXES_PER_SAMPLE
    found = labelled[rng.random(len(labelled)) < 0.85]
    of = np.append(found, rng.choice(labelled if len(labelled) else INSTANCES, count - len(found)))
    is_found = np.arange(count) < len(found)
    is_stray = ~is_found & (rng.random(count) < 0.5)
    range_m = np.linalg.norm(drive.center_m[step, of] - drive.car_m[step], axis=1)
    spread_m = np.where(is_found, 0.1 + range_m / 60, 3)
    center_m = drive.center_m[step, of] + rng.normal(0, [1, 1, 0.1], (count, 3)) * spread_m[:, None]
    center_m[is_stray, :2] = drive.car_m[step, :2] + rng.uniform(-51, 51, (is_stray.sum(), 2))
    kinds = np.where(is_stray, rng.integers(len(CLASSES), size=count), drive.kinds[of])
    size_m = np.where(is_stray[:, None], SIZES_M[kinds], drive.size_m[of])
    scores = np.where(is_found, rng.beta(4, 1 + range_m / 10), rng.beta(1.5, 14, count))
    numbers = {
        "translation": center_m,
        "size": size_m * rng.uniform(0.8, 1.2, (count, 3)),
        "rotation": _quaternions(drive.yaw_rad[of] + rng.standard_cauchy(count) / 10),
        "velocity": rng.normal(0, 0.5, (count, 2)),
        "detection_score": scores,
    }
    # Detectors compute in single precision, and their files have all digits of the double.
    columns = {name: values.astype(np.float32) for name, values in numbers.items()}
    columns |= {"detection_name": CLASSES[kinds], "attribute_name": ATTRIBUTES[kinds]}
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), sample_token=sample) for row in rows]


def _quaternions(yaw_rad: np.ndarray) -> np.ndarray:
    zero = np.zeros_like(yaw_rad)
    return np.column_stack([np.cos(yaw_rad / 2), zero, zero, np.sin(yaw_rad / 2)])


def _time_us(drive: Drive, step: int) -> int:
    return 1_533_000_000_000_000 + (drive.number * 100 + step) * 500_000


def _filename(sensor: str, time_us: int) -> str:
    return f"samples/{sensor}/{LOG}__{sensor}__{time_us}.jpg"
