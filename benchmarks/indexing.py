"""Tables of trainval's size, beside the devkit: python -m benchmarks.indexing [SCALE] [--alone]"""

import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from benchmarks.measuring import process

SCENES, SAMPLES, OBJECTS = 850, 40, 34
CAMERAS = ["CAM_FRONT", *(f"CAM_{n}" for n in range(5))]
# Rows of sample_data per keyframe: 77 in all, as in trainval.
RATES = {**dict.fromkeys(CAMERAS, 6), "LIDAR_TOP": 11, **{f"RADAR_{n}": 6 for n in range(5)}}
LOG = "n008-2018-08-01-15-16-36-0400"
STREAMED = ("scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")

OURS = """
import sys, time
from perfeval.api import configured
from perfeval.formats.loading import load_dataset
config, start = configured("data=nuscenes", "root=" + sys.argv[1], "split=all"), time.perf_counter()
count = len(load_dataset(config).objects)
print(f"  {count} boxes in {time.perf_counter() - start:.2f} s after imports", file=sys.stderr)
"""
DEVKIT = """
import sys
from nuscenes import NuScenes
from nuscenes.utils.geometry_utils import view_points
tables, count = NuScenes("v1.0-trainval", sys.argv[1], verbose=False), 0
for sample in tables.sample:
    _, boxes, intrinsics = tables.get_sample_data(sample["data"]["CAM_FRONT"])
    count += len([view_points(box.corners(), intrinsics, True) for box in boxes])
print(f"  {count} boxes", file=sys.stderr)
"""


def token(kind: int, *numbers: int) -> str:
    return f"{hash((kind, *numbers)) % 2**64:016x}" * 2


def scene_rows(scene: int) -> dict[str, list[dict[str, object]]]:
    rng = np.random.default_rng(scene)
    rows: dict[str, list[dict[str, object]]] = {name: [] for name in STREAMED}
    rows["scene"].append(
        {
            "token": token(0, scene),
            "name": f"scene-{scene:04d}",
            "log_token": "log",
            "description": "",
        }
    )
    rows["instance"] += [
        {"token": token(1, scene, n), "category_token": "car"} for n in range(OBJECTS)
    ]
    for step in range(SAMPLES):
        sample = token(2, scene, step)
        time_us = 1_533_000_000_000_000 + (scene * 100 + step) * 500_000
        rows["sample"].append(
            {"token": sample, "prev": "", "scene_token": token(0, scene), "timestamp": time_us}
        )
        for number, (sensor, sweep) in enumerate(
            (name, n) for name, rate in RATES.items() for n in range(rate)
        ):
            row_token = token(3, scene, step, number)
            pose = {
                "translation": [*rng.normal(900, 1, 2), 0.0],
                "rotation": [1 - rng.random() / 1e9, *rng.normal(0, 1e-5, 3)],
            }
            rows["ego_pose"].append({"token": row_token, "timestamp": time_us, **pose})
            rows["sample_data"].append(
                {
                    "token": row_token,
                    "sample_token": sample,
                    "ego_pose_token": row_token,
                    "prev": row_token,
                    "next": row_token,
                }
                | {
                    "calibrated_sensor_token": sensor.ljust(32, "0"),
                    "timestamp": time_us,
                    "is_key_frame": not sweep,
                }
                | {"fileformat": "jpg", "width": 1600, "height": 900}
                | {"filename": f"samples/{sensor}/{LOG}__{sensor}__{time_us + sweep}.jpg"}
            )
        for n, (x_m, y_m, turn) in enumerate(
            rng.uniform([840, 860, -1.5], [960, 940, 1.5], (OBJECTS, 3))
        ):
            rows["sample_annotation"].append(
                {
                    "token": token(4, scene, step, n),
                    "sample_token": sample,
                    "instance_token": token(1, scene, n),
                }
                | {"prev": token(4, scene, step - 1, n), "next": token(4, scene, step + 1, n)}
                | {
                    "translation": [round(x_m, 3), round(y_m, 3), 0.8],
                    "size": [1.912, 4.623, 1.734],
                }
                | {"rotation": [np.cos(turn), 0.0, 0.0, np.sin(turn)], "visibility_token": "4"}
                | {"attribute_tokens": [token(5)], "num_lidar_pts": 12, "num_radar_pts": 1}
            )
    return rows


def write_tables(root: Path, scale: float) -> None:
    folder = root / "v1.0-trainval"
    folder.mkdir(parents=True)
    Image.new("L", (8, 8)).save(root / "map.png")
    mount = {
        "translation": [1.7, 0, 1.5],
        "rotation": [0.5, -0.5, 0.5, -0.5],
        "camera_intrinsic": [[1260, 0, 810], [0, 1260, 490], [0, 0, 1]],
    }
    small = {
        "category": [{"token": "car", "name": "vehicle.car"}],
        "attribute": [{"token": token(5), "name": "vehicle.parked"}],
        "visibility": [{"token": "4", "level": "v80-100"}],
        "log": [{"token": "log", "location": "boston-seaport"}],
        "map": [{"token": "map", "filename": "map.png", "log_tokens": ["log"]}],
        "sensor": [
            {"token": name, "channel": name, "modality": "camera" if name in CAMERAS else "lidar"}
            for name in RATES
        ],
        "calibrated_sensor": [
            {"token": name.ljust(32, "0"), "sensor_token": name, **mount} for name in RATES
        ],
    }
    for name, rows in small.items():
        (folder / f"{name}.json").write_text(json.dumps(rows))
    with ExitStack() as stack:
        files = {
            name: stack.enter_context((folder / f"{name}.json").open("wb")) for name in STREAMED
        }
        for scene in range(round(SCENES * scale)):
            for name, rows in scene_rows(scene).items():
                text = msgspec.json.format(msgspec.json.encode(rows, enc_hook=float), indent=1)
                files[name].write((b"," if scene else b"[") + text[1:-2])
        for file in files.values():
            file.write(b"]")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        write_tables(root, float(sys.argv[1]) if sys.argv[1:] else 1)
        print(f"{sum(path.stat().st_size for path in root.rglob('*.json')) / 1e9:.2f} GB of JSON")
        runs = {"first": OURS, "from the cache": OURS}
        if "--alone" not in sys.argv:
            runs["devkit"] = DEVKIT
        for name, code in runs.items():
            seconds, gigabytes = process(Path(scratch), "-c", code, str(root))
            print(f"{name}: {seconds:.1f} s, {gigabytes:.2f} GB for the whole process", flush=True)
