"""A critical event at its worst moment: in its camera, and from above with the car's path."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.core.geometry import Floats
from perfeval.core.tables import BOX_2D, boxes_3d, cameras_of, floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.critical_events import MISS
from perfeval.evaluation.drive import Drive
from perfeval.evaluation.lines import corners_on_ground_m
from perfeval.reporting import drawing
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.page import Picture
from perfeval.reporting.picture_names import file_safe

ABOVE_PX = 280, 300
KEY = (
    "blue: the path, green: found labels, dashed red: missed, dotted yellow: false,"
    " grey: ignored, thick: this event"
)
PATH_FILL, PATH_LINE, IGNORED = "#24466e", drawing.Pen("#5fb0ff"), drawing.Pen("#8792a3")
AROUND_M, LEAST_AHEAD_M = 5, 15


def write_event_pictures(view: ViewAnalysis, events: pd.DataFrame, folder: Path) -> list[Picture]:
    """`events` is indexed by the row in the whole table."""
    pictures = []
    for row in events.index:
        event = events.loc[row]
        path = folder / f"{row + 1:03d}_{event['kind']}_{file_safe(event['frame_name'])}.jpg"
        caption = f"{row + 1}. {_caption(event)}"
        drawing.save_picture(path, _panels(view, events.loc[[row]]), [caption, KEY])
        pictures.append(Picture(path, f"{title_of(view)} · {event['frame_name']} · {caption}"))
    return pictures


def _caption(event: pd.Series) -> str:
    closing_mps, count = event["closing_speed_mps"], event["frames"]
    if pd.notna(event["ttc_s"]):
        speed = f"{event['ttc_s']:.2f} s to collision at {closing_mps:.1f} m/s"
    else:
        speed = "speed unknown" if pd.isna(closing_mps) else "not closing"
    return (
        f"{'Missed' if event['kind'] == MISS else 'Phantom'} {event['cls_name']},"
        f" {event['gap_m']:.1f} m away, {speed}, for {count:,} frame{'s' if count > 1 else ''}"
    )


def _panels(view: ViewAnalysis, event: pd.DataFrame) -> list[Image.Image]:
    outcomes, index = view.outcomes, int(event["sample_index"].iloc[0])
    drive, frame = outcomes.screen.drive, outcomes.frames.iloc[index]
    pen = drawing.MISSED if event["kind"].iloc[0] == MISS else drawing.FALSE

    def now(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[drive.step[ints(rows, "sample_index")] == drive.step[index]]

    labels, unmatched = now(outcomes.matches.labels), now(outcomes.unmatched)
    layers = [
        (labels[labels["ignored"]], IGNORED, 1),
        (labels[labels["found_at_conf"]], drawing.FOUND, 1),
        (labels[~labels["found_at_conf"] & ~labels["ignored"]], drawing.MISSED, 1),
        (unmatched[unmatched["false_at_conf"]], drawing.FALSE, 1),
        (event, pen, 3),
    ]
    # A close-up of a far object would not show the road that leads to it.
    middle = frame[["width", "height"]].to_numpy(float) * [[0.45, 0.4], [0.55, 0.8]]
    shown = np.vstack([floats(event, BOX_2D), middle.ravel()])
    photo = drawing.close_up(drawing.frame_image(frame), frame, shown)
    camera = cameras_of(outcomes.frames.iloc[[index]])
    for rows, layer_pen, width in layers[1:]:
        rows = rows[rows["sample_index"] == index]
        if camera.calibrated[0]:
            photo.solids(boxes_3d(rows.dropna(subset="yaw")), camera, layer_pen, width)
        else:
            for box in floats(rows, BOX_2D):
                photo.box(box, layer_pen, width=width)

    above = _path_from_above(drive, index, event, outcomes.settings.path.half_width_m)
    for rows, layer_pen, width in layers:
        for corners in corners_on_ground_m(drive.ground.footprints(rows.dropna(subset="yaw"))):
            above.footprint(_from_car(corners, drive, index), layer_pen, width)
    return [photo.image, above.image]


def _path_from_above(
    drive: Drive, index: int, event: pd.DataFrame, half_width_m: float
) -> drawing.Canvas:
    """The front camera is at the origin, and the car heads upwards."""
    corners_m = _from_car(corners_on_ground_m(drive.ground.footprints(event))[0], drive, index)
    points_m = np.vstack([corners_m, [(0, 0), (0, -LEAST_AHEAD_M)]])
    canvas = drawing.ground_canvas(points_m, np.ptp(points_m, axis=0) + 2 * AROUND_M, ABOVE_PX)
    line_m = _from_car(drive.lines[index], drive, index)
    canvas.band(line_m, half_width_m, PATH_FILL)
    canvas.grid()
    for start_m, end_m in pairwise(line_m):
        canvas.line(start_m, end_m, PATH_LINE, 1)
    canvas.camera()
    return canvas


def _from_car(points_m: Floats, drive: Drive, index: int) -> Floats:
    """To the right, and backwards: a picture's axes."""
    cos, sin = drive.heading[index]
    turned_m: Floats = (points_m - drive.front_m[index]) @ np.array([[sin, -cos], [-cos, -sin]])
    return turned_m
