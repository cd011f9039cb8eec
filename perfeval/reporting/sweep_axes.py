"""A swept key's values in their order, and along the axis of a plot."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from perfeval.reporting.picture_names import natural_order

MAX_LABEL_CHARS = 26


def shortened(value: str) -> str:
    """A search draws numbers of 17 digits. sweep.csv has them whole."""
    return f"{float(value):.5g}" if re.fullmatch(r"-?\d+\.\d{10,}(e-\d+)?", value) else value


def without_common_folders(values: pd.Series) -> pd.Series:
    """Paths are told apart by the folders or the file in which they differ."""
    parts = [value.split("/") for value in values]
    levels = zip(*(each[:-1] for each in parts), strict=False)
    start = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return pd.Series(["/".join(each[start:]) for each in parts], values.index, dtype="str")


@dataclass(frozen=True)
class SweptAxis:
    places: pd.Series  # of each job
    title: str
    names: list[str]  # of places 0, 1, ...; empty if the places are quantities

    @classmethod
    def of(cls, key: str, values: pd.Series) -> "SweptAxis":
        """Names that differ in one number, as epoch_2 and epoch_10 do, stand at that number."""
        if (numbers := pd.to_numeric(values, errors="coerce")).notna().all():
            return cls(numbers, key, [])
        values = without_common_folders(values)
        pieces = pd.DataFrame([re.split(r"(\d+(?:\.\d+)?)", text) for text in values], values.index)
        varying = [n for n, (_, piece) in enumerate(pieces.items()) if len(set(piece)) > 1]
        if len(varying) == 1 and varying[0] % 2 and pieces.notna().all(axis=None):
            numbers = pd.to_numeric(pieces[varying[0]])
            if numbers.nunique() == values.nunique():
                pattern = ["N" if n in varying else text for n, text in enumerate(pieces.iloc[0])]
                return cls(numbers, f"N, where {key} is {_cut(''.join(pattern))}", [])
        names = sorted(values.unique(), key=natural_order)
        return cls(values.map(names.index), key, names)

    @property
    def height_in(self) -> float:
        return max(2.6, 0.9 + 0.2 * len(self.names))

    def draw(self, axes: Any, figures: pd.Series, *, joined: bool = False, **style: Any) -> None:
        """Names stand one under another, where they cannot overprint, and no line joins them."""
        places = self.places[figures.index].sort_values(kind="stable")
        figures = figures[places.index].astype(float)
        if self.names or not joined:
            style["linestyle"] = ""
        if self.names:
            axes.plot(figures, places, **style)
            axes.set_yticks(range(len(self.names)), map(_cut, self.names))
            axes.set_ylim(len(self.names) - 0.5, -0.5)
            axes.locator_params(axis="x", nbins=4)
        else:
            axes.plot(places, figures, **style)
            axes.set(xlabel=self.title)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=bool((self.places % 1 == 0).all())))


def _cut(name: str) -> str:
    half = MAX_LABEL_CHARS // 2
    return name if len(name) <= MAX_LABEL_CHARS else f"{name[:half]}…{name[1 - half :]}"
