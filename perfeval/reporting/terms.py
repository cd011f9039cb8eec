"""How columns are named and numbers are written: as the registry of metrics says."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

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
        if pd.isna(value):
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
        if pd.isna(value):
            return Cell(BLANK, mark="number")
        if isinstance(value, bool):
            return Cell(self.language.say("yes") if value else "")
        if not isinstance(value, Real):
            return Cell(str(value))
        bounds = ""
        if not pd.isna(low):
            low, high = (self.number(key, end, signed) for end in (low, high))
            bounds = self.language.say("interval", low=low, high=high)
        elif not pd.isna(scenes) and (reason := shortfall(scenes, effective_scenes)):
            bounds = reason.told_in(self.language)
        return Cell(self.number(key, value, signed), bounds, float(value), "number")

    def table(
        self, rows: pd.DataFrame, columns: Iterable[str] | None = None, title: str = ""
    ) -> Table:
        """Empty columns are left out. `<column>_low` and `_high` become that column's interval."""
        wanted = rows.columns if columns is None else columns
        keys = [key for key in wanted if rows[key].notna().any()]
        rows = rows.loc[:, [str(name).startswith(tuple(keys)) for name in rows.columns]]
        cells = [[self._in_row(key, row) for key in keys] for row in rows.to_dict("records")]
        return Table([self.title(key) for key in keys], cells, title)

    def _in_row(self, key: str, row: Mapping[Any, Any]) -> Cell:
        beside: dict[str, Any] = {name: row.get(f"{key}_{name}") for name in BESIDE_A_FIGURE}
        return self.figure(key, row[key], **beside)
