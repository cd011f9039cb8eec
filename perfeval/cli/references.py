"""The runs that `runs=[...]` names."""

import glob
import os
from pathlib import Path

from perfeval.runs.artifacts import run_id_of


def expanded(pattern: str) -> list[str]:
    """A shell does not expand what stands in runs=[...]."""
    if os.path.exists(pattern):
        return [pattern]
    return sorted(filter(os.path.isdir, glob.glob(os.path.expanduser(pattern)))) or [pattern]


def nickname(reference: str) -> str:
    return (run_id_of(reference) or "")[:8] or Path(reference).name
