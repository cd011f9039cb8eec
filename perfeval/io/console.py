"""What perfeval says while it works. Progress and warnings go to stderr, results to stdout."""

import logging
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console

from perfeval.core.progress import Advance, show_on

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
    show_on(progress)


def progress(description: str, total: int | None) -> AbstractContextManager[Advance]:
    """A bar on a terminal, and nothing in a log."""
    if total == 0 or not errors.is_terminal:
        return nullcontext(lambda _: None)
    from perfeval.io.bars import bar

    return bar(errors, description, total)
