"""Text, YAML, JSON and tables as people save them, or one message that says what is wrong."""

import codecs
import csv
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from perfeval.core.errors import InputError, listing
from perfeval.core.tables import Schema
from perfeval.io.yaml_values import decode_yaml

Decoded = TypeVar("Decoded")

DELIMITERS = ",;\t|"
MAX_TEXT_BYTES = 4_000_000_000
MAX_TITLE_LINES = 20
OPENING_BYTES = 1 << 16
BLANK_CELLS = ["", "nan", "na", "n/a", "#n/a", "null", "none", "-"]
FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", *BLANK_CELLS], False),
}


def read_text(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MAX_TEXT_BYTES:
            raise InputError(
                f"{path} has {size / 1e9:.1f} GB, and the limit for text is"
                f" {MAX_TEXT_BYTES / 1e9:.0f} GB. Split it, or give a Parquet table."
            )
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def opening_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format by. Empty where it cannot be read."""
    try:
        with path.open("rb") as stream:
            return stream.read(OPENING_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    except OSError:
        return b""


def text_files(folder: Path) -> list[Path]:
    """Without the hidden twins that macOS puts into archives."""
    return sorted(path for path in folder.glob("*.txt") if not path.name.startswith("."))


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither blank nor a # comment, each with its number."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def parse_numbers(words: list[str], path: Path, line: int) -> list[float]:
    """Fields of a space-separated line, where a comma can only be a decimal one."""
    try:
        return [float(word.replace(",", ".")) for word in words]
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {error}. Correct that value.") from error


def read_yaml(path: Path, kind: type[Decoded]) -> Decoded:
    """Keys are text, and so is any value that `kind` takes as text. A repeated key is refused."""
    return decode_yaml(read_text(path), kind, path)


def decode_json(text: str | bytes, kind: type[Decoded], path: Path) -> Decoded:
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} has the wrong layout: {error}. Correct that entry.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is cut short or is not JSON ({error}). Copy or export it again."
        ) from error


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is cut short or is not Parquet ({error}). Copy or export it again."
        ) from error


def read_table(
    path: Path,
    schema: Schema,
    required: Collection[str],
    aliases: Mapping[str, str] | None = None,
    *,
    keep_others: bool = False,
) -> pd.DataFrame:
    """The schema's columns that a CSV or Parquet file has, indexed by line or row number."""

    def column_name(header: Any) -> str:
        name = re.sub(r"[\s-]+", "_", str(header).strip().lower())
        return (aliases or {}).get(name, name)

    if path.suffix.lower() == ".parquet":
        table = read_parquet(path)
        table = table.reset_index(drop=table.index.name is None).rename(columns=column_name)
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    else:
        table = _read_delimited(path, schema, column_name)

    if missing := [name for name in required if name not in table]:
        raise InputError(
            f"{path} has no column {listing(missing)}; its columns are"
            f" {listing(table.columns, 30)}."
            " Add or rename them."
        )
    known = table.columns.isin(list(schema))
    table, others = table.loc[:, known], table.loc[:, ~known]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{path} has the column {twice} twice. Remove one.")
    table, decimal_comma = _typed(table, schema, path)
    for name in required:
        refuse_first(table[name].isna(), path, f"{name} is empty. Fill it in or remove the row")
    return table.join(_other_columns(others, decimal_comma, path)) if keep_others else table


def refuse_first(wrong: "pd.Series[bool]", path: Path | str, problem: str) -> None:
    if wrong.any():
        raise InputError(f"{path}, {wrong.index.name or 'row'} {wrong.idxmax()}: {problem}.")


def _read_delimited(path: Path, schema: Schema, column_name: Any) -> pd.DataFrame:
    lines = read_text(path).split("\n")

    def known_columns(place: tuple[int, str]) -> int:
        cells = lines[place[0]].split(place[1])
        return len({column_name(cell.strip('" ')) for cell in cells} & schema.keys())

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
    return pd.DataFrame([cells[:width] for cells in rows.values()], index, header, dtype="str")


def _typed(table: pd.DataFrame, schema: Schema, path: Path) -> tuple[pd.DataFrame, bool]:
    """Also whether its numbers have decimal commas."""
    typed: dict[str, Any] = {}
    spelled = {}
    for name in table.columns:
        column, kind = table[name], schema[name]
        if kind == "float64" and pd.api.types.is_numeric_dtype(column):
            typed[name] = column.astype("float64")
            continue
        if kind == "bool" and column.dtype == bool:
            typed[name] = column
            continue
        text = column.astype("str").str.strip()
        if kind == "str":
            typed[name] = text.where(text != "")
        elif kind == "bool":
            flags = text.fillna("").str.lower().map(FLAG_WORDS)
            refuse_first(flags.isna(), path, f"{name} must be true or false")
            typed[name] = flags.astype(bool)
        else:
            spelled[name] = text.mask(text.str.lower().isin(BLANK_CELLS))
    decimal_comma = _has_decimal_commas(list(spelled.values()))
    typed |= {name: _numbers(text, decimal_comma, path) for name, text in spelled.items()}
    in_order = {name: typed[name] for name in table.columns}
    return pd.DataFrame(in_order, table.index, copy=False), decimal_comma


def _other_columns(table: pd.DataFrame, decimal_comma: bool, path: Path) -> pd.DataFrame:
    """Each in the type that all of its values fit. A repeated name is numbered: colour_2."""
    typed: dict[str, pd.Series] = {}
    for header, column in table.items():
        if header:  # a spreadsheet's or a DataFrame's row numbers have none
            names = chain([str(header)], (f"{header}_{number}" for number in count(2)))
            free_name = next(name for name in names if name not in typed)
            typed[free_name] = _inferred(column, decimal_comma, path)
    return pd.DataFrame(typed, table.index)


def _inferred(column: pd.Series, decimal_comma: bool, path: Path) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    text = column.map(str, na_action="ignore").astype("str").str.strip()
    words = text.str.lower()
    given = ~words.isin(BLANK_CELLS) & words.notna()
    if given.any() and words[given].isin(["true", "false"]).all():
        return (words == "true").astype("boolean").where(given)
    # Leading zeros and long runs of digits make a name, such as 007, and not a number.
    is_number = not words.str.fullmatch(r"0\d+|\d{16,}").any()
    if given.any() and is_number and path.suffix.lower() != ".parquet":
        spelled = text.where(given)
        # The rest of the file tells whether 1,500 is one and a half.
        decimal_comma = decimal_comma or _has_decimal_commas([spelled])
        with suppress(InputError, ValueError):
            return _numbers(spelled, decimal_comma and not _has_points([spelled]), path)
    return text.where(text != "")


def _has_points(columns: "list[pd.Series[str]]") -> bool:
    return any(text.str.contains(".", regex=False).any() for text in columns)


def _has_decimal_commas(columns: "list[pd.Series[str]]") -> bool:
    """A comma is a decimal one only if no number has a point, and it cannot group thousands."""
    with_comma = (text[text.str.contains(",", regex=False)] for text in columns)
    if all(text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+").all() for text in with_comma):
        return False
    return not _has_points(columns)


def _numbers(text: "pd.Series[str]", decimal_comma: bool, path: Path) -> pd.Series:
    plain = text.str.replace("\N{MINUS SIGN}", "-")
    if decimal_comma:
        plain = plain.str.replace(",", ".")
    try:
        numbers: Any = plain.astype(np.float64)
    except ValueError:
        wrong = pd.to_numeric(plain, errors="coerce").isna() & plain.notna()
        problem = f"{text.name} is '{text[wrong].iloc[0]}'. Write a plain number, such as 1234.5"
        refuse_first(wrong, path, problem)
        raise
    return numbers
