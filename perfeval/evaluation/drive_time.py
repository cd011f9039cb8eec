"""How long the recording is, for figures per minute."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.scoring import PathSettings
from perfeval.core.tables import floats
from perfeval.evaluation.scenes import scene_ids


def minutes_by_scene(
    frames: pd.DataFrame, chosen: Mask | None = None, max_gap_s: float = PathSettings().max_gap_s
) -> Floats:
    """By scene id: the time that its frames, or the `chosen` of them, stand for.

    A frame lasts until its camera's next. The last, and one before a pause of over `max_gap_s`,
    lasts as long as that camera's frames usually do. So 40 frames at 2 Hz are 20 s. Cameras that
    record together count once. A scene is NaN if a frame of it has no time, or none has a next.
    """
    scenes, time_s = scene_ids(frames), floats(frames, "time_s")
    cameras = mounted_cameras(frames)
    order = np.lexsort((time_s, cameras))
    scenes, time_s, cameras = scenes[order], time_s[order], cameras[order]
    gaps_s = np.append(np.where(np.diff(cameras) == 0, np.diff(time_s), np.nan), np.nan)
    usual = pd.Series(gaps_s).where((gaps_s > 0) & (gaps_s <= max_gap_s))
    usual_s = usual.groupby(cameras).transform("median").to_numpy()
    lasts_s = np.nan_to_num(np.where(gaps_s <= max_gap_s, gaps_s, usual_s))
    is_timed = (np.bincount(scenes, np.isnan(time_s)) == 0) & (np.bincount(scenes, lasts_s) > 0)
    if chosen is not None:
        lasts_s = lasts_s * chosen[order]

    longest_s, period_s = np.zeros((2, len(is_timed)))
    np.maximum.at(longest_s, scenes, np.bincount(cameras, lasts_s)[cameras])
    np.fmax.at(period_s, scenes, usual_s)
    covered_s = _covered_s(scenes, time_s, lasts_s)
    # That cameras fire a little apart adds no time. That they take turns does.
    seconds = np.where(covered_s.round(6) >= (longest_s + period_s).round(6), covered_s, longest_s)
    return np.where(is_timed, seconds / 60, np.nan)


def mounted_cameras(frames: pd.DataFrame) -> Ints:
    """By frame: a number for its camera in its scene, counted from 0 in the order of the scenes."""
    camera = pd.factorize(frames["camera"], sort=True)[0] + 1
    return np.unique(scene_ids(frames) * (camera.max() + 1) + camera, return_inverse=True)[1]


def _covered_s(scenes: Ints, start_s: Floats, lasts_s: Floats) -> Floats:
    """By scene: the length of the union of its intervals."""
    order = np.lexsort((start_s, scenes))
    scenes, start_s, end_s = scenes[order], start_s[order], (start_s + lasts_s)[order]
    reached_s = pd.Series(end_s).groupby(scenes).cummax().groupby(scenes).shift().to_numpy()
    return np.bincount(scenes, np.fmax(end_s - np.fmax(start_s, reached_s), 0)).astype(float)
