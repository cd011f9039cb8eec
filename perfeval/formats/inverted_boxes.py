"""Negative widths and heights, in formats that give a box by its size."""

from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError


def without_inverted_boxes(
    rows: pd.DataFrame, account: Account, path: Path, layout: str
) -> pd.DataFrame:
    """Some detectors regress a few such boxes. Where most are, the file has another layout."""
    inverted = ((rows["x2"] < rows["x1"]) | (rows["y2"] < rows["y1"])).to_numpy()
    places = [f"{rows.index.name} {place}" for place in rows.index[inverted]]
    if 2 * len(places) > len(rows):
        raise InputError(
            f"box_sanity: {path}, {places[0]}: the width or height is negative, as in"
            f" {len(places):,} of its {len(rows):,} boxes. Give {layout}."
        )
    why, cure = "the width or height is negative", "Clip sizes at zero when you export them."
    account.leave_out("predictions", "rows", "inverted_box", len(places), why, places, cure)
    return rows[~inverted]
