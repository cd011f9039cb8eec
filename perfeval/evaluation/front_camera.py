"""Which camera of each scene looks ahead, and which way ahead is."""

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.scoring import PathSettings
from perfeval.core.tables import floats
from perfeval.evaluation.instants import Instants
from perfeval.evaluation.scenes import scene_ids

AHEAD = "front|forward"
ASIDE = f"back|rear|side|(?:{AHEAD}).*(?:left|right)|(?:left|right).*(?:{AHEAD})"
MIN_TRAVEL_M = 2  # less may be the noise of the poses
MAX_SLIP_DEG = 10  # in bends, even a camera that looks ahead travels a little sideways


def front_cameras(
    frames: pd.DataFrame, cameras: Ints, instants: Instants, settings: PathSettings
) -> tuple[Mask, Floats]:
    """By frame: whether it is the front camera's, and if so the car's heading on the ground.

    That camera is the one that is named so, or else the one that looks most nearly where the car
    travels, or else the only one. A scene may have none.
    """
    if settings.camera is not None and not frames["camera"].eq(settings.camera).any():
        scored = listing(sorted(frames["camera"].dropna().unique()))
        raise InputError(
            f"path.camera={settings.camera} is not among the scored cameras ({scored}). Name one"
            " of them, or remove the key."
        )
    axis = instants.ground.cameras.world_from_camera[:, :2, 2] @ np.array([1, 1j])
    axis = np.exp(1j * np.angle(axis))
    travel_m = _travel_m(frames, cameras, instants, axis, settings.max_gap_s)
    off_axis_rad, has_moved = np.angle(travel_m), np.abs(travel_m) >= MIN_TRAVEL_M

    firsts = np.unique(cameras, return_index=True)[1]
    scenes, names = scene_ids(frames)[firsts], frames["camera"].take(firsts).fillna("")
    is_aside = names.str.contains(ASIDE, case=False).to_numpy()
    is_given = names.isin([settings.camera]).to_numpy()
    is_named = is_given | (names.str.contains(AHEAD, case=False).to_numpy() & ~is_aside)
    # Where each frame is a scene of its own, a scene's only camera may be any of the car's.
    is_alone = (np.bincount(scenes) == 1)[scenes] & ~is_aside
    is_alone &= (np.bincount(cameras) > 1) | (names.nunique() == 1)
    # Frames without a camera's name may be of several.
    slots = np.unique(cameras * instants.count + instants.of_frame) // instants.count
    is_fit = (np.bincount(slots) == np.bincount(cameras)) & (is_named | has_moved | is_alone)

    closeness = np.where(is_named, names.str.len(), np.abs(off_axis_rad))
    order = np.lexsort((closeness, ~(has_moved | is_named), ~is_named, ~is_given, ~is_fit, scenes))
    is_front = np.zeros(len(firsts), bool)
    is_front[order[np.unique(scenes[order], return_index=True)[1]]] = True
    is_turned = has_moved & ~is_named & (np.abs(off_axis_rad) > np.radians(MAX_SLIP_DEG))
    heading = axis * np.exp(1j * off_axis_rad * is_turned)[cameras]
    return (is_front & is_fit)[cameras], np.column_stack([heading.real, heading.imag])


def _travel_m(
    frames: pd.DataFrame, cameras: Ints, instants: Instants, axis: np.ndarray, max_gap_s: float
) -> np.ndarray:
    """By camera, as a complex number: how far the car went along its axis, and to its left."""
    time_s = floats(frames, "time_s")
    order = np.lexsort((time_s, cameras))
    steps_m = np.diff(instants.ground.origin_m[order, :2] @ np.array([1, 1j]))
    follows = (np.diff(cameras[order]) == 0) & (np.diff(time_s[order]) <= max_gap_s)
    midway = np.exp(1j * np.angle(axis[order[:-1]] + axis[order[1:]]))
    travel_m = np.zeros(cameras.max() + 1, complex)
    np.add.at(travel_m, cameras[order[1:]][follows], (steps_m / midway)[follows])
    return travel_m
