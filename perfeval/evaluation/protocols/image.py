"""The ROIs and `fused`: boxes cut to a window of each camera, and matched by their 2D overlap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.rois import detections_through, labels_through, roi_windows, serving
from perfeval.core.tables import image_windows, ints
from perfeval.evaluation.fusion import FUSED, fuse, fused_conf, held_back
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.overlaps import covered_shares, overlapping_pairs
from perfeval.evaluation.pairs import Pairs
from perfeval.evaluation.protocol import Candidates, Criterion, Protocol
from perfeval.evaluation.records import IMAGE_RECORDS, image_errors
from perfeval.evaluation.scenes import Scenes
from perfeval.evaluation.spaces import Space

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


def views(inputs: Inputs) -> Iterator[Protocol]:
    settings = inputs.config
    for name in settings.roi:
        yield RoiProtocol(name, settings.operating_conf(name), settings, inputs.taxonomy)
    if settings.fused:
        yield FusedProtocol(FUSED, fused_conf(settings), settings, inputs.taxonomy)


@dataclass(frozen=True)
class RoiProtocol(Protocol):
    space = Space.IMAGE
    is_roi = True
    suffix = "_2d"
    ap_name = "ap50"
    distance = "z"
    reported = "iou"
    unrelated = 0.0
    criteria = len(IOU_THRESHOLDS)
    record_schema = IMAGE_RECORDS

    def windows(self, frames: pd.DataFrame) -> Floats:
        return roi_windows(frames, self.settings.roi[self.name])

    def assign(self, pairs: Pairs, allowed: Mask) -> Ints:
        return pairs.by_closeness(allowed)

    def candidates(self, scenes: Scenes) -> Candidates:
        settings, windows = self.settings, self.windows(scenes.frames)
        ignore = settings.ignore
        labels, ignored = labels_through(windows, scenes.labels, ignore.min_inside_share)
        detections = detections_through(
            windows, scenes.detections, self.name, ignore.min_inside_share
        )
        lowest_iou = min(settings.iou, settings.background_iou, IOU_THRESHOLDS[0])
        pairs = overlapping_pairs(detections, labels, len(windows), lowest_iou)
        iou, background_iou = pairs.closeness, settings.background_iou
        covered, covered_by_any = covered_shares(detections, ignored, len(windows))
        is_3d = scenes.detections["yaw"].notna() & serving(scenes.detections, self.name)
        return Candidates(
            labels,
            ignored,
            detections,
            pairs,
            # TIDE's own bounds.
            near=np.where(pairs.same_class, iou >= background_iou, iou > background_iou),
            reported=iou,
            counting=Criterion(iou >= settings.iou, covered >= ignore.min_covered_share),
            excused_as_any_class=covered_by_any >= ignore.min_covered_share,
            # COCO's rule for crowds.
            ranking=[Criterion(iou >= limit, covered >= limit) for limit in IOU_THRESHOLDS],
            tally={
                "labels_with_3d": int(scenes.labels["yaw"].count()),
                "detections_with_3d": int(is_3d.sum()),
            },
        )

    def errors(
        self, labels: pd.DataFrame, detections: pd.DataFrame, frames: pd.DataFrame, reported: Floats
    ) -> dict[str, Any]:
        return {"match_iou": reported, **image_errors(labels, detections, self.settings)}


@dataclass(frozen=True)
class FusedProtocol(RoiProtocol):
    def windows(self, frames: pd.DataFrame) -> Floats:
        return image_windows(frames)

    def candidates(self, scenes: Scenes) -> Candidates:
        windows = {name: roi_windows(scenes.frames, roi) for name, roi in self.settings.roi.items()}
        # Before merging, so that a box that its ROI rejects cannot displace another ROI's.
        goes_by_conf = np.array([name not in self.class_conf for name in self.taxonomy.classes])
        rejected = held_back(scenes.detections, windows, self.settings)
        offered = scenes.detections[~(rejected & goes_by_conf[ints(scenes.detections, "cls_id")])]
        fused = fuse(offered, scenes.frames, windows, self.settings.fusion)
        return super().candidates(replace(scenes, detections=fused))
