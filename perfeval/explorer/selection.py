"""The objects that fit the page's filters, and what is counted of them. No count is of a sample."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfeval.core.geometry import Ints, Mask
from perfeval.evaluation.objects import RESULTS
from perfeval.explorer.address import CELL, OUTCOME, PICK, Address
from perfeval.explorer.bins import Bins, literal
from perfeval.explorer.table import FALSE, FOUND, IGNORED, MISSED, OUTCOMES, Table

MOST_BARS = 12
MOST_CLASSES = 40


@dataclass(frozen=True)
class Bar:
    title: str
    condition: str
    counts: list[int]  # by outcome
    has_value: bool

    @property
    def total(self) -> int:
        return sum(self.counts)


@dataclass(frozen=True)
class Histogram:
    column: str
    bars: list[Bar]
    other_values: int  # that have no bar
    other_objects: int


@dataclass(frozen=True)
class Cell:
    count: int
    condition: str
    outcome: str


@dataclass(frozen=True)
class Confusion:
    """By the class of the label and of the detection, which is None where there is none."""

    classes: list[str]
    cells: dict[tuple[str | None, str | None], Cell]
    other_classes: int

    def shade(self, label: str | None, cell: Cell) -> int:
        """From 0 to 3, by its share of its row."""
        return int(np.searchsorted([0.05, 0.25, 0.6], cell.count / self._row_totals[label]))

    @cached_property
    def _row_totals(self) -> Counter[str | None]:
        totals: Counter[str | None] = Counter()
        for (label, _), cell in self.cells.items():
            totals[label] += cell.count
        return totals


@dataclass(frozen=True)
class Rate:
    value: float | None
    why_not: str = ""


class Selection:
    """A chart leaves out its own filter, so that its other bars stay to be clicked."""

    def __init__(self, table: Table, address: Address, results: frozenset[str] = frozenset()):
        """`results` are further columns that say how a model did."""
        self.table, self.address, self._results = table, address, RESULTS | results
        self._masks: dict[str, Mask] = {}
        self._reads: dict[str, set[str]] = {}
        for key, texts in address.filters.items():
            tests = [table.holds(key, text) for text in texts]
            self._masks[key] = np.logical_or.reduce([mask for mask, _ in tests])
            self._reads[key] = {name for _, names in tests for name in names}

    @cached_property
    def mask(self) -> Mask:
        return self._mask_without("")

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.mask)

    @cached_property
    def sorted_rows(self) -> Ints:
        order = self.table.order(self.address.get("sort"), self.address.get("order") == "desc")
        return order[self.mask[order]]

    @property
    def columns_read(self) -> set[str]:
        return set().union(*self._reads.values())

    @cached_property
    def frame_count(self) -> int:
        return np.count_nonzero(np.diff(self.table.frames[self.rows], prepend=-1))

    @cached_property
    def counts(self) -> list[int]:
        """By outcome, whichever outcome was clicked."""
        outcome = self.table.outcome[self._rows_without(OUTCOME)]
        return [np.count_nonzero(outcome == place) for place in range(len(OUTCOMES))]

    def rate(self, error: int) -> Rate:
        """Recall, against `MISSED`, or precision, against `FALSE`."""
        reads = [names for key, names in self._reads.items() if key != OUTCOME]
        names = sorted(set().union(*reads))
        if results := [name for name in names if name in self._results]:
            return Rate(
                None,
                f"{results[0]} is a result, and among objects chosen by one a rate says nothing",
            )
        if error == FALSE:
            for name in names:
                if self.table.is_lacked_by_false(name):
                    return Rate(None, f"false detections lack the labels' {name}")
        total = self.counts[FOUND] + self.counts[error]
        if not total:
            return Rate(None, "there are no labels" if error == MISSED else "nothing is detected")
        return Rate(self.counts[FOUND] / total)

    def histogram(self, column: str) -> Histogram:
        bins, rows = self.table.bins(column), self._rows_without(PICK + column)
        counts = self._by_outcome(bins.of_row[rows], len(bins), rows)
        totals = counts.sum(axis=1)
        filled = np.flatnonzero(totals[1:]) + 1
        if bins.are_ranges and len(filled):
            filled = np.arange(filled[0], filled[-1] + 1)
        elif not bins.is_ordered:
            filled = filled[np.argsort(-totals[filled], kind="stable")]
        most = len(filled) if bins.is_ordered else MOST_BARS
        shown, others = [*filled[:most], *([0] if totals[0] else [])], filled[most:]
        bars = [
            Bar(bins.title(at), bins.condition(at), counts[at].tolist(), at > 0) for at in shown
        ]
        return Histogram(column, bars, len(others), int(totals[others].sum()))

    def confusion(self) -> Confusion:
        table, rows = self.table, self._rows_without(CELL)
        classes, others = table.bins("cls_name"), table.bins("confused_with")
        pair = classes.of_row[rows] * len(others) + others.of_row[rows]
        counts = self._by_outcome(pair, len(classes) * len(others), rows)
        counts = counts.reshape(len(classes), len(others), -1)
        counts[..., IGNORED] = 0
        cells: dict[tuple[str | None, str | None], Cell] = {}
        for place in np.flatnonzero(counts.any(axis=(1, 2))):
            cells |= _cells_of_class(classes.title(place), counts[place], others)
        totals: dict[str, int] = {}
        for names, cell in cells.items():
            for name in {*names} - {None}:
                totals[str(name)] = totals.get(str(name), 0) + cell.count
        ranked = sorted(totals, key=lambda name: (-totals[name], name))
        return Confusion(ranked[:MOST_CLASSES], cells, len(ranked[MOST_CLASSES:]))

    def _by_outcome(self, places: Ints, size: int, rows: Ints) -> Ints:
        both = places * len(OUTCOMES) + self.table.outcome[rows]
        return np.bincount(both, minlength=size * len(OUTCOMES)).reshape(size, len(OUTCOMES))

    def _mask_without(self, left_out: str) -> Mask:
        mask = np.ones(len(self.table), bool)
        for key, holds in self._masks.items():
            if key != left_out:
                mask &= holds
        return mask

    def _rows_without(self, key: str) -> Ints:
        return np.flatnonzero(self._mask_without(key)) if key in self._masks else self.rows


def _cells_of_class(
    name: str, counts: Ints, others: Bins
) -> dict[tuple[str | None, str | None], Cell]:
    """`counts` are by the class that it was confused with, and by outcome."""

    def cell(count: int, outcome: str, more: str = "") -> Cell:
        return Cell(
            int(count), f"cls_name = {literal(name)} AND outcome = '{outcome}'{more}", outcome
        )

    cells: dict[tuple[str | None, str | None], Cell] = {
        (name, name): cell(counts[:, FOUND].sum(), "found"),
        (None, name): cell(counts[:, FALSE].sum(), "false"),
    }
    for place in np.flatnonzero(counts[:, MISSED]):
        taken_for = others.title(place) if place else None
        more = f" AND {others.condition(place)}"
        cells[name, taken_for] = cell(counts[place, MISSED], "missed", more)
    return {names: cell for names, cell in cells.items() if cell.count}
