"""Where matching runs: in this process, or on the workers of a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from perfeval.core.settings.models import InferenceSettings

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # an ordered, lazy `map`


@contextmanager
def spread_for(config: InferenceSettings) -> Iterator[Spread | None]:
    """None where this process does the work itself."""
    yield None
