"""MLflow's client, and what its failures mean. Only a process that makes requests imports this."""

import logging
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from perfeval.core.caller import quieten
from perfeval.core.errors import StorageError, first_line
from perfeval.core.hashing import text_hash
from perfeval.io.paths import cache_dir, disk_failure
from perfeval.runs.addresses import address_of, sqlite_path, tracking_uri
from perfeval.runs.failures import RefusedError, UnreachableError
from perfeval.runs.sqlite_file import make_whole

Answer = TypeVar("Answer")

NETWORK_ERRORS = (
    ConnectionError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.RetryError,
    requests.exceptions.ChunkedEncodingError,
)

for _name in ("mlflow", "alembic"):
    quieten(_name, logging.WARNING)
quieten("mlflow.store.db.utils", logging.CRITICAL)  # it logs what it raises


def answer_to(request: Callable[[MlflowClient], Answer], uri: str) -> Answer:
    try:
        return request(connect(uri))
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise _meaning(error, uri) from error


def connect(uri: str | None = None) -> MlflowClient:
    uri = uri or tracking_uri()
    return _client(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


@cache
def _client(uri: str, registry_uri: str) -> MlflowClient:
    if uri.startswith(("http:", "https:")):
        return MlflowClient(uri, registry_uri)
    with made_by_one(uri):
        return MlflowClient(uri, registry_uri)


@contextmanager
def made_by_one(uri: str) -> Iterator[None]:
    """Two processes that create one database at once crash in its migration."""
    with FileLock(cache_dir("locks") / f"{text_hash(address_of(uri))[:32]}.lock"):
        if path := sqlite_path(uri):
            make_whole(path)
        yield


def _meaning(error: BaseException, uri: str) -> Exception:
    store = f"The MLflow store {address_of(uri)}"
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, sqlite3.OperationalError) or type(cause) is sqlite3.DatabaseError:
            return _sqlite_meaning(store, cause)
    if any(isinstance(cause, (*NETWORK_ERRORS, OperationalError)) for cause in causes):
        return UnreachableError(f"{store} cannot be reached.")
    if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
        return StorageError(f"{store} failed. {disk_failure(error)}")
    said = str(error).replace(uri.rstrip("/"), address_of(uri))
    return RefusedError(first_line(Exception(re.sub(r"://\S*@", "://", said))))


def _sqlite_meaning(store: str, error: sqlite3.Error) -> Exception:
    code = error.sqlite_errorcode & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return UnreachableError(f"{store} is locked by another process.")
    if code == sqlite3.SQLITE_FULL:
        return StorageError(f"{store} cannot be written: the disk is full. Free some space.")
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
        return StorageError(
            f"{store} is damaged: {first_line(error)} Restore that file, or move it away for a"
            " new store."
        )
    return StorageError(f"{store} failed: {first_line(error)} Check that file and its disk.")
