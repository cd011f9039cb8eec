"""The benchmarks' scores: as tables for pages and the console, and as files to paste."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from perfeval.core.messages import ENGLISH, Language
from perfeval.evaluation.benchmark import KeyPath, Layout, Score
from perfeval.evaluation.intervals import Bounds
from perfeval.pipeline.benchmarks import BenchmarkScores
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.latex import latex_table
from perfeval.reporting.page import Block, Cell, Heading, Table, markdown_table, markdown_text
from perfeval.reporting.remembering import remembered
from perfeval.reporting.table_rows import MOST_ROWS
from perfeval.reporting.terms import BLANK, Terms
from perfeval.store.benchmark_matches import write_benchmark_matches


def score_tables(
    found: BenchmarkScores,
    score: Score,
    language: Language = ENGLISH,
    most_rows: int | None = MOST_ROWS,
) -> list[Table]:
    """Each one's title says why the score is not the leaderboard's, if it is not."""
    terms, bounds = Terms(language=language), _bounds(score, found.level)
    has_intervals = any(low is not None for low, _ in bounds.values())

    def cell(path: KeyPath) -> Cell:
        if (figure := score.figures.get(path)) is None:
            return Cell(BLANK, mark="number")
        support, (low, high) = figure.support, bounds[path]
        if not (has_intervals and figure.metric.has_interval):  # the page says once why none has
            return terms.figure(figure.metric, figure.value)
        scenes = {"scenes": support.scenes, "effective_scenes": support.effective_scenes}
        return terms.figure(figure.metric, figure.value, low, high, False, **scenes)

    def table(layout: Layout) -> Table:
        header = [
            Cell(language.words.get(f"column.{name}") or language.say(name))
            for name in (*layout.name_columns, *layout.figure_columns)
        ]
        rows = [
            [*(Cell(language.say(name)) for name in names), *map(cell, paths)]
            for names, paths in _cut(score, layout, most_rows).rows
        ]
        counts = {"shown": len(rows), "total": len(layout.rows)}
        note = (
            language.say("benchmark.rows_shown", **counts) if len(rows) < len(layout.rows) else ""
        )
        title = ": ".join(filter(None, [score.title, language.say(layout.title)]))
        return Table(header, rows, _with_caveats(title, found, score, language), note)

    return [table(layout) for layout in score.layouts if layout.rows]


@remembered
def _bounds(score: Score, level: float) -> dict[KeyPath, Bounds]:
    return {path: figure.interval(level) for path, figure in score.figures.items()}


def _cut(score: Score, layout: Layout, most_rows: int | None) -> Layout:
    """To the rows whose objects are in the most scenes, in their order."""

    def scenes(place: int) -> int:
        figures = filter(None, map(score.figures.get, layout.rows[place][1]))
        return max((figure.support.scenes for figure in figures), default=0)

    places = sorted(range(len(layout.rows)), key=scenes, reverse=True)[:most_rows]
    return replace(layout, rows=[layout.rows[place] for place in sorted(places)])


def benchmark_section(found: BenchmarkScores) -> list[Block]:
    """A page says the caveats once for each score, and what its short names stand for."""
    blocks: list[Block] = []
    for score in found.scores:
        layouts = [_cut(score, layout, MOST_ROWS) for layout in score.layouts if layout.rows]
        caveats = _with_caveats("", found, score, ENGLISH).removeprefix(". ")
        blocks += [Heading(score.title), caveats, score.method]
        blocks += map(partial(_explained, score), layouts, score_tables(found, score))
    return blocks


def _with_caveats(title: str, found: BenchmarkScores, score: Score, language: Language) -> str:
    if not (caveats := found.caveats[score.key]):
        return title
    reasons = language.say("and_then").join(each.told_in(language) for each in caveats)
    return language.say("benchmark.caveats", title=title, reasons=reasons)


def _explained(score: Score, layout: Layout, table: Table) -> Table:
    """A meaning goes to the column or the row whose figures share it."""
    meanings = [
        [score.figures[path].metric.meaning if path in score.figures else "" for path in paths]
        for _, paths in layout.rows
    ]
    by_row = [set(row) - {""} for row in meanings]
    by_column = [set(column) - {""} for column in zip(*meanings, strict=True)]
    header, rows = list(table.header), [list(row) for row in table.rows]
    names = range(len(layout.name_columns))
    if names and max(map(len, by_row)) == 1 and max(map(len, by_column)) > 1:
        telling = max(names, key=lambda place: len({row[place].text for row in rows}))
        for row, shared in zip(rows, by_row, strict=True):
            row[telling] = replace(row[telling], note="".join(shared))
    else:
        for place, shared in enumerate(by_column, len(names)):
            if len(shared) == 1:
                header[place] = replace(header[place], note=shared.pop())
    return Table(header, rows, ENGLISH.say(layout.title), table.note)


def figures_table(found: BenchmarkScores) -> pd.DataFrame:
    rows = [
        (
            score.key_of(path),
            figure.metric.title,
            figure.value,
            *figure.interval(found.level),
            figure.support.scenes,
            figure.support.effective_scenes,
            "; ".join(map(str, found.caveats[score.key])),
        )
        for score in found.scores
        for path, figure in score.figures.items()
    ]
    names = ["key", "title", "value", "low", "high", "scenes", "effective_scenes", "caveats"]
    return pd.DataFrame(rows, columns=names)


def write_benchmarks(found: BenchmarkScores, out: Path) -> None:
    write_benchmark_matches(out, found.tables)
    if not found.scores:
        return
    write_csv(out / "benchmarks.csv", figures_table(found))
    tables = [
        table for score in found.scores for table in score_tables(found, score, most_rows=None)
    ]
    for name, parts in (("benchmarks.md", _markdown(tables)), ("benchmarks.tex", _latex(tables))):
        (out / name).write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _markdown(tables: list[Table]) -> Iterator[str]:
    for table in tables:
        yield from (markdown_text(table.title), markdown_table(table))


def _latex(tables: list[Table]) -> Iterator[str]:
    """A paper's table has no room for intervals. benchmarks.csv has them."""
    for table in tables:
        rows = [[replace(cell, note="") for cell in row] for row in table.rows]
        yield latex_table(replace(table, rows=rows))
