"""The image that a pinhole in a camera's place would take, for models that know no lens."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.curves import LensCamera
from perfeval.core.geometry.lenses import Lens
from perfeval.inference.interface import Crop
from perfeval.inference.letterbox import PADDING_GREY
from perfeval.io.images import Pixels

MAX_GROWTH = 2.0  # of a side. Beyond it the middle shrinks too much in a model's input.
POINTS_PER_SIDE = 33
MIN_RAY_Z = 1e-3


@dataclass(frozen=True, eq=False)
class Undistortion:
    """The pinhole has the camera's focal length, and an image that holds all of the camera's."""

    source: LensCamera
    pinhole: Cameras

    def image(self, image: Pixels) -> Pixels:
        grey = (PADDING_GREY,) * 3
        return np.asarray(cv2.remap(image, *_maps(self), cv2.INTER_LINEAR, borderValue=grey))

    def boxes(self, boxes: Floats) -> Floats:
        """Into the pinhole's image."""
        return _boxes_through(self._straightened(_side_middles(boxes)))

    def boxes_back(self, boxes: Floats) -> Floats:
        middles_px = _side_middles(boxes)
        points_m = self.pinhole.unproject(middles_px, np.ones(middles_px.shape[:2]))
        return _boxes_through(self.source.pixels(points_m)[0])

    def bounds(self) -> Floats:
        """(4,) the window in the pinhole's pixels that holds all of the camera's image."""
        shares = np.linspace(0, 1, POINTS_PER_SIDE)
        grid = np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2)
        border = grid[np.isin(grid, [0, 1]).any(axis=1)]
        pixels = self._straightened(border * self.source.image_px)
        return np.append(pixels.min(axis=0), pixels.max(axis=0))

    def _straightened(self, pixels: Floats) -> Floats:
        rays = self.source.rays(pixels)[0]
        rays[..., 2] = rays[..., 2].clip(MIN_RAY_Z)
        return self.pinhole.project(rays)


def undistortion_of(camera: LensCamera, what: str) -> Undistortion:
    """`what` names the image, for the refusal of one that is too wide."""
    found = _undistortion(camera.lens, tuple(camera.intrinsics), tuple(camera.image_px))
    if (found.pinhole.image_px > MAX_GROWTH * camera.image_px).any():
        raise InputError(
            f"The model assumes a pinhole, and {what} is too wide to be undistorted. Give a"
            " narrower ROI, as in roi.roi0.scale=0.5, or use a 2D model or one that knows the lens."
        )
    return found


def undistortion_of_crop(crop: Crop) -> Undistortion | None:
    if crop.lens is None or crop.intrinsics is None:
        return None
    pinhole = Cameras.of_matrix(crop.intrinsics, np.array(crop.image.shape[1::-1], float))
    camera = LensCamera(crop.lens, pinhole.intrinsics[0], pinhole.image_px[0])
    return undistortion_of(camera, f"the ROI {crop.roi} of the frame {crop.frame_name}")


def undistorted(crop: Crop) -> Crop:
    """The crop itself, if it has no lens."""
    if (undistortion := undistortion_of_crop(crop)) is None:
        return crop
    matrix = undistortion.pinhole.matrices[0]
    return replace(crop, image=undistortion.image(crop.image), intrinsics=matrix, lens=None)


@lru_cache(maxsize=1024)
def _undistortion(
    lens: Lens, intrinsics: tuple[float, ...], image_px: tuple[float, ...]
) -> Undistortion:
    source = LensCamera(lens, np.array(intrinsics), np.array(image_px))
    pinhole = Cameras.at_origin(source.intrinsics, source.image_px)
    window = Undistortion(source, pinhole).bounds()
    return Undistortion(source, pinhole.cropped(np.rint(window)[None]))


@lru_cache(maxsize=16)
def _maps(undistortion: Undistortion) -> tuple[np.ndarray, np.ndarray]:
    """For each of the pinhole's pixels, the x and the y to take it from."""
    source, pinhole = undistortion.source, undistortion.pinhole
    matrix = Cameras.at_origin(source.intrinsics, source.image_px).matrices[0]
    width, height = pinhole.image_px[0].astype(int).tolist()
    make = (cv2.fisheye if source.lens.is_fisheye else cv2).initUndistortRectifyMap
    terms = source.lens.opencv_terms
    from_x, from_y = make(
        matrix, terms, np.eye(3), pinhole.matrices[0], (width, height), cv2.CV_32F
    )
    # Past the field of view, OpenCV would show the image again, folded.
    fx, fy, cx, cy = pinhole.intrinsics[0]
    slopes = np.hypot((np.arange(width) - cx) / fx, (np.arange(height)[:, None] - cy) / fy)
    from_x[np.arctan(slopes) > source.lens.reach_rad] = -2
    return from_x, from_y


def _side_middles(boxes: Floats) -> Floats:
    """(N, 4, 2): left, top, right, bottom. A box around the moved corners would be too large."""
    x1, y1, x2, y2 = boxes.T
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return np.array([(x1, y), (x, y1), (x2, y), (x, y2)]).transpose(2, 0, 1)


def _boxes_through(side_middles: Floats) -> Floats:
    return side_middles[:, [0, 1, 2, 3], [0, 1, 0, 1]]
