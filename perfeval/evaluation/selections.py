"""Sets of objects: classes, the buckets of the breakdowns, and the slices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np
import pandas as pd

from perfeval.core.dataset import condition_masks
from perfeval.core.geometry import Mask
from perfeval.core.settings.labels import BinSettings
from perfeval.core.tables import TAG_SEPARATOR, floats, ints
from perfeval.core.taxonomy import CLASS_GROUPS, Taxonomy
from perfeval.evaluation.attributes import FACE_VISIBILITIES

BREAKDOWNS = ("cut_status", "face_visibility", "distance_bin", "bbox_diag_bin", "class_group")
SLICE_KINDS = ("condition", "camera", "location", "tag", "range")
NEED_3D = {"x", "z", "cut_status", "face_visibility"}


@dataclass(frozen=True)
class Selection:
    """A test that labels and detections take alike. All of its parts must hold."""

    frames: Mask | None = None
    classes: Mask | None = None
    within: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # [low, high)
    equal: Mapping[str, str] = field(default_factory=dict)
    lacking: str | None = None

    @property
    def needs_3d(self) -> bool:
        return bool(NEED_3D & {*self.within, *self.equal, self.lacking})

    def of(self, rows: pd.DataFrame) -> Mask:
        chosen = self._by_frame_and_class(rows)
        for column, (low, high) in self.within.items():
            chosen &= (floats(rows, column) >= low) & (floats(rows, column) < high)
        for column, value in self.equal.items():
            chosen &= (rows[column] == value).to_numpy()
        return chosen & rows[self.lacking].isna().to_numpy() if self.lacking else chosen

    def can_place(self, rows: pd.DataFrame) -> bool:
        """False if a row that might belong lacks an attribute that would tell."""
        unknown = [rows[column].isna().to_numpy() for column in (*self.within, *self.equal)]
        return not any(
            mask.any() and self._by_frame_and_class(rows)[mask].any() for mask in unknown
        )

    def _by_frame_and_class(self, rows: pd.DataFrame) -> Mask:
        chosen = np.ones(len(rows), bool)
        if self.frames is not None:
            chosen &= self.frames[ints(rows, "sample_index")]
        if self.classes is not None:
            chosen &= self.classes[ints(rows, "cls_id")]
        return chosen


def class_mask(taxonomy: Taxonomy, names: Sequence[str]) -> Mask:
    return np.array([name in names for name in taxonomy.classes])


def group_mask(taxonomy: Taxonomy, group: str) -> Mask:
    return np.array([traits.group == group for traits in taxonomy.classes.values()])


def breakdowns(
    labels: pd.DataFrame, taxonomy: Taxonomy, bins: BinSettings
) -> Iterator[tuple[str, str, Selection]]:
    """Labels that lack an attribute go into the bucket `unknown`, so that buckets add up."""
    with_faces = group_mask(taxonomy, "face_3d")
    for status in ("cut", "non_cut"):
        yield "cut_status", status, Selection(classes=with_faces, equal={"cut_status": status})
    yield "cut_status", "n/a", Selection(classes=~with_faces)
    for seen in FACE_VISIBILITIES:
        selection = Selection(classes=with_faces, equal={"face_visibility": seen})
        yield "face_visibility", seen, selection
    for name, limits in named_bins(bins.distance_m, "m").items():
        yield "distance_bin", name, Selection(within={"z": limits})
    for name, limits in named_bins(bins.bbox_diag_px, "px").items():
        yield "bbox_diag_bin", name, Selection(within={"bbox_diag_px": limits})
    for group in CLASS_GROUPS:
        yield "class_group", group, Selection(classes=group_mask(taxonomy, group))
    for breakdown, selection in (
        ("cut_status", Selection(classes=with_faces, lacking="cut_status")),
        ("face_visibility", Selection(classes=with_faces, lacking="face_visibility")),
        ("distance_bin", Selection(lacking="z")),
    ):
        if selection.of(labels).any():
            yield breakdown, "unknown", selection


def named_bins(edges: list[float], unit: str) -> dict[str, tuple[float, float]]:
    inner = {f"{low:g}-{high:g}{unit}": (low, high) for low, high in pairwise(edges)}
    first, last = edges[0], edges[-1]
    return {f"<{first:g}{unit}": (-np.inf, first), **inner, f">={last:g}{unit}": (last, np.inf)}


def range_slices(bins: BinSettings) -> dict[str, tuple[float, float]]:
    """The first also takes a vehicle alongside, whose centre is behind the camera."""
    return {name.replace("<", "0-"): z for name, z in named_bins(bins.slice_range_m, "m").items()}


def frame_slices(frames: pd.DataFrame) -> list[tuple[str, dict[str, Mask]]]:
    """Kinds of slice, each with a group of slices that are compared with one another."""
    masks = {name: mask.to_numpy() for name, mask in condition_masks(frames).items()}
    light, weather = ("day", "night"), ("clear", "rain")
    tags = frames["tags"].dropna().str.split(TAG_SEPARATOR).explode()
    return [
        ("condition", {name: masks[name] for name in light}),
        ("condition", {name: masks[name] for name in weather}),
        ("condition", {f"{a}_{b}": masks[a] & masks[b] for a, b in product(light, weather)}),
        *(
            (kind, {str(name): frames.index.isin(own.index) for name, own in names.groupby(names)})
            for kind, names in (
                ("camera", frames["camera"]),
                ("location", frames["location"]),
                ("tag", tags),
            )
        ),
    ]


def slice_groups(frames: pd.DataFrame, bins: BinSettings) -> list[tuple[str, dict[str, Selection]]]:
    by_frame = [
        (kind, {name: Selection(frames=mask) for name, mask in masks.items()})
        for kind, masks in frame_slices(frames)
    ]
    by_range = {name: Selection(within={"z": z_m}) for name, z_m in range_slices(bins).items()}
    return [*by_frame, ("range", by_range)]
