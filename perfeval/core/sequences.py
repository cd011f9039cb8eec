"""What is tracked and scored alone: the frames of one scene and camera, in time order."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.tables import ints


def sequences(frames: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for (scene, camera), sequence in frames.groupby(["scene", frames["camera"].fillna("camera")]):
        yield str(scene), str(camera), sequence.sort_values("time_s", kind="stable")


class Sequences:
    """Those of a data set's frames, for sharing out tables of boxes in one pass each."""

    def __init__(self, frames: pd.DataFrame) -> None:
        keys = frames[["scene", "time_s"]].assign(camera=frames["camera"].fillna("camera"))
        self._number = np.asarray(keys.groupby(["scene", "camera"]).ngroup())  # by frame
        in_order = np.lexsort((keys["time_s"], self._number))
        starts = np.flatnonzero(np.diff(self._number[in_order], prepend=-1))
        firsts = keys.iloc[in_order[starts]]
        self.names = list(zip(firsts["scene"], firsts["camera"], strict=True))
        self.frames: list[Ints] = np.split(in_order, starts[1:])  # each one's `sample_index`
        self._step = np.argsort(in_order) - starts[self._number]

    def __len__(self) -> int:
        return len(self.names)

    def steps_of(self, boxes: pd.DataFrame) -> Ints:
        """The turn of each box's frame in its sequence."""
        return self._step[ints(boxes, "sample_index")]

    def rows_of(self, boxes: pd.DataFrame) -> list[Ints]:
        """The row numbers of each sequence's boxes, rising."""
        numbers = self._number[ints(boxes, "sample_index")]
        ends = np.cumsum(np.bincount(numbers, minlength=len(self)))
        return np.split(np.argsort(numbers, kind="stable"), ends[:-1])
