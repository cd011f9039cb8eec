"""A view's match tables, as Parquet files in its folder."""

from pathlib import Path

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.spooling import stacked
from perfeval.core.tables import floats, ints
from perfeval.evaluation.match_tables import Matches, Schema, schemas, typed
from perfeval.evaluation.protocol import Protocol
from perfeval.io.parquet import parquet_parts, write_parquet
from perfeval.io.textfiles import parquet_errors

FOLDER = "matches"
CURE = "Restore the folder, or remove it to have it made again."


def write_matches(view_folder: Path, matches: Matches) -> None:
    (view_folder / FOLDER).mkdir(parents=True, exist_ok=True)
    for name, table in vars(matches).items():
        write_parquet(view_folder / FOLDER / f"{name}.parquet", table)


def read_matches(view_folder: Path, protocol: Protocol) -> Matches | None:
    """None if the run has none."""
    folder = view_folder / FOLDER
    if not folder.is_dir():
        return None
    tables = {
        name: _read(folder / f"{name}.parquet", schema)
        for name, schema in schemas(protocol).items()
    }
    confidence = floats(tables["detections"], "confidence")
    label_ids = (ints(tables[name], "label_id") for name in ("labels", "records"))
    if any((keys[1:] < keys[:-1]).any() for keys in (confidence[::-1], *label_ids)):
        raise InputError(f"The rows in {folder} were put into another order. {CURE}")
    return Matches(**tables)


def _read(path: Path, schema: Schema) -> pd.DataFrame:
    try:
        with parquet_errors(path):
            return stacked(typed(part, schema) for part in parquet_parts(path))
    except KeyError as error:
        raise InputError(f"{path.parent} lacks a column ({error}). {CURE}") from error
