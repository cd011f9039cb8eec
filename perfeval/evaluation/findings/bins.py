"""Every quantity in bins, so that one histogram counts the objects of all terms at once."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints
from perfeval.core.scratch import mapped, naming_the_folder, scratch_file
from perfeval.core.spooling import held_bytes, stacked, steps
from perfeval.core.tables import BOX_2D
from perfeval.evaluation.findings.searched import Objects, Rows
from perfeval.evaluation.findings.terms import MOST_VALUES, Quantity, Term, Value
from perfeval.evaluation.findings.values import UNTOLD, Coded, Values

TAILS = np.array([0, 0.002, 0.005, 0.01])
QUANTILES = np.unique([*TAILS, *(np.arange(64) / 64), *(1 - TAILS)])
QUANTILE_SAMPLE = 20_000
STEPS = np.outer(0.1 ** np.arange(5), [5, 1]).ravel()  # times the spread's power of ten
WEIGHT_PER_STEP = 0.985  # so 30 is preferred to 32 where it does almost as well
EDGE_STEP_PX = 10
FEW_NUMBERS = 12  # whole ones, which may be codes: each is then a term of its own too

Codes = NDArray[np.int8]  # no quantity has more bins than MOST_VALUES and one
Span = tuple[str, Value, int, int, float]  # relation, value, first bin, end bin, weight
NO_BINS: tuple[Codes, list[Span]] = np.zeros(0, np.int8), []


@dataclass(frozen=True)
class Bins:
    """A term is a number here: its place in the arrays. It holds in a run of bins."""

    quantities: list[Quantity]
    codes: Codes  # (objects, quantities). Each counts from its quantity's first bin
    starts: Ints  # by quantity, and where the last ends. Its last bin is for the unknown
    comparisons: list[tuple[str, Value]]
    quantity: Ints
    first: Ints
    end: Ints
    weight: Floats

    @classmethod
    def of(cls, objects: Objects, quantities: Iterable[Quantity]) -> "Bins":
        kept: list[Quantity] = []
        codes, starts, comparisons, numbers = [], [0], [], []
        for quantity in quantities:
            bins, spans = _binned(quantity.of(objects), quantity.key in BOX_2D)
            if not spans:
                continue
            start, count = starts[-1], max(span[3] for span in spans)
            for relation, value, first, end, weight in spans:
                comparisons.append((relation, value))
                numbers.append((len(kept), start + first, start + end, weight * quantity.weight))
            codes.append(_set_aside(np.where(bins < 0, np.int8(count), bins)))
            starts.append(start + count + 1)
            kept.append(quantity)
        table = np.reshape(numbers, (-1, 4)).T
        by_object = _by_object(codes, len(objects))
        owner, firsts, lasts = table[:3].astype(np.int64)
        return cls(kept, by_object, np.array(starts), comparisons, owner, firsts, lasts, table[3])

    def term(self, number: int) -> Term:
        relation, value = self.comparisons[number]
        return Term(self.quantities[self.quantity[number]], relation, value)  # type: ignore[arg-type]

    def meeting(self, number: int, rows: Rows) -> Rows:
        """Those of the rows for which the term holds."""
        quantity = self.quantity[number]
        first, end = (ends[number] - self.starts[quantity] for ends in (self.first, self.end))
        met: Rows = _within(self.codes, rows, quantity, first, end)
        return met

    def histograms(self, rows: Rows, groups: Codes, group_count: int) -> Ints:
        """(groups, bins) of the rows. `groups` is by object."""
        histograms: Ints = _histograms(self.codes, self.starts, rows, groups, group_count)
        return histograms

    def counts(self, histograms: Ints) -> Ints:
        """(groups, terms): for how many rows each term holds."""
        before = np.zeros((len(histograms), self.starts[-1] + 1), np.int64)
        histograms.cumsum(axis=1, out=before[:, 1:])
        return before[:, self.end] - before[:, self.first]

    def sizes(self, histograms: Ints) -> Ints:
        """By group: its rows."""
        sizes: Ints = histograms[:, : self.starts[1]].sum(axis=1)
        return sizes

    def unknown_shares(self, histograms: Ints) -> Floats:
        """By quantity, of all groups together."""
        unknown = histograms[:, self.starts[1:] - 1].sum(axis=0)
        shares: Floats = unknown / self.sizes(histograms).sum()
        return shares


def _set_aside(codes: Codes) -> Codes:
    """With a quantity for each tag, the codes of many objects are too much to hold."""
    if len(codes) * MOST_VALUES <= held_bytes():
        return codes
    with naming_the_folder():
        file = scratch_file()
        file.write(codes.data)
        return np.frombuffer(mapped(file), np.int8)


def _by_object(by_quantity: list[Codes], count: int) -> Codes:
    """So that an object's codes lie together."""
    parts = (np.array([codes[step] for codes in by_quantity], np.int8).T for step in steps(count))
    table = stacked(pd.DataFrame({"code": part.ravel()}, copy=False) for part in parts)
    return table["code"].to_numpy().reshape(count, len(by_quantity))


@njit(cache=True, nogil=True)
def _histograms(codes: Codes, starts: Ints, rows: Rows, groups: Codes, group_count: int) -> Ints:
    histograms = np.zeros((group_count, starts[-1]), np.int64)
    for row in rows:
        histogram, of_row = histograms[groups[row]], codes[row]
        for quantity in range(len(of_row)):
            # Unsigned, or each place would be tested for counting from the end.
            histogram[np.uint64(starts[quantity] + of_row[quantity])] += 1
    return histograms


@njit(cache=True, nogil=True)
def _within(codes: Codes, rows: Rows, quantity: int, first: int, end: int) -> Rows:
    met, count = np.empty_like(rows), 0
    for row in rows:
        met[count] = row
        count += (codes[row, quantity] >= first) & (codes[row, quantity] < end)
    return met[:count].copy()


@njit(cache=True, nogil=True)
def _cuts_reached(values: Floats, cuts: Floats) -> Codes:
    """-1 for NaN. Among so few cuts, counting them is several times as fast as bisection."""
    bins = np.empty(len(values), np.int8)
    for row, value in enumerate(values):
        reached = 0
        for cut in range(len(cuts)):
            reached += cuts[cut] <= value
        bins[row] = -1 if np.isnan(value) else reached
    return bins


def _binned(values: Values, is_edge: bool) -> tuple[Codes, list[Span]]:
    """Each value's bin, or -1, and the terms. A quantity that tells no objects apart has none."""
    if not isinstance(values, Coded):
        return _binned_numbers(values, is_edge)
    counts = values.counts()
    if values.distinct is UNTOLD or counts.max(initial=0) == len(values):
        return NO_BINS
    common = np.argsort(-counts, kind="stable")[:MOST_VALUES]
    common = np.sort(common[counts[common] > 0])
    bins = np.full(len(counts) + 1, -1, np.int8)
    bins[common] = np.arange(len(common))
    names = enumerate(values.distinct.take(common).to_pylist())
    return bins[values.codes], [("=", name, place, place + 1, 1) for place, name in names]


def _binned_numbers(values: Floats, is_edge: bool) -> tuple[Codes, list[Span]]:
    finite = values[np.isfinite(values)]
    sample = np.sort(finite[:: len(finite) // QUANTILE_SAMPLE + 1])
    if not len(sample) or sample[0] == sample[-1]:
        return NO_BINS
    marks = np.unique(sample[np.round(QUANTILES * (len(sample) - 1)).astype(int)])
    # Through text, or a float32 of 0.3 would lie above 0.3.
    marks = marks.astype(str).astype(np.float64)
    is_few = len(marks) <= FEW_NUMBERS and not (marks % 1).any() and np.isin(finite, marks).all()
    cuts, weights = (marks[1:], np.ones(len(marks) - 1)) if is_few else round_cuts(marks)
    if is_edge:
        # Labels and detections are often cut off at the image's border a pixel apart.
        is_apart = (cuts % EDGE_STEP_PX == 0) & (cuts < marks[-1] - 1) & (cuts > marks[0] + 1)
        cuts, weights = cuts[is_apart], weights[is_apart]
    spans: list[Span] = []
    for end, (cut, weight) in enumerate(zip(cuts.tolist(), weights, strict=True), 1):
        spans += [("<", cut, 0, end, weight), (">=", cut, end, len(cuts) + 1, weight)]
    if is_few and not is_edge:
        spans += [
            ("=", cut, place, place + 1, 1) for place, cut in enumerate(cuts[:-1].tolist(), 1)
        ]
    rounded_cuts = cuts.astype(values.dtype).astype(np.float64)
    return _cuts_reached(_read_only(values.astype(np.float64, copy=False)), rounded_cuts), spans


def _read_only(values: Floats) -> Floats:
    """As most columns are. A kernel is compiled again for each kind of array."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def round_cuts(marks: Floats) -> tuple[Floats, Floats]:
    """The roundest number above each mark and up to the next, and a weight for how round it is."""
    inner = marks[len(marks) // 10 : len(marks) - len(marks) // 10]
    steps = STEPS * 10 ** np.floor(np.log10(inner[-1] - inner[0]))
    multiples = np.floor(marks[1:, None] / steps + 1e-9) * steps
    fits = multiples > marks[:-1, None] + 1e-9 * steps
    roundest = fits.argmax(axis=1)[fits.any(axis=1)]
    cuts = multiples[fits.any(axis=1), roundest]
    # Through text, so that the number is the one that a condition will hold.
    cuts, first = np.unique([float(f"{cut:.14g}") + 0.0 for cut in cuts], return_index=True)
    return cuts, WEIGHT_PER_STEP ** roundest[first]
