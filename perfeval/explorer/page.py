"""What the page shows at an address."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from perfeval.evaluation.conditions import sql_name
from perfeval.explorer.address import (
    CONF_KEYS,
    FINDING,
    OUTCOME,
    PICK,
    TABLE_KEYS,
    Address,
    is_pick,
)
from perfeval.explorer.bins import literal
from perfeval.explorer.changes import CHANGES, ONLY_IN
from perfeval.explorer.detail import Detail, detail_of, shown
from perfeval.explorer.runs import Runs
from perfeval.explorer.selection import Confusion, Histogram, Rate, Selection
from perfeval.explorer.table import FALSE, MISSED, OUTCOMES
from perfeval.reporting.find_report import find_command

PER_PAGE = 48
LISTED = ["outcome", "cls_name", "error_kind", "confused_with", "confidence", "range_m"]
IN_TABLE = [*LISTED, "match_iou", "center_error_m", "yaw_abs_deg", "frame_name"]


@dataclass(frozen=True)
class Choice:
    """Something to click, which becomes a filter."""

    title: str
    address: Address
    is_chosen: bool
    count: int = 0
    name: str = ""


class Page:
    def __init__(self, runs: Runs, address: Address) -> None:
        """Raises an InputError for whatever is wrong with the address."""
        self.runs, self.address, self.sides = runs, address, runs.sides(address)
        self.side = self.sides[runs.listed(address)]
        self.table, self.is_pair = self.side.table, len(self.sides) > 1
        self.selections = {
            name: Selection(side.table, address, frozenset(side.added.values()))
            for name, side in self.sides.items()
        }
        self.selection = self.selections[self.side.name]
        self.total = len(self.selection.sorted_rows)
        self.page_count = max(1, -(-self.total // PER_PAGE))
        self.number = min(max(int(address.number("page") or 1), 1), self.page_count)
        self.start = (self.number - 1) * PER_PAGE
        self.histograms: list[Histogram] = [self.selection.histogram(name) for name in self.charts]
        self.confusion: Confusion = self.selection.confusion()
        self.opened = self.table.row_of(address.get("object"))

    @cached_property
    def charts(self) -> list[str]:
        """Those of the address, or the usual ones. A column with a chosen bar always has one."""
        filled = self.table.filled_columns
        usual = ["cls_name", "error_kind", "range_m" if "range_m" in filled else "bbox_diag_px"]
        usual += ["confidence", *(["camera"] if len(self.table.bins("camera")) > 2 else [])]
        names = self.address.all("chart") or [name for name in usual if name in filled]
        picked = [key.removeprefix(PICK) for key in self.address.filters if is_pick(key)]
        elsewhere = "outcome", self.side.added.get("change")
        picked = [name for name in picked if name in self.table.columns and name not in elsewhere]
        return list(dict.fromkeys([*names, *picked]))

    def with_charts(self, names: list[str]) -> Address:
        gone = [PICK + name for name in self.charts if name not in names]
        kept = self.address.without("chart", "object", *gone).pairs
        return Address.of([*kept, *(("chart", name) for name in names)])

    @cached_property
    def columns(self) -> list[str]:
        """Of the list, when it is shown as a table."""
        of_pair = [self.side.added["change"]] if self.is_pair else []
        asked = [self.address.get("sort"), *sorted(self.selection.columns_read)]
        names = dict.fromkeys([*of_pair, *IN_TABLE[:-1], *asked, IN_TABLE[-1]])
        return [name for name in names if name in self.table.filled_columns]

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """This page's."""
        places = self.selection.sorted_rows[self.start : self.start + PER_PAGE]
        names = list(dict.fromkeys([*LISTED, *self.columns, *self.side.added.values()]))
        # One by one, since `take` would first join the pieces of each long column of text.
        columns = {name: self.table.rows[name].array for name in names}
        rows = [{name: columns[name][place] for name in names} for place in places.tolist()]
        return [
            {
                "key": self.table.key(place),
                "shown": {name: shown(row[name]) for name in names},
                "range_m": _known(row["range_m"]),
                "confidence": {
                    run: _known(row[self.column_of(run, "confidence")]) for run in self.sides
                },
            }
            for place, row in zip(places.tolist(), rows, strict=True)
        ]

    def column_of(self, run: str, name: str) -> str:
        return self.side.added.get(f"{run}_{name}", name)

    def outcomes(self, run: str) -> list[Choice]:
        counts = self.selections[run].counts
        return [
            self._pick(self.address, "outcome", name, name.capitalize(), count, run)
            for name, count in zip(OUTCOMES, counts, strict=True)
        ]

    def rates(self, run: str) -> dict[str, Rate]:
        selection = self.selections[run]
        return {"recall": selection.rate(MISSED), "precision": selection.rate(FALSE)}

    @property
    def why_no_rate(self) -> str:
        by_reason: dict[str, dict[str, None]] = {}
        for run in self.sides:
            for name, rate in self.rates(run).items():
                if rate.value is None:
                    by_reason.setdefault(rate.why_not, {})[name] = None
        return " ".join(f"No {' or '.join(names)}: {why}." for why, names in by_reason.items())

    @cached_property
    def changes(self) -> list[Choice]:
        """Like the counts above them, whichever outcome was clicked."""
        column, address = self.side.added["change"], self.address.without(OUTCOME)
        bars = {
            name: Selection(side.table, address).histogram(column).bars
            for name, side in self.sides.items()
        }
        counts = {name: {bar.title: bar.total for bar in bars[name]} for name in bars}
        runs = {name: ONLY_IN.get(name, self.side.name) for name in CHANGES}
        return [
            self._pick(address, column, name, title, counts[runs[name]].get(name, 0), runs[name])
            for name, title in CHANGES.items()
        ]

    def _pick(
        self, address: Address, column: str, value: str, title: str, count: int, run: str
    ) -> Choice:
        key, condition = PICK + column, f"{sql_name(column)} = {literal(value)}"
        if run != self.side.name:
            return Choice(title, address.anew(**{key: condition}, run=run), False, count, value)
        is_chosen = condition in address.all(key)
        return Choice(title, address.choosing(key, condition), is_chosen, count, value)

    @cached_property
    def findings(self) -> list[Choice]:
        return [
            self._finding(name, finding)
            for name, run in self.runs.runs.items()
            for finding in run.findings
            if finding["view"] in self.runs.views
        ]

    def _finding(self, run: str, finding: dict[str, Any]) -> Choice:
        """It holds in its view, at the run's own confidence, and without other filters.

        Its errors are listed as a chosen outcome is, so the counts are of all its objects.
        """
        view, filters = finding["view"], {FINDING: finding["where"]}
        filters[OUTCOME] = finding.get("error_where")
        of_other_run = [key for name, key in CONF_KEYS.items() if name != run]
        target = self.address.only("chart", "show", *of_other_run)
        target = target.set(view=view, run=run if self.is_pair else None, **filters)
        is_chosen = (self.side.name, self.side.files.view, self.side.conf) == (run, view, None)
        is_chosen &= self.address.filters == target.filters
        if is_chosen:
            target = self.address.anew().without(*filters)
        source = f"{run} · {view}" if self.is_pair else view
        return Choice(finding["text"], target, is_chosen, name=source)

    @cached_property
    def detail(self) -> Detail | None:
        return None if self.opened is None else detail_of(self.sides, self.side, self.opened)

    @cached_property
    def place(self) -> int | None:
        """Of the open object, in the whole list."""
        places = np.flatnonzero(self.selection.sorted_rows == self.opened)
        return int(places[0]) if len(places) else None

    def opening(self, place: int) -> Address | None:
        if not 0 <= place < self.total:
            return None
        key = self.table.key(int(self.selection.sorted_rows[place]))
        return self.address.set(
            object=key, page=place // PER_PAGE + 1 if place >= PER_PAGE else None
        )

    @cached_property
    def command(self) -> str | None:
        """None if the filter needs both runs, since `find` takes one."""
        if self.selection.columns_read & set(self.side.added.values()):
            return None
        side = self.side
        run, where = side.run, self.address.condition
        return find_command(run.reference, side.files.view, where, side.conf, run.stored.image_root)

    @cached_property
    def picture_keys(self) -> Address:
        return self.address.only(*TABLE_KEYS, "run")


def _known(number: float) -> float | None:
    return number if np.isfinite(number) else None
