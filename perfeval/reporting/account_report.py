"""The section of a report that says where all input has ended."""

from collections.abc import Mapping

import pandas as pd

from perfeval.evaluation.accounting import totals
from perfeval.evaluation.inputs import Inputs
from perfeval.reporting.page import Block, Cell, Table
from perfeval.reporting.plain_words import view_title
from perfeval.reporting.terms import Terms

MEANINGS = {
    "ignored": "Labels that are neither found nor missed: regions, those that ignore.* names, and"
    " in a view those mostly outside it.",
    "merged": "Another camera's box of the same object stands for it.",
    "not_in_view": "Made for another ROI, mostly outside this one, or dropped in fusing them.",
}


def account_section(
    inputs: Inputs, views: Mapping[str, Mapping[str, Mapping[str, int]]]
) -> list[Block]:
    read = {
        (side, unit): counts
        for side, units in totals(inputs).items()
        for unit, counts in units.items()
    }
    by_view = {
        (view_title(view, inputs.config.roi), side): counts
        for view, sides in views.items()
        for side, counts in sides.items()
    }
    return [
        _table(read, ["Input", "Counted in"], "All that was read"),
        *map(str, inputs.account.left_out),
        *inputs.account.notes,
        _table(by_view, ["View", "Input"], "What was not left out, in each view"),
    ]


def _table(
    counts: Mapping[tuple[str, str], Mapping[str, int]], titles: list[str], title: str
) -> Table:
    terms, rows = Terms(), pd.DataFrame(list(counts.values()))
    keys = [key for key in rows.columns if key == "scored" or rows[key].any()]
    header = [
        Cell(terms.title(key).text.replace("3d", "3D"), MEANINGS.get(key, "")) for key in keys
    ]
    cells = [
        [*map(Cell, names), *(terms.figure("count", row.get(key)) for key in keys)]
        for names, row in counts.items()
    ]
    return Table([*map(Cell, titles), *header], cells, title)
