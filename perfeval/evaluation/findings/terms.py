"""What a finding may say of an object: one quantity, compared with one value."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from perfeval.core.geometry import Mask
from perfeval.core.tables import BOX_2D, TAG_SEPARATOR
from perfeval.evaluation.conditions import sql_name, sql_text
from perfeval.evaluation.objects import COLUMNS

Value = bool | float | str
CLASS, GROUP, TAG, USERS, BLANK = "cls_name", "class_group", "tag", "users", "blank"
MOST_NAMED = 5  # classes in a sentence
MOST_VALUES = 100  # of a text or of the tags: the commonest ones
# How readily a reader can act on a quantity. One that weighs less has to explain more.
PLAIN, TECHNICAL, OBSCURE = 1.0, 0.95, 0.88
WEIGHTS = {
    **dict.fromkeys([CLASS, "range_m", "x", "difficulty", "num_points"], PLAIN),
    **dict.fromkeys(["camera", "location", "night", "rain", "cut_status", "in_path"], PLAIN),
    **dict.fromkeys(["z", "bbox_diag_px", GROUP, "face_visibility"], TECHNICAL),
    **dict.fromkeys(["length", "height", "critical", "ttc_s", "closing_speed_mps"], TECHNICAL),
    **dict.fromkeys([*BOX_2D, "y", "width", "yaw"], OBSCURE),
}
# Users' columns that say which object or frame it is, or where in the world the car faces.
IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|ids|idx|index|token|uuid|guid|hash|url|license|timestamp)$)"
    r"|[a-z](Id|ID|Index)$|^(ego_q[wxyz]|file_name|date_captured)$"
)


@dataclass(frozen=True)
class Quantity:
    sql: str
    key: str  # how sentences call it: one of ours, TAG, USERS or BLANK
    name: str  # of the column or the tag
    weight: float
    of: Callable[[pd.DataFrame], pd.Series] = field(compare=False, repr=False)


@dataclass(frozen=True)
class Term:
    quantity: Quantity
    relation: Literal["<", ">=", "=", "IN", "NOT IN"]
    value: Value | tuple[str, ...]
    means_predicted: bool = False  # its classes are all that the model predicts

    @property
    def is_class(self) -> bool:
        return self.quantity.key in (CLASS, GROUP)

    @property
    def sql(self) -> str:
        if self.quantity.key == BLANK:
            return f"{self.quantity.sql} IS {'NULL' if self.value else 'NOT NULL'}"
        if isinstance(self.value, bool):
            return self.quantity.sql if self.value else f"NOT {self.quantity.sql}"
        return f"{self.quantity.sql} {self.relation} {literal(self.value)}"

    def holds(self, objects: pd.DataFrame) -> Mask:
        """As DuckDB has it: not where the value is unknown."""
        values = self.quantity.of(objects)
        if isinstance(self.value, tuple):
            holds = values.isin(self.value) == (self.relation == "IN")
        else:
            holds = {"<": values.lt, ">=": values.ge, "=": values.eq}[self.relation](self.value)
        return holds.to_numpy(bool, na_value=False)


def of_classes(names: Sequence[str]) -> Term:
    if len(names) == 1:
        return Term(column(CLASS), "=", names[0])
    return Term(column(CLASS), "IN", tuple(names))


def where(terms: tuple[Term, ...]) -> str:
    return " AND ".join(term.sql for term in terms) or "true"


def all_hold(terms: tuple[Term, ...], objects: pd.DataFrame) -> Mask:
    holds = np.ones(len(objects), bool)
    for term in terms:
        holds &= term.holds(objects)
    return holds


def literal(value: Value | tuple[str, ...]) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    if isinstance(value, str):
        return sql_text(value)
    # With an exponent it would be a double, which a float32 of the same digits does not equal.
    return np.format_float_positional(value, trim="-")


def column(name: str, key: str | None = None, weight: float = PLAIN) -> Quantity:
    sql = sql_name(name) if key == USERS else name
    return Quantity(sql, key or name, name, weight, lambda objects: objects[name])


def quantities(objects: pd.DataFrame, path_names: dict[str, str]) -> Iterator[Quantity]:
    """All that says what an object is. Nothing says which one it is, or how the model did."""
    for key, weight in WEIGHTS.items():
        quantity = column(path_names.get(key, key), key, weight)
        if key == "cut_status":  # "n/a" would be a clumsy name for some classes
            quantity = replace(quantity, of=lambda rows: rows["cut_status"].replace("n/a", None))
        yield quantity
    yield Quantity("abs(x)", "side_m", "x", PLAIN, lambda rows: rows["x"].abs())
    yield Quantity("y2 - y1", "height_px", "y2", PLAIN, lambda rows: rows["y2"] - rows["y1"])
    yield Quantity("x2 - x1", "width_px", "x2", TECHNICAL, lambda rows: rows["x2"] - rows["x1"])
    lists = objects["tags"].value_counts().rename_axis("tag").reset_index()
    tags = lists.assign(tag=lists["tag"].astype("str").str.split(TAG_SEPARATOR))
    counts = tags.explode("tag").groupby("tag")["count"].sum().drop("", errors="ignore")
    yield from map(_tag, counts.nlargest(MOST_VALUES).index)
    # SQL's names have no letter case, so of two that differ only in it a condition reads the first.
    taken = {name.lower() for name in (*COLUMNS, *path_names.values())}
    for name in objects:
        if isinstance(name, str) and name.lower() not in taken and not IDENTIFIER.search(name):
            taken.add(name.lower())
            yield column(name, USERS)
            # False detections lack whatever only labels have, which says nothing of them.
            if objects[name][objects["gt_index"].notna()].isna().nunique() > 1:
                yield _blank(name)


def _blank(name: str) -> Quantity:
    return Quantity(sql_name(name), BLANK, name, TECHNICAL, lambda objects: objects[name].isna())


def _tag(tag: str) -> Quantity:
    def of(objects: pd.DataFrame) -> pd.Series:
        lists = objects["tags"]
        return lists.isin([text for text in lists.unique() if tag in text.split(TAG_SEPARATOR)])

    sql = f"list_contains(string_split(tags, '{TAG_SEPARATOR}'), {literal(tag)})"
    return Quantity(sql, TAG, tag, PLAIN, of)
