"""Requests to the tracking store, and how long they are waited for.

A request is a function of MLflow's client. It may run in another process, so it imports what it
needs of MLflow itself, changes none of its caller's objects, and returns plain values.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from perfeval.runs import store_process
from perfeval.runs.addresses import address_of, tracking_uri
from perfeval.runs.failures import UnreachableError
from perfeval.runs.futures import at_once, in_background, wait_for

if TYPE_CHECKING:
    from mlflow import MlflowClient

Answer = TypeVar("Answer")

PATIENCE_S = 15.0  # for all of a command's waiting
LAST_TRY_S = 8.0  # once the results are written
USUAL_ANSWER_S = 1.0  # this much of each answer is no waiting


def await_mlflow() -> None:
    """Until it is imported where the requests are made. That time is no fault of the store."""
    if process := store_process.running():
        wait_for(process.ready)
    if not store_process.running():
        import_module("perfeval.runs.connection")


def where_mlflow_is(work: Callable[[], Answer]) -> Answer:
    """For work that needs MLflow but no store. It saves this process the import."""
    process = store_process.running()
    answer = process.submit(work) if process else at_once(work)
    wait_for(answer)
    return answer.result()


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
        with self._noting_outage():
            began = time.monotonic()
            answer = self._begin(request)
            self._wait(answer, limit_s=self.patience_s + USUAL_ANSWER_S)
            waited_s = max(0.0, time.monotonic() - began - USUAL_ANSWER_S)
            self.patience_s = max(0.0, self.patience_s - waited_s)
            return answer.result()

    def transfer(self, request: Callable[[MlflowClient], Answer]) -> Answer:
        """For files, which may take any time as long as the store answers meanwhile."""
        with self._noting_outage():
            answer = self._begin(request)
            while not wait([answer], USUAL_ANSWER_S).done:
                sign_of_life = self._begin(_show_life)
                self._wait(answer, sign_of_life, limit_s=max(self.patience_s, LAST_TRY_S))
            return answer.result()

    def try_again(self) -> None:
        self.outage, self.patience_s = None, LAST_TRY_S

    def _begin(self, request: Callable[[MlflowClient], Answer]) -> Future[Answer]:
        """In a thread that can be left behind, because MLflow's timeouts add up to minutes."""
        work = partial(_answer_to, request, self.uri)
        is_file = self.uri.startswith("sqlite:")  # it has its own timeout, and takes time to make
        if process := store_process.running():
            answer = process.submit(work)
        else:
            answer = at_once(work) if is_file else in_background(work)
        if is_file:
            wait_for(answer)
        return answer

    def _wait(self, *answers: Future, limit_s: float) -> None:
        if not wait(answers, limit_s, "FIRST_COMPLETED").done:
            raise UnreachableError(f"The MLflow store {self.address} does not answer.")

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        if self.outage:
            raise UnreachableError(self.outage)
        await_mlflow()
        try:
            yield
        except UnreachableError as error:
            self.outage = str(error)
            raise


def _show_life(client: MlflowClient) -> None:
    client.search_experiments(max_results=1)


def _answer_to(request: Callable[[MlflowClient], Answer], uri: str) -> Answer:
    from perfeval.runs.connection import answer_to

    return answer_to(request, uri)
