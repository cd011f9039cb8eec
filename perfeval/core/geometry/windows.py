"""2D boxes and ROI windows, both (N, 4): x1, y1, x2, y2 in pixels of the full image."""

import numpy as np

from perfeval.core.geometry import Floats


def area_px(boxes: Floats) -> Floats:
    return np.multiply(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def diagonal_px(boxes: Floats) -> Floats:
    return np.hypot(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def from_center_size(xywh: Floats) -> Floats:
    return np.hstack([xywh[:, :2] - xywh[:, 2:] / 2, xywh[:, :2] + xywh[:, 2:] / 2])


def to_center_size(boxes: Floats) -> Floats:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def clip_to(boxes: Floats, windows: Floats) -> tuple[Floats, Floats]:
    """The boxes cut to their windows, and the share of each one's area that is left."""
    clipped = boxes.astype(np.result_type(boxes, windows), order="F")
    for column, axis in enumerate((0, 1, 0, 1)):
        side = clipped[:, column]
        side.clip(windows[..., axis], windows[..., axis + 2], out=side)
    whole_px = area_px(boxes)
    # A box without area is wholly inside or not at all.
    share = (clipped == boxes).all(axis=1).astype(float)
    return clipped, np.divide(area_px(clipped), whole_px, out=share, where=whole_px > 0)


def scaled_windows(image_size: Floats, principal_point: Floats, scale: float) -> Floats:
    """Windows of `scale` times the image, about the principal point or else the image's centre."""
    center = np.where(np.isfinite(principal_point), principal_point, image_size / 2)
    size = np.maximum(np.rint(image_size * scale), 1)
    return _inside_image(np.rint(center - size / 2), size, image_size)


def pixel_windows(image_size: Floats, window: list[int]) -> Floats:
    """The part of the window that is on each image."""
    return np.clip(np.array(window, float), 0, np.tile(image_size, 2))


def shifted_windows(image_size: Floats, window: list[int]) -> Floats:
    """The window, moved until it is on each image."""
    corner = np.array(window[:2], float)
    return _inside_image(corner, np.minimum(np.array(window[2:]) - corner, image_size), image_size)


def _inside_image(corner: Floats, size: Floats, image_size: Floats) -> Floats:
    corner = np.clip(corner, 0, image_size - size)
    return np.hstack([corner, corner + size])


def iou_matrix(first: Floats, second: Floats) -> Floats:
    """(N, M)."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    shared_px = np.prod((high - low).clip(0), axis=2)
    union_px = area_px(first)[:, None] + area_px(second) - shared_px
    return np.divide(shared_px, union_px, out=np.zeros_like(union_px), where=union_px > 0)
