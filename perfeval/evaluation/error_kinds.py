"""The kinds of error that TIDE defines (Bolya et al., 2020), for any notion of closeness."""

from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Ints, Mask
from perfeval.evaluation.pairs import UNMATCHED, Pairs, picked

ERROR_KINDS = ("class", "localisation", "both", "duplicate", "background", "missed")
MISS_KINDS = (*ERROR_KINDS, "low_confidence")
CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED, LOW_CONFIDENCE = range(len(MISS_KINDS))
NO_ERROR = -1


@dataclass(frozen=True)
class ErrorKinds:
    of_detection: Ints
    nearest_pair: Ints  # with the label that a wrong detection is about
    nearest_label: Ints
    of_label: Ints  # CLASS or LOCALISATION where such a detection nearly found it
    repairs: Ints  # the detections that would find a missed label, were they corrected


def error_kinds(pairs: Pairs, close: Mask, near: Mask, label_of: Ints, wrong: Mask) -> ErrorKinds:
    of_wrong = wrong[pairs.detection]
    same, other = (pairs.closest(of_wrong & mask) for mask in (pairs.same_class, ~pairs.same_class))
    kind = np.select(
        [
            ~wrong,
            picked(near & ~close, same, False),
            picked(close, other, False),
            picked(close, same, False),
            ~picked(near, other, False),
        ],
        [NO_ERROR, LOCALISATION, CLASS, DUPLICATE, BACKGROUND],
        BOTH,
    )
    about = [(kind == LOCALISATION) | (kind == DUPLICATE), (kind == CLASS) | (kind == BOTH)]
    nearest_pair = np.select(about, [same, other], UNMATCHED)
    nearest = picked(pairs.label, nearest_pair, UNMATCHED)

    found = pairs.labels_taken(label_of)
    near_misses = np.flatnonzero((kind == CLASS) | (kind == LOCALISATION))
    near_misses = near_misses[~found[nearest[near_misses]]]
    repairs = near_misses[np.unique(nearest[near_misses], return_index=True)[1]]
    of_label = np.where(found, NO_ERROR, MISSED)
    of_label[nearest[repairs]] = kind[repairs]
    return ErrorKinds(kind, nearest_pair, nearest, of_label, repairs)
