"""Which frame follows which."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.tables import floats

NO_FRAME = -1


def next_in_time(frames: pd.DataFrame) -> Ints:
    """By frame: the next of its scene and camera, or NO_FRAME."""
    scene, camera = (pd.factorize(frames[name])[0] for name in ("scene", "camera"))
    time_s = floats(frames, "time_s")
    order = np.lexsort((time_s, camera, scene))
    first, second = order[:-1], order[1:]
    follows = (scene[first] == scene[second]) & (camera[first] == camera[second])
    follows &= time_s[second] > time_s[first]
    return _links(first[follows], second[follows], len(frames))


def next_by_name(frames: pd.DataFrame) -> Ints:
    """Shorter names come first, so that frame 10 follows frame 9."""
    order = np.argsort(frames["frame_name"].str.len().to_numpy(), kind="stable")
    return _links(order[:-1], order[1:], len(frames))


def previous(following: Ints) -> Ints:
    linked = np.flatnonzero(following != NO_FRAME)
    return _links(following[linked], linked, len(following))


def _links(sources: Ints, targets: Ints, frame_count: int) -> Ints:
    links = np.full(frame_count, NO_FRAME)
    links[sources] = targets
    return links
