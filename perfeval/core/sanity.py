"""The `box_sanity` check: refuses boxes that a skipped transform or a wrong unit would give."""

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Mask
from perfeval.core.tables import BOX_2D, BOX_3D, IMAGE_SIZE, SIZE, floats, positions

# In image sizes: how far off the image a box may begin, and how far beyond it a box may reach.
MAX_GAP, MAX_REACH = 0.1, 3.0
MAX_NORMALISED = 1.5
MAX_YAW_RAD = 4 * np.pi


def refuse_bad_boxes(
    rows: pd.DataFrame, frames: pd.DataFrame, source: str, box_layout: str | None = None
) -> None:
    """Every row must belong to one of `frames`. The index of `rows` names the place in the file.

    `box_layout` completes "Give ..." with how the source's format writes a 2D box.
    """
    if rows.empty:
        return
    boxes = floats(rows, BOX_2D)
    low, high = boxes[:, :2], boxes[:, 2:]
    size = floats(frames, IMAGE_SIZE)[positions(rows["frame_name"], frames["frame_name"])]

    def refuse(wrong: Mask, problem: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            box = ", ".join(f"{value:g}" for value in boxes[row])
            raise InputError(
                f"box_sanity: {source}, {rows.index.name or 'row'} {rows.index[row]}"
                f" (frame {rows['frame_name'].iloc[row]}, corners {box}): {problem}."
            )

    refuse(~np.isfinite(boxes).all(axis=1), "the box is not finite. Correct or remove the row")
    cure = f"Give {box_layout}" if box_layout else "Correct or remove it"
    refuse((high < low).any(axis=1), f"the box is inverted: its size is negative. {cure}")
    refuse(
        np.full(len(rows), np.abs(boxes).max() <= MAX_NORMALISED),
        f"every box lies within the first pixels, so its unit is wrong. {cure}",
    )
    apart = (low > size * (1 + MAX_GAP)) | (high < -size * MAX_GAP)
    reaching = (high > size * (1 + MAX_REACH)) | (low < -size * MAX_REACH)
    refuse((apart | reaching).any(axis=1), f"the box is far outside the image. {cure}")
    if "confidence" in rows:
        refuse(~np.isfinite(floats(rows, "confidence")), "the confidence is not a finite number")

    solid = rows.reindex(columns=BOX_3D)
    values = [floats(solid, name) for name in BOX_3D]
    refuse(
        ~np.all([np.isfinite(column) for column in values], 0)
        & solid.notna().to_numpy().any(axis=1),
        f"the 3D box is incomplete. Give all of {', '.join(BOX_3D)}, or none",
    )
    refuse((solid[SIZE] <= 0).to_numpy().any(axis=1), "a 3D size is not positive. Give metres")
    angles = floats(rows.reindex(columns=["yaw", "edge_yaw"]), ["yaw", "edge_yaw"])
    refuse(
        (np.abs(angles) > MAX_YAW_RAD).any(axis=1), "yaw is too large. Give radians, not degrees"
    )
