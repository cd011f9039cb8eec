"""The galleries of an analysis: how many errors each filter holds, and how to list them all."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from perfeval.core.spooling import steps
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.bad_cases import bad_case_kinds
from perfeval.evaluation.conditions import sql_text
from perfeval.evaluation.selections import range_slices
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.case_samples import (
    FALSE,
    FRAMES,
    KINDS,
    MISSED,
    TITLES,
    cases_of,
    distance_column,
    errors_by_frame,
    stored_name,
)
from perfeval.reporting.gallery_totals import UNKNOWN, range_names
from perfeval.reporting.page import Block, Code, Fill, Gallery, Picture
from perfeval.reporting.plain_words import ERROR_KINDS
from perfeval.reporting.surroundings import instants_of_frames

SPECIAL_IN_DOUBLE_QUOTES = set('"$`\\!')


def case_galleries(
    views: Sequence[ViewAnalysis], pictures: Sequence[Picture], run: str
) -> list[Block]:
    """`run` is what `find` and `explore` take: the run's id, or its folder."""
    is_frame = [picture.facets["error"] == TITLES[FRAMES] for picture in pictures]
    cases, frames = (
        [picture for picture, found in zip(pictures, is_frame, strict=True) if found == wanted]
        for wanted in (False, True)
    )
    return [*_cases(views, cases, run), *_frames(views, frames)]


def _cases(views: Sequence[ViewAnalysis], pictures: list[Picture], run: str) -> Iterator[Block]:
    totals = pd.DataFrame(row for view in views for kind in KINDS for row in _totals(view, kind))
    if totals.empty:
        return
    order = pd.CategoricalDtype(list(TITLES.values()), ordered=True)
    totals = totals.astype({"error": order})
    first = totals[totals["view"] == totals["view"].iloc[0]]
    terms = list(_terms(views, totals))
    # The condition is put together in the browser, so each term is quoted for its place.
    is_plain = not any(SPECIAL_IN_DOUBLE_QUOTES & set(text) for _, text in terms)
    where = 'where="{where}"' if is_plain else "'where={where}'"
    fills = [
        *(
            Fill("where", when, text if is_plain else text.replace("'", "'\\''"))
            for when, text in terms
        ),
        *(Fill("view", {"view": view.name}, view.name) for view in views),
        *(
            Fill("csv", {"view": view.name, "error": TITLES[kind]}, stored_name(view, kind))
            for view in views
            for kind in KINDS
        ),
    ]
    if pictures:
        yield (
            "The pictures are a sample: the worst few, some of each class, and some at random."
            " Boxes stand on grey where a frame has no image."
        )
    yield Gallery(
        pictures,
        totals,
        "cases",
        [
            "{view}/bad_cases_{csv}.csv in the run's folder has every case of this error."
            " This command lists and draws those that fit the filters:",
            Code(f"perfeval find {shlex.quote(f'run={run}')} view={{view}} {where}"),
            "This one opens a page on which any object can be filtered and drawn:",
            Code(f"perfeval explore {shlex.quote(run)}"),
        ],
        one_of={"view": first["view"].iloc[0], "error": first["error"].min()},
        fills=fills,
        labels={
            "view": {view.name: title_of(view) for view in views},
            "error": _error_labels(views[0]),
            "kind": {kind: title for kind, (title, _) in ERROR_KINDS.items()},
        },
    )


def _totals(view: ViewAnalysis, kind: str) -> Iterator[dict[str, object]]:
    cases, bins = cases_of(view, kind), view.outcomes.settings.bins
    facets = {
        "class": pd.Categorical(cases["cls_name"]),
        "range": range_names(cases[distance_column(view, cases.columns)], bins),
    }
    if "error_kind" in cases:
        facets["kind"] = pd.Categorical(cases["error_kind"])
    values = [facet.categories.tolist() for facet in facets.values()]
    shape = tuple(max(len(each), 1) for each in values)
    counts = np.zeros(np.prod(shape), np.int64)
    for step in steps(len(cases)):
        cells = np.ravel_multi_index([facet.codes[step] for facet in facets.values()], shape)
        counts += np.bincount(cells, minlength=len(counts))
    filled = np.argwhere(counts.reshape(shape)).tolist()
    for codes, count in zip(filled, counts[counts > 0].tolist(), strict=True):
        chosen = {name: each[code] for name, each, code in zip(facets, values, codes, strict=True)}
        yield {"view": view.name, "error": TITLES[kind], **chosen, "count": count}


def _terms(
    views: Sequence[ViewAnalysis], totals: pd.DataFrame
) -> Iterator[tuple[dict[str, str], str]]:
    """For each value of a filter, the condition on the table of objects that says the same."""
    settings = views[0].outcomes.settings
    yield {"error": TITLES[MISSED]}, "outcome = 'missed'"
    yield {"error": TITLES[FALSE]}, "outcome = 'false'"
    for name, bad in bad_case_kinds(settings).items():
        if name == "yaw":
            yield {"error": TITLES[name]}, f"{bad.column} >= {bad.threshold!r}"
        elif name in KINDS:
            yield {"error": TITLES[name]}, f"position_eligible AND {bad.column} > {bad.threshold!r}"
    for name in totals["class"].unique():
        yield {"class": name}, f"cls_name = {sql_text(name)}"
    for view in views:
        column = view.protocol.distance
        yield {"view": view.name, "range": UNKNOWN}, f"{column} IS NULL"
        for name, (low_m, high_m) in range_slices(settings.bins).items():
            for sign, edge_m in ((">=", low_m), ("<", high_m)):
                if np.isfinite(edge_m):
                    yield {"view": view.name, "range": name}, f"{column} {sign} {edge_m:.15g}"
    for kind in ERROR_KINDS:
        yield {"kind": kind}, f"error_kind = '{kind}'"


def _error_labels(view: ViewAnalysis) -> dict[str, str]:
    limits = {name: bad.threshold for name, bad in bad_case_kinds(view.outcomes.settings).items()}
    return {
        TITLES[MISSED]: "missed objects",
        TITLES[FALSE]: "false detections",
        TITLES["vertical"]: f"depth off by over {limits['vertical']:g} m",
        TITLES["horizontal"]: f"sideways off by over {limits['horizontal']:g} m",
        TITLES["yaw"]: f"yaw off by {limits['yaw']:g}° or more",
    }


def _frames(views: Sequence[ViewAnalysis], pictures: list[Picture]) -> Iterator[Block]:
    if not pictures:
        return
    totals = pd.DataFrame({"view": view.name, "count": _wrong_frames(view)} for view in views)
    yield Gallery(
        pictures,
        totals,
        "frames that have a miss or a false detection",
        ["In 3D, the cameras' frames of one instant count as one."]
        if views[0].outcomes.frames["camera"].nunique() > 1
        else [],
        "The frames with the most errors",
        one_of={"view": totals["view"][totals["count"] > 0].iloc[0]},
        labels={"view": {view.name: title_of(view) for view in views}},
    )


def _wrong_frames(view: ViewAnalysis) -> int:
    return len(np.unique(instants_of_frames(view)[errors_by_frame(view) > 0]))
