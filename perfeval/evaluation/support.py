"""How many scenes a figure really rests on, and whether that is enough for an interval."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints
from perfeval.core.messages import Message

# Four scenes all move the same way by chance in one comparison of eight.
MIN_SCENES = 5
MIN_EFFECTIVE_SCENES = 2  # under that, one scene decides the figure


@dataclass(frozen=True, slots=True)
class SceneSupport:
    rows: int = 0  # the labels, matches or detections behind the figure
    scenes: int = 0  # that hold any of them
    effective_scenes: float = 0.0  # as many scenes of equal size would tell as much (Kish)
    largest_share: float = 0.0  # of the figure that one scene decides

    @classmethod
    def of_sizes(cls, rows_by_scene: Ints | Floats) -> "SceneSupport":
        if not (rows := rows_by_scene.sum()):
            return cls()
        shares = rows_by_scene[rows_by_scene > 0] / rows
        return cls(int(rows), len(shares), _rounded(1 / (shares @ shares)), float(shares.max()))

    @classmethod
    def of_rows(cls, scenes: Ints) -> "SceneSupport":
        return cls.of_sizes(np.bincount(scenes))

    @classmethod
    def of_class_mean(cls, scenes: Ints, cls_ids: Ints) -> "SceneSupport":
        """Each class weighs the same, so the effective number is the harmonic mean of theirs."""
        if not len(scenes) or cls_ids.min() == cls_ids.max():
            return cls.of_rows(scenes)
        scene_count = int(scenes.max()) + 1
        cell, cells = pd.factorize(cls_ids.astype(np.int64) * scene_count + scenes, sort=True)
        sizes, (cell_classes, cell_scenes) = np.bincount(cell), np.divmod(cells, scene_count)
        class_sizes = np.bincount(cell_classes, sizes)
        shares, class_count = sizes / class_sizes[cell_classes], np.count_nonzero(class_sizes)
        by_scene = np.bincount(cell_scenes, shares) / class_count
        effective = _rounded(class_count / (shares @ shares))
        return cls(len(scenes), int(np.count_nonzero(by_scene)), effective, float(by_scene.max()))

    @property
    def shortfall(self) -> Message | None:
        return shortfall(self.scenes, self.effective_scenes)


def shortfall(scenes: float, effective_scenes: float) -> Message | None:
    """Why there is no interval, in a few words. None if the scenes are enough."""
    if scenes < MIN_SCENES:
        return Message("interval.few_scenes", {"scenes": int(scenes)})
    if effective_scenes < MIN_EFFECTIVE_SCENES:
        return Message("interval.uneven_scenes", {"effective_scenes": effective_scenes})
    return None


def weaker(*supports: SceneSupport) -> SceneSupport:
    """A change is as well supported as the weaker of its two figures."""
    return min(supports, key=lambda each: (each.shortfall is None, each.effective_scenes))


def _rounded(effective_scenes: float) -> float:
    """So that what is judged is what is printed."""
    return round(float(effective_scenes), 2)
