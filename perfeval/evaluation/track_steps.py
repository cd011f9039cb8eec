"""The labels that count, strung into tracks: a step for each moment in which a track counts."""

import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.grouping import rows_of_groups
from perfeval.core.piles import gathered
from perfeval.core.spooling import Stack
from perfeval.core.tables import POSE_POSITION, POSE_ROTATION, floats, identities, ints
from perfeval.evaluation.drive_time import mounted_cameras
from perfeval.evaluation.instants import Instants
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.scenes import scene_ids
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.track_histories import histories

# A column of the labels in a comparison: whether the other run found them.
FOUND_BY_OTHER = "found_by_other"
FOLLOWED = ["sample_index", "scene_id", "cls_id", "track_id", "found_at_conf", "range_m", "ttc_s"]
# Instants join only cameras that stand in a world. Moments go by time alone, so any pose will do.
_UPRIGHT = dict(zip([*POSE_POSITION, *POSE_ROTATION], (0, 0, 0, 1, -1, 0, 0), strict=True))


@dataclass(frozen=True)
class Clock:
    """By frame. A *drive* is a scene, or in an image one camera's frames of it.

    A *moment* is a frame, or on the ground all cameras' frames of one time.
    """

    drive: Ints
    moment: Ints  # counted through all drives, in the order of time
    time_s: Floats  # of the moment. NaN throughout a scene that cannot be put in order
    next_moment: Ints  # when this frame's camera looks again
    lasts_s: Floats  # until then
    is_merged: Mask  # whether the view has already merged the copies of the moment's objects

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Clock":
        frames, settings = outcomes.frames, outcomes.settings
        scene, time_s = scene_ids(frames), floats(frames, "time_s")
        of_camera = mounted_cameras(frames)
        drive, instant, is_merged = of_camera, np.arange(len(frames)), np.ones(len(frames), bool)
        if outcomes.protocol.space is Space.GROUND:
            drive, is_merged = scene, outcomes.screen.drive.ground.in_world
            instant = Instants.among(frames.assign(**_UPRIGHT), settings).of_frame
        first_frame = np.unique(instant, return_index=True)[1]
        starts_s = pd.Series(time_s).groupby(instant).min().to_numpy()
        order = np.lexsort((starts_s, drive[first_frame]))
        moment, moment_s = np.argsort(order)[instant], starts_s[order]
        moment_drive = drive[first_frame][order]

        goes_on, max_gap_s = np.append(np.diff(moment_drive) == 0, False), settings.path.max_gap_s
        next_moment = _next_looks(of_camera, moment, goes_on)
        lasts_s = np.where(next_moment > moment, moment_s[next_moment] - moment_s[moment], np.nan)
        # As for the minutes of a drive: its last frame, and one before a pause, last as is usual.
        is_pause = lasts_s > max_gap_s
        next_moment[is_pause], lasts_s[is_pause] = moment[is_pause], np.nan
        usual_s = pd.Series(lasts_s).groupby(drive).transform("median").to_numpy()
        lasts_s = np.where(np.isnan(lasts_s), usual_s, lasts_s)

        is_repeated = goes_on & (np.diff(moment_s, append=np.nan) == 0)
        is_unclear = np.isnan(time_s) | is_repeated[moment] | (is_pause & np.isnan(usual_s))
        is_untimed = np.bincount(scene, is_unclear) > 0
        # A pause is no delay, so it lasts as long as any other step.
        gaps_s = np.diff(moment_s, append=np.nan)
        paused_s = np.where(goes_on & (gaps_s > max_gap_s), gaps_s - usual_s[first_frame][order], 0)
        pauses_s = pd.Series(np.nan_to_num(paused_s))
        moment_s = moment_s - (pauses_s.groupby(moment_drive).cumsum() - pauses_s).to_numpy()
        time_s, lasts_s = np.where(is_untimed[scene], np.nan, [moment_s[moment], lasts_s])
        return cls(drive, moment, time_s, next_moment, lasts_s, is_merged)


def _next_looks(camera: Ints, moment: Ints, goes_on: Mask) -> Ints:
    """After a camera's last frame it is the drive's next moment, and after that its own."""
    looks, look_of_frame = np.unique(camera * len(goes_on) + moment, return_inverse=True)
    cameras, moments = np.divmod(looks, len(goes_on))
    looks_again = np.append(np.diff(cameras) == 0, False)
    following: Ints = np.where(looks_again, np.roll(moments, -1), moments + goes_on[moments])
    return following[look_of_frame]


@dataclass(frozen=True)
class Tracks:
    steps: pd.DataFrame  # by `track`, then in time. Indexed by the row in `Outcomes.labels`
    without_id: int  # labels that are in no track
    ambiguous: int  # and those whose id names two objects at once
    timed_scenes: Mask  # whose labels, if any, can be followed in time

    @cached_property
    def histories(self) -> pd.DataFrame:
        return histories(self.steps)

    def steps_of(self, track: Any) -> pd.DataFrame:
        start, end = np.searchsorted(ints(self.steps, "track"), [track, track + 1])
        return self.steps[start:end]

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Tracks":
        """Made once, for the metrics and the tables alike, and let go with the outcomes."""
        if id(outcomes) not in _made:
            _made[id(outcomes)] = cls._made_of(outcomes)
            weakref.finalize(outcomes, _made.pop, id(outcomes), None)
        return _made[id(outcomes)]

    @classmethod
    def _made_of(cls, outcomes: Outcomes) -> "Tracks":
        labels, clock = outcomes.labels, Clock.of(outcomes)
        has_id = identities(labels).notna().to_numpy() & outcomes.inputs.dataset.has_scenes
        columns = [*FOLLOWED, *([FOUND_BY_OTHER] if FOUND_BY_OTHER in labels else [])]
        followed = labels[columns].assign(**_errors(outcomes))
        stack, track_count, ambiguous = Stack(), 0, 0
        for rows in rows_of_groups(clock.drive[ints(labels, "sample_index")], has_id):
            part, left_out = _strung(gathered(followed, rows).assign(row=rows), outcomes, clock)
            stack.add(part.assign(track=part["track"] + track_count))
            track_count += ints(part, "track").max(initial=-1) + 1
            ambiguous += left_out
        table = stack.table()
        steps = table.drop(columns="row").set_axis(pd.Index(ints(table, "row"), copy=False))

        scenes = scene_ids(outcomes.frames)
        is_timed = np.bincount(scenes, np.isnan(clock.time_s)) == 0
        is_labelled, is_followed = (
            np.bincount(ints(table, "scene_id"), minlength=len(is_timed)) > 0
            for table in (labels, steps)
        )
        return cls(steps, int((~has_id).sum()), ambiguous, is_timed & (is_followed | ~is_labelled))


_made: dict[int, Tracks] = {}


def _changes(keys: Ints) -> Mask:
    changes: Mask = np.diff(keys, prepend=-1) != 0
    return changes


def _errors(outcomes: Outcomes) -> dict[str, pd.Series]:
    """By label."""
    records, index = outcomes.records, outcomes.labels.index
    depth_m, heading_deg = np.full((2, len(index)), np.nan)
    depth_m[records.index] = records["z_signed_m"].where(records["position_eligible"])
    turn_deg = records["pred_yaw_deg"] - records["gt_yaw_deg"]
    heading_deg[records.index] = turn_deg.where(records["is_3d"])
    errors = {"depth_error_m": depth_m, "heading_error_deg": heading_deg}
    return {name: pd.Series(values, index, copy=False) for name, values in errors.items()}


def _strung(labels: pd.DataFrame, outcomes: Outcomes, clock: Clock) -> tuple[pd.DataFrame, int]:
    """The steps of whole drives' labels that have an id, and how many of those are ambiguous."""
    identity = pd.factorize(labels["track_id"], sort=True)[0]
    frame, found = ints(labels, "sample_index"), labels["found_at_conf"].to_numpy()
    of_class = clock.drive[frame] * len(outcomes.taxonomy.classes) + ints(labels, "cls_id")
    name = of_class * (identity.max(initial=0) + 1) + identity
    rows = np.lexsort((~found, clock.moment[frame], name))
    frame, begins = frame[rows], _changes(name[rows])
    track = np.cumsum(begins) - 1

    # Cameras without poses each keep their copy of an object. Any one of them may find it.
    is_copy = ~begins & ~_changes(clock.moment[frame])
    in_one_frame = pd.Index(track * len(clock.drive) + frame).duplicated()
    is_ambiguous = np.isin(track, track[in_one_frame | is_copy & clock.is_merged[frame]])
    kept = ~is_copy & ~is_ambiguous
    steps = _steps(labels, clock, rows[kept], np.cumsum(begins[kept]) - 1)
    if FOUND_BY_OTHER in labels:
        step = np.cumsum(~is_copy) - 1
        by_other = np.bincount(step, labels[FOUND_BY_OTHER].to_numpy()[rows]) > 0
        steps[FOUND_BY_OTHER] = by_other[step[kept]]
    return steps, int(is_ambiguous.sum())


def _steps(labels: pd.DataFrame, clock: Clock, rows: Ints, track: Ints) -> pd.DataFrame:
    frame = ints(labels, "sample_index")[rows]
    time_s = clock.time_s[frame]
    # Another camera may see it sooner than its own looks again.
    until_next_s = np.where(np.diff(track, append=-1) == 0, np.diff(time_s, append=np.nan), np.nan)
    measures = "range_m", "ttc_s", "depth_error_m", "heading_error_deg"
    columns = {
        "row": ints(labels, "row")[rows],
        "track": track,
        "scene_id": ints(labels, "scene_id")[rows],
        "moment": clock.moment[frame],
        "next_moment": clock.next_moment[frame],
        "time_s": time_s,
        "lasts_s": np.fmin(clock.lasts_s[frame], until_next_s),
        "found": labels["found_at_conf"].to_numpy()[rows],
        **{name: floats(labels, name)[rows] for name in measures},
    }
    return pd.DataFrame(columns, copy=False)
