"""The parts that every report is made of, and their HTML and Markdown."""

import base64
import mimetypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from perfeval.evaluation.checks import Check

GALLERY_BYTES = 11_000_000  # base64 adds a third, and the page has to stay under 20 MB


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # an interval or a definition, in small print
    number: float | None = None
    mark: str = ""  # a CSS class

    @property
    def bounds(self) -> str:
        """What follows the text where there is no small print."""
        return f" ({self.note})" if self.note and self.number is not None else ""


@dataclass(frozen=True)
class Table:
    header: list[Cell]
    rows: list[list[Cell]]
    title: str = ""


@dataclass(frozen=True)
class Picture:
    path: Path
    caption: str = ""
    facets: Mapping[str, str] = field(default_factory=dict)  # what a gallery filters by
    cases: int = 1  # how many of its gallery's cases it shows


@dataclass(frozen=True)
class Code:
    """A command or a condition, to copy."""

    text: str


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    title: str
    value: str  # with its unit
    interval: str = ""
    meaning: str = ""
    mark: str = ""  # a CSS class


@dataclass(frozen=True)
class Card:
    """A finding."""

    text: str
    note: str = ""
    picture: Picture | None = None
    code: Code | None = None  # how to see all its objects


@dataclass(frozen=True)
class Gallery:
    """Pictures of a sample of some cases."""

    pictures: list[Picture]
    # Of all cases, drawn or not: a column for each facet, and `count`.
    totals: pd.DataFrame = field(default_factory=pd.DataFrame)
    noun: str = "cases"
    rest: "Sequence[str | Code]" = ()  # how to see those without a picture
    title: str = ""

    @property
    def shown(self) -> list[Picture]:
        """The first ones, as many as the page has room for."""
        sizes = pd.Series([picture.path.stat().st_size for picture in self.pictures], dtype=int)
        return self.pictures[: (sizes.cumsum() <= GALLERY_BYTES).sum()]

    @property
    def choices(self) -> dict[str, list[str]]:
        facets = pd.DataFrame([picture.facets for picture in self.shown])
        return {str(name): sorted(values.dropna().unique()) for name, values in facets.items()}


Block = str | Code | Table | Gallery | list[Picture]


@dataclass(frozen=True)
class Page:
    title: str
    facts: Mapping[str, object]
    sections: Mapping[str, Sequence[Block]]
    checks: Sequence[Check] = ()
    banner: str = ""
    # The first screen.
    answer: str = ""
    tiles: Sequence[Tile] = ()
    warnings: Sequence[str] = ()
    cards: Sequence[Card] = ()
    cards_note: str = ""  # what was searched, or that nothing stands out

    def write(self, path: Path) -> None:
        environment = Environment(
            loader=PackageLoader("perfeval.reporting"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"embedded": _embedded, "kind": lambda block: type(block).__name__}
        path.write_text(environment.get_template("report.html").render(page=self), encoding="utf-8")


def _embedded(path: Path) -> str:
    """MLflow shows the page in a sandbox, where relative links do not load."""
    kind = mimetypes.guess_type(path)[0] or f"image/{path.suffix[1:]}"
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def markdown_text(text: object) -> str:
    plain = (
        " ".join(str(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    )
    # An underscore inside a word is no markup, and metric keys are full of them.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def markdown_table(table: Table) -> str:
    lines = [
        [markdown_text(cell.text + cell.bounds) for cell in row]
        for row in (table.header, *table.rows)
    ]
    lines.insert(1, ["---"] * len(table.header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
