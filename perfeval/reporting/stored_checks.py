"""The checks of stored runs that bear on comparing them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from perfeval.core.errors import listing
from perfeval.evaluation.checks import Check

ALLOWED_FOR = "sample_size"  # by each verdict


def _telling(checks: Iterable[Check]) -> list[Check]:
    return [
        check
        for check in checks
        if check.status == "fail" or (check.status == "warn" and check.name != ALLOWED_FOR)
    ]


def of_each(by_run: Mapping[str, Iterable[Check]]) -> list[Check]:
    """Those that put a verdict in doubt. A class that a model lacks is simply its loss."""
    return [
        Check(check.name, check.status, f"In {name}: {check.detail}")
        for name, checks in by_run.items()
        for check in _telling(checks)
        if check.name != "class_space"
    ]


def told_once(by_run: Mapping[str, Iterable[Check]]) -> list[Check]:
    """For a page. Runs on the same data have many of the same warnings."""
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


def one_of_each_name(by_run: Mapping[str, Iterable[Check]]) -> list[Check]:
    """For the many runs of a sweep, whose warnings may differ in a count alone."""
    by_name: dict[tuple[str, str], list[Check]] = {}
    for check in told_once(by_run):
        by_name.setdefault((check.name, check.status), []).append(check)
    more = " Other runs have a like warning in their own reports."
    return [
        replace(first, detail=first.detail + (more if others else ""))
        for first, *others in by_name.values()
    ]
