"""How columns are named and numbers are written: as the registry of metrics says."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.messages import ENGLISH, Language
from perfeval.evaluation.metric import Metric
from perfeval.evaluation.registry import benchmark_headlines, find_metric
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import shortfall
from perfeval.reporting.page import Cell, Table

BLANK = "\N{EN DASH}"
# Of columns that are no metrics, such as those of the data's portrait.
WHOLE_NUMBERS = {"count", "frames", "scenes", "objects"}
DECIMALS_BY_UNIT = {"px": 1, "ms": 1, "deg": 2, "m": 2}
BESIDE_A_FIGURE = "low", "high", "scenes", "effective_scenes"

Row = Mapping[str, Any]


def rows_of(table: pd.DataFrame) -> list[Row]:
    """As `to_dict("records")`, which takes ten times as long for a few rows of many columns."""
    names = table.columns.tolist()
    return [dict(zip(names, values, strict=True)) for values in table.to_numpy(object).tolist()]


def is_blank(value: Any) -> bool:
    return value is None or (value != value if isinstance(value, float) else pd.isna(value))


@dataclass(frozen=True)
class Terms:
    space: Space | None = None
    language: Language = ENGLISH

    def metric(self, key: str | Metric) -> Metric | None:
        if isinstance(key, Metric):
            return key
        return find_metric(key, self.space) or find_metric(key) or benchmark_headlines().get(key)

    def title(self, key: str | Metric) -> Cell:
        """With the meaning as its note."""
        if metric := self.metric(key):
            title = self.language.words.get(f"metric.{metric.key}", metric.title)
            if metric.unit.symbol:
                title = self.language.say("with_unit", title=title, unit=metric.unit.symbol)
            return Cell(title, metric.meaning)
        key = str(key)
        if f"column.{key}" in self.language.messages:
            return Cell(self.language.say(f"column.{key}"))
        with_unit = re.sub(r"_(m|px|ms)$", r"_(\1)", re.sub(r"(\d)hz$", r"\1_Hz", key))
        return Cell((with_unit[:1].upper() + with_unit[1:]).replace("_", " "))

    def number(self, key: str | Metric, value: Any, signed: bool = False) -> str:
        if is_blank(value):
            return BLANK
        if metric := self.metric(key):
            decimals = metric.decimals or metric.unit.decimals
        elif key in WHOLE_NUMBERS:
            decimals = 0
        else:
            decimals = DECIMALS_BY_UNIT.get(str(key).rpartition("_")[2], 3)
        return f"{value:{'+' if signed else ''}z,.{decimals}f}"

    def figure(
        self,
        key: str | Metric,
        value: Any,
        low: Any = None,
        high: Any = None,
        signed: bool = False,
        scenes: Any = None,
        effective_scenes: Any = None,
    ) -> Cell:
        """With its interval, or else with what its scenes lack for one."""
        if is_blank(value):
            return Cell(BLANK, mark="number")
        if isinstance(value, bool | np.bool_):
            return Cell(self.language.say("yes") if value else "")
        if not isinstance(value, Real):
            return Cell(str(value))
        bounds = ""
        if not is_blank(low):
            low, high = (self.number(key, end, signed) for end in (low, high))
            bounds = self.language.say("interval", low=low, high=high)
        elif not is_blank(scenes) and (reason := shortfall(scenes, effective_scenes)):
            bounds = reason.told_in(self.language)
        return Cell(self.number(key, value, signed), bounds, float(value), "number")

    def table(
        self, rows: pd.DataFrame, columns: Iterable[str] | None = None, title: str = ""
    ) -> Table:
        """Empty columns are left out. `<column>_low` and `_high` become that column's interval."""
        return self.table_of(rows_of(rows), rows.columns if columns is None else columns, title)

    def table_of(self, rows: Sequence[Row], columns: Iterable[str], title: str = "") -> Table:
        """As `table`."""
        keys = [key for key in columns if not all(is_blank(row.get(key)) for row in rows)]
        cells = [[self._in_row(key, row) for key in keys] for row in rows]
        return Table([self.title(key) for key in keys], cells, title)

    def _in_row(self, key: str, row: Row) -> Cell:
        beside: dict[str, Any] = {name: row.get(f"{key}_{name}") for name in BESIDE_A_FIGURE}
        return self.figure(key, row.get(key), **beside)
