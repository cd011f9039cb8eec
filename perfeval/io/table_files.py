"""A user's CSV file, Parquet file or DataFrame, with an account of its rows and columns."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import partial
from itertools import chain, count
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.errors import InputError, listing
from perfeval.core.tables import Schema
from perfeval.io.cells import column_name, in_schema_types, inferred
from perfeval.io.dataframes import GivenTable, TableSource, read_dataframe
from perfeval.io.parquet_batches import parquet_batches
from perfeval.io.textfiles import read_text, refuse_first

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
ROW_NUMBERS = r"|unnamed:_\d+"  # the header that a spreadsheet or a DataFrame gives them


Required = Collection[str] | Callable[[Collection[str]], Collection[str]]


def read_table(
    path: TableSource,
    schema: Schema,
    required: Required,
    side: Side,
    account: Account,
    aliases: Mapping[str, str] | None = None,
    *,
    keep_others: bool = False,
) -> pd.DataFrame:
    """All of `table_batches` at once."""
    return pd.concat(
        table_batches(path, schema, required, side, account, aliases, keep_others=keep_others)
    )


def table_batches(
    path: TableSource,
    schema: Schema,
    required: Required,
    side: Side,
    account: Account,
    aliases: Mapping[str, str] | None = None,
    *,
    keep_others: bool = False,
    stand_ins: Mapping[str, str] | None = None,
) -> Iterator[pd.DataFrame]:
    """The schema's columns that the file has, indexed by what a message calls each row.

    A long Parquet file gives several batches with the same columns, and anything else one.
    An alias stands for its column where the file lacks that one. A stand-in is read, as text, only
    if its column is absent or has a gap. `account` takes in each batch before it is given.
    """
    aliases, stand_ins = aliases or {}, stand_ins or {}
    widest = {**schema, **dict.fromkeys(stand_ins, "str")}
    batches = _batches(path, widest, aliases)
    for number, table in enumerate(batches()):
        if number == 0 and any(
            name in table and _has_gaps(chain([table], batches(column)), column)
            for name, column in stand_ins.items()
        ):
            schema = widest
        account.take_in(side, "rows", len(table))
        of_columns = account if number == 0 else Account()
        yield _checked(table, path, schema, required, side, of_columns, aliases, keep_others)


def _batches(
    path: TableSource, schema: Schema, aliases: Mapping[str, str]
) -> Callable[..., Iterable[pd.DataFrame]]:
    """A function that gives the batches anew, and may be told the one column that is needed."""
    if isinstance(path, GivenTable):
        table = read_dataframe(path.rows, schema, {*schema, *aliases})
    elif _is_text(path):
        table = _read_delimited(path, {*schema, *aliases})
    else:
        return partial(parquet_batches, path, schema)
    return lambda _only=None: [table]


def _is_text(path: TableSource) -> bool:
    return isinstance(path, Path) and path.suffix.lower() != ".parquet"


def _checked(
    table: pd.DataFrame,
    path: TableSource,
    schema: Schema,
    required: Required,
    side: Side,
    account: Account,
    aliases: Mapping[str, str],
    keep_others: bool,
) -> pd.DataFrame:
    """`account` takes in the file and its columns."""
    renamed = {old: new for old, new in aliases.items() if old in table and new not in table}
    table = table.rename(columns=renamed)
    required = required(table.columns) if callable(required) else required
    if missing := [name for name in required if name not in table]:
        raise InputError(
            f"{path} has no column {listing(missing)}; its columns are"
            f" {listing(table.columns, 30)}. Add or rename them."
        )
    account.take_in(side, "files", isinstance(path, Path))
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
        table[name] = inferred(column, decimal_comma, path) if _is_text(path) else column
    return table


def _has_gaps(batches: Iterable[pd.DataFrame], name: str) -> bool:
    for table in batches:
        columns = table.loc[:, table.columns == name].astype("str").fillna("")
        if columns.shape[1] == 0 or columns.iloc[:, 0].str.strip().eq("").any():
            return True
    return False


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
