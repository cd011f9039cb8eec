"""How a config key is declared, and checked."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, fields, is_dataclass
from math import isfinite
from typing import Any, TypeVar

from perfeval.core.errors import InputError, listing

Value = TypeVar("Value")
REQUIRED: Any = "???"


@dataclass(frozen=True)
class Rule:
    text: str  # completes "it must be ..."
    holds: Callable[[Any], bool]


FINITE = Rule("a finite number", isfinite)
POSITIVE = Rule("above 0", lambda value: value > 0)
NOT_NEGATIVE = Rule("0 or more", lambda value: value >= 0)
ONE_OR_MORE = Rule("1 or more", lambda value: value >= 1)
SHARE = Rule("above 0 and at most 1", lambda value: 0 < value <= 1)
ZERO_TO_ONE = Rule("from 0 to 1", lambda value: 0 <= value <= 1)
DISTANCE = Rule("a finite number, 0 or more", lambda value: 0 <= value < float("inf"))


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {listing(choices)}", lambda value: value in choices)


def each(rule: Rule) -> Rule:
    return Rule(f"a list of numbers {rule.text}", lambda values: all(map(rule.holds, values)))


def named(names: Iterable[str], rule: Rule) -> Rule:
    """For a map that takes any name, where a misspelt one would have no effect."""
    known = list(names)
    return Rule(
        f"a number, {rule.text}, for each of {listing(known)}, and no other name",
        lambda values: set(values) == set(known) and all(map(rule.holds, values.values())),
    )


def key(default: Value, rule: Rule | None = None, *, measure: bool = False) -> Value:
    """`measure` marks a key that says what is measured: runs that differ in it do not compare."""
    return field(
        default_factory=lambda: deepcopy(default), metadata={"rule": rule, "measure": measure}
    )


def require(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{name}={value} is not valid: it must be {rule}.")


def check(settings: Any, prefix: str = "") -> None:
    """Holds every key that is not null to its rule, and then the keys to one another.

    A class states the latter in a method `check_together(prefix)`. Making settings checks nothing,
    so that those of a stored run still open when a rule has been added since.
    """
    for entry in fields(settings):
        name, value = prefix + entry.name, getattr(settings, entry.name)
        parts = value if isinstance(value, dict) else {}
        if (rule := entry.metadata.get("rule")) and value is not None:
            for number in value if isinstance(value, list) else [value, *parts.values()]:
                require(not isinstance(number, float) or isfinite(number), name, value, "finite")
            require(rule.holds(value), name, value, rule.text)
        if is_dataclass(value):
            check(value, f"{name}.")
        for part_name, part in parts.items():
            if is_dataclass(part):
                check(part, f"{name}.{part_name}.")
    for kind in type(settings).__mro__:
        if check_together := vars(kind).get("check_together"):
            check_together(settings, prefix)


def measure_keys(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of each key that says what is measured."""
    for entry in fields(settings):
        value = getattr(settings, entry.name)
        if is_dataclass(value):
            yield from measure_keys(value, f"{prefix}{entry.name}.")
        elif entry.metadata.get("measure"):
            yield prefix + entry.name, value
