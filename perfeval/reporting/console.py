"""Tables on the console."""

import rich.table
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.text import Text

from perfeval.io.console import errors
from perfeval.reporting.page import Table


def print_table(table: Table, title: str) -> None:
    shown = rich.table.Table(box=SIMPLE_HEAD)
    for cell, first in zip(
        table.header, table.rows[0] if table.rows else table.header, strict=True
    ):
        shown.add_column(Text(cell.text), justify="right" if first.mark == "number" else "left")
    for row in table.rows:
        shown.add_row(*(Text.assemble(cell.text, (cell.bounds, "dim")) for cell in row))
    console = Console(width=None if errors.is_terminal else 120)
    if title:  # as the table's own, it would be wrapped to the table's width
        console.print(Text(title, "italic"), soft_wrap=True)
    console.print(shown)
    if table.note:
        console.print(Text(table.note, "dim"), soft_wrap=True)
