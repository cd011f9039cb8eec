"""Making or joining a command's run in the store, while the command may get on with its work."""

from __future__ import annotations

import _thread
import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfeval.core.errors import InputError
from perfeval.runs import store_process
from perfeval.runs.failures import STORE_ERRORS, RefusedError, UnreachableError
from perfeval.runs.futures import at_once, in_background, wait_for
from perfeval.runs.journal import HOST_TAG, PROCESS_TAG, Journal
from perfeval.runs.sending import run_for
from perfeval.runs.store import Store
from perfeval.runs.stored_runs import chosen_name, create_run, end_abandoned_runs, require_run

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

UNNOTICED_S = 3.0  # how long a command may work on after the store has refused its run
AGAIN_S = 3.0


@dataclass(frozen=True)
class Opened:
    run_id: str  # as the folder's files have it
    stored_id: str | None = None  # None if the store does not answer
    outer_name: str | None = None  # what `mlflow run` was given


class Opening:
    """A new run is made in the background if another process makes the requests."""

    def __init__(self, store: Store, journal: Journal, *, is_resumed: bool) -> None:
        # Popped, because a sweep's jobs and the demo's steps must not join it too.
        outer_id = os.environ.pop("MLFLOW_RUN_ID", None)
        is_joined = bool(outer_id) and not is_resumed
        if outer_id and is_joined:
            journal.run_id = outer_id
        process = store_process.running()
        self.is_deferred = bool(process and not (process.ready.done() or is_joined or is_resumed))
        self._noticed = threading.Event()
        first_state = deepcopy(journal)
        self._opened = self._begin(lambda: _open(store, first_state, is_joined, is_resumed))
        self._last: Future = self._opened
        if self.is_deferred:
            in_background(self._stop_if_refused)

    def result(self) -> Opened:
        """Waits for the store's answer, and raises its refusal."""
        self._noticed.set()
        wait_for(self._opened)
        return self._opened.result()

    def then(self, request: Callable[[Opened], object]) -> None:
        """Once the store has the run, and in order. It is for what is sent again at the end."""
        previous = self._last

        def work() -> None:
            wait_for(previous)
            if (opened := self._opened.result()).stored_id:
                with suppress(*STORE_ERRORS):
                    request(opened)

        self._last = self._begin(work)

    def finish(self, limit_s: float | None = None) -> bool:
        """Waits for all that was begun. Whether the opening has come to an end."""
        self._noticed.set()
        if limit_s is None:
            wait_for(self._last)
        else:
            wait([self._last], limit_s)
        return self._opened.done()

    def _begin(self, work: Callable[[], object]) -> Future:
        return in_background(work) if self.is_deferred else at_once(work)

    def _stop_if_refused(self) -> None:
        """Or the user would learn of a wrong password after hours of inference."""
        if not self._opened.exception() or self._noticed.wait(UNNOTICED_S):
            return
        while not self._noticed.is_set():  # Python drops an interrupt that comes in a finaliser
            _thread.interrupt_main(signal.SIGTERM)
            self._noticed.wait(AGAIN_S)


def _open(store: Store, journal: Journal, is_joined: bool, is_resumed: bool) -> Opened:
    def running(client: MlflowClient) -> Opened:
        if is_joined or is_resumed:
            run = client.get_run(journal.run_id if is_joined else run_for(client, journal))
            client.update_run(run.info.run_id, "RUNNING")
            for key in (HOST_TAG, PROCESS_TAG):
                client.set_tag(run.info.run_id, key, journal.tags[key])
        else:
            parent = require_run(client, journal.parent_id) if journal.parent_id else None
            run = create_run(client, journal, parent)
        end_abandoned_runs(client, run.info.experiment_id)
        run_id = journal.run_id if is_resumed else run.info.run_id
        return Opened(run_id, run.info.run_id, chosen_name(run) if is_joined else None)

    if store.outage:
        return Opened(journal.run_id)
    try:
        return store.ask(running)
    except UnreachableError as error:
        log.warning("%s The results are written locally, and can be sent later.", error)
        return Opened(journal.run_id)
    except RefusedError as error:
        raise InputError(
            f"The run cannot be started in {store.address}: {error} Check MLFLOW_TRACKING_URI, the"
            " experiment and parent_run."
        ) from error
