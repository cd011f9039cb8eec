"""Height measured from the bottom instead of the centre, or the reverse."""

import numpy as np

from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.windows import to_center_size
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.sample import MIN_PAIRS, Sample, Side
from perfeval.evaluation.conventions.suspicion import BoxChange, Suspicion, of_boxes, of_submission

LIFTS = 0.5, -0.5  # in heights of the box
TOLERANCE = 0.2  # likewise
MIN_EXPLAINED_SHARE = 0.6


def lifting(lift: float, projecting: Cameras | None = None) -> BoxChange:
    """With cameras, the 2D boxes move too."""

    def lifted(boxes: Boxes) -> Boxes:
        center_m = boxes.solid.center_m - np.outer(boxes.solid.size_m[:, 2], [0, lift, 0])
        moved = boxes.with_3d(center_m=center_m)
        return moved if projecting is None else moved.followed_in_image(boxes, projecting)

    return lifted


def off_centre(sample: Sample, side: Side) -> Suspicion | None:
    """3D boxes that lie half a height from their own 2D boxes."""
    boxes = sample.side(side)
    boxes = boxes[boxes.projectable(sample.cameras)]
    if len(boxes) < MIN_PAIRS:
        return None
    center_m = boxes.solid.center_m
    middle_px = to_center_size(boxes.pixels)[:, :2]
    middle_m = sample.cameras[boxes.frame].unproject(middle_px, center_m[:, 2])
    drop = (center_m[:, 1] - middle_m[:, 1]) / boxes.solid.size_m[:, 2]
    for lift in LIFTS:
        share = np.mean(np.abs(drop - lift) <= TOLERANCE)
        if share >= MIN_EXPLAINED_SHARE:
            evidence = (
                f"In a sample of {len(boxes):,}, {share:.0%} have their centre about half a height"
                f" {'below' if lift > 0 else 'above'} the middle of their own 2D box."
            )
            return suspicion(sample, side, lift, evidence, lifting(lift))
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
    cure = f"Set y, which points down, to y {'-' if lift > 0 else '+'} height / 2."
    return Suspicion(cause, side, ["y"], problem, evidence, cure, of_boxes(side, change))
