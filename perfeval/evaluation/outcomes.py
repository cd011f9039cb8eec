"""The match tables of one view, joined by their ids into what figures are counted from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.spooling import in_steps, indexed_by, set_aside, stacked, taken, with_numbers
from perfeval.core.tables import CENTER, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.close_pairs import ClosePairs
from perfeval.evaluation.columns import Columns
from perfeval.evaluation.curves import Curves, confidence_curves
from perfeval.evaluation.describing import described
from perfeval.evaluation.events import NO_EVENT, phantom_events
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match_tables import Matches
from perfeval.evaluation.pairs import UNMATCHED
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.ranking import Ranking
from perfeval.evaluation.scenes import scene_ids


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
    label_rows: Ints  # by label id: its row in `labels`
    scenes: Ints  # by frame
    pairs: ClosePairs
    ranking: Ranking
    curves: Curves
    screen: PathScreen

    @cached_property
    def label_arrays(self) -> Columns:
        return Columns(self.labels)

    @cached_property
    def unmatched_arrays(self) -> Columns:
        return Columns(self.unmatched)

    def described(self, chosen: Mask) -> Iterator[pd.DataFrame]:
        """Those detections with their boxes, a few at a time, indexed by their row."""
        return described(self.detections, chosen, self.protocol, self.windows, self.screen)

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
    frames = inputs.dataset.frames
    scenes, windows = scene_ids(frames), protocol.windows(frames)

    def with_scenes(rows: pd.DataFrame) -> pd.DataFrame:
        return with_numbers(rows, "scene_id", scenes[ints(rows, "sample_index")])

    def counted(labels: pd.DataFrame) -> pd.DataFrame:
        labels = labels[~labels["ignored"]] if labels["ignored"].any() else labels
        labels = screen.with_label_columns(with_scenes(labels))
        return labels.assign(distance_m=labels[protocol.distance])

    labels = in_steps(matches.labels, counted)
    label_rows, label_classes = _rows_by_id(ints(labels, "label_id")), ints(labels, "cls_id")
    ranking = Ranking(matches.detections, len(protocol.taxonomy.classes))
    pairs = ClosePairs.of(matches.pairs, ranking, label_rows, label_classes, scenes)
    curves = confidence_curves(ranking, label_classes)
    found, false = _at(curves.recommended_confidence, protocol, ranking, pairs)
    wrong = false | ranking.columns["false_at_conf"]
    wrong |= ranking.columns["false_agnostic"]

    def in_full(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.assign(false_recommended=false[rows.index], row=rows.index)
        return screen.with_detection_columns(with_scenes(rows))

    parts = described(matches.detections, wrong, protocol, windows, screen)
    unmatched = _by_row(stacked(map(in_full, parts)))
    return Outcomes(
        protocol=protocol,
        inputs=inputs,
        matches=matches,
        windows=windows,
        labels=labels.assign(found_recommended=found),
        records=indexed_by(
            with_scenes(matches.records), label_rows[ints(matches.records, "label_id")]
        ),
        detections=matches.detections,
        unmatched=_with_phantoms(unmatched, screen),
        label_rows=label_rows,
        scenes=scenes,
        pairs=pairs,
        ranking=ranking,
        curves=curves,
        screen=screen,
    )


def _at(
    conf: float | None, protocol: Protocol, ranking: Ranking, close: ClosePairs
) -> tuple[Mask, Mask]:
    """The labels that are found at that confidence, and the detections that are false."""
    active = ranking.confidence >= (protocol.conf if conf is None else conf)
    found, false = np.zeros(close.label_count, bool), np.zeros_like(active)
    for rows, pairs in close.among(active):
        label_of = protocol.assign(pairs, pairs.same_class)
        found[label_of[label_of != UNMATCHED]] = True
        false[rows] = (label_of == UNMATCHED) & ~ranking.columns["excused"][rows]
    return found, false


def _by_row(table: pd.DataFrame) -> pd.DataFrame:
    rows = ints(table, "row")
    order = np.argsort(rows)
    return indexed_by(taken(table.drop(columns="row"), order), rows[order])


def _with_phantoms(unmatched: pd.DataFrame, screen: PathScreen) -> pd.DataFrame:
    false, events = unmatched["false_at_conf"].to_numpy(), np.full(len(unmatched), NO_EVENT)
    columns = ["detection_id", "sample_index", "cls_id", "in_path", *CENTER]
    events[false] = phantom_events(taken(unmatched[columns], false), screen)
    return with_numbers(unmatched, "phantom", events)


def _rows_by_id(ids: Ints) -> Ints:
    """The last is for UNMATCHED."""
    rows = np.full(ids.max(initial=0) + 2, UNMATCHED)
    rows[ids] = np.arange(len(ids))
    return set_aside(rows)
