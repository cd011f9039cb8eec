"""What a Python call finds in its caller's process, and gives back.

Libraries set variables and log levels as they are imported, and a model draws random weights
before its own are loaded.
"""

import logging
import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Our adapters set these once, as they are imported, and their libraries read them at any time.
SWITCHES = (
    *("MLFLOW_DISABLE_", "MLFLOW_ENABLE_ARTIFACTS_", "MLFLOW_SUPPRESS_", "MLFLOW_HTTP_"),
    *("YOLO_", "ORT_DISABLE_", "HF_HUB_DISABLE_", "DISABLE_SAFETENSORS_", "RAY_USAGE_"),
)

_switches: dict[str, str] = {}
_one_call = threading.RLock()  # else a second thread would take the first one's state for its own


@contextmanager
def state_kept() -> Iterator[None]:
    with _one_call, _same_environment(), _same_log_levels(), _same_random_state():
        yield


@contextmanager
def _same_environment() -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update({name: value for name, value in _switches.items() if name not in before})
    try:
        yield
    finally:
        for name, value in dict(os.environ).items():
            if value != before.get(name) and name.startswith(SWITCHES):
                _switches[name] = value
            if name not in before:
                del os.environ[name]
        os.environ.update({name: old for name, old in before.items() if os.getenv(name) != old})


@contextmanager
def _same_log_levels() -> Iterator[None]:
    known = [logging.root, *logging.root.manager.loggerDict.values()]
    levels = {logger: logger.level for logger in known if isinstance(logger, logging.Logger)}
    try:
        yield
    finally:
        for logger, level in levels.items():
            if logger.level != level:
                logger.setLevel(level)


@contextmanager
def _same_random_state() -> Iterator[None]:
    """A library that the caller has not imported has no state of theirs."""
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        if generator := sys.modules.get("numpy.random"):
            restoring.callback(generator.set_state, generator.get_state())
        if torch := sys.modules.get("torch"):
            restoring.callback(torch.set_rng_state, torch.get_rng_state())
        yield
