"""Why boxes miss the labels in the image. The causes compete, and the best fit is named."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.boxes import yaw_of
from perfeval.core.tables import BOX_2D
from perfeval.evaluation.conventions import height
from perfeval.evaluation.conventions.boxes import Boxes, best_overlaps
from perfeval.evaluation.conventions.footprint import PROJECTED_SELF_OVERLAP
from perfeval.evaluation.conventions.layouts import in_box_frame, layout_of, other_box_frames
from perfeval.evaluation.conventions.resizing import Resize, fitted_resize
from perfeval.evaluation.conventions.sample import (
    MIN_PAIRS,
    PAIR_IOU,
    SIDES,
    Sample,
    Side,
    labels_in,
    other_side,
)
from perfeval.evaluation.conventions.sequences import NO_FRAME, next_by_name, next_in_time, previous
from perfeval.evaluation.conventions.suspicion import BoxChange, Suspicion, of_boxes, of_submission

CLEAR_IOU_CHANGE = 0.1
MIN_GAINS_PER_LOSS = 3
MIN_GAINING_SHARE = 0.1  # of all boxes. Parked cars look the same in the next frame
MIN_GAINING_SHARE_IF_FITTED = 0.25  # a fit with free numbers always gains a little
WELL_PLACED_SHARE = 0.8  # on a label: neither a resize nor half a height leaves so many
CLEAR_SELF_OVERLAP_GAIN = 0.05
MAX_OUTSIDE_SHARE, OUTSIDE_MARGIN = 0.01, 0.01


@dataclass(frozen=True)
class _Trial:
    suspicion: Suspicion
    iou: Floats  # by detection, with its best label, after the correction


def misplaced(sample: Sample) -> Suspicion | None:
    if len(sample.detections) < MIN_PAIRS:
        return None
    trials = list(_other_frames(sample))
    if sample.pair_count < WELL_PLACED_SHARE * len(sample.detections):
        trials += [*_other_heights(sample), *_other_image_size(sample), *_other_corner(sample)]
        trials += _other_box_frames(sample)
    return max(trials, key=lambda trial: trial.iou.mean()).suspicion if trials else None


def _helps(sample: Sample, iou: Floats, min_share: float) -> bool:
    before = sample.overlaps[1]
    gains = np.sum((iou >= PAIR_IOU) & (iou > before + CLEAR_IOU_CHANGE))
    losses = np.sum((before >= PAIR_IOU) & (before > iou + CLEAR_IOU_CHANGE))
    return bool(gains >= max(MIN_PAIRS, MIN_GAINS_PER_LOSS * losses, min_share * len(iou)))


def _evidence(sample: Sample, iou: Floats) -> str:
    before = sample.overlaps[1]
    return (
        f"In a sample of {len(iou):,} confident boxes, {np.mean(before >= PAIR_IOU):.0%} lie on a"
        f" label, and {np.mean(iou >= PAIR_IOU):.0%} once corrected. Their mean IoU goes from"
        f" {before.mean():.2f} to {iou.mean():.2f}."
    )


def _other_frames(sample: Sample) -> Iterator[_Trial]:
    frames = sample.inputs.dataset.frames
    orders = [next_in_time(frames)]
    if not sample.is_submission("predictions"):
        orders.append(next_by_name(frames))
    for following in orders:
        for word, target in (("next", following), ("previous", previous(following))):
            if (target != NO_FRAME).any():
                yield from _other_frame(sample, word, target)


def _other_frame(sample: Sample, word: str, target: Ints) -> Iterator[_Trial]:
    frames = sample.inputs.dataset.frames

    def moved(boxes: Boxes) -> Boxes:
        return replace(boxes, frame=np.append(target, NO_FRAME)[boxes.frame])

    def moved_in_world(world: pd.DataFrame) -> pd.DataFrame:
        tokens, linked = frames["sample_token"].to_numpy(), target != NO_FRAME
        new_tokens = dict(zip(tokens[linked], tokens[target[linked]], strict=True))
        world = world[world["sample_token"].isin(list(new_tokens))]
        return world.assign(sample_token=world["sample_token"].map(new_tokens))

    boxes, column = moved(sample.detections), "frame_name"
    correction = of_boxes("predictions", moved)
    if sample.is_submission("predictions"):
        boxes, column = _seen_from(sample, boxes.frame), "sample_token"
        correction = of_submission(moved_in_world)
    iou = best_overlaps(boxes, labels_in(sample.inputs, boxes.frame))[1]
    # The end of a sequence has no such frame, and speaks neither for nor against.
    iou = np.where(boxes.frame == NO_FRAME, sample.overlaps[1], iou)
    if not _helps(sample, iou, MIN_GAINING_SHARE):
        return
    best = int(np.argmax(iou - sample.overlaps[1]))
    given, meant = (frames[column].iloc[side.frame[best]] for side in (sample.detections, boxes))
    cure = f"Give each prediction the {word} frame's {column}, such as {meant} for {given}."
    if unknown := sample.inputs.predictions.origin.unknown_frames:
        cure += f" That may also bring in the {unknown:,} unknown frames, which stay out here."
    suspicion = Suspicion(
        "frames_shifted",
        "predictions",
        [column],
        f"The frames are shifted by one: the predictions fit the labels of the {word} frame.",
        _evidence(sample, iou),
        cure,
        correction,
        side_is_certain=False,
    )
    yield _Trial(suspicion, iou)


def _seen_from(sample: Sample, frame: Ints) -> Boxes:
    """The detections at the same place in the world, in the cameras of other frames."""
    boxes, cameras = sample.detections, sample.cameras
    old, new = cameras[boxes.frame], cameras[frame]
    heading = new.turned_from_world(old.turned_into_world(old.axes_of(boxes.solid)[:, :, 0]))
    center_m = new.from_world(old.into_world(boxes.solid.center_m))
    seen = replace(boxes, frame=frame).with_3d(center_m=center_m, yaw_rad=yaw_of(heading))
    return seen.followed_in_image(boxes, cameras)


def _overlaps_with(sample: Sample, side: Side, boxes: Boxes) -> Floats:
    if side == "labels":
        return best_overlaps(sample.detections, boxes)[1]
    return best_overlaps(boxes, sample.labels)[1]


def _other_heights(sample: Sample) -> Iterator[_Trial]:
    """Where 2D boxes were projected from 3D boxes at the wrong height, they are wrong too."""
    solid = [side for side in SIDES if sample.side(side).projectable(sample.cameras).any()]
    for lift in height.LIFTS if solid else ():
        side = solid[0]
        # Lifting one side fits as well as lowering the other. What a key cures is the likelier.
        if (
            len(solid) > 1
            and not height.lifting_layout(sample, side, lift)
            and height.lifting_layout(sample, "labels", -lift)
            and _are_projections(sample, "labels")
        ):
            side, lift = "labels", -lift
        change = height.lifting(sample, side, lift, with_2d=True)
        iou = _overlaps_with(sample, side, change(sample.side(side)))
        if _helps(sample, iou, MIN_GAINING_SHARE_IF_FITTED):
            suspicion = height.suspicion(sample, side, lift, _evidence(sample, iou), change)
            cure = suspicion.cure
            if layout_of(sample, side):
                cure += " Remove any 2D columns, so that the boxes are projected again."
            elif not sample.is_submission(side):
                cure += " Then project the 2D boxes again."
            yield _Trial(replace(suspicion, cure=cure, side_is_certain=False), iou)


def _are_projections(sample: Sample, side: Side) -> bool:
    return sample.side(side).self_overlap(sample.cameras) >= PROJECTED_SELF_OVERLAP


def _other_box_frames(sample: Sample) -> Iterator[_Trial]:
    """Boxes without 2D columns fit their own projections, in whichever frame they were read."""
    for side in SIDES:
        for layout, relaid in other_box_frames(sample, side):

            def change(boxes: Boxes, relaid: BoxChange = relaid) -> Boxes:
                return relaid(boxes).followed_in_image(boxes, sample.cameras)

            iou = _overlaps_with(sample, side, change(sample.side(side)))
            if _helps(sample, iou, MIN_GAINING_SHARE_IF_FITTED):
                evidence = f"{_evidence(sample, iou)} Boxes that were read as out of view stay out."
                yield _Trial(in_box_frame(sample, side, layout, evidence, change), iou)


def _other_corner(sample: Sample) -> Iterator[_Trial]:
    for share, given, read in (
        (-0.5, "centre", "top left corner"),
        (0.5, "top left corner", "centre"),
    ):

        def moved(boxes: Boxes, share: float = share) -> Boxes:
            size_px = boxes.pixels[:, 2:] - boxes.pixels[:, :2]
            return replace(boxes, pixels=boxes.pixels + share * np.tile(size_px, 2))

        iou = _overlaps_with(sample, "predictions", moved(sample.detections))
        if _helps(sample, iou, MIN_GAINING_SHARE_IF_FITTED):
            suspicion = Suspicion(
                "other_corner",
                "predictions",
                BOX_2D,
                f"The 2D boxes of the predictions give their {given} where their {read} belongs.",
                _evidence(sample, iou),
                f"Move each by half its size, {'left and up' if share < 0 else 'right and down'}.",
                of_boxes("predictions", moved),
                side_is_certain=False,
            )
            yield _Trial(suspicion, iou)


def _other_image_size(sample: Sample) -> Iterator[_Trial]:
    """Shrinking one side fits as well as enlarging the other, so the side takes more evidence."""
    ranked = []
    for side in SIDES:
        boxes = sample.side(side)
        resize = fitted_resize(boxes, sample.side(other_side(side)), sample.cameras.image_px)
        if resize is None:
            break
        restored = resize.undone(boxes)
        iou = _overlaps_with(sample, side, restored)
        if not _helps(sample, iou, MIN_GAINING_SHARE_IF_FITTED):
            break
        gain = restored.self_overlap(sample.cameras) - boxes.self_overlap(sample.cameras)
        by_projection = np.sign(gain) if abs(gain) >= CLEAR_SELF_OVERLAP_GAIN else 0
        fills_image = resize.shrank(boxes) and _inside_image(restored, sample)
        if not sample.is_submission(side):
            suspicion = _resized(sample, side, resize, iou, by_projection > 0 or fills_image)
            ranked.append(((by_projection, fills_image), _Trial(suspicion, iou)))
    if ranked:
        (by_projection, _), trial = max(ranked, key=lambda entry: entry[0])
        if by_projection >= 0:
            yield trial


def _inside_image(boxes: Boxes, sample: Sample) -> bool:
    shares = boxes.pixels / np.tile(sample.cameras.image_px[boxes.frame], 2)
    outside = (np.abs(shares - 0.5) > 0.5 + OUTSIDE_MARGIN).any(axis=1)
    return bool(outside.mean() <= MAX_OUTSIDE_SHARE)


def _resized(sample: Sample, side: Side, resize: Resize, iou: Floats, certain: bool) -> Suspicion:
    image, inverse = resize.in_words(sample.side(side))
    return Suspicion(
        "resized_image",
        side,
        BOX_2D,
        f"The 2D boxes of the {side} are in the pixels of a resized image, {image}.",
        _evidence(sample, iou),
        f"Give pixels of the full image: {inverse}.",
        of_boxes(side, resize.undone),
        side_is_certain=certain,
    )
