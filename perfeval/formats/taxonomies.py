"""Taxonomies from YAML files, and from a data set's own class names."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import inf
from pathlib import Path
from typing import Literal

import msgspec
import yaml
from msgspec.structs import asdict, replace

from perfeval.core.errors import InputError, listing
from perfeval.core.taxonomy import ClassTraits, Taxonomy, folded
from perfeval.io.paths import conf_dir
from perfeval.io.textfiles import read_yaml

log = logging.getLogger(__name__)

COCO_ROAD_CLASSES = ("person", "bicycle", "car", "motorcycle", "bus", "truck")


class _GivenTraits(msgspec.Struct, forbid_unknown_fields=True):
    group: Literal["face_3d", "complete_3d", "2d_only"] | None = None
    large: bool | None = None
    moving: bool | None = None
    height_m: float | None = None

    def over(self, traits: ClassTraits) -> ClassTraits:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(traits, **given)


class _TaxonomyFile(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None
    extends: str | None = None
    classes: dict[str, _GivenTraits | None] | list[str] = {}
    mapping: dict[str, str] = {}
    shared_classes: list[str] | None = None

    @property
    def traits(self) -> dict[str, _GivenTraits]:
        given = dict.fromkeys(self.classes) if isinstance(self.classes, list) else self.classes
        return {name: traits or _GivenTraits() for name, traits in given.items()}

    @property
    def is_stored(self) -> bool:
        """Whether it spells everything out, as `save_taxonomy` does."""
        traits = [value for given in self.traits.values() for value in asdict(given).values()]
        return not self.extends and None not in (self.name, self.shared_classes, *traits)


class _Entries(msgspec.Struct):
    """What a file and its parents say together."""

    name: str = ""
    classes: dict[str, ClassTraits] = {}
    mapping: dict[str, str] = {}
    shared_classes: list[str] | None = None


def load_taxonomy(name_or_path: str | Path) -> Taxonomy:
    return _taxonomy(_read(name_or_path, ()))


def built_in_taxonomies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((conf_dir() / "taxonomies").glob("*.yaml"))}


def _read(name_or_path: str | Path, children: tuple[Path, ...]) -> _Entries:
    built_in = built_in_taxonomies()
    folder = children[-1].parent if children else Path()
    path = built_in.get(str(name_or_path), folder / Path(name_or_path).expanduser()).resolve()
    if not path.is_file():
        raise InputError(
            f"taxonomy={name_or_path} is neither a YAML file nor one of {listing(built_in)}."
        )
    if path in children:
        raise InputError(f"{path} extends itself. Remove that `extends`.")
    file = read_yaml(path, _TaxonomyFile)
    parent = _read(file.extends, (*children, path)) if file.extends else _Entries()
    entries = _extended(parent, file, path)

    if not entries.classes:
        raise InputError(f"{path} has no `classes`. List at least one.")
    named = {*file.mapping.values(), *(file.shared_classes or [])}
    if merged := sorted(named & parent.classes.keys() - entries.classes.keys()):
        raise InputError(
            f"{path} refers to {listing(merged)}, which its `mapping` makes part of another class."
            " Name that class instead."
        )
    if unknown := sorted(named - entries.classes.keys()):
        raise InputError(f"{path} refers to {listing(unknown)}. Add each to its `classes`.")
    for name, traits in entries.classes.items():
        if traits.moving and not (file.is_stored or 0 < traits.height_m < inf):
            raise InputError(f"{path}: height_m of {name} is {traits.height_m}. Give metres.")
    return entries


def _extended(parent: _Entries, file: _TaxonomyFile, path: Path) -> _Entries:
    """The file's words beat its parent's, and those beat the defaults."""
    listed = file.traits
    mapping = {name: target for name, target in file.mapping.items() if name != target}
    if both := [name for name in mapping if name in listed]:
        problem = f"{path} has {listing(both)} in its `classes`, and also maps it to another class."
        if not file.is_stored:
            raise InputError(f"{problem} Remove it from one of the two.")
        # Format 1 stored such entries, and went by the class.
        log.warning("%s It stays a class. To merge it, remove it from `classes`.", problem)
        mapping = {name: target for name, target in mapping.items() if name not in listed}

    classes = {name: traits for name, traits in parent.classes.items() if name not in mapping}
    classes |= {
        name: given.over(classes.get(name, ClassTraits())) for name, given in listed.items()
    }
    # The names of a class that is merged into another go with it.
    inherited = {
        name: mapping.get(target, target)
        for name, target in parent.mapping.items()
        if name not in classes
    }
    shared = file.shared_classes
    if shared is None and parent.shared_classes is not None:
        shared = list(dict.fromkeys(mapping.get(name, name) for name in parent.shared_classes))
    return _Entries(file.name or path.stem, classes, inherited | mapping, shared)


@cache
def _sources_of_traits() -> dict[str, Taxonomy]:
    return {name: load_taxonomy(name) for name in ("kitti", "nuscenes10", "coco6", "nuscenes23")}


def taxonomy_of_names(names: list[str], with_3d: Iterable[str] = ()) -> Taxonomy:
    """A data set's own class names, with the traits of any built-in class of the same name.

    Any other is scored in 3D if it is among `with_3d`, the names that have 3D labels.
    """
    built_in = _sources_of_traits()
    traits = {folded(name): ClassTraits("complete_3d") for name in set(with_3d)} | {
        folded(name): taxonomy.classes[target]
        for taxonomy in built_in.values()
        for name, target in taxonomy.known.items()
    }
    spellings = Counter(name.lower() for name in names)
    by_lower_case = {name.lower(): name for name in names if spellings[name.lower()] == 1}
    coco = built_in["coco6"]
    mapping = {
        coco.target(lower) or lower: name
        for lower, name in reversed(by_lower_case.items())
        if coco.target(lower)
    } | {lower: name for lower, name in by_lower_case.items() if lower != name}
    classes = {name: traits.get(folded(name), ClassTraits()) for name in names}
    mapping = {name: target for name, target in mapping.items() if name not in classes}
    return _taxonomy(_Entries("own", classes, mapping))


def _taxonomy(entries: _Entries) -> Taxonomy:
    taxonomy = Taxonomy(entries.name, entries.classes, entries.mapping, [])
    shared = entries.shared_classes
    return replace(
        taxonomy, shared_classes=taxonomy.targets(COCO_ROAD_CLASSES) if shared is None else shared
    )


def save_taxonomy(taxonomy: Taxonomy, path: Path) -> None:
    text = yaml.safe_dump(msgspec.to_builtins(taxonomy), sort_keys=False, allow_unicode=True)
    path.write_text(text, encoding="utf-8")
