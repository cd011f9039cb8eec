"""The tables that `match` writes and `reduce` reads. They refer to each other by id alone.

A `label_id` is a label's place in the order of frame and box. A `detection_id` is a row of the
table of predictions, which holds the boxes: there are too many to repeat for every view.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import pandas_dtype

from perfeval.core.tables import BOX_2D, BOX_3D
from perfeval.evaluation.attributes import ATTRIBUTES, category_type
from perfeval.evaluation.error_kinds import ERROR_KINDS, MISS_KINDS
from perfeval.evaluation.protocol import Protocol

Schema = Mapping[str, Any]
Columns = pd.DataFrame | Mapping[str, Any]  # arrays of one length, by name

LABELS: Schema = {
    **dict.fromkeys(["label_id", "sample_index", "gt_index", "cls_id"], "int64"),
    "ignored": "bool",
    **dict.fromkeys([*BOX_2D, *BOX_3D, "range_m", "difficulty"], "float64"),
    "track_id": "str",
    **ATTRIBUTES,
    "found_at_conf": "bool",
    "found_agnostic": "bool",  # when the class need not agree
    "error_kind": category_type(MISS_KINDS),
    "confused_cls_id": "int32",
    "ap_error_kind": "int8",  # among all detections, whatever their confidence
}
DETECTIONS: Schema = {
    **dict.fromkeys(["detection_id", "sample_index", "cls_id", "rank_in_frame"], "int32"),
    "confidence": "float64",
    "distance_m": "float64",  # what the view's bins of range go by
    "excused": "bool",  # were it to take no label
    "excused_agnostic": "bool",
    "false_at_conf": "bool",
    "false_agnostic": "bool",
    "error_kind": category_type(ERROR_KINDS),
    "confused_cls_id": "int32",
    "nearest": "float64",  # the IoU with, or the distance to, the label that its error is about
    "ap_verdicts": "uint32",  # two bits for each criterion
    "ap_label_id": "int32",  # under the first criterion: the label it found, or its error is about
    "ap_error_kind": "int8",
    "ap_repairs": "bool",  # corrected, it would find that label
}
# Those that are close enough, so that they can be assigned again at another confidence.
PAIRS: Schema = {"detection_id": "int32", "label_id": "int32", "closeness": "float64"}
TALLY: Schema = {"name": "str", "count": "int64"}


@dataclass(frozen=True)
class Matches:
    labels: pd.DataFrame
    detections: pd.DataFrame
    records: pd.DataFrame  # a row for each label that is found at the operating confidence
    pairs: pd.DataFrame
    tally: pd.DataFrame

    @classmethod
    def declared(cls, protocol: Protocol, **tables: Columns) -> "Matches":
        """Each with exactly the columns and types of its schema."""
        return cls(**{name: typed(tables[name], of) for name, of in schemas(protocol).items()})

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.tally["name"], self.tally["count"].tolist(), strict=True))


def schemas(protocol: Protocol) -> dict[str, Schema]:
    return {
        "labels": LABELS,
        "detections": DETECTIONS,
        "records": protocol.record_schema,
        "pairs": PAIRS,
        "tally": TALLY,
    }


def typed(columns: Columns, schema: Schema) -> pd.DataFrame:
    arrays = {name: _as_type(columns[name], pandas_dtype(kind)) for name, kind in schema.items()}
    return pd.DataFrame(arrays, copy=False)


def _as_type(column: Any, kind: Any) -> Any:
    if isinstance(column, pd.Series):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if column.dtype == kind:
        return column
    return np.asarray(column, kind) if isinstance(kind, np.dtype) else pd.array(column, kind)
