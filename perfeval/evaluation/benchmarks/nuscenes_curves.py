"""One class's AP and errors as nuScenes defines them, for all draws in one pass over its boxes.

The devkit interpolates linearly between the points of its curves, one point a prediction, and
reads them at each percent of recall. Here only the two points around each reading are formed. A
scene that a draw holds several times gives that many copies of each prediction, one after another.
"""

import numpy as np
from numba import njit

from perfeval.core.geometry import Floats, Ints
from perfeval.evaluation.benchmarks.nuscenes_matching import DISTANCES_M, ERROR_DISTANCE, Bits
from perfeval.evaluation.resampling import Weights

RECALLS = np.linspace(0, 1, 101)[11:]  # those above 10 %, with the devkit's own rounding
MIN_PRECISION = 0.1
NEVER = np.iinfo(np.int32).max


@njit(cache=True, nogil=True)
def class_aps(
    scenes: Ints, confidence: Floats, hits: Bits, label_counts: Floats, weights: Weights
) -> tuple[Floats, Floats]:
    """From predictions by rank: (distances, draws) APs, and (draws, RECALLS) confidences.

    The confidences are at ERROR_DISTANCE, and 0 for a recall that is not reached.
    """
    shape = len(DISTANCES_M), weights.shape[1]
    aps, confidences = np.zeros(shape), np.zeros((shape[1], len(RECALLS)))
    passed, found = np.zeros(shape[1], np.int32), np.zeros(shape, np.int32)
    reading = np.zeros(shape, np.int32)  # the next of RECALLS
    due = np.empty(shape, np.int32)  # it is read when more than this many labels are found
    for draw in range(shape[1]):
        due[:, draw] = _found_at(0, label_counts[draw])

    for row in range(len(scenes)):
        copies = weights[scenes[row]]
        for step in range(shape[0]):
            if not hits[row] >> step & 1:
                continue
            step_found, step_due = found[step], due[step]
            for draw in range(shape[1]):
                step_found[draw] += copies[draw]
            for draw in range(shape[1]):
                while step_found[draw] > step_due[draw]:
                    # The recall lies between the point before a copy of this row, and the copy's.
                    true, labels = step_due[draw], label_counts[draw]
                    earlier_copies = true - (step_found[draw] - copies[draw])
                    count = passed[draw] + earlier_copies
                    past = RECALLS[reading[step, draw]] - true / labels
                    width = (true + 1) / labels - true / labels
                    before = true / count if count else 1.0
                    precision = ((true + 1) / (count + 1) - before) / width * past + before
                    aps[step, draw] += max(precision - MIN_PRECISION, 0)
                    if step == ERROR_DISTANCE:
                        previous = row
                        if count and not earlier_copies:
                            previous = _last_held(scenes, weights, draw, row)
                        slope = (confidence[row] - confidence[previous]) / width
                        confidences[draw, reading[step, draw]] = slope * past + confidence[previous]
                    reading[step, draw] += 1
                    step_due[draw] = _found_at(reading[step, draw], labels)
        for draw in range(shape[1]):
            passed[draw] += copies[draw]

    # A recall that is reached exactly, and never passed, is read at the very last prediction.
    for step in range(shape[0]):
        for draw in np.flatnonzero(found[step]):
            true, last = found[step, draw], reading[step, draw]
            if true / label_counts[draw] == RECALLS[last]:
                aps[step, draw] += max(true / passed[draw] - MIN_PRECISION, 0)
                if step == ERROR_DISTANCE:
                    lowest = _last_held(scenes, weights, draw, len(scenes))
                    confidences[draw, last] = confidence[lowest]
    return aps / len(RECALLS) / (1 - MIN_PRECISION), confidences


@njit(cache=True, nogil=True, inline="always")
def _found_at(reading: int, labels: float) -> int:
    """The most true positives whose recall, as a float, is not above that reading's."""
    if not labels:
        return NEVER
    true = int(RECALLS[reading] * labels + 0.5)
    return true - 1 if true / labels > RECALLS[reading] else true


@njit(cache=True, nogil=True, inline="always")
def _last_held(scenes: Ints, weights: Weights, draw: int, stop: int) -> int:
    row = stop - 1
    while not weights[scenes[row], draw]:
        row -= 1
    return row


@njit(cache=True, nogil=True)
def class_errors(
    scenes: Ints, confidence: Floats, errors: Floats, confidences: Floats, weights: Weights
) -> Floats:
    """From matches by rank and their (N, kinds) errors: (kinds, draws) means over the recalls.

    At each recall, the running mean of an error is read by the confidence that was reached there.
    """
    kinds, draws = errors.shape[1], weights.shape[1]
    sums, counts = np.zeros((kinds, draws)), np.zeros((kinds, draws), np.int32)
    totals, reading = np.zeros((kinds, draws)), np.zeros(draws, np.int32)
    readings = np.full(draws, len(RECALLS))  # up to the last confidence that is not 0
    for draw in range(draws):
        while readings[draw] and confidences[draw, readings[draw] - 1] == 0:
            readings[draw] -= 1
    due = np.where(readings > 0, confidences[:, 0], -np.inf)

    for row in range(len(scenes)):
        copies, here = weights[scenes[row]], confidence[row]
        for draw in range(draws):
            while due[draw] >= here and copies[draw]:
                share = 0.0  # of the way back to the match before
                if counts[0, draw]:  # the first kind is never NaN
                    above = confidence[_last_held(scenes, weights, draw, row)]
                    share = (due[draw] - here) / (above - here)
                for kind in range(kinds):
                    total, count, error = sums[kind, draw], counts[kind, draw], errors[row, kind]
                    before = total / max(count, 1)
                    after = before if np.isnan(error) else (total + error) / (count + 1)
                    totals[kind, draw] += after + share * (before - after)
                reading[draw] += 1
                is_over = reading[draw] == readings[draw]
                due[draw] = -np.inf if is_over else confidences[draw, reading[draw]]
        for kind in range(kinds):
            error, kind_sums, kind_counts = errors[row, kind], sums[kind], counts[kind]
            if not np.isnan(error):
                for draw in range(draws):
                    kind_sums[draw] += error * copies[draw]
                    kind_counts[draw] += copies[draw]

    means = np.ones((kinds, draws))  # the devkit's, for too low a recall or no known error
    for draw in np.flatnonzero(readings):
        for kind in range(kinds):
            if counts[kind, draw]:
                rest = (readings[draw] - reading[draw]) * sums[kind, draw] / counts[kind, draw]
                means[kind, draw] = (totals[kind, draw] + rest) / readings[draw]
    return means
