"""Height measured from the bottom instead of the centre, or the reverse."""

from dataclasses import replace

import numpy as np

from perfeval.core.box_frames import BoxLayout
from perfeval.core.geometry.cameras import LEVEL_UP
from perfeval.core.geometry.windows import to_center_size
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.layouts import file_cameras, layout_of, with_keys
from perfeval.evaluation.conventions.sample import MIN_PAIRS, Sample, Side
from perfeval.evaluation.conventions.suspicion import BoxChange, Suspicion, of_boxes, of_submission

LIFTS = 0.5, -0.5  # in heights of the box
TOLERANCE = 0.2  # likewise
MIN_EXPLAINED_SHARE = 0.6


def lifting(sample: Sample, side: Side, lift: float, *, with_2d: bool = False) -> BoxChange:
    """Along the up of that side's file, which a tilted camera does not share."""
    cameras = None if sample.is_submission(side) else file_cameras(sample, side)
    ups = cameras.world_ups if cameras else sample.cameras.ups

    def lifted(boxes: Boxes) -> Boxes:
        up = LEVEL_UP if ups is None else ups[boxes.frame]
        moved = boxes.with_3d(center_m=boxes.solid.center_m + lift * boxes.solid.size_m[:, 2:] * up)
        return moved.followed_in_image(boxes, sample.cameras) if with_2d else moved

    return lifted


def lifting_layout(sample: Sample, side: Side, lift: float) -> BoxLayout | None:
    """That with the other origin, if it gives this lift."""
    given, origin = layout_of(sample, side), "bottom" if lift > 0 else "center"
    return replace(given, origin=origin) if given and given.origin != origin else None


def off_centre(sample: Sample, side: Side) -> Suspicion | None:
    """3D boxes that lie half a height from their own 2D boxes."""
    boxes = sample.side(side)
    boxes = boxes[boxes.projectable(sample.cameras)]
    if len(boxes) < MIN_PAIRS:
        return None
    center_m = boxes.solid.center_m
    middle_px = to_center_size(boxes.pixels)[:, :2]
    cameras = sample.cameras[boxes.frame]
    middle_m = cameras.unproject(middle_px, center_m[:, 2])
    if cameras.has_lens.any():  # beside a fisheye z is near 0, and says nothing of the distance
        rays = cameras.rays(middle_px)
        along = np.hypot(center_m[:, 0], center_m[:, 2]) / np.hypot(rays[:, 0], rays[:, 2])
        middle_m = np.where(cameras.has_lens[:, None], rays * along[:, None], middle_m)
    drop = (center_m[:, 1] - middle_m[:, 1]) / boxes.solid.size_m[:, 2]
    for lift in LIFTS:
        share = np.mean(np.abs(drop - lift) <= TOLERANCE)
        if share >= MIN_EXPLAINED_SHARE:
            evidence = (
                f"In a sample of {len(boxes):,}, {share:.0%} have their centre about half a height"
                f" {'below' if lift > 0 else 'above'} the middle of their own 2D box."
            )
            return suspicion(sample, side, lift, evidence, lifting(sample, side, lift))
    return None


def suspicion(
    sample: Sample, side: Side, lift: float, evidence: str, change: BoxChange
) -> Suspicion:
    if lift > 0:
        cause, problem = "boxes_too_low", "low, as if the file gave their bottom for their centre"
    else:
        cause, problem = "boxes_too_high", "high, as if the file gave their centre for their bottom"
    problem = f"The 3D boxes of the {side} sit half their height too {problem}."
    if sample.is_submission(side):
        cure = f"Set translation[2] to translation[2] {'+' if lift > 0 else '-'} size[2] / 2."
        lifted = of_submission(lambda world: world.assign(z=world["z"] + lift * world["height"]))
        return Suspicion(cause, side, ["translation"], problem, evidence, cure, lifted)
    column, formula = "y", f"y, which points down, to y {'-' if lift > 0 else '+'} height / 2"
    if file_cameras(sample, side):
        column, formula = "z", f"z to z {'+' if lift > 0 else '-'} height / 2"
    cure, correction = f"Set {formula}.", of_boxes(side, change)
    if layout := lifting_layout(sample, side, lift):
        cure = f"Use {layout.word('origin')}, or set {formula}."
        correction = with_keys(layout, correction)
    return Suspicion(cause, side, [column], problem, evidence, cure, correction)
