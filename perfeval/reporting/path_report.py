"""The errors in the car's path, in the report and in both summaries."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.messages import ENGLISH, Language
from perfeval.core.settings.outputs import PictureSettings
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.critical_events import MISS
from perfeval.evaluation.metrics.path import METRICS
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.page import Block, Cell, Picture, Table
from perfeval.reporting.path_pictures import write_event_pictures
from perfeval.reporting.photos import Photos
from perfeval.reporting.plain_words import error_title, plain_notes
from perfeval.reporting.remembering import remembered
from perfeval.reporting.terms import Terms, is_blank, rows_of

TABLE = "critical_events"
SHOWN = "kind", "cls_name", "track_id", "frame_name", "ttc_s", "gap_m", "closing_speed_mps"
SHOWN_OF_WHOLE = "frames", "critical", "confidence", "error_kind"


@remembered
def shown_events(view: ViewAnalysis) -> pd.DataFrame:
    """The first ones. Those without a time to collision come last, yet may be right in front."""
    events, count = view.tables[TABLE], view.outcomes.settings.path.events_shown
    is_near = events["critical"].to_numpy(bool, na_value=False) & events["ttc_s"].isna()
    is_among_nearest = is_near & (is_near.cumsum() <= count // 2)
    return events[(np.arange(len(events)) < count) | is_among_nearest]


def write_path_visuals(
    view: ViewAnalysis, settings: PictureSettings, folder: Path, photos: Photos | None = None
) -> list[Picture]:
    if not settings.visuals.enabled:
        return []
    photos = photos or Photos(view.outcomes.frames)
    return write_event_pictures(view, shown_events(view), folder / TABLE, photos)


def path_section(
    analysis: Analysis, pictures: Mapping[str, list[Picture]], language: Language = ENGLISH
) -> Iterator[Block]:
    """Of the views in `pictures`. Where there is nothing to show, one line says why."""
    views = [analysis.views[name] for name in pictures]
    notes = " ".join(note.told_in(language) for note in analysis.path_notes)
    notes = plain_notes(notes, analysis.inputs.config.roi, language)
    figures = _figures(views, Terms(views[0].protocol.space, language))
    if not figures.rows and all(view.tables[TABLE].empty for view in views):
        yield notes
        return
    yield language.say("path.screen", **vars(analysis.inputs.config.path))
    yield figures
    if notes:
        yield notes
    for view in views:
        events, shown = view.tables[TABLE], shown_events(view)
        yield _total(view, events, len(shown), language)
        yield _event_table(shown, language)
        if pictures[view.name]:
            yield pictures[view.name]


def _figures(views: list[ViewAnalysis], terms: Terms) -> Table:
    def cell(summary: Mapping[str, dict], key: str) -> Cell:
        beside = summary["intervals"].get(key, {}) | summary["support"].get(key, {})
        return terms.figure(key, summary["overall"][key], **beside)

    rows = [
        [terms.title(metric), *(cell(view.summary, metric.key) for view in views)]
        for metric in METRICS
        if any(view.summary["overall"][metric.key] is not None for view in views)
    ]
    names = (Cell(title_of(view, terms.language)) for view in views)
    return Table([terms.title("metric"), *names], rows)


@remembered
def _misses(view: ViewAnalysis) -> tuple[int, str]:
    """How many events are misses, and the key of the message that counts them."""
    count = int((view.tables[TABLE]["kind"] == MISS).sum())
    if view.outcomes.labels["in_path"].isna().all():
        return count, "misses_unknown"
    return count, "misses" if view.outcomes.screen.knows_critical else "near_misses"


def _total(view: ViewAnalysis, events: pd.DataFrame, shown: int, language: Language) -> str:
    misses, of_misses = _misses(view)
    of_phantoms = "phantoms" if view.outcomes.model_has_3d else "phantoms_unknown"
    total = language.say(
        "path.events",
        view=title_of(view, language),
        misses=language.say(f"path.{of_misses}", count=misses),
        phantoms=language.say(f"path.{of_phantoms}", count=len(events) - misses),
    )
    if shown == len(events):
        return total
    return total + language.say("path.shown", view=view.name, shown=shown, total=len(events))


def _event_table(events: pd.DataFrame, language: Language) -> Table:
    terms, words = Terms(language=language), language.words
    records = rows_of(events)
    names = [
        name for name in (*SHOWN, *SHOWN_OF_WHOLE) if not all(is_blank(r[name]) for r in records)
    ]

    def cell(name: str, value: Any) -> Cell:
        if name == "kind":
            return Cell(words.get(f"event.{value}", value))
        if name == "error_kind" and not is_blank(value):
            return Cell(error_title(value, language))
        if name == "track_id":
            return Cell("" if is_blank(value) else str(value))
        if name == "critical":
            return Cell(language.say("unknown" if is_blank(value) else "yes" if value else "no"))
        if isinstance(value, float) and np.isfinite(value):
            return Cell(f"{value:z,.2f}", number=value, mark="number")
        return terms.figure(name, value)

    rows = [
        [terms.figure("count", row + 1), *(cell(name, record[name]) for name in names)]
        for row, record in zip(events.index.tolist(), records, strict=True)
    ]
    return Table([Cell("#"), *(terms.title(name) for name in names)], rows)
