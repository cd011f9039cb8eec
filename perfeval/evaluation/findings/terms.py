"""What a finding may say of an object: one quantity, compared with one value."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.core.tables import BOX_2D, TAG_SEPARATOR
from perfeval.evaluation.conditions import sql_name, sql_text
from perfeval.evaluation.findings.searched import Objects
from perfeval.evaluation.findings.values import Coded, Values, is_unknown
from perfeval.evaluation.objects import COLUMNS

Value = bool | float | str
CLASS, GROUP, TAG, USERS, BLANK = "cls_name", "class_group", "tag", "users", "blank"
COMPARISONS: dict[str, np.ufunc] = {"<": np.less, ">=": np.greater_equal, "=": np.equal}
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
    expression: str
    key: str  # how sentences call it: one of ours, TAG, USERS or BLANK
    name: str  # of the column or the tag
    weight: float
    of: Callable[[Objects], Values] = field(compare=False, repr=False)

    @property
    def sql(self) -> str:
        """A user's name is quoted only now, since that starts DuckDB."""
        return sql_name(self.name) if self.key in (USERS, BLANK) else self.expression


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

    def holds(self, objects: Objects) -> Mask:
        """As DuckDB has it: not where the value is unknown."""
        values = self.quantity.of(objects)
        if not isinstance(values, Coded):
            holds: Mask = COMPARISONS[self.relation](values, self.value)
            return holds
        holds = values.is_in(self.value if isinstance(self.value, tuple) else [self.value])
        return ~holds if self.relation == "NOT IN" else holds


def of_classes(names: Sequence[str]) -> Term:
    if len(names) == 1:
        return Term(column(CLASS), "=", names[0])
    return Term(column(CLASS), "IN", tuple(names))


def where(terms: tuple[Term, ...]) -> str:
    return " AND ".join(term.sql for term in terms) or "true"


def all_hold(terms: tuple[Term, ...], objects: Objects) -> Mask:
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
    return Quantity(name, key or name, name, weight, lambda objects: objects[name])


def quantities(objects: Objects, path_names: dict[str, str]) -> Iterator[Quantity]:
    """All that says what an object is. Nothing says which one it is, or how the model did."""
    for key, weight in WEIGHTS.items():
        quantity = column(path_names.get(key, key), key, weight)
        if key == "cut_status":  # "n/a" would be a clumsy name for some classes
            quantity = replace(quantity, of=_cut_status)
        yield quantity
    yield Quantity("abs(x)", "side_m", "x", PLAIN, lambda rows: np.abs(rows.floats("x")))
    yield Quantity("y2 - y1", "height_px", "y2", PLAIN, partial(_span, "y1", "y2"))
    yield Quantity("x2 - x1", "width_px", "x2", TECHNICAL, partial(_span, "x1", "x2"))
    yield from map(_tag, _commonest_tags(objects.coded("tags")))
    # SQL's names have no letter case, so of two that differ only in it a condition reads the first.
    taken = {name.lower() for name in (*COLUMNS, *path_names.values())}
    for name in objects:
        if isinstance(name, str) and name.lower() not in taken and not IDENTIFIER.search(name):
            taken.add(name.lower())
            yield column(name, USERS)
            # False detections lack whatever only labels have, which says nothing of them.
            if 0 < np.count_nonzero(is_unknown(objects.labels[name])) < len(objects.labels):
                yield _blank(name)


def _cut_status(objects: Objects) -> Coded:
    status = objects.coded("cut_status")
    return replace(status, codes=np.where(status.is_in(["n/a"]), np.int8(-1), status.codes))


def _span(low: str, high: str, objects: Objects) -> Floats:
    return objects.floats(high) - objects.floats(low)


def _blank(name: str) -> Quantity:
    def of(objects: Objects) -> Coded:
        return Coded.of_flags(is_unknown(objects[name]))

    return Quantity(name, BLANK, name, TECHNICAL, of)


def _commonest_tags(lists: Coded) -> list[str]:
    counts: Counter[str] = Counter()
    for text, count in zip(lists.distinct.to_pylist(), lists.counts().tolist(), strict=True):
        for tag in text.split(TAG_SEPARATOR):
            counts[tag] += count
    tags = [tag for tag, count in counts.items() if tag and count]
    return sorted(tags, key=lambda tag: (-counts[tag], tag))[:MOST_VALUES]


def _tag(tag: str) -> Quantity:
    def of(objects: Objects) -> Coded:
        lists = objects.coded("tags")
        texts = [text for text in lists.distinct.to_pylist() if tag in text.split(TAG_SEPARATOR)]
        return Coded.of_flags(lists.is_in(texts))

    sql = f"list_contains(string_split(tags, '{TAG_SEPARATOR}'), {literal(tag)})"
    return Quantity(sql, TAG, tag, PLAIN, of)
