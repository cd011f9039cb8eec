"""The classes that are scored, and the names that map into them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal
from unicodedata import normalize

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints

CLASS_GROUPS = ("face_3d", "complete_3d", "2d_only")


class ClassTraits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    group: Literal["face_3d", "complete_3d", "2d_only"] = "2d_only"
    large: bool = False
    moving: bool = False
    height_m: float = 1.7  # typical; the tracker guesses depth from it where a model gives none


def folded(name: str) -> str:
    """The same for names that differ only in letter case or Unicode form."""
    return normalize("NFKD", normalize("NFKD", name).casefold())


class Taxonomy(msgspec.Struct, frozen=True, dict=True):
    name: str
    classes: dict[str, ClassTraits]
    mapping: dict[str, str]  # checkpoints hold entries for names of classes, which have no effect
    shared_classes: list[str]

    @property
    def names(self) -> list[str]:
        return list(self.classes)

    @cached_property
    def known(self) -> dict[str, str]:
        """The class of each name that the taxonomy spells out."""
        return self.mapping | {name: name for name in self.classes}

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        reached: dict[str, set[str]] = {}
        for name, target in self.known.items():
            reached.setdefault(folded(name), set()).add(target)
        return {name: targets.pop() for name, targets in reached.items() if len(targets) == 1}

    def target(self, name: str) -> str | None:
        """Another case or Unicode form of a known name counts, unless it fits two classes."""
        return self.known.get(name) or self._by_folded_name.get(folded(name))

    def targets(self, names: Iterable[str]) -> list[str]:
        """The classes that any of the names map into, in the taxonomy's order."""
        reached = {self.target(name) for name in names}
        return [name for name in self.classes if name in reached]

    def class_ids(self, names: "pd.Series[str]") -> Ints:
        """-1 where a name has no mapping."""
        codes, distinct = pd.factorize(names)
        numbers: dict[str | None, int] = {name: n for n, name in enumerate(self.classes)}
        return np.array([*(numbers.get(self.target(name), -1) for name in distinct), -1])[codes]
