"""Any row of the table of objects, in its image and from above, among the others of its frame."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.tables import BOX_2D, boxes_3d, cameras_of, floats
from perfeval.io.images import Pixels
from perfeval.reporting import drawing
from perfeval.reporting.plain_words import ERROR_KINDS
from perfeval.reporting.surroundings import record_boxes

PENS = {
    "ignored": drawing.Pen("#9aa6b6", 5),
    "found": drawing.FOUND,
    "false": drawing.FALSE,
    "missed": drawing.MISSED,
}
KEY = "solid green: found, dashed red: missed, dotted yellow: false, orange: detection"
PREDICTED_BOX = [f"pred_{name}" for name in BOX_2D]
AROUND_M = 5


@dataclass(frozen=True)
class FrameObjects:
    """One frame's rows of a view's table. `row` is an index label of `objects`."""

    frame: pd.DataFrame  # its one row
    objects: pd.DataFrame
    records: pd.DataFrame
    in_metres: bool  # draws wire frames in place of 2D boxes
    image: Pixels | None

    @classmethod
    def of(
        cls,
        sample_index: int,
        frames: pd.DataFrame,
        objects: pd.DataFrame,
        records: pd.DataFrame,
        in_metres: bool,
    ) -> "FrameObjects":
        """The tables may hold other frames too."""
        frame = frames.iloc[[sample_index]]
        objects, records = (
            rows[rows["sample_index"] == sample_index] for rows in (objects, records)
        )
        return cls(frame, objects, records, in_metres, drawing.frame_image(frame.iloc[0]))

    def panels(self, row: int) -> list[Image.Image]:
        """Close up and from above. Without an image, a 3D box is shown from above alone."""
        if not boxes_3d(self.objects.loc[[row]]).known[0]:
            width_px = drawing.PANEL_PX[0] + drawing.BIRDS_EYE_PX[0]
            return [self.close_up(row, (width_px, drawing.PANEL_PX[1]))]
        if self.image is None:
            return [self.from_above(row, drawing.PANEL_PX)]
        return [self.close_up(row), self.from_above(row)]

    def save(self, row: int, path: Path) -> str:
        """Returns its caption."""
        text = caption(self.objects.loc[[row]].iloc[0])
        drawing.save_picture(path, self.panels(row), [text, KEY])
        return text

    def close_up(self, row: int, size: tuple[int, int] = drawing.PANEL_PX) -> Image.Image:
        box = floats(self.objects.loc[[row]], BOX_2D)
        return self._drawn(drawing.close_up(self.image, self.frame.iloc[0], box, size), row)

    def whole_frame(self, row: int | None, width_px: int = drawing.FRAME_WIDTH_PX) -> Image.Image:
        return self._drawn(drawing.whole_frame(self.image, self.frame.iloc[0], width_px), row)

    def from_above(self, row: int, size: tuple[int, int] = drawing.BIRDS_EYE_PX) -> Image.Image:
        """The row must have a 3D box."""
        chosen = self.objects.loc[[row]]
        layers = [(boxes_3d(chosen), PENS[chosen["outcome"].iloc[0]])]
        if (detected := record_boxes(self._record(row), "pred")).known.any():
            layers.append((detected, drawing.PREDICTION))
        others = self.objects.drop(row)
        others = others[boxes_3d(others).known]
        around = [(boxes_3d(others[others["outcome"] == name]), pen) for name, pen in PENS.items()]
        return drawing.birds_eye(layers, size, others=around, margin_m=AROUND_M)

    def _record(self, row: int) -> pd.DataFrame:
        gt_index = self.objects["gt_index"].loc[row]
        return self.records[self.records["gt_index"] == (-1 if pd.isna(gt_index) else gt_index)]

    def _drawn(self, canvas: drawing.Canvas, row: int | None) -> Image.Image:
        for outcome, pen in PENS.items():
            rows = self.objects[self.objects["outcome"] == outcome]
            self._outline(canvas, floats(rows, BOX_2D), boxes_3d(rows), pen, 1)
        if row is None:
            return canvas.image
        chosen, record = self.objects.loc[[row]], self._record(row)
        box, pen = floats(chosen, BOX_2D), PENS[chosen["outcome"].iloc[0]]
        detected = floats(record, PREDICTED_BOX), record_boxes(record, "pred")
        self._outline(canvas, *detected, drawing.PREDICTION, 2)
        self._outline(canvas, box, boxes_3d(chosen), pen, 3)
        if pd.notna(other_class := chosen["confused_with"].iloc[0]):
            canvas.text(box[0, :2], chosen["cls_name"].iloc[0], pen.colour)
            others = self.objects[self.objects["cls_name"] == other_class]
            for _, other in others[_touching(floats(others, BOX_2D), box[0])].iterrows():
                corner = other[["x1", "y2"]].to_numpy(float) + 16 / canvas.scale * [0, 1]
                canvas.text(corner, other_class, PENS[other["outcome"]].colour)
        return canvas.image

    def _outline(
        self, canvas: drawing.Canvas, boxes: Floats, solids: Boxes3D, pen: drawing.Pen, width: int
    ) -> None:
        camera = cameras_of(self.frame)
        as_solid = solids.known & self.in_metres & camera.calibrated[0]
        if as_solid.any():
            canvas.solids(solids[as_solid], camera, pen, width)
        canvas.boxes(boxes[~as_solid], pen, width)


def _touching(boxes: Floats, box: Floats) -> Mask:
    return np.all((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2]), axis=1)


def caption(row: pd.Series) -> str:
    text = row["cls_name"] + (f" at {row['range_m']:.0f} m" if pd.notna(row["range_m"]) else "")
    text += ": false detection" if row["outcome"] == "false" else f": {row['outcome']}"
    if pd.notna(row["confidence"]):
        text += f" at confidence {row['confidence']:.2f}"
    if pd.notna(row["z_signed_m"]):
        text += f", {abs(row['z_signed_m']):.2f} m too {'far' if row['z_signed_m'] > 0 else 'near'}"
    if pd.notna(row["confused_with"]):
        relation = "on a label of" if row["outcome"] == "false" else "taken for"
        text += f", {relation} {row['confused_with']}"
    elif pd.notna(row["error_kind"]) and row["error_kind"] != "missed":
        text += f" ({ERROR_KINDS[row['error_kind']][0]})"
    return text
