"""A table of labels or predictions, and the columns that it needs."""

from collections.abc import Collection

import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.errors import listing
from perfeval.core.tables import BOX_2D, BOX_3D, Schema
from perfeval.io.dataframes import TableSource
from perfeval.io.table_files import read_table
from perfeval.io.textfiles import refuse_first

INSTANT = "sample_token"


def read_boxes(
    source: TableSource, schema: Schema, always: list[str], side: Side, account: Account
) -> pd.DataFrame:
    """With the column `frame_name`. Where that is empty, `sample_token` names the instant."""

    def required(columns: Collection[str]) -> list[str]:
        if sum(name in columns for name in BOX_3D) < len(BOX_3D) / 2:
            return ["frame_name", *always, *BOX_2D]
        return always if INSTANT in columns else ["frame_name", *always]

    rows = read_table(
        source,
        schema,
        required,
        side,
        account,
        keep_others=side == "labels",
        stand_ins={INSTANT: "frame_name"},
    )
    names = rows.reindex(columns=["frame_name", INSTANT])
    problem = "frame_name is empty. Fill it in or remove the row"
    refuse_first(names.isna().all(axis=1), source, problem)
    pixels = rows.reindex(columns=BOX_2D).notna()
    is_flat = pixels.any(axis=1)
    for name in BOX_2D:
        problem = f"{name} is empty. Give all of {listing(BOX_2D)}, or none beside a 3D box"
        refuse_first(is_flat & ~pixels[name], source, problem)
    return rows.assign(frame_name=names["frame_name"].astype("str"))
