"""The exceptions that mean "the cause is outside the program"."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad input or configuration. The message names the cause and the cure."""


class EmptySplitError(InputError):
    """The data set has no such split, or no labels in it."""


class StorageError(Exception):
    """A disk or the tracking store failed. The message says what survived."""


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return (", ".join(texts[:limit]) or "none") + more


def first_line(error: BaseException) -> str:
    """A library's own message, as one sentence of ours."""
    line = str(error).strip().partition("\n")[0][:300].rstrip(".:")
    return f"{line or type(error).__name__}."


def refuse_newer_format(source: object, found: int, supported: int) -> None:
    if found > supported:
        raise InputError(
            f"{source} has format version {found}, and this perfeval reads up to {supported}."
            " Upgrade perfeval."
        )
