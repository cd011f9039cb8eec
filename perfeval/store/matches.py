"""A view's match tables, as Parquet files in its folder."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.spooling import stacked
from perfeval.evaluation.match_tables import Matches, Schema, schemas, typed
from perfeval.evaluation.protocol import Protocol
from perfeval.io.parquet import write_parquet
from perfeval.store.long_tables import stored_parts

FOLDER = "matches"
CURE = "Restore the folder, or remove it to have it made again."
ROWS_PER_PART = 131_072
# What each table is sorted by: rising, or falling.
ORDERS = {"labels": ("label_id", 1), "records": ("label_id", 1), "detections": ("confidence", -1)}


def write_matches(view_folder: Path, matches: Matches) -> None:
    (view_folder / FOLDER).mkdir(parents=True, exist_ok=True)
    for name, table in vars(matches).items():
        write_parquet(view_folder / FOLDER / f"{name}.parquet", table)


def read_matches(view_folder: Path, protocol: Protocol) -> Matches | None:
    """None if the run has none."""
    if not (view_folder / FOLDER).is_dir():
        return None
    tables = schemas(protocol).items()
    return Matches(**{name: read_table(view_folder, name, schema) for name, schema in tables})


def read_table(view_folder: Path, name: str, schema: Schema) -> pd.DataFrame:
    """Only the columns of the schema are read."""
    return stacked(table_parts(view_folder, name, schema))


def table_parts(view_folder: Path, name: str, schema: Schema) -> Iterator[pd.DataFrame]:
    folder, last = view_folder / FOLDER, -np.inf
    key, sign = ORDERS.get(name, (None, 0))
    for part in stored_parts(folder / f"{name}.parquet", ROWS_PER_PART, list(schema)):
        try:
            rows = typed(part, schema)
        except KeyError as error:
            raise InputError(f"{folder} lacks a column ({error}). {CURE}") from error
        if key in schema:
            rising = np.append(last, sign * rows[key].to_numpy())
            if (rising[1:] < rising[:-1]).any():
                raise InputError(f"The rows in {folder} were put into another order. {CURE}")
            last = rising[-1]
        yield rows
