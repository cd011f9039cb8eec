"""The recorded drive: when each frame is, where the car was then, and where it went on to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.tables import floats
from perfeval.evaluation.drive_time import mounted_cameras
from perfeval.evaluation.front_camera import front_cameras
from perfeval.evaluation.instants import Ground, Instants
from perfeval.evaluation.lines import Lines
from perfeval.evaluation.scenes import scene_ids

MIN_REVERSING_MPS, MIN_REVERSED_M = 0.3, 2.0


@dataclass(frozen=True)
class Drive:
    """By frame, on its ground. An instant's frames all go by the front camera's. NaN is unknown."""

    ground: Ground
    camera: Ints  # a number for its camera in its scene
    stretch: Ints  # frames on one ground, with no pause between them
    time_s: Floats
    step: Ints  # the instants, numbered in the order of stretch and time
    next_step: Ints  # of its camera's next frame in the stretch, or else its own
    car_m: Floats  # (N, 2); or the camera, where the car's position is not given
    front_m: Floats  # (N, 2): the front camera
    heading: Floats  # (N, 2), of length 1
    velocity_mps: Floats  # (N, 2)
    lines: Lines

    @classmethod
    def of(cls, frames: pd.DataFrame, settings: ScoringSettings) -> "Drive":
        instants, camera = Instants.among(frames, settings), mounted_cameras(frames)
        ground, max_gap_s = instants.ground, settings.path.max_gap_s
        is_front, heading = front_cameras(frames, camera, instants, settings.path)
        by_instant = np.lexsort((camera, ~is_front, instants.of_frame))
        leaders = by_instant[np.unique(instants.of_frame[by_instant], return_index=True)[1]]
        leader = leaders[instants.of_frame]

        time_s = floats(frames, "time_s")[leader]
        # Two instants of one camera at the same time cannot be put in order.
        looks = pd.DataFrame(
            {"camera": camera, "time_s": time_s, "instant": leader}
        ).drop_duplicates()
        unordered = looks["camera"][
            looks.duplicated(["camera", "time_s"]) & looks["time_s"].notna()
        ]
        scenes = scene_ids(frames)
        time_s[np.isin(scenes, scenes[unordered.index])] = np.nan
        on_ground = np.where(ground.in_world, scenes, camera + len(frames))
        order = np.lexsort((~is_front, leader, time_s, on_ground))
        gaps_s, same_instant = np.diff(time_s[order]), np.diff(leader[order]) == 0
        goes_on = same_instant | ((np.diff(on_ground[order]) == 0) & (gaps_s <= max_gap_s))
        stretch, step = np.empty((2, len(frames)), np.int64)
        stretch[order] = np.append(0, np.cumsum(~goes_on))
        step[order] = np.append(0, np.cumsum(~(same_instant | (goes_on & (gaps_s == 0)))))

        route = order[is_front[order]]
        velocity_mps = np.full((len(frames), 2), np.nan)
        for axis in (0, 1):
            velocity_mps[route, axis] = slopes(
                ground.origin_m[route, axis], time_s[route], stretch[route], max_gap_s
            )
        is_reversing = (velocity_mps * heading).sum(axis=1) < -MIN_REVERSING_MPS
        # Noise in a pose, or rolling back at a stop, must not turn the path round.
        moved_m = np.diff(ground.origin_m[route, :2], axis=0)
        ahead_m = (moved_m * heading[route[1:]]).sum(axis=1) * (np.diff(stretch[route]) == 0)
        gained_m = np.bincount(stretch[route[1:]], np.nan_to_num(ahead_m), stretch.max() + 1)
        is_reversing &= gained_m[stretch] < -MIN_REVERSED_M
        onward = np.where(is_reversing[:, None], -heading, heading)
        # Poses that never change may be the cameras' mounts, which tell nothing of the speed.
        has_moved = np.bincount(stretch, np.abs(velocity_mps).sum(axis=1) > 0) > 0
        velocity_mps[~has_moved[stretch]] = np.nan

        states = [ground.origin_m[:, :2], ground.cameras.position_m[:, :2], heading, velocity_mps]
        state, passed = _between(route, np.hstack(states), step, stretch, time_s)
        car_m, front_m, heading, velocity_mps = np.hsplit(state, len(states))
        car_m = np.where(np.isnan(car_m), ground.origin_m[leader, :2], car_m)
        route = route if len(route) else order[:1]
        lines = Lines.along(
            car_m[route], stretch[route], onward[route], car_m, passed, settings.path.length_m
        )
        return cls(
            ground=ground,
            camera=camera,
            stretch=stretch,
            time_s=time_s,
            step=step,
            next_step=_next_steps(step, camera, stretch),
            car_m=car_m,
            front_m=front_m,
            heading=heading / np.hypot(*heading.T)[:, None],
            velocity_mps=velocity_mps,
            lines=lines,
        )

    @property
    def has_path(self) -> Mask:
        return np.isfinite(self.front_m[:, 0])

    @property
    def is_in_sequence(self) -> Mask:
        """Whether its stretch has more than one instant."""
        return np.bincount(self.stretch, self.next_step > self.step)[self.stretch] > 0

    @property
    def is_straight(self) -> Mask:
        """Where the path is taken to be straight ahead, for want of poses in order of time."""
        return self.has_path & ~(self.ground.in_world & self.is_in_sequence)


def slopes(values: Floats, time_s: Floats, series: Ints, max_gap_s: float) -> Floats:
    """The rate of change in rows that are sorted by series and time. NaN without a neighbour.

    It is that of the parabola through a row and its two neighbours, so uneven times do not bias it.
    """
    if not len(values):
        return values
    gaps_s = np.diff(time_s)
    gaps_s = np.where((np.diff(series) == 0) & (gaps_s > 0) & (gaps_s <= max_gap_s), gaps_s, np.nan)
    rates = np.pad(np.diff(values) / gaps_s, 1, constant_values=np.nan)
    gaps_s = np.pad(gaps_s, 1, constant_values=np.nan)
    before, after = rates[:-1], rates[1:]
    both = (before * gaps_s[1:] + after * gaps_s[:-1]) / (gaps_s[:-1] + gaps_s[1:])
    return np.where(np.isnan(before), after, np.where(np.isnan(after), before, both))


def _between(
    route: Ints, state: Floats, step: Ints, stretch: Ints, time_s: Floats
) -> tuple[Floats, Ints]:
    """Each frame's state, from the route's frames around it, and its place on the route."""
    if not len(route):
        return np.full_like(state, np.nan), np.zeros_like(step)
    passed = np.maximum(np.searchsorted(step[route], step, "right") - 1, 0)
    before, after = route[passed], route[np.minimum(passed + 1, len(route) - 1)]
    is_between = (step[before] < step) & (step < step[after]) & (stretch[before] == stretch[after])
    span_s = np.where(is_between, time_s[after] - time_s[before], np.nan)
    share = ((time_s - time_s[before]) / span_s)[:, None]
    mixed = state[before] + share * (state[after] - state[before])
    return np.where((step[before] == step)[:, None], state[before], mixed), passed


def _next_steps(step: Ints, camera: Ints, stretch: Ints) -> Ints:
    order = np.lexsort((step, camera))
    follows = (np.diff(camera[order]) == 0) & (np.diff(stretch[order]) == 0)
    next_step = step.copy()
    next_step[order[:-1][follows]] = step[order[1:][follows]]
    return next_step
