"""The checks of stored runs that bear on comparing them."""

from collections.abc import Iterable, Mapping

from perfeval.core.errors import listing
from perfeval.evaluation.checks import Check

# A verdict allows for the sample's size, and a class that a model lacks is its loss.
ALLOWED_FOR = ("sample_size", "class_space")


def _telling(checks: Iterable[Check]) -> list[Check]:
    return [
        check
        for check in checks
        if check.status == "fail" or (check.status == "warn" and check.name not in ALLOWED_FOR)
    ]


def of_each(by_run: Mapping[str, Iterable[Check]]) -> list[Check]:
    return [
        Check(check.name, check.status, f"In {name}: {check.detail}")
        for name, checks in by_run.items()
        for check in _telling(checks)
    ]


def told_once(by_run: Mapping[str, Iterable[Check]]) -> list[Check]:
    """Runs on the same data have many of the same warnings."""
    names: dict[Check, list[str]] = {}
    for name, checks in by_run.items():
        for check in _telling(checks):
            names.setdefault(check, []).append(name)
    everywhere = "both runs" if len(by_run) == 2 else "all runs"
    return [
        Check(
            check.name,
            check.status,
            f"In {everywhere if len(runs) == len(by_run) else listing(runs)}: {check.detail}",
        )
        for check, runs in names.items()
    ]
