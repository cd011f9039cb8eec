"""A page's sentences and tables as Markdown, to paste into a pull request."""

from collections.abc import Iterable
from pathlib import Path

from perfeval.reporting.page import Block, Table, markdown_table, markdown_text


def write_markdown(path: Path, title: str, blocks: Iterable[Block]) -> None:
    parts = [f"## {markdown_text(title)}"]
    for block in blocks:
        if not isinstance(block, Table):
            parts.append(markdown_text(block))
        elif block.rows:
            parts += [markdown_text(block.title), markdown_table(block)]
    path.write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")
