"""thresholds.yaml, as a run writes it or as a user types it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from perfeval.core.errors import InputError, listing, refuse_newer_format
from perfeval.core.taxonomy import Taxonomy, folded
from perfeval.core.thresholds import FORMAT_VERSION, Thresholds
from perfeval.io.textfiles import read_yaml

FILE_NAME = "thresholds.yaml"


class _Versioned(msgspec.Struct):
    format_version: int = 0  # a typed file has none


def write_thresholds(path: Path, thresholds: Thresholds) -> None:
    content = {name: part for name, part in msgspec.to_builtins(thresholds).items() if part}
    path.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")


def read_thresholds(path: Path, taxonomy: Taxonomy) -> Thresholds:
    """With the classes spelled as the taxonomy has them."""
    content, version = read_yaml(path, dict[str, Any]), read_yaml(path, _Versioned).format_version
    refuse_newer_format(path, version, FORMAT_VERSION)
    if version or any(isinstance(part, dict) for part in content.values()):
        if others := [name for name in content if name not in Thresholds.__struct_fields__]:
            raise InputError(
                f"{path} has {listing(others)} at its top. Put classes under `classes:`, and views"
                " under `views:`."
            )
        given = read_yaml(path, Thresholds)
    else:
        given = Thresholds(classes=read_yaml(path, dict[str, float]))
    if not (given.classes or given.views or given.chosen):
        raise InputError(
            f"{path} has no thresholds. Add a line such as `{taxonomy.names[0]}: 0.4`."
        )
    return msgspec.structs.replace(
        given,
        classes=_by_class(given.classes, taxonomy, path),
        views={view: _by_class(named, taxonomy, path) for view, named in given.views.items()},
    )


def _by_class(named: Mapping[str, float], taxonomy: Taxonomy, path: Path) -> dict[str, float]:
    """A name that only maps into a class is refused: its threshold would bind the others too."""
    by_class: dict[str, float] = {}
    for name, conf in named.items():
        cls_name = taxonomy.target(name)
        if cls_name is None or folded(cls_name) != folded(name):
            raise InputError(
                f"{path} names {name}, which is no class of taxonomy={taxonomy.name}. Use"
                f" {cls_name or listing(taxonomy.names, 30)}."
            )
        if cls_name in by_class:
            raise InputError(f"{path} names {cls_name} twice. Remove one.")
        if not math.isfinite(conf):
            raise InputError(f"{path} gives {name} the threshold {conf}. Give a finite number.")
        by_class[cls_name] = conf
    return by_class
