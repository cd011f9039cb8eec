"""Where matching runs: in this process, or on the workers of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from perfeval.core.settings.models import InferenceSettings
from perfeval.core.threads import Spread
from perfeval.inference.cluster import on_cpus


@contextmanager
def spread_for(config: InferenceSettings) -> Iterator[Spread | None]:
    """None where this process does the work itself."""
    yield partial(on_cpus, config.ray) if config.engine == "ray" else None
