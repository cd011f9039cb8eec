"""Tables in the cache folder: written whole, shared by parallel jobs, rebuilt if damaged."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from perfeval.core.account import Account, LeftOut, Side, Unit
from perfeval.io.paths import written_atomically

log = logging.getLogger(__name__)


def load_entry(path: Path) -> pd.DataFrame | None:
    """None when the entry is absent or damaged."""
    try:
        table: pd.DataFrame = pq.read_table(path, page_checksum_verification=True).to_pandas()
    except FileNotFoundError:
        return None
    except (pa.ArrowException, OSError, ValueError):
        log.warning("Rebuilding the damaged cache entry %s", path)
        return None
    return table


def store_entry(path: Path, table: pd.DataFrame) -> None:
    with written_atomically(path) as scratch:
        table.to_parquet(scratch, write_page_checksum=True, use_dictionary=False)


def cached_tables(
    folder: Path, names: list[str], build: Callable[[], dict[str, pd.DataFrame]]
) -> list[pd.DataFrame]:
    """The named tables of the entry `folder`, which `build` makes all at once."""
    with FileLock(f"{folder}.lock"):
        found = [load_entry(folder / f"{name}.parquet") for name in names]
        if all(table is not None for table in found):
            return [table for table in found if table is not None]
        built = build()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, table in built.items():
            store_entry(folder / f"{name}.parquet", table)
        return [built[name] for name in names]


def account_as_table(account: Account) -> pd.DataFrame:
    """To cache beside the tables that it accounts for."""
    parts = list(account.read.items()), account.left_out, account.doubts
    return pd.DataFrame({"json": [msgspec.json.encode(parts).decode()]})


def account_of_table(table: pd.DataFrame) -> Account:
    parts = tuple[list[tuple[tuple[Side, Unit], int]], list[LeftOut], list[str]]
    read, left_out, doubts = msgspec.json.decode(table["json"].iloc[0], type=parts)
    return Account(Counter(dict(read)), left_out, doubts)
