"""The output folder of `compare`: one page, and a summary for a pull request."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.deltas import GAIN_KEYS, Change, Delta
from perfeval.comparison.gate import Ruling
from perfeval.core.settings.commands import CompareConfig
from perfeval.evaluation.checks import Check
from perfeval.evaluation.glossary import HEADLINE, HEADLINE_TRACKING, direction
from perfeval.evaluation.measures import OVERALL
from perfeval.reporting.csv_files import write_csv, write_csvs
from perfeval.reporting.page import (
    Block,
    Cell,
    Gallery,
    Page,
    Picture,
    Table,
    figure_cell,
    markdown_table,
    markdown_text,
    number_text,
    term_cell,
)
from perfeval.reporting.plotting import GREEN, GREY, RED, plot
from perfeval.reporting.regression_pictures import TITLES, write_regression_pictures
from perfeval.store.folder import write_summary

# In a class, bucket or slice: the figures that the page shows. deltas.csv holds them all.
TELLING = (
    "map50",
    "ap50",
    "recall",
    "recall_2d_at_conf",
    "precision_2d_at_conf",
    "yaw_mae_deg",
    "z_abs_mae_m",
    "idf1",
    "hota",
)
CHANGE_HEADER = [Cell("a"), Cell("b"), Cell("Change"), Cell("Verdict")]
MAX_WORSE_IN_MARKDOWN, MAX_PLOTTED = 5, 24


def deltas_table(deltas: list[Delta]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "key": own.key,
            "roi": own.roi,
            "kind": own.kind,
            "name": own.name,
            "metric": own.metric,
            "scenes": own.scenes,
        }
        | vars(own.change)
        | {"exploratory": own.exploratory}
        for own in deltas
    )


def _change_cells(metric: str, change: Change) -> list[Cell]:
    delta = figure_cell(metric, change.delta, change.low, change.high, signed=True)
    return [
        figure_cell(metric, change.a),
        figure_cell(metric, change.b),
        delta,
        Cell(change.verdict or "", mark=change.verdict or ""),
    ]


def headline_table(comparison: Comparison, roi: str) -> Table:
    own = {
        delta.metric: delta
        for delta in comparison.deltas
        if delta.roi == roi and delta.kind == OVERALL
    }
    keys = [
        key for key in (HEADLINE[0], *GAIN_KEYS, *HEADLINE[1:], *HEADLINE_TRACKING) if key in own
    ]
    return Table(
        [Cell("Metric"), *CHANGE_HEADER],
        [[term_cell(key), *_change_cells(key, own[key].change)] for key in keys],
        roi,
    )


def _detail_table(deltas: Iterable[Delta]) -> Table:
    rows = [
        [
            Cell(own.roi),
            Cell(own.kind),
            Cell(own.name),
            Cell(term_cell(own.metric).text),
            *_change_cells(own.metric, own.change),
        ]
        for own in deltas
    ]
    return Table([Cell("ROI"), Cell("Kind"), Cell("Name"), Cell("Metric"), *CHANGE_HEADER], rows)


def gate_table(rulings: list[Ruling]) -> Table:
    rows = [
        [
            Cell(own.name),
            Cell("pass", mark="better") if own.passed else Cell("FAIL", mark="worse"),
            *_change_cells(own.metric, own.change or Change(*[None] * 6))[:3],
            Cell(own.detail),
        ]
        for own in rulings
    ]
    return Table([Cell("Rule"), Cell("Result"), *CHANGE_HEADER[:3], Cell("Why")], rows)


def conclusion(comparison: Comparison, config: CompareConfig) -> str:
    headline = [
        own for own in comparison.deltas if not own.exploratory and own.metric not in GAIN_KEYS
    ]
    scenes = comparison.a.dataset.frames["scene"].nunique()
    if not any(own.change.verdict for own in headline):
        return (
            f"No verdict: that takes {config.bootstrap.min_scenes} scenes with labels, and there"
            f" are {scenes}."
        )
    parts = []
    for verdict in ("better", "worse"):
        names = dict.fromkeys(
            term_cell(own.metric).text for own in headline if own.change.verdict == verdict
        )
        parts.append(f"b is {verdict} in: {' · '.join(names) or 'no headline metric'}.")
    return " ".join(parts)


def write_comparison(comparison: Comparison, config: CompareConfig, out: Path, run_id: str) -> None:
    a, b, rulings = comparison.a, comparison.b, comparison.rulings
    checks = [
        Check(own.name, own.status, f"In {side}: {own.detail}")
        for side, inputs in (("a", a), ("b", b))
        for own in inputs.checks
        if own.status == "fail"
        or (own.status == "warn" and own.name not in ("sample_size", "class_space"))
    ]
    content = {
        "a": config.a,
        "b": config.b,
        "checks": [asdict(check) for check in checks],
        "gate": {
            "passed": all(own.passed for own in rulings),
            "rules": [asdict(own) for own in rulings],
        }
        if rulings
        else None,
        "objects": comparison.object_counts,
        "deltas": {
            own.key: vars(own.change) | {"exploratory": own.exploratory}
            for own in comparison.deltas
        },
    }
    write_summary(out, "compare", run_id, content)
    write_csv(out / "deltas.csv", deltas_table(comparison.deltas))
    for roi, tables in comparison.regressions.items():
        write_csvs(out / roi, tables)
    _write_pages(comparison, config, checks, out, run_id)


def _write_pages(
    comparison: Comparison, config: CompareConfig, checks: list[Check], out: Path, run_id: str
) -> None:
    a, b, rulings, counts = comparison.a, comparison.b, comparison.rulings, comparison.object_counts
    rois = list(dict.fromkeys(own.roi for own in comparison.deltas))
    telling = [
        own
        for own in comparison.deltas
        if own.kind != OVERALL and own.metric in TELLING and own.change.delta is not None
    ]
    worse = sorted((own for own in telling if own.looks_worse), key=_relative_gain)
    headlines, verdict = (
        [headline_table(comparison, roi) for roi in rois],
        conclusion(comparison, config),
    )
    failed = sum(not own.passed for own in rulings)
    banner = f"The gate failed: {failed} of {len(rulings)} rules are broken." * bool(failed)
    names = a.predictions.origin.name, b.predictions.origin.name
    title = f"{names[1]} against {names[0]}"
    method = _method(comparison, config)
    _write_markdown(
        out / "summary.md",
        title,
        [banner or "The gate passed." * bool(rulings), verdict, *(own.detail for own in checks)],
        [gate_table(rulings), *headlines],
        worse,
        method,
    )

    objects = Table(
        [Cell("ROI"), *map(Cell, TITLES.values())],
        [
            [Cell(roi), *(figure_cell("count", own[name]) for name in TITLES)]
            for roi, own in counts.items()
        ],
    )
    pictures = write_regression_pictures(comparison, config.pictures, out)
    sections: dict[str, list[Block]] = {
        "Gate": [gate_table(rulings)] if rulings else [],
        "Verdict": [verdict, *headlines, method],
        "Where b is worse": [
            "These verdicts are exploratory: of hundreds, some come out better or worse by"
            " chance alone. A row without a verdict has too few scenes for one."
            if worse
            else "No class, bucket or slice is clearly worse.",
            _detail_table(worse),
            [Picture(path) for path in _plots(telling, out)],
        ],
        "Object by object": [objects, *([Gallery(pictures)] if pictures else [])] if counts else [],
        "Classes": [_detail_table(own for own in telling if own.kind == "class")],
        "Buckets and slices": [_detail_table(own for own in telling if own.kind != "class")],
    }
    facts = {
        "a": f"{names[0]} ({config.a})",
        "b": f"{names[1]} ({config.b})",
        "Data": a.dataset.name + " (generated)" * a.dataset.generated,
        "Frames": f"{len(a.dataset.frames):,}",
        "Run": run_id,
    }
    Page(title, facts, sections, checks, banner).write(out / "report.html")


def _relative_gain(delta: Delta) -> float:
    scale = max(abs(delta.change.a or 0), abs(delta.change.b or 0))
    return direction(delta.metric) * (delta.change.delta or 0) / scale


def _method(comparison: Comparison, config: CompareConfig) -> str:
    dataset, bootstrap = comparison.a.dataset, config.bootstrap
    unit = (
        "scenes"
        if dataset.has_scenes
        else "frames (there are no scenes, so they may be too narrow)"
    )
    return (
        f"{bootstrap.level:.0%} intervals come from {number_text(bootstrap.resamples, 'count')}"
        " paired resamples of"
        f" {dataset.frames['scene'].nunique():,} {'generated ' * dataset.generated}{unit}."
        + " Where both runs give 3D, errors are compared on the objects that both found."
        * bool(comparison.pairs)
    )


def _write_markdown(
    path: Path, title: str, lines: list[str], tables: list[Table], worse: list[Delta], method: str
) -> None:
    parts = [f"## {markdown_text(title)}", *map(markdown_text, lines)]
    for table in (own for own in tables if own.rows):
        parts += [markdown_text(table.title), markdown_table(table)]
    if worse:
        parts += [
            "Worse, exploratory:",
            markdown_table(_detail_table(worse[:MAX_WORSE_IN_MARKDOWN])),
        ]
    path.write_text("\n\n".join(filter(None, [*parts, method])) + "\n", encoding="utf-8")


def _plots(telling: list[Delta], out: Path) -> Iterator[Path]:
    for roi in dict.fromkeys(own.roi for own in telling):
        rows = [
            own
            for own in telling
            if own.roi == roi
            and own.metric in ("map50", "ap50", "idf1")
            and own.kind in ("class", "condition", "range")
        ]
        rows = sorted(rows, key=lambda own: own.change.delta or 0)[:MAX_PLOTTED][::-1]
        if not rows:
            continue
        with plot(out / roi / "changes.png", size=(6.4, 1.3 + 0.22 * len(rows))) as axes:
            for place, own in enumerate(rows):
                colour = {"better": GREEN, "worse": RED}.get(own.change.verdict or "", GREY)
                axes.plot(
                    [own.change.low, own.change.high], [place, place], color=colour, linestyle="-"
                )
                axes.plot(own.change.delta, place, "o", color=colour)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_yticks(range(len(rows)), [own.name for own in rows])
            axes.set(title=f"{roi} change in {term_cell(rows[0].metric).text}, b minus a".strip())
        yield out / roi / "changes.png"
