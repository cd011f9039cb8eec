"""A car with three level cameras among moving objects, and the same boxes in each frame.

The ways from one frame into another are plain trigonometry, and share nothing with perfeval's.
"""

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from tests.support import CAMERA

# Ahead, to the left and up from the car's origin, and the heading. Their views overlap.
MOUNTS = {
    "front": (1.7, 0.1, 1.5, 0.0),
    "left": (1.5, 0.5, 1.6, 0.9),
    "back": (-0.4, 0.0, 1.7, 3.1),
}
SIZES_M = {"car": (4.4, 1.8, 1.5), "bus": (10.0, 2.5, 3.2), "pedestrian": (0.7, 0.6, 1.7)}
OPTICAL_AXES = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
XYZ, WXYZ = ["x", "y", "z"], ["qw", "qx", "qy", "qz"]


def pose(prefix, position_m, turn):
    values = [*position_m, *turn.as_quat(scalar_first=True)]
    return {f"{prefix}_{name}": value for name, value in zip(XYZ + WXYZ, values, strict=True)}


def drive(scenes=2, instants=4, objects=10):
    """Frames, and labels and predictions in the world with a row for each object and instant."""
    rng, frames, labels = np.random.default_rng(0), [], []
    for scene in range(scenes):
        start_m, heading = np.array([400.0 + 90 * scene, -700.0, 12.0]), 2.0 - 2.5 * scene
        ahead = np.array([np.cos(heading), np.sin(heading), 0])
        for step in range(instants):
            car_m, car_yaw = start_m + 2.0 * step * ahead, heading + 0.05 * step
            car = Rotation.from_euler("z", car_yaw)
            for camera, (*mount_m, mount_yaw) in MOUNTS.items():
                turn = Rotation.from_euler("z", car_yaw + mount_yaw) * OPTICAL_AXES
                frames.append(
                    {"frame_name": f"{camera}{scene}{step}", "camera": camera, **CAMERA}
                    | {"scene": f"s{scene}", "time_s": step / 2, "sample_token": f"t{scene}{step}"}
                    | pose("pose", car_m + car.apply(mount_m), turn)
                    | pose("ego", car_m, car)
                    | {"car_yaw": car_yaw, "camera_yaw": car_yaw + mount_yaw}
                )
        # One lies in the path, two in two cameras, and the last in none.
        bearings = [0.0, 0.45, 0.5, -0.4, 0.25, 1.0, 1.25, 2.9, 3.4, -1.6][:objects]
        for number, bearing in enumerate(bearings):
            name, range_m = list(SIZES_M)[number % 3], 18.0 + 4 * number
            (length, width, height), yaw = SIZES_M[name], rng.uniform(-np.pi, np.pi)
            place_m = start_m + range_m * np.array(
                [np.cos(heading + bearing), np.sin(heading + bearing), 0]
            )
            velocity = rng.uniform(0, 0.8) * np.array([np.cos(yaw), np.sin(yaw), 0])
            labels += [
                {"sample_token": f"t{scene}{step}", "cls_name": name, "track_id": f"{number}"}
                | dict(zip(XYZ, place_m + velocity * step / 2 + [0, 0, height / 2], strict=True))
                | {"length": length, "width": width, "height": height, "yaw": yaw}
                | {"vx": velocity[0], "vy": velocity[1]}
                for step in range(instants)
            ]
    labels = pd.DataFrame(labels)
    found = labels.sample(frac=0.9, random_state=0).reset_index(drop=True)
    noisy = [*XYZ, "height", "yaw", "vx", "vy"]
    found[noisy] += rng.normal(0, [0.15, 0.15, 0.03, 0.03, 0.05, 0.3, 0.3], (len(found), 7))
    found.loc[::9, "x"] += 3.0
    return pd.DataFrame(frames), labels, found.assign(confidence=rng.uniform(0.15, 1, len(found)))


def _turned_back(x, y, yaw):
    return x * np.cos(yaw) + y * np.sin(yaw), y * np.cos(yaw) - x * np.sin(yaw)


def written(boxes, frames, frame="world", origin="center", by="frame_name"):
    """The world's boxes in that frame, under each camera's `frame_name` or once for all."""
    frames = frames.drop(columns=["width", "height"])
    views = boxes.merge(frames if by == "frame_name" else frames.drop_duplicates(by))
    rows = views[[by, *boxes.columns.drop("sample_token")]].copy()
    if origin == "bottom":
        rows["z"] -= rows["height"] / 2
    if frame == "world":
        return rows
    prefix, yaw = ("ego", views.car_yaw) if frame == "ego" else ("pose", views.camera_yaw)
    x, y, z = (rows[name] - views[f"{prefix}_{name}"] for name in XYZ)
    (ahead, left), (forward, leftward) = (
        _turned_back(x, y, yaw),
        _turned_back(rows.vx, rows.vy, yaw),
    )
    if frame == "ego":
        return rows.assign(x=ahead, y=left, z=z, yaw=rows.yaw - yaw, vx=forward, vy=leftward)
    rotation_y = yaw - rows.yaw - np.pi / 2
    return rows.assign(x=-left, y=-z, z=ahead, yaw=rotation_y, vx=-leftward, vy=0.0, vz=forward)


def keys(side, frame, origin="center"):
    prefix = "data." if side == "labels" else "prediction_"
    return f"{prefix}box_frame={frame}", f"{prefix}box_origin={origin}"
