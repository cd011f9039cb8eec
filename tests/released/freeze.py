"""Stores what a user of the installed release would have: python freeze.py FOLDER

Run it in an empty folder with a neutral path, since outputs name their folder. Plots, pictures and
pages are kept by name only. The archives are written once, with their release, and never again.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd

BOX = ["x1", "y1", "x2", "y2"]
SOLID = ["x", "y", "z", "length", "width", "height", "yaw"]
TABLE = "data=table root=drives taxonomy=nuscenes10 ignore.max_difficulty=2 bootstrap.resamples=40"
FEW = "visuals.worst=1 visuals.overall=1 visuals.per_class=0 visuals.frames=1 visuals.error_bins=1"
NONE = "visuals.enabled=false bootstrap.resamples=40"
SCENES = "data=demo data.demo.train_scenes=1 data.demo.val_scenes=2 data.demo.frames_per_scene=2"
AROUND = "data.cameras=[CAM_FRONT,CAM_FRONT_LEFT,CAM_FRONT_RIGHT]"
SUBMISSION = "data=nuscenes root=around data.version=v1.0-demo predictions=submission.json"
CONVERTED = f"data=yolo root=converted imgsz=320 device=cpu roi=whole {NONE}"
COMMANDS = {
    "with_3d": f"analyze {TABLE} {FEW} predictions=a.csv fused=true portrait=true",
    "with_3d_b": f"analyze {TABLE} {NONE} predictions=b.csv fused=true conf=0.4",
    "without_3d": f"baseline {TABLE} {FEW} predictions=flat.csv fused=true",
    "submission": f"analyze {SUBMISSION} {AROUND} taxonomy=nuscenes10 {NONE}",
    "compared": "compare a=with_3d b=with_3d_b gate=gate.yaml pictures=1 bootstrap.resamples=40",
    "compared_with_2d": "compare a=without_3d b=with_3d pictures=1 bootstrap.resamples=40",
    "tracked": f"track {TABLE} predictions=a.csv switch_pictures=1 clip_frames=2",
    "tracked_b": f"track {TABLE} {NONE} predictions=b.csv tracker=bytetrack",
    "compared_tracks": "compare a=tracked b=tracked_b bootstrap.resamples=40",
    "swept": f"analyze -m {TABLE} {NONE} predictions=a.csv roi=whole conf=0.2,0.6",
    "portrait": "portrait data=table root=drives",
    "converted": f"convert {SCENES}",
    "mono3d": f"train {CONVERTED} model=mono3d init=demo:mono3d epochs=1 mono3d.lr=0.00001",
    "yolo": f"train {CONVERTED} model=tiny.yaml epochs=1 ultralytics.plots=false conf=0.00001",
    "latency": f"latency {CONVERTED} ckpt=mono3d/weights/best.pt engines=[pytorch_fp32] runs=2",
    "demo": "demo scenes=1 frames_per_scene=2 device=cpu",
}
GATE = """rules:
  - {metric: roi0/map50_2d, max_drop: 0.5}
  - {metric: roi0/recall_2d_at_conf, where: {class: car, condition: night, max_range_m: 40}, min: 0}
  - {metric: roi1/ap50, where: {tag: tunnel}, max_drop: 0.9, only_if_clear: true}
  - {metric: fused/yaw_p90_deg, where: {location: north}, max: 90}
"""
TINY_NETWORK = """nc: 80
reg_max: 4
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
head:
  - [[2, 3], 1, Detect, [nc]]
"""


def write_drives():
    """Ten scenes of three frames, in which five objects drift through the image."""
    rng = np.random.default_rng(0)
    scene, step = np.divmod(np.arange(30), 3)
    frames = pd.DataFrame({"frame_name": [f"f{n:02d}" for n in range(30)]}).assign(
        scene=[f"s{n}" for n in scene],
        time_s=step / 2,
        camera="front",
        location=np.where(scene < 6, "north", "south"),
        tags=np.array(["night", "tunnel", "rain;tunnel"])[scene % 3],
        **{"width": 1600, "height": 900, "fx": 1000, "fy": 1000, "cx": 800, "cy": 450},
    )
    objects = pd.DataFrame({"scene": np.repeat(frames["scene"].unique(), 5)}).assign(
        track_id=np.arange(50),
        cls_name=rng.choice(["car", "car", "bus", "pedestrian", "traffic_cone"], 50),
        bearing=rng.uniform(-0.7, 0.7, 50),
        z=rng.uniform(9, 70, 50),
        yaw=rng.uniform(-3, 3, 50),
        difficulty=rng.choice([0, 0, 0, 1, 2, 3], 50),
    )
    labels = objects.merge(frames[["frame_name", "scene", "time_s"]]).eval("z = z - 2 * time_s")
    labels = labels.eval(
        """x = bearing * z
        x1 = 800 + 1000 * (x - 1.5) / z
        x2 = 800 + 1000 * (x + 1.5) / z
        y2 = 450 + 1500 / z"""
    ).assign(y=0.75, y1=450.0, length=4.0, width=2.0, height=1.5)
    labels = labels[["frame_name", "cls_name", *BOX, *SOLID, "difficulty", "track_id"]]
    region = {"frame_name": "f00", "cls_name": "any", "x1": 0, "y1": 0, "x2": 700, "y2": 900}
    Path("drives").mkdir()
    frames.to_csv("drives/frames.csv", index=False)
    with_region = pd.concat([labels, pd.DataFrame([region | {"ignored_region": True}])])
    with_region.round(3).to_csv("drives/labels.csv", index=False)
    for name in "ab":
        found = labels.sample(260, replace=True, random_state=rng).drop(columns="difficulty")
        found[BOX] += rng.normal(0, 3, (260, 4)).clip(-7, 7)
        found[["x1", "x2"]] += rng.choice([0, 0, 0, 0, 30, -60], (260, 1))
        found[["x", "z", "yaw", "length"]] += rng.normal(0, [0.4, 1.2, 0.1, 0.3], (260, 4))
        found = found.assign(
            cls_name=found["cls_name"].where(rng.random(260) < 0.9, "truck"),
            confidence=rng.random(260).round(2),
            edge_yaw=found["yaw"] + rng.normal(0, 0.1, 260),
            edge_length=rng.normal(4, 0.3, 260),
            edge_confident=rng.random(260) < 0.7,
            yaw=found["yaw"] + np.pi * (rng.random(260) < 0.1),
        )
        found.round(3).to_csv(f"{name}.csv", index=False)
    found[["frame_name", "cls_name", "confidence", *BOX]].round(3).to_csv("flat.csv", index=False)


def write_submission():
    """Generated nuScenes tables with three cameras, and their labels a little out of place."""
    perfeval(f"portrait {SCENES} {AROUND} out=scratch")
    shutil.copytree(next(Path("cache/demo").glob("val-*/v1.0-demo")), "around/v1.0-demo")
    instances, labels = (
        json.loads(Path(f"around/v1.0-demo/{table}.json").read_text())
        for table in ("instance", "sample_annotation")
    )
    names = {row["token"]: row["category_token"] for row in instances}
    rng, results = np.random.default_rng(0), {}
    for label in labels:
        results.setdefault(label["sample_token"], []).append(
            {
                "translation": (label["translation"] + rng.normal(0, [1, 1, 0.1])).tolist(),
                "size": label["size"],
                "rotation": label["rotation"],
                "velocity": rng.normal(0, 1, 2).tolist(),
                "detection_name": names[label["instance_token"]],
                "detection_score": rng.random(),
            }
        )
    Path("submission.json").write_text(json.dumps({"results": results}))


def perfeval(words):
    subprocess.run([sys.executable, "-m", "perfeval", *words.split()], check=True)


def tidy():
    Path("commands.json").write_text(json.dumps(COMMANDS, indent=1))
    for name in ("cache", "scratch", "mlruns"):
        shutil.rmtree(name)
    Path("mlflow.db").unlink()
    for path in Path().rglob("*"):
        drawn = path.suffix in (".png", ".jpg", ".webp", ".html")
        if path.name == "last.pt" or (drawn and path.parts[:2] != ("converted", "images")):
            path.write_bytes(b"")
        elif path.name == "run.json":
            path.write_text(path.read_text().replace(f'"{socket.gethostname()}"', '"host"'))


def pack(folder):
    files = sorted(path for path in Path().rglob("*") if path.is_file())
    weights = [path for path in files if path.name == "best.pt"]
    outputs = [path for path in files if path not in weights]
    for name, paths in (("weights", weights), ("outputs", outputs)):
        with tarfile.open(Path(folder, f"{name}.tar.xz"), "w:xz") as archive:
            for path in paths:
                archive.add(path)


if __name__ == "__main__":
    os.environ["PERFEVAL_CACHE"] = str(Path("cache").absolute())
    Path("gate.yaml").write_text(GATE)
    Path("tiny.yaml").write_text(TINY_NETWORK)
    write_drives()
    write_submission()
    for out, words in COMMANDS.items():
        perfeval(f"{words} out={out}")
    for link in Path("converted/images").glob("*/*"):
        content = link.read_bytes()
        link.unlink()
        link.write_bytes(content)
    tidy()
    pack(sys.argv[1])
