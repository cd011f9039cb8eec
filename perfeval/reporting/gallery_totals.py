"""How many cases a gallery's filters choose, drawn or not."""

import numpy as np
import pandas as pd

from perfeval.core.settings.labels import BinSettings
from perfeval.evaluation.selections import range_slices

UNKNOWN = "unknown"


def range_names(distances_m: pd.Series, bins: BinSettings) -> "pd.Categorical[str]":
    """Ordered from near to far."""
    ranges = range_slices(bins)
    values_m = distances_m.to_numpy(float, na_value=np.nan)
    codes = np.full(len(values_m), len(ranges), np.min_scalar_type(-len(ranges) - 1))
    for code, (low_m, high_m) in enumerate(ranges.values()):
        codes[(values_m >= low_m) & (values_m < high_m)] = code
    return pd.Categorical.from_codes(codes, pd.Index([*ranges, UNKNOWN]), ordered=True)


def totals_of(facets: pd.DataFrame) -> pd.DataFrame:
    """`facets` has a row for each case."""
    return facets.groupby(list(facets.columns), observed=True).size().reset_index(name="count")
