"""Labels of nothing, and second labels of one object."""

from dataclasses import replace

import numpy as np
import pandas as pd

from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.signs import FRAMES, GEOMETRY, RUNS, SPURIOUS, Sign, judged
from perfeval.comparison.audit.witnesses import Witness
from perfeval.core.geometry import Floats
from perfeval.evaluation.pairs import UNMATCHED, picked

DOUBT = 2.0
FOUND_POINTS, DOUBLE_POINTS, FOUND_BESIDE_POINTS = 6.0, 6.0, 3.0
SLIVER_ASPECT = 0.25
GEOMETRY_SHARE = 0.5  # real objects stand on hills and have odd shapes


def spurious_labels(hearing: Hearing) -> pd.DataFrame:
    labels = hearing.labels
    support = np.zeros(len(labels))
    for witness in hearing.witnesses:
        support = np.maximum(support, witness.trust)
    signs = [
        *(_testimony(witness, hearing.settings.near_iou) for witness in hearing.witnesses),
        _double(hearing, support),
        _lone(hearing),
        _found_beside(hearing, support),
        *(
            replace(sign, points=GEOMETRY_SHARE * sign.points)
            for sign in (
                hearing.shapes.odd_stance(labels.rows),
                hearing.shapes.odd_outline(labels.rows),
            )
        ),
    ]
    rows = labels.rows.reset_index(names="label")
    # Of an object that all but leaves the image, no run and no neighbour can be expected to tell.
    width_px, height_px = (labels.boxes[:, 2:] - labels.boxes[:, :2]).T
    is_sliver = labels.at_border(labels.rows) & (width_px < SLIVER_ASPECT * height_px)
    return judged(
        SPURIOUS, rows, signs, np.where(is_sliver, np.inf, DOUBT), hearing.settings.min_score
    )


def _rarity(rates: Floats) -> Floats:
    """In points, by label. Among N labels, nothing can be known to be rarer than 1 in N."""
    return -np.log(np.maximum(rates, 1 / max(len(rates), 1)))


def _testimony(witness: Witness, near_iou: float) -> Sign:
    miss_rate, trust = witness.miss_rate(), np.maximum(witness.trust, witness.rival_trust)
    points = np.where(witness.missed == 1, _rarity(miss_rate), -FOUND_POINTS * trust)
    touched = witness.labels.pairs_with(witness.boxes, near_iou).label
    is_touched = np.bincount(touched, minlength=len(points)) > 0  # as by the next label's box

    def text(row: int) -> str:
        if points[row] < 0:
            return f"{witness.name} has a box there."
        found = min(1 - miss_rate[row], 0.99)
        silence = "has no box of its own for it" if is_touched[row] else "sees nothing here"
        return f"{witness.name} {silence}, and finds {found:.0%} of such labels."

    return Sign(RUNS, points, text)


def _double(hearing: Hearing, support: Floats) -> Sign:
    """Of the two, the one with the shorter track, or else the one that the runs believe less."""
    labels, everyone = hearing.labels, np.arange(len(hearing.labels))
    other = hearing.shapes.doubles(hearing.settings.same_iou)
    track_length = hearing.neighbours.track_counts(everyone, labels.cls_ids)
    standing = np.argsort(np.lexsort((-everyone, support, track_length)))
    is_second = (other != UNMATCHED) & (standing < standing[other])
    # A run's box there may be that of the first label.
    return Sign(
        GEOMETRY,
        is_second * (DOUBLE_POINTS + sum(FOUND_POINTS * each.trust for each in hearing.witnesses)),
        lambda _: "Another label of its class takes up the same space.",
    )


def _lone(hearing: Hearing) -> Sign:
    """The rarer such labels are in this data, the more it counts."""
    labels, neighbours = hearing.labels, hearing.neighbours
    overlapping = neighbours.beside(labels.rows, labels.rows, hearing.settings.near_iou)
    company = np.where(neighbours.track >= 0, neighbours.along, overlapping)
    is_lone = np.where(
        neighbours.are_inside(labels.rows), (company == UNMATCHED).all(axis=0), np.nan
    )
    return Sign(
        FRAMES,
        np.where(is_lone == 1, _rarity(labels.usual(is_lone, 0.5)), 0),
        lambda row: (
            "Its track has no other label."
            if neighbours.track[row] >= 0
            else "It has no label in the frame before, nor in the one after."
        ),
    )


def _found_beside(hearing: Hearing, support: Floats) -> Sign:
    beside = np.maximum(*(picked(support, side, 0) for side in hearing.neighbours.steps()))
    return Sign(
        FRAMES, -FOUND_BESIDE_POINTS * beside, lambda _: "A run finds it in a neighbouring frame."
    )
