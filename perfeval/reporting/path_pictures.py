"""A critical event at its worst moment: in its camera, and from above with the car's path."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.footprints import Footprints
from perfeval.core.tables import ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.critical_events import MISS
from perfeval.evaluation.drive import Drive
from perfeval.evaluation.lines import corners_on_ground_m
from perfeval.io.images import Pixels
from perfeval.reporting import drawing
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.page import Picture
from perfeval.reporting.photos import Photos, Shot
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.shapes import Shapes
from perfeval.reporting.terms import Row, rows_of

ABOVE_PX = 280, 300
KEY = (
    "blue: the path, green: found labels, dashed red: missed, dotted yellow: false,"
    " grey: ignored, thick: this event"
)
PATH_FILL, PATH_LINE, IGNORED = "#24466e", drawing.Pen("#5fb0ff"), drawing.Pen("#8792a3")
AROUND_M, LEAST_AHEAD_M = 5, 15

Layer = tuple[Shapes, drawing.Pen, int]  # with the width of its lines. The event is the last


def write_event_pictures(
    view: ViewAnalysis, events: pd.DataFrame, folder: Path, photos: Photos
) -> list[Picture]:
    """`events` is indexed by the row in the whole table."""
    if events.empty:
        return []
    frames, step = ints(events, "sample_index"), view.outcomes.screen.drive.step
    shots, around = photos.shots(frames), _around(view, np.isin(step, step[frames]))
    pictures = []
    for row, event in zip(events.index, rows_of(events), strict=True):
        path = folder / f"{row + 1:03d}_{event['kind']}_{file_safe(event['frame_name'])}.jpg"
        caption, shot = f"{row + 1}. {_caption(event)}", shots[event["sample_index"]]
        layers = [
            (shapes[step[shapes.frames] == step[shot.index]], pen, 1) for shapes, pen in around
        ]
        pen = drawing.MISSED if event["kind"] == MISS else drawing.FALSE
        layers.append((Shapes.of_rows([{**event, "cls_id": -1}]), pen, 3))
        panels = [_in_camera(layers[1:], shot, photos.image(shot)), _from_above(layers, shot, view)]
        drawing.save_picture(path, panels, [caption, KEY])
        pictures.append(Picture(path, f"{title_of(view)} · {event['frame_name']} · {caption}"))
    return pictures


def _around(view: ViewAnalysis, is_wanted: Mask) -> list[tuple[Shapes, drawing.Pen]]:
    """The objects of those frames. The ignored ones come first."""
    tables = view.outcomes.matches.labels, view.outcomes.unmatched
    labels, unmatched = (Shapes.on_frames(table, is_wanted) for table in tables)
    is_ignored, is_found = (labels.flags(tables[0], name) for name in ("ignored", "found_at_conf"))
    return [
        (labels[is_ignored], IGNORED),
        (labels[is_found], drawing.FOUND),
        (labels[~is_found & ~is_ignored], drawing.MISSED),
        (unmatched[unmatched.flags(tables[1], "false_at_conf")], drawing.FALSE),
    ]


def _caption(event: Row) -> str:
    closing_mps, count = event["closing_speed_mps"], event["frames"]
    if pd.notna(event["ttc_s"]):
        speed = f"{event['ttc_s']:.2f} s to collision at {closing_mps:.1f} m/s"
    else:
        speed = "speed unknown" if pd.isna(closing_mps) else "not closing"
    return (
        f"{'Missed' if event['kind'] == MISS else 'Phantom'} {event['cls_name']},"
        f" {event['gap_m']:.1f} m away, {speed}, for {count:,} frame{'s' if count > 1 else ''}"
    )


def _in_camera(layers: list[Layer], shot: Shot, image: Pixels | None) -> Image.Image:
    # A close-up of a far object would not show the road that leads to it.
    middle = np.array([shot.row["width"], shot.row["height"]] * 2) * [0.45, 0.4, 0.55, 0.8]
    canvas = drawing.close_up(image, shot.row, np.vstack([layers[-1][0].boxes, middle]))
    for shapes, pen, width in layers:
        here = shapes[shapes.frames == shot.index]
        if shot.camera.calibrated[0]:
            canvas.solids(here.solids[here.solids.known], shot.camera, pen, width)
        else:
            canvas.boxes(here.boxes, pen, width)
    return canvas.image


def _from_above(layers: list[Layer], shot: Shot, view: ViewAnalysis) -> Image.Image:
    drive, half_width_m = view.outcomes.screen.drive, view.outcomes.settings.path.half_width_m

    def corners_m(shapes: Shapes) -> Floats:
        footprints = Footprints.of(shapes.solids, drive.ground.cameras[shapes.frames])
        return _from_car(corners_on_ground_m(footprints), drive, shot.index)

    canvas = _path_from_above(drive, shot.index, corners_m(layers[-1][0])[0], half_width_m)
    for shapes, pen, width in layers:
        if shapes.solids.known.any():
            canvas.footprints(corners_m(shapes[shapes.solids.known]), pen, width)
    return canvas.image


def _path_from_above(
    drive: Drive, index: int, corners_m: Floats, half_width_m: float
) -> drawing.Canvas:
    """Up to those corners. The front camera is at the origin, and the car heads upwards."""
    points_m = np.vstack([corners_m, [(0, 0), (0, -LEAST_AHEAD_M)]])
    canvas = drawing.ground_canvas(points_m, np.ptp(points_m, axis=0) + 2 * AROUND_M, ABOVE_PX)
    line_m = _from_car(drive.lines[index], drive, index)
    canvas.band(line_m, half_width_m, PATH_FILL)
    canvas.grid()
    canvas.lines(np.hstack([line_m[:-1], line_m[1:]]), PATH_LINE, 1)
    canvas.camera()
    return canvas


def _from_car(points_m: Floats, drive: Drive, index: int) -> Floats:
    """To the right, and backwards: a picture's axes."""
    cos, sin = drive.heading[index]
    turned_m: Floats = (points_m - drive.front_m[index]) @ np.array([[sin, -cos], [-cos, -sin]])
    return turned_m
