"""Frame and scene names as other tools and spreadsheets rewrite them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.io.images import IMAGE_SUFFIXES

_EXTENSION = re.compile("(" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + ")$", re.IGNORECASE)


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name)


def names_of_images(paths: list[tuple[str, ...]]) -> list[str]:
    """The images' stems. Where two would be alike, all get their folders, and then extensions."""
    shared = 0
    for folders in zip(*(parts[:-1] for parts in paths), strict=False):
        if len(set(folders)) > 1:
            break
        shared += 1
    whole = ["/".join(parts[shared:]) for parts in paths]
    for names in ([parts[-1] for parts in paths], whole):
        if len(set(stems := list(map(without_extension, names)))) == len(stems):
            return stems
    return whole


def _loose(name: str) -> tuple[str, ...]:
    parts = re.split(r"[/\\]", without_extension(unicodedata.normalize("NFC", name)))
    return tuple(re.sub(r"^0*(\d+)(\.0)?$", r"\1", part) for part in parts)


def resolve_names(
    names: "pd.Series[str]", known: Iterable[str], source: object = "The input"
) -> "pd.Series[str]":
    """Each name as the data set spells it, or unchanged where it has no such name.

    A name may have gained a folder or an extension, lost its leading zeros, or have its accents
    in another Unicode form, provided that only one known name fits. Names from two folders are
    never taken for one frame.
    """
    exact = set(known.tolist() if isinstance(known, pd.Series) else known)
    given = names.dropna().unique().tolist()
    if exact.issuperset(given):
        return names
    keys = {name: _loose(name) for name in exact}
    uses = Counter(keys.values())
    unique = {key: name for name, key in keys.items() if uses[key] == 1}

    def resolve(name: str) -> str:
        if name in exact:
            return name
        if (stem := without_extension(name)) in exact:
            return stem
        key = _loose(name)
        return next((unique[key[at:]] for at in range(len(key)) if key[at:] in unique), name)

    resolved = {name: resolve(name) for name in given}
    first_spellings: dict[str, str] = {}
    for name, frame in resolved.items():
        first = first_spellings.setdefault(frame, name)
        if first != name and _loose(first) != _loose(name):
            raise InputError(
                f"{source} names both {first} and {name}, which cannot both be {frame}. Name each"
                " as the data set does, or remove the rows of the other camera or folder."
            )
    return names.map(resolved).astype("str")
