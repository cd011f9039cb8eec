"""Labels that are badly placed."""

from itertools import combinations

import numpy as np
import pandas as pd

from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.labels import Labels, row_iou
from perfeval.comparison.audit.signs import BOX, FRAMES, RUNS, Sign, judged
from perfeval.comparison.audit.witnesses import Witness
from perfeval.core.geometry import Floats
from perfeval.core.geometry.footprints import ground_distance_m
from perfeval.core.settings.audit import SuspectSettings
from perfeval.core.tables import BOX_2D, columns_of, floats

DOUBT = 2.0
GROUND = ["x", "z"]
OTHER_BOX = [f"other_{name}" for name in BOX_2D]
FITTING_POINTS, AGREEMENT_POINTS = 2.0, 2.0
AGREEMENT_MARGIN = 0.15  # of IoU


def misplaced_labels(hearing: Hearing) -> pd.DataFrame:
    """With OTHER_BOX: where the weightiest run, or the track, has the object."""
    labels, settings = hearing.labels, hearing.settings
    offers = [witness.columns(BOX_2D, witness.box_of) for witness in hearing.witnesses]
    offers.append(hearing.neighbours.expected_boxes())
    signs = [*(_testimony(witness, settings) for witness in hearing.witnesses), _jump(hearing)]
    points = np.array([sign.points for sign in signs])
    other = np.array(offers)[points.argmax(axis=0), np.arange(len(labels))]
    other[points.max(axis=0) <= 0] = np.nan
    signs += [_agreement(hearing, offers[:-1]), hearing.shapes.split_boxes()]
    rows = labels.rows.reset_index(names="label").assign(**columns_of(OTHER_BOX, other))
    return judged(BOX, rows, signs, DOUBT, settings.min_score)


def rarity(errors: Floats, labels: Labels) -> Floats:
    """The share of each one's class whose error is as large, for what is usual among its like."""
    known = errors[np.isfinite(errors)]
    usual = labels.usual(errors, known.mean() if len(known) else 1.0)
    groups = pd.Series(errors / np.maximum(usual, 1e-9)).groupby(labels.cls_ids)
    return (groups.rank(method="max", ascending=False) / groups.transform("count")).to_numpy()


def _testimony(witness: Witness, settings: SuspectSettings) -> Sign:
    labels = witness.labels
    iou = row_iou(labels.boxes, witness.columns(BOX_2D, witness.box_of))
    iou[~witness.sight.saw(labels.rows)] = np.nan  # a window's edge cuts a box
    apart_m = ground_distance_m(
        floats(labels.rows, GROUND), witness.columns(GROUND, witness.box_of)
    )
    in_image = np.where(iou < settings.placed_iou, rarity(1 - iou, labels), 1)
    # A camera's depth is often off by metres, and then says nothing of the label's.
    is_precise = labels.usual(apart_m, 0) < settings.placed_m / 2
    on_ground = np.where(is_precise & (apart_m > settings.placed_m), rarity(apart_m, labels), 1)
    # With two measures, one of them is rare twice as often.
    on_ground = np.minimum(2 * on_ground, 1)
    share = np.minimum(in_image, on_ground)
    fit = np.nan_to_num((iou - settings.placed_iou) / max(1 - settings.placed_iou, 1e-9))
    points = witness.trust * np.where(
        share < 1,
        -np.log(share),
        -FITTING_POINTS * np.minimum(2 * fit, 1).clip(0),
    )

    def text(row: int) -> str:
        if points[row] < 0:
            return f"The box of {witness.name} fits it, with an IoU of {iou[row]:.2f}."
        how = f"overlaps it by only {iou[row]:.2f}"
        if on_ground[row] < in_image[row]:
            how = f"is {apart_m[row]:.1f} m from it"
        return (
            f"The box of {witness.name} {how}; about 1 in {1 / share[row]:,.0f} of its boxes is so"
            " far off."
        )

    return Sign(RUNS, points, text)


def _agreement(hearing: Hearing, boxes: list[Floats]) -> Sign:
    """Two runs that are both off in the same way are hardly off by chance."""
    labels, placed_iou = hearing.labels, hearing.settings.placed_iou
    between, points = np.zeros((2, len(labels)))
    for (a, boxes_a), (b, boxes_b) in combinations(zip(hearing.witnesses, boxes, strict=True), 2):
        iou = row_iou(boxes_a, boxes_b)
        with_label = np.maximum(row_iou(boxes_a, labels.boxes), row_iou(boxes_b, labels.boxes))
        agree = (with_label < placed_iou) & (iou >= with_label + AGREEMENT_MARGIN)
        weight = AGREEMENT_POINTS * agree * np.minimum(a.trust, b.trust)
        between, points = np.where(weight > points, iou, between), np.maximum(points, weight)
    return Sign(
        RUNS, points, lambda row: f"Two runs' boxes overlap each other by {between[row]:.2f}."
    )


def _jump(hearing: Hearing) -> Sign:
    labels, misfit = hearing.labels, hearing.neighbours.jumps()
    misfit[labels.at_border(labels.rows)] = np.nan
    jumps = 1 - misfit < hearing.settings.placed_iou
    points = np.where(jumps, -np.log(rarity(misfit, labels)), 0)
    return Sign(
        FRAMES,
        points,
        lambda row: (
            f"It jumps off its track: it overlaps the place between its neighbours by only"
            f" {1 - misfit[row]:.2f}."
        ),
    )
