"""Labels and detections in the taxonomy's classes, in an order that the source cannot change."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.grouping import rows_of_groups
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.spooling import gathered, parts_of, stacked, steps
from perfeval.core.tables import BOX_2D, BOX_3D, OBJECTS, floats, ints, positions
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.threads import in_threads

ANY_CLASS = -1  # the cls_id of an ignored region
NAMES_PER_STEP = 500_000  # each step passes over the names of all frames
TIE_BREAKERS = ["sample_index", *BOX_2D, "cls_id", *BOX_3D, "edge_yaw", "edge_length"]


@dataclass(frozen=True)
class Mapped:
    """`rows` has `sample_index` and `cls_id` in place of the two names."""

    rows: pd.DataFrame
    unmapped: dict[str, int]


def map_labels(dataset: Dataset, taxonomy: Taxonomy, config: LabelSettings) -> Mapped:
    """Sorted by frame and box. `source_row` is the row among the data set's objects."""
    objects = _numbered(dataset.objects[list(OBJECTS)], dataset.frames, taxonomy, "gt_index")
    is_classless = (objects["ignored_region"] & ~dataset.crowds).to_numpy()
    unmapped = (ints(objects, "cls_id") < 0) & ~is_classless
    region = is_classless | (unmapped & config.ignore.unmapped)

    def mapped(source_rows: Ints) -> pd.DataFrame:
        source_rows = source_rows[_label_order(objects, source_rows, region[source_rows])]
        rows, is_region = gathered(objects, source_rows), region[source_rows]
        ignored = rows["ignored_region"] | is_region | _is_beyond(rows, config)
        rows = rows.assign(ignored=ignored, cls_id=rows["cls_id"].mask(is_region, ANY_CLASS))
        rows.insert(0, "source_row", source_rows)
        return rows.drop(columns=["ignored_region", "num_points"])

    by_frames = rows_of_groups(ints(objects, "sample_index"), region | ~unmapped)
    return Mapped(stacked(map(mapped, by_frames)), _counts(dataset.objects["cls_name"], unmapped))


def _is_beyond(labels: pd.DataFrame, config: LabelSettings) -> "pd.Series[bool]":
    beyond = labels["num_points"].eq(0) & config.ignore.no_points
    if config.ignore.max_difficulty is not None:
        beyond |= labels["difficulty"] > config.ignore.max_difficulty
    if config.ignore.max_range_m is not None:
        beyond |= labels["z"] > config.ignore.max_range_m
    return beyond


def _label_order(objects: pd.DataFrame, rows: Ints, is_region: Mask) -> Ints:
    """Rounded, so that another release's or machine's last digits give the same order."""

    def tie_breakers() -> Iterator[Floats | Ints]:
        yield from (floats(objects, name)[rows].round(6) for name in BOX_2D)
        yield np.where(is_region, ANY_CLASS, ints(objects, "cls_id")[rows])
        yield from (floats(objects, name)[rows].round(6) for name in (*BOX_3D, "difficulty"))
        yield pd.factorize(objects["track_id"].take(rows), sort=True, use_na_sentinel=False)[0]
        yield rows

    return rank_order(-ints(objects, "sample_index")[rows].astype(float), tie_breakers())


def map_detections(detections: pd.DataFrame, frames: pd.DataFrame, taxonomy: Taxonomy) -> Mapped:
    """Row for row. An unknown frame or class is -1."""
    rows = _numbered(detections, frames, taxonomy, "pred_index")
    return Mapped(rows, _counts(detections["cls_name"], ints(rows, "cls_id") < 0))


def in_rank_order(detections: pd.DataFrame, chosen: Mask | bool = True) -> pd.DataFrame:
    """The chosen of known frame and class, by falling confidence. `detection_id` is their row."""
    known = (ints(detections, "sample_index") >= 0) & (ints(detections, "cls_id") >= 0)
    rows = np.flatnonzero(known & chosen)
    tie_breakers = (detections[name].to_numpy()[rows] for name in TIE_BREAKERS)
    rows = rows[rank_order(floats(detections, "confidence")[rows], tie_breakers)]
    return gathered(detections, rows).assign(detection_id=rows)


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
    names, seen = ["frame_name", "cls_name"], np.zeros(len(frames) + 1, np.int64)

    def looked_up(part: pd.DataFrame) -> dict[str, Ints]:
        return {
            "sample_index": positions(part["frame_name"], frames["frame_name"]),
            "cls_id": taxonomy.class_ids(part["cls_name"]),
        }

    def numbered(columns: dict[str, Ints]) -> pd.DataFrame:
        places = _next_places(columns["sample_index"], seen)
        return pd.DataFrame(columns | {index_name: places}, copy=False)

    numbers = stacked(map(numbered, in_threads(looked_up, parts_of(table[names], NAMES_PER_STEP))))
    return table.drop(columns=names).assign(**numbers.set_axis(table.index))


def places_in_frame(sample_index: Ints, frame_count: int) -> Ints:
    places: Ints = _next_places(sample_index, np.zeros(frame_count + 1, np.int64))
    return places


@njit(cache=True, nogil=True)
def _next_places(sample_index: Ints, seen: Ints) -> Ints:
    """`seen` counts each frame's rows so far. Its last is for -1, an unknown frame."""
    places = np.empty_like(sample_index)
    for row, frame in enumerate(sample_index):
        places[row] = seen[frame]
        seen[frame] += 1
    return places


def _counts(names: "pd.Series[str]", chosen: Mask) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for step in steps(len(names)):
        if chosen[step].any():
            of_step = names.iloc[step][chosen[step]].value_counts()
            counts.update({str(name): int(count) for name, count in of_step.items()})
    return dict(sorted(counts.items()))
