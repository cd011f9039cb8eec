"""The page of `portrait` and of `convert`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from perfeval.core.errors import listing
from perfeval.evaluation.checks import Check, banner
from perfeval.reporting.page import Block, Page, Tile

Summary = Mapping[str, Any]  # of one split
COUNTED = {
    "objects": "Labels that count: of the taxonomy's classes, and not ignored.",
    "frames": "Images, with or without objects.",
    "scenes": "Drives. Intervals grow narrower with these, and hardly with frames.",
}


def portrait_page(
    subject: str,
    summaries: Sequence[Summary],
    facts: Mapping[str, object],
    sections: Mapping[str, Sequence[Block]],
    checks: Sequence[Check],
    *,
    has_scenes: bool,
) -> Page:
    counts = sum((Counter(summary["class_counts"]) for summary in summaries), Counter[str]())
    tiles = [_tile(name, summaries) for name in COUNTED if has_scenes or name != "scenes"]
    known = len(summaries[0]["class_counts"])
    tiles.append(Tile("Classes", str(len(counts)), "", f"With labels, of the taxonomy's {known}."))
    return Page(
        f"The labels of {subject}",
        facts,
        sections,
        checks,
        banner(checks),
        answer=_answer(counts, sum(summary["frames"] for summary in summaries)),
        tiles=tiles,
        gists=dict.fromkeys(sections, "Its classes, conditions, distances and sizes."),
        warnings=[
            f"Too rare to learn or score in {summary['split']}: {_rare(summary)}."
            for summary in summaries
            if summary["rare_classes"]
        ],
    )


def _answer(counts: Counter[str], frames: int) -> str:
    if not counts:
        return f"The {frames:,} frames hold no label that counts."
    (largest, most), total = counts.most_common(1)[0], counts.total()
    told = f"{frames:,} frames hold {total:,} objects."
    if len(counts) == 1:
        return f"{told} All are of the class {largest}."
    smallest, fewest = counts.most_common()[-1]
    return (
        f"{told} The largest class is {largest} with {most:,}, and the smallest {smallest} with"
        f" {fewest:,}."
    )


def _tile(name: str, summaries: Sequence[Summary]) -> Tile:
    splits = ", ".join(f"{summary['split']} {summary[name]:,}" for summary in summaries)
    total = sum(summary[name] for summary in summaries)
    return Tile(name.title(), f"{total:,}", splits if len(summaries) > 1 else "", COUNTED[name])


def _rare(summary: Summary) -> str:
    return listing(f"{name} ({summary['class_counts'][name]})" for name in summary["rare_classes"])
