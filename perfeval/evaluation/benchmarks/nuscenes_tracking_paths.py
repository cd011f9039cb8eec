"""What the nuScenes devkit does to tracks before it matches them: one score each, and no gaps.

Boxes have `scene_id`, `sample` (numbered by scene, then time), `track` (a number that no other
scene has), `cls_id`, a centre and `confidence`. The devkit's result depends on the last bit of a
score and on the order of a sample's labels, so both are as it has them.
"""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints
from perfeval.core.tables import CENTER, columns_of, floats, ints


def with_track_scores(boxes: pd.DataFrame) -> pd.DataFrame:
    """Each box gets the mean confidence of its track."""
    tracks, confidence = ints(boxes, "track"), floats(boxes, "confidence")
    order = np.lexsort((ints(boxes, "sample"), tracks))
    lengths = np.bincount(tracks)[tracks[order]]
    scores = np.empty(len(boxes))
    for length in np.unique(lengths):  # as rows of a matrix, they are added up as `np.mean` does
        rows = order[lengths == length].reshape(-1, length)
        scores[rows] = confidence[rows].mean(axis=1, keepdims=True)
    return boxes.assign(confidence=scores)


def with_gaps_filled(boxes: pd.DataFrame, times_us: Ints) -> pd.DataFrame:
    """A sample's new boxes follow its others, in the order in which their tracks began."""
    tracks, samples = ints(boxes, "track"), ints(boxes, "sample")
    order = np.lexsort((samples, tracks))
    missing = np.where(np.diff(tracks[order]) == 0, np.maximum(np.diff(samples[order]) - 1, 0), 0)
    gaps = np.repeat(np.arange(len(missing)), missing)
    before, after = order[gaps], order[gaps + 1]
    filled = spans(samples[order[:-1]] + 1, missing)
    # The devkit has the weights the wrong way round: the nearer box weighs less.
    start_us, end_us = times_us[samples[before]], times_us[samples[after]]
    weight = ((end_us - times_us[filled]) / (end_us - start_us))[:, None]
    columns = [*CENTER, "confidence"]
    values = floats(boxes, columns)
    between: Floats = (1 - weight) * values[before] + weight * values[after]
    new = boxes.iloc[after].assign(sample=filled, **columns_of(columns, between))
    first = order[np.searchsorted(tracks[order], tracks[after])]
    return pd.concat([boxes, new.iloc[np.lexsort((first, samples[first]))]], ignore_index=True)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each, one after the other."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
