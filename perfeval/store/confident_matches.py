"""The stored matches of the confident detections, which are mostly a small part of all."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.spooling import stacked
from perfeval.core.tables import floats
from perfeval.core.thresholds import conf_by_class
from perfeval.evaluation.match_tables import Matches, schemas
from perfeval.evaluation.protocol import Protocol
from perfeval.store.matches import table_parts


def read_confident_matches(view_folder: Path, protocol: Protocol) -> Matches:
    """As if the predictions had been cut off at the view's lowest operating confidence.

    All that is counted at that confidence is as in the whole. AP and the curves are not.
    """
    parts = {name: table_parts(view_folder, name, of) for name, of in schemas(protocol).items()}
    lowest = conf_by_class(protocol.class_conf, protocol.conf, protocol.taxonomy).min()
    detections = stacked(_down_to(lowest, parts.pop("detections")))
    parts["pairs"] = _of_detections(detections, parts["pairs"])
    return Matches(detections=detections, **{name: stacked(each) for name, each in parts.items()})


def _down_to(confidence: float, by_rank: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for part in by_rank:
        count = np.count_nonzero(floats(part, "confidence") >= confidence)
        yield part[:count]
        if count < len(part):
            return


def _of_detections(
    detections: pd.DataFrame, pairs: Iterable[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    ids = detections["detection_id"].to_numpy()
    is_kept = np.zeros(ids.max(initial=0) + 2, bool)  # the last is for all higher ids
    is_kept[ids] = True
    for part in pairs:
        yield part[is_kept.take(part["detection_id"].to_numpy(), mode="clip")]
