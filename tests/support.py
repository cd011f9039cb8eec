"""Small data sets written by the tests, and ways to run perfeval on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval import Detections, analyze
from perfeval.cli import main
from perfeval.formats.generated.writer import CAMERA_YAW_DEG

CHECKOUT = Path(__file__).parent.parent
TINY_DEMO = (
    "data=demo",
    "data.demo.train_scenes=2",
    "data.demo.val_scenes=2",
    "data.demo.frames_per_scene=3",
)
QUICK = ("roi=whole", "visuals.enabled=false", "bootstrap.resamples=50")
SIX_CAMERAS = f"data.cameras=[{','.join(CAMERA_YAW_DEG)}]"
CAMERA = {"width": 1600, "height": 900, "fx": 1000.0, "fy": 1000.0, "cx": 800.0, "cy": 450.0}
BOX = ["x1", "y1", "x2", "y2"]
AWAY = -np.pi / 2  # the yaw of a car that drives away from the camera

needs_devkit = pytest.mark.skipif(sys.version_info >= (3, 13), reason="the devkit needs NumPy 1")


def flat(box=(700, 400, 900, 500), frame="f0", cls="car", **more):
    return {"frame_name": frame, "cls_name": cls, **dict(zip(BOX, box, strict=True)), **more}


def car(**changes):
    """4 m long and 2 m wide, 20 m straight ahead: its rear is at 18 m."""
    solid = {
        "x": 0.0,
        "y": 0.75,
        "z": 20.0,
        "length": 4.0,
        "width": 2.0,
        "height": 1.5,
        "yaw": AWAY,
    }
    return flat(**solid | changes)


def write_tables(labels, predictions, frames=None, folder="data"):
    """The overrides that score `predictions` against `labels`."""
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    labels, predictions = pd.DataFrame(labels), pd.DataFrame(predictions)
    if frames is None:
        frames = {"frame_name": sorted({*labels["frame_name"], *predictions["frame_name"]})}
    frames = pd.DataFrame(frames)
    frames = frames.assign(**{key: value for key, value in CAMERA.items() if key not in frames})
    confidence = predictions.get("confidence", pd.Series(0.9, predictions.index)).fillna(0.9)
    frames.to_csv(folder / "frames.csv", index=False)
    labels.to_csv(folder / "labels.csv", index=False)
    predictions.assign(confidence=confidence).to_csv(folder / "predictions.csv", index=False)
    return "data=table", f"root={folder}", f"predictions={folder}/predictions.csv"


def score(labels, predictions, *overrides, frames=None):
    return analyze(*write_tables(labels, predictions, frames), "bootstrap.resamples=0", *overrides)


def overall(result, roi="roi0"):
    return result.summary["rois"][roi]["overall"]


def random_drive(
    seed, scenes=4, frames_per_scene=3, objects=6, classes=("car", "bus", "pedestrian")
):
    """Frames, labels and noisy predictions, with 3D boxes and edges."""
    rng = np.random.default_rng(seed)
    scene = np.repeat(np.arange(scenes), frames_per_scene)
    frames = pd.DataFrame(
        {
            "frame_name": [f"f{n:04d}" for n in range(len(scene))],
            "scene": [f"s{n:03d}" for n in scene],
            "night": scene % 2 == 1,
        }
    )
    count = len(frames) * objects
    corner, size = rng.uniform([0, 200], [1400, 600], (count, 2)), rng.uniform(15, 190, (count, 2))
    labels = pd.DataFrame(np.hstack([corner, corner + size]), columns=BOX).assign(
        frame_name=np.repeat(frames["frame_name"], objects).to_numpy(),
        cls_name=rng.choice(classes, count),
        x=rng.uniform(-25, 25, count),
        y=0.8,
        z=rng.uniform(3, 75, count),
        length=rng.uniform(3, 6, count),
        width=2.0,
        height=1.6,
        yaw=rng.uniform(-np.pi, np.pi, count),
    )
    found = labels.sample(frac=1.2, replace=True, random_state=seed).reset_index(drop=True)
    found[BOX] += rng.normal(0, 2, (len(found), 4)).clip(-6, 6)
    found[["x", "z", "yaw"]] += rng.normal(0, [0.4, 1, 0.1], (len(found), 3))
    predictions = found.assign(
        cls_name=found["cls_name"].where(rng.random(len(found)) < 0.9, classes[0]),
        confidence=rng.uniform(0, 1, len(found)).round(2),
        edge_yaw=found["yaw"] + rng.normal(0, 0.1, len(found)),
        edge_length=found["length"] + rng.normal(0, 0.3, len(found)),
        edge_confident=rng.random(len(found)) < 0.7,
    )
    return frames, labels, predictions


def perfeval(*words, status=0):
    """Runs the command in this process, and returns the summary.json in its `out`."""
    assert main([str(word) for word in words]) == status
    out = next((str(word)[4:] for word in words if str(word).startswith("out=")), None)
    return (
        json.loads(Path(out, "summary.json").read_text())
        if out and Path(out, "summary.json").exists()
        else None
    )


def environment(**more):
    """As a user's shell has it: Ultralytics behaves differently when it sees pytest."""
    kept = {
        key: value for key, value in os.environ.items() if not key.startswith(("PYTEST", "YOLO_"))
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{kept['PATH']}"
    return kept | {"PYTHONPATH": str(CHECKOUT), "PATH": path} | more


def in_new_process(*words, status=0, cwd=None, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        env=environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stderr[-3000:]
    return done


def store(uri=None):
    from perfeval.runs.connection import connect

    return connect(uri)


class CountingDetector:
    """Finds one car in the middle of each crop, and writes a line for each crop that it sees."""

    class_names = ["car"]

    def __init__(self, log, fingerprint="1", fails_after=None):
        self.log, self.fingerprint, self.fails_after = (
            Path(log),
            f"{log} {fingerprint}",
            fails_after,
        )

    def calls(self):
        return self.log.read_text().splitlines() if self.log.exists() else []

    def detect(self, crops):
        if self.fails_after is not None and len(self.calls()) >= self.fails_after:
            raise KeyboardInterrupt
        with self.log.open("a") as log:
            log.writelines(f"{crop.frame_name} {crop.roi}\n" for crop in crops)
        return [
            Detections([[100, 100, 300, 200]], [0.3 + crop.image.mean() / 1000], [0])
            for crop in crops
        ]
