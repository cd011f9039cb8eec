"""A column as the search reads it: numbers with NaN, or small codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Mask

FLAGS = pa.array([False, True])
UNTOLD = pa.nulls(1)  # for what no term compares, such as dates


@dataclass(frozen=True)
class Coded:
    """Texts or flags. Some of `distinct` may not occur."""

    codes: NDArray[Any]  # -1 is unknown
    distinct: pa.Array

    @classmethod
    def of_flags(cls, flags: Mask) -> "Coded":
        return cls(flags.view(np.int8), FLAGS)

    def __getitem__(self, rows: NDArray[Any]) -> "Coded":
        return Coded(self.codes[rows], self.distinct)

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> NDArray[np.int64]:
        """By distinct value."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct))

    def is_in(self, wanted: Sequence[object]) -> Mask:
        is_wanted = pc.is_in(self.distinct, pa.array(wanted, self.distinct.type))
        holds: Mask = np.append(is_wanted.to_numpy(zero_copy_only=False), False)[self.codes]
        return holds


Values = Floats | Coded


def is_unknown(values: Values) -> Mask:
    return values.codes < 0 if isinstance(values, Coded) else np.isnan(values)


def values_of(column: pd.Series) -> Values:
    types, array = pd.api.types, column.array
    if isinstance(array, pd.Categorical) and array.categories.inferred_type == "string":
        return Coded(array.codes, pa.array(array.categories.tolist(), pa.large_string()))
    if types.is_bool_dtype(column):
        return Coded(column.to_numpy(np.int8, na_value=-1), FLAGS)
    if column.dtype == np.float64:
        return column.to_numpy()
    if types.is_numeric_dtype(column):
        # DuckDB compares a float32 with a threshold that it rounds likewise.
        kind = np.float32 if str(column.dtype).lower() == "float32" else np.float64
        return column.to_numpy(kind, na_value=np.nan)
    if types.infer_dtype(column) == "string":
        codes, distinct = pd.factorize(column.astype("str"))
        texts = pa.table({"texts": distinct.array})[0].combine_chunks().cast(pa.large_string())
        return Coded(codes.astype(_code_type(len(texts))), texts)
    return Coded(-column.isna().to_numpy(np.int8), UNTOLD)


def joined(parts: Sequence[Values | None], sizes: Sequence[int]) -> Values:
    """With the distinct values in order. A part that is None is unknown throughout."""
    given = [part for part in parts if part is not None]
    if not any(isinstance(part, Coded) for part in given):
        kind = np.result_type(np.float32, *given)  # type: ignore[arg-type]
        sized = zip(parts, sizes, strict=True)
        return np.concatenate(
            [np.full(n, np.nan, kind) if part is None else part for part, n in sized]
        )
    kinds = {part.distinct.type if isinstance(part, Coded) else None for part in given}
    distinct = UNTOLD  # also where two runs have a column in different types
    if len(kinds) == 1 and UNTOLD.type not in kinds:
        distinct = pc.unique(
            pa.concat_arrays([cast(Coded, part).distinct for part in given])
        ).sort()

    def codes(part: Values | None, size: int) -> NDArray[Any]:
        if part is None:
            return np.full(size, -1, np.int8)
        if distinct is UNTOLD or not isinstance(part, Coded):
            return -is_unknown(part).astype(np.int8)
        places = np.append(pc.index_in(part.distinct, distinct).to_numpy(), -1)
        return places.astype(_code_type(len(distinct)))[part.codes]

    return Coded(np.concatenate(list(map(codes, parts, sizes))), distinct)


def _code_type(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(-count - 1)
