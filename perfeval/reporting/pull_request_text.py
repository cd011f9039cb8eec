"""A page's sentences and tables as Markdown, to paste into a pull request."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from perfeval.reporting.page import Block, Table, markdown_table, markdown_text


@dataclass(frozen=True)
class Markdown:
    """Written as it is, where any other text is escaped."""

    text: str


def write_markdown(path: Path, title: str, blocks: Iterable[Block | Markdown]) -> None:
    parts = [f"## {markdown_text(title)}"]
    for block in blocks:
        if isinstance(block, Markdown):
            parts.append(block.text)
        elif not isinstance(block, Table):
            parts.append(markdown_text(block))
        elif block.rows:
            parts += [markdown_text(block.title), markdown_table(block)]
    path.write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")
