"""Labels and detections in the taxonomy's classes, in an order that the source cannot change."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.tables import BOX_2D, BOX_3D, OBJECTS, floats, ints, positions, take_rows
from perfeval.core.taxonomy import Taxonomy

ANY_CLASS = -1  # the cls_id of an ignored region
TIE_BREAKERS = ["sample_index", *BOX_2D, "cls_id", *BOX_3D, "edge_yaw", "edge_length"]


@dataclass(frozen=True)
class Mapped:
    """`rows` has `sample_index` and `cls_id` in place of the two names."""

    rows: pd.DataFrame
    unmapped: dict[str, int]


def map_labels(dataset: Dataset, taxonomy: Taxonomy, config: LabelSettings) -> Mapped:
    """Sorted by frame and box. `source_row` is the row among the data set's objects."""
    rows = _numbered(dataset.objects[list(OBJECTS)], dataset.frames, taxonomy, "gt_index")
    is_classless = rows["ignored_region"] & ~dataset.crowds
    unmapped = (rows["cls_id"] < 0) & ~is_classless
    region = is_classless | (unmapped & config.ignore.unmapped)
    ignored = region | rows["ignored_region"] | (rows["num_points"].eq(0) & config.ignore.no_points)
    if config.ignore.max_difficulty is not None:
        ignored |= rows["difficulty"] > config.ignore.max_difficulty
    if config.ignore.max_range_m is not None:
        ignored |= rows["z"] > config.ignore.max_range_m
    rows = rows.assign(ignored=ignored, cls_id=rows["cls_id"].mask(region, ANY_CLASS))
    rows = rows[region | ~unmapped].drop(columns=["ignored_region", "num_points"])
    order = ["sample_index", *BOX_2D, "cls_id", *BOX_3D, "difficulty", "track_id"]
    counts = _counts(dataset.objects["cls_name"][unmapped])
    # Rounded, so that another release's or machine's last digits give the same order.
    in_order = rows[order].round(6).sort_values(order).index
    return Mapped(rows.loc[in_order].reset_index(names="source_row"), counts)


def map_detections(detections: pd.DataFrame, frames: pd.DataFrame, taxonomy: Taxonomy) -> Mapped:
    """Row for row. An unknown frame or class is -1."""
    rows = _numbered(detections, frames, taxonomy, "pred_index")
    return Mapped(rows, _counts(detections["cls_name"][rows["cls_id"] < 0]))


def in_rank_order(detections: pd.DataFrame, chosen: Mask | bool = True) -> pd.DataFrame:
    """The chosen of known frame and class, by falling confidence. `detection_id` is their row."""
    known = (ints(detections, "sample_index") >= 0) & (ints(detections, "cls_id") >= 0)
    rows = np.flatnonzero(known & chosen)
    tie_breakers = (detections[name].to_numpy()[rows] for name in TIE_BREAKERS)
    rows = rows[rank_order(floats(detections, "confidence")[rows], tie_breakers)]
    return take_rows(detections, rows).assign(detection_id=rows)


def rank_order(confidence: Floats, tie_breakers: Iterable[Floats | Ints]) -> Ints:
    """A lexical sort that reads each further key only for the rows that are still tied."""
    order = np.argsort(-confidence)
    ranked = confidence[order]
    places = np.arange(len(order))
    repeats = np.append(False, ranked[1:] == ranked[:-1])[: len(order)]
    for key in tie_breakers:
        if not repeats.any():
            break
        tied = repeats | np.roll(repeats, -1)
        places, repeats = places[tied], repeats[tied]
        values = np.nan_to_num(key[order[places]], nan=np.inf)
        within = np.lexsort((values, np.cumsum(~repeats)))
        order[places] = order[places[within]]
        repeats &= values[within] == np.roll(values[within], 1)
    return order


def _numbered(
    table: pd.DataFrame, frames: pd.DataFrame, taxonomy: Taxonomy, index_name: str
) -> pd.DataFrame:
    sample_index = positions(table["frame_name"], frames["frame_name"])
    return table.drop(columns=["frame_name", "cls_name"]).assign(
        sample_index=sample_index,
        cls_id=taxonomy.class_ids(table["cls_name"]),
        **{index_name: places_in_frame(sample_index, len(frames))},
    )


@njit(cache=True, nogil=True)
def places_in_frame(sample_index: Ints, frame_count: int) -> Ints:
    seen = np.zeros(frame_count + 1, np.int64)  # the last is for -1, an unknown frame
    places = np.empty_like(sample_index)
    for row, frame in enumerate(sample_index):
        places[row] = seen[frame]
        seen[frame] += 1
    return places


def _counts(names: "pd.Series[str]") -> dict[str, int]:
    return {str(name): int(count) for name, count in names.value_counts().sort_index().items()}
