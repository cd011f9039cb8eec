"""The rows of a view's tables that the report and the summaries show. Each is shown five times."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import pandas as pd

from perfeval.evaluation.analysis import ViewAnalysis, weakest_slices
from perfeval.evaluation.selections import BREAKDOWNS
from perfeval.evaluation.support import MIN_SCENES
from perfeval.reporting.class_counts import predicted_classes
from perfeval.reporting.remembering import remembered
from perfeval.reporting.terms import Row, is_blank, rows_of

WEAKEST_SHOWN = 4
MOST_ROWS, LEAST_ROWS, ROWS_OF_ALL_VIEWS = 100, 25, 400
PRECISIONS = "precision", "precision_at_conf", "precision_2d_at_conf"


def most_rows(view_count: int) -> int:
    """Of a table that each view has."""
    return min(max(ROWS_OF_ALL_VIEWS // view_count, LEAST_ROWS), MOST_ROWS)


def largest(rows: Sequence[Row], count: int, size: str = "gt_total") -> list[Row]:
    """In their order. Each `kind` of row gets its turn, so that many tags crowd out no camera."""
    turns, taken = {}, Counter[object]()
    for place in sorted(range(len(rows)), key=lambda place: -rows[place][size]):
        turns[place] = taken[kind := rows[place].get("kind")]
        taken[kind] += 1
    return [rows[place] for place in sorted(sorted(turns, key=turns.__getitem__)[:count])]


def has_objects(row: Row) -> bool:
    """Labels, or else false detections, which give a precision of 0."""
    return bool(row["gt_total"]) or not all(is_blank(row.get(key)) for key in PRECISIONS)


@remembered
def table_rows(view: ViewAnalysis, name: str) -> list[Row]:
    return _with_support(view, view.tables[name])


@remembered
def weakest_rows(view: ViewAnalysis, figure: str) -> list[list[Row]]:
    """The first few, each together with the slices that have the very same figures."""
    attempted, alike = _attempted(view), dict[tuple[Any, ...], list[Row]]()
    for row in _with_support(view, weakest_slices(view.measures, view.outcomes, figure)):
        if _is_weakness(row, attempted):
            numbers = (value for name, value in row.items() if name not in ("slice", "kind"))
            key = tuple(None if is_blank(value) else value for value in numbers)
            alike.setdefault(key, []).append(row)
    return list(alike.values())[:WEAKEST_SHOWN]


def _attempted(view: ViewAnalysis) -> dict[str, set[str]]:
    """The classes that the model predicts, and their groups."""
    taxonomy, is_predicted = view.outcomes.taxonomy, predicted_classes(view)
    groups = (each.group for each in taxonomy.classes.values())
    return {
        "class": set(compress(taxonomy.names, is_predicted)),
        "class_group": set(compress(groups, is_predicted)),
    }


def _is_weakness(row: Row, attempted: dict[str, set[str]]) -> bool:
    """Not a bucket of leftovers, nor a class or whole group that is never predicted or labelled."""
    kind, name = row["kind"], row["slice"]
    is_leftover = kind in BREAKDOWNS and name in ("n/a", "unknown")
    is_never = kind in attempted and name not in attempted[kind]
    return bool(row["gt_total"]) and not is_leftover and not is_never


def _with_support(view: ViewAnalysis, table: pd.DataFrame) -> list[Row]:
    """If the whole view has too few scenes, the headline says so, and not every cell."""
    if view.measures[0].scene_count < MIN_SCENES:
        table = table[[name for name in table.columns if not name.endswith("_scenes")]]
    return rows_of(table)
