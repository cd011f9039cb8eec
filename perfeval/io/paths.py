"""Where perfeval keeps things, and how it writes them safely."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from perfeval.core.errors import InputError
from perfeval.core.hashing import text_hash


def cache_dir(*parts: str) -> Path:
    root = os.environ.get("PERFEVAL_CACHE") or user_cache_path("perfeval")
    folder = Path(root, *parts).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def conf_dir() -> Path:
    return Path(str(files("perfeval.conf")))


def existing_path(text: str | Path, key: str) -> Path:
    """The absolute path that the config key names, which must exist."""
    path = Path(os.path.abspath(Path(text).expanduser()))
    if not path.exists():
        raise InputError(f"{key}: {path} does not exist. Correct the path.")
    return path


def empty_folder(out: Path) -> Path:
    """Results are never mixed with, or written over, what is there."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"out={out} is not empty. Name a new folder, or remove that one.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"out={out} cannot be made: {error.strerror}. Name another folder."
        ) from error
    return out


@contextmanager
def written_atomically(target: Path) -> Iterator[Path]:
    """A scratch path that becomes `target` (a file or a folder) only once it is whole."""
    scratch = target.with_name(f".{uuid.uuid4().hex}-{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def content_hash(path: Path) -> str:
    """SHA-256 of a file, or of every file in a folder."""
    if path.is_dir():
        inside = sorted(file for file in path.rglob("*") if file.is_file())
        return text_hash(*(content_hash(file) for file in inside))
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
