"""Where perfeval keeps things, and how it writes them safely."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from perfeval.core.errors import InputError, StorageError, first_line
from perfeval.core.hashing import text_hash


def cache_dir(*parts: str) -> Path:
    root = os.environ.get("PERFEVAL_CACHE") or user_cache_path("perfeval")
    folder = Path(root, *parts).absolute()
    if not folder.is_dir() or parts == ("locks",):  # a full cache may be read where it is read-only
        require_writable(folder, "the cache", "Set PERFEVAL_CACHE to another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def require_writable(path: Path, purpose: str, cure: str) -> None:
    """The path, or else the folder in which it would be made."""
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    if not os.access(nearest, os.W_OK):
        raise StorageError(f"{nearest} is read-only, so {purpose} cannot be written. {cure}")


def disk_failure(error: OSError) -> str:
    """What the system said, and the cure that fits it."""
    cures = {
        errno.ENOSPC: "The disk is full. Free some space, and run the command again.",
        errno.EDQUOT: "Your quota is used up. Free some space, and run the command again.",
        errno.EFBIG: "Raise the limit on the size of files, or use another disk.",
        errno.EROFS: "Use a folder that can be written.",
        errno.EACCES: "Correct its permissions, or use another path.",
        errno.ENAMETOOLONG: "Use a shorter name.",
        errno.EMFILE: "Raise the limit with `ulimit -n`.",
    }
    if not error.strerror:
        return first_line(error)
    path = error.filename2 or error.filename  # of a copy, its target
    place = f"{path}: " if path else ""
    return f"{place}{error.strerror}. {cures.get(error.errno or 0, '')}".rstrip()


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
    if not os.access(out, os.W_OK):
        raise InputError(f"out={out} is read-only. Name another folder.")
    return out


@contextmanager
def claimed_folder(out: Path) -> Iterator[Path]:
    """An empty folder that no other command gets meanwhile. It is removed if it stays empty."""
    lock = FileLock(cache_dir("locks") / f"{text_hash(str(out.resolve()))[:32]}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"out={out} is in use by another command. Name a new folder.") from error
    try:
        empty_folder(out)
        try:
            yield out
        finally:
            with suppress(OSError):
                out.rmdir()
    finally:
        lock.release()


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
