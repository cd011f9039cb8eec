"""Nameless files for what is too large to hold. The system removes them, however a run ends."""

import ctypes
import mmap
import os
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from perfeval.core.errors import StorageError

LARGE_FILES = "/var/tmp"  # /tmp is often in memory itself
MAX_RESIDENT_BYTES = 300e6  # of mapped pages
CHECK_GAP_S, TRIM_GAP_S = 0.02, 2
PAGE_COUNTS = Path("/proc/self/statm")

_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_lock = threading.Lock()


def scratch_folder() -> str:
    """`tempfile` would pass over a mistyped $TMPDIR in silence."""
    usual = LARGE_FILES if os.access(LARGE_FILES, os.W_OK) else tempfile.gettempdir()
    return os.environ.get("TMPDIR") or usual


def scratch_file() -> BinaryIO:
    with _lock:
        _prepare()
    return tempfile.TemporaryFile(dir=scratch_folder())


@contextmanager
def naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"A table that is too large for memory cannot be written to {scratch_folder()}:"
            f" {error.strerror}. Free some space there, or name another folder in $TMPDIR."
        ) from error


def mapped(file: BinaryIO) -> mmap.mmap:
    """Read-only. The file lives as long as the map."""
    with file:
        file.flush()
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _lock:
        _maps.add(pages)
    return pages


def mapped_bytes() -> int:
    with _lock:
        return sum(map(len, _maps))


@cache
def _prepare() -> None:
    if sys.platform != "win32":
        import resource

        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
        # Each column keeps a file open, and macOS allows 256 at first.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_000)), hard))
    if PAGE_COUNTS.exists():
        threading.Thread(target=_hand_back_pages, daemon=True).start()
        if hasattr(ctypes.CDLL(None), "malloc_trim"):  # only glibc has it
            threading.Thread(target=_hand_back_heap, daemon=True).start()


def _hand_back_pages() -> None:
    """Linux would take them when it needs them, but Slurm and Ray kill by what is resident."""
    settled_bytes = _resident_file_bytes()
    while True:
        time.sleep(CHECK_GAP_S if _maps else 1)
        if _resident_file_bytes() > settled_bytes + MAX_RESIDENT_BYTES:
            _unmap_pages()
            # What stays is libraries, some loaded since, and what was read in the meantime.
            settled_bytes = min(_resident_file_bytes(), settled_bytes + MAX_RESIDENT_BYTES / 30)


def _hand_back_heap() -> None:
    """glibc keeps freed arrays of up to 32 MB, for each thread apart."""
    while True:
        time.sleep(TRIM_GAP_S)
        if mapped_bytes() > MAX_RESIDENT_BYTES:
            ctypes.CDLL(None).malloc_trim(0)


def _unmap_pages() -> None:
    with _lock:
        for pages in _maps:
            pages.madvise(mmap.MADV_DONTNEED)


def _resident_file_bytes() -> float:
    return int(PAGE_COUNTS.read_bytes().split()[2]) * mmap.PAGESIZE
