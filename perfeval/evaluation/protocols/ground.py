"""The view `3d`: each object once over all cameras, matched in metres."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.footprints import Footprints, bev_iou, ground_distance_m, volume_iou
from perfeval.core.geometry.overlap import pair_iou
from perfeval.core.mapping import ANY_CLASS
from perfeval.core.messages import Message
from perfeval.core.rois import detections_through, labels_through, serving, whole_image_roi
from perfeval.core.spooling import gathered
from perfeval.core.tables import BOX_2D, BOX_3D, POSE_POSITION, floats, ints
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.instants import Ground, Instants
from perfeval.evaluation.overlaps import covered_shares
from perfeval.evaluation.pairs import Pairs, closest_first
from perfeval.evaluation.protocol import Absent, Candidates, Criterion, Protocol
from perfeval.evaluation.records import DECIMALS, GROUND_RECORDS, ground_errors
from perfeval.evaluation.scenes import Scenes
from perfeval.evaluation.spaces import Space

NAME = "3d"
OVERLAPS = {"iou_bev": bev_iou, "iou_3d": volume_iou}
FAR = 1e6  # sorts a pair that is only near behind all that are close


def views(inputs: Inputs) -> Iterator[Protocol | Absent]:
    if inputs.config.match != "none":
        yield GroundProtocol.of(NAME, inputs)


@dataclass(frozen=True)
class GroundProtocol(Protocol):
    roi_name: str | None  # whose detections are scored
    are_copies: bool
    lacks_scenes: bool  # though it has several cameras

    space = Space.GROUND
    reported = "distance_m"
    record_schema = GROUND_RECORDS

    @classmethod
    def of(cls, name: str, inputs: Inputs) -> "GroundProtocol | Absent":
        settings, labels, detections = inputs.config, inputs.labels.rows, inputs.detections.rows
        roi_name = whole_image_roi(inputs.dataset.frames, settings)
        is_3d = ~np.isnan(floats(detections, "yaw")) & (ints(detections, "cls_id") >= 0)
        if labels["yaw"][labels["cls_id"] != ANY_CLASS].isna().all():
            return Absent(name, Message("absent.labels", {"view": name}))
        found_nothing = inputs.predictions.origin.empty_in_3d
        if not is_3d.any() and not found_nothing:
            return Absent(name, Message("absent.model", {"view": name}))
        if not (is_3d & serving(detections, roi_name)).any() and not found_nothing:
            return Absent(name, Message("absent.whole_image", {"view": name}))
        conf = settings.operating_conf(roi_name) if roi_name else settings.conf
        frames, are_copies = inputs.dataset.frames, inputs.predictions.are_copies
        several = frames["camera"].nunique() > 1 or not frames["sample_token"].dropna().is_unique
        lacks_scenes = several and not inputs.dataset.has_scenes
        return cls(name, conf, settings, inputs.taxonomy, roi_name, are_copies, lacks_scenes)

    def frame_count(self, frames: pd.DataFrame) -> int:
        return int(Instants.among(frames, self.settings).of_frame.max()) + 1

    def reach_m(self, labels: pd.DataFrame, detections: pd.DataFrame) -> tuple[Floats, Floats]:
        """No pair is close whose centres are further apart than its two reaches together."""
        if self.settings.match in OVERLAPS:
            return _radius_m(labels), _radius_m(detections)
        return self._limit_m(floats(labels, "range_m")), np.zeros(len(detections))

    def closeness(
        self, labels: Footprints, detections: Footprints, range_m: Floats
    ) -> tuple[Floats, Mask]:
        """Of row n with row n: how close they are, and whether that is close enough."""
        if overlap := OVERLAPS.get(self.settings.match):
            iou = overlap(labels, detections).round(DECIMALS)
            return iou, iou >= self.settings.iou
        distance_m = ground_distance_m(labels.center_m, detections.center_m).round(DECIMALS)
        return -distance_m, distance_m <= self._limit_m(range_m)

    def _limit_m(self, range_m: Floats) -> Floats:
        share, least_m = self.settings.match_distance_share, self.settings.match_distance_m
        return np.maximum(least_m, share * range_m).round(DECIMALS)

    def candidates(self, scenes: Scenes) -> Candidates:
        ignore, windows = self.settings.ignore, self.windows(scenes.frames)
        instants = Instants.among(scenes.frames, self.settings)
        seen = pd.concat(labels_through(windows, scenes.labels, ignore.min_inside_share))
        seen = seen.sort_values("label_id", ignore_index=True)
        is_flat = seen["yaw"].isna() | (seen["cls_id"] == ANY_CLASS)
        flat, solid = seen[is_flat], seen[~is_flat]
        objects = solid[instants.label_keepers(solid) == np.arange(len(solid))]
        objects = objects.assign(range_m=instants.ground.range_m(objects))

        given = detections_through(
            windows, scenes.detections, self.roi_name, ignore.min_inside_share
        )
        boxes = _rows(given, given["yaw"].notna().to_numpy())
        keepers = instants.detection_keepers(boxes, self.are_copies)
        kept = keepers == np.arange(len(boxes))
        detections = _rows(boxes, kept)
        # A box is excused by an ignored region of any camera that shows it.
        excused, excused_as_any = (
            np.bincount(keepers[share >= ignore.min_covered_share], minlength=len(boxes))[kept] > 0
            for share in covered_shares(boxes, flat, len(windows))
        )

        centers_m = instants.ground.centers_m(detections)
        detections = detections.assign(range_m=instants.ground.range_m(detections, centers_m))
        pairs, close, near, distance_m = self._pairs(objects, detections, centers_m, instants)
        counts = ~objects["ignored"].to_numpy()
        scored = counts[pairs.label]
        excused_as_any[pairs.detection[close & ~scored]] = True
        excused[pairs.detection[close & ~scored & pairs.same_class]] = True
        labels = _rows(objects, counts)
        rows = pairs.detection[scored], (np.cumsum(counts) - 1)[pairs.label[scored]]
        criterion = Criterion(close[scored], excused)
        return Candidates(
            labels,
            pd.concat([objects[~counts], flat.assign(ignored=True)]),
            detections,
            Pairs.between(detections, labels, rows, pairs.closeness[scored]),
            near=near[scored],
            reported=distance_m[scored],
            counting=criterion,
            excused_as_any_class=excused_as_any,
            ranking=[criterion],
            tally={
                **_frame_tally(scenes.frames, instants),
                "labels_with_3d": len(solid),
                "labels_without_3d": int((~flat["ignored"]).sum()),
                "labels_merged": len(solid) - len(objects),
                "labels_nearly_merged": instants.close_labels(objects),
                "detections_with_3d": len(boxes),
                "detections_without_3d": len(given) - len(boxes),
                "detections_merged": len(boxes) - len(detections),
            },
        )

    def _pairs(
        self, objects: pd.DataFrame, detections: pd.DataFrame, centers_m: Floats, instants: Instants
    ) -> tuple[Pairs, Mask, Mask, Floats]:
        """With which of them are close, which are near, and their distances."""
        settings, ground = self.settings, instants.ground
        label_instants = instants.of_frame[ints(objects, "sample_index")]
        by_instant = np.argsort(label_instants, kind="stable")
        label_reach_m, detection_reach_m = self.reach_m(objects, detections)
        truth = ground.footprints(objects)
        detection, label, distance_m, iou_2d = _neighbours(
            _packed(detections, centers_m, detection_reach_m),
            instants.of_frame[ints(detections, "sample_index")],
            _packed(objects, truth.center_m, label_reach_m)[by_instant],
            np.searchsorted(label_instants[by_instant], np.arange(instants.count + 1)),
            settings.background_distance_m,
            settings.background_iou,
        )
        label = by_instant[label]
        # Of pairs that are only near, that which overlaps most in the image comes first.
        closeness, close = FAR * (iou_2d - 2) - distance_m, np.zeros(len(label), bool)
        reach_m = label_reach_m[label] + detection_reach_m[detection]
        tried = np.flatnonzero(distance_m <= reach_m + 10.0**-DECIMALS)
        range_m = floats(objects, "range_m")[label[tried]]
        predicted = ground.footprints(
            gathered(detections[["sample_index", *BOX_3D]], detection[tried])
        )
        values, close[tried] = self.closeness(truth[label[tried]], predicted, range_m)
        closeness[close] = values[close[tried]]
        near = close | (distance_m <= settings.background_distance_m)
        near |= iou_2d >= settings.background_iou
        order = closest_first(detection, closeness)
        order = order[near[order]]
        pairs = Pairs.between(
            detections, objects, (detection[order], label[order]), closeness[order]
        )
        return pairs, close[order], near[order], distance_m[order]

    def errors(
        self, labels: pd.DataFrame, detections: pd.DataFrame, frames: pd.DataFrame, reported: Floats
    ) -> dict[str, Any]:
        return ground_errors(labels, detections, Ground.under(frames))

    def notes(self, tally: Mapping[str, int]) -> list[Message]:
        settings = self.settings
        rule = settings.match
        if rule == "center" and settings.match_distance_share:
            rule = "center_by_range"
        values = {
            "view": self.name,
            "distance_m": settings.match_distance_m,
            "percent": 100 * settings.match_distance_share,
            "iou": settings.iou,
        }
        notes = []
        if type(self).closeness is GroundProtocol.closeness:  # else `match` is not its rule
            notes.append(Message(f"match.{rule}", values))
        notes.append(Message("ground.bounded"))
        if tally["labels_merged"] or tally["detections_merged"]:
            notes.append(Message("ground.merged", tally))
        if tally["labels_without_3d"] or tally["detections_without_3d"]:
            notes.append(Message("ground.without_3d", tally, warns=True))
        if tally["frames_with_unused_poses"]:
            notes.append(Message("ground.unused_poses", tally, warns=True))
        if tally["frames_far_from_their_car"]:
            notes.append(Message("ground.far_from_the_car", tally, warns=True))
        # Some are neighbours on a seam, but labels of one source give far more true copies.
        if tally["labels_nearly_merged"] > tally["labels_merged"]:
            notes.append(Message("ground.nearly_merged", tally, warns=True))
        if self.lacks_scenes:
            notes.append(Message("ground.no_scenes", warns=True))
        if tally["lone_frames"]:
            notes.append(Message("ground.lone_frames", tally, warns=True))
        return notes


def _frame_tally(frames: pd.DataFrame, instants: Instants) -> dict[str, int]:
    posed = frames[POSE_POSITION].notna().all(axis=1)
    with_car = frames["ego_x"].notna() & instants.ground.in_world
    among_cameras = frames.groupby("scene")["camera"].transform("nunique") > 1
    alone = np.bincount(instants.of_frame)[instants.of_frame] == 1
    return {
        "instants": instants.count,
        "frames_with_unused_poses": int((posed & ~instants.ground.in_world).sum()),
        "frames_far_from_their_car": int((with_car & ~instants.ground.has_car).sum()),
        "lone_frames": int((among_cameras & alone).sum()),
    }


def _rows(table: pd.DataFrame, kept: Mask) -> pd.DataFrame:
    return table.reset_index(drop=True) if kept.all() else gathered(table, np.flatnonzero(kept))


def _radius_m(rows: pd.DataFrame) -> Floats:
    return np.hypot(floats(rows, "length"), floats(rows, "width")) / 2


def _packed(rows: pd.DataFrame, centers_m: Floats, reach_m: Floats) -> Floats:
    """(N, 8): the 2D box, its frame, the centre on the ground, and the reach."""
    columns = (floats(rows, name) for name in (*BOX_2D, "sample_index"))
    return np.stack([*columns, centers_m[:, 0], centers_m[:, 1], reach_m], axis=1)


@njit(cache=True, inline="always")
def _gaps(boxes: Floats, i: int, labels: Floats, j: int) -> tuple[float, float]:
    """The distance on the ground, and the overlap in the image."""
    distance_m = np.sqrt((boxes[i, 5] - labels[j, 5]) ** 2 + (boxes[i, 6] - labels[j, 6]) ** 2)
    return distance_m, pair_iou(boxes, i, labels, j) if boxes[i, 4] == labels[j, 4] else 0.0


@njit(cache=True, nogil=True)
def _neighbours(
    boxes: Floats, instants: Ints, labels: Floats, starts: Ints, near_m: float, near_iou: float
) -> tuple[Ints, Ints, Floats, Floats]:
    """The pairs of one instant that may be close or near. The first pass only counts them."""
    count = 0
    for writes in (False, True):
        detection, label = np.empty(count, np.int64), np.empty(count, np.int64)
        distances_m, ious = np.empty(count), np.empty(count)
        count = 0
        for i in range(len(boxes)):
            for j in range(starts[instants[i]], starts[instants[i] + 1]):
                distance_m, iou = _gaps(boxes, i, labels, j)
                if distance_m <= max(near_m, boxes[i, 7] + labels[j, 7]) + 1e-6 or iou >= near_iou:
                    if writes:
                        detection[count], label[count] = i, j
                        distances_m[count], ious[count] = distance_m, iou
                    count += 1
    return detection, label, distances_m, ious
