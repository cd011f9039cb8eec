"""What became of every label and every detection of one ROI."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import floats, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.attributes import categories, with_attributes
from perfeval.evaluation.error_kinds import ERROR_KINDS, MISSED, error_kinds
from perfeval.evaluation.matching import UNMATCHED, Overlaps, find_overlaps, labels_taken
from perfeval.evaluation.precision import IOU_THRESHOLDS, Curves, Ranking, confidence_curves, rank
from perfeval.evaluation.records import make_records
from perfeval.evaluation.views import View

MISS_KINDS = (*ERROR_KINDS, "low_confidence")


@dataclass(frozen=True)
class Outcomes:
    """`labels` has the flags `found`, and `unmatched` the flags `false`, in three variants:

    plain (at the recommended confidence), `_at_conf`, and `_agnostic` (at conf, any class).
    """

    frames: pd.DataFrame
    taxonomy: Taxonomy
    config: AnalyzeConfig
    conf: float
    windows: Floats
    labels: pd.DataFrame
    ignored: pd.DataFrame
    detections: pd.DataFrame
    unmatched: pd.DataFrame  # indexed by the row in `detections`
    records: pd.DataFrame  # indexed by the row in `labels`
    overlaps: Overlaps
    ranking: Ranking
    curves: Curves
    has_3d: bool  # both the labels and the model give 3D boxes


def scene_ids(frames: pd.DataFrame) -> Ints:
    return pd.factorize(frames["scene"], sort=True)[0]


def match_view(
    view: View,
    frames: pd.DataFrame,
    taxonomy: Taxonomy,
    config: AnalyzeConfig,
    conf: float,
    has_3d: bool,
) -> Outcomes:
    scenes = scene_ids(frames)
    labels, detections = (
        rows.assign(scene_id=scenes[ints(rows, "sample_index")])
        for rows in (view.labels, view.detections)
    )
    confidence = floats(detections, "confidence")
    overlaps = find_overlaps(view, min(config.iou, config.background_iou, IOU_THRESHOLDS[0]))
    ranking = rank(overlaps, ints(detections, "cls_id"), len(taxonomy.classes))
    curves = confidence_curves(ranking, confidence, ints(labels, "cls_id"))

    def match(threshold: float | None, *, any_class: bool = False) -> tuple[Ints, Mask]:
        active = confidence >= (conf if threshold is None else threshold)
        label_of = overlaps.by_iou(config.iou, active, any_class=any_class)
        covered = overlaps.covered_by_any_class if any_class else overlaps.covered_by_own_class
        excused = covered >= config.ignore.min_covered_share
        return label_of, active & (label_of == UNMATCHED) & ~excused

    matches = {
        "": match(curves.recommended_confidence),
        "_at_conf": match(conf),
        "_agnostic": match(conf, any_class=True),
    }
    label_of, false = matches["_at_conf"]
    kinds = error_kinds(overlaps, label_of, false, config.iou, config.background_iou)
    quiet = labels_taken(overlaps.by_iou(config.iou, confidence < conf), len(labels))
    miss_kind = np.where(quiet & (kinds.of_label == MISSED), len(ERROR_KINDS), kinds.of_label)

    described = frames, view.windows, taxonomy, config
    labels = with_attributes(labels, *described).assign(
        error_kind=categories(miss_kind, MISS_KINDS),
        **{f"found{key}": labels_taken(pair[0], len(labels)) for key, pair in matches.items()},
    )
    wrong = np.any([pair[1] for pair in matches.values()], axis=0)
    unmatched = with_attributes(detections[wrong], *described).assign(
        error_kind=categories(kinds.of_detection[wrong], ERROR_KINDS),
        nearest_iou=kinds.nearest_iou[wrong],
        **{f"false{key}": pair[1][wrong] for key, pair in matches.items()},
    )

    pairs = np.flatnonzero(label_of[overlaps.detection] == overlaps.label)
    pairs = pairs[np.argsort(overlaps.label[pairs])]
    matched = labels.take(overlaps.label[pairs]), detections.take(overlaps.detection[pairs])
    return Outcomes(
        frames=frames,
        taxonomy=taxonomy,
        config=config,
        conf=conf,
        windows=view.windows,
        labels=labels,
        ignored=view.ignored,
        detections=detections,
        unmatched=unmatched,
        records=make_records(*matched, overlaps.iou[pairs], config),
        overlaps=overlaps,
        ranking=ranking,
        curves=curves,
        has_3d=has_3d,
    )
