"""What is known about a model apart from its weights."""

from typing import Any

import msgspec

from perfeval.core.errors import refuse_newer_format
from perfeval.core.taxonomy import Taxonomy

FORMAT_VERSION = 1
# A plain dict under this attribute leaves an Ultralytics checkpoint loadable without perfeval.
TRAINING_ATTRIBUTE = "perfeval_training"


class Training(msgspec.Struct, frozen=True):
    run_id: str
    taxonomy: Taxonomy
    scenes: dict[str, list[str]]  # by data set family, with those of the checkpoint it began from
    data_digest: str
    data: dict[str, Any]  # the config's `data` keys
    format_version: int = FORMAT_VERSION

    def with_scenes(self, family: str, names: list[str]) -> "Training":
        """So that the leakage check knows these too."""
        seen = sorted({*self.scenes.get(family, []), *names})
        return msgspec.structs.replace(self, scenes=self.scenes | {family: seen})


class Card(msgspec.Struct, frozen=True):
    name: str
    hash: str | None
    classes: list[str]
    training: Training | None = None
    # The width and height that each crop was fitted into. None for a user's own detector, and in
    # what format 1 stored.
    input_px: tuple[int, int] | None = None
    has_nms: bool = False  # an export that suppresses and cuts off its own output
    score_floor: float | None = None  # where it cuts, if the file tells
    doubts: list[str] = []  # about how it is run; each follows its name, and has a cure


def read_training(stored: dict[str, Any] | None, source: object) -> Training | None:
    if stored is None:
        return None
    refuse_newer_format(source, stored["format_version"], FORMAT_VERSION)
    return msgspec.convert(stored, Training)
