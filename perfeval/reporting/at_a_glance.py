"""Plain counts for the first screen, which say where the errors lie even if no finding stands."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from perfeval.core.tables import ints
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.selections import named_bins
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.case_samples import FALSE, MISSED, TITLES
from perfeval.reporting.first_screen import PERCENT, Scope, percent, scopes_of
from perfeval.reporting.gallery_totals import UNKNOWN, range_names
from perfeval.reporting.page import Bar, Bars, Block, Picture
from perfeval.reporting.plain_words import ERROR_KINDS, bucket_title

MOST_CLASSES = 6
EXAMPLES = {
    MISSED: "The nearest or largest miss",
    FALSE: "The most confident false detection",
    "vertical": "The largest depth error",
}


def glance(analysis: Analysis, pictures: Sequence[Picture]) -> list[Block]:
    """`pictures` are the galleries', the worst first. They stand in where there is no finding."""
    scope = scopes_of(analysis)[0]
    view = scope.view
    if scope.labels.empty:
        return []
    charts = {**dict(_found(scope)), **dict(_causes(scope))}
    whose = ", of the classes that the model predicts" if scope.is_partial else ""
    note = f"{title_of(view)}{whose}. These are counts, and are not tested against chance."
    wants_examples = analysis.inputs.config.visuals.worst and not analysis.findings.found
    return [Bars(charts, note), list(_examples(view, pictures)) if wants_examples else []]


def _found(scope: Scope) -> Iterator[tuple[str, list[Bar]]]:
    outcomes = scope.view.outcomes
    labels, bins = outcomes.labels.loc[scope.labels.index], outcomes.settings.bins
    is_found, ranges = (
        labels["found_at_conf"],
        range_names(labels[scope.view.protocol.distance], bins),
    )
    if (ranges != UNKNOWN).any():
        yield "Found, by distance", _shares(is_found, ranges.rename_categories(bucket_title))
    else:
        sizes = named_bins(bins.bbox_diag_px, "px")
        edges_px = [-float("inf"), *(high for _, high in sizes.values())]
        titles = list(map(bucket_title, sizes))
        buckets = pd.cut(labels["bbox_diag_px"], edges_px, right=False, labels=titles)
        yield "Found, by the box's diagonal", _shares(is_found, pd.Categorical(buckets))
    names = pd.Series(pd.Index(outcomes.taxonomy.names)[ints(labels, "cls_id")])
    if len(by_size := names.value_counts().index) > 1:
        title = "Found, by class"
        if len(by_size) > MOST_CLASSES:
            title += f": the {MOST_CLASSES} commonest of {len(by_size):,}"
        yield title, _shares(is_found, pd.Categorical(names, by_size))[:MOST_CLASSES]


def _shares(is_found: pd.Series, groups: "pd.Categorical[Any]") -> list[Bar]:
    counts = is_found.groupby(pd.CategoricalIndex(groups), observed=True).agg(["sum", "size"])
    return [_bar(str(name), found, total) for name, found, total in counts.itertuples()]


def _causes(scope: Scope) -> Iterator[tuple[str, list[Bar]]]:
    misses = scope.view.misses
    for title, cases in (
        ("Misses, by cause", misses[misses["cls_id"].isin(scope.labels["cls_id"].unique())]),
        ("False detections, by cause", scope.view.false_positives),
    ):
        counts = cases["error_kind"].astype(str).value_counts()
        bars = [
            _bar(ERROR_KINDS[str(kind)][0], count, len(cases), ERROR_KINDS[str(kind)][1], "errors")
            for kind, count in counts.items()
        ]
        if bars:
            yield title, bars


def _bar(name: str, count: int, total: int, meaning: str = "", mark: str = "") -> Bar:
    share = count / total
    return Bar(name, share, percent(share) + PERCENT, f"{count:,} of {total:,}", meaning, mark)


def _examples(view: ViewAnalysis, pictures: Sequence[Picture]) -> Iterator[Picture]:
    for kind, title in EXAMPLES.items():
        wanted = {"view": view.name, "error": TITLES[kind]}
        for picture in [each for each in pictures if wanted.items() <= each.facets.items()][:1]:
            yield Picture(picture.path, f"{title}. {picture.caption}")
