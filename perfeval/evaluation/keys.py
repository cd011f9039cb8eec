"""Metric keys: the same in every run, and made only of what MLflow accepts."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from perfeval.core.hashing import text_hash

MAX_KEY_PART_CHARS = 100
STAND_IN = re.compile(r"na\Z|(?:lt|ge)-?\d")  # how n/a, <20m and >=60m are spelled


def metric_key(*parts: str) -> str:
    return "/".join(_key_part(part) for part in parts if part)


@lru_cache(maxsize=8192)  # thousands of keys are made of the same few parts
def _key_part(text: str) -> str:
    spelled = (
        "na" if text == "n/a" else re.sub(r"^>=(?=-?\d)", "ge", re.sub(r"^<(?=-?\d)", "lt", text))
    )
    plain = re.sub(r"[^\w.\- ]|^\.", "_", spelled)[:MAX_KEY_PART_CHARS]
    # No two names share a key: not those that differ only in what MLflow forbids, nor n/a and na.
    is_unique = plain == spelled and not STAND_IN.match(text)
    return plain if is_unique else f"{plain}-{text_hash(text)[:6]}"


def flattened(
    tree: Mapping[str, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flattened(value, (*path, str(key)))
        else:
            yield (*path, str(key)), value
