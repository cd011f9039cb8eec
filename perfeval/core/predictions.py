"""A table of detections with what is known of its origin."""

from dataclasses import dataclass, field

import msgspec
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.cards import Card

PLAIN_FORMAT, PACKED_FORMAT = 1, 2  # of a stored table. The second is for very many frames
LABELS_ORIGIN = "ground_truth"  # the name of the labels, scored as predictions


class Origin(msgspec.Struct, frozen=True):
    """None means unknown, as it is for most files."""

    name: str
    classes: list[str]
    cards: list[Card] = []
    frames: list[str] | None = None  # those that were scored; others are left out
    windows: dict[str, list[list[float]]] | None = None  # by ROI, one for each of `frames`
    score_floor: float | None = None
    unknown_frames: int = 0  # that had predictions, but are not in the data set
    format_version: int = PLAIN_FORMAT
    unlisted_frames: list[str] = []  # without a file or entry, where an empty one is the rule
    of_instants: bool = False
    empty_in_3d: bool = False  # there is no row, and rows would have had 3D boxes


@dataclass(frozen=True)
class Predictions:
    rows: pd.DataFrame  # DETECTIONS
    origin: Origin
    world: pd.DataFrame | None = None  # WORLD_BOXES all around the car, from a submission
    account: Account = field(default_factory=Account)  # of the file, or of the model's output
    as_written: pd.DataFrame | None = None  # KITTI_LINES, from a folder of results
    from_table: bool = False  # a table of the user's, which the prediction_box_ keys describe

    @property
    def are_copies(self) -> bool:
        """Whether two cameras' boxes of one object are one box, and not two opinions."""
        origin = self.origin
        return self.world is not None or origin.of_instants or origin.name == LABELS_ORIGIN
