"""Which objects are in the car's path, and how soon it would reach them. See docs/path.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.footprints import Footprints, ground_distance_m
from perfeval.core.piles import Piles, SortedStack, rows_per_pile
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.spooling import counted, stacked, steps
from perfeval.core.tables import CAMERA_VELOCITY, CENTER, identities, ints, velocities_mps
from perfeval.evaluation.drive import Drive, slopes
from perfeval.evaluation.drive_time import minutes_by_scene
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.lines import gaps_m

PATH_COLUMNS = {
    "in_path": "boolean",
    **dict.fromkeys(["gap_m", "closing_speed_mps", "ttc_s"], "float64"),
    "critical": "boolean",
}
NO_TRACK = -1
FOLLOWED_ROW_BYTES = 200  # with all that is worked out of it
DECIMALS = 6  # so that what stands still does not close by a rounding error


@dataclass(frozen=True)
class Tracks:
    """Of those labels, or detections, that have an identity and a place."""

    table: pd.DataFrame  # by rising `row`, with `number` and `closing_speed_mps`

    def numbers(self, rows: Ints) -> Ints:
        return self._values("number", rows, NO_TRACK)

    def closing_speeds_mps(self, rows: Ints) -> Floats:
        return self._values("closing_speed_mps", rows, np.nan)

    def _values(self, name: str, rows: Ints, untracked: float) -> np.ndarray:
        if self.table.empty:
            return np.full(len(rows), untracked)
        tracked = ints(self.table, "row")
        places = np.searchsorted(tracked[:-1], rows)
        return np.where(tracked[places] == rows, self.table[name].to_numpy()[places], untracked)


@dataclass(frozen=True)
class PathScreen:
    """It goes by the inputs alone, so all views of a run can share one."""

    inputs: Inputs
    drive: Drive
    label_tracks: Tracks
    labels: pd.DataFrame  # PATH_COLUMNS, by `label_id`

    @classmethod
    def of(cls, inputs: Inputs) -> "PathScreen":
        settings, labels = inputs.config, inputs.labels.rows
        drive = Drive.of(inputs.dataset.frames, settings)
        tracks = _tracks(labels, ["track_id", "cls_id"], drive, settings)

        def columns_of(step: slice) -> pd.DataFrame:
            rows, ids = labels.iloc[step], np.arange(step.start, step.stop)
            footprints, frames = drive.ground.footprints(rows), ints(rows, "sample_index")
            closing_mps = tracks.closing_speeds_mps(ids)
            return pd.DataFrame(_columns(footprints, frames, closing_mps, drive, settings))

        return cls(inputs, drive, tracks, stacked(map(columns_of, steps(len(labels)))))

    @cached_property
    def detection_tracks(self) -> Tracks:
        rows = self.inputs.detections.rows
        return _tracks(rows, ["track_id", "cls_id", "roi"], self.drive, self.inputs.config)

    @cached_property
    def knows_critical(self) -> bool:
        """Whether any label has all that it takes: a 3D box, a path, an identity and times."""
        return bool(
            (self.labels["in_path"].notna() & self.labels["closing_speed_mps"].notna()).any()
        )

    @cached_property
    def _all_minutes(self) -> Floats:
        return self._minutes(self.drive.has_path)

    def minutes(self, chosen: Mask) -> Floats:
        """By scene, of the chosen frames that have a path. 0 for a scene without times."""
        return self._all_minutes if chosen.all() else self._minutes(chosen & self.drive.has_path)

    def _minutes(self, chosen: Mask) -> Floats:
        frames, max_gap_s = self.inputs.dataset.frames, self.inputs.config.path.max_gap_s
        frames = frames.assign(time_s=frames["time_s"].mask(np.isnan(self.drive.time_s)))
        return np.nan_to_num(minutes_by_scene(frames, chosen, max_gap_s))

    def with_label_columns(self, labels: pd.DataFrame) -> pd.DataFrame:
        ids = ints(labels, "label_id")
        return labels.assign(**{name: self.labels[name].array.take(ids) for name in PATH_COLUMNS})

    def with_detection_columns(self, detections: pd.DataFrame) -> pd.DataFrame:
        """They have their boxes. One without a track closes as its own velocity says, if any."""
        drive, ids = self.drive, ints(detections, "detection_id")
        footprints, frames = drive.ground.footprints(detections), ints(detections, "sample_index")
        closing_mps = self.detection_tracks.closing_speeds_mps(ids)
        given = self.inputs.detections.rows[CAMERA_VELOCITY]
        rows = np.flatnonzero(np.isnan(closing_mps) & np.isfinite(given["vx"].to_numpy()[ids]))
        over_ground_mps = drive.ground.cameras[frames[rows]].turned_into_world(
            velocities_mps(given.take(ids[rows]))
        )
        toward_mps = drive.velocity_mps[frames[rows]] - over_ground_mps[:, :2]
        sight_m = footprints.center_m[rows, :2] - drive.car_m[frames[rows]]
        with np.errstate(invalid="ignore"):
            closing_mps[rows] = (toward_mps * sight_m).sum(axis=1) / np.hypot(*sight_m.T)
        return detections.assign(
            **_columns(footprints, frames, closing_mps, drive, self.inputs.config)
        )


def timing(gap_m: Floats, closing_mps: Floats, settings: ScoringSettings) -> dict[str, Any]:
    """The columns that go by the speed, with `critical` as for an object in the path."""
    closing_mps = closing_mps.round(DECIMALS) + 0.0
    ttc_s = (gap_m / np.where(closing_mps > 0, closing_mps, np.nan)).round(DECIMALS)
    is_soon = _flags(ttc_s < settings.path.ttc_s, np.isnan(closing_mps + gap_m))
    is_near = _flags(gap_m < settings.path.near_m, np.isnan(gap_m))
    return {"closing_speed_mps": closing_mps, "ttc_s": ttc_s, "critical": is_soon | is_near}


def _columns(
    footprints: Footprints,
    frames: Ints,
    closing_mps: Floats,
    drive: Drive,
    settings: ScoringSettings,
) -> dict[str, Any]:
    gap_m = gaps_m(footprints, np.take(drive.front_m, frames, axis=0)).round(DECIMALS)
    is_near = drive.lines.near(footprints, frames, settings.path.half_width_m)
    in_path, timed = _flags(is_near, np.isnan(gap_m)), timing(gap_m, closing_mps, settings)
    return {"in_path": in_path, "gap_m": gap_m, **timed, "critical": in_path & timed["critical"]}


def _flags(holds: Mask, unknown: Mask) -> Any:
    """Under `&` and `|` these stay unknown just where the unknown part would decide."""
    return pd.arrays.BooleanArray(holds, unknown)


def _tracks(rows: pd.DataFrame, keys: list[str], drive: Drive, settings: ScoringSettings) -> Tracks:
    """No track leaves its stretch of the drive, so a few stretches are followed at a time."""
    if not any(rows["track_id"].iloc[step].count() for step in steps(len(rows))):
        return Tracks(pd.DataFrame())
    rows_per_step = rows_per_pile(FOLLOWED_ROW_BYTES)
    sizes = np.bincount(drive.stretch, counted(rows["sample_index"], len(drive.stretch)))
    pile_of_stretch = pd.factorize((np.cumsum(sizes) - sizes) // rows_per_step)[0]
    piles = Piles(pile_of_stretch.max() + 1)
    for step in steps(len(rows)):
        part = rows[["sample_index", *keys, *CENTER]].iloc[step]
        is_usable = identities(part).notna() & part["z"].notna() & (part["sample_index"] >= 0)
        part = part.assign(row=np.arange(step.start, step.stop))[is_usable]
        piles.add(part, pile_of_stretch[drive.stretch[ints(part, "sample_index")]])

    bounds = np.arange(rows_per_step, len(rows), rows_per_step)
    by_row = SortedStack(
        bounds, lambda part: ints(part, "row"), lambda pile: np.argsort(ints(pile, "row"))
    )
    first_number = 0
    for pile in piles:
        if len(pile):
            by_row.add(_followed(pile, keys, first_number, drive, settings))
            first_number += len(pile)
    return Tracks(by_row.table() if first_number else pd.DataFrame())


def _followed(
    rows: pd.DataFrame, keys: list[str], first_number: int, drive: Drive, settings: ScoringSettings
) -> pd.DataFrame:
    """A track passes from camera to camera, unless its id names two objects at one instant."""
    frames, center_m = ints(rows, "sample_index"), drive.ground.centers_m(rows)
    track, step = drive.stretch[frames], drive.step[frames]
    for key in keys:
        track = _split(track, pd.factorize(rows[key])[0])

    def sightings(track: Ints) -> tuple[Ints, Ints, Mask]:
        """For a track at an instant: a row. For a row: that sighting, and if it is elsewhere."""
        _, firsts, sighting = np.unique(track * len(drive.step) + step, True, True)
        apart_m = ground_distance_m(center_m, center_m[firsts[sighting]])
        return firsts, sighting, apart_m > settings.merge_distance_m

    firsts, sighting, is_elsewhere = sightings(track)
    if is_elsewhere.any():
        is_shared = np.isin(track, track[is_elsewhere])
        track = _split(track, np.where(is_shared, drive.camera[frames], -1))
        firsts, sighting, is_elsewhere = sightings(track)
    ranges_m = ground_distance_m(center_m, drive.car_m[frames])
    range_m = np.bincount(sighting, ranges_m) / np.bincount(sighting)
    range_m[sighting[is_elsewhere]] = np.nan
    time_s = drive.time_s[frames[firsts]]
    closing_mps = -slopes(range_m, time_s, track[firsts], settings.path.max_gap_s)[sighting]
    number = np.where(np.isnan(range_m[sighting]), NO_TRACK, first_number + track)
    return rows[["row"]].assign(number=number, closing_speed_mps=closing_mps)


def _split(groups: Ints, codes: Ints) -> Ints:
    """New numbers for each group and code. A code may be -1."""
    return pd.factorize(groups * (codes.max() + 2) + codes + 1)[0]
