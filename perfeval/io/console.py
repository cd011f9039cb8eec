"""What perfeval says while it works. Progress and warnings go to stderr, results to stdout."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            errors.print(f"warning: {self.format(record)}", style="yellow")
        else:
            errors.print(self.format(record), style="dim")


def show_log() -> None:
    log = logging.getLogger("perfeval")
    log.handlers = [_Handler()]
    log.propagate = False
    log.setLevel(logging.INFO)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    _, *columns = Progress.get_default_columns()
    label = TextColumn("{task.description}", markup=False)
    hidden = not total or not errors.is_terminal
    with Progress(
        label, *columns, MofNCompleteColumn(), console=errors, disable=hidden, transient=True
    ) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))
