"""The few rows of a long table that pictures show, as arrays. Pandas would take longer to pick
them out for each picture than it takes to draw it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.tables import BOX_2D, BOX_3D, CENTER, SIZE
from perfeval.reporting.terms import Row


def box_columns(side: str = "") -> list[str]:
    """Those of the 2D and the 3D box. In a record, of the side "gt" or "pred"."""
    if not side:
        return [*BOX_2D, *BOX_3D]
    in_metres = (f"{side}_{name}_m" for name in (*CENTER, *SIZE))
    return [*(f"{side}_{name}" for name in BOX_2D), *in_metres, f"{side}_yaw_deg"]


def rows_at(table: pd.DataFrame, places: Ints, columns: Iterable[str]) -> list[Row]:
    """With those of the columns that the table has."""
    values = {name: table[name].array.take(places).tolist() for name in columns if name in table}
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


@dataclass(frozen=True)
class Shapes:
    places: Ints  # in their table
    frames: Ints
    cls_ids: Ints
    boxes: Floats
    solids: Boxes3D

    @classmethod
    def on_frames(cls, table: pd.DataFrame, is_wanted: Mask, side: str = "") -> "Shapes":
        """`is_wanted` is by frame."""
        places = np.flatnonzero(is_wanted[table["sample_index"].to_numpy()])
        columns = ["sample_index", "cls_id", *box_columns(side)]
        values = [np.asarray(table[name].array.take(places), float) for name in columns]
        return cls._of(places, np.column_stack(values), side)

    @classmethod
    def of_rows(cls, rows: Sequence[Row], side: str = "") -> "Shapes":
        columns = ["sample_index", "cls_id", *box_columns(side)]
        values = np.array([[row[name] for name in columns] for row in rows], float)
        return cls._of(np.arange(len(rows)), values, side)

    @classmethod
    def _of(cls, places: Ints, values: Floats, side: str) -> "Shapes":
        frames, cls_ids = values[:, :2].astype(np.int64).T
        yaw_rad = np.radians(values[:, 12]) if side else values[:, 12]
        solids = Boxes3D(values[:, 6:9], values[:, 9:12], yaw_rad)
        return cls(places, frames, cls_ids, values[:, 2:6], solids)

    def __getitem__(self, rows: Mask | Ints) -> "Shapes":
        return Shapes(
            self.places[rows],
            self.frames[rows],
            self.cls_ids[rows],
            self.boxes[rows],
            self.solids[rows],
        )

    def __len__(self) -> int:
        return len(self.places)

    def flags(self, table: pd.DataFrame, column: str) -> Mask:
        return np.asarray(table[column].array.take(self.places), bool)
