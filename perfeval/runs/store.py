"""The connection to the tracking store: how long it is waited for, and what its failures mean."""

import logging
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from perfeval.core.caller import quieten
from perfeval.core.errors import InputError, StorageError, first_line
from perfeval.core.hashing import text_hash
from perfeval.io.paths import cache_dir, disk_failure
from perfeval.runs.sqlite_file import make_whole, sqlite_path

Answer = TypeVar("Answer")

PATIENCE_S = 15.0  # for all of a command's waiting
LAST_TRY_S = 8.0  # once the results are written
USUAL_ANSWER_S = 1.0  # this much of each answer is no waiting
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


class UnreachableError(StorageError):
    """The store is dead, frozen or locked. It may be back later."""


class RefusedError(InputError):
    """The store's own answer. Who asked knows the cure."""


STORE_ERRORS = StorageError, RefusedError


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').absolute()}"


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


def address_of(uri: str) -> str:
    """What names a store from any folder, and holds no password."""
    if path := sqlite_path(uri):
        return f"sqlite:///{path}"
    return re.sub(r"://.*@", "://", uri).partition("?")[0].rstrip("/")


@dataclass
class Store:
    """Every request goes through here. Once one finds the store down, no other waits for it."""

    uri: str = field(default_factory=tracking_uri, repr=False)
    patience_s: float = field(default_factory=lambda: PATIENCE_S)
    outage: str | None = None

    @property
    def address(self) -> str:
        return address_of(self.uri)

    def ask(self, request: Callable[[MlflowClient], Answer]) -> Answer:
        """For requests that are quick when all is well."""
        began = time.monotonic()
        with self._explained():
            answer = self._begin(request)
            self._wait(answer, limit_s=self.patience_s + USUAL_ANSWER_S)
            waited_s = max(0.0, time.monotonic() - began - USUAL_ANSWER_S)
            self.patience_s = max(0.0, self.patience_s - waited_s)
            return answer.result()

    def transfer(self, request: Callable[[MlflowClient], Answer]) -> Answer:
        """For files, which may take any time as long as the store answers meanwhile."""
        with self._explained():
            answer = self._begin(request)
            while not wait([answer], USUAL_ANSWER_S).done:
                sign_of_life = self._begin(lambda client: client.search_experiments(max_results=1))
                self._wait(answer, sign_of_life, limit_s=max(self.patience_s, LAST_TRY_S))
            return answer.result()

    def try_again(self) -> None:
        self.outage, self.patience_s = None, LAST_TRY_S

    def _begin(self, request: Callable[[MlflowClient], Answer]) -> Future[Answer]:
        """In a thread that can be left behind, because MLflow's timeouts add up to minutes."""
        if self.outage:
            raise UnreachableError(self.outage)
        answer: Future[Answer] = Future()

        def work() -> None:
            try:
                answer.set_result(request(connect(self.uri)))
            except Exception as error:
                answer.set_exception(error)

        if self.uri.startswith("sqlite:"):  # it has a timeout of its own, and takes time to make
            work()
        else:
            threading.Thread(target=work, daemon=True).start()
        return answer

    def _wait(self, *answers: Future, limit_s: float) -> None:
        if not wait(answers, limit_s, "FIRST_COMPLETED").done:
            raise UnreachableError(f"The MLflow store {self.address} does not answer.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            try:
                yield
            except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
                raise self._meaning(error) from error
        except UnreachableError as error:
            self.outage = str(error)
            raise

    def _meaning(self, error: BaseException) -> Exception:
        store = f"The MLflow store {self.address}"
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
        said = str(error).replace(self.uri.rstrip("/"), self.address)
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
