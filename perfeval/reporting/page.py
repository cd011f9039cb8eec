"""The parts that every report is made of, and their HTML and Markdown."""

import base64
import mimetypes
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from perfeval.evaluation.buckets import is_count
from perfeval.evaluation.checks import Check
from perfeval.evaluation.glossary import TERMS

BLANK = "\N{EN DASH}"
GALLERY_BYTES = 11_000_000  # base64 adds a third, and the page has to stay under 20 MB
COLUMN_TITLES = {"cls_name": "Class", "roi": "ROI", "frame_name": "Frame"}
SPELLINGS = {"rois": "ROIs", "fps": "FPS", "map50": "mAP50", "p50": "p50", "p99": "p99"}
WHOLE_NUMBERS = {"count", "frames", "scenes", "objects"}


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # an interval or a definition, in small print
    number: float | None = None
    mark: str = ""  # a CSS class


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


@dataclass(frozen=True)
class Gallery:
    pictures: list[Picture]

    @property
    def shown(self) -> list[Picture]:
        """The first ones, as many as the page has room for."""
        sizes = pd.Series([picture.path.stat().st_size for picture in self.pictures], dtype=int)
        return self.pictures[: (sizes.cumsum() <= GALLERY_BYTES).sum()]

    @property
    def choices(self) -> dict[str, list[str]]:
        facets = pd.DataFrame([picture.facets for picture in self.shown])
        return {str(name): sorted(own.dropna().unique()) for name, own in facets.items()}


Block = str | Table | Gallery | list[Picture]


@dataclass(frozen=True)
class Page:
    title: str
    facts: Mapping[str, object]
    sections: Mapping[str, Sequence[Block]]
    checks: Sequence[Check] = ()
    banner: str = ""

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


def number_text(value: Any, key: str, signed: bool = False) -> str:
    if pd.isna(value):
        return BLANK
    whole = is_count(key) or key in WHOLE_NUMBERS
    decimals = (
        0
        if whole
        else 1
        if key.endswith(("_px", "_ms", "fps"))
        else 2
        if key.endswith(("_deg", "_m"))
        else 3
    )
    return f"{value:{'+' if signed else ''}z,.{decimals}f}"


def figure_cell(
    key: str, value: Any, low: Any = None, high: Any = None, signed: bool = False
) -> Cell:
    if pd.isna(value):
        return Cell(BLANK, mark="number")
    if isinstance(value, bool):
        return Cell("yes" if value else "")
    if not isinstance(value, Real):
        return Cell(str(value))
    bounds = (
        ""
        if pd.isna(low)
        else f"{number_text(low, key, signed)} to {number_text(high, key, signed)}"
    )
    return Cell(number_text(value, key, signed), bounds, float(value), "number")


def term_cell(key: str) -> Cell:
    if key in TERMS:
        return Cell(TERMS[key].title, TERMS[key].definition)
    with_unit = re.sub(r"_(m|px|ms)$", r"_(\1)", re.sub(r"(\d)hz$", r"\1_Hz", key))
    words = (with_unit[:1].upper() + with_unit[1:]).split("_")
    spelled = " ".join(SPELLINGS.get(word.lower(), word) for word in words)
    return Cell(COLUMN_TITLES.get(key, spelled))


def table_of(rows: pd.DataFrame, columns: Iterable[str] | None = None, title: str = "") -> Table:
    """Empty columns are left out. `<column>_low` and `_high` become that column's interval."""
    keys = [
        key for key in (rows.columns if columns is None else columns) if rows[key].notna().any()
    ]
    cells = [
        [figure_cell(key, row[key], row.get(f"{key}_low"), row.get(f"{key}_high")) for key in keys]
        for row in rows.to_dict("records")
    ]
    return Table([term_cell(key) for key in keys], cells, title)


def markdown_text(text: object) -> str:
    plain = (
        " ".join(str(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    )
    # An underscore inside a word is no markup, and metric keys are full of them.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def markdown_table(table: Table) -> str:
    def text(cell: Cell) -> str:
        bounds = f" ({cell.note})" if cell.note and cell.number is not None else ""
        return markdown_text(cell.text + bounds)

    lines = [[text(cell) for cell in row] for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] * len(table.header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
