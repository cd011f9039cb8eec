"""A table of labels or predictions, and the columns that it needs."""

from collections.abc import Collection, Iterator

import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.errors import listing
from perfeval.core.tables import BOX_2D, BOX_3D, Schema, conform, has_any
from perfeval.io.dataframes import TableSource
from perfeval.io.table_files import table_batches
from perfeval.io.textfiles import refuse_first

INSTANT = "sample_token"


def read_boxes(
    source: TableSource, schema: Schema, always: list[str], side: Side, account: Account
) -> pd.DataFrame:
    """All of `box_batches` at once."""
    return pd.concat(box_batches(source, schema, always, side, account))


def box_batches(
    source: TableSource, schema: Schema, always: list[str], side: Side, account: Account
) -> Iterator[pd.DataFrame]:
    """With the column `frame_name`. Where that is empty, `sample_token` names the instant.

    There is at least one batch, and `account` is whole after the last.
    """

    def required(columns: Collection[str]) -> list[str]:
        if sum(name in columns for name in BOX_3D) < len(BOX_3D) / 2:
            return ["frame_name", *always, *BOX_2D]
        return always if INSTANT in columns else ["frame_name", *always]

    batches = table_batches(
        source,
        schema,
        required,
        side,
        account,
        keep_others=side == "labels",
        stand_ins={INSTANT: "frame_name"},
    )
    return (_checked(rows, source) for rows in batches)


def _checked(rows: pd.DataFrame, source: TableSource) -> pd.DataFrame:
    rows = rows.assign(**conform(rows, {"frame_name": "str"}))
    problem = "frame_name is empty. Fill it in or remove the row"
    is_placed = has_any(rows, ["frame_name", INSTANT])
    refuse_first(pd.Series(~is_placed, rows.index), source, problem)
    is_flat = has_any(rows, BOX_2D)
    for name in BOX_2D:
        problem = f"{name} is empty. Give all of {listing(BOX_2D)}, or none beside a 3D box"
        refuse_first(pd.Series(is_flat & ~has_any(rows, [name]), rows.index), source, problem)
    return rows
