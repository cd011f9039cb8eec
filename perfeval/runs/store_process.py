"""A second process that imports MLflow and makes the command's requests.

That import takes about as long as all the rest of a small command, and holds the GIL throughout.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from typing import IO, Any

from perfeval.runs.futures import fill, in_background

Work = Callable[[], Any]

READY = 0  # the number of the first answer, which nobody has to ask for


class StoreProcess:
    """It ends with this one. If it dies before, its work is done here."""

    def __init__(self) -> None:
        self.owner_id, self.is_alive = os.getpid(), True
        self.ready: Future[None] = Future()
        self._awaited: dict[int, tuple[Future[Any], Work]] = {READY: (self.ready, lambda: None)}
        self._numbers, self._asking = count(READY + 1), threading.Lock()
        # In a group of its own, since it has to end the run after a Ctrl-C.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            process_group=None if sys.platform == "win32" else 0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        in_background(self._receive)
        atexit.register(self._end)

    def submit(self, work: Work) -> Future[Any]:
        """The work gets copies of what it refers to, and so can only return or raise."""
        import cloudpickle

        answer: Future[Any] = Future()
        pickled = cloudpickle.dumps(work)
        with self._asking:
            if not self.is_alive:
                return in_background(work)
            self._awaited[number := next(self._numbers)] = answer, work
            with suppress(OSError):  # it has died, as `_receive` is about to tell
                _write(self._process.stdin, number, pickled)
        return answer

    def _receive(self) -> None:
        try:
            while True:
                number, (value, error) = pickle.load(self._process.stdout)
                answer, _ = self._awaited.pop(number)
                if error:
                    answer.set_exception(error)
                else:
                    answer.set_result(value)
        finally:
            self._process.kill()
            with self._asking:
                unanswered = list(self._awaited.values()) if self.is_alive else []
                self.is_alive = False
            for answer, work in unanswered:
                in_background(partial(fill, answer, work))

    def _end(self) -> None:
        if self.owner_id == os.getpid():
            self.is_alive = False
            self._process.kill()
            self._process.wait()


_started: StoreProcess | None = None


def start() -> None:
    global _started
    with suppress(OSError):  # then this process makes its own requests
        _started = StoreProcess()


def running() -> StoreProcess | None:
    """A forked worker does not share its parent's."""
    return _started if _started and _started.is_alive and _started.owner_id == os.getpid() else None


def _write(pipe: IO[bytes], number: int, content: object) -> None:
    pipe.write(pickle.dumps((number, content)))
    pipe.flush()


def _serve() -> None:
    answers, answering = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # what a library prints must not get among the answers

    def tell(number: int, done: Future[Any]) -> None:
        error = done.exception()
        outcome = (None, _portable(error)) if error else (done.result(), None)
        with answering, suppress(OSError):  # the command has ended
            try:
                _write(answers, number, outcome)
            except (pickle.PicklingError, TypeError, AttributeError) as failure:
                _write(answers, number, (None, _portable(failure)))

    _import_mlflow()
    try:
        _write(answers, READY, (None, None))
        while True:
            number, pickled = pickle.load(sys.stdin.buffer)
            in_background(pickle.loads(pickled)).add_done_callback(partial(tell, number))
    except (EOFError, OSError, pickle.UnpicklingError):  # the command was killed
        os._exit(0)


def _import_mlflow() -> None:
    from perfeval.io.console import show_log
    from perfeval.runs.addresses import tracking_uri

    gc.disable()
    show_log()
    import_module("perfeval.runs.connection")
    if tracking_uri().startswith("sqlite:"):  # not opened yet: a bad key is to leave no store
        import_module("mlflow.store.tracking.sqlalchemy_store")
    gc.freeze()
    gc.enable()


def _portable(error: BaseException) -> BaseException:
    """Pickling drops the traceback, which the report of a bug needs."""
    error.add_note("".join(traceback.format_exception(error)))
    return error


if __name__ == "__main__":
    _serve()
