"""Errors in consecutive frames that are one event: the same miss, or the same phantom."""

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints
from perfeval.core.grouping import steps_of_sorted
from perfeval.core.piles import gathered
from perfeval.core.tables import CENTER, ints
from perfeval.evaluation.path import PathScreen

NO_EVENT = -1


def phantom_events(false: pd.DataFrame, screen: PathScreen) -> Ints:
    """A number for each false detection, or `NO_EVENT` where its phantom is never in the path.

    Those beside the path are linked too, so that a phantom which strays in and out counts once.
    """
    events = np.full(len(false), NO_EVENT)
    in_path = false["in_path"].to_numpy(bool, na_value=False)
    # Most false detections have no phantom of their class in their stretch of the drive.
    kinds = _kinds(false, screen)
    rows = np.flatnonzero(np.isin(kinds, kinds[in_path]))
    del kinds
    events[rows] = _events(false, rows, screen, are_labels=False)
    is_phantom = np.zeros(len(rows) + 1, bool)  # by event. The last is for NO_EVENT
    is_phantom[events[in_path]] = True
    events[~is_phantom[events]] = NO_EVENT
    return events


def miss_events(missed: pd.DataFrame, screen: PathScreen) -> Ints:
    """A number for each label. Those without an identity are linked as phantoms are."""
    return _events(missed, np.arange(len(missed)), screen, are_labels=True)


def _kinds(table: pd.DataFrame, screen: PathScreen) -> Ints:
    """By class, then by stretch. No event has two."""
    stretch = screen.drive.stretch
    return ints(table, "cls_id") * len(stretch) + stretch[ints(table, "sample_index")]


def _events(table: pd.DataFrame, rows: Ints, screen: PathScreen, are_labels: bool) -> Ints:
    """For each of these rows of the table."""
    drive, id_name = screen.drive, "label_id" if are_labels else "detection_id"
    tracks = screen.label_tracks if are_labels else screen.detection_tracks
    table = table[[id_name, "sample_index", "cls_id", *CENTER]]
    order = np.argsort(
        ints(table, "cls_id")[rows] * len(drive.step)
        + drive.step[ints(table, "sample_index")[rows]],
        kind="stable",
    )
    events = np.empty(len(rows), np.int64)
    for step in steps_of_sorted(_kinds(table, screen)[rows[order]]):
        part = gathered(table, rows[order[step]])
        frames, of_class = ints(part, "sample_index"), ints(part, "cls_id") * len(drive.step)
        world_m = drive.ground.centers_m(part)[:, :2]
        # A phantom may stand on the road, or ride along with the car, as dirt on the lens does.
        (x_m, y_m), (cos, sin) = (world_m - drive.car_m[frames]).T, drive.heading[frames].T
        places_m = np.column_stack([world_m, cos * x_m + sin * y_m, cos * y_m - sin * x_m])
        events[order[step]] = step.start + _linked(
            of_class + drive.step[frames],
            of_class + drive.next_step[frames],
            np.array(places_m, order="C"),
            tracks.numbers(ints(part, id_name)),
            are_labels,
            float(screen.inputs.config.path.phantom_distance_m),
        )
    return events


@njit(cache=True, nogil=True)
def _linked(
    step: Ints, next_step: Ints, at_m: Floats, track: Ints, trusts_tracks: bool, limit_m: float
) -> Ints:
    """For rows that are sorted by step: the first row of all that are linked with each."""
    first = np.arange(len(step))
    for i in range(len(step)):
        for j in range(i + 1, len(step)):
            if step[j] > next_step[i]:
                break
            on_road = (at_m[i, 0] - at_m[j, 0]) ** 2 + (at_m[i, 1] - at_m[j, 1]) ** 2
            from_car = (at_m[i, 2] - at_m[j, 2]) ** 2 + (at_m[i, 3] - at_m[j, 3]) ** 2
            joins = on_road <= limit_m**2 or from_car <= limit_m**2
            if track[i] >= 0 and track[j] >= 0:
                joins = track[i] == track[j] or (joins and not trusts_tracks)
            if joins:
                a, b = i, j
                while first[a] != a:
                    a = first[a]
                while first[b] != b:
                    b = first[b]
                first[a] = first[b] = first[i] = first[j] = min(a, b)
    for i in range(len(step)):
        first[i] = first[first[i]]
    return first
