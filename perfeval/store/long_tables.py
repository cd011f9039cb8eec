"""Reading the tables that a run stored, which may be too long for memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from perfeval.core.spooling import ROWS_PER_STEP
from perfeval.io.parquet_batches import BUFFER_BYTES
from perfeval.io.textfiles import parquet_errors


def stored_parts(
    path: Path,
    rows_per_part: int = ROWS_PER_STEP,
    columns: Sequence[str] | None = None,
    categories: Sequence[str] | None = None,
) -> Iterator[pd.DataFrame]:
    """At least one. The `categories` are columns of text that are not spelled out for each row."""
    with (
        parquet_errors(path),
        pq.ParquetFile(
            path, read_dictionary=categories, buffer_size=BUFFER_BYTES, pre_buffer=False
        ) as file,
    ):
        if file.metadata.num_rows <= rows_per_part:
            batches = [file.read(columns, use_threads=False)]
        else:
            batches = file.iter_batches(rows_per_part, columns=columns, use_threads=False)
        for batch in batches:
            yield batch.to_pandas(split_blocks=True, use_threads=False)
