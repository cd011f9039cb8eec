"""Objects that have no label.

The labelled objects are judged too, each as if its label were gone. They show what a real object
looks like to these runs, and so how much each sign should count.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.labels import ANY_OVERLAP, Labels, best_of_each
from perfeval.comparison.audit.signs import FRAMES, GEOMETRY, MISSING, RUNS, Sign, judged
from perfeval.comparison.audit.weights import weighed
from perfeval.comparison.audit.witnesses import MIN_TRUST, Witness
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.overlap import survivors
from perfeval.core.geometry.windows import clip_to
from perfeval.core.tables import BOX_2D, columns_of, floats, ints
from perfeval.evaluation.overlaps import boxes_2d, covered_shares, overlapping_pairs
from perfeval.evaluation.pairs import UNMATCHED, picked

DOUBT = 2.0
FURTHER_RUN_SHARE = 0.5  # models share mistakes, so all but the surest count by half
GAP_POINTS, LABELLED_BESIDE_POINTS, PART_POINTS, COMPANY_POINTS = 6.0, 1.0, 3.0, 1.0
COMPANY_HEIGHTS = 5.0  # objects further apart than this many times their height are no group
DEPTH_HEIGHTS = 3.0  # what it counts for to be e times as high in the image


def missing_labels(hearing: Hearing) -> pd.DataFrame:
    """With `in_region`, for those that lie in an ignored region."""
    labels, settings = hearing.labels, hearing.settings
    gaps = _unlabelled_gaps(hearing)
    places = pd.concat([_unlabelled_places(hearing, gaps), *_labelled_places(hearing)])
    places = places.sort_values("sample_index", kind="stable", ignore_index=True)
    gap = _box_at(places, gaps, np.ones(len(gaps)), hearing)
    is_gap, is_labelled = gap != UNMATCHED, ints(places, "label") != UNMATCHED
    track_ids = gaps["track_id"].array.take(gap, allow_fill=True)
    covered = covered_shares(places, labels.regions, len(labels.frames))[1]
    in_region = covered >= settings.min_covered_share
    places = places.assign(track_id=track_ids, in_region=in_region)

    overlapped, *parts = _parts_of_labels(places, is_gap, labels, settings.near_iou)
    stance = hearing.shapes.odd_stance(places)
    signs = [replace(stance, points=-stance.points), _company(places, labels), *parts]
    boxes = [_box_of(witness, places, hearing) for witness in hearing.witnesses]
    leader = _surest(hearing.witnesses, boxes, len(places))
    for number, (witness, box) in enumerate(zip(hearing.witnesses, boxes, strict=True)):
        signs += _testimony(witness, places, box, leader == number, hearing)
    is_example = (is_labelled | ~(in_region | is_gap)) & (overlapped.points == 0)
    signs, offsets = weighed(
        signs, ints(places, "cls_id"), is_labelled, is_example, logit(MIN_TRUST)
    )
    signs += [
        overlapped,
        Sign(
            FRAMES,
            GAP_POINTS * is_gap,
            lambda row: f"Track {track_ids[row]} is labelled before and after, but not here.",
        ),
        _labelled_beside(places, is_gap, hearing),
    ]
    doubt = np.where(is_labelled, np.inf, DOUBT - offsets * (leader != UNMATCHED))
    return judged(MISSING, places, signs, doubt, settings.min_score)


def _unlabelled_gaps(hearing: Hearing) -> pd.DataFrame:
    """Where another label lies, the track has only changed its id."""
    gaps = hearing.neighbours.gaps().sort_values("sample_index", kind="stable", ignore_index=True)
    pairs = hearing.labels.pairs_with(gaps, hearing.settings.same_iou)
    track = hearing.neighbours.track[pairs.label]
    steps = [side[pairs.label] != UNMATCHED for side in hearing.neighbours.steps()]
    passes_by = (track >= 0) & steps[0] & steps[1]
    return gaps[pairs.closest(~passes_by) == UNMATCHED].reset_index(drop=True)


def _unlabelled_places(hearing: Hearing, gaps: pd.DataFrame) -> pd.DataFrame:
    """One box for each place: a track's, or else the most trusted of any run and class."""
    offers = [gaps.assign(trust=1.0)]  # no run is trusted as much
    offers += [witness.boxes[witness.is_stray] for witness in hearing.witnesses]
    offered = pd.concat(offers, ignore_index=True).drop(columns="track_id")
    offered = offered.sort_values(["trust", *BOX_2D], ascending=False, ignore_index=True)
    # Two tracks' gaps are two objects, however close.
    source = np.where(offered["trust"] == 1, -1, np.arange(len(offered)))
    frame = ints(offered, "sample_index")
    stays = survivors(boxes_2d(offered), frame, source, hearing.settings.near_iou)
    return offered[stays].assign(label=UNMATCHED)


def _labelled_places(hearing: Hearing) -> Iterator[pd.DataFrame]:
    """The most trusted box on each label."""
    witnesses = hearing.witnesses
    leader = _surest(witnesses, [witness.box_of for witness in witnesses], len(hearing.labels))
    for number, witness in enumerate(witnesses):
        label = np.flatnonzero(leader == number)
        yield witness.boxes.iloc[witness.box_of[label]].assign(label=label)


def _surest(witnesses: list[Witness], boxes: list[Ints], count: int) -> Ints:
    """For each of `count` places, the run whose box there is trusted most, or UNMATCHED."""
    trust = [witness.column("trust", box, 0) for witness, box in zip(witnesses, boxes, strict=True)]
    return np.asarray(np.argmax([np.zeros(count), *trust], axis=0) - 1)


def _box_of(witness: Witness, places: pd.DataFrame, hearing: Hearing) -> Ints:
    stray = _box_at(
        places, witness.boxes, floats(witness.boxes, "trust") * witness.is_stray, hearing
    )
    label = ints(places, "label")
    return np.where(label == UNMATCHED, stray, picked(witness.box_of, label, UNMATCHED))


def _box_at(places: pd.DataFrame, boxes: pd.DataFrame, trust: Floats, hearing: Hearing) -> Ints:
    """For each place, the best of the boxes of its class there."""
    frame_count, near_iou = len(hearing.labels.frames), hearing.settings.near_iou
    pairs = overlapping_pairs(places, boxes, frame_count, near_iou)
    merit = pairs.same_class * pairs.closeness * trust[pairs.label]
    return picked(pairs.label, best_of_each(pairs.detection, merit, len(places)), UNMATCHED)


def _testimony(
    witness: Witness, places: pd.DataFrame, box: Ints, leads: Mask, hearing: Hearing
) -> list[Sign]:
    """A run is the surest, or agrees, or is silent. Each has a weight of its own."""
    trust, confidence = witness.column("trust", box), witness.column("confidence", box)
    miss_rate = witness.miss_rate(places)
    # A run that has any box there, say of a neighbour, is not silent.
    pairs = overlapping_pairs(
        places, witness.boxes, len(hearing.labels.frames), hearing.settings.same_iou
    )
    is_silent = witness.sight.covers(places) & ~np.isin(np.arange(len(places)), pairs.detection)
    sees = box != UNMATCHED
    points = np.where(sees, logit(trust) - logit(MIN_TRUST), is_silent * np.log(miss_rate))
    points[~leads] *= FURTHER_RUN_SHARE
    names, cls_ids = hearing.labels.taxonomy.names, ints(places, "cls_id")

    def text(row: int) -> str:
        if box[row] == UNMATCHED:
            return (
                f"{witness.name} sees nothing here, and finds"
                f" {min(1 - miss_rate[row], 0.99):.0%} of such objects."
            )
        return (
            f"{witness.name} sees {names[cls_ids[row]]} at {confidence[row]:.3g}, where"
            f" {min(trust[row], 0.99):.0%} of its boxes have a label."
        )

    others = [Sign(RUNS, points * case, text) for case in (sees & ~leads, ~sees)]
    return [Sign(RUNS, points * leads, text, is_origin=leads), *others]


def _labelled_beside(places: pd.DataFrame, is_gap: Mask, hearing: Hearing) -> Sign:
    """Needs no identities: a label of the next frame lies here, and nothing here continues it."""
    labels, neighbours, near_iou = hearing.labels, hearing.neighbours, hearing.settings.near_iou
    overlapping = neighbours.beside(labels.rows, labels.rows, near_iou)
    goes_on = [
        np.where(neighbours.track >= 0, step, overlap) != UNMATCHED
        for step, overlap in zip(neighbours.steps(), overlapping, strict=True)
    ]
    before, after = (
        ~picked(continues, label, True) & ~is_gap
        for label, continues in zip(
            neighbours.beside(places, labels.rows, near_iou), reversed(goes_on), strict=True
        )
    )

    def text(row: int) -> str:
        sides = [side for side, has in (("before", before), ("after", after)) if has[row]]
        return f"It has a label in the frame {' and in the one '.join(sides)}."

    return Sign(FRAMES, LABELLED_BESIDE_POINTS * (1.0 * before + after) ** 2, text)


def _parts_of_labels(
    places: pd.DataFrame, is_gap: Mask, labels: Labels, near_iou: float
) -> list[Sign]:
    """Detectors put boxes on a part of an object, and across two.

    The first sign is for a label that overlaps by `near_iou`. Such an object may well have its
    label, so that weight is not learned. The others are for less, by its class and by another.
    """
    pairs = labels.pairs_with(places, ANY_OVERLAP)
    inside = clip_to(boxes_2d(places)[pairs.detection], labels.boxes[pairs.label])[1]
    share = np.maximum(np.minimum(pairs.closeness / near_iou, 1), inside * pairs.same_class) ** 2
    share[pairs.label == ints(places, "label")[pairs.detection]] = 0
    pair = best_of_each(pairs.detection, share * (1 + (pairs.closeness >= near_iou)), len(places))
    cls_ids = picked(labels.cls_ids[pairs.label], pair, 0)
    points = -PART_POINTS * picked(share, pair, 0) * ~is_gap

    def text(row: int) -> str:
        return f"It may be a part of the {labels.taxonomy.names[cls_ids[row]]} labelled there."

    is_alike = cls_ids == ints(places, "cls_id")
    is_near = picked(pairs.closeness, pair, 0) >= near_iou
    cases = is_near, ~is_near & is_alike, ~is_near & ~is_alike
    return [Sign(GEOMETRY, points * case, text) for case in cases]


def _company(places: pd.DataFrame, labels: Labels) -> Sign:
    """People walk in groups and cars park in rows, while false boxes fall anywhere."""
    boxes = boxes_2d(places)
    height_px, label_px = (np.maximum(each[:, 3] - each[:, 1], 1) for each in (boxes, labels.boxes))
    around = boxes + COMPANY_HEIGHTS * np.outer(height_px, [-1, -1, 1, 1])
    pairs = labels.pairs_with(places.assign(**columns_of(BOX_2D, around)), ANY_OVERLAP)
    box, other = boxes[pairs.detection], labels.boxes[pairs.label]
    apart = np.hypot(
        (box - other)[:, [0, 2]].mean(axis=1) / height_px[pairs.detection],
        DEPTH_HEIGHTS * np.log(label_px[pairs.label] / height_px[pairs.detection]),
    )
    is_other = pairs.same_class & (pairs.label != ints(places, "label")[pairs.detection])
    nearness = np.zeros(len(places))
    np.maximum.at(nearness, pairs.detection, is_other * (1 - apart / COMPANY_HEIGHTS))
    names, cls_ids = labels.taxonomy.names, ints(places, "cls_id")
    return Sign(
        GEOMETRY,
        COMPANY_POINTS * nearness,
        lambda row: f"A labelled {names[cls_ids[row]]} is close by.",
    )
