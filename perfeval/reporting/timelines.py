"""The report's section "Over time": the figures of the tracks, and the worst as timelines."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.tables import floats, ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.metric import OVER_TIME, Level
from perfeval.evaluation.registry import metrics_at
from perfeval.evaluation.track_table import track_notes
from perfeval.reporting.analysis_tables import ViewTables, title_of
from perfeval.reporting.page import Block, Fill, Gallery, Picture
from perfeval.reporting.plain_words import view_phrase
from perfeval.reporting.terms import Terms
from perfeval.reporting.timeline_drawing import LEGEND, write_timeline

PER_KIND = 3
NEVER_FOUND = "never found"
# Each way to be bad, with the column that ranks the tracks for it.
WORST = {
    "found latest": "first_found_delay_s",
    "lost longest": "longest_gap_s",
    "most flickers": "flickers",
    NEVER_FOUND: "missed_s",
}


def over_time_section(
    views: list[ViewAnalysis], out: Path, per_kind: int = PER_KIND
) -> list[Block]:
    """Draws `per_kind` tracks of each view for each way to be bad, into <view>/timelines/."""
    notes = _notes(views)
    views = [view for view in views if len(view.tables["tracks"])]
    if not views:
        return [*notes]
    space = views[0].protocol.space
    keys = [
        metric.key for metric in metrics_at(space, Level.OVERALL) if metric.section == OVER_TIME
    ]
    blocks: list[Block] = [
        "Each labelled object is followed by its id, so this takes no tracker. A median is over"
        " the tracks that have the figure, so read it beside the share that is never found.",
        ViewTables(views, Terms(space), space, spells_out=True).side_by_side(keys),
        *notes,
    ]
    drawn = {view.name: list(_timelines(view, out / view.name, per_kind)) for view in views}
    if pictures := [picture for of_view in drawn.values() for picture in of_view]:
        shares = "; ".join(
            f"{len(drawn[view.name])} of the {len(view.tables['tracks']):,} tracks"
            f" ({view_phrase(view.name, view.outcomes.settings.roi)})"
            for view in views
        )
        blocks += [
            f"Shown are {shares}: up to {per_kind} each of those that are found latest, lost"
            f" longest, flicker most, and are there longest without being found. {LEGEND}",
            _gallery(views, pictures),
        ]
    return blocks


def _gallery(views: list[ViewAnalysis], pictures: list[Picture]) -> Gallery:
    tracks = pd.concat(
        pd.DataFrame({"view": view.name, "class": view.tables["tracks"]["cls_name"].astype("str")})
        for view in views
    )
    return Gallery(
        pictures,
        tracks.value_counts(sort=False).reset_index(),
        "tracks",
        ["{view}/tracks.csv has them all."],
        one_of={"view": views[0].name},
        fills=[Fill("view", {"view": view.name}, view.name) for view in views],
        labels={"view": {view.name: title_of(view) for view in views}},
    )


def _notes(views: list[ViewAnalysis]) -> list[str]:
    """What holds for every view is said once."""
    views_by_note: dict[str, list[str]] = {}
    for view in views:
        for note in track_notes(view.outcomes, view.tracks):
            views_by_note.setdefault(str(note), []).append(title_of(view))
    return [
        note if len(names) == len(views) else f"{', '.join(names)}: {note}"
        for note, names in views_by_note.items()
    ]


def _worst(tracks: pd.DataFrame, per_kind: int) -> dict[int, tuple[str, int]]:
    """By row, its kind and rank. No track comes twice. Of equals, the nearest miss comes first."""
    worst: dict[int, tuple[str, int]] = {}
    is_never_found, nearest_m = ints(tracks, "found_frames") == 0, floats(tracks, "nearest_miss_m")
    for kind, column in WORST.items():
        values = floats(tracks, column)
        is_eligible = (values > 0) & (is_never_found == (kind == NEVER_FOUND))
        is_eligible[list(worst)] = False
        rows = np.flatnonzero(is_eligible)
        rows = rows[np.lexsort((nearest_m[rows], -values[rows]))[:per_kind]]
        worst |= {row: (kind, rank) for rank, row in enumerate(rows.tolist())}
    return worst


def _timelines(view: ViewAnalysis, folder: Path, per_kind: int) -> Iterator[Picture]:
    worst = _worst(view.tables["tracks"], per_kind)
    rows = view.tables["tracks"].take(list(worst)).to_dict("index")
    for (kind, rank), (track, row) in zip(worst.values(), rows.items(), strict=True):
        path = folder / "timelines" / f"{kind.replace(' ', '_')}_{rank:03d}.svg"
        write_timeline(path, {"": view.tracks.steps_of(track)})
        caption = f"{title_of(view)} · {kind} · {track_name(row)}: {track_story(row)}"
        yield Picture(path, caption, {"view": view.name, "class": row["cls_name"]})


def track_name(row: Mapping[Any, Any]) -> str:
    place = ", ".join(row[name] for name in ("scene", "camera") if pd.notna(row.get(name)))
    return f"{row['cls_name']} {row['track_id']} in {place}"


def track_story(row: Mapping[Any, Any], run: str = "") -> str:
    """From a row of tracks.csv, or from the columns that begin with `run`."""
    found, range_m, gap_s, flickers, nearest_m = (
        row[run + name]
        for name in (
            *("found_frames", "first_found_range_m", "longest_gap_s", "flickers"),
            "nearest_miss_m",
        )
    )
    parts = [f"found in {found:,} of {row['frames']:,} frames"]
    if found:
        where = f" at {range_m:.0f} m" if pd.notna(range_m) else ""
        parts.append(f"first after {row[run + 'first_found_delay_s']:.3g} s{where}")
    if found and gap_s:
        parts.append(f"lost for up to {gap_s:.3g} s")
    if flickers:
        parts.append("1 flicker" if flickers == 1 else f"{flickers} flickers")
    if pd.notna(nearest_m):
        parts.append(f"nearest miss at {nearest_m:.0f} m")
    return ", ".join(parts)
