"""Geometry: how far a box is from what is usual for a class, as these labels show it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import siegelslopes

from perfeval.comparison.audit.labels import Labels, row_iou
from perfeval.comparison.audit.signs import GEOMETRY, Sign
from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.cameras import clipped_boxes
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.core.tables import CENTER, SIZE, boxes_3d, cameras_of, floats, ints
from perfeval.evaluation.overlaps import boxes_2d

MIN_LABELS = 20  # fewer do not show what is usual
FITTED_LABELS = 500
MAD_TO_SIGMA = 1.4826
MIN_SPREAD = 0.05  # of a ratio's logarithm, or of an IoU
USUAL_SIGMAS = 2.0
MAX_POINTS = 4.0


def oddness(sigmas: Floats, most: float = MAX_POINTS) -> Floats:
    """Points, by the density of Student's t with 4 degrees of freedom. 0 if usual or unknown."""
    points = 2.5 * np.log((4 + sigmas**2) / (4 + USUAL_SIGMAS**2))
    return np.nan_to_num(points).clip(0, most)


def sigmas_among(known: Floats, groups: Ints, asked: Floats, asked_groups: Ints) -> Floats:
    """How many standard deviations each is from its group's median. Outliers move neither."""
    sigmas = np.full(len(asked), np.nan)
    for group in np.unique(asked_groups):
        values = known[(groups == group) & np.isfinite(known)]
        if len(values) >= MIN_LABELS:
            median, rows = np.median(values), asked_groups == group
            spread = max(MAD_TO_SIGMA * np.median(np.abs(values - median)), MIN_SPREAD)
            sigmas[rows] = (asked[rows] - median) / spread
    return sigmas


@dataclass(frozen=True)
class Shapes:
    labels: Labels

    def odd_stance(self, rows: pd.DataFrame) -> Sign:
        """On level ground a box's lower edge sinks in step with its height."""
        labels, sigmas = self.labels, np.full(len(rows), np.nan)
        cameras = pd.factorize(labels.frames["camera"].fillna(""))[0]
        known_groups, groups = (
            cameras[ints(table, "sample_index")] * len(labels.taxonomy.names)
            + ints(table, "cls_id")
            for table in (labels.rows, rows)
        )
        is_whole, boxes = ~labels.at_border(labels.rows), boxes_2d(rows)
        for group in np.unique(groups):
            known = labels.boxes[is_whole & (known_groups == group)]
            sigmas[groups == group] = _stance_sigmas(known, boxes[groups == group])
        sigmas[labels.at_border(rows)] = np.nan

        def text(row: int) -> str:
            size = "small" if sigmas[row] > 0 else "large"
            return f"It is too {size} for its class at that height in the image."

        return Sign(GEOMETRY, oddness(sigmas), text)

    def odd_outline(self, rows: pd.DataFrame) -> Sign:
        known, asked = (self._log_aspect(table) for table in (self.labels.rows, rows))
        sigmas = sigmas_among(known, self.labels.cls_ids, asked, ints(rows, "cls_id"))

        def text(row: int) -> str:
            return f"It is too {'wide' if sigmas[row] > 0 else 'narrow'} for its class."

        return Sign(GEOMETRY, oddness(sigmas), text)

    def size_sigmas(self, rows: pd.DataFrame) -> Floats:
        """Of the 3D box's most unusual side."""
        sigmas = [
            sigmas_among(
                np.log(floats(self.labels.rows, side)),
                self.labels.cls_ids,
                np.log(floats(rows, side)),
                ints(rows, "cls_id"),
            )
            for side in SIZE
        ]
        return np.asarray(np.abs(sigmas).max(axis=0))

    def split_boxes(self) -> Sign:
        """Of each label: its 2D box is not where its 3D box shows."""
        labels, solids = self.labels, boxes_3d(self.labels.rows)
        cameras = cameras_of(labels.frames)[ints(labels.rows, "sample_index")]
        known = solids.known & cameras.calibrated
        solids, near_m = solids[known], ProjectionSettings().near_plane_m
        shown = np.full((len(labels), 4), np.nan)
        shown[known] = clipped_boxes(
            solids.center_m, solids.size_m, cameras[known].axes_of(solids), cameras[known], near_m
        )
        iou = np.where(known, np.nan_to_num(row_iou(labels.boxes, shown)), np.nan)
        iou[labels.at_border(labels.rows)] = np.nan  # data sets cut such boxes in different ways
        sigmas = sigmas_among(iou, labels.cls_ids, iou, labels.cls_ids)
        return Sign(
            GEOMETRY,
            oddness(np.minimum(sigmas, 0), 2 * MAX_POINTS),
            lambda row: f"Its 2D box overlaps the image of its 3D box by only {iou[row]:.2f}.",
        )

    def doubles(self, same_iou: float) -> Ints:
        """By label: another of its class that takes up the same space, or -1."""
        labels = self.labels
        pairs = labels.pairs_with(labels.rows, same_iou)
        center_m, size_m = floats(labels.rows, CENTER), floats(labels.rows, SIZE)
        apart_m = np.linalg.norm(center_m[pairs.detection] - center_m[pairs.label], axis=1)
        reach_m = np.minimum(size_m[pairs.detection], size_m[pairs.label])[:, :2].min(axis=1) / 2
        # In the image alone, one object may well stand behind another.
        coincide = np.where(np.isfinite(apart_m), apart_m < reach_m, pairs.closeness >= 0.8)
        pair = pairs.closest(coincide & pairs.same_class & (pairs.detection != pairs.label))
        return np.append(pairs.label, -1)[pair]

    def _log_aspect(self, rows: pd.DataFrame) -> Floats:
        boxes = boxes_2d(rows)
        width_px, height_px = np.maximum(boxes[:, 2:] - boxes[:, :2], 1).T
        return np.where(self.labels.at_border(rows), np.nan, np.log(width_px / height_px))


def _stance_sigmas(known: Floats, asked: Floats) -> Floats:
    """Positive where a box ends lower in the image than is usual for its height."""
    known_px, asked_px = known[:, 3] - known[:, 1], asked[:, 3] - asked[:, 1]
    some = slice(None, None, len(known) // FITTED_LABELS + 1)
    if len(known) < MIN_LABELS or not np.ptp(known_px[some]):
        return np.full(len(asked), np.nan)
    slope, horizon_px = siegelslopes(known[some, 3], known_px[some])
    # Slopes of the road move all boxes, and an object's own size moves the near ones most.
    typical_px = np.median(known_px)
    known_off, asked_off = (
        (boxes[:, 3] - horizon_px - slope * height_px) / (typical_px + height_px)
        for boxes, height_px in ((known, known_px), (asked, asked_px))
    )
    return sigmas_among(
        known_off, np.zeros(len(known), np.int64), asked_off, np.zeros(len(asked), np.int64)
    )
