"""Command-line words, as people and `mlflow run` type them, in Hydra's grammar."""

import os
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from perfeval.core.errors import InputError

ALIASES = {"root": "data.root"}
SWITCHES = {"-m", "--multirun", "-h", "--help", "--hydra-help", "--resolve", "-i", "--info"}
HYDRA_OPTIONS = {"-c", "--cfg", "-p", "--package", "-cd", "--config-dir"}
QUOTED_TEXTS = re.compile(r"""(?:(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')(?:,|$))+""")
INTERPOLATION = re.compile(r"(\\*)\$\{")  # OmegaConf's, with the backslashes before it
# An item in quotes may hold commas and brackets, as a folder's name may.
ITEM = re.compile(r""""[^"]*"(?=\s*(?:,|$))|'[^']*'(?=\s*(?:,|$))|[^,\s][^,]*""")
LIST = re.compile(r"""\[((?:(?<=[\[, ])(?:"[^"]*"|'[^']*')|[^\]])*)\]""")


def split_arguments(words: list[str], schema: type) -> tuple[list[str], list[str]]:
    """Hydra's own options, and the overrides."""
    options, pairs, sweeping = [], [], bool({"-m", "--multirun"} & set(words))
    remaining = iter(words)
    for word in remaining:
        if word in SWITCHES:
            options.append(word)
        elif word in HYDRA_OPTIONS:
            options += [word, next(remaining, "")]
        elif word.partition("=")[0] in HYDRA_OPTIONS:
            options += word.split("=", 1)
        elif word.startswith("--") and "=" not in word:  # from `mlflow run -P key=value`
            pairs.append(f"{word[2:]}={next(remaining, '')}")
        else:
            pairs.append(word.removeprefix("--"))
    # OmegaConf cannot make a typed section on the way to one of its keys, but it can by merging.
    rois = dict.fromkeys(
        found[1] for pair in pairs if (found := re.match(r"\+*roi\.(\w+)\.", pair))
    )
    sections = [f"++roi={{{name}:{{}}}}" for name in rois]
    return options, sections + [_override(pair, schema, sweeping) for pair in pairs]


def _override(word: str, schema: type, sweeping: bool) -> str:
    key, equals, value = word.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"'{word}' is not of the form key=value.")
    if not key.isascii() or " " in key:
        raise InputError(f"'{key}' cannot be a key. Use ASCII letters, digits and _ in its names.")
    key = ALIASES.get(key, key)
    *_, (kind, in_open_section) = _types_along(schema, key.lstrip("+~").split("."))
    if in_open_section and key[0] not in "+~":
        key = f"++{key}"
    if is_where := key.lstrip("+") == "where":
        value = INTERPOLATION.sub(r"\1\1\\${", value)
    is_condition = is_where or key.lstrip("+").startswith("slices.")
    if is_condition and not QUOTED_TEXTS.fullmatch(value):
        return f"{key}={quoted(value)}"  # its commas and quotes are SQL's
    if not equals or value == "null" or value[:1] in ("'", '"'):
        return key + equals + value
    if sweeping and re.fullmatch(r"choice\(.*\)", value):
        return key + equals + value
    if kind in (str, str | None):
        several = sweeping and not os.path.exists(value)
        return f"{key}={','.join(map(quoted, value.split(',') if several else [value]))}"
    if kind in (list[str], list[str] | None):
        lists = LIST.findall(value) or (value.split(",") if sweeping else [value])
        items = ([item.strip(" '\"") for item in ITEM.findall(text)] for text in lists)
        return f"{key}=" + ",".join(f"[{','.join(map(quoted, texts))}]" for texts in items)
    if kind is Any and in_open_section and value[:1] not in "[{" and not _is_hydras(value):
        texts = value.split(",") if sweeping and not os.path.exists(value) else [value]
        return f"{key}={','.join(text if _is_hydras(text) else quoted(text) for text in texts)}"
    return f"{key}={value}"


def _is_hydras(value: str) -> bool:
    """For a key of no declared type: what Hydra's grammar cannot read is text."""
    try:
        OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return False
    return True


def quoted(text: str) -> str:
    """So that `epoch=9 (best).pt` and `0001` stay the text that they are."""
    return "null" if text == "null" else QuotedString(text, Quote.single).with_quotes()


def _types_along(kind: Any, path: list[str]) -> Iterator[tuple[Any, bool]]:
    """The type at each step, and whether the way there led through a section of free keys."""
    is_open = False
    for name in path:
        if get_origin(kind) is dict:
            kind, is_open = get_args(kind)[1], True
        else:
            kind = (
                {entry.name: entry.type for entry in fields(kind)}.get(name)
                if is_dataclass(kind)
                else None
            )
        yield kind, is_open
