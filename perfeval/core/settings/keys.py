"""How a config key is declared, and checked."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

from perfeval.core.errors import InputError, listing

Value = TypeVar("Value")
REQUIRED: Any = "???"


@dataclass(frozen=True)
class Rule:
    text: str  # completes "it must be ..."
    holds: Callable[[Any], bool]


POSITIVE = Rule("above 0", lambda value: value > 0)
NOT_NEGATIVE = Rule("0 or more", lambda value: value >= 0)
ONE_OR_MORE = Rule("1 or more", lambda value: value >= 1)
SHARE = Rule("above 0 and at most 1", lambda value: 0 < value <= 1)
DISTANCE = Rule("a finite number, 0 or more", lambda value: 0 <= value < float("inf"))


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {listing(choices)}", lambda value: value in choices)


def key(default: Value, rule: Rule | None = None, *, measure: bool = False) -> Value:
    """`measure` marks a key that says what is measured: runs that differ in it do not compare."""
    return field(
        default_factory=lambda: deepcopy(default), metadata={"rule": rule, "measure": measure}
    )


def require(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{name}={value} is not valid: it must be {rule}.")


def check(settings: Any, prefix: str = "") -> None:
    """Holds every key that is not null to its rule."""
    for entry in fields(settings):
        value, rule = getattr(settings, entry.name), entry.metadata.get("rule")
        if rule and value is not None:
            require(rule.holds(value), prefix + entry.name, value, rule.text)
        if is_dataclass(value):
            check(value, f"{prefix}{entry.name}.")


def measure_keys(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of each key that says what is measured."""
    for entry in fields(settings):
        value = getattr(settings, entry.name)
        if is_dataclass(value):
            yield from measure_keys(value, f"{prefix}{entry.name}.")
        elif entry.metadata.get("measure"):
            yield prefix + entry.name, value
