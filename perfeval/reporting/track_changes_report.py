"""In the page of `compare`: the tracks that b finds later or loses for longer."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.comparison.track_changes import CHANGES, TrackChanges
from perfeval.reporting.gallery_totals import totals_of
from perfeval.reporting.page import Block, Cell, Gallery, Picture, Table
from perfeval.reporting.terms import Terms
from perfeval.reporting.timeline_drawing import LEGEND, write_timeline
from perfeval.reporting.timelines import track_name, track_story

MAX_LISTED, MAX_DRAWN = 10, 4  # of each view
COUNTS = {
    "total": Cell("Tracks", "Labelled objects, each followed by its id."),
    "worse": Cell("Worse in b", "In any of the next three ways."),
    "never_found": Cell("Never found", "But a finds it."),
    "found_later": Cell("Found later"),
    "lost_longer": Cell("Lost for longer", "Its longest gap grew, and b misses a frame of a's."),
    "better": Cell("Worse in a", "In the same three ways."),
}
FIGURES = {
    "first_found_delay_s": "Delay",
    "longest_gap_s": "Longest gap",
}


def track_blocks(
    views: Mapping[str, TrackChanges], titles: Mapping[str, str], pictures: int, out: Path
) -> Iterator[Block]:
    rows = [
        [Cell(titles[view]), *(Terms().figure("count", changes.counts[name]) for name in COUNTS)]
        for view, changes in views.items()
    ]
    yield Table([Cell("View"), *COUNTS.values()], rows)
    yield from (
        _listed(view, titles[view], changes)
        for view, changes in views.items()
        if len(changes.worse)
    )
    count = min(pictures, MAX_DRAWN)
    if drawn := [
        picture
        for view, changes in views.items()
        for picture in _drawn(view, titles[view], changes, count, out)
    ]:
        yield f"Each picture has the marks of b, and a bar for each run. {LEGEND}"
        facets = [
            _facets(view, row)
            for view, changes in views.items()
            for row in changes.worse[["cls_name", *CHANGES]].to_dict("records")
        ]
        rest = (
            "Those that lose the most frames are drawn. In the comparison's folder, each view's"
            " tracks_worse.csv has all."
        )
        totals, first = totals_of(pd.DataFrame(facets)), {"view": facets[0]["view"]}
        yield Gallery(
            drawn,
            totals,
            "tracks that are worse in b",
            [rest],
            one_of=first,
            labels={"view": titles},
        )


def _facets(view: str, row: Mapping[Any, Any]) -> dict[str, str]:
    return {"view": view, "change": _what_changed(row), "class": row["cls_name"]}


def _what_changed(row: Mapping[Any, Any]) -> str:
    return ", ".join(words for name, words in CHANGES.items() if row[name])


def _listed(view: str, title: str, changes: TrackChanges) -> Table:
    terms, shown = Terms(), changes.worse[:MAX_LISTED]
    header = [
        *map(Cell, ("Track", "In b", "Frames")),
        Cell("Frames lost", "In which a finds it and b does not."),
        *(Cell(f"{title} in {side} (s)") for title in FIGURES.values() for side in "ab"),
    ]
    rows = [
        [
            Cell(track_name(row)),
            Cell(_what_changed(row)),
            *(terms.figure("frames", row[name]) for name in ("frames", "frames_lost")),
            *(
                terms.figure(f"median_{name}", row[f"{side}_{name}"])
                for name in FIGURES
                for side in "ab"
            ),
        ]
        for row in shown.to_dict("records")
    ]
    title += f": {len(shown)} of the {len(changes.worse):,} in {view}/tracks_worse.csv"
    return Table(header, rows, title)


def _drawn(
    view: str, title: str, changes: TrackChanges, count: int, out: Path
) -> Iterator[Picture]:
    timed = changes.worse.dropna(subset="a_first_found_delay_s")
    for rank, (track, row) in enumerate(timed[:count].to_dict("index").items()):
        runs = {"a": changes.a.steps_of(track), "b": changes.b.steps_of(track)}
        path = out / view / "timelines" / f"{rank:03d}.svg"
        write_timeline(path, runs)
        stories = "; ".join(f"{name}: {track_story(row, f'{name}_')}" for name in runs)
        yield Picture(path, f"{title} · {track_name(row)}. {stories}", _facets(view, row))
