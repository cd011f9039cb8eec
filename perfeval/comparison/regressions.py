"""The objects that one run found and the other lost, and those whose 3D error grew."""

import numpy as np
import pandas as pd

from perfeval.comparison.pairing import Pair
from perfeval.core.spooling import taken
from perfeval.evaluation.analysis import CASE_COLUMNS, named, nearest_first
from perfeval.evaluation.bad_cases import bad_case_kinds

GROWN = {"yaw": "yaw", "vertical": "z", "horizontal": "x"}  # bad cases, and their short names


def regressions(pair: Pair, common: Pair) -> dict[str, pd.DataFrame]:
    """Nearest first. Indexed by the label's row. `common` is the pair on its common objects."""
    columns = ["sample_index", "cls_id", "gt_index", *CASE_COLUMNS, "range_m", "track_id"]
    labels, protocol = pair.a.labels[columns], pair.a.protocol

    def listed(more: pd.DataFrame) -> pd.DataFrame:
        keys = labels[[protocol.distance, "bbox_diag_px"]].take(more.index.to_numpy())
        rows = nearest_first(keys, protocol).index
        cases = named(taken(labels, rows.to_numpy()).set_axis(rows), pair.a)
        return pd.concat([cases, more.loc[rows]], axis=1)

    def found_only_by(finder: str, other: str) -> pd.DataFrame:
        first, second = getattr(pair, finder), getattr(pair, other)
        is_lost = first.labels["found_at_conf"] & ~second.labels["found_at_conf"]
        error_kind = second.labels["error_kind"][is_lost]
        confidence = first.records["confidence"].reindex(error_kind.index)
        return pd.DataFrame({f"{finder}_confidence": confidence, f"{other}_error_kind": error_kind})

    return {
        "lost": listed(found_only_by("a", "b")),
        "gained": listed(found_only_by("b", "a")),
        "error_grew_3d": listed(_grown_errors(common)),
    }


def _grown_errors(common: Pair) -> pd.DataFrame:
    before, after = common.a.records, common.b.records
    if not before.index.equals(after.index):  # as when one run has no 3D
        before, after = before.align(after, join="inner", axis=0)
    kinds = bad_case_kinds(common.a.settings)
    errors: dict[str, pd.Series] = {}
    grown = np.zeros(len(before), np.uint8)
    for bit, name in enumerate(GROWN):
        kind = kinds[name]
        in_a, in_b = before[kind.column], after[kind.column]
        errors |= {f"a_{kind.column}": in_a, f"b_{kind.column}": in_b}
        grown[kind.eligible(before) & (in_b - in_a > kind.threshold)] |= 1 << bit
    texts = [
        " ".join(short for bit, short in enumerate(GROWN.values()) if bits >> bit & 1)
        for bits in range(1 << len(GROWN))
    ]
    rows = np.flatnonzero(grown)
    grew = pd.Series(pd.array(texts, "str").take(grown[rows]), before.index[rows])
    return pd.DataFrame({"grew": grew, **{name: of.take(rows) for name, of in errors.items()}})
