"""What perfeval says while it works. Progress and warnings go to stderr, results to stdout."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import rich.table
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

if TYPE_CHECKING:
    from perfeval.reporting.page import Table

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        errors.print(
            "warning: " * warning + self.format(record), style="yellow" if warning else "dim"
        )


def show_log() -> None:
    log = logging.getLogger("perfeval")
    log.handlers, log.propagate = [_Handler()], False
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


def print_table(table: "Table", title: str) -> None:
    shown = rich.table.Table(title=Text(title), box=SIMPLE_HEAD, title_justify="left")
    for cell, first in zip(
        table.header, table.rows[0] if table.rows else table.header, strict=True
    ):
        shown.add_column(Text(cell.text), justify="right" if first.mark == "number" else "left")
    for row in table.rows:
        bounds = (
            f" ({cell.note})" if cell.note and cell.number is not None else "" for cell in row
        )
        shown.add_row(
            *(Text.assemble(cell.text, (own, "dim")) for cell, own in zip(row, bounds, strict=True))
        )
    Console(width=None if errors.is_terminal else 120).print(shown)
