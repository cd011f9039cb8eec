"""A large JSON array of rows, read by DuckDB: in little memory, and beside other threads.

DuckDB does not say well what is wrong with a file. So any doubt gives None, and msgspec decides.
"""

import glob
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

ROWS_PER_BATCH = 300_000
CLOSING_BYTES = 1000
Columns = dict[str, pa.ChunkedArray]


def read_large_table(
    path: Path, kind: type[msgspec.Struct], schema: pa.Schema, only: str | None
) -> Columns | None:
    """`schema` has the type of each field of `kind`. `only` names a flag of the rows to keep."""
    import duckdb

    if not _is_closed(path):  # DuckDB takes a file that is cut short after a comma
        return None
    types = {field.name: _sql_type(field.type) for field in schema}
    parts = [schema.empty_table()]
    try:
        with duckdb.connect(config={"threads": 1, "temp_directory": ""}) as database:
            database.execute("SET enable_progress_bar = false")
            rows = database.read_json(
                glob.escape(str(path)), format="array", columns=types, hive_partitioning=False
            )
            for batch in rows.arrow(ROWS_PER_BATCH):
                if (part := _completed(pa.table(batch).cast(schema), kind)) is None:
                    return None
                parts.append(part.filter(part[only]) if only else part)
    except (duckdb.Error, pa.ArrowException, OSError):
        return None
    return dict(zip(schema.names, pa.concat_tables(parts).columns, strict=True))


def _is_closed(path: Path) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - CLOSING_BYTES, 0))
        return b"".join(stream.read().split()).endswith(b"}]")


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_fixed_size_list(kind):
        return f"{_sql_type(kind.value_type)}[{kind.list_size}]"
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    return {pa.float64(): "DOUBLE", pa.bool_(): "BOOLEAN", pa.large_string(): "VARCHAR"}[kind]


def _completed(rows: pa.Table, kind: type[msgspec.Struct]) -> pa.Table | None:
    """With defaults for the fields that no row has. None if a value is missing or not finite."""
    columns = {}
    for field in msgspec.structs.fields(kind):
        column = rows[field.name]
        if column.null_count == len(rows) and not field.required:
            column = pa.repeat(pa.scalar(field.default, column.type), len(rows))
        elif column.null_count and field.default is not None:
            return None
        values = column
        if pa.types.is_nested(column.type) and (values := pc.list_flatten(column)).null_count:
            return None
        if values.type == pa.float64() and not pc.all(pc.is_finite(values), min_count=0).as_py():
            return None
        columns[field.name] = column
    return pa.table(columns)
