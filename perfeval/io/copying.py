"""Quick copies of many files. None is a link, which would change with its source."""

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from perfeval.io.paths import written_atomically

THREADS = 4
STEP_BYTES = 1 << 30


def copy_into(entries: Iterable[Path], folder: Path) -> None:
    """Files and whole folders, under their own names."""
    folder.mkdir(parents=True, exist_ok=True)
    sources, targets = [], []
    for entry in entries:
        for path in (entry, *entry.rglob("*")):
            target = folder / path.relative_to(entry.parent)
            if path.is_dir():
                target.mkdir(parents=True, exist_ok=True)
            else:
                sources.append(path)
                targets.append(target)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(_copy, sources, targets))


def _copy(source: Path, target: Path) -> None:
    """A failure does not spoil an earlier copy."""
    with written_atomically(target) if target.exists() else nullcontext(target) as written:
        if not _copied_by_the_file_system(source, written):
            shutil.copyfile(source, written)


def _copied_by_the_file_system(source: Path, target: Path) -> bool:
    """Btrfs and XFS then share the blocks until one side is changed, and NFS moves no data."""
    if not hasattr(os, "copy_file_range"):
        return False
    with suppress(OSError), source.open("rb", 0) as reader, target.open("wb", 0) as writer:
        while os.copy_file_range(reader.fileno(), writer.fileno(), STEP_BYTES):
            pass
        return target.stat().st_size == source.stat().st_size  # some file systems copy nothing
    return False
