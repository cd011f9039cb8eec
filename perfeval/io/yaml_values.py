"""YAML read by PyYAML's safe loader, into the types that the reader asks for.

The type decides what a scalar is: `no` is false where a flag is wanted, and a name where text is.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, NoReturn, Union, get_args, get_origin

import msgspec
import yaml

from perfeval.core.errors import InputError

NULL_TAG, MAP_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:map"
PLAIN_KINDS = {bool, int, float}


def decode_yaml(text: str, kind: Any, path: Path) -> Any:
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node() or yaml.MappingNode(MAP_TAG, [], loader.get_mark())
        document = _Document(loader, path)
        document.refuse_repeated_keys(root, "")
        return document.value(root, kind, "")
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid: {' '.join(str(error).split())}.") from error
    except RecursionError as error:
        raise InputError(f"{path} is not valid: an anchor holds itself. Write it out.") from error


@dataclass(frozen=True)
class _Document:
    loader: yaml.SafeLoader
    path: Path

    def refuse(self, node: yaml.Node, key_path: str, problem: str) -> NoReturn:
        place = ", ".join(filter(None, [f"line {node.start_mark.line + 1}", key_path]))
        raise InputError(f"{self.path} is not valid at {place}: {problem}.")

    def refuse_repeated_keys(self, node: yaml.Node, key_path: str) -> None:
        """PyYAML would keep the last, and lose the others without a word."""
        if isinstance(node, yaml.SequenceNode):
            for number, item in enumerate(node.value):
                self.refuse_repeated_keys(item, f"{key_path}[{number}]")
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, item in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    self.refuse(key, key_path, "a key is a list or a map. Put it in quotes")
                if key.value in lines:
                    self.refuse(
                        key,
                        _below(key_path, key.value),
                        f"line {lines[key.value]} has this key already. Join the two, or begin a"
                        " new item of a list with '- '",
                    )
                lines[key.value] = key.start_mark.line + 1
                self.refuse_repeated_keys(item, _below(key_path, key.value))

    def value(self, node: yaml.Node, kind: Any, key_path: str) -> Any:
        options = _options(kind)
        try:
            if isinstance(node, yaml.MappingNode):
                built = self._mapping(node, options, key_path)
            elif isinstance(node, yaml.SequenceNode):
                item_kind = _content(options, (list, tuple, set))
                built = [
                    self.value(item, item_kind, f"{key_path}[{number}]")
                    for number, item in enumerate(node.value)
                ]
            else:
                built = self._scalar(node, options)
            return msgspec.convert(built, kind, strict=False)
        except ValueError as error:  # msgspec's, and PyYAML's for a date that does not exist
            self.refuse(node, key_path, f"{error}. Correct it")

    def _mapping(self, node: yaml.MappingNode, options: list[Any], key_path: str) -> Any:
        self.loader.flatten_mapping(node)  # merges each `<<`
        struct = next(filter(_is_struct, options), None)
        fields = _fields(struct) if struct else {}
        built = {}
        for name, item in {key.value: item for key, item in node.value}.items():
            field = fields.get(name)
            kind = field.type if field else _content(options, (dict,))
            allowed = set(_options(kind))
            defaulted = field is not None and not field.required
            if item.tag == NULL_TAG:
                # A gate must not lose a limit whose number was forgotten, nor a class its name.
                needed = allowed - {NoneType} == {float} or (kind is str and not defaulted)
                if needed and not item.value:
                    self.refuse(item, _below(key_path, name), "it has no value. Give one")
                if defaulted and NoneType not in allowed:
                    continue
            built[name] = self.value(item, kind, _below(key_path, name))
        return built

    def _scalar(self, node: yaml.Node, options: list[Any]) -> Any:
        if node.tag == NULL_TAG:
            if NoneType in options:
                return None
            if any(_is_struct(option) or get_origin(option) is dict for option in options):
                return {}
        return self.loader.construct_object(node) if PLAIN_KINDS & set(options) else node.value


def _below(key_path: str, key: str) -> str:
    return f"{key_path}.{key}" if key_path else key


def _options(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [kind]


def _content(options: list[Any], containers: tuple[type, ...]) -> Any:
    """The type of what such a container holds."""
    held = (get_args(option) for option in options if get_origin(option) in containers)
    return [kind for kind in next(held, [Any]) if kind is not Ellipsis][-1]


@cache
def _fields(struct: Any) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(struct)}


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)
