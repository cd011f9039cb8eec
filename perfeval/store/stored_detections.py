"""A stored run's predictions, as rows in its taxonomy's classes."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from threading import Lock

import msgspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from perfeval.core.errors import refuse_newer_format
from perfeval.core.geometry import Ints
from perfeval.core.mapping import Mapped, places_in_frame
from perfeval.core.predictions import PACKED_FORMAT, Origin
from perfeval.core.spooling import ROWS_PER_STEP, stacked, tallied
from perfeval.core.tables import DETECTIONS, conform, positions
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.table.predictions import METADATA_KEY
from perfeval.io.textfiles import decode_json, parquet_errors
from perfeval.store.long_tables import stored_parts

ROWS_PER_PART = ROWS_PER_STEP  # as written: Arrow gives no longer parts, but would hold more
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


def origin_without_frames(path: Path) -> Origin | None:
    """As `stored_origin`, less the frames' names and windows, which are most of it."""
    with parquet_errors(path):
        stored = (pq.read_metadata(path).metadata or {}).get(METADATA_KEY)
    if stored is None:
        return None
    entries = decode_json(stored, dict[str, msgspec.Raw], path)
    version = decode_json(bytes(entries.get("format_version", b"0")), int, path)
    refuse_newer_format(path, version, PACKED_FORMAT)
    brief = {name: value for name, value in entries.items() if name not in ("frames", "windows")}
    return decode_json(msgspec.json.encode(brief), Origin, path)


def _read(path: Path, frames: pd.DataFrame, taxonomy: Taxonomy) -> Mapped:
    """As `map_detections`, but each name is looked up once, and not for each of its rows."""
    unmapped: Counter[str] = Counter()
    seen = np.zeros(len(frames) + 1, np.int64)  # by frame. The last is for -1, an unknown one

    def mapped(part: pd.DataFrame) -> pd.DataFrame:
        frame = _numbers(part["frame_name"], lambda names: positions(names, frames["frame_name"]))
        cls_id = _numbers(part["cls_name"], taxonomy.class_ids)
        unmapped.update(tallied(part["cls_name"][cls_id < 0].astype("str")))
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
