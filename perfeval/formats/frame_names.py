"""Frame and scene names as other tools and spreadsheets rewrite them."""

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from perfeval.io.images import IMAGE_SUFFIXES

_EXTENSION = re.compile("(" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + ")$", re.IGNORECASE)


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name)


def _loose(name: str) -> tuple[str, ...]:
    parts = re.split(r"[/\\]", without_extension(name))
    return tuple(re.sub(r"^0*(\d+)(\.0)?$", r"\1", part) for part in parts)


def resolve_names(names: "pd.Series[str]", known: Iterable[str]) -> "pd.Series[str]":
    """Each name as the data set spells it, or unchanged where it has no such name.

    A name may have gained a folder or an extension, or lost its leading zeros, provided that
    only one known name fits.
    """
    exact = set(known)
    strange = [name for name in names.dropna().unique() if name not in exact]
    if not strange:
        return names
    keys = {name: _loose(name) for name in exact}
    uses = Counter(keys.values())
    unique = {key: name for name, key in keys.items() if uses[key] == 1}

    def resolve(name: str) -> str:
        if (stem := without_extension(name)) in exact:
            return stem
        key = _loose(name)
        return next((unique[key[at:]] for at in range(len(key)) if key[at:] in unique), name)

    return names.map({name: resolve(name) for name in strange}).astype("str").fillna(names)
