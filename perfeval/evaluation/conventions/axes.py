"""3D boxes in another frame than the camera's, told by their own 2D boxes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations, product

import numpy as np
import pandas as pd

from perfeval.core.box_frames import FRAME_NAMES
from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import heading_error_deg, yaw_of
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.windows import to_center_size
from perfeval.core.tables import CENTER, INTRINSICS
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.height import LIFTS, lifting
from perfeval.evaluation.conventions.layouts import (
    file_cameras,
    in_box_frame,
    layout_of,
    other_box_frames,
)
from perfeval.evaluation.conventions.sample import MIN_PAIRS, Sample, Side, other_side
from perfeval.evaluation.conventions.suspicion import Suspicion, of_boxes

# From the middle of the 2D box, in its sizes. This leaves room for half a height, which is
# another fault, and for a vehicle that the image cuts.
MAX_OFFSET = 0.8
MIN_BOX_RAD = 0.025  # a smaller box is allowed the offset of one of this size
MIN_LANDING_SHARE, MIN_LANDING_GAIN = 0.7, 0.4
ASTRAY_SHARE = 0.15  # even heavy noise leaves more boxes on their 2D box
SIMPLER_WITHIN = 0.05  # of the median offset
MIN_BOXES_PER_CAMERA = 8
MIN_RAY_Z = 0.2
MIN_CAMERA_HEIGHT_M = 1.0  # above the origin of a car's frame, which is on the road
DIRECTIONS = ("right", "left"), ("down", "up"), ("forward", "back")
UP = np.array([0.0, -1.0, 0.0])


@dataclass(frozen=True)
class _Frame:
    """camera = turn @ file + origin, for all frames or with a row for each."""

    cause: str
    name: str
    cure: str
    turn: Floats
    origin_m: Floats

    def into_camera(self, boxes: Boxes, *, with_yaw: bool = False) -> Boxes:
        """`with_yaw` takes yaw for the angle from that frame's x towards its y."""
        turn, origin_m = self.turn, self.origin_m
        if turn.ndim == 3:
            turn, origin_m = turn[boxes.frame], origin_m[boxes.frame]
        yaw_rad = boxes.solid.yaw_rad
        if with_yaw:
            heading = np.column_stack([np.cos(yaw_rad), np.sin(yaw_rad), np.zeros(len(boxes))])
            yaw_rad = yaw_of((turn @ heading[..., None])[..., 0])
        center_m = (turn @ boxes.solid.center_m[..., None])[..., 0] + origin_m
        placed = np.isfinite(center_m[:, 0])  # not where this frame's camera is unknown
        return boxes.with_3d(center_m=center_m, yaw_rad=np.where(placed, yaw_rad, np.nan))


def other_frame(sample: Sample, side: Side) -> Suspicion | None:
    boxes = _projectable(sample, side)
    if len(boxes) < MIN_PAIRS or sample.is_submission(side):
        return None
    cameras = sample.cameras[boxes.frame]
    before = _landing_share(boxes, cameras)
    if before > 1 - MIN_LANDING_GAIN:
        return None
    enough = max(MIN_LANDING_SHARE, before + MIN_LANDING_GAIN)

    def evidence(after: float) -> str:
        return (
            f"In a sample of {len(boxes):,}, {before:.0%} project onto their own 2D box, and"
            f" {after:.0%} once corrected."
        )

    keyed_offset, keyed = _by_key(sample, side, enough, evidence)
    if file_cameras(sample, side):  # it was moved when it was read, so only a key can be at fault
        return keyed
    frames = [*_world(sample), *_other_axes(), *_mounted(sample, boxes)]
    offsets = np.array([np.median(_offsets(f.into_camera(boxes), cameras)) for f in frames])
    frame = frames[int(np.argmax(offsets <= offsets.min() + SIMPLER_WITHIN))]
    after = _landing_share(frame.into_camera(boxes), cameras)
    if after < enough:
        return keyed
    with_yaw, cure = _yaw_is_of(frame, sample, side), frame.cure
    if with_yaw:
        if keyed_offset <= offsets.min() + SIMPLER_WITHIN:
            return keyed
        cure += " Turn yaw with them, into KITTI's rotation_y."
        if frame.cause != "world_frame" and (layout := layout_of(sample, side)):
            cure += (
                f" Or use {layout.word('frame', 'ego')}, and give the frames the pose of each"
                " camera in that frame."
            )
    return Suspicion(
        frame.cause,
        side,
        [*CENTER, "yaw"] if with_yaw else CENTER,
        f"The 3D boxes of the {side} are in {frame.name}, and not in the camera's frame (x right,"
        " y down, z forward).",
        evidence(after),
        cure,
        of_boxes(side, partial(frame.into_camera, with_yaw=with_yaw)),
    )


def _by_key(
    sample: Sample, side: Side, enough: float, evidence: Callable[[float], str]
) -> tuple[float, Suspicion | None]:
    """The frame that a key names and that fits best, and its median offset with either origin."""
    boxes = _projectable(sample, side)
    cameras, fitting = sample.cameras[boxes.frame], []
    for layout, change in other_box_frames(sample, side):
        moved = change(boxes)
        if (after := _landing_share(moved, cameras)) >= enough:
            suspicion = in_box_frame(sample, side, layout, evidence(after), change)
            lifted = (lifting(sample, side, lift)(moved) for lift in (0, *LIFTS))
            offset = min(np.median(_offsets(each, cameras)) for each in lifted)
            fitting.append((float(offset), suspicion))
    return min(fitting, key=lambda entry: entry[0]) if fitting else (np.inf, None)


def astray(sample: Sample) -> Suspicion | None:
    """3D boxes that miss their own 2D boxes, for no reason that is known here."""
    # A model that finds nothing need not agree with itself.
    sides: list[Side] = ["labels", "predictions"] if sample.finds_objects else ["labels"]
    shares = {
        side: share
        for side in sides
        if len(boxes := _projectable(sample, side)) >= MIN_PAIRS
        and (share := _landing_share(boxes, sample.cameras[boxes.frame])) < ASTRAY_SHARE
    }
    if not shares:
        return None
    counted = " and ".join(f"{share:.0%} of the {side}" for side, share in shares.items())
    both = len(shares) > 1
    layouts = [layout_of(sample, side) for side in shares]
    frames = dict.fromkeys(FRAME_NAMES[each.frame if each else "camera"] for each in layouts)
    poses = " and the poses" if any(each and each.has_z_up for each in layouts) else ""
    return Suspicion(
        "not_projecting",
        "frames" if both else next(iter(shares)),
        [*INTRINSICS, *CENTER] if both else CENTER,
        f"The 3D boxes of the {' and the '.join(shares)} do not project onto their own 2D boxes.",
        f"In a sample, {counted} do.",
        f"Give x, y, z in {' and in '.join(frames)}, and fx, fy, cx, cy{poses} for the image that"
        " the 2D boxes are in.",
        None,
    )


def _projectable(sample: Sample, side: Side) -> Boxes:
    boxes = sample.side(side)
    return boxes[boxes.projectable(sample.cameras)]


def _offsets(boxes: Boxes, cameras: Cameras) -> Floats:
    """Of each 3D centre from the middle of its 2D box, in sizes of that box."""
    center_m, (middle_px, size_px) = (
        boxes.solid.center_m,
        np.hsplit(to_center_size(boxes.pixels), 2),
    )
    size_px = np.maximum(size_px, MIN_BOX_RAD * cameras.focal_px[:, None])
    offsets = (np.abs(cameras.project(center_m) - middle_px) / size_px).max(axis=1)
    return np.where(cameras.faces(center_m), offsets, np.inf)


def _landing_share(boxes: Boxes, cameras: Cameras) -> float:
    return float(np.mean(_offsets(boxes, cameras) <= MAX_OFFSET))


def _yaw_is_of(frame: _Frame, sample: Sample, side: Side) -> bool:
    """Some files have the position in another frame, and yaw in the camera's."""
    if frame.cause == "other_axes":
        return False
    boxes, partners = sample.solid_pairs[side], sample.solid_pairs[other_side(side)]
    kept, turned = (
        frame.into_camera(_projectable(sample, side), with_yaw=with_yaw).self_overlap(
            sample.cameras
        )
        for with_yaw in (False, True)
    )
    if len(boxes) < MIN_PAIRS or abs(turned - kept) > SIMPLER_WITHIN:
        return turned > kept
    kept_deg, turned_deg = (
        np.median(heading_error_deg(yaw_rad, partners.solid.yaw_rad))
        for yaw_rad in (boxes.solid.yaw_rad, frame.into_camera(boxes, with_yaw=True).solid.yaw_rad)
    )
    return bool(turned_deg < kept_deg)


def _world(sample: Sample) -> Iterator[_Frame]:
    cameras = sample.cameras
    if cameras.posed.any():
        yield _Frame(
            "world_frame",
            "the world's frame",
            "Move x, y, z into each frame's camera, by the inverse of its pose.",
            cameras.world_from_camera.transpose(0, 2, 1),
            cameras.from_world(np.zeros_like(cameras.position_m)),
        )


def _other_axes() -> Iterator[_Frame]:
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        turn = np.eye(3)[list(order)] * np.array(signs)[:, None]
        axes = ", ".join(
            f"{name} {DIRECTIONS[np.abs(column).argmax()][int(column.sum() < 0)]}"
            for name, column in zip(CENTER, turn.T, strict=True)
        )
        terms = (f"{'-' if s < 0 else ''}{CENTER[a]}" for a, s in zip(order, signs, strict=True))
        cure = f"Set x, y, z to {', '.join(terms)}."
        if (turn[:, 2] == UP).all():
            cure += " Add the lidar's position in the camera's frame, if they are apart."
            yield _Frame("lidar_frame", f"a lidar's frame ({axes})", cure, turn, np.zeros(3))
        else:
            yield _Frame("other_axes", f"a frame with {axes}", cure, turn, np.zeros(3))


def _mounted(sample: Sample, boxes: Boxes) -> Iterator[_Frame]:
    """A frame with z up that is fixed to the car. Each camera's place in it is fitted."""
    camera_ids = pd.factorize(sample.inputs.dataset.frames["camera"], use_na_sentinel=False)[0]
    turn, origin_m = np.full((len(camera_ids), 3, 3), np.nan), np.full((len(camera_ids), 3), np.nan)
    boxes = boxes[_uncut(boxes, sample.cameras)]
    # The fit is in x / z, which a fisheye's outermost rays do not have.
    rays = sample.cameras[boxes.frame].rays(to_center_size(boxes.pixels)[:, :2])
    boxes = boxes[rays[:, 2] > MIN_RAY_Z]
    for camera_id in np.unique(camera_ids):
        seen = boxes[camera_ids[boxes.frame] == camera_id]
        if len(seen) >= MIN_BOXES_PER_CAMERA:
            of_camera = camera_ids == camera_id
            turn[of_camera], origin_m[of_camera] = _mounting(seen, sample.cameras[seen.frame])
    if np.isnan(origin_m).all():
        return
    below_m = np.nanmedian(origin_m[:, 1])
    where = f"z up, with its origin about {abs(below_m):.1f} m"
    where += f" {'below' if below_m > 0 else 'above'} the camera"
    cure = "Move x, y, z into each camera by its calibration, which is only estimated here."
    frame = _Frame("lidar_frame", f"a lidar's frame ({where})", cure, turn, origin_m)
    if below_m >= MIN_CAMERA_HEIGHT_M:
        frame = replace(frame, cause="car_frame", name=f"the car's frame ({where})")
    yield frame


def _uncut(boxes: Boxes, cameras: Cameras) -> Mask:
    far_px = cameras.image_px[boxes.frame] - boxes.pixels[:, 2:]
    return np.minimum(boxes.pixels[:, :2], far_px).min(axis=1) > 1


def _mounting(boxes: Boxes, cameras: Cameras) -> tuple[Floats, Floats]:
    """The level camera from which each centre lies on the ray through its 2D box's middle.

    x = slope * z is linear in the heading's cosine and sine and in the origin. Least squares
    eliminates the origin, and the heading is then the smallest singular vector.
    """
    rays = cameras.unproject(to_center_size(boxes.pixels)[:, :2], np.ones(len(boxes)))
    slope, (a_m, b_m, up_m) = rays[:, 0], boxes.solid.center_m.T
    by_heading = np.column_stack([-b_m - slope * a_m, a_m - slope * b_m])
    by_origin = np.column_stack([np.ones(len(boxes)), -slope])
    origins_m = -np.linalg.lstsq(by_origin, by_heading, rcond=None)[0]
    heading = np.linalg.svd(by_heading + by_origin @ origins_m, full_matrices=False)[2][-1]
    depth_m = np.column_stack([a_m, b_m]) @ heading + origins_m[1] @ heading
    if np.median(depth_m) < 0:
        heading, depth_m = -heading, -depth_m
    (cos, sin), (x_m, z_m) = heading, origins_m @ heading
    turn = np.array([[sin, -cos, 0], [0, 0, -1], [cos, sin, 0]])
    return turn, np.array([x_m, np.median(rays[:, 1] * depth_m + up_m), z_m])
