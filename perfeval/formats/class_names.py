"""The names of class ids in predictions, from whichever file the user has them in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec

from perfeval.core.errors import InputError
from perfeval.formats.data_yaml import read_data_yaml
from perfeval.formats.prediction_source import ClassNames, PredictionSource
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import decode_json, read_text, read_yaml

Id = TypeVar("Id")
ASK_FOR_NAMES = (
    "These predictions have class ids. Add prediction_classes=FILE: the model's data.yaml, a COCO"
    " annotation file, or a YAML map from id to name."
)


class _Category(msgspec.Struct):
    id: int
    name: str


class _Image(msgspec.Struct):
    id: int | str
    file_name: str = ""
    coco_url: str = ""  # LVIS has only this


class _Annotations(msgspec.Struct):
    categories: list[_Category]
    images: list[_Image] = []


@dataclass(frozen=True)
class YamlNames(ClassNames):
    keypoint_values: int = 0  # that follow the box in a row of a pose model's results


class _TaxonomyNames(ClassNames):
    """A data set's classes, numbered as they come."""


def class_names(location: str | None, numbered_classes: list[str] | None) -> ClassNames:
    """Those in the file at `location`, or else the data set's, where its format numbers them."""
    if location is None:
        if numbered_classes is None:
            raise InputError(ASK_FOR_NAMES)
        return _TaxonomyNames(dict(enumerate(numbered_classes)), True)
    path = existing_path(location, "prediction_classes")
    if path.suffix.lower() in (".txt", ".names"):
        return _of_lines(path)
    if path.suffix.lower() == ".json":
        text = read_text(path)
        if "categories" in decode_json(text, dict[str, msgspec.Raw], path):
            return _of_annotations(decode_json(text, _Annotations, path), path)
    if {"names", "nc"} & read_yaml(path, dict[str, object]).keys():
        return _of_data_yaml(path)
    return ClassNames(read_yaml(path, dict[int, str]), False)


def names_of_ids(source: PredictionSource) -> ClassNames:
    """A data set's data.yaml may skip ids or repeat a name, which its taxonomy does not show."""
    names, file = source.class_names(), Path(source.dataset.source)
    if isinstance(names, _TaxonomyNames) and source.dataset.numbering:
        raise InputError(ASK_FOR_NAMES)  # a model counts its classes otherwise than a COCO file
    return _of_data_yaml(file) if isinstance(names, _TaxonomyNames) and file.is_file() else names


def names_of_coco_ids(source: PredictionSource) -> ClassNames:
    """Results for a COCO file have its ids, unless prediction_classes says otherwise."""
    names, numbering = source.class_names(), source.dataset.numbering
    if numbering is None:
        return names_of_ids(source)
    if isinstance(names, _TaxonomyNames):
        return ClassNames(numbering.class_names, False, numbering.frame_names)
    return replace(names, image_names=names.image_names or numbering.frame_names)


def _of_data_yaml(path: Path) -> YamlNames:
    spec = read_data_yaml(path)
    from_zero = list(spec.class_names) == list(range(len(spec.class_names)))
    return YamlNames(spec.class_names, from_zero, keypoint_values=spec.keypoint_values)


def _of_lines(path: Path) -> ClassNames:
    lines = (line.strip() for line in read_text(path).splitlines())
    names = "\n".join(line for line in lines if not line.startswith("#")).strip().split("\n")
    if "" in names:
        raise InputError(
            f"{path} has an empty line where class {names.index('')} would be, so the ids of later"
            " names are unclear. Remove the line, or give it a name."
        )
    return ClassNames(dict(enumerate(names)), True)


def _of_annotations(file: _Annotations, path: Path) -> ClassNames:
    categories = ((category.id, category.name.strip()) for category in file.categories)
    images: list[tuple[int | str, str]] = [
        (str(image.id), name)
        for image in file.images
        if (name := image.file_name or image.coco_url)
    ]
    return ClassNames(_by_id(categories, "category", path), False, _by_id(images, "image", path))


def _by_id(entries: Iterable[tuple[Id, str]], kind: str, path: Path) -> dict[Id, str]:
    names: dict[Id, str] = {}
    for key, name in entries:
        if names.setdefault(key, name) != name:
            raise InputError(
                f"{path} gives the {kind} id {key} to {names[key]} and to {name}. Change one."
            )
    return names
