"""What one run says of each label, and how far it can be believed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from perfeval.comparison.audit.labels import Labels, best_of_each
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.windows import clip_to
from perfeval.core.mapping import in_rank_order
from perfeval.core.rois import roi_windows
from perfeval.core.settings.audit import SuspectSettings
from perfeval.core.tables import BOX_2D, BOX_3D, floats, image_windows, ints
from perfeval.evaluation.fusion import fuse
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.overlaps import boxes_2d, covered_shares
from perfeval.evaluation.pairs import UNMATCHED, picked

MIN_TRUST = 0.02  # a box that is believed less is as good as none
MIN_SEEN_SHARE = 0.9
MIN_SILENT_FRAMES = 20  # a scene or a camera that has as many, and no box, was not shown to the run


@dataclass(frozen=True)
class Sight:
    """What a run could have found."""

    predicts: Mask  # by class
    saw_frame: Mask
    windows: list[Floats]  # each has a row for every frame

    def saw(self, rows: pd.DataFrame) -> Mask:
        frame, boxes = ints(rows, "sample_index"), boxes_2d(rows)
        shares = [clip_to(boxes, windows[frame])[1] for windows in self.windows]
        return np.asarray(self.saw_frame[frame] & (np.max(shares, axis=0) >= MIN_SEEN_SHARE))

    def covers(self, rows: pd.DataFrame) -> Mask:
        return self.predicts[ints(rows, "cls_id")] & self.saw(rows)


@dataclass(frozen=True)
class Witness:
    name: str
    labels: Labels
    sight: Sight
    boxes: pd.DataFrame  # by frame, with `trust`
    box_of: Ints  # by label: the box of its class that is its object, or UNMATCHED
    rival_of: Ints  # by label: the most trusted box of another class on it, that no label has
    is_stray: Mask  # by box: no label has it, or lies on it

    @classmethod
    def of(cls, name: str, inputs: Inputs, labels: Labels, settings: SuspectSettings) -> "Witness":
        boxes, sight = _boxes_and_sight(inputs)
        boxes["trust"] = _trust(boxes, labels, sight, settings)
        boxes = boxes[boxes["trust"] >= MIN_TRUST]
        boxes = boxes.sort_values("sample_index", kind="stable", ignore_index=True)

        pairs = labels.pairs_with(boxes, settings.near_iou)
        # Neither a faint box that happens to fit nor a sure one of the next object takes a label.
        merit = pairs.closeness * floats(boxes, "trust")[pairs.detection]
        label_of = replace(pairs, closeness=merit).by_closeness(pairs.same_class)
        is_free, is_on = label_of == UNMATCHED, pairs.closeness >= settings.same_iou
        box_of = np.full(len(labels), UNMATCHED)
        box_of[label_of[~is_free]] = np.flatnonzero(~is_free)

        lies_on_its_class = pairs.closest(is_on & pairs.same_class) != UNMATCHED
        may_rival = is_on & (is_free & ~lies_on_its_class)[pairs.detection]
        rival = best_of_each(pairs.label, merit * may_rival, len(labels))
        rival_of = picked(pairs.detection, rival, UNMATCHED)
        is_stray = is_free & (pairs.closest(is_on) == UNMATCHED)
        return cls(name, labels, sight, boxes, box_of, rival_of, is_stray)

    def column(self, name: str, rows: Ints, otherwise: float = np.nan) -> Floats:
        return picked(floats(self.boxes, name), rows, otherwise)

    def columns(self, names: list[str], rows: Ints) -> Floats:
        return np.column_stack([self.column(name, rows) for name in names])

    @cached_property
    def trust(self) -> Floats:
        """By label: in its box, or 0."""
        return self.column("trust", self.box_of, 0)

    @cached_property
    def rival_trust(self) -> Floats:
        return self.column("trust", self.rival_of, 0)

    @cached_property
    def missed(self) -> Floats:
        """By label: 1 if it has no box of any class there, and NaN if it could have none."""
        has_none = (self.box_of == UNMATCHED) & (self.rival_of == UNMATCHED)
        return np.where(self.sight.covers(self.labels.rows), has_none, np.nan)

    def miss_rate(self, of: pd.DataFrame | None = None) -> Floats:
        """Among the labels like each label, or like each box `of`."""
        return self.labels.usual(self.missed, 0.5, of)


def trust_of(confidence: Floats, is_labelled: Mask, asked: Floats) -> Floats:
    """The share of boxes of each `asked` confidence that are on a label, as a rising curve.

    Only the order of the confidences counts. One more box on a label at the bottom, and one more
    false box at the top, keep it from 0 and 1.
    """
    if not len(confidence):
        return np.zeros(len(asked))
    levels, level = np.unique(confidence, return_inverse=True)
    counts, hits = np.bincount(level).astype(float), np.bincount(level, is_labelled)
    hits[0] += 1
    counts[0] += 1
    counts[-1] += 1
    fit = isotonic_regression(hits / counts, weights=counts)
    # A line through the middles of its steps leaves fewer ties than the steps.
    middles = (fit.blocks[:-1] + fit.blocks[1:] - 1) / 2
    return np.interp(np.searchsorted(levels, asked), middles, fit.x[fit.blocks[:-1]])


def _trust(boxes: pd.DataFrame, labels: Labels, sight: Sight, settings: SuspectSettings) -> Floats:
    pairs = labels.pairs_with(boxes, settings.same_iou)
    is_labelled = pairs.by_confidence(pairs.same_class) != UNMATCHED
    covered = covered_shares(boxes, labels.regions, len(labels.frames))[1]
    # A run that knows no vans is not wrong to call one a car.
    on_unknown_class = pairs.closest(~sight.predicts[labels.cls_ids[pairs.label]]) != UNMATCHED
    counts = is_labelled | ~(on_unknown_class | (covered >= settings.min_covered_share))
    confidence, trust = floats(boxes, "confidence"), np.zeros(len(boxes))
    for cls_id in np.flatnonzero(sight.predicts):
        is_of_class = ints(boxes, "cls_id") == cls_id
        known = is_of_class & counts
        if is_labelled[known].any():
            trust[is_of_class] = trust_of(
                confidence[known], is_labelled[known], confidence[is_of_class]
            )
    return trust


def _boxes_and_sight(inputs: Inputs) -> tuple[pd.DataFrame, Sight]:
    """The boxes are by falling confidence, with those of all ROIs merged."""
    frames, origin = inputs.dataset.frames, inputs.predictions.origin
    boxes = in_rank_order(inputs.detections.rows)
    windows = {name: roi_windows(frames, roi) for name, roi in inputs.config.roi.items()}
    seen = [windows[name] for name in boxes["roi"].dropna().unique() if name in windows]
    if boxes["roi"].isna().any() or not seen:
        seen.append(image_windows(frames))
    boxes = fuse(boxes, frames, windows, inputs.config.fusion)

    saw_frame = ~frames["frame_name"].isin(origin.unlisted_frames).to_numpy()
    has_box = pd.Series(np.bincount(ints(boxes, "sample_index"), minlength=len(frames)) > 0)
    for column in ("scene", "camera"):
        groups = has_box.groupby(frames[column].fillna(""))
        saw_frame &= groups.transform("any") | (groups.transform("size") < MIN_SILENT_FRAMES)
    predicts = np.bincount(ints(boxes, "cls_id"), minlength=len(inputs.taxonomy.names)) > 0
    kept = ["sample_index", "cls_id", "confidence", *BOX_2D, *BOX_3D]
    return boxes[kept].reset_index(drop=True), Sight(predicts, np.asarray(saw_frame), seen)
