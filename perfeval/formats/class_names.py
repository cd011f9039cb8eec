"""The names of class ids in predictions, from whichever file the user has them in."""

import msgspec

from perfeval.core.errors import InputError
from perfeval.formats.prediction_source import ClassNames
from perfeval.formats.yolo.labels import DataYaml
from perfeval.io.paths import existing_path
from perfeval.io.textfiles import decode_json, numbered_lines, read_text, read_yaml


class _Entry(msgspec.Struct):
    id: int | str
    name: str = ""
    file_name: str = ""


class _Annotations(msgspec.Struct):
    categories: list[_Entry]
    images: list[_Entry] = []


def class_names(location: str | None, numbered_classes: list[str] | None) -> ClassNames:
    """Those in the file at `location`, or else the data set's, where its format numbers them."""
    if location is None:
        if numbered_classes is None:
            raise InputError(
                "These predictions have class ids. Add prediction_classes=FILE: the model's"
                " data.yaml, a COCO annotation file, or a YAML map from id to name."
            )
        return ClassNames(dict(enumerate(numbered_classes)), True)
    path = existing_path(location, "prediction_classes")
    if path.suffix.lower() == ".txt":
        return ClassNames(dict(enumerate(line for _, line in numbered_lines(path))), True)
    if path.suffix.lower() == ".json":
        keys = decode_json(read_text(path), dict[str, msgspec.Raw], path)
        if "categories" in keys:
            file = decode_json(read_text(path), _Annotations, path)
            by_id = {int(category.id): category.name for category in file.categories}
            return ClassNames(by_id, False, {image.id: image.file_name for image in file.images})
    if "names" in read_yaml(path, dict[str, object]):
        return ClassNames(read_yaml(path, DataYaml).class_names, True)
    return ClassNames(read_yaml(path, dict[int, str]), False)
