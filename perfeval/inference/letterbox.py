"""How a crop becomes a network's input: scaled to fit, then padded, as Ultralytics does it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from perfeval.core.geometry import Floats
from perfeval.io.images import Pixels

PADDING_GREY = 114
STRIDE_PX = 32


def whole_strides_px(size_px: int, stride_px: int = STRIDE_PX) -> int:
    return math.ceil(size_px / stride_px) * stride_px


@dataclass(frozen=True)
class Letterbox:
    """Each field is (2,): x and y."""

    scale: Floats
    content_px: Floats
    input_px: Floats

    @classmethod
    def fitting(
        cls, crop_px: Floats, limit_px: Floats, stride_px: int | None = STRIDE_PX
    ) -> "Letterbox":
        """Pads up to the next stride, or without one up to the limit."""
        content_px = np.maximum(np.rint(crop_px * (limit_px / crop_px).min()), 1)
        input_px = np.ceil(content_px / stride_px) * stride_px if stride_px else limit_px
        return cls(content_px / crop_px, content_px, input_px)

    @property
    def margin_px(self) -> Floats:
        return (self.input_px - self.content_px) // 2

    def resize(self, image: Pixels) -> Pixels:
        width, height = self.content_px.astype(int)
        return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))

    def pad(self, content: Pixels) -> Pixels:
        left, top = self.margin_px.astype(int)
        right, bottom = (self.input_px - self.content_px - self.margin_px).astype(int)
        grey = (PADDING_GREY,) * 3
        return np.asarray(
            cv2.copyMakeBorder(content, top, bottom, left, right, cv2.BORDER_CONSTANT, value=grey)
        )
