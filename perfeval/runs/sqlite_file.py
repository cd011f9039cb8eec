"""The file of a SQLite store. MLflow makes it in many steps, and cannot finish a half-made one."""

import logging
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from mlflow import MlflowClient

from perfeval.runs.addresses import require_writable_store

log = logging.getLogger(__name__)

FILLED_BY_MIGRATIONS = {"alembic_version", "workspaces"}
# How long a store must be unchanged before nobody is making it: if no process has it open, or one.
ABANDONED_S, IDLE_S = 3.0, 20.0


def make_whole(path: Path) -> None:
    """Waits for a store that is being made, and makes one where there is none or only a part."""
    while True:
        if path.exists():
            _wait_or_remove(path)
            if path.exists():
                return
        _build(path)


def _wait_or_remove(path: Path) -> None:
    last_change, since = path.stat().st_mtime_ns, min(path.stat().st_mtime, time.time())
    while _holds_nothing(path):
        if (change := path.stat().st_mtime_ns) != last_change:
            last_change, since = change, time.time()
        unchanged_s = time.time() - since
        if unchanged_s > ABANDONED_S and not _is_open(path) and _holds_nothing(path):
            require_writable_store(path)
            log.warning("%s was left half made, and holds nothing. It is made again.", path)
            path.unlink()
            return
        if unchanged_s > IDLE_S:
            return
        time.sleep(0.3)


def _holds_nothing(path: Path) -> bool:
    """The default experiment is added last, so a store that could ever be used has a row."""
    with closing(sqlite3.connect(path, timeout=IDLE_S)) as database:
        database.execute("BEGIN")  # a migration drops tables between two reads
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return not any(
            database.execute(f'SELECT 1 FROM "{name}" LIMIT 1').fetchone()
            for (name,) in tables
            if name.removeprefix("_alembic_tmp_") not in FILLED_BY_MIGRATIONS
        )


def _is_open(path: Path) -> bool:
    files = (process.info["open_files"] or [] for process in psutil.process_iter(["open_files"]))
    return any(file.path == str(path) for opened in files for file in opened)


def _build(path: Path) -> None:
    """Aside, so that the store appears whole or not at all."""
    require_writable_store(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{path}-journal").unlink(missing_ok=True)  # it would be rolled back into the new file
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        built = Path(scratch, "mlflow.db")
        MlflowClient(f"sqlite:///{built}").search_experiments(max_results=1)
        beside = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            shutil.copyfile(built, beside)
            with suppress(OSError):  # unlike a move, this never replaces what `mlflow run` began
                os.link(beside, path)
            if not path.exists():  # a file system without links
                beside.replace(path)
        finally:
            beside.unlink(missing_ok=True)
