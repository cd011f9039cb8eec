"""Scenes through a lens, whose pixels come from OpenCV's own functions alone."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from perfeval.core.geometry.boxes import BOX_EDGES
from perfeval.core.tables import boxes_3d
from tests.support import BOX

ZERO = np.zeros(3)


@dataclass(frozen=True)
class Rig:
    columns: dict

    @property
    def matrix(self):
        fx, fy, cx, cy = (self.columns[name] for name in ("fx", "fy", "cx", "cy"))
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)

    @property
    def is_fisheye(self):
        return self.columns.get("camera_model") == "fisheye"

    @property
    def terms(self):
        names = "k1 k2 k3 k4" if self.is_fisheye else "k1 k2 p1 p2 k3 k4 k5 k6"
        return np.array([self.columns.get(name, 0) for name in names.split()], float)

    @property
    def without_lens(self):
        names = "width", "height", "fx", "fy", "cx", "cy"
        return Rig({name: self.columns[name] for name in names})

    def project(self, points_m):
        project = cv2.fisheye.projectPoints if self.is_fisheye else cv2.projectPoints
        flat = np.ascontiguousarray(points_m, float).reshape(-1, 1, 3)
        pixels = project(flat, ZERO, ZERO, self.matrix, self.terms)[0]
        return pixels.reshape(*np.shape(points_m)[:-1], 2)

    def outlines(self, rows, count=40):
        """(N, points, 2) along the edges of 3D boxes that are before the camera."""
        corners_m = boxes_3d(rows).corners_m
        ends_m = corners_m[:, BOX_EDGES[:, 0]], corners_m[:, BOX_EDGES[:, 1]]
        return self.project(np.linspace(*ends_m, count, axis=2).reshape(len(rows), -1, 3))

    def with_2d(self, rows):
        pixels = self.outlines(rows)
        boxes = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
        return rows.assign(**dict(zip(BOX, boxes.T, strict=True)))

    def frames(self, rows, **more):
        names = sorted(set(rows["frame_name"]))
        return pd.DataFrame({"frame_name": names, **self.columns, **more})

    def bent(self, image, pinhole_matrix):
        """What this lens makes of the scene in a pinhole's image."""
        x, y = np.meshgrid(*(np.arange(self.columns[side]) for side in ("width", "height")))
        pixels = np.stack([x, y], axis=-1).reshape(-1, 1, 2).astype(np.float32)
        straighten = cv2.fisheye.undistortPoints if self.is_fisheye else cv2.undistortPoints
        sources = straighten(pixels, self.matrix, self.terms, P=pinhole_matrix)
        return cv2.remap(image, sources.reshape(*x.shape, 2), None, cv2.INTER_LINEAR)


SIZE_PX = {"width": 1280, "height": 960}
FISHEYE = Rig(
    SIZE_PX
    | {"fx": 330.0, "fy": 335.0, "cx": 645.0, "cy": 470.0, "camera_model": "fisheye"}
    | {"k1": 0.05, "k2": -0.02, "k3": 0.004, "k4": -0.0004}
)
BARREL = Rig(
    SIZE_PX
    | {"fx": 700.0, "fy": 705.0, "cx": 630.0, "cy": 490.0}
    | {"k1": -0.28, "k2": 0.09, "k3": -0.01, "p1": 0.002, "p2": -0.001}
)
RATIONAL = Rig(BARREL.columns | {"k1": 0.4, "k4": 0.7, "k5": 0.12, "k6": 0.01})


def cars_at(bearing_deg, range_m, frame_name="f0", yaw=0.3, **more):
    bearing_rad = np.radians(np.atleast_1d(bearing_deg))
    solid = {"x": range_m * np.sin(bearing_rad), "y": 0.6, "z": range_m * np.cos(bearing_rad)}
    solid |= {"length": 4.0, "width": 1.8, "height": 1.5, "yaw": yaw}
    return pd.DataFrame({"frame_name": frame_name, "cls_name": "car", **solid, **more})


def street(widest_deg, frame_count=12):
    """Five cars a frame, apart from each other."""
    rng, count = np.random.default_rng(0), 5 * frame_count
    bearing_deg = np.tile(np.linspace(-1, 1, 5), frame_count) * widest_deg
    names = np.repeat([f"f{number:02d}" for number in range(frame_count)], 5)
    return cars_at(
        bearing_deg * rng.uniform(0.85, 1, count),
        rng.uniform(14, 22, count),
        names,
        rng.uniform(-3, 3, count),
    )
