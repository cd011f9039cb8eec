"""The output folder of `compare`: one page, and a summary for a pull request."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.deltas import BENCHMARK, Delta
from perfeval.comparison.differences import Difference
from perfeval.core.messages import ENGLISH
from perfeval.core.settings.commands import CompareConfig
from perfeval.evaluation.metric import OVER_TIME, Level
from perfeval.reporting import change_tables as tables
from perfeval.reporting import comparison_answer as answer
from perfeval.reporting.analysis_report import data_fact
from perfeval.reporting.change_plots import change_plots
from perfeval.reporting.csv_files import write_csv, write_csvs
from perfeval.reporting.findings_report import cards_note, comparison_cards, findings_markdown
from perfeval.reporting.page import Block, Page
from perfeval.reporting.plain_words import plain_notes
from perfeval.reporting.pull_request_text import Markdown, write_markdown
from perfeval.reporting.regression_pictures import regression_blocks
from perfeval.reporting.stored_checks import of_each, told_once
from perfeval.reporting.track_changes_report import track_blocks
from perfeval.store.folder import write_summary

MAX_WORSE_IN_MARKDOWN = 5
Differences = Sequence[Difference] | None  # None if they are not known


def write_comparison(
    comparison: Comparison,
    config: CompareConfig,
    out: Path,
    run_id: str | None,
    differences: Differences = None,
) -> None:
    a, b, rulings = comparison.a, comparison.b, comparison.rulings
    checks = of_each({"a": a.checks, "b": b.checks})
    passed = all(ruling.passed for ruling in rulings)
    content = {
        "a": config.a,
        "b": config.b,
        "differences": None if differences is None else [asdict(each) for each in differences],
        "checks": [asdict(check) for check in checks],
        "notes": comparison.notes,
        "gate": {"passed": passed, "rules": list(map(asdict, rulings))} if rulings else None,
        **comparison.findings.summary,
        "objects": comparison.object_counts,
        "tracks": {view: changes.counts for view, changes in comparison.tracks.items()},
        "deltas": {
            delta.key: vars(delta.change) | {"exploratory": delta.exploratory}
            for delta in comparison.deltas
        },
    }
    write_summary(out, "compare", run_id, content)
    with ThreadPoolExecutor(1) as beside:  # Arrow releases the GIL, and the page needs it
        written = beside.submit(_write_tables, comparison, out)
        page = _page(comparison, config, differences, out, run_id)
        write_markdown(out / "summary.md", page.title, _summary(comparison, config, page))
        written.result()
    page.write(out / "report.html")


def _write_tables(comparison: Comparison, out: Path) -> None:
    for view, cases in comparison.regressions.items():
        write_csvs(out / view, cases)
    for view, changes in comparison.tracks.items():
        write_csvs(out / view, {"tracks_worse": changes.worse, "tracks_better": changes.better})
    write_csv(out / "deltas.csv", tables.deltas_table(comparison.deltas))


def _page(
    comparison: Comparison,
    config: CompareConfig,
    differences: Differences,
    out: Path,
    run_id: str | None,
) -> Page:
    name_a, name_b = answer.names(comparison, differences)
    dataset, details = comparison.a.dataset, tables.details(comparison)
    same_boxes = True
    if comparison.pairs and differences is not None and not differences:  # else it is not said
        same_boxes = comparison.a.detections.rows.equals(comparison.b.detections.rows)
    facts = {
        "a, the reference": name_a,
        "b, the candidate": name_b,
        "What differs": differences is not None and answer.what_differs(differences, same_boxes),
        "Data": data_fact(comparison.a),
        "Frames": f"{len(dataset.frames):,}",
        "Scenes": f"{dataset.frames['scene'].nunique():,}" if dataset.has_scenes else "none",
        "Run": run_id,
    }
    has_failed = not all(ruling.passed for ruling in comparison.rulings)
    # A Python caller's runs may be stored nowhere, and `find` goes by a run's own thresholds.
    has_commands = run_id is not None and not config.thresholds
    cards = comparison_cards(comparison, out, config.b, config.pictures > 0)
    of_views = [delta for delta in details if delta.kind != BENCHMARK]
    sections: dict[str, list[Block]] = {
        "Gate": [tables.gate_table(comparison)] if not has_failed else [],
        "Headline figures": [
            *_notes(comparison),
            *(tables.headline_table(comparison, view) for view in comparison.views),
            answer.method(comparison, config),
        ],
        "Losses in parts of the data": list(_worse(comparison, details, out)),
        "Object by object": list(regression_blocks(comparison, config, out, has_commands)),
        "Over time": list(_over_time(comparison, config, out)),
        "Benchmarks": _listed(comparison, [delta for delta in details if delta.kind == BENCHMARK]),
        "Classes": _listed(comparison, [delta for delta in of_views if delta.level is Level.CLASS]),
        "Ranges, sizes and conditions": _listed(
            comparison, [delta for delta in of_views if delta.level is not Level.CLASS]
        ),
        "The two runs": [
            "Both scored the same frames and labels.",
            f"a is {config.a}, and b is {config.b}." if config.a != config.b else "",
            *([answer.differences_table(differences)] if differences else []),
        ],
    }
    sentences = answer.conclusion(comparison, config), answer.largest_local_loss(comparison)
    return Page(
        f"{name_b} against {name_a}",
        facts,
        sections,
        told_once({"a": comparison.a.checks, "b": comparison.b.checks}),
        banner=answer.gate_result(comparison) if has_failed else "",
        answer=" ".join(filter(None, sentences)),
        tiles=list(answer.tiles(comparison)),
        tiles_note=answer.tiles_note(comparison),
        lead=[tables.gate_table(comparison)] if has_failed else [],
        cards=cards if has_commands else [replace(card, code=None) for card in cards],
        cards_title="Where b is worse",
        cards_note=cards_note(comparison.findings),
        gists=_gists(comparison, details),
        unfolded=["Headline figures"],
    )


def _notes(comparison: Comparison) -> list[str]:
    return [plain_notes(note, comparison.b.config.roi) for note in comparison.notes]


def _gists(comparison: Comparison, details: list[Delta]) -> dict[str, str]:
    worse = sum(delta.looks_worse for delta in details)
    gists = {
        "Gate": "All rules are kept.",
        "Headline figures": "Each view's overall figures, with a verdict on b.",
        "Losses in parts of the data": f"b looks worse in {worse or 'none'} of these"
        f" {len(details):,} figures.",
        "Over time": "Objects that b finds later, or loses for longer.",
        "Benchmarks": "The benchmarks' figures in detail.",
        "Classes": "The change in each class.",
        "Ranges, sizes and conditions": "The change in each part of the data.",
        "The two runs": "Where they are stored, and each setting that differs.",
    }
    for view, counts in list(comparison.object_counts.items())[:1]:
        gists["Object by object"] = (
            f"{tables.title_of(view, comparison)}: only a finds {counts['lost']:,} objects, and"
            f" only b {counts['gained']:,}."
        )
    return gists


def _summary(
    comparison: Comparison, config: CompareConfig, page: Page
) -> Iterator[Block | Markdown]:
    yield from (answer.gate_result(comparison), page.answer)
    if differs := page.facts["What differs"]:
        yield f"What differs: {differs}."
    yield from (*_notes(comparison), *(check.detail for check in page.checks))
    yield tables.gate_table(comparison)
    yield Markdown(findings_markdown(comparison.findings, ENGLISH))
    yield from (tables.headline_table(comparison, view) for view in comparison.views)
    worse = tables.worse_details(tables.details(comparison))
    for table in tables.detail_tables(comparison, worse, merge_equal=True):
        rows = table.rows[:MAX_WORSE_IN_MARKDOWN]
        title = f"Worse, exploratory ({len(rows)} of {len(table.rows)}). {table.title}".strip()
        yield replace(table, rows=rows, title=title)
    yield answer.method(comparison, config)


def _listed(comparison: Comparison, deltas: list[Delta]) -> list[Block]:
    return [*tables.detail_tables(comparison, deltas), tables.meanings(deltas)] if deltas else []


def _worse(comparison: Comparison, details: list[Delta], out: Path) -> Iterator[Block]:
    if not details:
        return
    titles = {view: tables.title_of(view, comparison) for view in comparison.views}
    if pictures := list(change_plots(details, titles, out)):
        yield pictures
    if worse := tables.worse_details(details):
        yield (
            "The largest losses come first. These verdicts are exploratory: of hundreds, some come"
            " out better or worse by chance alone. A row without a verdict has too few scenes for"
            " one, and is listed because it is worse on every resample of them."
        )
        yield from tables.detail_tables(comparison, worse, merge_equal=True)
        yield tables.meanings(worse)
    else:
        yield "No class, range or condition is clearly worse, as far as its scenes can tell."


def _over_time(comparison: Comparison, config: CompareConfig, out: Path) -> Iterator[Block]:
    tracks = {view: changes for view, changes in comparison.tracks.items() if len(changes.a.steps)}
    if not tracks:
        return
    titles = {view: tables.title_of(view, comparison) for view in tracks}
    yield from track_blocks(tracks, titles, config.pictures, out)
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
        yield tables.overall_table(deltas, titles[view])
