"""A page as one HTML file, with its pictures inside and within a limit of size."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from perfeval.evaluation.checks import Check

PAGE_BYTES = 19_500_000
FIRST_TRY_BYTES = 13_000_000  # of pictures, to which base64 adds a third
MOST_ALIKE = 2  # warnings of one check on the first screen: a's and b's, but not twenty runs'
FONT = Path(__file__).parent / "templates/inter-latin.woff2"
MEDIA_TYPES = {".jpg": "image/jpeg", ".svg": "image/svg+xml", ".woff2": "font/woff2"}
# Where a file goes. No text can pass for one, since a text's < is escaped.
FILE_MARK = re.compile(rb"<file (\d+)>")
CHECK_TITLES = {
    "all_input": "Input left out",
    "box_sanity": "Boxes on the image",
    "class_space": "Classes of the model",
    "conventions": "Units and axes",
    "coverage": "Frames covered",
    "thresholds": "Thresholds by class",
    "generated_data": "Real or generated data",
    "moving_classes": "Tracked classes",
    "sample_size": "Sample size",
    "scene_leakage": "Training scenes kept out",
    "track_resets": "Tracker restarts",
}


def render(page: Any) -> bytes:
    """Of a `Page`. Where its text leaves too little room, it takes fewer pictures."""
    sections = {title: _filled(blocks) for title, blocks in page.sections.items()}
    sections = {title: blocks for title, blocks in sections.items() if blocks}
    lead, glance = _filled(page.lead), _filled(page.glance)
    blocks = [*lead, *glance, *(block for blocks in sections.values() for block in blocks)]
    sizes = {id(block): [path.stat().st_size for path in _files(block)] for block in blocks}
    budget = min(FIRST_TRY_BYTES, sum(map(sum, sizes.values())))
    while True:
        files = _Files()
        html = _template().render(
            page=page,
            lead=lead,
            glance=glance,
            sections=sections,
            unfolded=list(sections)[:1] if page.unfolded is None else page.unfolded,
            alerts=list(_alerts(page.checks, page.banner)),
            room=_Room.share(sizes, budget),
            embedded=files.mark,
            font=FONT,
        )
        excess = len(encoded := files.put_into(html)) - PAGE_BYTES
        if excess <= 0 or not budget:
            return encoded
        budget = max(budget - excess - PAGE_BYTES // 100, 0)


@dataclass(frozen=True)
class _Room:
    """How many pictures each block may show."""

    counts: dict[int, int] = field(default_factory=dict)

    @classmethod
    def share(cls, sizes: dict[int, list[int]], budget: int) -> "_Room":
        """Small blocks are whole, and large ones get equal shares of what those leave."""
        room, waiting = cls(), sorted(sizes, key=lambda block: sum(sizes[block]))
        for place, block in enumerate(waiting):
            fitting = np.cumsum(sizes[block]) <= budget // (len(waiting) - place)
            room.counts[block] = int(fitting.sum())
            budget -= sum(sizes[block][: room.counts[block]])
        return room

    def of(self, block: object) -> int:
        return self.counts[id(block)]


def _kind(block: object) -> str:
    return type(block).__name__


def _files(block: Any) -> Sequence[Path]:
    if _kind(block) == "Clip":
        return list(block.frames)
    pictures = block if isinstance(block, list) else getattr(block, "pictures", [])
    return [picture.path for picture in pictures]


def _has_content(block: Any) -> bool:
    match _kind(block):
        case "Table":
            return bool(block.rows)
        case "Gallery":
            return bool(block.pictures or np.any(block.totals.get("count", 0)))
        case "Clip":
            return bool(block.frames)
    return bool(block)


def _filled(blocks: Iterable[Any]) -> list[Any]:
    """Without empty blocks, and without headings over nothing."""
    kept = list(filter(_has_content, blocks))
    following = [*map(_kind, kept[1:]), "Heading"]
    return [
        block
        for block, next_kind in zip(kept, following, strict=False)
        if not _kind(block) == next_kind == "Heading"
    ]


def _alerts(checks: Sequence[Check], banner: str) -> Iterator[Check]:
    """What the first screen shows besides the banner, which may shorten a check."""
    others = [check for check in checks if check.detail.partition(". ")[0] not in banner]
    for status in ("fail", "warn"):
        by_name: dict[str, list[Check]] = {}
        for check in (check for check in others if check.status == status):
            by_name.setdefault(check.name, []).append(check)
        for first, *more in by_name.values():
            if len(more) < MOST_ALIKE:
                yield from (first, *more)
            else:
                where = f'One of {len(more) + 1} such, which "Checks" lists.'
                yield replace(first, detail=f"{where} {first.detail}")


def _check_title(name: str) -> str:
    return CHECK_TITLES.get(name, name.replace("_", " ").capitalize())


class _Files:
    """They go in last, or each of the template's macros would copy their megabytes.

    MLflow shows the page in a sandbox, where relative links do not load.
    """

    def __init__(self) -> None:
        self._paths: list[Path] = []

    def mark(self, path: Path) -> str:
        self._paths.append(path)
        return f"<file {len(self._paths) - 1}>"

    def put_into(self, html: str) -> bytes:
        return FILE_MARK.sub(lambda mark: _data_url(self._paths[int(mark[1])]), html.encode())


def _data_url(path: Path) -> bytes:
    kind = MEDIA_TYPES.get(path.suffix, f"image/{path.suffix[1:]}")
    return f"data:{kind};base64,".encode() + base64.b64encode(path.read_bytes())


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("perfeval.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": _kind, "check_title": _check_title}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html")
