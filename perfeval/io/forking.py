"""The second core, for work on small tables, which holds the GIL and gains nothing by a thread."""

import logging
import math
import multiprocessing
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from perfeval.core.errors import StorageError

Answer = TypeVar("Answer")

MAX_FORKED_KB = 1_000_000  # a larger run spends its time outside the GIL, and its memory counts
NOT_FORKED = ("torch", "ray", "onnxruntime", "tensorflow", "jax")  # their threads may hold a lock

_allowed_in: int | None = None  # a process's id


def allow_forks() -> None:
    """For the command line. A Python caller's process is not ours to copy."""
    global _allowed_in
    _allowed_in = os.getpid()


def can_fork() -> bool:
    if sys.platform != "linux" or _allowed_in != os.getpid():
        return False
    at_work = [thread for thread in threading.enumerate() if not thread.daemon]
    return (
        at_work == [threading.current_thread()]
        and len(os.sched_getaffinity(0)) > 1
        and _peak_kb() < MAX_FORKED_KB
        and not any(name in sys.modules for name in NOT_FORKED)
    )


def _peak_kb() -> float:
    """Of this program. `getrusage` would count the one that started it."""
    with suppress(OSError):
        if found := re.search(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes()):
            return int(found[1])
    return math.inf


@contextmanager
def beside(work: Callable[[], Answer]) -> Iterator[Callable[[], Answer]]:
    """Gives a function that waits for the work's answer. Call it once.

    The work may run in a copy of this process, so it can only write files, and return or raise.
    """
    if can_fork():
        forks = multiprocessing.get_context("fork")
        reader, writer = forks.Pipe(duplex=False)
        process = forks.Process(target=_tell_outcome, args=(work, reader, writer))
        with reader:
            with writer:
                is_forked = _started(process)
            if is_forked:
                try:
                    yield lambda: _outcome(reader)
                except Exception:
                    reader.poll(None)  # as a thread would, it finishes the files that it has begun
                    raise
                finally:
                    process.kill()
                    process.join()
                return
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit(work).result


def _started(process: multiprocessing.process.BaseProcess) -> bool:
    try:
        process.start()
    except OSError:  # a limit on processes or on memory
        return False
    return True


def _tell_outcome(work: Callable[[], object], reader: Connection, writer: Connection) -> None:
    reader.close()
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent ends it, and does the talking
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stderr = sys.__stderr__  # the progress bars' thread may have held the console's lock
    logging.getLogger("perfeval").handlers = [logging.StreamHandler()]
    try:
        writer.send((work(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())  # which pickling drops
        writer.send((None, error))


def _outcome(reader: Connection) -> Any:
    try:
        answer, error = reader.recv()
    except EOFError:
        raise StorageError(
            "A process that wrote a part of the results was killed, perhaps for want of memory."
            " Run the command again."
        ) from None
    if error:
        raise error
    return answer
