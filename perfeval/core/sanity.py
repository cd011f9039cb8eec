"""The `box_sanity` check: refuses boxes that a skipped transform or a wrong unit would give."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats, Mask
from perfeval.core.tables import BOX_2D, BOX_3D, SIZE, conform, floats, has_any, positions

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
    _refuse_bad_boxes(rows, frames, source, box_layout, _is_normalised(rows))


def sane_batches(
    batches: Iterable[pd.DataFrame],
    frames: pd.DataFrame,
    source: str,
    box_layout: str | None = None,
    columns: list[str] | None = None,
) -> Iterator[pd.DataFrame]:
    """`refuse_bad_boxes` of a table, or of its `columns`, whose batches are handed on."""
    first, all_normalised = None, True
    for batch in batches:
        rows = batch[columns] if columns else batch
        _refuse_bad_boxes(rows, frames, source, box_layout, is_normalised=False)
        if all_normalised and not rows.empty:
            first = rows.iloc[:1] if first is None else first
            all_normalised = _is_normalised(rows)
        yield batch
    if all_normalised and first is not None:
        refuse_bad_boxes(first, frames, source, box_layout)


def _is_normalised(rows: pd.DataFrame) -> bool:
    return not rows.empty and all(
        np.abs(floats(rows, name)).max() <= MAX_NORMALISED for name in BOX_2D
    )


def _refuse_bad_boxes(
    rows: pd.DataFrame,
    frames: pd.DataFrame,
    source: str,
    box_layout: str | None,
    is_normalised: bool,
) -> None:
    if rows.empty:
        return
    x1, y1, x2, y2 = corners = [floats(rows, name) for name in BOX_2D]

    def refuse(wrong: Mask, problem: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            box = ", ".join(f"{values[row]:g}" for values in corners)
            raise InputError(
                f"box_sanity: {source}, {rows.index.name or 'row'} {rows.index[row]}"
                f" (frame {rows['frame_name'].iloc[row]}, corners {box}): {problem}."
            )

    refuse(~_all_finite(corners), "the box is not finite. Correct or remove the row")
    cure = f"Give {box_layout}" if box_layout else "Correct or remove it"
    refuse((x2 < x1) | (y2 < y1), f"the box is inverted: its size is negative. {cure}")
    refuse(
        np.array([is_normalised]),
        f"every box lies within the first pixels, so its unit is wrong. {cure}",
    )
    outside = _far_outside(x1, x2, rows, frames, "width")
    outside |= _far_outside(y1, y2, rows, frames, "height")
    refuse(outside, f"the box is far outside the image. {cure}")
    if "confidence" in rows:
        refuse(~np.isfinite(floats(rows, "confidence")), "the confidence is not a finite number")

    solid = conform(rows, dict.fromkeys([*BOX_3D, "edge_yaw"], "float64"))
    refuse(
        ~_all_finite([floats(solid, name) for name in BOX_3D]) & has_any(solid, BOX_3D),
        f"the 3D box is incomplete. Give all of {', '.join(BOX_3D)}, or none",
    )
    refuse(
        np.any([floats(solid, name) <= 0 for name in SIZE], axis=0),
        "a 3D size is not positive. Give metres",
    )
    refuse(
        np.any([np.abs(floats(solid, name)) > MAX_YAW_RAD for name in ("yaw", "edge_yaw")], axis=0),
        "yaw is too large. Give radians, not degrees",
    )


def _all_finite(columns: list[Floats]) -> Mask:
    finite: Mask = np.all([np.isfinite(values) for values in columns], axis=0)
    return finite


def _far_outside(
    low: Floats, high: Floats, rows: pd.DataFrame, frames: pd.DataFrame, side: str
) -> Mask:
    """Along the images' width or height."""

    def beyond(low: Floats, high: Floats, size: Floats | float) -> Mask:
        apart = (low > size * (1 + MAX_GAP)) | (high < -size * MAX_GAP)
        return apart | (high > size * (1 + MAX_REACH)) | (low < -size * MAX_REACH)

    # Finding a box's frame is slow, and needless if the box fits even the smallest image.
    outside = beyond(low, high, frames[side].min())
    if len(doubted := np.flatnonzero(outside)):
        frame = positions(rows["frame_name"].iloc[doubted], frames["frame_name"])
        outside[doubted] = beyond(low[doubted], high[doubted], floats(frames, side)[frame])
    return outside
