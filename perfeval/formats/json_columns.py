"""The free fields of JSON entries, as the user's columns."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.tables import TAG_SEPARATOR

Fields = dict[str, Any]
ATTRIBUTES = "attributes"
MAX_WHOLE = 2**63


def flattened(fields: Mapping[str, Any]) -> Fields:
    """Those within `attributes` go by their own names, and others like `extra_name`."""
    flat: Fields = {}
    for name, value in fields.items():
        if not isinstance(value, dict):
            flat[name] = value
            continue
        for inner, item in value.items():
            is_plain = name == ATTRIBUTES and inner not in fields
            flat[inner if is_plain else f"{name}_{inner}"] = item
    return flat


def columns_of_fields(entries: Sequence[Fields]) -> pd.DataFrame:
    """Each in the type that all of its values have, or else as text."""
    names = dict.fromkeys(name for fields in entries for name in fields)
    columns = {name: typed([fields.get(name) for fields in entries]) for name in names}
    return pd.DataFrame(columns, pd.RangeIndex(len(entries)))


def typed(values: list[Any]) -> pd.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean")
    if kinds == {int} and max(map(abs, filter(None, values)), default=0) < MAX_WHOLE:
        return pd.Series(values, dtype="Int64")
    if float in kinds and kinds <= {int, float}:
        return pd.Series(values, dtype="float64")
    return pd.Series([_text(value) for value in values], dtype="str")


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return TAG_SEPARATOR.join(value) or None
    return msgspec.json.encode(value).decode()


def under_free_names(
    users: pd.DataFrame, taken: Collection[str], side: Side, account: Account
) -> pd.DataFrame:
    """A field `height` is not the 3D box's. SQL's names have no letter case."""
    names = dict(_free_names(list(users.columns), {name.lower() for name in taken}))
    if renamed := [f"{old} is {new}" for old, new in names.items() if old != new]:
        account.notes.append(f"As columns of the {side}, {', '.join(renamed)}.")
    return users.rename(columns=names)


def _free_names(names: list[str], taken: set[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        free = re.sub(r"[\s-]+", "_", name.strip())
        while not free or free.lower() in taken:
            free = f"attribute_{free}"
        taken.add(free.lower())
        yield name, free


def flags_of(users: pd.DataFrame, name: str) -> "pd.Series[bool]":
    """A field that says yes or no in any of JSON's spellings. Null where it says neither."""
    words = users.reindex(columns=[name])[name].astype("str").str.lower()
    meanings = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
    return words.map(meanings).astype("boolean")
