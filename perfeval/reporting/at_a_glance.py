"""Plain counts for the first screen, which say where the errors lie even if no finding stands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Mask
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
    if not scope.label_count:
        return []
    charts = {**dict(_found(scope)), **dict(_causes(scope))}
    whose = ", of the classes that the model predicts" if scope.is_partial else ""
    note = f"{title_of(view)}{whose}. These are counts, and are not tested against chance."
    wants_examples = analysis.inputs.config.visuals.worst and not analysis.findings.found
    return [Bars(charts, note), list(_examples(view, pictures)) if wants_examples else []]


def _found(scope: Scope) -> Iterator[tuple[str, list[Bar]]]:
    outcomes = scope.view.outcomes
    is_found, bins = scope.of_labels("found_at_conf").to_numpy(), outcomes.settings.bins
    ranges = range_names(scope.of_labels(scope.view.protocol.distance), bins)
    if (ranges != UNKNOWN).any():
        yield "Found, by distance", _shares(is_found, ranges.rename_categories(bucket_title))
    else:
        sizes = named_bins(bins.bbox_diag_px, "px")
        edges_px = [-float("inf"), *(high for _, high in sizes.values())]
        titles = list(map(bucket_title, sizes))
        buckets = pd.cut(scope.of_labels("bbox_diag_px"), edges_px, right=False, labels=titles)
        yield "Found, by the box's diagonal", _shares(is_found, pd.Categorical(buckets))
    if (count := len(scope.cls_ids)) > 1:
        title = "Found, by class"
        if count > MOST_CLASSES:
            title += f": the {MOST_CLASSES} commonest of {count:,}"
        cls_ids = scope.of_labels("cls_id")
        commonest = cls_ids.value_counts().index[:MOST_CLASSES]
        names = pd.Index(outcomes.taxonomy.names)[commonest]
        classes = pd.Categorical.from_codes(commonest.get_indexer(pd.Index(cls_ids)), names)
        yield title, _shares(is_found, classes)


def _shares(is_found: Mask, groups: "pd.Categorical[Any]") -> list[Bar]:
    found, totals = (
        np.bincount(codes[codes >= 0], minlength=len(groups.categories)).tolist()
        for codes in (groups.codes[is_found], groups.codes)
    )
    counts = zip(groups.categories, found, totals, strict=True)
    return [_bar(str(name), count, total) for name, count, total in counts if total]


def _causes(scope: Scope) -> Iterator[tuple[str, list[Bar]]]:
    for title, kinds in (
        ("Misses, by cause", scope.within(scope.view.misses, "error_kind")),
        ("False detections, by cause", scope.view.false_positives["error_kind"]),
    ):
        counts = {kind: int((kinds == kind).sum()) for kind in kinds.dropna().unique()}
        bars = [
            _bar(ERROR_KINDS[kind][0], count, len(kinds), ERROR_KINDS[kind][1], "errors")
            for kind, count in Counter(counts).most_common()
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
