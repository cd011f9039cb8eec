"""The four upright faces of a box (front, rear, left, right), and which the camera sees."""

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import Boxes3D

FACE_NORMALS = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)], float)
IS_SIDE_FACE = np.array([False, False, True, True])


def face_centers_m(boxes: Boxes3D) -> Floats:
    """(N, 4, 3)."""
    offsets_m = FACE_NORMALS * boxes.size_m[:, None] / 2
    return boxes.center_m[:, None] + offsets_m @ boxes.axes.transpose(0, 2, 1)


def face_angles_deg(boxes: Boxes3D) -> Floats:
    """(N, 4) angles, in the (x, z) plane, between each outward normal and the way to the camera."""
    normal = FACE_NORMALS @ boxes.axes.transpose(0, 2, 1)
    to_camera = -face_centers_m(boxes)
    along = normal[..., 0] * to_camera[..., 0] + normal[..., 2] * to_camera[..., 2]
    across = normal[..., 0] * to_camera[..., 2] - normal[..., 2] * to_camera[..., 0]
    return np.degrees(np.arctan2(np.abs(across), along))


def visible_faces(boxes: Boxes3D, max_angle_deg: float) -> Mask:
    """(N, 4)."""
    return face_angles_deg(boxes) < max_angle_deg
