"""Labels of the wrong class. A candidate is a label with one other class."""

import numpy as np
import pandas as pd

from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.shapes import MAX_POINTS, USUAL_SIGMAS, oddness
from perfeval.comparison.audit.signs import CLASS, FRAMES, GEOMETRY, RUNS, Sign, judged
from perfeval.comparison.audit.witnesses import Witness
from perfeval.core.geometry import Floats, Ints
from perfeval.core.tables import SIZE, floats, ints

DOUBT = 2.5
TRACK_POINTS, ONE_CLASS_TRACK_POINTS = 8.0, 1.0


def wrong_classes(hearing: Hearing) -> pd.DataFrame:
    labels = hearing.labels
    label, other = _candidates(hearing)
    rows = labels.rows.iloc[label].reset_index(names="label").assign(other_cls_id=other)
    signs = [
        *(_testimony(witness, label, other) for witness in hearing.witnesses),
        _rest_of_track(label, other, hearing),
        _size(rows, hearing),
    ]
    return judged(CLASS, rows, signs, DOUBT, hearing.settings.min_score)


def _candidates(hearing: Hearing) -> tuple[Ints, Ints]:
    labels, class_count = hearing.labels, len(hearing.labels.taxonomy.names)
    everyone = np.arange(len(labels))
    is_candidate = np.zeros((len(labels), class_count), bool)
    is_odd = _odd_size(hearing.shapes.size_sigmas(labels.rows)) > DOUBT
    for cls_id in range(class_count):
        is_candidate[:, cls_id] = hearing.neighbours.track_counts(everyone, np.array(cls_id)) > 0
        sigmas = hearing.shapes.size_sigmas(labels.rows[is_odd].assign(cls_id=cls_id))
        is_candidate[is_odd, cls_id] |= sigmas <= USUAL_SIGMAS
        for witness in hearing.witnesses:
            is_candidate[:, cls_id] |= witness.column("cls_id", witness.rival_of) == cls_id
    is_candidate[everyone, labels.cls_ids] = False
    label, other = np.nonzero(is_candidate)
    return label, other


def _testimony(witness: Witness, label: Ints, other: Ints) -> Sign:
    """The rarer it is for the run to take the one class for the other, the more it counts."""
    labels, names = witness.labels, witness.labels.taxonomy.names
    rival = witness.column("cls_id", witness.rival_of)
    lead = witness.rival_trust - witness.trust
    saw, cls_ids = witness.sight.saw(labels.rows), labels.cls_ids[label]
    disputes = (rival[label] == other) & (lead[label] > 0)
    alike, total = np.zeros((2, len(label)), np.int64)
    for cls_id, other_id in set(zip(cls_ids[disputes], other[disputes], strict=True)):
        of_class = labels.cls_ids == cls_id
        leads = np.sort(lead[of_class & (rival == other_id)])
        rows = disputes & (cls_ids == cls_id) & (other == other_id)
        alike[rows] = len(leads) - np.searchsorted(leads, lead[label[rows]])
        total[rows] = (of_class & (saw | (rival == other_id))).sum()
    # It cannot name a class that it does not know, so there only a rare claim counts.
    rarity = np.log((total + 1) / (alike + 1))
    knows_both = witness.sight.predicts[cls_ids] & witness.sight.predicts[other]
    points = np.where(
        disputes,
        lead[label] * np.where(knows_both, rarity + 2, rarity / 2),
        -MAX_POINTS * np.maximum(-lead[label], 0) * knows_both,
    )
    confidence = np.where(
        disputes,
        witness.column("confidence", witness.rival_of[label]),
        witness.column("confidence", witness.box_of[label]),
    )

    def text(row: int) -> str:
        if not disputes[row]:
            return f"{witness.name} sees {names[cls_ids[row]]} too, at {confidence[row]:.3g}."
        return (
            f"{witness.name} sees {names[other[row]]} at {confidence[row]:.3g}, and is as sure of"
            f" that on {alike[row]:,} of {total[row]:,} {names[cls_ids[row]]} labels."
        )

    return Sign(RUNS, points, text)


def _rest_of_track(label: Ints, other: Ints, hearing: Hearing) -> Sign:
    names, cls_ids = hearing.labels.taxonomy.names, hearing.labels.cls_ids[label]
    same, differing = (hearing.neighbours.track_counts(label, ids) for ids in (cls_ids, other))
    majority = (differing - same + 1) / (differing + same + 1)
    points = np.where(
        differing >= same,
        TRACK_POINTS * majority * (same > 0),
        -ONE_CLASS_TRACK_POINTS * (same > 1),
    )

    def text(row: int) -> str:
        return (
            f"Its track has {differing[row]:,} {names[other[row]]} and {same[row]:,}"
            f" {names[cls_ids[row]]} labels."
        )

    return Sign(FRAMES, points, text)


def _odd_size(sigmas: Floats) -> Floats:
    """By half, as every class has its giants and dwarfs."""
    return oddness(sigmas, 3 * MAX_POINTS) / 2


def _size(rows: pd.DataFrame, hearing: Hearing) -> Sign:
    names, size_m = hearing.labels.taxonomy.names, floats(rows, SIZE)
    cls_ids, other = ints(rows, "cls_id"), ints(rows, "other_cls_id")
    as_labelled, as_other = (
        hearing.shapes.size_sigmas(rows.assign(cls_id=ids)) for ids in (cls_ids, other)
    )
    points = np.where(np.isfinite(as_other), _odd_size(as_labelled) - _odd_size(as_other), 0)
    # A class of all sizes, such as Misc, fits anything, and that says little.
    breadth = hearing.shapes.size_breadth()
    points -= np.nan_to_num(breadth[other] - breadth[cls_ids]).clip(0, points.clip(0))

    def text(row: int) -> str:
        better, worse = (other, cls_ids) if points[row] > 0 else (cls_ids, other)
        sides = " x ".join(f"{side_m:.1f}" for side_m in size_m[row])
        return f"Its size, {sides} m, fits {names[better[row]]} better than {names[worse[row]]}."

    return Sign(GEOMETRY, points, text)
