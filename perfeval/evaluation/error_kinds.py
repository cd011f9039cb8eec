"""The kinds of 2D error that TIDE defines (Bolya et al., 2020)."""

from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.evaluation.matching import UNMATCHED, Overlaps, labels_taken

ERROR_KINDS = ("class", "localisation", "both", "duplicate", "background", "missed")
CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERROR_KINDS))
NO_ERROR = -1


@dataclass(frozen=True)
class ErrorKinds:
    of_detection: Ints
    nearest_label: Ints  # the label that a wrong detection is about
    nearest_iou: Floats
    of_label: Ints  # CLASS or LOCALISATION where such a detection nearly found it
    repairs: Ints  # the detections that would find a missed label, were they corrected


def error_kinds(
    overlaps: Overlaps, label_of: Ints, wrong: Mask, match_iou: float, background_iou: float
) -> ErrorKinds:
    own_label, own_iou = overlaps.best(overlaps.same_class)
    other_label, other_iou = overlaps.best(~overlaps.same_class)
    kind = np.select(
        [
            ~wrong,
            (own_iou >= background_iou) & (own_iou < match_iou),
            other_iou >= match_iou,
            own_iou >= match_iou,
            other_iou <= background_iou,
        ],
        [NO_ERROR, LOCALISATION, CLASS, DUPLICATE, BACKGROUND],
        BOTH,
    )
    about = [(kind == LOCALISATION) | (kind == DUPLICATE), (kind == CLASS) | (kind == BOTH)]
    nearest = np.select(about, [own_label, other_label], UNMATCHED)

    found = labels_taken(label_of, overlaps.label_count)
    near_misses = np.flatnonzero((kind == CLASS) | (kind == LOCALISATION))
    near_misses = near_misses[~found[nearest[near_misses]]]
    repairs = near_misses[np.unique(nearest[near_misses], return_index=True)[1]]
    of_label = np.where(found, NO_ERROR, MISSED)
    of_label[nearest[repairs]] = kind[repairs]
    return ErrorKinds(kind, nearest, np.select(about, [own_iou, other_iou], 0), of_label, repairs)
