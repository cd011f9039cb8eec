"""Every quantity in bins, so that one histogram counts the objects of all terms at once."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import BOX_2D
from perfeval.evaluation.findings.terms import MOST_VALUES, Quantity, Term, Value

TAILS = np.array([0, 0.002, 0.005, 0.01])
QUANTILES = np.unique([*TAILS, *(np.arange(64) / 64), *(1 - TAILS)])
QUANTILE_SAMPLE = 20_000
STEPS = np.outer(0.1 ** np.arange(5), [5, 1]).ravel()  # times the spread's power of ten
WEIGHT_PER_STEP = 0.985  # so 30 is preferred to 32 where it does almost as well
EDGE_STEP_PX = 10
FEW_NUMBERS = 12  # whole ones, which may be codes: each is then a term of its own too

Span = tuple[str, Value, int, int, float]  # relation, value, first bin, end bin, weight


@dataclass(frozen=True)
class Bins:
    """A term is a number here: its place in the arrays. It holds in a run of bins."""

    quantities: list[Quantity]
    codes: NDArray[np.int32]  # (objects, quantities). A quantity's last bin is for the unknown
    ends: Ints  # by quantity: where its bins end
    comparisons: list[tuple[str, Value]]
    quantity: Ints
    first: Ints
    end: Ints
    weight: Floats

    @classmethod
    def of(cls, objects: pd.DataFrame, quantities: Iterable[Quantity]) -> "Bins":
        kept: list[Quantity] = []
        codes, ends, comparisons, numbers = [], [0], [], []
        for quantity in quantities:
            bins, spans = _binned(quantity.of(objects), quantity.key in BOX_2D)
            if not spans:
                continue
            start, count = ends[-1], max(span[3] for span in spans)
            for relation, value, first, end, weight in spans:
                comparisons.append((relation, value))
                numbers.append((len(kept), start + first, start + end, weight * quantity.weight))
            codes.append(start + np.where(bins < 0, count, bins).astype(np.int32))
            ends.append(start + count + 1)
            kept.append(quantity)
        table = np.reshape(numbers, (-1, 4)).T
        by_object = np.array(codes, np.int32).reshape(len(kept), len(objects)).T.copy()
        owner, firsts, lasts = table[:3].astype(np.int64)
        return cls(kept, by_object, np.array(ends[1:]), comparisons, owner, firsts, lasts, table[3])

    def term(self, number: int) -> Term:
        relation, value = self.comparisons[number]
        return Term(self.quantities[self.quantity[number]], relation, value)  # type: ignore[arg-type]

    def holds(self, number: int, rows: Ints) -> Mask:
        codes = self.codes[rows, self.quantity[number]]
        return (codes >= self.first[number]) & (codes < self.end[number])

    def counts(self, rows: Ints) -> Ints:
        """By term: for how many of the rows it holds."""
        histogram = np.bincount(self.codes.take(rows, axis=0).ravel() + 1, None, self.ends[-1] + 1)
        before = histogram.cumsum()
        return before[self.end] - before[self.first]

    def unknown_shares(self, rows: Ints) -> Floats:
        """By quantity."""
        return np.mean(self.codes.take(rows, axis=0) == self.ends - 1, axis=0)


def _binned(values: pd.Series, is_edge: bool) -> tuple[Ints, list[Span]]:
    """Each value's bin, or -1, and the terms. A quantity that tells no objects apart has none."""
    types = pd.api.types
    if types.is_numeric_dtype(values) and not types.is_bool_dtype(values):
        # DuckDB compares a float32 with a threshold that it rounds likewise.
        kind = np.float32 if str(values.dtype).lower() == "float32" else np.float64
        return _binned_numbers(values.to_numpy(kind, na_value=np.nan), is_edge)
    if types.infer_dtype(values) not in ("string", "boolean", "categorical"):
        return np.zeros(0, np.int64), []
    codes, distinct = pd.factorize(values, sort=True)
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    common = np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES])
    names = distinct.take(common).tolist()
    if counts.max(initial=0) == len(codes) or not all(type(name) in (str, bool) for name in names):
        return codes, []
    bins = np.full(len(distinct) + 1, -1)
    bins[common] = np.arange(len(common))
    return bins[codes], [("=", name, place, place + 1, 1) for place, name in enumerate(names)]


def _binned_numbers(values: Floats, is_edge: bool) -> tuple[Ints, list[Span]]:
    finite = values[np.isfinite(values)]
    sample = np.sort(finite[:: len(finite) // QUANTILE_SAMPLE + 1])
    if not len(sample) or sample[0] == sample[-1]:
        return np.zeros(0, np.int64), []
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
    bins = np.searchsorted(cuts.astype(values.dtype), values, "right")
    return np.where(np.isnan(values), -1, bins), spans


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
