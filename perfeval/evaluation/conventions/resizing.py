"""Finds how an image was resized, from boxes in its pixels and boxes in the original's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.windows import to_center_size
from perfeval.evaluation.conventions.boxes import Boxes, best_overlaps, row_iou
from perfeval.evaluation.conventions.sample import PAIR_IOU, SEED

GUESSED_PAIRS, TRIED_PAIRS, TRIED_BOXES = 3000, 30, 150
MIN_SHAPE_IOU = 0.7  # a pair that is one object also agrees in size, once its centres do
MIN_SCALE_CHANGE, MIN_PADDING_SHARE = 0.015, 0.05  # less is a model's own bias
REFITS = 2


@dataclass(frozen=True)
class _Method:
    """A way to resize that takes two numbers. Every array is (N, 2)."""

    # From a point in the resized image, the same point in the original, and the original's size.
    numbers: Callable[[Floats, Floats, Floats], Floats]
    # From the numbers and the original's size: resized = original * scale + padding.
    scale_and_padding: Callable[[Floats, Floats], tuple[Floats, Floats]]


def _long_and_short(values: Floats, image_px: Floats) -> Floats:
    """From x and y to the image's long and short side, or back."""
    return np.where(image_px[:, :1] >= image_px[:, 1:], values, values[:, ::-1])


def _letterbox_canvas(resized: Floats, original: Floats, image_px: Floats) -> Floats:
    resized, original, sides = (_long_and_short(v, image_px) for v in (resized, original, image_px))
    scale = resized[:, :1] / original[:, :1]
    return 2 * (resized - scale * original) + scale * sides


def _letterbox(canvas_px: Floats, image_px: Floats) -> tuple[Floats, Floats]:
    scale = np.tile(canvas_px[:, :1] / image_px.max(axis=1, keepdims=True), 2)
    return scale, (_long_and_short(canvas_px, image_px) - scale * image_px) / 2


def _by_share_of(length_px: Callable[[Floats], Floats]) -> _Method:
    return _Method(
        lambda resized, original, image_px: resized / original * length_px(image_px),
        lambda numbers, image_px: (numbers / length_px(image_px), np.zeros_like(image_px)),
    )


METHODS = (
    _by_share_of(np.ones_like),  # by a factor
    _by_share_of(lambda image_px: image_px),  # to one size
    _by_share_of(lambda image_px: np.tile(image_px.max(axis=1, keepdims=True), 2)),  # long side
    _Method(_letterbox_canvas, _letterbox),
)


@dataclass(frozen=True)
class Resize:
    method: _Method
    numbers: Floats  # (2,), or a row for each box
    image_px: Floats  # by frame

    def _scale_and_padding(self, frame: Ints) -> tuple[Floats, Floats]:
        numbers = np.broadcast_to(self.numbers, (len(frame), 2))
        return self.method.scale_and_padding(numbers, self.image_px[frame])

    def undone(self, boxes: Boxes) -> Boxes:
        scale, padding_px = self._scale_and_padding(boxes.frame)
        corners = (boxes.pixels.reshape(-1, 2, 2) - padding_px[:, None]) / scale[:, None]
        return replace(boxes, pixels=corners.reshape(-1, 4))

    def shrank(self, boxes: Boxes) -> bool:
        return bool(np.median(self._scale_and_padding(boxes.frame)[0].prod(axis=1)) < 1)

    def is_slight(self, boxes: Boxes) -> bool:
        scale, padding_px = self._scale_and_padding(boxes.frame)
        padding = np.abs(padding_px / self.image_px[boxes.frame])
        return bool(
            np.median(np.abs(scale - 1), axis=0).max() < MIN_SCALE_CHANGE
            and np.median(padding, axis=0).max() < MIN_PADDING_SHARE
        )

    def in_words(self, boxes: Boxes) -> tuple[str, str]:
        """The resized image and the way back, for the commonest size of image."""
        _, first, counts = np.unique(
            self.image_px[boxes.frame], axis=0, return_index=True, return_counts=True
        )
        frame = boxes.frame[first[[counts.argmax()]]]
        (scale,), (padding_px,) = self._scale_and_padding(frame)
        (size_px,) = self.image_px[frame]
        image = "about {:.0f} x {:.0f} for {:.0f} x {:.0f}".format(
            *(size_px * scale + 2 * padding_px), *size_px
        )
        steps = [
            f"subtract {pixels:.0f} from {axis}1 and {axis}2, then "
            for axis, pixels in zip("xy", padding_px, strict=True)
            if abs(pixels) >= 1
        ]
        scaling = f"multiply x1 and x2 by {1 / scale[0]:.3f}, and y1 and y2 by {1 / scale[1]:.3f}"
        return f"{image} with padding" if steps else image, "".join([*steps, scaling])


def fitted_resize(resized: Boxes, original: Boxes, image_px: Floats) -> Resize | None:
    """The resize that puts most of `resized` on `original`, unless that is hardly one.

    Which box is which is not known, so random pairs of one frame each propose their own.
    """
    rng = np.random.default_rng(SEED)
    starts, ends = (np.searchsorted(original.frame, resized.frame, s) for s in ("left", "right"))
    if not (shared := np.flatnonzero(ends > starts)).size:
        return None
    guessed = rng.choice(shared, GUESSED_PAIRS)
    first, second = resized[guessed], original[rng.integers(starts[guessed], ends[guessed])]
    tried = resized[rng.permutation(shared)[:TRIED_BOXES]]

    def overlap(resize: Resize, boxes: Boxes = tried) -> float:
        return float(best_overlaps(resize.undone(boxes), original)[1].mean())

    def proposals(method: _Method, first: Boxes, second: Boxes) -> Floats:
        given_px, meant_px = (to_center_size(boxes.pixels)[:, :2] for boxes in (first, second))
        numbers = method.numbers(given_px, meant_px, image_px[first.frame])
        undone = Resize(method, numbers, image_px).undone(first)
        return numbers[row_iou(undone.pixels, second.pixels) >= MIN_SHAPE_IOU]

    fits = []
    with np.errstate(divide="ignore", invalid="ignore"):  # boxes without area, or on an axis
        for method in METHODS:
            proposed = proposals(method, first, second)[:TRIED_PAIRS]
            if not len(proposed):
                continue
            fit = max((Resize(method, numbers, image_px) for numbers in proposed), key=overlap)
            for _ in range(REFITS):
                partner, iou = best_overlaps(fit.undone(resized), original)
                paired = iou >= PAIR_IOU
                agreeing = proposals(method, resized[paired], original[partner[paired]])
                fit = replace(fit, numbers=np.median(agreeing, axis=0)) if len(agreeing) else fit
            fits.append(fit)
    # Of fits that are equally good, the simplest stays.
    best = max(fits, key=lambda fit: round(overlap(fit, resized), 2), default=None)
    return None if best is None or best.is_slight(resized) else best
