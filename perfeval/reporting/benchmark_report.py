"""The benchmarks' scores: as tables for pages and the console, and as files to paste."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfeval.core.messages import ENGLISH, Language
from perfeval.evaluation.benchmark import Figure, Layout, Score
from perfeval.pipeline.benchmarks import BenchmarkScores
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.latex import latex_table
from perfeval.reporting.page import Block, Cell, Table, markdown_table, markdown_text
from perfeval.reporting.terms import BLANK, Terms
from perfeval.store.benchmark_matches import write_benchmark_matches


def score_tables(found: BenchmarkScores, score: Score, language: Language = ENGLISH) -> list[Table]:
    """The first one's title says why the score is not the leaderboard's, if it is not."""
    terms = Terms(language=language)
    has_intervals = any(
        each.interval(found.level)[0] is not None for each in score.figures.values()
    )

    def cell(figure: Figure | None) -> Cell:
        if figure is None:
            return Cell(BLANK, mark="number")
        support, (low, high) = figure.support, figure.interval(found.level)
        if not (has_intervals and figure.metric.has_interval):  # the page says once why none has
            return terms.figure(figure.metric, figure.value)
        scenes = {"scenes": support.scenes, "effective_scenes": support.effective_scenes}
        return terms.figure(figure.metric, figure.value, low, high, False, **scenes)

    def table(layout: Layout) -> Table:
        header = [
            Cell(language.say(name)) for name in (*layout.name_columns, *layout.figure_columns)
        ]
        rows = [
            [
                *(Cell(language.say(name)) for name in names),
                *map(cell, map(score.figures.get, paths)),
            ]
            for names, paths in layout.rows
        ]
        title = ": ".join(filter(None, [score.title, language.say(layout.title)]))
        if caveats := found.caveats[score.key]:
            reasons = language.say("and_then").join(each.told_in(language) for each in caveats)
            title = language.say("benchmark.caveats", title=title, reasons=reasons)
        return Table(header, rows, title)

    return [table(layout) for layout in score.layouts if layout.rows]


def benchmark_section(found: BenchmarkScores) -> list[Block]:
    blocks: list[Block] = []
    for score in found.scores:
        blocks += [*score_tables(found, score), *filter(None, [score.method])]
    return blocks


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
    tables = [table for score in found.scores for table in score_tables(found, score)]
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
