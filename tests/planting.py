"""Wrong conventions and merely bad models, to plant in any labels or predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from perfeval.api import configured
from perfeval.core.geometry.cameras import Cameras, clipped_boxes
from perfeval.core.mapping import map_detections, map_labels
from perfeval.core.tables import DETECTIONS, POSE_POSITION, POSE_ROTATION, boxes_3d, conform
from perfeval.evaluation.conventions.check import check_conventions
from perfeval.pipeline.inputs import prepare
from tests.support import BOX, CAMERA

SIZES_M = {"car": (4.4, 1.8, 1.5), "bus": (10.0, 2.5, 3.2), "pedestrian": (0.7, 0.6, 1.7)}
XYZ = ["x", "y", "z"]


def projected(rows):
    solid, camera = boxes_3d(rows), np.array(list(CAMERA.values()), float)
    cameras = Cameras.at_origin(camera[2:], camera[:2])[[0] * len(rows)]
    pixels = clipped_boxes(solid.center_m, solid.size_m, solid.axes, cameras, 0.1)
    return rows.assign(**dict(zip(BOX, pixels.T, strict=True))).dropna(subset=BOX)


def drive(scenes=8, frames_per_scene=6, objects=5):
    """Labels, a good model's predictions, and frames at 2 Hz with poses."""
    rng, frames, labels = np.random.default_rng(0), [], []
    for scene in range(scenes):
        turn = Rotation.from_euler("xz", [-90, rng.uniform(0, 360)], degrees=True)
        pose = dict(zip(POSE_ROTATION, turn.as_quat(scalar_first=True), strict=True))
        for step in range(frames_per_scene):
            position = np.array([300.0 + 90 * scene, 700.0, 1.6]) + turn.apply([0, 0, 1.0 * step])
            frames.append(
                {"frame_name": f"{scene}{step}", "scene": f"s{scene}", "time_s": step / 2}
                | pose
                | dict(zip(POSE_POSITION, position, strict=True))
            )
        for number in range(objects):
            name = rng.choice(list(SIZES_M), p=[0.7, 0.1, 0.2])
            (length, width, height), z = SIZES_M[name], rng.uniform(20, 45)
            x, yaw, speed = (number - 2) * z / 4, rng.uniform(-np.pi, np.pi), rng.uniform(-1, 1)
            labels += [
                {"frame_name": f"{scene}{step}", "cls_name": name, "track_id": f"{scene}-{number}"}
                | {"x": x + 0.4 * speed * step, "y": 1.6 - height / 2, "z": z - step, "yaw": yaw}
                | {"length": length, "width": width, "height": height}
                for step in range(frames_per_scene)
            ]
    labels = projected(pd.DataFrame(labels))
    found = labels.drop(columns="track_id").sample(frac=0.92, random_state=0)
    noisy = [*BOX, *XYZ, "length", "yaw"]
    found[noisy] += rng.normal(0, [1, 1, 1, 1, 0.05, 0.03, 0.2, 0.05, 0.04], (len(found), 9))
    found["confidence"] = rng.uniform(0.4, 1, len(found))
    false = found.sample(frac=0.4, random_state=1)
    false = projected(false.assign(x=rng.uniform(-9, 9, len(false)), z=false.z + 15))
    false["confidence"] = rng.uniform(0.001, 0.24, len(false))
    return labels, pd.concat([found, false], ignore_index=True), pd.DataFrame(frames)


def inputs_of(*words):
    return prepare(configured(*words, "roi=whole", "bootstrap.resamples=0"))


def planted(inputs, labels=None, predictions=None, frames=None, conf=None):
    """The inputs as if their tables had been changed by these functions."""
    dataset, config = inputs.dataset, inputs.config
    config = config if conf is None else replace(config, conf=conf)
    dataset = replace(
        dataset,
        frames=dataset.frames.pipe(frames or pd.DataFrame.copy),
        objects=dataset.objects.pipe(labels or pd.DataFrame.copy),
    )
    rows = inputs.predictions.rows.pipe(predictions or pd.DataFrame.copy)
    rows = conform(rows, DETECTIONS).reset_index(drop=True)
    return replace(
        inputs,
        config=config,
        dataset=dataset,
        predictions=replace(inputs.predictions, rows=rows, world=None),
        labels=map_labels(dataset, inputs.taxonomy, config),
        detections=map_detections(rows, dataset.frames, inputs.taxonomy),
    )


def causes(inputs):
    return [finding.cause for finding in check_conventions(inputs, lambda _: {}).findings]


def lowered(rows):
    return rows.assign(y=rows.y + rows.height / 2)


def turned(formula):
    return lambda rows: rows.assign(yaw=formula(rows.yaw))


def z_up(rows, ahead_m=0.0, above_m=0.0):
    """x forward, y left and z up, with the camera so far ahead of the origin and above it."""
    return rows.assign(x=rows.z + ahead_m, y=-rows.x, z=above_m - rows.y, yaw=-rows.yaw - np.pi / 2)


FAULTS_3D = {
    "bottom": ("boxes_too_low", lowered),
    "top": ("boxes_too_high", lambda rows: rows.assign(y=rows.y - rows.height / 2)),
    "-yaw": ("yaw_sign", turned(lambda yaw: -yaw)),
    "yaw + pi/2": ("yaw_zero", turned(lambda yaw: yaw + np.pi / 2)),
    "yaw + pi": ("yaw_zero", turned(lambda yaw: yaw + np.pi)),
    "-yaw - pi/2": ("yaw_sign_and_zero", turned(lambda yaw: -yaw - np.pi / 2)),
    "degrees": ("yaw_in_degrees", turned(np.degrees)),
    "alpha": ("yaw_is_alpha", lambda rows: rows.assign(yaw=rows.yaw - np.arctan2(rows.x, rows.z))),
    "swapped": ("length_width_swapped", lambda t: t.assign(length=t.width, width=t.length)),
    "lidar": ("lidar_frame", z_up),
    "lidar, but for yaw": ("lidar_frame", lambda rows: z_up(rows).assign(yaw=rows.yaw)),
    "car": ("car_frame", lambda rows: z_up(rows, 1.7, 1.55)),
    "y up": ("other_axes", lambda rows: rows.assign(y=-rows.y, z=-rows.z)),
}


def in_world(frames):
    def moved(rows):
        poses = frames.set_index("frame_name").loc[rows.frame_name]
        turns = Rotation.from_quat(poses[POSE_ROTATION].to_numpy().copy(), scalar_first=True)
        center_m = turns.apply(rows[XYZ].to_numpy().copy()) + poses[POSE_POSITION].to_numpy()
        heading = turns.apply(np.column_stack([np.cos(rows.yaw), 0 * rows.yaw, -np.sin(rows.yaw)]))
        columns = dict(zip(XYZ, center_m.T, strict=True))
        return rows.assign(**columns, yaw=np.arctan2(heading[:, 1], heading[:, 0]))

    return moved


def scaled(x, y, top_px=0.0):
    return lambda t: t.assign(x1=t.x1 * x, x2=t.x2 * x, y1=t.y1 * y + top_px, y2=t.y2 * y + top_px)


RESIZES = {
    "half": lambda size: scaled(0.5, 0.5),
    "stretched": lambda size: scaled(640 / size[0], 320 / size[1]),
    "letterbox": lambda size: scaled(*[640 / size[0]] * 2, 320 - 320 * size[1] / size[0]),
}


def renamed(names):
    return lambda rows: rows.assign(cls_name=rows.cls_name.replace(names))


def frames_shifted(frames, step):
    names = dict(zip(frames.frame_name, frames.frame_name.shift(-step), strict=True))
    return lambda t: t.assign(frame_name=t.frame_name.map(names)).dropna(subset="frame_name")


def _noisy(rng):
    def change(rows):
        rows, size_px = rows.copy(), (rows[["x2", "y2"]].to_numpy() - rows[["x1", "y1"]].to_numpy())
        rows[BOX] += np.tile(rng.normal(0, 0.2, size_px.shape) * size_px, 2)
        rows[[*XYZ, "yaw"]] += rng.normal(0, [1.5, 0.5, 4, 0.7], (len(rows), 4))
        rows[["length", "width", "height"]] *= rng.lognormal(0, 0.3, (len(rows), 3))
        return rows

    return change


def _random(rng):
    def change(rows):
        corner = rng.uniform([0, 100], [1000, 250], (len(rows), 2))
        pixels = np.hstack([corner, corner + rng.uniform(15, 120, corner.shape)])
        return rows.assign(
            **dict(zip(BOX, pixels.T, strict=True)),
            **{name: rng.permutation(rows[name]) for name in ("cls_name", *XYZ, "yaw")},
        )

    return change


BAD_MODELS = {
    "heavy noise": _noisy,
    "many false": lambda rng: lambda t: pd.concat([t, *(_random(rng)(t) for _ in range(4))]),
    "depth bias": lambda rng: lambda t: t.assign(z=t.z * rng.uniform(1.1, 1.3)),
    "too far along the ray": lambda rng: lambda t: t.assign(x=t.x * 1.3, y=t.y * 1.3, z=t.z * 1.3),
    "a third flipped": lambda rng: turned(lambda yaw: yaw + np.pi * (rng.random(len(yaw)) < 1 / 3)),
    "half flipped": lambda rng: turned(lambda yaw: yaw + np.pi * (rng.random(len(yaw)) < 1 / 2)),
    "one yaw for all": lambda rng: turned(lambda yaw: rng.normal(0, 0.02, len(yaw))),
    "random classes": lambda rng: lambda t: t.assign(cls_name=rng.permutation(t.cls_name)),
    "random boxes": _random,
    "untrained": lambda rng: lambda t: _random(rng)(t).assign(confidence=rng.random(len(t)) / 99),
}
