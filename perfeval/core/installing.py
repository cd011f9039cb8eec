"""What to say when a job needs a package that is not installed."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from perfeval.core.errors import InputError

CHECKOUT = Path(__file__).resolve().parents[2]


def install_command(extra: str | None = None) -> str:
    """For the environment that runs now. Without an extra, it completes a scoring install."""
    suffix = f"[{extra}]" if extra else ""
    pip = [sys.executable, "-m", "pip", "install"]
    if not (CHECKOUT / "MLproject").is_file():
        return shlex.join([*pip, f"perfeval{suffix}"])  # installed, so pip needs no index for it
    if extra in (None, "hf") and Path(sys.prefix).resolve() == (CHECKOUT / ".venv").resolve():
        return shlex.quote(str(CHECKOUT / "scripts/setup"))
    return shlex.join([*pip, "-e", f"{CHECKOUT}{suffix}"])


def require_extra(module: str, extra: str, purpose: str, what: str | None = None) -> None:
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {what or module}. Install it: {install_command(extra)}")


def require_pytorch(purpose: str) -> None:
    if find_spec("torch") is None or find_spec("ultralytics") is None:
        raise InputError(
            f"{purpose} needs PyTorch and Ultralytics. Install them: {install_command()}"
        )
