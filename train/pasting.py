"""Objects of other frames, pasted along their own viewing rays, so that their 3D labels hold."""

import logging

import cv2
import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.windows import clip_to
from perfeval.core.tables import BOX_2D, boxes_3d, cameras_of, floats, frame_starts, ints
from perfeval.inference.shards import refuse_resized
from perfeval.io.images import Pixels, read_rgb

log = logging.getLogger(__name__)

# Of the box's height. It differs from side to side, or the seam would give the box away.
MARGIN_SHARES = 0.1, 0.35
MAX_COVERED_SHARE = 0.3
MAX_CANDIDATES = 500  # for one sample, so that its cost does not grow with the data set


class Paster:
    """`labels` include the ignored ones: they are never pasted, and never pasted over."""

    def __init__(self, frames: pd.DataFrame, labels: pd.DataFrame, min_inside_share: float) -> None:
        self.paths = frames["image_path"].tolist()
        self.cameras = cameras_of(frames)
        self.starts = frame_starts(labels, len(frames))
        self.frames = ints(labels, "sample_index")
        self.boxes = floats(labels, BOX_2D)
        cameras = self.cameras[self.frames]
        counted = ~labels["ignored"].to_numpy()
        fit = counted & boxes_3d(labels).known & cameras.calibrated & ~cameras.has_lens
        patches = _grown(self.boxes, MARGIN_SHARES[1])
        z_m = floats(labels, "z")
        for row in np.flatnonzero(fit):
            # A neighbour that came along would be an object without a label.
            others = np.setdiff1d(self.rows_of(self.frames[row]), row)
            inside = clip_to(self.boxes[others[counted[others]]], patches[row])[1]
            brings_one = ((inside > 0) & (inside >= min_inside_share)).any()
            # A hidden object's label would go to a piece of whatever hides it.
            in_front = self.boxes[others[~(z_m[others] > z_m[row])]]
            covered = clip_to(np.tile(self.boxes[row], (len(in_front), 1)), in_front)[1]
            fit[row] = not brings_one and not (covered > MAX_COVERED_SHARE).any()
        fit &= _within(self.boxes, np.column_stack([np.ones((len(fit), 2)), cameras.image_px - 2]))
        self.donors = np.flatnonzero(fit)
        if not fit.any():
            raise InputError(
                "mono3d.paste needs 3D labels that stand apart, uncut, before a camera without a"
                " lens, and the training frames have none. Remove the key."
            )
        log.info("%s of the %s labels can be pasted.", f"{fit.sum():,}", f"{counted.sum():,}")

    def rows_of(self, frame: int) -> Ints:
        return np.arange(self.starts[frame], self.starts[frame + 1])

    def paste(
        self, image: Pixels, frame: int, window: Floats, count: int, rng: np.random.Generator
    ) -> tuple[Pixels, Ints, Floats]:
        """The frame's image with up to `count` more objects in `window`, their rows and boxes."""
        rows, boxes = np.zeros(0, int), np.zeros((0, 4))
        if self.cameras.has_lens[frame]:
            return image, rows, boxes
        donors = rng.choice(self.donors, min(len(self.donors), MAX_CANDIDATES), replace=False)
        own, theirs = self.cameras.intrinsics[frame], self.cameras.intrinsics[self.frames[donors]]
        scale = own[:2] / theirs[:, :2]
        shift = own[2:] - theirs[:, 2:] * scale
        placed = self.boxes[donors] * np.tile(scale, 2) + np.tile(shift, 2)
        free = _within(placed, window.clip(0, np.tile(self.cameras.image_px[frame], 2)))
        patches = _grown(placed, rng.uniform(*MARGIN_SHARES, placed.shape))
        for taken in self.boxes[self.rows_of(frame)]:
            free &= clip_to(patches, taken)[1] == 0
        image = image.copy()
        while len(rows) < count and free.any():
            chosen = rng.choice(np.flatnonzero(free))
            free[chosen] = False
            source = self.frames[donors[chosen]]
            if (pixels := read_rgb(self.paths[source])) is None:
                continue
            refuse_resized(pixels, self.cameras.image_px[source], self.paths[source])
            _blend(image, pixels, scale[chosen], shift[chosen], placed[chosen], patches[chosen])
            rows, boxes = np.append(rows, donors[chosen]), np.vstack([boxes, placed[chosen]])
            free &= clip_to(patches, placed[chosen])[1] == 0
        return image, rows, boxes


def _grown(boxes: Floats, shares: Floats | float) -> Floats:
    return boxes + (boxes[:, 3:] - boxes[:, 1:2]) * shares * np.array([-1, -1, 1, 1])


def _within(boxes: Floats, windows: Floats) -> Mask:
    return ((boxes[:, :2] >= windows[..., :2]) & (boxes[:, 2:] <= windows[..., 2:])).all(axis=1)


def _blend(
    image: Pixels, source: Pixels, scale: Floats, shift: Floats, box: Floats, patch: Floats
) -> None:
    """The source counts wholly around `box`, and fades out towards the border of `patch`."""
    x1, y1, x2, y2 = np.round(patch).clip(0, np.tile(image.shape[1::-1], 2)).astype(int)
    if x2 == x1 or y2 == y1:
        return
    # OpenCV counts from the centre of the first pixel, and boxes from its corner.
    matrix = np.column_stack([np.diag(scale), shift - (x1, y1) + (scale - 1) / 2])
    pixels = cv2.warpAffine(source, matrix, (x2 - x1, y2 - y1), borderMode=cv2.BORDER_REPLICATE)
    solid = (patch + 2 * box) / 3
    across, down = (
        np.interp(
            np.arange(start, stop) + 0.5,
            [patch[axis], solid[axis], solid[axis + 2], patch[axis + 2]],
            [0, 1, 1, 0],
        )
        for axis, (start, stop) in enumerate([(x1, x2), (y1, y2)])
    )
    share = np.outer(down, across)[..., None]
    image[y1:y2, x1:x2] = np.round(share * pixels + (1 - share) * image[y1:y2, x1:x2])
