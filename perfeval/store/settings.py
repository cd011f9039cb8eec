"""The stored form of the settings that made a run's figures, and its migrations.

A key that a run does not hold takes its default, so a new key needs no migration. One is needed
when a key is renamed, or when its default does not give what earlier runs did.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from perfeval.core.errors import InputError, refuse_newer_format
from perfeval.core.rois import ShiftedRoi
from perfeval.core.settings.models import TrackerSettings
from perfeval.core.settings.scoring import Roi, ScoringSettings
from perfeval.store.folder import FORMAT_VERSION, INPUTS_FOLDER, read_config, write_config

FILE_NAME = f"{INPUTS_FOLDER}/settings.yaml"

Keys = dict[str, Any]
Converted = TypeVar("Converted")


@dataclass(frozen=True)
class StoredSettings:
    format_version: int
    keys: Keys


def _scoring_keys(keys: Keys) -> Keys:
    names = {entry.name for entry in fields(ScoringSettings)}
    return {name: value for name, value in keys.items() if name in names}


# Each takes the keys of its version to the next. Format 1 held the command's whole config.
MIGRATIONS: dict[int, Callable[[Keys], Keys]] = {1: _scoring_keys}


def write_settings(out: Path, settings: ScoringSettings) -> None:
    write_config(out, StoredSettings(FORMAT_VERSION, _scoring_keys(asdict(settings))), FILE_NAME)


def read_keys(out: Path, folder_version: int) -> Keys:
    """As today's format has them."""
    if folder_version < 2:
        stored = StoredSettings(1, read_config(out))
    else:
        stored = _converted(read_config(out, FILE_NAME), StoredSettings, out)
    refuse_newer_format(out / FILE_NAME, stored.format_version, FORMAT_VERSION)
    keys = stored.keys
    for version in range(stored.format_version, FORMAT_VERSION):
        keys = MIGRATIONS[version](keys)
    return keys


def as_settings(keys: Keys, out: Path, folder_version: int = FORMAT_VERSION) -> ScoringSettings:
    """They are not held to today's rules: what a run was made with has to open."""
    settings = _converted(keys, ScoringSettings, out)
    if folder_version >= 2:
        return settings
    rois: dict[str, Roi] = {name: ShiftedRoi(**asdict(roi)) for name, roi in settings.roi.items()}
    return replace(settings, roi=rois)


def read_tracker_settings(out: Path) -> TrackerSettings:
    return _converted(read_config(out), TrackerSettings, out)


def _converted(keys: Keys, kind: type[Converted], out: Path) -> Converted:
    try:
        return msgspec.convert(keys, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"The settings in {out} are damaged: {error}. Restore them.") from error
