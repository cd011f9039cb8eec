"""Frame and scene names as other tools and spreadsheets rewrite them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.tables import positions
from perfeval.io.images import IMAGE_SUFFIXES

EXTENSION = "(?i)(" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + ")$"
_EXTENSION = re.compile(EXTENSION)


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
    return Spellings(known, source).resolved(names)


class Spellings:
    """`resolve_names` for names that come in batches."""

    def __init__(self, known: Iterable[str], source: object = "The input") -> None:
        self._known = pd.Series(known if isinstance(known, pd.Series) else [*known], dtype="str")
        self._source = source
        # The rare other spellings are worked out name by name, so until then a mask will do.
        self._is_met = np.zeros(len(self._known), bool)
        self._first_spellings: dict[str, str] = {}

    def resolved(self, names: "pd.Series[str]") -> "pd.Series[str]":
        """The very same `names` only if each is known as it is."""
        places = positions(names, self._known)[names.notna().to_numpy()]
        if not self._first_spellings and (places >= 0).all():
            self._is_met[places] = True
            return names
        if not self._first_spellings:
            self._first_spellings = {name: name for name in self._known[self._is_met].tolist()}
        codes, given = pd.factorize(names)
        frames = pd.array([self._checked(name) for name in given.tolist()], "str")
        return pd.Series(frames.take(codes, allow_fill=True), names.index, name=names.name)

    def _checked(self, name: str) -> str:
        frame = self._resolve(name)
        first = self._first_spellings.setdefault(frame, name)
        if first != name and _loose(first) != _loose(name):
            raise InputError(
                f"{self._source} names both {first} and {name}, which cannot both be {frame}. Name"
                " each as the data set does, or remove the rows of the other camera or folder."
            )
        return frame

    def _resolve(self, name: str) -> str:
        if name in self._exact:
            return name
        if (stem := without_extension(name)) in self._exact:
            return stem
        key, unique = _loose(name), self._by_loose_name
        return next((unique[key[at:]] for at in range(len(key)) if key[at:] in unique), name)

    @cached_property
    def _exact(self) -> set[str]:
        return set(self._known.dropna().tolist())

    @cached_property
    def _by_loose_name(self) -> dict[tuple[str, ...], str]:
        keys = {name: _loose(name) for name in self._exact}
        uses = Counter(keys.values())
        return {key: name for name, key in keys.items() if uses[key] == 1}
