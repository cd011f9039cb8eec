"""Where a metric has a meaning. One key may mean a little else in each."""

from enum import Enum, auto


class Space(Enum):
    IMAGE = auto()  # views that match 2D boxes
    GROUND = auto()  # views that match in metres
    TRACKS = auto()
    BENCHMARK = auto()
    LATENCY = auto()
