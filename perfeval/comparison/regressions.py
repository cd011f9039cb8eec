"""The objects that one run found and the other lost, and those whose 3D error grew."""

import pandas as pd

from perfeval.comparison.pairing import Pair
from perfeval.evaluation.analysis import CASE_COLUMNS, named
from perfeval.evaluation.buckets import bad_case_kinds


def regressions(roi: str, pair: Pair, common: Pair) -> dict[str, pd.DataFrame]:
    """Nearest first, or without 3D labels largest first. Indexed by the label's row."""
    labels = named(
        pair.a.labels[["sample_index", "cls_id", "gt_index", *CASE_COLUMNS]], pair.a, roi
    )

    def found_only_by(finder: str, other: str) -> pd.DataFrame:
        first, second = getattr(pair, finder), getattr(pair, other)
        rows = labels[first.labels["found_at_conf"] & ~second.labels["found_at_conf"]]
        return rows.join(first.records["confidence"].rename(f"{finder}_confidence")).join(
            second.labels["error_kind"].rename(f"{other}_error_kind")
        )

    before, after = common.a.records.align(common.b.records, join="inner", axis=0)
    kinds = bad_case_kinds(pair.a.config)
    errors = pd.DataFrame(index=before.index).assign(grew="")
    for name, short in (("yaw", "yaw"), ("vertical", "z"), ("horizontal", "x")):
        kind = kinds[name]
        errors[f"a_{kind.column}"], errors[f"b_{kind.column}"] = (
            before[kind.column],
            after[kind.column],
        )
        grew = kind.eligible(before) & (after[kind.column] - before[kind.column] > kind.threshold)
        errors.loc[grew, "grew"] += f"{short} "
    grown = (
        errors[errors["grew"] != ""]
        .assign(grew=errors["grew"].str.strip())
        .dropna(subset="a_yaw_abs_deg")
    )
    tables = {
        "lost": found_only_by("a", "b"),
        "gained": found_only_by("b", "a"),
        "error_grew_3d": labels.join(grown, how="inner"),
    }
    return {
        name: own.sort_values(["z", "bbox_diag_px"], ascending=[True, False])
        for name, own in tables.items()
    }
