"""The errors in the car's path, in the report and in both summaries."""

from collections.abc import Iterator, Mapping
from pathlib import Path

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
from perfeval.reporting.terms import Terms

TABLE = "critical_events"
SHOWN = "kind", "cls_name", "track_id", "frame_name", "ttc_s", "gap_m", "closing_speed_mps"
SHOWN_OF_WHOLE = "frames", "critical", "confidence", "error_kind"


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


def _total(view: ViewAnalysis, events: pd.DataFrame, shown: int, language: Language) -> str:
    misses, outcomes = int((events["kind"] == MISS).sum()), view.outcomes
    of_misses = "misses" if outcomes.screen.knows_critical else "near_misses"
    if outcomes.labels["in_path"].isna().all():
        of_misses = "misses_unknown"
    of_phantoms = "phantoms" if outcomes.model_has_3d else "phantoms_unknown"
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
    events = events.assign(
        kind=[words.get(f"event.{kind}", kind) for kind in events["kind"]],
        error_kind=events["error_kind"].map(
            lambda kind: error_title(kind, language), na_action="ignore"
        ),
    )
    names = [name for name in (*SHOWN, *SHOWN_OF_WHOLE) if events[name].notna().any()]

    def cell(name: str, value: object) -> Cell:
        if name == "critical":
            return Cell(language.say("unknown" if value is None else "yes" if value else "no"))
        if isinstance(value, float) and np.isfinite(value):
            return Cell(f"{value:z,.2f}", number=value, mark="number")
        return terms.figure(name, value) if name != "track_id" else Cell(str(value or ""))

    records = events[names].fillna({"track_id": ""}).to_dict("records")
    rows = [
        [terms.figure("count", row + 1), *(cell(name, record[name]) for name in names)]
        for row, record in zip(events.index.tolist(), records, strict=True)
    ]
    return Table([Cell("#"), *(terms.title(name) for name in names)], rows)
