"""A view's match tables, as Parquet files in its folder."""

from dataclasses import fields
from pathlib import Path

from perfeval.core.errors import InputError
from perfeval.evaluation.match_tables import Matches
from perfeval.evaluation.protocol import Protocol
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import read_parquet

FOLDER = "matches"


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
        entry.name: read_parquet(folder / f"{entry.name}.parquet") for entry in fields(Matches)
    }
    try:
        return Matches.joined([Matches.declared(protocol, **tables)])
    except KeyError as error:
        raise InputError(
            f"{folder} lacks a column ({error}). Restore it, or remove it to have it made again."
        ) from error
