"""The classes that are scored, and the names that map into them."""

from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.tables import positions

CLASS_GROUPS = ("face_3d", "complete_3d", "2d_only")


class ClassTraits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    group: Literal["face_3d", "complete_3d", "2d_only"] = "2d_only"
    large: bool = False
    moving: bool = False
    height_m: float = 1.7  # typical; the tracker guesses depth from it where a model gives none


class Taxonomy(msgspec.Struct, frozen=True):
    name: str
    classes: dict[str, ClassTraits]
    mapping: dict[str, str]
    shared_classes: list[str]

    @property
    def names(self) -> list[str]:
        return list(self.classes)

    def target(self, name: str) -> str | None:
        return name if name in self.classes else self.mapping.get(name)

    def targets(self, names: list[str] | tuple[str, ...]) -> list[str]:
        """The classes that any of the names map into, in the taxonomy's order."""
        reached = {self.target(name) for name in names}
        return [name for name in self.classes if name in reached]

    def class_ids(self, names: "pd.Series[str]") -> Ints:
        """-1 where a name has no mapping."""
        known = [*self.classes, *(name for name in self.mapping if name not in self.classes)]
        ids = [self.names.index(self.target(name) or "") for name in known]
        return np.array([*ids, -1])[positions(names, known)]
