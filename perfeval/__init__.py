"""Evaluation of camera perception for autonomous driving. See docs/python-api.md."""

import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from perfeval.core.caller import state_kept
from perfeval.core.errors import InputError
from perfeval.core.release import VERSION

if TYPE_CHECKING:
    from perfeval.api import Comparison, Result, analyze, compare, load
    from perfeval.inference.interface import Crop, Detections, Detector

__version__ = VERSION
__all__ = [
    "Comparison",
    "Crop",
    "Detections",
    "Detector",
    "InputError",
    "Result",
    "analyze",
    "compare",
    "load",
]

# In a checkout, conf/ and train/ lie beside the package; `mlflow run` uses it uninstalled.
_checkout = Path(__file__).parent.parent
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(os.fspath(_checkout))


def __getattr__(name: str) -> object:
    """Imports on first use, so that `perfeval --help` loads nothing heavy."""
    if name not in __all__:
        raise AttributeError(f"module 'perfeval' has no attribute {name!r}")
    is_interface = name in ("Crop", "Detections", "Detector")
    module = "perfeval.inference.interface" if is_interface else "perfeval.api"
    # A detector's own thread that asks for a name must not wait for the call that runs it.
    with nullcontext() if module in sys.modules else state_kept():
        return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
