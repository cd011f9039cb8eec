"""Tables on the console."""

import rich.table
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.text import Text

from perfeval.io.console import errors
from perfeval.reporting.page import Table


def print_table(table: Table, title: str) -> None:
    shown = rich.table.Table(title=Text(title), box=SIMPLE_HEAD, title_justify="left")
    for cell, first in zip(
        table.header, table.rows[0] if table.rows else table.header, strict=True
    ):
        shown.add_column(Text(cell.text), justify="right" if first.mark == "number" else "left")
    for row in table.rows:
        shown.add_row(*(Text.assemble(cell.text, (cell.bounds, "dim")) for cell in row))
    Console(width=None if errors.is_terminal else 120).print(shown)
