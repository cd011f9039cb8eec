"""A suspect among the labels of its frame, with the runs' boxes and the frames beside it."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.signs import MISSING
from perfeval.core.geometry import Floats
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.tables import BOX_2D, boxes_3d, floats, ints
from perfeval.evaluation.pairs import UNMATCHED
from perfeval.reporting import drawing

SUSPECT, REGION = drawing.Pen(drawing.MISSED.colour), drawing.Pen("#9aa6b6", 5)
KEY = "thick red: suspect, thin green: labels, dashed orange: runs' boxes, grey: ignored regions"
WIDTH_PX, HEIGHT_PX = 722, 300
ABOVE_PX, BESIDE_PX = (160, HEIGHT_PX), (200, 149)
AROUND_M = 5


def save_suspect(suspect: pd.DataFrame, hearing: Hearing, path: Path, title: str) -> None:
    """`suspect` is one row."""
    frame, box = int(suspect["sample_index"].item()), floats(suspect, BOX_2D)
    detections = _detections_on(box, frame, hearing)
    others = _in_frame(hearing.labels.rows, frame).drop(suspect["label"], errors="ignore")
    possible = _beside(box, frame, hearing), _from_above(suspect, others, detections)
    panels = [panel for panel in possible if panel is not None]
    width_px = WIDTH_PX - sum(panel.width + 2 for panel in panels)

    shown = np.vstack([box, *(floats(rows, BOX_2D) for rows in detections)])
    canvas = _labelled(shown, frame, others, hearing, (width_px, HEIGHT_PX))
    names = hearing.labels.taxonomy.names
    for label_box, cls_id in zip(floats(others, BOX_2D), ints(others, "cls_id"), strict=True):
        if _is_in_view(label_box[:2], canvas) and iou_matrix(box, label_box[None]).item() > 0.1:
            canvas.text(label_box[:2], names[cls_id], drawing.LABEL.colour)
    name = suspect["cls_name"].item()
    canvas.box(box[0], SUSPECT, width=3)
    said = [rows for rows in detections if len(rows)]
    for rows in said:
        canvas.box(floats(rows, BOX_2D)[0], drawing.PREDICTION)
    title_of_box = f"{name}?" if suspect["kind"].item() == MISSING else name
    canvas.text(box[0, :2] - [0, 2] / canvas.scale, title_of_box, SUSPECT.colour)
    for line, rows in enumerate(said):
        text = (
            f"{rows['run'].item()}: {names[rows['cls_id'].item()]} {rows['confidence'].item():.3g}"
        )
        at_px = np.array([4, HEIGHT_PX - 3 - 15 * (len(said) - 1 - line)])
        canvas.text(canvas.view[:2] + at_px / canvas.scale, text, drawing.PREDICTION.colour)
    drawing.save_picture(path, [canvas.image, *panels], [title, KEY])


def _in_frame(rows: pd.DataFrame, frame: int) -> pd.DataFrame:
    return rows.iloc[slice(*np.searchsorted(ints(rows, "sample_index"), [frame, frame + 1]))]


def _is_in_view(point: Floats, canvas: drawing.Canvas) -> bool:
    return bool(((point >= canvas.view[:2]) & (point < canvas.view[2:])).all())


def _detections_on(box: Floats, frame: int, hearing: Hearing) -> list[pd.DataFrame]:
    """Each run's best box there, of any class, as one row or none."""
    found = []
    for witness in hearing.witnesses:
        rows = _in_frame(witness.boxes, frame)
        iou = iou_matrix(box, floats(rows, BOX_2D))[0]
        rows = rows.assign(run=witness.name, merit=iou * rows["trust"])
        found.append(rows[iou >= hearing.settings.near_iou].nlargest(1, "merit"))
    return found


def _labelled(
    shown: Floats, frame: int, labels: pd.DataFrame, hearing: Hearing, size: tuple[int, int]
) -> drawing.Canvas:
    row = hearing.labels.frames.iloc[frame]
    image = drawing.frame_image(row)
    canvas = drawing.close_up(image, row, shown, size)
    for rows, pen in ((_in_frame(hearing.labels.regions, frame), REGION), (labels, drawing.LABEL)):
        for box in floats(rows, BOX_2D):
            canvas.box(box, pen, width=1)
    if image is None:
        corner = canvas.view[[2, 1]] - [62, 0] / canvas.scale
        canvas.text(corner, "no image", REGION.colour)
    return canvas


def _beside(box: Floats, frame: int, hearing: Hearing) -> Image.Image | None:
    """The same place in the frame before, above that in the frame after."""
    frames = [int(side[frame]) for side in hearing.neighbours.frames]
    if max(frames) == UNMATCHED:
        return None
    sheet = Image.new("RGB", (BESIDE_PX[0], HEIGHT_PX), "#11151c")
    for place, (other, word) in enumerate(zip(frames, ("before", "after"), strict=True)):
        if other != UNMATCHED:
            canvas = _labelled(
                box, other, _in_frame(hearing.labels.rows, other), hearing, BESIDE_PX
            )
            canvas.text(canvas.view[:2], word, "white")
            sheet.paste(canvas.image, (0, place * (BESIDE_PX[1] + 2)))
    return sheet


def _from_above(
    suspect: pd.DataFrame, others: pd.DataFrame, detections: list[pd.DataFrame]
) -> Image.Image | None:
    layers = [(boxes_3d(suspect), SUSPECT)]
    layers += [(boxes_3d(rows), drawing.PREDICTION) for rows in detections]
    layers = [(boxes, pen) for boxes, pen in layers if boxes.known.any()]
    if not layers:
        return None
    around = [(boxes_3d(others[boxes_3d(others).known]), drawing.LABEL)]
    return drawing.birds_eye(layers, ABOVE_PX, others=around, margin_m=AROUND_M)
