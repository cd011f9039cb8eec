"""The labels under audit, and what is usual among labels that are alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.windows import area_px, clip_to
from perfeval.core.mapping import ANY_CLASS, map_labels
from perfeval.core.settings.labels import IgnoreSettings, LabelSettings
from perfeval.core.tables import CENTER, IMAGE_SIZE, cameras_of, floats, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.overlaps import boxes_2d, overlapping_pairs
from perfeval.evaluation.pairs import Pairs

ANY_OVERLAP = 1e-9
BORDER_PX = 2.0
FEW_POINTS = 5
WIDER_GROUP_WEIGHT = 5  # in labels: how much a group's mean leans on that of the next wider one


@dataclass(frozen=True)
class Labels:
    frames: pd.DataFrame
    taxonomy: Taxonomy
    rows: pd.DataFrame  # by frame and box
    regions: pd.DataFrame  # ignored ones, and the labels of names that have no class

    @classmethod
    def of(cls, dataset: Dataset, taxonomy: Taxonomy) -> "Labels":
        """A label that a run's `ignore` keys leave unscored can still be wrong."""
        settings = LabelSettings(ignore=IgnoreSettings(unmapped=True))
        rows = map_labels(dataset, taxonomy, settings).rows
        rows["num_points"] = floats(dataset.objects, "num_points")[ints(rows, "source_row")]
        is_region = rows["cls_id"] == ANY_CLASS
        labels, regions = (rows[mask].reset_index(drop=True) for mask in (~is_region, is_region))
        return cls(dataset.frames, taxonomy, labels, regions)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def boxes(self) -> Floats:
        return boxes_2d(self.rows)

    @cached_property
    def cls_ids(self) -> Ints:
        return ints(self.rows, "cls_id")

    def pairs_with(self, rows: pd.DataFrame, min_iou: float) -> Pairs:
        return overlapping_pairs(rows, self.rows, len(self.frames), min_iou)

    def at_border(self, rows: pd.DataFrame) -> Mask:
        boxes = boxes_2d(rows)
        image_px = floats(self.frames, IMAGE_SIZE)[ints(rows, "sample_index")]
        gaps_px = np.hstack([boxes[:, :2], image_px - boxes[:, 2:]])
        return np.asarray((gaps_px <= BORDER_PX).any(axis=1))

    @cached_property
    def hidden_share(self) -> Floats:
        """How much of each is behind nearer labels. Without depth, the lower one is the nearer."""
        pairs, center_m = self.pairs_with(self.rows, ANY_OVERLAP), floats(self.rows, CENTER)
        # Beside a fisheye, z does not say which is the nearer.
        has_lens = cameras_of(self.frames).has_lens[ints(self.rows, "sample_index")]
        depth_m = np.where(has_lens, np.linalg.norm(center_m, axis=1), center_m[:, 2])
        back, front = pairs.detection, pairs.label
        is_behind = np.where(
            np.isfinite(depth_m[back] + depth_m[front]),
            depth_m[front] < depth_m[back],
            self.boxes[front, 3] > self.boxes[back, 3],
        )
        shares = clip_to(self.boxes[back], self.boxes[front])[1] * is_behind
        return np.minimum(np.bincount(back, shares, len(self)), 1.0)

    @cached_property
    def likeness(self) -> list[Ints]:
        """What makes an object easy or hard to see, the weightiest first."""
        hindrances = [
            self.hidden_share > 0.3,
            self.hidden_share > 0.7,
            self.at_border(self.rows),
            floats(self.rows, "num_points") < FEW_POINTS,
        ]
        difficulty = pd.factorize(self.rows["difficulty"], sort=True)[0] + 1
        return [*box_likeness(self.rows), np.sum(hindrances, axis=0), difficulty]

    def usual(self, values: Floats, prior: float, of: pd.DataFrame | None = None) -> Floats:
        """The mean of the other labels' known values, among those like each label or box `of`."""
        traits = self.likeness
        if of is not None:
            traits = [np.append(*both) for both in zip(traits, box_likeness(of), strict=False)]
            values = np.append(values, np.full(len(of), np.nan))
        is_known = np.isfinite(values)
        means, group = np.full(len(values), prior), np.zeros(len(values), np.int64)
        for trait in traits:
            group = pd.factorize(group * (trait.max(initial=0) + 1) + trait)[0]
            sums, counts = (
                np.bincount(group, weights)[group] - weights  # a label is not its own yardstick
                for weights in (np.where(is_known, values, 0), is_known)
            )
            means = (sums + WIDER_GROUP_WEIGHT * means) / (counts + WIDER_GROUP_WEIGHT)
        return means if of is None else means[len(self) :]


def box_likeness(rows: pd.DataFrame) -> list[Ints]:
    """The class, and the height in steps of half an octave."""
    height_px = np.maximum(floats(rows, "y2") - floats(rows, "y1"), 1)
    return [ints(rows, "cls_id"), (2 * np.log2(height_px)).astype(np.int64)]


def row_iou(first: Floats, second: Floats) -> Floats:
    """Of (N, 4) boxes, row by row. NaN where one is."""
    shared_px = area_px(clip_to(first, second)[0])
    return shared_px / np.maximum(area_px(first) + area_px(second) - shared_px, ANY_OVERLAP)


def best_of_each(owners: Ints, merit: Floats, owner_count: int) -> Ints:
    """For each owner, the place of its greatest merit above 0, or -1."""
    order = np.flatnonzero(merit > 0)
    order = order[np.argsort(-merit[order], kind="stable")]
    having, first = np.unique(owners[order], return_index=True)
    places = np.full(owner_count, -1)
    places[having] = order[first]
    return places
