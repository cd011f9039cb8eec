"""The page of `track`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfeval.core.settings.commands import TrackConfig
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.registry import metric_of, shown_at
from perfeval.evaluation.spaces import Space
from perfeval.pipeline.benchmarks import BenchmarkScores
from perfeval.pipeline.tracking import Tracking
from perfeval.reporting.account_report import account_section
from perfeval.reporting.analysis_report import facts
from perfeval.reporting.analysis_tables import interval_note
from perfeval.reporting.benchmark_report import benchmark_section
from perfeval.reporting.first_screen import plain_banner
from perfeval.reporting.page import Block, Cell, Page, Table, Tile
from perfeval.reporting.plain_words import view_title
from perfeval.reporting.subset_names import subset_name
from perfeval.reporting.terms import Terms
from perfeval.reporting.tracking_pictures import switch_gallery, write_clip

TERMS = Terms(Space.TRACKS)
SPACES = {
    "world": "The tracker worked in the world frame, with the car's own motion taken out.",
    "camera": "There are no ego poses, so the tracker worked in the camera frame.",
    "image": "The tracks were made in the image.",
}
TRACKERS = {"world": "Kalman filter in 3D", "bytetrack": "ByteTrack", "given": "the file's own"}
BY_CLASS = (
    "Each class is scored as if it were alone. The overall figures and the pictures of switches"
    " ignore the class, so these rows need not add up to them."
)
TILE_KEYS = "hota", "idf1", "mota", "num_switches"


def _figure(measure: Measure, key: str, level: float) -> Cell:
    if not metric_of(key, Space.TRACKS).has_interval:
        return TERMS.figure(key, measure.figures[key])
    support, (low, high) = measure.support[key], measure.interval(key, level)
    return TERMS.figure(
        key,
        measure.figures[key],
        low,
        high,
        scenes=support.scenes,
        effective_scenes=support.effective_scenes,
    )


def headline_table(tracking: Tracking, level: float) -> Table:
    columns = {"Predictions": tracking.scored, "Ceiling: the labels' own boxes": tracking.ceiling}
    overall = {name: scored.measures[0] for name, scored in columns.items() if scored}
    rows = [
        [TERMS.title(key), *(_figure(measure, key, level) for measure in overall.values())]
        for key in tracking.scored.measures[0].draws
    ]
    return Table([Cell("Metric"), *map(Cell, overall)], rows)


def answer(tracking: Tracking) -> str:
    figures = tracking.scored.measures[0].figures
    hota, boxes, misses, false, switches = (
        TERMS.number(key, figures[key])
        for key in ("hota", "num_objects", "num_misses", "num_false_positives", "num_switches")
    )
    told = (
        f"The tracks miss {misses} of {boxes} labelled boxes and add {false} false ones."
        f" An object passes to another track {'once' if switches == '1' else f'{switches} times'}."
    )
    if tracking.ceiling:
        ceiling = TERMS.number("hota", tracking.ceiling.measures[0].figures["hota"])
        told += f" HOTA is {hota}, and would be {ceiling} with a perfect detector."
    return told


def tracking_page(
    tracking: Tracking,
    benchmarks: BenchmarkScores,
    figures: pd.DataFrame,
    events: pd.DataFrame,
    config: TrackConfig,
    out: Path,
    run_id: str,
) -> Page:
    """`figures` and `events` are the tables of tracking_metrics.csv and identity_events.csv."""
    inputs, overall = tracking.inputs, tracking.scored.measures[0]
    rows = {str(kind): of_kind for kind, of_kind in figures.groupby("kind")}
    scenes = rows["scene"][rows["scene"]["num_objects"] > 0].sort_values("idf1")
    method = SPACES[tracking.space]
    if tracking.ceiling:
        method += (
            " What the ceiling loses is the tracker's fault; the gap below it is the detector's."
        )
    intervals = interval_note(config.bootstrap, inputs.dataset.frames["scene"].nunique())
    worst, folder = scenes.iloc[0], out / "visuals"
    has_clip = config.visuals.enabled and config.clip_frames > 0
    drawn = config.switch_pictures if config.visuals.enabled else 0
    sections: dict[str, list[Block]] = {
        "Classes": [_by("class", rows["class"]), BY_CLASS],
        "Identity switches": list(switch_gallery(tracking, events, drawn, folder)),
        "Scenes": [
            _by("scene", scenes),
            *(
                [write_clip(tracking, worst["name"], config.clip_frames, folder)]
                if has_clip
                else []
            ),
        ],
        "Conditions and cameras": [
            _by(kind, rows[kind])
            for kind in ("condition", "camera")
            if kind in rows
            and rows[kind]["num_objects"].nunique() + rows[kind]["hota"].nunique() > 2
        ],
        "Benchmarks": [*benchmark_section(benchmarks), *map(str, benchmarks.absent)],
        "All overall figures": [headline_table(tracking, config.bootstrap.level), method],
        "Input": account_section(inputs, {}),
    }
    gists = {
        "Classes": "The scores of each class that moves.",
        "Identity switches": f"{overall.figures['num_switches']:,} in all, by class and range.",
        "Scenes": f"The worst is {worst['name']}, with IDF1 {worst['idf1']:.3f}.",
        "Conditions and cameras": "The scores by light, weather and camera.",
        "Benchmarks": "As the data set's own tool would score the tracks.",
        "All overall figures": "With the ceiling of this tracker." if tracking.ceiling else "",
        "Input": "What was read, and what was left out.",
    }
    return Page(
        f"Tracking: {inputs.title}",
        {"Tracker": TRACKERS[config.tracker], **facts(inputs, run_id)},
        sections,
        tracking.checks,
        plain_banner(tracking),
        answer=answer(tracking),
        tiles=list(_tiles(overall, config.bootstrap.level)),
        tiles_note=f"{view_title(next(iter(config.roi)), config.roi)}, and only the classes that"
        f" move. {intervals}",
        gists=gists,
        unfolded=["Classes", "Identity switches"],
    )


def _tiles(overall: Measure, level: float) -> Iterator[Tile]:
    for key in TILE_KEYS:
        title, figure = TERMS.title(key), _figure(overall, key, level)
        yield Tile(title.text, figure.text, figure.note, title.note)


def _by(kind: str, rows: pd.DataFrame) -> Table:
    figures = TERMS.table(rows, [metric.key for metric in shown_at(Space.TRACKS, Level.CLASS)])
    names = [subset_name(kind, name) if kind == "condition" else name for name in rows["name"]]
    cells = [[Cell(name), *row] for name, row in zip(names, figures.rows, strict=True)]
    return replace(figures, header=[Cell(kind.title()), *figures.header], rows=cells)
