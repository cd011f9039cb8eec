"""The kinds of error that TIDE defines (Bolya et al., 2020), for any notion of closeness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perfeval.core.geometry import Ints, Mask
from perfeval.evaluation.pairs import UNMATCHED, Pairs

ERROR_KINDS = ("class", "localisation", "both", "duplicate", "background", "missed")
MISS_KINDS = (*ERROR_KINDS, "low_confidence")
CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED, LOW_CONFIDENCE = range(len(MISS_KINDS))
NO_ERROR = -1


@dataclass(frozen=True)
class ErrorKinds:
    of_detection: NDArray[np.int8]
    nearest_pair: Ints  # with the label that a wrong detection is about
    nearest_label: Ints
    of_label: Ints  # CLASS or LOCALISATION where such a detection nearly found it
    repairs: Ints  # the detections that would find a missed label, were they corrected


def error_kinds(pairs: Pairs, close: Mask, near: Mask, label_of: Ints, wrong: Mask) -> ErrorKinds:
    kind = np.where(wrong, np.int8(BACKGROUND), np.int8(NO_ERROR))
    nearest_pair, nearest = np.full((2, len(wrong)), UNMATCHED)
    of_wrong = wrong[pairs.detection]
    same, other = (pairs.firsts(of_wrong & mask) for mask in (pairs.same_class, ~pairs.same_class))
    # A later rule overrides an earlier one.
    for error, chosen in (
        (BOTH, other[near[other]]),
        (DUPLICATE, same[close[same]]),
        (CLASS, other[close[other]]),
        (LOCALISATION, same[near[same] & ~close[same]]),
    ):
        rows = pairs.detection[chosen]
        kind[rows], nearest_pair[rows], nearest[rows] = error, chosen, pairs.label[chosen]

    found = pairs.labels_taken(label_of)
    near_misses = np.flatnonzero((kind == CLASS) | (kind == LOCALISATION))
    near_misses = near_misses[~found[nearest[near_misses]]]
    repairs = near_misses[np.unique(nearest[near_misses], return_index=True)[1]]
    of_label = np.where(found, NO_ERROR, MISSED)
    of_label[nearest[repairs]] = kind[repairs]
    return ErrorKinds(kind, nearest_pair, nearest, of_label, repairs)
