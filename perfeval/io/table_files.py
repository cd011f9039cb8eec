"""A user's CSV file, Parquet file or DataFrame, with an account of its rows and columns."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import chain, count
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.errors import InputError, listing
from perfeval.core.tables import Schema
from perfeval.io.cells import column_name, from_arrow, in_schema_types, inferred
from perfeval.io.dataframes import GivenTable, TableSource, read_dataframe
from perfeval.io.textfiles import read_parquet, read_text, refuse_first

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
ROW_NUMBERS = r"|unnamed:_\d+"  # the header that a spreadsheet or a DataFrame gives them


def read_table(
    path: TableSource,
    schema: Schema,
    required: Collection[str] | Callable[[Collection[str]], Collection[str]],
    side: Side,
    account: Account,
    aliases: Mapping[str, str] | None = None,
    *,
    keep_others: bool = False,
    stand_ins: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The schema's columns that the file has, indexed by what a message calls each row.

    An alias stands for its column where the file lacks that one. A stand-in is read, as text, only
    if its column is absent or has a gap. `account` takes in the table.
    """
    aliases, stand_ins = aliases or {}, stand_ins or {}
    widest = {**schema, **dict.fromkeys(stand_ins, "str")}
    is_text = isinstance(path, Path) and path.suffix.lower() != ".parquet"
    if isinstance(path, GivenTable):
        table = read_dataframe(path.rows, widest, {*widest, *aliases})
    else:
        table = _read_delimited(path, {*widest, *aliases}) if is_text else _read_parquet(path)
    renamed = {old: new for old, new in aliases.items() if old in table and new not in table}
    table = table.rename(columns=renamed)
    if any(name in table and _has_gaps(table, column) for name, column in stand_ins.items()):
        schema = widest
    required = required(table.columns) if callable(required) else required
    if missing := [name for name in required if name not in table]:
        raise InputError(
            f"{path} has no column {listing(missing)}; its columns are"
            f" {listing(table.columns, 30)}. Add or rename them."
        )
    account.take_in(side, "files", isinstance(path, Path))
    account.take_in(side, "rows", len(table))
    account.take_in(side, "columns", len(table.columns))
    nameless = table.columns.str.fullmatch(ROW_NUMBERS)
    why = "it has no name, like a table's row numbers"
    account.leave_out(side, "columns", "nameless", nameless.sum(), why)

    known = table.columns.isin(list(schema))
    table, others = table.loc[:, known], table.loc[:, ~known & ~nameless]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{path} has the column {twice} twice. Remove one.")
    table, decimal_comma = in_schema_types(table, schema, path)
    for name in required:
        refuse_first(table[name].isna(), path, f"{name} is empty. Fill it in or remove the row")

    likely = _likely_meant(others.columns, [name for name in schema if name not in table])
    if not keep_others:
        why, cure = "perfeval reads no such column", likely or "Rename or remove such columns."
        account.leave_out(side, "columns", "unknown_column", others.shape[1], why, others, cure)
        return table
    if likely:
        account.doubts.append(f"{path.name} has columns that serve only for slices. {likely}")
    for name, (_, column) in zip(_numbered(others.columns), others.items(), strict=True):
        table[name] = inferred(column, decimal_comma, path) if is_text else column
    return table


def _has_gaps(table: pd.DataFrame, name: str) -> bool:
    columns = table.loc[:, table.columns == name].astype("str").fillna("")
    return columns.shape[1] == 0 or bool(columns.iloc[:, 0].str.strip().eq("").any())


def _numbered(headers: Iterable[str]) -> list[str]:
    """A repeated name is numbered: colour_2."""
    names: list[str] = []
    for header in headers:
        spellings = chain([header], (f"{header}_{number}" for number in count(2)))
        names.append(next(name for name in spellings if name not in names))
    return names


def _likely_meant(names: Iterable[str], absent: list[str]) -> str:
    pairs = [
        f"{name} to {similar}"
        for name in names
        for similar in get_close_matches(name, absent, 1, cutoff=0.85)
    ]
    return f"If that is what is meant, rename {listing(pairs)}." if pairs else ""


def _read_parquet(path: Path) -> pd.DataFrame:
    stored = read_parquet(path, dtype_backend="pyarrow")
    if levels := [name for name in stored.index.names if name is not None and name not in stored]:
        stored = stored.reset_index(levels)
    stored.index = pd.RangeIndex(1, len(stored) + 1, name="row")
    columns = {place: from_arrow(column) for place, (_, column) in enumerate(stored.items())}
    header = pd.Index([column_name(name) for name in stored], dtype="str")
    return pd.DataFrame(columns, stored.index, copy=False).set_axis(header, axis=1)


def _read_delimited(path: Path, expected: set[str]) -> pd.DataFrame:
    lines = read_text(path).split("\n")

    def known_columns(place: tuple[int, str]) -> int:
        cells = lines[place[0]].split(place[1])
        return len({column_name(cell.strip('" ')) for cell in cells} & expected)

    # The header is the line, and the delimiter, that give the most of the expected names.
    top = range(min(len(lines), MAX_TITLE_LINES))
    start, delimiter = max(((row, mark) for row in top for mark in DELIMITERS), key=known_columns)
    reader = csv.reader(
        (line + "\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True
    )
    try:
        header = [column_name(cell) for cell in next(reader, [])]
        numbered = ((start + reader.line_num, cells) for cells in reader)
        rows = {line: cells for line, cells in numbered if "".join(cells).strip()}
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}.") from error
    while header and not header[-1]:
        header.pop()
    width = len(header)
    for line, cells in rows.items():
        if len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(
                f"{path}, line {line}: {len(cells)} fields, but the header has {width}. The file is"
                f" cut short, or a value holds an unquoted '{delimiter}'. Export it again."
            )
    index = pd.Index(list(rows), name="line", dtype="int64")
    body = [cells[:width] for cells in rows.values()]
    return pd.DataFrame(body, index, pd.Index(header, dtype="str"), dtype="str")
