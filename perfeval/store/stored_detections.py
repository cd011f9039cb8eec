"""A stored run's predictions, as rows in its taxonomy's classes."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.mapping import Mapped, places_in_frame
from perfeval.core.spooling import stacked
from perfeval.core.tables import DETECTIONS, conform, positions
from perfeval.core.taxonomy import Taxonomy
from perfeval.store.long_tables import stored_parts

ROWS_PER_PART = 500_000  # each part hashes the names of all frames anew
NAMES = ["frame_name", "cls_name"]
OTHERS = {name: kind for name, kind in DETECTIONS.items() if name not in NAMES}


class StoredDetections(Mapped):
    """Read when they are first asked for: a ranking seldom does."""

    def __init__(self, path: Path, frames: pd.DataFrame, taxonomy: Taxonomy) -> None:
        self._source, self._lock = (path, frames, taxonomy), Lock()
        self._mapped: Mapped | None = None

    @property
    def rows(self) -> pd.DataFrame:
        return self.read().rows

    @property
    def unmapped(self) -> dict[str, int]:
        return self.read().unmapped

    def read(self) -> Mapped:
        with self._lock:
            self._mapped = self._mapped or _read(*self._source)
        return self._mapped


def _read(path: Path, frames: pd.DataFrame, taxonomy: Taxonomy) -> Mapped:
    """As `map_detections`, but each name is looked up once, and not for each of its rows."""
    unmapped: Counter[str] = Counter()
    seen = np.zeros(len(frames) + 1, np.int64)  # by frame. The last is for -1, an unknown one

    def mapped(part: pd.DataFrame) -> pd.DataFrame:
        frame = _numbers(part["frame_name"], lambda names: positions(names, frames["frame_name"]))
        cls_id = _numbers(part["cls_name"], taxonomy.class_ids)
        unmapped.update(part["cls_name"][cls_id < 0].astype("str").value_counts().to_dict())
        pred_index = seen[frame] + places_in_frame(frame, len(frames))
        np.add.at(seen, frame, 1)
        return conform(part, OTHERS).assign(
            sample_index=frame, cls_id=cls_id, pred_index=pred_index
        )

    rows = stacked(map(mapped, stored_parts(path, ROWS_PER_PART, categories=NAMES)))
    return Mapped(rows, dict(sorted(unmapped.items())))


def _numbers(names: pd.Series, look_up: Callable[[pd.Series], Ints]) -> Ints:
    """-1 for a null."""
    categories = names.astype("category").cat
    numbers: Ints = np.append(look_up(pd.Series(categories.categories, dtype="str")), -1)
    return numbers[categories.codes.to_numpy()]
