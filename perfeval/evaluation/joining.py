"""The match tables of batches of scenes, joined: labels and records by id, detections by rank."""

from collections import Counter

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.mapping import rank_order
from perfeval.core.piles import SortedStack, rows_per_pile
from perfeval.core.spooling import Stack
from perfeval.core.tables import floats, ints
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match_tables import TALLY, Matches

DETECTION_BYTES, RECORD_BYTES = 64, 480  # of a row, about
SAMPLED_PER_PILE = 200


class JoinedMatches:
    """Of one view. Any batches in any order give the same tables, but for the order of pairs."""

    def __init__(self, inputs: Inputs) -> None:
        ids_per_pile = rows_per_pile(RECORD_BYTES)
        id_bounds = np.arange(ids_per_pile, len(inputs.labels.rows), ids_per_pile)
        self._stacks: dict[str, Stack | SortedStack] = {
            "labels": SortedStack(id_bounds, _label_ids, _by_label_id),
            "detections": SortedStack(_rank_bounds(inputs.detections.rows), _rank_keys, _by_rank),
            "records": SortedStack(id_bounds, _label_ids, _by_label_id),
            "pairs": Stack(),
        }
        self._tally: Counter[str] = Counter()

    def add(self, batch: Matches) -> None:
        for name, stack in self._stacks.items():
            stack.add(getattr(batch, name))
        self._tally.update(batch.counts)

    def matches(self) -> Matches:
        """Once, after the last batch."""
        tables = {name: self._stacks.pop(name).table() for name in list(self._stacks)}
        tally = pd.DataFrame(self._tally.items(), columns=list(TALLY)).astype(dict(TALLY))
        return Matches(**tables, tally=tally)


def _label_ids(rows: pd.DataFrame) -> Ints:
    return ints(rows, "label_id")


def _by_label_id(rows: pd.DataFrame) -> Ints:
    return np.argsort(_label_ids(rows), kind="stable")


def _rank_keys(detections: pd.DataFrame) -> np.ndarray:
    """Complex numbers sort by their real part first. So piles stay even where all scores tie."""
    return -floats(detections, "confidence") + 1j * ints(detections, "sample_index")


def _rank_bounds(detections: pd.DataFrame) -> np.ndarray:
    rows = rows_per_pile(DETECTION_BYTES)
    if len(detections) <= rows:
        return np.zeros(0)
    count = SAMPLED_PER_PILE * len(detections) // rows
    sampled = np.sort(np.random.default_rng(0).integers(len(detections), size=count))
    keys = np.sort(_rank_keys(detections[["confidence", "sample_index"]].take(sampled)))
    return keys[SAMPLED_PER_PILE::SAMPLED_PER_PILE]


def _by_rank(detections: pd.DataFrame) -> Ints:
    tie_breakers = (ints(detections, name) for name in ("sample_index", "rank_in_frame"))
    return rank_order(floats(detections, "confidence"), tie_breakers)
