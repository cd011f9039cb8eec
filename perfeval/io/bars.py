"""The progress bars of all steps that are under way, in any thread, in one display."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from perfeval.core.progress import Advance

SHOWN_AFTER_S = 1.0

_changing = threading.RLock()  # a generator that is collected may end its bar at any time
_PROCESS_ID = os.getpid()


@cache
def _bars(console: Console) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn("{task.completed:,.0f}/{task.total:,.0f}"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,  # it may be a pipe
    )


@contextmanager
def bar(console: Console, description: str, total: int | None) -> Iterator[Advance]:
    """It appears once the step has taken a while, and leaves nothing behind."""
    if os.getpid() != _PROCESS_ID:  # a forked worker would draw over its parent's bars
        yield lambda _: None
        return
    with _changing:
        bars = _bars(console)
        task = bars.add_task(description, total=total, visible=False)

    def show() -> None:
        with _changing:
            if task in bars.task_ids:
                bars.update(task, visible=True)
                bars.start()

    timer = threading.Timer(SHOWN_AFTER_S, show)
    timer.daemon = True
    timer.start()
    try:
        yield partial(bars.advance, task)
    finally:
        timer.cancel()
        with _changing:
            bars.remove_task(task)
            if bars.live.is_started and not any(other.visible for other in bars.tasks):
                bars.stop()
