"""Taxonomies from YAML files, and from a data set's own class names."""

from pathlib import Path

import msgspec
import yaml

from perfeval.core.errors import InputError, listing
from perfeval.core.taxonomy import ClassTraits, Taxonomy
from perfeval.io.paths import conf_dir
from perfeval.io.textfiles import read_yaml

COCO_ROAD_CLASSES = ("person", "bicycle", "car", "motorcycle", "bus", "truck")


class _TaxonomyFile(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None
    extends: str | None = None
    classes: dict[str, ClassTraits] | list[str] = {}
    mapping: dict[str, str] = {}
    shared_classes: list[str] | None = None


def load_taxonomy(name_or_path: str | Path, _children: tuple[Path, ...] = ()) -> Taxonomy:
    built_in = {path.stem: path for path in sorted((conf_dir() / "taxonomies").glob("*.yaml"))}
    folder = _children[-1].parent if _children else Path()
    path = built_in.get(str(name_or_path), folder / Path(name_or_path).expanduser()).resolve()
    if not path.is_file():
        raise InputError(
            f"taxonomy={name_or_path} is neither a YAML file nor one of {listing(built_in)}."
        )
    if path in _children:
        raise InputError(f"{path} extends itself. Remove that `extends`.")

    file = read_yaml(path, _TaxonomyFile)
    classes, mapping = file.classes, file.mapping
    if isinstance(classes, list):
        classes = dict.fromkeys(classes, ClassTraits())
    if file.extends:
        parent = load_taxonomy(file.extends, (*_children, path))
        classes, mapping = parent.classes | classes, parent.mapping | mapping
    if not classes:
        raise InputError(f"{path} has no `classes`. List at least one.")
    if unknown := {*mapping.values(), *(file.shared_classes or [])} - set(classes):
        raise InputError(f"{path} refers to {listing(sorted(unknown))}. Add each to its `classes`.")
    return _taxonomy(file.name or path.stem, classes, mapping, file.shared_classes)


def taxonomy_of_names(names: list[str]) -> Taxonomy:
    """A data set's own class names, with the traits of any built-in class of the same name."""
    built_in = {
        name: load_taxonomy(name) for name in ("kitti", "nuscenes10", "coco6", "nuscenes23")
    }
    traits = {
        name.lower(): taxonomy.classes[target]
        for taxonomy in built_in.values()
        for name in (*taxonomy.mapping, *taxonomy.classes)
        if (target := taxonomy.target(name))
    }
    by_lower_case = {name.lower(): name for name in names}
    coco = built_in["coco6"]
    mapping = {
        coco.target(lower) or lower: name
        for lower, name in reversed(by_lower_case.items())
        if coco.target(lower)
    } | {lower: name for lower, name in by_lower_case.items() if lower != name}
    classes = {name: traits.get(name.lower(), ClassTraits()) for name in names}
    return _taxonomy("own", classes, {k: v for k, v in mapping.items() if k not in classes}, None)


def _taxonomy(
    name: str, classes: dict[str, ClassTraits], mapping: dict[str, str], shared: list[str] | None
) -> Taxonomy:
    if shared is None:
        shared = Taxonomy(name, classes, mapping, []).targets(COCO_ROAD_CLASSES)
    return Taxonomy(name, classes, mapping, shared)


def save_taxonomy(taxonomy: Taxonomy, path: Path) -> None:
    text = yaml.safe_dump(msgspec.to_builtins(taxonomy), sort_keys=False, allow_unicode=True)
    path.write_text(text, encoding="utf-8")
