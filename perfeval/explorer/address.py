"""The page's whole state, as its address holds it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from perfeval.core.errors import InputError

PICK = "pick."  # then a column, with the condition of a bar that was clicked
OUTCOME = f"{PICK}outcome"
CELL, FINDING, WHERE = "cell", "finding", "where"
CONF_KEYS = {"a": "conf", "b": "conf_b"}
TABLE_KEYS = "view", *CONF_KEYS.values()


@dataclass(frozen=True)
class Address:
    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Address":
        return cls(tuple(dict.fromkeys((key, text) for key, text in pairs if text.strip())))

    def __str__(self) -> str:
        return self.at("/")

    def at(self, path: str) -> str:
        query = urlencode(self.pairs, quote_via=quote, safe="',()")
        return f"{path}?{query}" if query else path

    def get(self, key: str, default: str = "") -> str:
        return next(iter(self.all(key)), default)

    def all(self, key: str) -> list[str]:
        return [text for name, text in self.pairs if name == key]

    def number(self, key: str) -> float | None:
        if not (text := self.get(key)):
            return None
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise InputError(f"{key}: {text} is not a number. Correct it.")

    @property
    def filters(self) -> dict[str, list[str]]:
        """An object has to fit one condition of each key."""
        keys = (key for key, _ in self.pairs if key in (WHERE, CELL, FINDING) or is_pick(key))
        return {key: self.all(key) for key in keys}

    @property
    def condition(self) -> str:
        """All filters as one condition."""
        parts = [_joined(texts, "OR") for texts in self.filters.values()]
        return _joined(parts, "AND") if parts else "true"

    def set(self, **values: object) -> "Address":
        """None removes a key."""
        given = [(key, str(value)) for key, value in values.items() if value is not None]
        return Address.of([*self.without(*values).pairs, *given])

    def without(self, *keys: str) -> "Address":
        return Address(tuple(pair for pair in self.pairs if pair[0] not in keys))

    def only(self, *keys: str) -> "Address":
        return Address(tuple(pair for pair in self.pairs if pair[0] in keys))

    def anew(self, **values: object) -> "Address":
        """For another list of objects, which starts at its first page."""
        return self.without("page", "object").set(**values)

    def choosing(self, key: str, text: str) -> "Address":
        """That alone under its key, or nothing if it is chosen already."""
        return self.anew(**{key: None if self.all(key) == [text] else text})

    def toggling(self, key: str, text: str) -> "Address":
        """That beside the others under its key, or only those."""
        pairs = self.anew().pairs
        others = tuple(pair for pair in pairs if pair != (key, text))
        return Address(others if others != pairs else (*pairs, (key, text)))


def is_pick(key: str) -> bool:
    return key.startswith(PICK)


def _joined(texts: list[str], word: str) -> str:
    if len(texts) == 1:
        return texts[0]
    # A comment would swallow the bracket.
    return f" {word} ".join(f"({text}\n)" if "--" in text else f"({text})" for text in texts)
