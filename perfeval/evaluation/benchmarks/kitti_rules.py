"""The classes, levels and overlaps of KITTI's object benchmark."""

from typing import NamedTuple

RECALL_POINTS = 41


class Difficulty(NamedTuple):
    min_height_px: int
    max_occluded: int
    max_truncated: float


DIFFICULTIES = {
    "easy": Difficulty(40, 0, 0.15),
    "moderate": Difficulty(25, 1, 0.3),
    "hard": Difficulty(25, 2, 0.5),
}

# A result on a label of a neighbouring class is neither true nor false.
NEIGHBOURS = {"Car": ["Van"], "Pedestrian": ["Person_sitting", "Person"], "Cyclist": []}
CLASSES = list(NEIGHBOURS)
STRICT_IOU = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
LOOSE_IOU = {"Car": 0.5, "Pedestrian": 0.25, "Cyclist": 0.25}


class Criterion(NamedTuple):
    """What makes a match."""

    space: str  # 2d, bev or 3d
    is_loose: bool = False

    def min_iou(self, cls_name: str) -> float:
        return (LOOSE_IOU if self.is_loose else STRICT_IOU)[cls_name]

    def column(self, difficulty: str, quantity: str) -> str:
        """Its name in a class's stored table."""
        return f"{self.space}{'_loose' if self.is_loose else ''}_{difficulty}_{quantity}"


CRITERIA = [
    Criterion("2d"),
    *(Criterion(space, is_loose) for is_loose in (False, True) for space in ("bev", "3d")),
]
