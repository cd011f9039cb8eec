"""Drives laid out on a map: x east, y north, and headings from east towards north."""

import numpy as np
from scipy.spatial.transform import Rotation

from perfeval.core.tables import POSE_ROTATION
from tests.support import car, score

CAMERA_AHEAD_M = 2.0  # of the car's position
WORDS = "taxonomy=nuscenes10", "roi=whole", "official=false", "visuals.enabled=false"


class Drive:
    """Boxes are 4 m long and 2 m wide, and are placed in the frame that was added last."""

    def __init__(self):
        self.frames, self.labels, self.found = [], [], []

    def frame(self, scene, time_s, x=0.0, y=0.0, heading=0.0, camera="front", turn=0.0, **more):
        self.look = heading + turn
        self.at = np.array([x, y]) + CAMERA_AHEAD_M * np.array([np.cos(heading), np.sin(heading)])
        cos, sin = np.cos(self.look), np.sin(self.look)
        axes = Rotation.from_matrix([[sin, 0, cos], [-cos, 0, sin], [0, -1, 0]])
        self.frames.append(
            {
                "frame_name": f"{scene}_{len(self.frames):04d}",
                **{"scene": scene, "camera": camera, "time_s": time_s},
                **{"ego_x": x, "ego_y": y, "ego_z": 0.0},
                **{"pose_x": self.at[0], "pose_y": self.at[1], "pose_z": 1.5},
                **dict(zip(POSE_ROTATION, axes.as_quat(scalar_first=True), strict=True)),
                **more,
            }
        )
        self.boxes = 0

    def box(self, x, y, heading=0.0, **more):
        (east, north), cos, sin = np.array([x, y]) - self.at, np.cos(self.look), np.sin(self.look)
        self.boxes += 1
        return car(
            frame=self.frames[-1]["frame_name"],
            box=(100 * self.boxes, 400, 100 * self.boxes + 80, 500),
            x=sin * east - cos * north,
            z=cos * east + sin * north,
            yaw=self.look - heading - np.pi / 2,
            **more,
        )

    def label(self, track, x, y, heading=0.0, found=True, **more):
        box = self.box(x, y, heading, **more)
        self.labels.append(box | {"track_id": track})
        if found:
            self.found.append(box)

    def phantom(self, x, y, **more):
        self.found.append(self.box(x, y, **more))

    def without(self, *starts):
        """Its frames, without the columns that start so."""
        return [
            {name: value for name, value in frame.items() if not name.startswith(starts)}
            for frame in self.frames
        ]

    def scored(self, *words, frames=None):
        return score(self.labels, self.found, *WORDS, *words, frames=frames or self.frames)
