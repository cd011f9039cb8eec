"""What pictures are filed and filtered by."""

import re

from perfeval.core.settings.labels import BinSettings
from perfeval.evaluation.selections import range_slices


def file_safe(name: str) -> str:
    """The end of the name, short enough in bytes for two of them to fit into a file's name."""
    ending = re.sub(r"[^\w.-]|^\.", "_", name)[-60:]
    return ending.encode()[-100:].decode(errors="ignore")


def range_name(distance_m: float, bins: BinSettings) -> str:
    for name, (low_m, high_m) in range_slices(bins).items():
        if low_m <= distance_m < high_m:
            return name
    return "unknown"
