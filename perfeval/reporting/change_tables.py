"""The tables of `compare`. The verdict stands early in each row, so that a phone shows it."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.deltas import BENCHMARK, ROUNDING, Change, Delta
from perfeval.comparison.gate import LEVEL_LIMITS, Ruling
from perfeval.evaluation.metric import Level, Metric
from perfeval.reporting.page import Cell, Glossary, Table
from perfeval.reporting.plain_words import view_title
from perfeval.reporting.subset_names import key_name, subset_name
from perfeval.reporting.terms import Terms

TERMS = Terms()
VERDICT = Cell(
    "Verdict",
    "Of b: better or worse if the change's interval excludes 0, same if the figures are equal on"
    " every resample, and else unclear.",
)
VERDICT_ORDER = ["worse", "unclear", "same", "better", "none", ""]
FIGURES = [Cell("Change", "b minus a, with its interval."), Cell("a"), Cell("b")]


def deltas_table(deltas: list[Delta]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "key": delta.key,
            "roi": delta.view,
            "kind": delta.kind,
            "name": delta.name,
            "metric": delta.metric.key,
            "scenes": delta.scenes,
            **vars(delta.change),
            "exploratory": delta.exploratory,
        }
        for delta in deltas
    )


def _figure_cells(key: str | Metric, change: Change) -> list[Cell]:
    return [
        TERMS.figure(key, change.delta, change.low, change.high, signed=True),
        TERMS.figure(key, change.a),
        TERMS.figure(key, change.b),
    ]


def verdict_cell(change: Change) -> Cell:
    text = "none" if change.no_verdict else change.verdict or ""
    place = VERDICT_ORDER.index(text)
    return Cell(text, change.no_verdict or "", place, change.verdict or "verdict")


def headline_table(comparison: Comparison, view: str) -> Table:
    """The parts of a metric stand under it."""
    deltas = [delta for delta in comparison.deltas if delta.view == view and not delta.exploratory]
    # A metric with an empty part, such as that of new classes, is all in its other part.
    undivided = {each.metric.part_of for each in deltas if each.change.a == each.change.b == 0}
    deltas = [each for each in deltas if each.metric.part_of not in undivided - {None, ""}]
    places = {delta.metric.key: place for place, delta in enumerate(deltas)}
    order = {delta.key: places.get(delta.metric.part_of or "", n) for n, delta in enumerate(deltas)}
    deltas.sort(key=lambda delta: order[delta.key])
    return overall_table(deltas, title_of(view, comparison))


def title_of(view: str, comparison: Comparison) -> str:
    if any(delta.view == view and delta.kind == BENCHMARK for delta in comparison.deltas):
        return f"The benchmark {view}"
    return view_title(view, comparison.b.config.roi)


def overall_table(deltas: list[Delta], title: str) -> Table:
    rows = [
        [
            TERMS.title(delta.metric),
            verdict_cell(delta.change),
            *_figure_cells(delta.metric, delta.change),
        ]
        for delta in deltas
    ]
    return Table([Cell("Metric"), VERDICT, *FIGURES], rows, title)


def details(comparison: Comparison) -> list[Delta]:
    """The telling figures of classes, buckets and slices. deltas.csv holds all others too."""
    # The only camera or location is all of the data again.
    frames = comparison.b.dataset.frames
    repeats = [kind for kind in ("camera", "location") if frames[kind].nunique(dropna=False) == 1]
    return [
        delta
        for delta in comparison.deltas
        if delta.level is not Level.OVERALL
        and delta.level in delta.metric.followed
        and delta.change.delta is not None
        and delta.kind not in repeats
    ]


def worse_details(deltas: Iterable[Delta]) -> list[Delta]:
    """The largest loss first."""
    return sorted((delta for delta in deltas if delta.looks_worse), key=_relative_gain)


def _relative_gain(delta: Delta) -> float:
    scale = max(abs(delta.change.a or 0), abs(delta.change.b or 0))
    return delta.metric.direction * (delta.change.delta or 0) / scale


def _detail_table(deltas: list[Delta], title: str, *, merge_equal: bool) -> Table:
    """Two names, such as night and night without rain, often mean the same objects."""
    groups: dict[object, list[Delta]] = {}
    for delta in deltas:
        likeness = (delta.view, delta.metric.title, delta.change) if merge_equal else delta.key
        groups.setdefault(likeness, []).append(delta)
    rows: list[list[Cell]] = []
    for first, *others in groups.values():
        names = dict.fromkeys(subset_name(delta.kind, delta.name) for delta in (first, *others))
        rows.append(
            [
                Cell("; ".join(names), order=None if merge_equal else len(rows)),
                Cell(TERMS.title(first.metric).text),
                verdict_cell(first.change),
                *_figure_cells(first.metric, first.change),
            ]
        )
    return Table([Cell("Objects"), Cell("Metric"), VERDICT, *FIGURES], rows, title)


def detail_tables(
    comparison: Comparison, deltas: Iterable[Delta], *, merge_equal: bool = False
) -> list[Table]:
    """One for each view. Objects sort as they are given, which for buckets is by size."""
    by_view: dict[str, list[Delta]] = {view: [] for view in comparison.views}
    for delta in deltas:
        by_view[delta.view].append(delta)
    return [
        _detail_table(rows, title_of(view, comparison), merge_equal=merge_equal)
        for view, rows in by_view.items()
        if rows
    ]


def meanings(deltas: Iterable[Delta]) -> Glossary:
    """For tables whose rows name a metric, and have no room to explain it.

    A benchmark's easy, moderate and hard figures mean the same, and go by the words they share.
    """
    told: dict[str, str] = {}
    for delta in deltas:
        told.setdefault(delta.metric.title, delta.metric.meaning)
    titles: dict[str, list[str]] = {}
    for title, meaning in told.items():
        titles.setdefault(meaning, []).append(title)
    return Glossary([Cell(_shared(names), meaning) for meaning, names in titles.items() if meaning])


def _shared(titles: list[str]) -> str:
    words = [word for word in titles[0].split() if all(word in each.split() for each in titles)]
    return " ".join(words) or ", ".join(titles)


def gate_table(comparison: Comparison) -> Table:
    """The broken rules first."""
    metrics = {delta.key: delta.metric for delta in comparison.deltas}
    rows = []
    for ruling in sorted(comparison.rulings, key=lambda ruling: ruling.passed):
        key = metrics.get(ruling.metric) or ruling.metric.rpartition("/")[2]
        metric = TERMS.metric(key)
        rows.append(
            [
                Cell(ruling.name, key_name(ruling.metric, metric) if metric else ""),
                Cell("pass", mark="better") if ruling.passed else Cell("FAIL", mark="worse"),
                Cell(ruling.detail, mark="prose"),
                *_judged_cells(key, ruling),
            ]
        )
    return Table([Cell("Rule"), Cell("Result"), Cell("Why"), *FIGURES], rows, "The gate's rules")


def _judged_cells(key: str | Metric, ruling: Ruling) -> list[Cell]:
    """`min` and `max` judge b on all of its matches, and a change is on those of both runs."""
    change, alone = ruling.change or Change(), ruling.b_alone
    is_paired_b = change.b is not None and alone is not None and abs(alone - change.b) <= ROUNDING
    if alone is None or is_paired_b or not ruling.limits.keys() & LEVEL_LIMITS:
        return _figure_cells(key, change)
    if ruling.limits.keys() <= LEVEL_LIMITS:
        change = Change()
    *cells, paired_b = _figure_cells(key, change)
    note = "on all that b finds"
    if change.b is not None:
        note += f"; {paired_b.text} on what both find"
    return [*cells, replace(TERMS.figure(key, alone), note=note)]
