"""What pictures are filed and filtered by."""

import math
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


def natural_order(name: str) -> list[tuple[float, str]]:
    """`<20m` comes before `20-40m` and `>=100m`, and `epoch_2` before `epoch_10`."""
    if bucket := re.match(r"(<=?|≤|>=?|≥)? ?(-?\d+(?:\.\d+)?)", name):
        is_below = (bucket[1] or "").startswith(("<", "≤"))
        return [(-math.inf, ""), (float(bucket[2]), "" if is_below else name)]
    parts = re.findall(r"(\d+)|(\D+)", name)
    return [(float(digits or 0), text.casefold()) for digits, text in parts]
