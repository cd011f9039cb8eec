"""From a table's boxes, in the frame that they are given in, to rows in each camera's."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.account import EXAMPLES, Account, Misplaced
from perfeval.core.box_frames import (
    EGO_POSE,
    FRAME_NAMES,
    MAX_MOUNT_M,
    BoxLayout,
    car_poses,
    has_only_mounts,
)
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import corners_of
from perfeval.core.geometry.cameras import MAX_TILT_DEG, Cameras, clipped_boxes, corner_boxes
from perfeval.core.sanity import MAX_YAW_RAD
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.core.spooling import parts_of
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    CAMERA_VELOCITY,
    POSE_POSITION,
    POSE_ROTATION,
    SIZE,
    box_3d_columns,
    boxes_3d,
    cameras_of,
    columns_of,
    floats,
    has_any,
    ints,
    is_among,
    positions,
)
from perfeval.core.world_boxes import BOXES_PER_STEP
from perfeval.formats.table.boxes import INSTANT
from perfeval.io.dataframes import TableSource
from perfeval.io.textfiles import refuse_first

MAX_RANGE_M = 300  # beyond what a camera labels
SAME_POSE = 1e-3  # in metres, and in radians
MIN_TRIED, MAX_TRIED = 20, 2000
MIN_SHARE_IN_VIEW = 0.03  # even one narrow camera sees more of what is around the car
MIN_GAIN_IN_VIEW = 3  # times as many boxes are seen in another frame
# A fisheye shows many boxes of any frame, but nearly all only of the right one.
FEW_IN_VIEW, NEARLY_ALL_IN_VIEW = 0.4, 0.95


@dataclass
class _Tally:
    """What has become of a table's boxes so far. A view is a box in one frame."""

    views: Ints  # by frame
    unseen_views: Ints  # by frame: of boxes that no frame shows
    has_solid: Mask  # by frame
    rows: int = 0
    projected_rows: int = 0
    projected_views: int = 0
    shown: int = 0
    small: int = 0
    unseen: int = 0
    unseen_examples: list[str] = field(default_factory=list)
    tried: list[pd.DataFrame] = field(default_factory=list)  # of the projected views, with `frame`


@dataclass(frozen=True)
class Placing:
    source: TableSource
    layout: BoxLayout
    frames: pd.DataFrame
    projection: ProjectionSettings

    def placed(self, rows: pd.DataFrame, account: Account) -> pd.DataFrame:
        """A row for each box and each of its frames that shows it. A given 2D box is kept.

        Each row has the `frame_name` of one of the frames, or else their `sample_token`.
        """
        return pd.concat(self.placed_batches([rows], account))

    def placed_batches(
        self, batches: Iterable[pd.DataFrame], account: Account
    ) -> Iterator[pd.DataFrame]:
        """`placed` of a table that comes in batches. `account` has it after the last."""
        count = len(self.frames)
        tally = _Tally(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, bool))
        has_instants = self.frames[INSTANT].notna().any()
        for rows in batches:
            tally.rows += len(rows)
            is_plain = not self.layout.words and has_any(rows, BOX_2D).all() and _all_named(rows)
            if not rows.empty and not is_plain:
                yield from (self._placed(part, tally) for part in parts_of(rows))
                continue
            tally.shown += len(rows)
            if has_instants:
                frame = positions(rows["frame_name"], self.frames["frame_name"])
                tally.views += np.bincount(frame[frame >= 0], minlength=count)
            yield rows
        if tally.tried:  # else no batch needed placing
            self._enter(tally, account)

    @cached_property
    def _cameras(self) -> Cameras:
        return self.layout.cameras(self.frames)

    @cached_property
    def _is_posed_in_world(self) -> Mask:
        return cameras_of(self.frames).posed

    @cached_property
    def _car_poses(self) -> Floats:
        car_m, turns = car_poses(self.frames)
        return np.hstack([car_m, turns.reshape(-1, 9)])

    def _placed(self, rows: pd.DataFrame, tally: _Tally) -> pd.DataFrame:
        is_flat, cameras = has_any(rows, BOX_2D), self._cameras
        rows = rows.assign(
            **{name: np.nan for name in [*BOX_2D, *BOX_3D, *CAMERA_VELOCITY] if name not in rows}
        )
        self._refuse_bad_rows(rows, is_flat)
        row, frame = self._views(rows)
        views = rows.iloc[row].assign(frame_name=self.frames["frame_name"].array[frame])
        is_solid = has_any(views, ["yaw"])
        self._refuse_unposed(views[["frame_name", *BOX_2D]][is_solid], frame[is_solid], cameras)

        pixels, projected = floats(views, BOX_2D), np.flatnonzero(~is_flat[row])
        for step in np.array_split(projected, len(projected) // BOXES_PER_STEP + 1):
            pixels[step] = self._projected(views[BOX_3D].iloc[step], cameras[frame[step]])
        shown = is_flat[row] | np.isfinite(pixels).all(axis=1)
        small = ~is_flat[row] & (pixels[:, 2:] - pixels[:, :2] < self.projection.min_box_px).any(1)
        unseen = np.bincount(row, shown, len(rows)) == 0

        tally.has_solid[frame[is_solid]] = True
        tally.views += np.bincount(frame, minlength=len(self.frames))
        tally.unseen_views += np.bincount(frame[unseen[row]], minlength=len(self.frames))
        tally.projected_rows += len(np.unique(row[projected]))
        tally.projected_views += len(projected)
        tally.shown += int(shown.sum())
        tally.small += int(small.sum())
        tally.unseen += int(unseen.sum())
        tally.unseen_examples += [f"{rows.index.name} {at}" for at in rows.index[unseen][:EXAMPLES]]
        tried = projected[:: len(projected) // MAX_TRIED + 1]
        tally.tried.append(views[BOX_3D].iloc[tried].assign(frame=frame[tried]))

        in_camera = self._in_camera(views, cameras[frame])
        return views.assign(**columns_of(BOX_2D, pixels), **in_camera)[shown & ~small]

    def _enter(self, tally: _Tally, account: Account) -> None:
        if self.layout.frame == "ego" and has_only_mounts(self.frames):
            word = self.layout.word("frame")
            account.notes.append(f"For {word}, each camera's pose is taken for its mount.")
        askew = self._doubt_of_poses(np.flatnonzero(tally.has_solid), self._cameras)
        account.doubts += askew
        if tally.projected_rows:
            account.notes.append(
                f"{tally.projected_rows:,} boxes of the {self.layout.side} have no 2D columns, and"
                " get the 2D box of their projection."
            )
        is_telling = tally.projected_views >= MIN_TRIED or not tally.shown
        if is_telling and (doubt := self._doubt_of_frame(pd.concat(tally.tried))):
            if not tally.shown:
                said = "conventions:", doubt.problem, doubt.evidence, doubt.cure, *askew
                raise InputError(" ".join(said))
            account.misplaced.append(doubt)
        self._count(tally, account)
        self._doubt_other_cameras(tally, account)

    def _refuse_bad_rows(self, rows: pd.DataFrame, is_flat: Mask) -> None:
        """Before they are turned or left out, which would hide the fault."""
        solid, of_instant = rows[BOX_3D], rows["frame_name"].isna()
        is_solid, word = solid.notna().any(axis=1), self.layout.word
        for wrong, problem in (
            (
                is_solid & ~np.isfinite(solid).all(axis=1),
                f"the 3D box is incomplete. Give all of {listing(BOX_3D)}, or none",
            ),
            (~is_solid & ~is_flat, f"it has no box. Give {listing(BOX_2D)}, or a 3D box"),
            (rows[SIZE].le(0).any(axis=1), "a 3D size is not positive. Give metres"),
            (
                rows.filter(["yaw", "edge_yaw"]).abs().gt(MAX_YAW_RAD).any(axis=1),
                "yaw is too large. Give radians, not degrees",
            ),
            (of_instant & is_flat, "a 2D box is in one image. Give its frame_name"),
            (
                of_instant & (not self.layout.has_z_up),
                "a box in a camera's frame needs its frame_name. If it is in another frame, add"
                f" {word('frame', 'ego')} or {word('frame', 'world')}",
            ),
        ):
            refuse_first(wrong, f"box_sanity: {self.source}", problem)

    def _views(self, rows: pd.DataFrame) -> tuple[Ints, Ints]:
        """Each row with each of its frames, in the order of the rows."""
        frame = positions(rows["frame_name"], self.frames["frame_name"])
        pairs = pd.DataFrame({"row": np.arange(len(rows)), "frame": frame})
        if not _all_named(rows):
            frames = self.frames[[INSTANT]].assign(frame=np.arange(len(self.frames))).dropna()
            unnamed = pairs[["row"]].assign(**{INSTANT: rows[INSTANT].array})[frame < 0]
            of_instants = unnamed.merge(frames, on=INSTANT)
            if self.layout.frame == "ego":
                self._refuse_several_cars(np.unique(of_instants["frame"]))
            pairs = pd.concat([pairs[frame >= 0], of_instants]).sort_values(["row", "frame"])
        return pairs["row"].to_numpy(), pairs["frame"].to_numpy()

    def _refuse_several_cars(self, frame: Ints) -> None:
        """Each camera would put its copy of a box somewhere else, and they would count apart."""
        poses = pd.DataFrame(self._car_poses[frame])
        by_instant = poses.groupby(self.frames[INSTANT].array[frame])
        if (differs := (by_instant.max() - by_instant.min()).gt(SAME_POSE).any(axis=1)).any():
            raise InputError(
                f"{self.layout.word('frame')}: the frames of the sample_token {differs.idxmax()}"
                f" differ in {listing(EGO_POSE)}, so its boxes have no one place. Give them all"
                " the car's pose at the time of the boxes."
            )

    def _refuse_unposed(self, views: pd.DataFrame, frame: Ints, cameras: Cameras) -> None:
        def refuse(of_frames: Mask, needed: str) -> None:
            if (wrong := of_frames[frame]).any():
                name = views["frame_name"].iloc[wrong.argmax()]
                problem = f"{needed}, which the frame {name} lacks. Add that to the frames"
                refuse_first(pd.Series(wrong, views.index), self.source, problem)

        word = self.layout.word("frame")
        if views[BOX_2D].isna().all(axis=1).any():
            refuse(~cameras.calibrated, "a box without 2D columns needs fx, fy, cx, cy")
        if self.layout.has_z_up:
            pose = listing([*POSE_POSITION, *POSE_ROTATION])
            refuse(~self._is_posed_in_world, f"{word} needs the camera's pose, as {pose}")
        if self.layout.frame != "ego":
            return
        refuse(
            ~cameras.posed,
            f"each camera's pose is not one fixed mount, so {word} needs the car's pose in"
            f" their world, as {listing(EGO_POSE)}",
        )
        far = np.linalg.norm(cameras.position_m, axis=1) > MAX_MOUNT_M
        refuse(far, f"{word} needs a car's pose in the same world as the camera's, and beside it")

    def _doubt_of_poses(self, frame: Ints, cameras: Cameras) -> list[str]:
        """Both sides go through the same wrong pose, so their figures would still look right."""
        askew = frame[cameras.tilt_deg[frame] >= MAX_TILT_DEG]
        if not self.layout.has_z_up or not len(askew):
            return []
        return [
            f"With {self.layout.word('frame')}, the cameras of {len(askew):,} frames, such as"
            f" {self.frames['frame_name'].iloc[askew[0]]}, lie on their side, hang upside down, or"
            " look straight up or down. Unless they do, correct the poses: qw is the scalar part,"
            " a pose leads from the camera to the world, and the camera has x right, y down and z"
            " forward."
        ]

    def _projected(self, views: pd.DataFrame, cameras: Cameras) -> Floats:
        """From the box as it stands in its own frame, since a camera may be tilted."""
        written, near_m = boxes_3d(views), self.projection.near_plane_m
        center_m = self.layout.into_camera(written, cameras).center_m
        axes = cameras.axes_from_world(self.layout.axes(written.yaw_rad))
        if not self.layout.has_z_up:
            axes = cameras.axes_of(written)
        if self.projection.box_policy == "corners":
            return corner_boxes(corners_of(center_m, written.size_m, axes), cameras, near_m)
        return clipped_boxes(center_m, written.size_m, axes, cameras, near_m)

    def _in_camera(self, views: pd.DataFrame, cameras: Cameras) -> dict[str, Floats]:
        columns = box_3d_columns(self.layout.into_camera(boxes_3d(views), cameras))
        if self.layout.has_z_up:
            given_mps = floats(views[CAMERA_VELOCITY].fillna({"vz": 0.0}), CAMERA_VELOCITY)
            columns |= columns_of(CAMERA_VELOCITY, cameras.turned_from_world(given_mps))
        if "edge_yaw" in views:
            columns["edge_yaw"] = self.layout.yaw_in_camera(floats(views, "edge_yaw"), cameras)
        return columns

    def _doubt_of_frame(self, views: pd.DataFrame) -> Misplaced | None:
        """Boxes in another frame than is said leave the images, where no later check sees them."""
        views = views.iloc[:: max(math.ceil(len(views) / MAX_TRIED), 1)]
        frame = ints(views, "frame")

        def seen(layout: BoxLayout) -> int:
            posed = layout.cameras(self.frames)
            known = posed.posed[frame]
            pixels = replace(self, layout=layout)._projected(views[known], posed[frame[known]])
            center_m = layout.into_camera(boxes_3d(views[known]), posed[frame[known]]).center_m
            is_near = np.linalg.norm(center_m, axis=1) < MAX_RANGE_M
            return int((np.isfinite(pixels[:, 0]) & is_near).sum())

        as_said = seen(self.layout)
        if as_said >= FEW_IN_VIEW * len(views):
            return None
        others = [replace(self.layout, frame=name) for name in FRAME_NAMES]
        counts = {layout: seen(layout) for layout in others if layout != self.layout}
        best = max(counts, key=counts.__getitem__)
        side, said = self.layout.side, FRAME_NAMES[self.layout.frame]
        evidence = (
            f"Of {len(views):,} tried boxes of {self.source}, {as_said:,} are in view within"
            f" {MAX_RANGE_M} m"
        )
        is_lost = as_said < MIN_SHARE_IN_VIEW * len(views)
        gains = counts[best] > MIN_GAIN_IN_VIEW * as_said
        if (is_lost and gains) or counts[best] >= NEARLY_ALL_IN_VIEW * len(views):
            return Misplaced(
                side,
                best.frame,
                f"The 3D boxes of the {side} seem to be in {FRAME_NAMES[best.frame]}, and not in"
                f" {said}.",
                f"{evidence}, and {counts[best]:,} once corrected.",
                f"Use {best.word('frame')}.",
            )
        if as_said:
            return None
        return Misplaced(
            side,
            None,
            f"The 3D boxes of the {side} do not seem to be in {said}.",
            f"{evidence}.",
            f"Say which frame they are in with {best.word('frame', 'camera')}, ego or world, give"
            " metres, and check the frames' poses.",
        )

    def _count(self, tally: _Tally, account: Account) -> None:
        """From here on, a row is a box in one camera, or a box that no camera shows."""
        side = self.layout.side
        account.take_in(side, "rows", tally.shown + tally.unseen - tally.rows)
        why = "no camera of its frame or instant shows the box"
        account.leave_out(side, "rows", "out_of_view", tally.unseen, why, tally.unseen_examples)
        why = f"the box is under min_box_px={self.projection.min_box_px:g}"
        account.leave_out(side, "rows", "too_small", tally.small, why)

    def _doubt_other_cameras(self, tally: _Tally, account: Account) -> None:
        """Boxes all around the car, filed under one of its cameras."""
        tokens = self.frames[INSTANT]
        if lost := tally.unseen_views[is_among(tokens, tokens[tally.views == 0])].sum():
            account.doubts.append(
                f"{lost:,} boxes of {self.source.name} are out of their frame's view, while"
                " other frames of that instant have no box. If the boxes are for all cameras,"
                " give their sample_token in place of frame_name."
            )


def _all_named(rows: pd.DataFrame) -> bool:
    return bool(rows["frame_name"].notna().all())
