"""`match`: what became of every label and detection of some scenes, under one protocol."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints, Mask
from perfeval.core.mapping import places_in_frame
from perfeval.core.progress import tracked
from perfeval.core.spooling import gathered
from perfeval.core.tables import floats, ints
from perfeval.core.threads import Spread, in_threads
from perfeval.evaluation.attributes import categories, with_attributes
from perfeval.evaluation.error_kinds import (
    BOTH,
    CLASS,
    ERROR_KINDS,
    LOW_CONFIDENCE,
    MISS_KINDS,
    MISSED,
    NO_ERROR,
    ErrorKinds,
    error_kinds,
)
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.instants import Ground
from perfeval.evaluation.joining import JoinedMatches
from perfeval.evaluation.match_tables import Matches
from perfeval.evaluation.pairs import UNMATCHED, picked
from perfeval.evaluation.precision import EXCUSED, FALSE, TRUE, packed_verdicts
from perfeval.evaluation.protocol import Candidates, Protocol
from perfeval.evaluation.records import record_columns
from perfeval.evaluation.scenes import Batches, Scenes

NO_CLASS = -1
UNSCORED = {  # of an ignored label
    "found_at_conf": False,
    "found_agnostic": False,
    "error_kind": NO_ERROR,
    "confused_cls_id": NO_CLASS,
    "ap_error_kind": NO_ERROR,
}


def match_all(
    inputs: Inputs,
    protocols: Sequence[Protocol],
    boxes_per_batch: int | None = None,
    spread: Spread | None = None,
) -> dict[str, Matches]:
    """By view."""
    if not protocols:
        return {}
    batches, joined = Batches(inputs, boxes_per_batch), [JoinedMatches(inputs) for _ in protocols]
    matched = (spread or in_threads)(partial(_match_each, protocols), batches)
    for of_views in tracked(matched, "matching", len(batches)):
        for view, matches in zip(joined, of_views, strict=True):
            view.add(matches)
    views = tracked(in_threads(JoinedMatches.matches, joined), "ranking", len(joined))
    return {protocol.name: matches for protocol, matches in zip(protocols, views, strict=True)}


def _match_each(protocols: Sequence[Protocol], scenes: Scenes) -> list[Matches]:
    return [match(scenes, protocol) for protocol in protocols]


def match(scenes: Scenes, protocol: Protocol) -> Matches:
    candidates, frames = protocol.candidates(scenes), scenes.frames
    pairs, close = candidates.pairs, candidates.counting.close
    ground = Ground.under(frames)
    labels = pd.concat([candidates.labels, candidates.ignored], ignore_index=True)
    windows, detections = protocol.windows(frames), candidates.detections
    labels = with_attributes(labels, frames, windows, protocol.taxonomy, protocol.settings)
    labels["range_m"] = ground.range_m(labels)

    active = protocol.confident(detections)
    label_of = protocol.assign(pairs, close & pairs.same_class & active[pairs.detection])
    label_columns, detection_columns = _at_conf(candidates, protocol, active, label_of)
    ap_kinds, ap_columns = _by_rank(candidates)
    label_columns["ap_error_kind"] = ap_kinds.of_label
    scored = {
        name: np.append(values, np.full(len(candidates.ignored), UNSCORED[name]))
        for name, values in label_columns.items()
    }
    if protocol.distance == "range_m" and "range_m" not in detections:
        detections = detections.assign(range_m=ground.range_m(detections))

    taken = np.flatnonzero(label_of[pairs.detection] == pairs.label)
    found = gathered(labels, pairs.label[taken])
    finders = gathered(detections, pairs.detection[taken])
    errors = protocol.errors(found, finders, frames, candidates.reported[taken])

    def in_data_set(rows: pd.DataFrame) -> dict[str, Ints]:
        return {"sample_index": scenes.sample_indexes[ints(rows, "sample_index")]}

    return Matches.declared(
        protocol,
        labels={
            **labels,
            **scored,
            **in_data_set(labels),
            "error_kind": categories(scored["error_kind"], MISS_KINDS),
        },
        detections={
            **{name: detections[name] for name in ("detection_id", "cls_id", "confidence")},
            **in_data_set(detections),
            "rank_in_frame": places_in_frame(ints(detections, "sample_index"), len(frames)),
            "distance_m": floats(detections, protocol.distance),
            **detection_columns,
            **ap_columns,
        },
        records=record_columns(found, finders, errors) | in_data_set(found),
        pairs={
            "detection_id": ints(detections, "detection_id")[pairs.detection[close]],
            "label_id": ints(labels, "label_id")[pairs.label[close]],
            "closeness": pairs.closeness[close],
        },
        tally=pd.DataFrame(candidates.tally.items(), columns=["name", "count"]),
    )


def _at_conf(
    candidates: Candidates, protocol: Protocol, active: Mask, label_of: Ints
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Columns of the labels that count, and of the detections."""
    pairs, criterion = candidates.pairs, candidates.counting
    confident = active[pairs.detection]
    false = active & (label_of == UNMATCHED) & ~criterion.excused
    any_label_of = protocol.assign(pairs, criterion.close & confident)
    kinds = error_kinds(pairs, criterion.close, candidates.near, label_of, false)
    unsure_label_of = protocol.assign(pairs, criterion.close & pairs.same_class & ~confident)
    too_unsure = pairs.labels_taken(unsure_label_of) & (kinds.of_label == MISSED)

    taken_for = np.full(pairs.label_count, NO_CLASS)
    confusers = kinds.repairs[kinds.of_detection[kinds.repairs] == CLASS]
    taken_for[kinds.nearest_label[confusers]] = ints(candidates.detections, "cls_id")[confusers]
    confused = (kinds.of_detection == CLASS) | (kinds.of_detection == BOTH)
    mistaken_label = np.where(confused, kinds.nearest_label, UNMATCHED)
    return {
        "found_at_conf": pairs.labels_taken(label_of),
        "found_agnostic": pairs.labels_taken(any_label_of),
        "error_kind": np.where(too_unsure, LOW_CONFIDENCE, kinds.of_label),
        "confused_cls_id": taken_for,
    }, {
        "excused": criterion.excused,
        "excused_agnostic": candidates.excused_as_any_class,
        "false_at_conf": false,
        "false_agnostic": active & (any_label_of == UNMATCHED) & ~candidates.excused_as_any_class,
        "error_kind": categories(kinds.of_detection, ERROR_KINDS),
        "confused_cls_id": picked(ints(candidates.labels, "cls_id"), mistaken_label, NO_CLASS),
        "nearest": picked(candidates.reported, kinds.nearest_pair, protocol.unrelated),
    }


def _by_rank(candidates: Candidates) -> tuple[ErrorKinds, dict[str, Any]]:
    """What AP and the costs of errors need of the detections."""
    pairs = candidates.pairs
    verdicts = np.full((len(candidates.ranking), pairs.detection_count), FALSE, np.int8)
    for step, criterion in reversed(list(enumerate(candidates.ranking))):
        label_of = pairs.by_confidence(criterion.close & pairs.same_class)
        verdicts[step, criterion.excused] = EXCUSED
        verdicts[step, label_of != UNMATCHED] = TRUE
    kinds = error_kinds(pairs, criterion.close, candidates.near, label_of, verdicts[0] == FALSE)
    repairs = np.zeros(pairs.detection_count, bool)
    repairs[kinds.repairs] = True
    about = np.where(label_of == UNMATCHED, kinds.nearest_label, label_of)
    return kinds, {
        "ap_verdicts": packed_verdicts(verdicts),
        "ap_label_id": picked(ints(candidates.labels, "label_id"), about, UNMATCHED),
        "ap_error_kind": kinds.of_detection,
        "ap_repairs": repairs,
    }
