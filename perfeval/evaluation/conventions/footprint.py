"""Length and width swapped, and yaw with another sign, zero or unit. Told from 3D pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import heading_error_deg, wrap_angle
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.tables import columns_of, floats
from perfeval.core.world_boxes import ROTATION, rotations
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.layouts import file_cameras
from perfeval.evaluation.conventions.sample import (
    MIN_PAIRS,
    SEED,
    SIDES,
    Sample,
    Side,
    other_side,
)
from perfeval.evaluation.conventions.suspicion import (
    BoxChange,
    Correction,
    Suspicion,
    TableChange,
    of_boxes,
    of_submission,
)

MIN_ASPECT = 1.5  # squarer footprints say nothing of a swap
MIN_SWAPPED_SHARE = 0.8
AGREEING_DEG = 15
MIN_AGREEING_SHARE, MIN_GAINS_PER_LOSS = 0.5, 4
MIN_OVER_CHANCE, NEARLY_ALL = 0.1, 0.9
MIN_BEYOND_A_TURN_SHARE = 0.25  # of yaws in degrees. A filter's unwrapped radians have fewer
CLEAR_SELF_OVERLAP_GAIN = 0.02
PROJECTED_SELF_OVERLAP = 0.93  # a model's own 2D boxes agree less with its 3D ones


@dataclass(frozen=True)
class _Turn:
    cause: str
    problem: str
    formula: str
    change: BoxChange
    in_world: TableChange | None = None  # for a submission


def swapped_sides(sample: Sample) -> Suspicion | None:
    aspects = {
        side: np.log(boxes.solid.size_m[:, 0] / boxes.solid.size_m[:, 1])
        for side, boxes in sample.solid_pairs.items()
    }
    oblong = np.all(np.abs(list(aspects.values())) >= np.log(MIN_ASPECT), axis=0)
    crossed = (aspects["labels"] * aspects["predictions"])[oblong] < 0
    if len(crossed) < MIN_PAIRS or crossed.mean() < MIN_SWAPPED_SHARE:
        return None

    def swapped(boxes: Boxes) -> Boxes:
        return boxes.with_3d(size_m=boxes.solid.size_m[:, [1, 0, 2]])

    # Most things on a road are longer than wide, but barriers are not: projection goes first.
    wider = min(SIDES, key=lambda side: np.median(aspects[side][oblong]))
    side = _side_that_gains(sample, dict.fromkeys(SIDES, swapped)) or wider
    columns, cure = ["length", "width"], "Swap length and width."
    if sample.is_submission(side):
        columns, cure = ["size"], "Give size as width, length, height."
    return Suspicion(
        "length_width_swapped",
        side,
        columns,
        f"Length and width are swapped in the {side}.",
        f"In a sample of {len(crossed):,} oblong pairs, {crossed.mean():.0%} are longer than wide"
        " on one side and wider than long on the other.",
        cure,
        _correction(
            sample, side, swapped, lambda rows: rows.assign(length=rows.width, width=rows.length)
        ),
    )


def yaw_in_degrees(sample: Sample, side: Side) -> Suspicion | None:
    solid = sample.side(side).solid
    beyond = np.abs(solid.yaw_rad[solid.known]) > 2 * np.pi + 0.01
    if len(beyond) < MIN_PAIRS or beyond.mean() < MIN_BEYOND_A_TURN_SHARE:
        return None

    def in_radians(boxes: Boxes) -> Boxes:
        return boxes.with_3d(yaw_rad=np.radians(boxes.solid.yaw_rad))

    boxes, partners = sample.solid_pairs[side], sample.solid_pairs[other_side(side)]
    if len(boxes) and _agree(boxes, partners).mean() >= MIN_AGREEING_SHARE:
        return None  # radians that were never wrapped
    return Suspicion(
        "yaw_in_degrees",
        side,
        ["yaw"],
        f"The yaw of the {side} is in degrees.",
        f"In a sample of {len(beyond):,}, {beyond.mean():.0%} are beyond a full turn in radians,"
        f" up to {np.nanmax(np.abs(solid.yaw_rad)):.0f}.",
        "Multiply yaw by pi / 180.",
        of_boxes(side, in_radians),
    )


def other_yaw(sample: Sample) -> Suspicion | None:
    pairs = sample.solid_pairs
    if len(pairs["labels"]) < MIN_PAIRS:
        return None
    turns = {side: turn for side in SIDES if (turn := _best_turn(sample, side))}
    told = _side_that_gains(sample, {side: turn.change for side, turn in turns.items()})
    side = told or "predictions"
    if side not in turns:
        return None
    turn, boxes, partners = turns[side], pairs[side], pairs[other_side(side)]
    before, after = (_agree(each, partners).mean() for each in (boxes, turn.change(boxes)))
    column, cure = "yaw", f"Set yaw to {turn.formula}."
    if sample.is_submission(side):
        column, cure = "rotation", f"Build rotation from {turn.formula}, about the world's z."
    return Suspicion(
        turn.cause,
        side,
        [column],
        f"The yaw of the {side} {turn.problem}.",
        f"In a sample of {len(boxes):,} pairs, {before:.0%} agree within {AGREEING_DEG}°, and"
        f" {after:.0%} once corrected.",
        cure,
        _correction(sample, side, turn.change, turn.in_world),
        side_is_certain=told is not None,
    )


def _errors_deg(boxes: Boxes, partners: Boxes) -> Floats:
    return heading_error_deg(boxes.solid.yaw_rad, partners.solid.yaw_rad)


def _agree(boxes: Boxes, partners: Boxes) -> Mask:
    return _errors_deg(boxes, partners) <= AGREEING_DEG


def _best_turn(sample: Sample, side: Side) -> _Turn | None:
    boxes, partners = sample.solid_pairs[side], sample.solid_pairs[other_side(side)]
    strangers = partners[np.random.default_rng(SEED).permutation(len(partners))]

    def explains(turned: Boxes) -> bool:
        # Most traffic heads along the road, where several conventions give the same angle.
        telling = ~_agree(turned, boxes)
        agreeing = _agree(turned, partners)
        gains, losses = agreeing[telling].sum(), _agree(boxes, partners)[telling].sum()
        # For the same reason, a model that gives one angle for all can be turned to fit many.
        by_chance = _agree(turned, strangers).mean()
        return bool(
            gains >= max(MIN_PAIRS, MIN_GAINS_PER_LOSS * losses)
            and gains >= MIN_AGREEING_SHARE * telling.sum()
            and agreeing.mean() >= min(by_chance + MIN_OVER_CHANCE, NEARLY_ALL)
        )

    def misfit_deg(turn: _Turn) -> float:
        return float(np.minimum(_errors_deg(turn.change(boxes), partners), 2 * AGREEING_DEG).mean())

    fitting = [turn for turn in _turns(sample, side) if explains(turn.change(boxes))]
    return min(fitting, key=misfit_deg, default=None)


def _turns(sample: Sample, side: Side) -> Iterator[_Turn]:
    cameras = file_cameras(sample, side)
    for sign, quarters in product((1, -1), (0, 1, -1, 2)):
        if (sign, quarters) != (1, 0):
            yield _linear_turn(cameras, sign, quarters)

    def from_alpha(boxes: Boxes) -> Boxes:
        x_m, _, z_m = boxes.solid.center_m.T
        return boxes.with_3d(yaw_rad=wrap_angle(boxes.solid.yaw_rad + np.arctan2(x_m, z_m)))

    if cameras is None:
        problem = "is measured from the line of sight, as KITTI's alpha is"
        yield _Turn("yaw_is_alpha", problem, "yaw + atan2(x, z)", from_alpha)


def _linear_turn(cameras: Cameras | None, sign: int, quarters: int) -> _Turn:
    """With `cameras`, the file's yaw is about the z of the frame that they are posed in."""

    def added_rad(yaw_rad: Floats) -> Floats:
        return (sign - 1) * yaw_rad + quarters * np.pi / 2

    def turned(boxes: Boxes) -> Boxes:
        yaw_rad = boxes.solid.yaw_rad
        if cameras:  # that z points up, and the camera's y down
            heading = cameras[boxes.frame].turned_into_world(boxes.solid.axes[:, :, 0])
            return boxes.with_3d(yaw_rad=yaw_rad - added_rad(_world_yaw(heading)))
        return boxes.with_3d(yaw_rad=wrap_angle(yaw_rad + added_rad(yaw_rad)))

    def turned_in_world(world: pd.DataFrame) -> pd.DataFrame:
        given = rotations(floats(world, ROTATION))
        half_rad = added_rad(_world_yaw(given.apply([1, 0, 0]))) / 2
        zeros = np.zeros(len(half_rad))
        about_z = np.column_stack([np.cos(half_rad), zeros, zeros, np.sin(half_rad)])
        wxyz = (rotations(about_z) * given).as_quat(scalar_first=True)
        return world.assign(**columns_of(ROTATION, wxyz))

    zero = f"a zero that is {abs(quarters) * 90}° off"
    if sign > 0:
        cause, problem = "yaw_zero", f"has {zero}"
    elif quarters:
        cause, problem = "yaw_sign_and_zero", f"has the opposite sign, and {zero}"
    else:
        cause, problem = "yaw_sign", "has the opposite sign"
    offset = {0: "", 1: " + pi / 2", -1: " - pi / 2", 2: " + pi"}[quarters]
    return _Turn(
        cause, problem, f"{'yaw' if sign > 0 else '-yaw'}{offset}", turned, turned_in_world
    )


def _world_yaw(heading: Floats) -> Floats:
    return np.arctan2(heading[:, 1], heading[:, 0])


def _self_overlaps(sample: Sample, side: Side, change: BoxChange) -> tuple[float, float]:
    boxes = sample.side(side)
    return boxes.self_overlap(sample.cameras), change(boxes).self_overlap(sample.cameras)


def _side_that_gains(sample: Sample, changes: dict[Side, BoxChange]) -> Side | None:
    """That whose 3D boxes, once changed, project clearly better onto their own 2D boxes."""
    gains = {}
    for side, change in changes.items():
        before, after = _self_overlaps(sample, side, change)
        if after - before >= CLEAR_SELF_OVERLAP_GAIN and not sample.is_submission(side):
            gains[side] = after - before
    return max(gains, key=gains.__getitem__, default=None)


def _correction(
    sample: Sample, side: Side, change: BoxChange, in_world: TableChange | None
) -> Correction:
    """2D boxes that were projected from the wrong 3D boxes change with them."""
    if in_world and sample.is_submission(side):
        return of_submission(in_world)
    before, after = _self_overlaps(sample, side, change)
    if before >= max(PROJECTED_SELF_OVERLAP, after + CLEAR_SELF_OVERLAP_GAIN):
        return of_boxes(side, lambda boxes: change(boxes).followed_in_image(boxes, sample.cameras))
    return of_boxes(side, change)
