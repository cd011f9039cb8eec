"""Writing long tables."""

from pathlib import Path

import pandas as pd
import pyarrow as pa


def write_parquet(path: Path, table: pd.DataFrame) -> None:
    # Only text repeats enough to repay the time that a dictionary takes.
    texts = list(table.select_dtypes(["str", "category"]))
    table.to_parquet(path, index=False, use_dictionary=texts, write_statistics=False)
    pa.default_memory_pool().release_unused()  # else it adds to the peak of what is written next
