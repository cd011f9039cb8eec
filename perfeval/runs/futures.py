"""Work that can be left behind. An executor's threads would be waited for at the exit."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Answer = TypeVar("Answer")


def at_once(work: Callable[[], Answer]) -> Future[Answer]:
    answer: Future[Answer] = Future()
    fill(answer, work)
    return answer


def in_background(work: Callable[[], Answer]) -> Future[Answer]:
    answer: Future[Answer] = Future()
    threading.Thread(target=fill, args=(answer, work), daemon=True).start()
    return answer


def wait_for(answer: Future) -> None:
    while not wait([answer], 0.5).done:  # on Windows, Ctrl-C cannot end an endless wait
        pass


def fill(answer: Future[Answer], work: Callable[[], Answer]) -> None:
    try:
        answer.set_result(work())
    except Exception as error:
        answer.set_exception(error)
