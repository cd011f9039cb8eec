"""What a detector is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from perfeval.core.geometry import Floats
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.lenses import Lens
from perfeval.io.images import Pixels


class Camera:
    """Between points in the camera's frame and a crop's pixels, through its lens if it has one."""

    def __init__(self, camera: Cameras) -> None:
        self._camera = camera

    def project(self, points_m: ArrayLike) -> Floats:
        """(..., 3) points to (..., 2) pixels. NaN behind a pinhole, and past a lens's view."""
        points = np.asarray(points_m, float)[None]
        pixels = self._camera.project(points)
        return np.asarray(np.where(self._camera.faces(points)[..., None], pixels, np.nan)[0])

    def unproject(self, pixels: ArrayLike, depth_m: ArrayLike | None = None) -> Floats:
        """(..., 2) pixels to (..., 3) points whose z is `depth_m`, or else to rays of length 1.

        NaN where there is no such point. Beyond 90 degrees a fisheye's z is negative: scale rays.
        """
        spots = np.asarray(pixels, float)[None]
        if depth_m is None:
            return np.asarray(self._camera.rays(spots)[0])
        depths_m = np.broadcast_to(np.asarray(depth_m, float), spots.shape[:-1])
        return np.asarray(self._camera.unproject(spots, depths_m)[0])


@dataclass(frozen=True)
class Crop:
    """One ROI of one frame."""

    image: Pixels  # (H, W, 3), RGB, read-only
    intrinsics: Floats | None  # the crop's own 3 x 3 camera matrix; None without calibration
    frame_name: str
    roi: str
    window: tuple[int, int, int, int]  # x1, y1, x2, y2 in the full image
    lens: Lens | None = None  # what `intrinsics` leaves out; None for a pinhole without distortion

    @cached_property
    def camera(self) -> Camera | None:
        """None without calibration."""
        if self.intrinsics is None:
            return None
        camera = Cameras.of_matrix(
            np.asarray(self.intrinsics, float), np.array(self.image.shape[1::-1])
        )
        lenses = np.array([astuple(self.lens)], float) if self.lens else None
        return Camera(replace(camera, lenses=lenses))


@dataclass(frozen=True)
class Detections:
    """The N objects found in one crop."""

    boxes: ArrayLike  # (N, 4): x1, y1, x2, y2 in the crop's pixels
    confidence: ArrayLike
    class_ids: ArrayLike  # positions in the detector's `class_names`
    boxes_3d: ArrayLike | None = None  # (N, 7): x, y, z, length, width, height, yaw
    edge_yaw: ArrayLike | None = None
    edge_length: ArrayLike | None = None
    edge_confident: ArrayLike | None = None
    # How many more there were, if the detector has dropped some itself.
    not_finite: int = 0
    over_cap: int = 0


class Detector(Protocol):
    """Predictions are cached if it also has a `fingerprint`: a text that changes when they do.

    With `assumes_pinhole = True` it gets undistorted crops. One that gives 3D boxes through a lens
    without `crop.camera` is refused, unless it has `assumes_pinhole = False`.
    """

    @property
    def class_names(self) -> Sequence[str]: ...

    def detect(self, crops: Sequence[Crop]) -> Sequence[Detections]:
        """One result per crop. The crops of one call have the same size."""
        ...
