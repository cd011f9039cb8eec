"""The match tables of one view, joined by their ids into what figures are counted from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.rois import clipped
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.tables import BOX_2D, BOX_3D, CENTER, floats, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.attributes import with_attributes
from perfeval.evaluation.columns import Columns
from perfeval.evaluation.events import NO_EVENT, phantom_events
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.instants import Ground
from perfeval.evaluation.match_tables import Matches
from perfeval.evaluation.pairs import UNMATCHED, Pairs, picked
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.precision import (
    Curves,
    Ranking,
    confidence_curves,
    split_by_class,
    unpacked_verdicts,
)
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.scenes import scene_ids

ROWS_PER_STEP = 200_000  # bounds the memory of describing detections


@dataclass(frozen=True)
class Outcomes:
    """`labels` has the flags `found`, and `unmatched` the flags `false`, in three variants:

    `_at_conf`, `_agnostic` (at conf, any class) and `_recommended` (at that confidence).
    Both have the `PATH_COLUMNS`, which are null where they are not known. False detections
    that are one event in the path share a number, `phantom`.
    """

    protocol: Protocol
    inputs: Inputs
    matches: Matches
    windows: Floats
    labels: pd.DataFrame  # those that count
    records: pd.DataFrame  # indexed by the row in `labels`
    detections: pd.DataFrame  # by rank, without their boxes
    unmatched: pd.DataFrame  # with their boxes, indexed by the row in `detections`
    ap_label: Ints  # by detection: the row in `labels` that it found or is about, for AP
    pairs: Pairs  # those that are close enough
    ranking: Ranking
    curves: Curves
    screen: PathScreen

    @cached_property
    def label_arrays(self) -> Columns:
        return Columns(self.labels)

    @cached_property
    def unmatched_arrays(self) -> Columns:
        return Columns(self.unmatched)

    @property
    def frames(self) -> pd.DataFrame:
        return self.inputs.dataset.frames

    @property
    def taxonomy(self) -> Taxonomy:
        return self.protocol.taxonomy

    @property
    def settings(self) -> ScoringSettings:
        return self.protocol.settings

    @cached_property
    def has_3d(self) -> bool:
        """Whether both the labels and the model give 3D boxes."""
        return self.matches.counts["labels_with_3d"] > 0 and self.model_has_3d

    @property
    def model_has_3d(self) -> bool:
        return self.matches.counts["detections_with_3d"] > 0


def outcomes_of(
    protocol: Protocol, matches: Matches, inputs: Inputs, screen: PathScreen | None = None
) -> Outcomes:
    """Several views of the same inputs can share their `screen`."""
    screen = screen or PathScreen.of(inputs)
    frames, scenes = inputs.dataset.frames, scene_ids(inputs.dataset.frames)
    labels, records, detections = (
        rows.assign(scene_id=scenes[ints(rows, "sample_index")])
        for rows in (matches.labels, matches.records, matches.detections)
    )
    labels = labels[~labels["ignored"]].reset_index(drop=True)
    label_row = _rows_by_id(ints(labels, "label_id"))
    pairs = _close_pairs(matches, labels, label_row)

    confidence = floats(detections, "confidence")
    ranking = Ranking(
        unpacked_verdicts(detections["ap_verdicts"].to_numpy(), protocol.criteria),
        split_by_class(ints(detections, "cls_id"), len(protocol.taxonomy.classes)),
    )
    curves = confidence_curves(ranking, confidence, ints(labels, "cls_id"))
    recommended = curves.recommended_confidence
    active = confidence >= (protocol.conf if recommended is None else recommended)
    label_of = protocol.assign(pairs, pairs.same_class & active[pairs.detection])
    false: Mask = active & (label_of == UNMATCHED) & ~detections["excused"].to_numpy()
    wrong = false | detections["false_at_conf"] | detections["false_agnostic"]
    unmatched = described(detections.assign(false_recommended=false)[wrong], protocol, inputs)
    return Outcomes(
        protocol=protocol,
        inputs=inputs,
        matches=matches,
        windows=protocol.windows(frames),
        labels=screen.with_label_columns(labels).assign(
            distance_m=labels[protocol.distance], found_recommended=pairs.labels_taken(label_of)
        ),
        records=records.set_axis(label_row[ints(records, "label_id")]),
        detections=detections,
        unmatched=_with_phantoms(screen.with_detection_columns(unmatched), screen),
        ap_label=picked(label_row, ints(detections, "ap_label_id"), UNMATCHED),
        pairs=pairs,
        ranking=ranking,
        curves=curves,
        screen=screen,
    )


def described(detections: pd.DataFrame, protocol: Protocol, inputs: Inputs) -> pd.DataFrame:
    """Rows of the match table, with the boxes and attributes that labels have there."""
    frames, given = inputs.dataset.frames, inputs.detections.rows
    windows, ground = protocol.windows(frames), Ground.under(frames)
    parts = []
    for start in range(0, len(detections) or 1, ROWS_PER_STEP):
        rows = detections.iloc[start : start + ROWS_PER_STEP]
        boxes = given[["pred_index", "track_id", *BOX_2D, *BOX_3D]].take(ints(rows, "detection_id"))
        rows, _ = clipped(pd.concat([rows, boxes.set_axis(rows.index)], axis=1), windows)
        rows = with_attributes(rows, frames, windows, protocol.taxonomy, protocol.settings)
        parts.append(rows.assign(range_m=ground.range_m(rows)))
    return pd.concat(parts)


def _with_phantoms(unmatched: pd.DataFrame, screen: PathScreen) -> pd.DataFrame:
    false, events = unmatched["false_at_conf"].to_numpy(), np.full(len(unmatched), NO_EVENT)
    columns = ["detection_id", "sample_index", "cls_id", "in_path", *CENTER]
    events[false] = phantom_events(unmatched.loc[false, columns], screen)
    return unmatched.assign(phantom=events)


def _rows_by_id(ids: Ints) -> Ints:
    rows = np.full(ids.max(initial=0) + 1, UNMATCHED)
    rows[ids] = np.arange(len(ids))
    return rows


def _close_pairs(matches: Matches, labels: pd.DataFrame, label_row: Ints) -> Pairs:
    detection = _rows_by_id(ints(matches.detections, "detection_id"))[
        ints(matches.pairs, "detection_id")
    ]
    label, closeness = (
        label_row[ints(matches.pairs, "label_id")],
        floats(matches.pairs, "closeness"),
    )
    order = np.lexsort((-label, -closeness, detection))
    return Pairs.between(
        matches.detections, labels, (detection[order], label[order]), closeness[order]
    )
