"""Other packages' formats, found by their entry points. Nothing is imported until it is needed."""

import logging
import re
import traceback
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfeval.core.errors import InputError, first_line

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

log = logging.getLogger(__name__)

LABELS, PREDICTIONS = "perfeval.label_formats", "perfeval.prediction_formats"
MAX_WARNINGS = 5
NUMBERED_WORD = re.compile(r"\b\w*\d\w*")


@dataclass(frozen=True)
class Plugin:
    point: "EntryPoint"

    def __str__(self) -> str:
        package = f" of the package {self.point.dist.name}" if self.point.dist else ""
        return f"the format {self.point.name}{package}"

    def member(self, name: str, default: Any = None) -> Any:
        with self._blamed():
            return getattr(self.point.load(), name, default)

    def recognises(self, path: Path) -> bool:
        """One that is broken is passed over, since the path is likely another format's."""
        try:
            recognises = self.member("recognises")
            with self._blamed():
                return bool(recognises and recognises(path))
        except InputError as error:
            _warn_once(f"Passed over {self}. {error}")
            return False

    def read(self, path: Path) -> tuple[Any, list[str]]:
        """What it returned, and what it warned of."""
        if not callable(read := self.member("read")):
            raise InputError(f"{self.point.value} has no function read. Correct {self}.")
        with self._blamed(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            tables = read(path)
        for warning in caught:
            if warning.category is not UserWarning:  # a library's, and not about the data
                log.debug("%s: %s", self, warning.message)
        texts = [str(each.message) for each in caught if each.category is UserWarning]
        if len(texts) > MAX_WARNINGS:  # it may warn of every row
            log.debug("%s: %s", self, "\n".join(texts))
            return tables, _summarised(texts, self)
        return tables, texts

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            place = "" if last.filename.startswith("<") else f" in {last.filename}:{last.lineno}"
            raise InputError(
                f"{type(error).__name__}{place}: {first_line(error)} Correct, upgrade or uninstall"
                f" {self}."
            ) from error


def _summarised(texts: list[str], plugin: Plugin) -> list[str]:
    """The first of each kind, where a kind differs only in words with digits, as files' names."""
    kinds = defaultdict(list)
    for text in texts:
        kinds[NUMBERED_WORD.sub("", text)].append(text)
    shown = list(kinds.values())[:MAX_WARNINGS]
    lines = [
        f"{first} ({len(more):,} more like this.)" if more else first for first, *more in shown
    ]
    if rest := len(texts) - sum(map(len, shown)):
        lines.append(f"There are {rest:,} more warnings of {plugin}.")
    return lines


@cache
def plugins(group: str, built_in: tuple[str, ...]) -> dict[str, Plugin]:
    """By name. None replaces a built-in format, or another package's."""
    from importlib.metadata import entry_points

    try:
        points = sorted(entry_points(group=group), key=lambda point: (point.name, point.value))
    except (OSError, TypeError, ValueError) as error:  # any package's metadata may be damaged
        _warn_once(f"Other packages' formats cannot be listed: {first_line(error)}")
        return {}
    found: dict[str, Plugin] = {}
    for plugin in map(Plugin, points):
        name = plugin.point.name
        if name in built_in or name in found:
            _warn_once(f"Passed over {plugin}, because that name is taken. Rename or uninstall it.")
        else:
            found[name] = plugin
    return found


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)
