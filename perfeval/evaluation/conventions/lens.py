"""3D boxes that show in their own 2D boxes only through another lens than the frames give."""

from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.lenses import Lens
from perfeval.core.geometry.windows import diagonal_px, to_center_size
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.sample import MIN_PAIRS, Sample
from perfeval.evaluation.conventions.suspicion import Suspicion

# A miss is that of a box's middle, in diagonals of its 2D box. Near the axis every lens fits.
MIN_MISS, MAX_MISS = 0.1, 1.5
MIN_GAIN = 3  # times less
MIN_EXPLAINED_SHARE = 0.7
COLUMNS = ["camera_model", "k1", "k2", "k3", "k4"]
TEXTS = {
    "lens_missing": (
        "The 2D boxes of the labels are bent as by a fisheye or a wide lens, but the frames give a"
        " plain pinhole.",
        "Give the frames camera_model and OpenCV's coefficients.",
    ),
    "already_undistorted": (
        "The frames give a lens, but the 2D boxes of the labels are those of undistorted images.",
        "Remove the lens's columns, and give fx, fy, cx, cy of the undistorted images.",
    ),
    "lens_is_fisheye": (
        "The frames' coefficients are applied to a pinhole, but fit the labels as a fisheye's.",
        "Set camera_model to fisheye.",
    ),
}


def other_lens(sample: Sample) -> Suspicion | None:
    for cause, given, cameras in _other_cameras(sample.cameras):
        if evidence := _evidence(sample.labels[given[sample.labels.frame]], sample, cameras):
            problem, cure = TEXTS[cause]
            return Suspicion(cause, "frames", COLUMNS, problem, evidence, cure, None)
    bent = sample.detections[sample.cameras.has_lens[sample.detections.frame]]
    if evidence := _evidence(bent, sample, replace(sample.cameras, lenses=None)):
        return Suspicion(
            "lens_ignored",
            "predictions",
            ["x", "y", "z"],
            "The 3D boxes of the predictions fit their own 2D boxes only without the frames' lens.",
            evidence,
            "Run the model on undistorted images, and bend its 2D boxes back or leave them out.",
            None,
        )
    return None


def _other_cameras(cameras: Cameras) -> Iterator[tuple[str, Mask, Cameras]]:
    """Each with the frames whose boxes can tell."""
    fisheyes = np.tile(np.array(astuple(Lens(True)), float), (len(cameras.intrinsics), 1))
    yield "lens_missing", ~cameras.has_lens, replace(cameras, lenses=fisheyes)
    if cameras.lenses is not None:
        yield "already_undistorted", cameras.has_lens, replace(cameras, lenses=None)
        is_pinhole = cameras.has_lens & (cameras.lenses[:, 0] == 0)
        fisheyes = np.column_stack([fisheyes[:, 0], cameras.lenses[:, 1:]])
        yield "lens_is_fisheye", is_pinhole, replace(cameras, lenses=fisheyes)


def _evidence(boxes: Boxes, sample: Sample, other: Cameras) -> str | None:
    boxes = boxes[boxes.projectable(sample.cameras)]
    if len(boxes) < MIN_PAIRS:
        return None
    misses = _misses(boxes, sample.cameras)
    if (missing := misses > MIN_MISS).sum() < MIN_PAIRS:
        return None
    share = np.mean(_misses(boxes[missing], other) * MIN_GAIN < misses[missing])
    if share < MIN_EXPLAINED_SHARE:
        return None
    return (
        f"In a sample of {len(boxes):,}, {missing.sum():,} 3D boxes miss their own 2D box, and"
        f" {share:.0%} of those come {MIN_GAIN} times as close or closer that way."
    )


def _misses(boxes: Boxes, cameras: Cameras) -> Floats:
    miss_px = np.hypot(*to_center_size(boxes.projected(cameras) - boxes.pixels)[:, :2].T)
    return np.fmin(miss_px / np.maximum(diagonal_px(boxes.pixels), 1), MAX_MISS)
