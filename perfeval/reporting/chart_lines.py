"""The lines of a chart, with smooth edges."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageColor

from perfeval.core.geometry import Floats
from perfeval.io.images import Pixels
from perfeval.reporting.palette import COLOURS

FINER = 4  # lines are drawn this much larger, and then shrunk
DASHED, DOTTED = (2.6, 2.7), (0.3, 2.4)  # on and off, in widths of the line, less its round ends
DOT_RADIUS_PX, BAND_OPACITY = 3, 0.16


@dataclass(frozen=True)
class Stroke:
    colour: str
    width_px: float = 2.3
    dashes: tuple[float, float] | None = None
    has_dots: bool = False  # one at each point

    @classmethod
    def numbered(cls, number: int, width_px: float = 2.3, has_dots: bool = False) -> "Stroke":
        """When the colours run out, they come again dashed, and then dotted."""
        turn, colour = divmod(number, len(COLOURS))
        return cls(COLOURS[colour], width_px, (None, DASHED, DOTTED)[turn % 3], has_dots)


def draw_lines(
    image: Image.Image,
    box_px: tuple[int, int, int, int],
    lines: Iterable[tuple[Floats, Stroke]],
    bands: Iterable[tuple[Floats, str]] = (),
) -> None:
    """Within the box. Points are (N, 2) pixels of the image. A band is an outline to shade."""
    behind = np.asarray(image.crop(box_px))
    fine = _scaled(behind, FINER, cv2.INTER_NEAREST)
    corner_px: Floats = np.array(box_px[:2], float)
    for outline_px, colour in bands:
        if len(outline_px):
            filled, outline = fine.copy(), _whole((outline_px - corner_px) * FINER)
            cv2.fillPoly(filled, [outline], ImageColor.getrgb(colour))
            cv2.addWeighted(filled, BAND_OPACITY, fine, 1 - BAND_OPACITY, 0, fine)
    for points_px, stroke in lines:
        _draw_line(fine, (points_px - corner_px) * FINER, stroke)
    # OpenCV halves an image far faster than it quarters one.
    shrunk = _scaled(_scaled(fine, 0.5, cv2.INTER_AREA), 0.5, cv2.INTER_AREA)
    image.paste(Image.fromarray(shrunk), box_px)


def _scaled(pixels: Pixels, factor: float, interpolation: int) -> Pixels:
    scaled = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=interpolation)
    return np.asarray(scaled, np.uint8)


def _draw_line(fine: Pixels, points: Floats, stroke: Stroke) -> None:
    """It breaks where a point is not known."""
    colour, width = ImageColor.getrgb(stroke.colour), stroke.width_px * FINER
    is_known = np.isfinite(points).all(axis=1)
    for run in np.split(points, np.flatnonzero(np.diff(is_known)) + 1):
        if not len(run) or not np.isfinite(run[0]).all():
            continue
        pieces = (
            _dashes(run, *np.multiply(stroke.dashes, width)) if stroke.dashes else [_whole(run)]
        )
        cv2.polylines(fine, pieces, False, colour, round(width) - 1)
        for point in _whole(run).tolist() if stroke.has_dots else ():
            cv2.circle(fine, point, DOT_RADIUS_PX * FINER, colour, cv2.FILLED)


def _dashes(points: Floats, on: float, off: float) -> list[np.ndarray]:
    """Each of three points, so that it bends with the line."""
    along = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
    marks = np.arange(0, along[-1], on + off)[:, None] + [0, on / 2, on]
    return list(_whole(np.stack([np.interp(marks, along, axis) for axis in points.T], axis=-1)))


def _whole(points: Floats) -> np.ndarray:
    return np.floor(points.clip(-1e6, 1e6)).astype(np.int32, order="C")
