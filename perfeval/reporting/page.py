"""The parts that every report is made of, and their HTML and Markdown."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.evaluation.checks import Check
from perfeval.reporting.page_html import render
from perfeval.reporting.picture_names import natural_order

VERDICTS = {"better", "worse", "same", "unclear", "verdict"}  # marks
# An underscore inside a word is no markup, and metric keys are full of them.
MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # an interval or a definition, in small print
    number: float | None = None
    mark: str = ""  # a CSS class
    order: float | None = None  # what a text sorts by, such as a bucket's place

    @property
    def bounds(self) -> str:
        """What follows the text where there is no small print."""
        return f" ({self.note})" if self.note and self.number is not None else ""


@dataclass(frozen=True)
class Table:
    header: list[Cell]
    rows: list[list[Cell]]
    title: str = ""
    note: str = ""  # under it: which rows it leaves out, and where they are

    @property
    def verdict_column(self) -> int | None:
        """It stays on a narrow screen, as the first column does."""
        places = (n for row in self.rows for n, cell in enumerate(row) if cell.mark in VERDICTS)
        return max(places, default=None)


@dataclass(frozen=True)
class Glossary:
    """Words of the rows above it, each with its meaning as the note."""

    terms: list[Cell]


@dataclass(frozen=True)
class Heading:
    """Within a section."""

    text: str


@dataclass(frozen=True)
class Picture:
    """A PNG or SVG is taken for a plot, whose lightness is reversed in dark mode."""

    path: Path
    caption: str = ""
    facets: Mapping[str, str] = field(default_factory=dict)  # what a gallery filters by
    cases: int = 1  # how many of its gallery's cases it shows
    wide: bool = False  # it takes the page's width


@dataclass(frozen=True)
class Clip:
    """Frames to play, pause and step through."""

    frames: Sequence[Path]
    step_ms: float
    caption: str = ""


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
class Bar:
    name: str
    share: float
    value: str
    note: str = ""  # such as the counts behind the share
    meaning: str = ""
    mark: str = ""  # a CSS class


@dataclass(frozen=True)
class Bars:
    """Small charts side by side."""

    charts: Mapping[str, Sequence[Bar]]  # by title
    note: str = ""


@dataclass(frozen=True)
class Fill:
    """What `{name}` stands for in a gallery's `rest`, while its filters have the values `when`.

    Those of one name that apply are joined by AND.
    """

    name: str
    when: Mapping[str, str]
    text: str


@dataclass(frozen=True)
class Gallery:
    """Pictures of a sample of some cases."""

    pictures: list[Picture]
    # Of all cases, drawn or not: a column for each facet, and `count`.
    totals: pd.DataFrame = field(default_factory=pd.DataFrame)
    noun: str = "cases"
    rest: "Sequence[str | Code]" = ()  # how to see those without a picture
    title: str = ""
    # Facets whose values must not be added up, such as views, each with the value to start at.
    one_of: Mapping[str, str] = field(default_factory=dict)
    fills: Sequence[Fill] = ()
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by facet and value

    @property
    def choices(self) -> dict[str, list[str]]:
        """Every value that has cases, with or without a picture."""
        facets = self.totals.drop(columns="count", errors="ignore")
        if "count" in self.totals:
            facets = facets[self.totals["count"] > 0]
        else:
            facets = pd.DataFrame([picture.facets for picture in self.pictures])
        return {str(name): _in_order(values) for name, values in facets.items()}

    @property
    def data(self) -> dict[str, Any]:
        """For the script. Without totals it claims none."""
        facets = {}
        columns: list[Any] = [self.totals.get("count", [])]
        for name, values in self.totals.drop(columns="count", errors="ignore").items():
            codes, distinct = pd.factorize(values)
            facets[str(name)] = list(map(str, distinct))
            columns.append(codes)
        return {
            "facets": list(facets.items()),
            # A row is a count, and then the place of each facet's value, or -1.
            "totals": np.array(columns, int).T.tolist() if "count" in self.totals else None,
            "noun": self.noun,
            "fills": [[fill.name, dict(fill.when), fill.text] for fill in self.fills],
        }


def _in_order(values: pd.Series) -> list[str]:
    present = values.dropna().drop_duplicates()
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return list(map(str, present.sort_values()))
    return sorted(map(str, present), key=natural_order)


Block = str | Heading | Code | Table | Glossary | Bars | Gallery | Clip | list[Picture]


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
    glance: Sequence[Block] = ()  # under the cards, and never folded
    cards_title: str = "Where it fails"
    tiles_note: str = ""  # what the tiles are of, and what their intervals are
    lead: Sequence[Block] = ()  # under the warnings, and never folded
    # By a section's title: one line on what it holds, which shows while it is folded.
    gists: Mapping[str, str] = field(default_factory=dict)
    unfolded: Collection[str] | None = None  # titles; by default the first section

    def write(self, path: Path) -> None:
        path.write_bytes(render(self))


def markdown_text(text: object) -> str:
    plain = (
        " ".join(str(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    )
    return MARKUP.sub(lambda found: f"\\{found[0]}", plain)


def markdown_table(table: Table) -> str:
    lines = [
        [markdown_text(cell.text + cell.bounds) for cell in row]
        for row in (table.header, *table.rows)
    ]
    lines.insert(1, ["---"] * len(table.header))
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{text}\n\n{markdown_text(table.note)}" if table.note else text
