"""Steps through a long table that keep each group of rows, such as a frame or a track, whole."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import ROWS_PER_STEP


def rows_of_groups(groups: Ints, chosen: Mask) -> Iterator[Ints]:
    """The chosen rows, rising, for one range of groups after another. At least one step."""
    sizes = np.bincount(groups)
    step = ((np.cumsum(sizes) - sizes) // ROWS_PER_STEP).astype(np.uint16)[groups]
    numbers = np.flatnonzero(np.bincount(step[chosen])).tolist() or [0]
    return (np.flatnonzero((step == number) & chosen) for number in numbers)


def steps_of_sorted(groups: Ints) -> Iterator[slice]:
    """At least one step."""
    starts = np.unique(np.searchsorted(groups, groups[::ROWS_PER_STEP])).tolist() or [0]
    return (slice(start, stop) for start, stop in pairwise([*starts, len(groups)]))
