"""How many cases a gallery's filters choose, drawn or not."""

import numpy as np
import pandas as pd

from perfeval.core.settings.labels import BinSettings
from perfeval.evaluation.selections import range_slices

UNKNOWN = "unknown"


def range_names(distances_m: pd.Series, bins: BinSettings) -> "pd.Categorical[str]":
    """Ordered from near to far."""
    ranges = range_slices(bins)
    inside = [distances_m.between(*limits_m, inclusive="left") for limits_m in ranges.values()]
    codes = np.select(inside, range(len(ranges)), len(ranges))
    return pd.Categorical.from_codes(codes, pd.Index([*ranges, UNKNOWN]), ordered=True)


def totals_of(facets: pd.DataFrame) -> pd.DataFrame:
    """`facets` has a row for each case."""
    return facets.groupby(list(facets.columns), observed=True).size().reset_index(name="count")
