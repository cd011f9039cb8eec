"""What a Python call finds in its caller's process, and gives back.

Libraries set variables and log levels as they are imported, and a model draws random weights
before its own are loaded.
"""

import logging
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Our adapters set these once, as they are imported, and their libraries read them at any time.
SWITCHES = (
    *("MLFLOW_DISABLE_", "MLFLOW_ENABLE_ARTIFACTS_", "MLFLOW_SUPPRESS_", "MLFLOW_HTTP_"),
    *("YOLO_", "ORT_DISABLE_", "HF_HUB_DISABLE_", "DISABLE_SAFETENSORS_", "RAY_USAGE_"),
)

_switches: dict[str, str] = {}
_one_call = threading.RLock()  # else a second thread would take the first one's state for its own
_calls: list[ExitStack] = []  # a detector may call perfeval in its turn


@contextmanager
def state_kept() -> Iterator[None]:
    with _one_call, _same_environment(), _same_loggers(), _same_random_state(), ExitStack() as call:
        _calls.append(call)
        call.callback(_calls.pop)
        yield


def after_call(undo: Callable[..., object], *arguments: object) -> None:
    """For what a command may change for good, as the process is its own."""
    if _calls:
        _calls[-1].callback(undo, *arguments)


def quieten(name: str, level: int) -> None:
    """Also of a library that this very call imported, which the caller may go on to use."""
    logger = logging.getLogger(name)
    after_call(logger.setLevel, logger.level)
    logger.setLevel(level)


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
def _same_loggers() -> Iterator[None]:
    known = [logging.root, *logging.root.manager.loggerDict.values()]
    before = {
        logger: (logger.level, logger.handlers[:], logger.propagate, logger.disabled)
        for logger in known
        if isinstance(logger, logging.Logger)
    }
    try:
        yield
    finally:
        for logger, (level, handlers, propagate, disabled) in before.items():
            logger.handlers, logger.propagate, logger.disabled = handlers, propagate, disabled
            if logger.level != level:  # setting one empties the caches of all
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
