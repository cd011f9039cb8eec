"""Writing long tables, some rows at a time."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perfeval.core.spooling import parts_of


def write_parquet(
    path: Path,
    table: pd.DataFrame | Iterable[pd.DataFrame],
    metadata: dict[bytes, bytes] | None = None,
) -> None:
    """Of a table, or of its parts. `metadata` takes the place of what pandas would note."""
    parts = parts_of(table) if isinstance(table, pd.DataFrame) else iter(table)
    first = next(parts)
    # Text that is all null in the first part has a type only in the whole table.
    whole = table if isinstance(table, pd.DataFrame) else first
    schema = pa.Schema.from_pandas(whole, preserve_index=False)
    schema = schema.with_metadata(metadata) if metadata else schema
    # Only text repeats enough to repay the time that a dictionary takes.
    texts = list(first.select_dtypes(["str", "category"]))
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=False) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False, nthreads=1))
    pa.default_memory_pool().release_unused()  # else it adds to the peak of what is written next
