"""One object in full: its numbers, the others in its frame, and its track."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from perfeval.core.geometry import Ints
from perfeval.core.tables import BOX_2D, boxes_3d, floats
from perfeval.evaluation.objects import RESULTS
from perfeval.explorer.runs import Side
from perfeval.explorer.table import FALSE, OUTCOMES
from perfeval.io.images import read_size
from perfeval.reporting.object_pictures import caption
from perfeval.reporting.terms import BLANK

NEIGHBOURS = 3  # on each side, along a track


@dataclass(frozen=True)
class Outline:
    key: str
    title: str
    box_px: list[float]


@dataclass(frozen=True)
class InRun:
    """The object as one run has it."""

    run: str
    row: pd.Series | None  # None for a false detection that only the other run has
    has_3d: bool
    others: list[Outline]  # of its frame, the smallest last so that each can be clicked

    @property
    def text(self) -> str:
        return (
            "No such false detection. Its place is outlined in grey"
            if self.row is None
            else caption(self.row)
        )


@dataclass(frozen=True)
class Step:
    key: str
    title: str
    outcomes: dict[str, str]  # by run
    is_near: bool
    is_current: bool


@dataclass(frozen=True)
class Detail:
    key: str
    row: pd.Series
    frame: pd.Series
    has_image: bool
    in_runs: list[InRun]
    results: dict[str, list[str]]  # by column: the value in each run
    facts: dict[str, str]
    track: list[Step]


def detail_of(sides: dict[str, Side], listed: Side, row: int) -> Detail:
    table, frame = listed.table, int(listed.table.frames[row])
    in_runs = [_in_run(side, listed, row) for side in sides.values()]
    of_frame = listed.run.stored.frames.iloc[frame]
    path = of_frame["image_path"]
    values = table.rows.iloc[row]
    names = [name for name in table.columns if name not in listed.added.values()]
    # Two false detections share their frame, and little else.
    of_each = [name for name in names if name in RESULTS]
    if table.outcome[row] == FALSE and len(sides) > 1:
        of_each += ["x", "y", "z", "range_m", "length", "width", "height", "yaw", *BOX_2D]
    results = {
        name: [BLANK if each.row is None else shown(each.row[name]) for each in in_runs]
        for name in of_each
    }
    facts = {name: shown(values[name]) for name in names if name not in results}
    return Detail(
        table.key(row),
        values,
        of_frame,
        pd.notna(path) and read_size(Path(path)) is not None,
        in_runs,
        {name: texts for name, texts in results.items() if set(texts) != {BLANK}},
        {name: text for name, text in facts.items() if text not in (BLANK, "")},
        _track(sides, listed, row),
    )


def shown(value: Any) -> str:
    if is_scalar(value) and pd.isna(value):
        return BLANK
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        if 0 < abs(float(value)) < 0.001:
            return f"{value:.2g}"
        return f"{value:z.3f}".rstrip("0").rstrip(".")
    return str(value)


def _in_run(side: Side, listed: Side, row: int) -> InRun:
    rows = side.table.of_frame(int(listed.table.frames[row]))
    corners, values = floats(rows, BOX_2D), rows.to_dict("records")
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(1)
    others = [
        Outline(side.table.key(rows.index[at]), caption(pd.Series(values[at])), boxes[at].tolist())
        for at in np.argsort(-boxes[:, 2] * boxes[:, 3])
    ]
    same = row if side is listed else listed.partner(row)
    drawn = listed.table.rows.iloc[[row]] if same is None else side.table.rows.iloc[[same]]
    has_3d = bool(boxes_3d(drawn).known[0])
    return InRun(side.name, None if same is None else drawn.iloc[0], has_3d, others)


def _track(sides: dict[str, Side], listed: Side, row: int) -> list[Step]:
    table, places = listed.table, _rows_of_track(listed, row)
    current = int(np.flatnonzero(places == row)[0])
    times_s = floats(table.rows[["time_s"]].take(places), "time_s")
    steps = []
    for step, place in enumerate(places.tolist()):
        outcomes = {}
        for name, side in sides.items():
            same = place if side is listed else listed.partner(place)
            outcomes[name] = "none" if same is None else OUTCOMES[side.table.outcome[same]]
        gap_s = times_s[step] - times_s[current]
        title = f"{gap_s:+z.2f} s" if np.isfinite(gap_s) else f"{step - current:+d}"
        is_near = abs(step - current) <= NEIGHBOURS
        steps.append(Step(table.key(place), title, outcomes, is_near, step == current))
    return steps if len(steps) > 1 else []


def _rows_of_track(side: Side, row: int) -> Ints:
    """In time. A model's ids are not the labels', and an ROI follows a track in one camera."""
    table = side.table
    if table.bins("track_id").of_row[row] == 0:
        return np.array([row])
    same = (table.outcome == FALSE) == (table.outcome[row] == FALSE)
    for name in ("track_id", "scene", *(["camera"] if side.files.is_roi else [])):
        of_row = table.bins(name).of_row
        same &= of_row == of_row[row]
    places = np.flatnonzero(same)
    return places[np.argsort(floats(table.rows[["time_s"]].take(places), "time_s"), kind="stable")]
