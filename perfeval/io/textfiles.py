"""Text, YAML, JSON and Parquet as people save them, or one message that says what is wrong."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pandas as pd
import pyarrow as pa

from perfeval.core.errors import InputError
from perfeval.io.yaml_values import decode_yaml

Decoded = TypeVar("Decoded")

MAX_TEXT_BYTES = 4_000_000_000
OPENING_BYTES = 1 << 16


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
    return sorted(path for path in folder.glob("[!.]*.[tT][xX][tT]") if not path.is_dir())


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
        cure = "Copy or export it again."
        if "invalid character" in str(error):
            cure += " JSON has no NaN or Infinity, though Python writes them: leave such boxes out."
        raise InputError(f"{path} is cut short or is not JSON ({error}). {cure}") from error


@contextmanager
def parquet_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is cut short or is not Parquet ({error}). Copy or export it again."
        ) from error


def read_parquet(path: Path, **options: Any) -> pd.DataFrame:
    with parquet_errors(path):
        return pd.read_parquet(path, **options)


def refuse_first(wrong: "pd.Series[bool]", source: object, problem: str) -> None:
    if wrong.any():
        raise InputError(f"{source}, {wrong.index.name or 'row'} {wrong.idxmax()}: {problem}.")
