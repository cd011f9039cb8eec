"""The output folder of `compare`: one page, and a summary for a pull request."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.deltas import BENCHMARK, Change, Delta
from perfeval.core.settings.commands import CompareConfig
from perfeval.evaluation.checks import Check
from perfeval.evaluation.metric import OVER_TIME, Level, Metric
from perfeval.evaluation.support import MIN_EFFECTIVE_SCENES, MIN_SCENES
from perfeval.reporting.analysis_report import data_fact
from perfeval.reporting.csv_files import write_csv, write_csvs
from perfeval.reporting.page import (
    Block,
    Cell,
    Gallery,
    Page,
    Picture,
    Table,
    markdown_table,
    markdown_text,
)
from perfeval.reporting.plotting import GREEN, GREY, RED, plot
from perfeval.reporting.regression_pictures import TITLES, write_regression_pictures
from perfeval.reporting.terms import Terms
from perfeval.reporting.track_changes_report import track_blocks
from perfeval.store.folder import write_summary

CHANGE_HEADER = [Cell("a"), Cell("b"), Cell("Change"), Cell("Verdict")]
MAX_WORSE_IN_MARKDOWN, MAX_PLOTTED = 5, 24
PLOTTED_KEYS, PLOTTED_KINDS = ("map50", "ap50", "ap", "idf1"), ("class", "condition", "range")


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


def _title(delta: Delta) -> Cell:
    return Terms().title(delta.metric)


def _change_cells(key: str | Metric, change: Change) -> list[Cell]:
    terms = Terms()
    return [
        terms.figure(key, change.a),
        terms.figure(key, change.b),
        terms.figure(key, change.delta, change.low, change.high, signed=True),
        _verdict_cell(change),
    ]


def _verdict_cell(change: Change) -> Cell:
    if change.no_verdict:
        return Cell(f"none ({change.no_verdict})")
    return Cell(change.verdict or "", mark=change.verdict or "")


def headline_table(comparison: Comparison, view: str) -> Table:
    """The parts of a metric stand under it."""
    deltas = [delta for delta in comparison.deltas if delta.view == view and not delta.exploratory]
    places = {delta.metric.key: place for place, delta in enumerate(deltas)}
    order = {delta.key: places.get(delta.metric.part_of or "", n) for n, delta in enumerate(deltas)}
    deltas.sort(key=lambda delta: order[delta.key])
    return _changes_table(deltas, view)


def _changes_table(deltas: list[Delta], view: str) -> Table:
    rows = [[_title(delta), *_change_cells(delta.metric, delta.change)] for delta in deltas]
    return Table([Cell("Metric"), *CHANGE_HEADER], rows, view)


def _detail_table(deltas: Iterable[Delta]) -> Table:
    rows = [
        [
            *map(Cell, (delta.view, delta.kind, delta.name, _title(delta).text)),
            *_change_cells(delta.metric, delta.change),
        ]
        for delta in deltas
    ]
    return Table([*map(Cell, ("View", "Kind", "Name", "Metric")), *CHANGE_HEADER], rows)


def gate_table(comparison: Comparison) -> Table:
    metrics = {delta.key: delta.metric for delta in comparison.deltas}
    rows = [
        [
            Cell(ruling.name),
            Cell("pass", mark="better") if ruling.passed else Cell("FAIL", mark="worse"),
            *_change_cells(
                metrics.get(ruling.metric) or ruling.metric.rpartition("/")[2],
                ruling.change or Change(),
            )[:3],
            Cell(ruling.detail),
        ]
        for ruling in comparison.rulings
    ]
    return Table([Cell("Rule"), Cell("Result"), *CHANGE_HEADER[:3], Cell("Why")], rows)


def conclusion(comparison: Comparison, config: CompareConfig) -> str:
    headline = [
        delta for delta in comparison.deltas if not delta.exploratory and not delta.metric.part_of
    ]
    if not any(delta.change.verdict for delta in headline):
        return f"No verdict: {_why_none(comparison, config)}."
    parts = []
    for verdict in ("better", "worse"):
        titles: dict[str, list[str]] = {}
        for delta in headline:
            if delta.change.verdict == verdict:
                titles.setdefault(delta.view, []).append(delta.metric.title)
        told = "; ".join(
            " · ".join(names) + (f" ({view})" if view else "") for view, names in titles.items()
        )
        parts.append(f"b is {verdict} in: {told or 'no headline metric'}.")
    if unjudged := sum(bool(delta.change.no_verdict) for delta in headline):
        parts.append(f"Too few scenes support a verdict on {unjudged} of the {len(headline)}.")
    return " ".join(parts)


def _why_none(comparison: Comparison, config: CompareConfig) -> str:
    needed = max(config.bootstrap.min_scenes, MIN_SCENES)
    scenes = max((delta.scenes for delta in comparison.deltas), default=0)
    if not any(delta.change.no_verdict for delta in comparison.deltas):
        return "the runs have no figure in common that can be better or worse"
    if not config.bootstrap.resamples:
        return "that takes resamples, and bootstrap.resamples is 0"
    if scenes < needed:
        return f"that takes {needed} scenes with labels, and the data has {scenes}"
    return f"of the {scenes} scenes, too few hold most of the objects behind each figure"


def write_comparison(comparison: Comparison, config: CompareConfig, out: Path, run_id: str) -> None:
    a, b, rulings = comparison.a, comparison.b, comparison.rulings
    checks = [
        Check(check.name, check.status, f"In {side}: {check.detail}")
        for side, inputs in (("a", a), ("b", b))
        for check in inputs.checks
        if check.status == "fail"
        or (check.status == "warn" and check.name not in ("sample_size", "class_space"))
    ]
    passed = all(ruling.passed for ruling in rulings)
    content = {
        "a": config.a,
        "b": config.b,
        "checks": [asdict(check) for check in checks],
        "notes": comparison.notes,
        "gate": {"passed": passed, "rules": list(map(asdict, rulings))} if rulings else None,
        "objects": comparison.object_counts,
        "tracks": {view: changes.counts for view, changes in comparison.tracks.items()},
        "deltas": {
            delta.key: vars(delta.change) | {"exploratory": delta.exploratory}
            for delta in comparison.deltas
        },
    }
    write_summary(out, "compare", run_id, content)
    write_csv(out / "deltas.csv", deltas_table(comparison.deltas))
    for view, tables in comparison.regressions.items():
        write_csvs(out / view, tables)
    for view, changes in comparison.tracks.items():
        write_csvs(out / view, {"tracks_worse": changes.worse, "tracks_better": changes.better})
    _write_pages(comparison, config, checks, out, run_id)


def _write_pages(
    comparison: Comparison, config: CompareConfig, checks: list[Check], out: Path, run_id: str
) -> None:
    a, b, rulings = comparison.a, comparison.b, comparison.rulings
    # deltas.csv holds all others too.
    telling = [
        delta
        for delta in comparison.deltas
        if delta.level is not Level.OVERALL
        and delta.level in delta.metric.followed
        and delta.change.delta is not None
    ]
    worse = sorted((delta for delta in telling if delta.looks_worse), key=_relative_gain)
    headlines = [headline_table(comparison, view) for view in comparison.views]
    verdict, method = (
        [conclusion(comparison, config), *comparison.notes],
        _method(comparison, config),
    )
    banner, gate = "", "The gate passed." if rulings else ""
    if failed := sum(not ruling.passed for ruling in rulings):
        banner = gate = f"The gate failed: {failed} of {len(rulings)} rules are broken."
    name_a, name_b = a.predictions.origin.name, b.predictions.origin.name
    title = f"{name_b} against {name_a}"
    lines = [gate, *verdict, *(check.detail for check in checks)]
    _write_markdown(
        out / "summary.md", title, lines, [gate_table(comparison), *headlines], worse, method
    )

    sections: dict[str, list[Block]] = {
        "Gate": [gate_table(comparison)] if rulings else [],
        "Verdict": [*verdict, *headlines, method],
        "Where b is worse": [
            "These verdicts are exploratory: of hundreds, some come out better or worse by"
            " chance alone. A row without a verdict has too few scenes for one, and is listed"
            " because it is worse on every resample of them."
            if worse
            else "No class, bucket or slice is clearly worse, as far as its scenes can tell.",
            _detail_table(worse),
            [Picture(path) for path in _plots(telling, out)],
        ],
        "Object by object": list(_objects(comparison, config, out)),
        "Over time": list(_over_time(comparison, config, out)),
        "Benchmarks": [_detail_table(delta for delta in telling if delta.kind == BENCHMARK)],
        "Classes": [_detail_table(delta for delta in telling if delta.kind == "class")],
        "Buckets and slices": [
            _detail_table(delta for delta in telling if delta.level is not Level.CLASS)
        ],
    }
    facts = {
        "a": f"{name_a} ({config.a})",
        "b": f"{name_b} ({config.b})",
        "Data": data_fact(a),
        "Frames": f"{len(a.dataset.frames):,}",
        "Run": run_id,
    }
    Page(title, facts, sections, checks, banner).write(out / "report.html")


def _objects(comparison: Comparison, config: CompareConfig, out: Path) -> Iterator[Block]:
    rows = [
        [Cell(view), *(Terms().figure("count", counts[name]) for name in TITLES)]
        for view, counts in comparison.object_counts.items()
    ]
    if rows:
        yield Table([Cell("View"), *map(Cell, TITLES.values())], rows)
    if pictures := write_regression_pictures(comparison, config.pictures, out):
        yield Gallery(pictures)


def _over_time(comparison: Comparison, config: CompareConfig, out: Path) -> Iterator[Block]:
    tracks = {view: changes for view, changes in comparison.tracks.items() if len(changes.a.steps)}
    if not tracks:
        return
    yield from track_blocks(tracks, config.pictures, out)
    yield (
        "A median is compared on the tracks that have the figure in both runs. These verdicts are"
        " exploratory."
    )
    for view in tracks:
        deltas = [
            delta
            for delta in comparison.deltas
            if delta.view == view and delta.metric.section == OVER_TIME and delta.metric.direction
        ]
        yield _changes_table(deltas, view)


def _relative_gain(delta: Delta) -> float:
    scale = max(abs(delta.change.a or 0), abs(delta.change.b or 0))
    return delta.metric.direction * (delta.change.delta or 0) / scale


def _method(comparison: Comparison, config: CompareConfig) -> str:
    dataset, bootstrap = comparison.a.dataset, config.bootstrap
    unit = "generated scenes" if dataset.generated else "scenes"
    if not dataset.has_scenes:
        unit = "frames (there are no scenes, so they may be too narrow)"
    method = "There are no intervals, because bootstrap.resamples is 0."
    if bootstrap.resamples:
        method = (
            f"{bootstrap.level:.0%} intervals come from {bootstrap.resamples:,} paired resamples of"
            f" {dataset.frames['scene'].nunique():,} {unit}. A change has no interval and no"
            f" verdict if fewer than {MIN_SCENES} hold its objects, or if those are so uneven that"
            f" they are worth fewer than {MIN_EFFECTIVE_SCENES} of equal size."
        )
    if comparison.pairs:
        method += " Where both runs give 3D, errors are compared on the objects that both found."
    return method


def _write_markdown(
    path: Path, title: str, lines: list[str], tables: list[Table], worse: list[Delta], method: str
) -> None:
    parts = [f"## {markdown_text(title)}", *map(markdown_text, lines)]
    for table in tables:
        if table.rows:
            parts += [markdown_text(table.title), markdown_table(table)]
    if worse:
        parts += [
            "Worse, exploratory:",
            markdown_table(_detail_table(worse[:MAX_WORSE_IN_MARKDOWN])),
        ]
    path.write_text("\n\n".join(filter(None, [*parts, method])) + "\n", encoding="utf-8")


def _plots(telling: list[Delta], out: Path) -> Iterator[Path]:
    by_view: dict[str, list[Delta]] = {}
    for delta in telling:
        if delta.metric.key in PLOTTED_KEYS and delta.kind in PLOTTED_KINDS:
            by_view.setdefault(delta.view, []).append(delta)
    for view, deltas in by_view.items():
        rows = sorted(deltas, key=lambda delta: delta.change.delta or 0)[:MAX_PLOTTED][::-1]
        with plot(out / view / "changes.png", size=(6.4, 1.3 + 0.22 * len(rows))) as axes:
            for place, change in enumerate(delta.change for delta in rows):
                colour = {"better": GREEN, "worse": RED}.get(change.verdict or "", GREY)
                axes.plot([change.low, change.high], [place, place], color=colour, linestyle="-")
                axes.plot(change.delta, place, "o", color=colour)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_yticks(range(len(rows)), [delta.name for delta in rows])
            axes.set(title=f"{view} change in {rows[0].metric.title}, b minus a".strip())
        yield out / view / "changes.png"
