"""Grouping and sorting the rows of a table of any length, by dealing them onto piles."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.spooling import Stack, gathered, held_bytes, table_bytes

MIN_ROWS_PER_PILE = 200


def rows_per_pile(row_bytes: int) -> int:
    """As many as may be held."""
    return max(int(held_bytes() / row_bytes), MIN_ROWS_PER_PILE)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """The runs of numbers that begin at each start, one after the other."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


class Piles:
    """Each keeps its rows in the order that they came in."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._parts: list[pd.DataFrame] = []
        self._pile_ids: list[Ints] = []
        self._bytes = 0
        self._stack, self._counts = Stack(), list[Ints]()

    def add(self, part: pd.DataFrame, pile_ids: Ints) -> None:
        self._parts.append(part)
        self._pile_ids.append(pile_ids)
        self._bytes += table_bytes(part) if self.count > 1 else 0
        # Many rows are dealt at once, so that each pile is read back in long runs.
        if self._bytes > held_bytes() / 2:
            self._deal()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """Once, after the last part."""
        if self.count == 1:
            yield self._undealt()[0]
            return
        if self._parts:
            self._deal()
        table, counts = self._stack.table(), np.array(self._counts)
        starts = np.cumsum(counts).reshape(counts.shape) - counts
        for pile in range(self.count):
            yield gathered(table, ranges(starts[:, pile], counts[:, pile]))

    def _undealt(self) -> tuple[pd.DataFrame, Ints]:
        joined = pd.concat(self._parts, ignore_index=True), np.concatenate(self._pile_ids)
        self._parts, self._pile_ids, self._bytes = [], [], 0
        return joined

    def _deal(self) -> None:
        table, pile_ids = self._undealt()
        order = np.argsort(pile_ids.astype(np.min_scalar_type(self.count)), kind="stable")
        self._stack.add(gathered(table, order))
        self._counts.append(np.bincount(pile_ids, minlength=self.count))


class SortedStack:
    """Parts that come in any order. No pile has keys on both sides of one of the rising `bounds`.

    `order` sorts a pile, by the key and then by whatever else.
    """

    def __init__(
        self,
        bounds: np.ndarray,
        key: Callable[[pd.DataFrame], np.ndarray],
        order: Callable[[pd.DataFrame], Ints],
    ) -> None:
        self._bounds, self._key, self._order = bounds, key, order
        self._piles = Piles(len(bounds) + 1)

    def add(self, part: pd.DataFrame) -> None:
        keys = self._key(part) if len(self._bounds) else np.zeros(0)
        self._piles.add(part, np.searchsorted(self._bounds, keys, side="right"))

    def table(self) -> pd.DataFrame:
        stack = Stack()
        for pile in self._piles:
            order = self._order(pile)
            stack.add(gathered(pile, order) if (np.diff(order) < 0).any() else pile)
        return stack.table()
