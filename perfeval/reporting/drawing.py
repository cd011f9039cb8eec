"""Boxes on camera images and from above. Line styles repeat what the colours say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from perfeval.core.geometry import Floats
from perfeval.core.geometry.boxes import BOX_EDGES, Boxes3D
from perfeval.core.geometry.cameras import Cameras
from perfeval.io.images import read_rgb

PANEL_PX, BIRDS_EYE_PX, FRAME_WIDTH_PX = (500, 300), (220, 300), 1100
CAPTION_LINE_PX, JPEG_QUALITY = 18, 78
NEAR_M = 0.1
MIN_ZOOM = 0.5  # image pixels per pixel of a close-up
FRONT_CROSS = np.array([(0, 3), (1, 2)])


@dataclass(frozen=True)
class Pen:
    colour: str
    dash_px: float = 0


LABEL, PREDICTION = Pen("#2ee66b"), Pen("#ff9a1f", 7)
FOUND, MISSED, FALSE = LABEL, Pen("#ff3b3b", 9), Pen("#ffe11f", 3)
WINDOW = Pen("#ffffff", 14)

Layer = tuple[Boxes3D, Pen]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


class Canvas:
    """An image of the rectangle `view` of some plane, drawn on in that plane's coordinates."""

    def __init__(self, image: Image.Image, view: Floats) -> None:
        self.image, self.view = image, view
        self.scale = np.array(image.size) / (view[2:] - view[:2])
        self._draw = ImageDraw.Draw(image)

    def line(self, start: Floats, end: Floats, pen: Pen, width: int = 2) -> None:
        ends = (np.array([start, end]) - self.view[:2]) * self.scale
        pieces = int(min(math.dist(*ends) // pen.dash_px, 500)) | 1 if pen.dash_px else 1
        for dash in np.linspace(ends[0], ends[1], pieces + 1).reshape(-1, 4).tolist():
            self._draw.line(dash, pen.colour, width)

    def curve(self, points: Floats, pen: Pen, width: int = 2) -> None:
        """Its dashes run on from one point to the next."""
        pixels = (points - self.view[:2]) * self.scale
        if not pen.dash_px:
            self._draw.line(pixels.ravel().tolist(), pen.colour, width)
            return
        along_px = np.append(0, np.linalg.norm(np.diff(pixels, axis=0), axis=1).cumsum())
        pieces = int(min(along_px[-1] // pen.dash_px, 500)) | 1
        marks_px = np.linspace(0, along_px[-1], pieces + 1)
        marks = np.column_stack([np.interp(marks_px, along_px, axis) for axis in pixels.T])
        for dash in marks.reshape(-1, 4).tolist():
            self._draw.line(dash, pen.colour, width)

    def polygon(self, corners: Floats, pen: Pen, width: int = 2) -> None:
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            self.line(start, end, pen, width)

    def box(self, box: Floats, pen: Pen, label: str = "", width: int = 2) -> None:
        self.polygon(box[[[0, 1], [2, 1], [2, 3], [0, 3]]], pen, width)
        if label:
            self.text(box[:2], label, pen.colour)

    def band(self, points: Floats, half_width: float, colour: str) -> None:
        """All that is within `half_width` of a line through the points."""
        pixels, radius_px = (points - self.view[:2]) * self.scale, half_width * self.scale[0]
        self._draw.line(pixels.ravel().tolist(), colour, round(2 * radius_px))
        for pixel in pixels:
            self._draw.ellipse([*(pixel - radius_px), *(pixel + radius_px)], colour)

    def footprint(self, corners: Floats, pen: Pen, width: int) -> None:
        """The front corners come first. A line from the centre shows the heading."""
        self.polygon(corners, pen, width)
        self.line(corners.mean(axis=0), corners[:2].mean(axis=0), Pen(pen.colour), width)

    def grid(self) -> None:
        """Of a plane in metres, with the distances ahead."""
        left, top, right, bottom = self.view
        half_m = (bottom - top) / 2
        step_m = float(
            next((step for step in (1, 2, 5, 10, 20, 50) if half_m / step < 4), half_m // 3)
        )
        for x in np.arange(np.ceil(left / step_m), right / step_m) * step_m:
            self.line(np.array([x, top]), np.array([x, bottom]), Pen("#323b49"), 1)
        for y in np.arange(np.ceil(top / step_m), bottom / step_m) * step_m:
            self.line(np.array([left, y]), np.array([right, y]), Pen("#323b49"), 1)
            self.text(np.array([left, y]), f"{-y:z.0f} m", "#9aa6b6")

    def camera(self) -> None:
        """At the origin, looking up."""
        self.polygon(np.array([(0, -7), (5, 5), (-5, 5)]) / self.scale, Pen("#ffffff"))

    def text(self, at: Floats, text: str, colour: str) -> None:
        x, y = np.maximum((at - self.view[:2]) * self.scale - [0, 15], 1).tolist()
        self._draw.text(
            (x, y), " ".join(text.split()), colour, _font(12), stroke_width=2, stroke_fill="black"
        )

    def solids(self, boxes: Boxes3D, camera: Cameras, pen: Pen, width: int = 2) -> None:
        """Wire frames, with a cross on the front face."""
        corners_m = camera.corners_of(boxes)
        for edges, line_width in ((BOX_EDGES, width), (FRONT_CROSS, 1)):
            starts, ends = (corners_m[:, edges[:, end]].reshape(1, -1, 3) for end in (0, 1))
            lines = camera.visible_lines(starts, ends, NEAR_M)
            if camera.has_lens[0] and len(lines):
                gaps = np.linalg.norm(lines[1:, 0] - lines[:-1, 1], axis=1) > 1e-6
                for joined in np.split(lines, np.flatnonzero(gaps) + 1):
                    self.curve(np.vstack([joined[:, 0], joined[-1, 1]]), pen, line_width)
            else:
                for start, end in lines:
                    self.line(start, end, pen, line_width)


def frame_image(frame: pd.Series) -> Image.Image | None:
    pixels = read_rgb(frame["image_path"])
    if pixels is None:
        return None
    image, size = Image.fromarray(pixels), (int(frame["width"]), int(frame["height"]))
    return image if image.size == size else image.resize(size)


def whole_frame(
    image: Image.Image | None, frame: pd.Series, width_px: int = FRAME_WIDTH_PX
) -> Canvas:
    """Plain grey where there is no image."""
    size = width_px, max(round(width_px * frame["height"] / frame["width"]), 1)
    shown = (
        image.resize(size, Image.Resampling.BILINEAR)
        if image
        else Image.new("RGB", size, "#39414d")
    )
    return Canvas(shown, np.array([0, 0, frame["width"], frame["height"]], float))


def close_up(
    image: Image.Image | None, frame: pd.Series, boxes: Floats, size: tuple[int, int] = PANEL_PX
) -> Canvas:
    """The boxes with some of their surroundings."""
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    image_px, panel_px = frame[["width", "height"]].to_numpy(float), np.array(size)
    zoom = np.clip(
        (1.7 * (high - low) / panel_px).max(), MIN_ZOOM, max((image_px / panel_px).max(), MIN_ZOOM)
    )
    view_px = np.ceil(panel_px * zoom)
    slack_px = image_px - view_px
    corner = np.where(
        slack_px < 0, slack_px // 2, np.clip((low + high - view_px) // 2, 0, slack_px)
    )
    view = np.append(corner, corner + view_px)
    shown = (
        image.crop(tuple(view)).resize(size, Image.Resampling.BILINEAR)
        if image
        else Image.new("RGB", size, "#39414d")
    )
    return Canvas(shown, view)


def ground_canvas(points_m: Floats, span_m: Floats, size: tuple[int, int]) -> Canvas:
    """It shows at least `span_m`, about the middle of the points."""
    middle = (points_m.min(axis=0) + points_m.max(axis=0)) / 2
    half = np.array(size) * max((span_m / size).max(), 0.02) / 2
    return Canvas(Image.new("RGB", size, "#1b212b"), np.append(middle - half, middle + half))


def birds_eye(
    layers: Sequence[Layer],
    size: tuple[int, int] = BIRDS_EYE_PX,
    *,
    others: Sequence[Layer] = (),
    margin_m: float = 0,
    with_camera: bool = False,
) -> Image.Image:
    """From above, with depth upwards. It shows all of `layers`, and what it can of `others`."""
    points = np.concatenate([_footprints(boxes) for boxes, _ in layers]).reshape(-1, 2)
    if with_camera:
        points = np.append(points, [[0, 0]], axis=0)
    span_m = np.ptp(points, axis=0)
    span_m = np.maximum(span_m * (1.15 if with_camera else 1.5), span_m + 2 * margin_m)
    canvas = ground_canvas(points, span_m, size)
    canvas.grid()
    if with_camera:
        canvas.camera()
    else:  # the line of sight
        canvas.line(np.zeros(2), points[:4].mean(axis=0), Pen("#66748a"), 1)
    for drawn, width in ((others, 1), (layers, 1 if with_camera else 2)):
        for boxes, pen in drawn:
            for corners in _footprints(boxes):
                canvas.footprint(corners, pen, width)
    return canvas.image


def _footprints(boxes: Boxes3D) -> Floats:
    """(N, 4, 2) in the picture's axes, the front corners first."""
    return boxes.corners_m[:, [0, 2, 6, 4]][..., [0, 2]] * [1, -1]


def captioned(panels: Sequence[Image.Image], lines: Sequence[str]) -> Image.Image:
    height = max(panel.height for panel in panels)
    size = sum(panel.width + 2 for panel in panels) - 2, height + CAPTION_LINE_PX * len(lines) + 6
    sheet, x = Image.new("RGB", size, "#11151c"), 0
    for panel in panels:
        sheet.paste(panel, (x, 0))
        x += panel.width + 2
    for number, line in enumerate(lines):
        at = 6, height + 3 + CAPTION_LINE_PX * number
        ImageDraw.Draw(sheet).text(
            at,
            " ".join(line.split()),
            "#aeb8c6" if number else "white",
            _font(11 if number else 13),
        )
    return sheet


def save_picture(path: Path, panels: Sequence[Image.Image], lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    captioned(panels, lines).save(path, quality=JPEG_QUALITY)
