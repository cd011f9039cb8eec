"""What perfeval's export says about itself: all that a decoder needs beside its output."""

import json
from pathlib import Path
from typing import Any

import msgspec

from perfeval.core.cards import Training, read_training
from perfeval.core.errors import InputError, first_line, refuse_newer_format
from perfeval.core.release import VERSION

FORMAT_VERSION = 1
METADATA_KEY = "perfeval"  # beside Ultralytics' own keys, so that the export stays one of theirs


class Calibrated(msgspec.Struct, frozen=True):
    """What INT8's ranges were measured on."""

    data: str
    frames: int
    on_scored_frames: bool


class Description(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    perfeval_version: str = VERSION
    checkpoint: str
    checkpoint_hash: str | None
    task: str  # mono3d, or Ultralytics' name
    classes: list[str]
    precision: str = "fp32"
    input_channels: int
    input_px: tuple[int, int]  # the width and height that a crop is fitted into
    is_fixed: bool  # it is then padded to `input_px`, and else to a multiple of `stride_px`
    stride_px: int
    # What it was checked with. A run of perfeval takes these from its own config.
    rois: dict[str, dict[str, Any]]
    nms: dict[str, Any]
    edge: dict[str, Any]
    prior: dict[str, Any] | None = None
    edge_depth: str = "z"
    votes: bool = False
    calibration: Calibrated | None = None
    training: Training | None = None

    def as_json(self, indent: int | None = None) -> str:
        """ASCII, as Ultralytics drops some other characters from its YAML."""
        return json.dumps(msgspec.to_builtins(self), indent=indent)


def description_in(metadata: dict[str, Any], path: Path) -> Description | None:
    """None for an export that Ultralytics made alone."""
    if METADATA_KEY not in metadata:
        return None
    try:
        stored = json.loads(metadata[METADATA_KEY])
        refuse_newer_format(path, stored["format_version"], FORMAT_VERSION)
        read_training(stored.get("training"), path)  # which has a version of its own
        return msgspec.convert(stored, Description)
    except (ValueError, TypeError, KeyError, msgspec.ValidationError) as error:
        raise InputError(
            f"ckpt: the description in {path} cannot be read: {first_line(error)} Export it again."
        ) from error
