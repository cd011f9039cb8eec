"""Sets of objects: classes, the buckets of the breakdowns, and the slices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from perfeval.core.dataset import condition_masks
from perfeval.core.geometry import Ints, Mask
from perfeval.core.settings.labels import BinSettings
from perfeval.core.spooling import steps
from perfeval.core.tables import TAG_SEPARATOR
from perfeval.core.taxonomy import CLASS_GROUPS, Taxonomy
from perfeval.evaluation.attributes import FACE_VISIBILITIES
from perfeval.evaluation.columns import Columns
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.subsets import Selection

BREAKDOWNS = ("cut_status", "face_visibility", "distance_bin", "bbox_diag_bin", "class_group")
NEED_3D = {"x", "z", "distance_m", "cut_status", "face_visibility"}

SliceGroup = tuple[str, Mapping[str, Selection]]  # a kind, and slices to compare with one another
Source = TypeVar("Source")
Made = TypeVar("Made")


class _MadeOnUse(Mapping[str, Made]):
    """Thousands of tags must not each hold a mask of all frames."""

    def __init__(self, sources: Mapping[str, Source], make: Callable[[Source], Made]) -> None:
        self._sources, self._make = sources, make

    def __getitem__(self, name: str) -> Made:
        return self._make(self._sources[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


@dataclass(frozen=True)
class Filter(Selection):
    """All of its parts must hold."""

    frames: Mask | None = None
    classes: Mask | None = None
    within: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # [low, high)
    equal: Mapping[str, str] = field(default_factory=dict)
    lacking: str | None = None

    def of_labels(self, outcomes: Outcomes) -> Mask:
        return self._of(outcomes.label_arrays)

    def of_unmatched(self, outcomes: Outcomes) -> Mask | None:
        return self._placed(outcomes.unmatched_arrays, outcomes)

    def of_detections(self, outcomes: Outcomes) -> Mask | None:
        ranking = outcomes.ranking
        belongs = np.ones(ranking.count, bool)
        parts: Iterator[tuple[Any, pd.DataFrame]]
        if self._columns <= set(outcomes.detections):
            table = outcomes.detections[["sample_index", "cls_id", *self._columns]]
            parts = ((step, table.iloc[step]) for step in steps(ranking.count))
        else:
            parts = ((part.index, part) for part in outcomes.described(belongs.copy()))
        for rows, part in parts:
            if (placed := self._placed(Columns(part), outcomes)) is None:
                return None
            belongs[rows] = placed
        return belongs

    def has_ap(self, outcomes: Outcomes) -> bool:
        return not self._columns or super().has_ap(outcomes)

    def of_frames(self, outcomes: Outcomes) -> Mask | None:
        return self.frames

    def whole_classes(self, outcomes: Outcomes) -> Mask | None:
        if self._columns or (self.frames is not None and not self.frames.all()):
            return None
        return (
            np.ones(len(outcomes.taxonomy.classes), bool) if self.classes is None else self.classes
        )

    @property
    def _columns(self) -> set[str]:
        return {*self.within, *self.equal, *filter(None, [self.lacking])}

    def _placed(self, rows: Columns, outcomes: Outcomes) -> Mask | None:
        if NEED_3D & self._columns and not outcomes.has_3d:
            return None
        for column in (*self.within, *self.equal):
            unknown = rows.unknown(column)
            if unknown.any() and self._by_frame_and_class(rows)[unknown].any():
                return None
        return self._of(rows)

    def _of(self, rows: Columns) -> Mask:
        chosen = self._by_frame_and_class(rows)
        for column, (low, high) in self.within.items():
            chosen &= (rows[column] >= low) & (rows[column] < high)
        for column, value in self.equal.items():
            chosen &= rows.equal(column, value)
        return chosen & rows.unknown(self.lacking) if self.lacking else chosen

    def _by_frame_and_class(self, rows: Columns) -> Mask:
        chosen = np.ones(len(rows.table), bool)
        if self.frames is not None:
            chosen &= self.frames.take(rows["sample_index"])
        if self.classes is not None:
            chosen &= self.classes.take(rows["cls_id"])
        return chosen


def class_mask(taxonomy: Taxonomy, names: Sequence[str]) -> Mask:
    return np.array([name in names for name in taxonomy.classes])


def group_mask(taxonomy: Taxonomy, group: str) -> Mask:
    return np.array([traits.group == group for traits in taxonomy.classes.values()])


def breakdowns(outcomes: Outcomes, bins: BinSettings) -> Iterator[tuple[str, str, Filter]]:
    """Labels that lack an attribute go into the bucket `unknown`, so that buckets add up."""
    taxonomy = outcomes.taxonomy
    with_faces = group_mask(taxonomy, "face_3d")
    for status in ("cut", "non_cut"):
        yield "cut_status", status, Filter(classes=with_faces, equal={"cut_status": status})
    yield "cut_status", "n/a", Filter(classes=~with_faces)
    for seen in FACE_VISIBILITIES:
        selection = Filter(classes=with_faces, equal={"face_visibility": seen})
        yield "face_visibility", seen, selection
    for name, limits in named_bins(bins.distance_m, "m").items():
        yield "distance_bin", name, Filter(within={"distance_m": limits})
    for name, limits in named_bins(bins.bbox_diag_px, "px").items():
        yield "bbox_diag_bin", name, Filter(within={"bbox_diag_px": limits})
    for group in CLASS_GROUPS:
        yield "class_group", group, Filter(classes=group_mask(taxonomy, group))
    for breakdown, selection in (
        ("cut_status", Filter(classes=with_faces, lacking="cut_status")),
        ("face_visibility", Filter(classes=with_faces, lacking="face_visibility")),
        ("distance_bin", Filter(lacking="distance_m")),
    ):
        if selection.of_labels(outcomes).any():
            yield breakdown, "unknown", selection


def named_bins(edges: list[float], unit: str, digits: int = 6) -> dict[str, tuple[float, float]]:
    text = {edge: f"{edge:.{digits}g}" for edge in edges}
    inner = {f"{text[low]}-{text[high]}{unit}": (low, high) for low, high in pairwise(edges)}
    first, last = edges[0], edges[-1]
    return {
        f"<{text[first]}{unit}": (-np.inf, first),
        **inner,
        f">={text[last]}{unit}": (last, np.inf),
    }


def range_slices(bins: BinSettings) -> dict[str, tuple[float, float]]:
    """The first also takes a vehicle alongside, whose centre is behind the camera."""
    return {name.replace("<", "0-"): z for name, z in named_bins(bins.slice_range_m, "m").items()}


def frame_slices(frames: pd.DataFrame) -> list[tuple[str, Mapping[str, Mask]]]:
    """Kinds of slice, each with a group of slices that are compared with one another."""
    masks = {name: mask.to_numpy() for name, mask in condition_masks(frames).items()}
    light, weather = ("day", "night"), ("clear", "rain")

    def mask_of(rows: Ints) -> Mask:
        mask = np.zeros(len(frames), bool)
        mask[rows] = True
        return mask

    return [
        ("condition", {name: masks[name] for name in light}),
        ("condition", {name: masks[name] for name in weather}),
        ("condition", {f"{a}_{b}": masks[a] & masks[b] for a, b in product(light, weather)}),
        *((kind, _MadeOnUse(rows, mask_of)) for kind, rows in _named_frames(frames).items()),
    ]


def _named_frames(frames: pd.DataFrame) -> dict[str, dict[str, Ints]]:
    """By kind and name, the rows that have it."""
    frames = frames[["camera", "location", "tags"]].reset_index(drop=True)
    tags = frames["tags"].dropna().str.split(TAG_SEPARATOR).explode()
    kinds = {"camera": frames["camera"], "location": frames["location"], "tag": tags}
    return {kind: _rows_by_name(names.dropna()) for kind, names in kinds.items()}


def _rows_by_name(names: "pd.Series[str]") -> dict[str, Ints]:
    codes, distinct = pd.factorize(names, sort=True)
    rows = names.index.to_numpy()[np.argsort(codes, kind="stable")]
    groups = np.split(rows, np.cumsum(np.bincount(codes)))[:-1]
    return dict(zip(map(str, distinct), groups, strict=True))


def slice_groups(frames: pd.DataFrame, bins: BinSettings) -> list[SliceGroup]:
    by_frame = [(kind, _MadeOnUse(masks, Filter)) for kind, masks in frame_slices(frames)]
    by_range = {
        name: Filter(within={"distance_m": limits}) for name, limits in range_slices(bins).items()
    }
    return [*by_frame, ("range", by_range)]
