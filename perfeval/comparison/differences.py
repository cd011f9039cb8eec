"""What was done differently in two runs that can be compared: the model, and the settings."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from perfeval.core.settings.findings import FindingSettings
from perfeval.core.settings.outputs import PictureSettings
from perfeval.evaluation.keys import flattened
from perfeval.formats.table.predictions import FILE_NAME
from perfeval.store.folder import read_config
from perfeval.store.stored_detections import origin_without_frames

WEIGHTS = "weights"
NOT_SET = "not set"
# They say where results go or how they are shown, or `aligned` has found their effect equal.
UNTOLD = {
    *(entry.name for kind in (PictureSettings, FindingSettings) for entry in fields(kind)),
    *("data", "split", "taxonomy", "bootstrap", "portrait", "cache", "engine", "ray"),
    *("switch_pictures", "clip_frames", "register", "alias", "resume"),
} - {"seed"}
# Users name the keys in these. Any other key that one run lacks is of another release or command.
OPEN_MAPS = ("detector", "slices", "ultralytics")


@dataclass(frozen=True)
class Difference:
    key: str  # of the config, or WEIGHTS
    a: str
    b: str


def differences(folder_a: Path, folder_b: Path) -> list[Difference]:
    return [*_of_settings(folder_a, folder_b), *_of_weights(folder_a, folder_b)]


def _of_settings(folder_a: Path, folder_b: Path) -> Iterator[Difference]:
    a, b = (dict(flattened(read_config(folder))) for folder in (folder_a, folder_b))
    for path in a | b:
        is_told = path[0] not in UNTOLD and (path[0] in OPEN_MAPS or (path in a and path in b))
        in_a, in_b = _written(a.get(path)), _written(b.get(path))
        if is_told and in_a != in_b:
            yield Difference(".".join(path), in_a, in_b)


def _of_weights(folder_a: Path, folder_b: Path) -> Iterator[Difference]:
    """A checkpoint that was written anew has the same path."""
    origins = (origin_without_frames(folder / FILE_NAME) for folder in (folder_a, folder_b))
    a, b = (
        ", ".join(card.hash[:12] for card in origin.cards if card.hash) if origin else ""
        for origin in origins
    )
    if a and b and a != b:
        yield Difference(WEIGHTS, a, b)


def _written(value: Any) -> str:
    """As on a command line."""
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return NOT_SET if value is None else str(value)
