"""What a notebook or a prompt shows of a result. Only the summary is read, so any run has it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from perfeval.evaluation.keys import flattened, metric_key
from perfeval.evaluation.metric import NEITHER, Level
from perfeval.evaluation.registry import benchmark_headlines, shown_at, space_of
from perfeval.reporting.page import Cell, Table
from perfeval.reporting.terms import Terms
from perfeval.store.stored_results import views_in

Summary = dict[str, Any]
LEADING_KEYS = ("map", "map50_2d", "hota")


def headline_html(summary: Summary) -> str:
    warnings = [f"{check['name']}: {check['detail']}" for check in _doubtful(summary)]
    tables = [*_view_tables(summary), _benchmark_table(summary)]
    return as_html(f"{_title(summary)}: {_extent(summary)}", [], tables, warnings)


def headline_text(summary: Summary) -> str:
    """On one line."""
    figures = [
        f"{metric_key(view, key)} {Terms().number(key, part['overall'][key])}"
        for view, part in _views(summary).items()
        for key in LEADING_KEYS
        if key in part["overall"]
    ]
    names = ", ".join(check["name"] for check in _doubtful(summary))
    parts = [_title(summary), _extent(summary), ", ".join(figures), names and f"see {names}"]
    return " ".join("; ".join(filter(None, parts)).split())


def as_html(
    title: str, lines: Sequence[str], tables: Iterable[Table], warnings: Sequence[str]
) -> str:
    """With no style of its own, so that it follows the notebook's theme."""
    parts = [f"<p><b>{escape(title)}</b></p>", *(f"<p>{escape(line)}</p>" for line in lines)]
    for warning in warnings:
        opening, _, rest = warning.partition(". ")
        parts.append(
            f"<details><summary>Warning of {escape(opening)}</summary>{escape(rest)}</details>"
            if rest
            else f"<p>Warning of {escape(warning)}</p>"
        )
    parts += [_table_html(table) for table in tables if table.rows]
    # Else MathJax takes what stands between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table_html(table: Table) -> str:
    def cell_html(cell: Cell) -> str:
        bounds = f" <small>{escape(cell.bounds)}</small>" if cell.bounds else ""
        return f'<td title="{escape(cell.note)}">{escape(cell.text)}{bounds}</td>'

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    header = "".join(f"<th>{escape(cell.text)}</th>" for cell in table.header)
    rows = "".join(f"<tr>{''.join(map(cell_html, row))}</tr>" for row in table.rows)
    return f"<table>{caption}<thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>"


def _title(summary: Summary) -> str:
    return f"{summary['model']} on {summary['data']['family']}-{summary['data']['split']}"


def _extent(summary: Summary) -> str:
    data = summary["data"]
    frames, scenes = (
        f"{data[unit]:,} {unit.removesuffix('s') if data[unit] == 1 else unit}"
        for unit in ("frames", "scenes")
    )
    return f"{frames} in {scenes}" if data["scenes"] < data["frames"] else frames


def _doubtful(summary: Summary) -> list[dict[str, str]]:
    return [check for check in summary["checks"] if check["status"] in ("warn", "fail")]


def _views(summary: Summary) -> Mapping[str, Summary]:
    """The figures of `track` are those of one view without a name."""
    return views_in(summary) if "rois" in summary else {"": summary}


def _view_tables(summary: Summary) -> Iterator[Table]:
    views = _views(summary)
    spaces = {name: space_of(part["overall"]) for name, part in views.items()}
    for space in dict.fromkeys(spaces.values()):
        parts = {name: part for name, part in views.items() if spaces[name] is space}
        terms, metrics = Terms(space), shown_at(space, Level.OVERALL)
        rows = [
            [terms.title(metric), *(_figure(terms, metric.key, part) for part in parts.values())]
            for metric in sorted(metrics, key=lambda metric: metric.direction == NEITHER)
            if any(part["overall"].get(metric.key) is not None for part in parts.values())
        ]
        yield Table([Cell("Metric"), *map(Cell, parts)], rows)


def _figure(terms: Terms, key: str, view: Summary) -> Cell:
    beside = view.get("intervals", {}).get(key, {}) | view.get("support", {}).get(key, {})
    return terms.figure(key, view["overall"].get(key), **beside)


def _benchmark_table(summary: Summary) -> Table:
    headlines, rows = benchmark_headlines(), []
    for score, about in summary.get("benchmarks", {}).items():
        for path, value in flattened(summary[score]):
            if metric := headlines.get(metric_key(score, *path)):
                bounds = about["intervals"].get("/".join(path), {})
                figure = Terms().figure(metric, value, **bounds)
                rows.append([Terms().title(metric), figure, Cell("; ".join(about["caveats"]))])
    return Table([Cell("Benchmark"), Cell("Score"), Cell("Not the leaderboard's, as")], rows)
