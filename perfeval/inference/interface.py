"""What a detector is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from numpy.typing import ArrayLike

from perfeval.core.geometry import Floats
from perfeval.io.images import Pixels


@dataclass(frozen=True)
class Crop:
    """One ROI of one frame."""

    image: Pixels  # (H, W, 3), RGB, read-only
    intrinsics: Floats | None  # the crop's own 3 x 3 camera matrix; None without calibration
    frame_name: str
    roi: str
    window: tuple[int, int, int, int]  # x1, y1, x2, y2 in the full image


@dataclass(frozen=True)
class Detections:
    """The N objects found in one crop."""

    boxes: ArrayLike  # (N, 4): x1, y1, x2, y2 in the crop's pixels
    confidence: ArrayLike
    class_ids: ArrayLike  # positions in the detector's `class_names`
    boxes_3d: ArrayLike | None = None  # (N, 7): x, y, z, length, width, height, yaw
    edge_yaw: ArrayLike | None = None
    edge_length: ArrayLike | None = None
    edge_confident: ArrayLike | None = None
    # How many more there were, if the detector has dropped some itself.
    not_finite: int = 0
    over_cap: int = 0


class Detector(Protocol):
    """Predictions are cached if it also has a `fingerprint`: a text that changes when they do."""

    @property
    def class_names(self) -> Sequence[str]: ...

    def detect(self, crops: Sequence[Crop]) -> Sequence[Detections]:
        """One result per crop. The crops of one call have the same size."""
        ...
