"""What pictures are filed and filtered by."""

import re

from perfeval.core.settings.labels import BinSettings
from perfeval.evaluation.selections import range_slices


def file_safe(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name)[-60:]


def range_name(distance_m: float, bins: BinSettings) -> str:
    for name, (low_m, high_m) in range_slices(bins).items():
        if low_m <= distance_m < high_m:
            return name
    return "unknown"
