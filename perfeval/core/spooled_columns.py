"""How each type of column is written to scratch files, and mapped back."""

from typing import Any, BinaryIO, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from perfeval.core.scratch import mapped, scratch_file

MASKED = pd.arrays.BooleanArray, pd.arrays.IntegerArray, pd.arrays.FloatingArray
BLANKS_PER_WRITE = 1_000_000


class _Column(Protocol):
    def add(self, values: pd.Series) -> None: ...

    def array(self) -> Any: ...


class _Numbers:
    """Blanks, which are NaN or 0, take no space until a value follows them."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = np.dtype(dtype), 0
        self._file: BinaryIO | None = None

    @property
    def is_blank(self) -> bool:
        return self._file is None

    def add(self, values: pd.Series | np.ndarray) -> None:
        values = np.ascontiguousarray(values, self.dtype)
        if self.is_blank and not self._are_blank(values):
            self._file = self._blanks()
        if self._file:
            self._file.write(values.data)
        self.count += len(values)

    def array(self) -> np.ndarray:
        if not self.count:
            return np.empty(0, self.dtype)
        return np.frombuffer(mapped(self._file or self._blanks()), self.dtype)

    def _are_blank(self, values: np.ndarray) -> bool:
        """By their bits, which digests hash: 0 / 0 is another NaN."""
        bits = f"u{self.dtype.itemsize}"
        blank = np.array(np.nan if self.dtype.kind == "f" else 0, self.dtype)
        return bool((values.view(bits) == blank.view(bits)).all())

    def _blanks(self) -> BinaryIO:
        file = scratch_file()
        if self.dtype.kind == "f":
            for start in range(0, self.count, BLANKS_PER_WRITE):
                count = min(BLANKS_PER_WRITE, self.count - start)
                file.write(np.full(count, np.nan, self.dtype).data)
        elif self.count:
            file.seek(file.truncate(self.count * self.dtype.itemsize))
        return file


class _Masked:
    def __init__(self, like: Any) -> None:
        self._kind = type(like)
        self._values, self._nulls = _Numbers(like.dtype.numpy_dtype), _Numbers(bool)

    def add(self, values: pd.Series) -> None:
        self._values.add(values.to_numpy(self._values.dtype, na_value=0))
        self._nulls.add(values.isna())

    def array(self) -> Any:
        return self._kind(self._values.array(), self._nulls.array())


class _Categories:
    def __init__(self, like: pd.Categorical) -> None:
        self._dtype, self._codes = like.dtype, _Numbers(like.codes.dtype)

    def add(self, values: pd.Series) -> None:
        self._codes.add(values.cat.set_categories(self._dtype.categories).cat.codes)

    def array(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self._codes.array(), dtype=self._dtype, validate=False)


class _Texts:
    """As one Arrow array: taking rows of several would first copy them all into one."""

    def __init__(self) -> None:
        self._ends, self._bytes, self._known = map(_Numbers, (np.int64, np.uint8, bool))
        self._ends.add(np.zeros(1))

    def add(self, values: pd.Series) -> None:
        for texts in pa.table({"texts": values.array})[0].cast(pa.large_string()).chunks:
            if len(texts):
                _, offsets, content = texts.buffers()
                ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
                self._ends.add(ends[1:] - ends[0] + self._bytes.count)
                self._bytes.add(np.frombuffer(content or b"", np.uint8)[ends[0] : ends[-1]])
        self._known.add(values.notna())

    def array(self) -> Any:
        known = np.packbits(self._known.array(), bitorder="little")
        buffers = map(pa.py_buffer, (known, self._ends.array(), self._bytes.array()))
        texts = pa.Array.from_buffers(pa.large_string(), self._known.count, list(buffers))
        return pd.array(texts, "str")


class _Held:
    """For the rare other types, and for a column whose type changes on the way."""

    def __init__(self, *parts: pd.Series) -> None:
        self._parts = list(parts)

    def add(self, values: pd.Series) -> None:
        self._parts.append(values.copy())

    def array(self) -> pd.Series:
        return pd.concat(self._parts, ignore_index=True)


def _column_like(values: pd.Series) -> _Column:
    if isinstance(values.array, pd.Categorical):
        return _Categories(values.array)
    if isinstance(values.array, MASKED):
        return _Masked(values.array)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return _Numbers(values.dtype)
    return _Texts() if values.dtype == "str" else _Held()


class SpooledTable:
    def __init__(self, like: pd.DataFrame) -> None:
        self._names, self._types = like.columns, dict(like.dtypes)
        self._columns = {name: _column_like(values) for name, values in like.items()}

    def add(self, part: pd.DataFrame) -> None:
        if set(part.columns) != set(self._names):
            raise ValueError(f"A part has the columns {list(part)}, not {list(self._names)}.")
        for name, values in part.items():
            column = self._columns[name]
            if values.dtype != self._types[name] and not isinstance(column, _Held):
                column = self._columns[name] = _Held(pd.Series(column.array()))
            column.add(values)

    def table(self) -> pd.DataFrame:
        blanks: dict[np.dtype, np.ndarray] = {}  # such columns share one file
        arrays = {}
        for name, column in self._columns.items():
            if isinstance(column, _Numbers) and column.is_blank:
                if column.dtype not in blanks:
                    blanks[column.dtype] = column.array()
                arrays[name] = blanks[column.dtype]
            else:
                arrays[name] = column.array()
        self._columns.clear()
        return pd.DataFrame(arrays, copy=False).set_axis(self._names, axis=1)
