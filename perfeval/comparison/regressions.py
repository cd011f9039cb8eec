"""The objects that one run found and the other lost, and those whose 3D error grew."""

import pandas as pd

from perfeval.comparison.pairing import Pair
from perfeval.evaluation.analysis import CASE_COLUMNS, named, nearest_first
from perfeval.evaluation.bad_cases import bad_case_kinds


def regressions(pair: Pair) -> dict[str, pd.DataFrame]:
    """Nearest first. Indexed by the label's row."""
    columns = ["sample_index", "cls_id", "gt_index", *CASE_COLUMNS, "range_m", "track_id"]
    labels = named(pair.a.labels[columns], pair.a)

    def found_only_by(finder: str, other: str) -> pd.DataFrame:
        first, second = getattr(pair, finder), getattr(pair, other)
        rows = labels[first.labels["found_at_conf"] & ~second.labels["found_at_conf"]]
        return rows.join(first.records["confidence"].rename(f"{finder}_confidence")).join(
            second.labels["error_kind"].rename(f"{other}_error_kind")
        )

    tables = {
        "lost": found_only_by("a", "b"),
        "gained": found_only_by("b", "a"),
        "error_grew_3d": labels.join(_grown_errors(pair.on_common_objects), how="inner"),
    }
    return {name: nearest_first(rows, pair.a.protocol) for name, rows in tables.items()}


def _grown_errors(common: Pair) -> pd.DataFrame:
    before, after = common.a.records.align(common.b.records, join="inner", axis=0)
    kinds = bad_case_kinds(common.a.settings)
    errors = pd.DataFrame(index=before.index).assign(grew="")
    for name, short in (("yaw", "yaw"), ("vertical", "z"), ("horizontal", "x")):
        kind = kinds[name]
        errors[f"a_{kind.column}"] = before[kind.column]
        errors[f"b_{kind.column}"] = after[kind.column]
        grew = kind.eligible(before) & (after[kind.column] - before[kind.column] > kind.threshold)
        errors.loc[grew, "grew"] += f"{short} "
    return errors.assign(grew=errors["grew"].str.strip())[errors["grew"] != ""]
