"""Boxes on camera images and from above. Line styles repeat what the colours say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from PIL import Image, ImageDraw

from perfeval.core.geometry import Floats, Ints, pinholes
from perfeval.core.geometry.boxes import BOX_EDGES, Boxes3D
from perfeval.core.geometry.cameras import Cameras
from perfeval.io.images import Pixels, read_rgb
from perfeval.reporting import lettering

PANEL_PX, BIRDS_EYE_PX, FRAME_WIDTH_PX = (500, 300), (220, 300), 1100
CAPTION_LINE_PX, JPEG_QUALITY = 18, 78
NEAR_M = 0.1
MIN_ZOOM = 0.5  # image pixels per pixel of a close-up
FRONT_CROSS = np.array([(0, 3), (1, 2)])
BOX_SIDES = np.array([(0, 1, 0, 3), (2, 1, 0, 1), (2, 3, 2, 1), (0, 3, 2, 3)])
WIRES = np.vstack([BOX_EDGES, FRONT_CROSS])
CENTRE_AND_FRONT = np.array([[1, 1, 1, 1], [2, 2, 0, 0]]) / 4  # of a footprint's corners
MOST_DASHES = 500  # of one line, which may reach far out of the picture
NO_IMAGE = "#39414d"


@dataclass(frozen=True)
class Pen:
    colour: str
    dash_px: float = 0


LABEL, PREDICTION = Pen("#2ee66b"), Pen("#ff9a1f", 7)
FOUND, MISSED, FALSE = LABEL, Pen("#ff3b3b", 9), Pen("#ffe11f", 3)
WINDOW = Pen("#ffffff", 14)

Layer = tuple[Boxes3D, Pen]


class Frame(Protocol):
    """A row of the table of frames."""

    def __getitem__(self, column: str, /) -> Any: ...


class Canvas:
    """An image of the rectangle `view` of some plane, drawn on in that plane's coordinates."""

    def __init__(self, image: Image.Image, view: Floats) -> None:
        self.image, self.view = image, view
        self.scale = np.array(image.size) / (view[2:] - view[:2])
        self._draw = ImageDraw.Draw(image)

    def line(self, start: Floats, end: Floats, pen: Pen, width: int = 2) -> None:
        self.lines(np.array([(start, end)]), pen, width)

    def lines(self, ends: Floats, pen: Pen, width: int = 2) -> None:
        """(N, 2, 2), or (N, 4): from a point to a point."""
        (left, top), (x_scale, y_scale) = self.view[:2].tolist(), self.scale.tolist()
        right, bottom = self.image.width + width, self.image.height + width
        for x1, y1, x2, y2 in ends.reshape(-1, 4).tolist():  # mostly too few for NumPy to pay
            x, y = (x1 - left) * x_scale, (y1 - top) * y_scale
            dx, dy = (x2 - x1) * x_scale, (y2 - y1) * y_scale
            if _reaches(x, x + dx, -width, right) and _reaches(y, y + dy, -width, bottom):
                pieces = _pieces(math.hypot(dx, dy), pen)
                dx, dy = dx / pieces, dy / pieces
                for _ in range(0, pieces, 2):
                    self._draw.line((x, y, x + dx, y + dy), pen.colour, width)
                    x, y = x + 2 * dx, y + 2 * dy

    def curve(self, points: Floats, pen: Pen, width: int = 2) -> None:
        """Its dashes run on from one point to the next."""
        pixels = (points - self.view[:2]) * self.scale
        if not pen.dash_px:
            self._draw.line(pixels.ravel().tolist(), pen.colour, width)
            return
        along_px = np.append(0, np.linalg.norm(np.diff(pixels, axis=0), axis=1).cumsum())
        pieces = _pieces(along_px[-1], pen)
        marks_px = np.linspace(0, along_px[-1], pieces + 1)
        marks = np.column_stack([np.interp(marks_px, along_px, axis) for axis in pixels.T])
        for dash in marks.reshape(-1, 4).tolist():
            self._draw.line(dash, pen.colour, width)

    def polygon(self, corners: Floats, pen: Pen, width: int = 2) -> None:
        """Of (corners, 2), or several of (N, corners, 2)."""
        before = np.arange(corners.shape[-2]) - 1
        self.lines(np.concatenate([corners, corners[..., before, :]], axis=-1), pen, width)

    def boxes(self, boxes: Floats, pen: Pen, width: int = 2) -> None:
        self.lines(boxes[:, BOX_SIDES], pen, width)

    def box(self, box: Floats, pen: Pen, label: str = "", width: int = 2) -> None:
        self.boxes(box[None], pen, width)
        if label:
            self.text(box[:2], label, pen.colour)

    def band(self, points: Floats, half_width: float, colour: str) -> None:
        """All that is within `half_width` of a line through the points."""
        pixels, radius_px = (points - self.view[:2]) * self.scale, half_width * self.scale[0]
        self._draw.line(pixels.ravel().tolist(), colour, round(2 * radius_px))
        for pixel in pixels:
            self._draw.ellipse([*(pixel - radius_px), *(pixel + radius_px)], colour)

    def footprints(self, corners: Floats, pen: Pen, width: int) -> None:
        """(N, 4, 2), the front corners first. A line from the centre shows the heading."""
        if len(corners):
            self.polygon(corners, pen, width)
            self.lines(CENTRE_AND_FRONT @ corners, Pen(pen.colour), width)

    def grid(self) -> None:
        """Of a plane in metres, with the distances ahead."""
        left, top, right, bottom = self.view
        half_m = (bottom - top) / 2
        step_m = float(
            next((step for step in (1, 2, 5, 10, 20, 50) if half_m / step < 4), half_m // 3)
        )
        xs, ys = (
            (np.arange(np.ceil(low / step_m), high / step_m) * step_m).tolist()
            for low, high in ((left, right), (top, bottom))
        )
        lines = [*((x, top, x, bottom) for x in xs), *((left, y, right, y) for y in ys)]
        self.lines(np.array(lines), Pen("#323b49"), 1)
        for y in ys:
            self.text(np.array([left, y]), f"{-y:z.0f} m", "#9aa6b6")

    def camera(self) -> None:
        """At the origin, looking up."""
        self.polygon(np.array([(0, -7), (5, 5), (-5, 5)]) / self.scale, Pen("#ffffff"))

    def text(self, at: Floats, text: str, colour: str) -> None:
        x, y = ((at - self.view[:2]) * self.scale).tolist()
        lettering.write(self.image, (max(x, 1), max(y - 15, 1)), text, colour, 12, outline_px=2)

    def solids(self, boxes: Boxes3D, camera: Cameras, pen: Pen, width: int = 2) -> None:
        """Wire frames, with a cross on the front face."""
        if not len(boxes.yaw_rad):
            return
        corners_m = camera.corners_of(boxes)
        if camera.has_lens[0]:
            for edges, line_width in ((BOX_EDGES, width), (FRONT_CROSS, 1)):
                self._curves(
                    camera.visible_lines(*_ends(corners_m, edges), NEAR_M), pen, line_width
                )
            return
        planes = pinholes.view_planes(camera.intrinsics, camera.image_px, NEAR_M)
        *ends_m, is_seen = pinholes.clip_segments(*_ends(corners_m, WIRES), *planes)
        lines = pinholes.project(np.stack(ends_m, axis=2), camera.intrinsics[0])[0]
        is_edge = np.arange(len(lines)) % len(WIRES) < len(BOX_EDGES)
        self.lines(lines[is_seen[0] & is_edge], pen, width)
        self.lines(lines[is_seen[0] & ~is_edge], pen, 1)

    def _curves(self, lines: Floats, pen: Pen, width: int) -> None:
        """Of short lines, most of which begin where the last one ends."""
        if len(lines):
            gaps = np.linalg.norm(lines[1:, 0] - lines[:-1, 1], axis=1) > 1e-6
            for joined in np.split(lines, np.flatnonzero(gaps) + 1):
                self.curve(np.vstack([joined[:, 0], joined[-1, 1]]), pen, width)


def _ends(corners_m: Floats, edges: Ints) -> tuple[Floats, Floats]:
    """(1, segments, 3) each, as one camera takes them."""
    return corners_m[:, edges[:, 0]].reshape(1, -1, 3), corners_m[:, edges[:, 1]].reshape(1, -1, 3)


def _reaches(start: float, end: float, low: float, high: float) -> bool:
    return (start >= low or end >= low) and (start <= high or end <= high)


def _pieces(length_px: float, pen: Pen) -> int:
    """Dashes and the gaps between them."""
    return int(min(MOST_DASHES, length_px // pen.dash_px)) | 1 if pen.dash_px else 1


def frame_image(frame: Frame) -> Pixels | None:
    pixels = read_rgb(frame["image_path"])
    return None if pixels is None else _resized(pixels, (int(frame["width"]), int(frame["height"])))


def _resized(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Halving first keeps fine detail from turning into noise, and is quick."""
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return pixels if pixels.shape[1::-1] == size else np.asarray(cv2.resize(pixels, size))


def _shown(image: Pixels | None, view: Floats, size: tuple[int, int]) -> Canvas:
    """Plain grey where there is no image, and black beyond its edges."""
    if image is None:
        return Canvas(Image.new("RGB", size, NO_IMAGE), view)
    left, top, right, bottom = view.astype(int).tolist()
    part = image[max(top, 0) : bottom, max(left, 0) : right]
    beyond = [max(each, 0) for each in (-top, bottom - len(image), -left, right - image.shape[1])]
    if any(beyond):
        part = np.pad(part, (beyond[:2], beyond[2:], (0, 0)))
    return Canvas(Image.fromarray(_resized(part, size)), view)


def whole_frame(image: Pixels | None, frame: Frame, width_px: int = FRAME_WIDTH_PX) -> Canvas:
    size = width_px, max(round(width_px * frame["height"] / frame["width"]), 1)
    return _shown(image, np.array([0, 0, frame["width"], frame["height"]], float), size)


def close_up(
    image: Pixels | None, frame: Frame, boxes: Floats, size: tuple[int, int] = PANEL_PX
) -> Canvas:
    """The boxes with some of their surroundings."""
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    image_px, panel_px = np.array([frame["width"], frame["height"]], float), np.array(size)
    zoom = np.clip(
        (1.7 * (high - low) / panel_px).max(), MIN_ZOOM, max((image_px / panel_px).max(), MIN_ZOOM)
    )
    view_px = np.ceil(panel_px * zoom)
    slack_px = image_px - view_px
    corner = np.where(
        slack_px < 0, slack_px // 2, np.clip((low + high - view_px) // 2, 0, slack_px)
    )
    return _shown(image, np.append(corner, corner + view_px).round(), size)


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
    shown = [(_footprints(boxes), pen) for boxes, pen in layers]
    points = np.concatenate([corners for corners, _ in shown]).reshape(-1, 2)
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
    for boxes, pen in others:
        canvas.footprints(_footprints(boxes), pen, 1)
    for corners, pen in shown:
        canvas.footprints(corners, pen, 1 if with_camera else 2)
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
        if number:
            lettering.write(sheet, at, line, "#aeb8c6", 11)
        else:
            lettering.write_words(sheet, at, line, "white", 13)
    return sheet


def save_picture(path: Path, panels: Sequence[Image.Image], lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    captioned(panels, lines).save(path, quality=JPEG_QUALITY)
