"""A user's Parquet file in batches of rows, each with the types that the whole would have."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perfeval.core.tables import Schema
from perfeval.io.cells import column_name, from_arrow
from perfeval.io.textfiles import parquet_errors, read_parquet

ROWS_PER_BATCH = 500_000
BUFFER_BYTES = 1 << 20  # of each column. Without a buffer, a whole row group is read at once


def parquet_batches(path: Path, schema: Schema, only: str | None = None) -> Iterator[pd.DataFrame]:
    """At least one, indexed by the rows' numbers in the file. `only` spares reading the others."""
    with parquet_errors(path):
        if path.is_dir():
            yield _typed(read_parquet(path, dtype_backend="pyarrow"))
            return
        with pq.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
            fields = [
                field for field in file.schema_arrow if only in (None, column_name(field.name))
            ]
            names = [field.name for field in fields] if only else None
            # Two batches are in memory at a time in any case.
            if file.metadata.num_rows <= 2 * ROWS_PER_BATCH or not _is_divisible(file, schema):
                yield _typed(file.read(names).to_pandas(types_mapper=pd.ArrowDtype))
                return
            nullable = {
                field.name
                for field in fields
                if column_name(field.name) not in schema and _has_null_integers(file, field)
            }
            first_row = 1
            for batch in file.iter_batches(ROWS_PER_BATCH, columns=names):
                stored = pa.Table.from_batches([batch]).to_pandas(types_mapper=pd.ArrowDtype)
                yield _typed(stored, first_row, nullable)
                first_row += len(batch)


def _is_divisible(file: pq.ParquetFile, schema: Schema) -> bool:
    """Not where one row says how another is read, as with numbers that are written as text."""
    stored, types = file.schema_arrow, pa.types
    indices = (stored.pandas_metadata or {}).get("index_columns", [])
    if any(isinstance(index, dict) and index["name"] is not None for index in indices):
        return False  # pandas keeps a named range in the metadata, for the whole table
    for field in stored:
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        wanted = schema.get(column_name(field.name))
        is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
        is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
        is_plain = is_number or types.is_null(kind) or (is_text and wanted == "str")
        if wanted in ("str", "float64") and not is_plain:
            return False
    return True


def _has_null_integers(file: pq.ParquetFile, field: pa.Field) -> bool:
    """Or null flags. Either takes another type than a column without nulls."""
    if not (pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)):
        return False
    batches = file.iter_batches(ROWS_PER_BATCH, columns=[field.name])
    return any(batch.column(0).null_count for batch in batches)


def _typed(
    stored: pd.DataFrame, first_row: int = 1, nullable: Collection[str] = ()
) -> pd.DataFrame:
    if levels := [name for name in stored.index.names if name is not None and name not in stored]:
        stored = stored.reset_index(levels)
    stored.index = pd.RangeIndex(first_row, first_row + len(stored), name="row")
    columns = {
        place: from_arrow(column, has_nulls=name in nullable)
        for place, (name, column) in enumerate(stored.items())
    }
    header = pd.Index([column_name(name) for name in stored], dtype="str")
    return pd.DataFrame(columns, stored.index, copy=False).set_axis(header, axis=1)
