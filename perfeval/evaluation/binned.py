"""The six interval tables, and direct against edge for large vehicles."""

from typing import Any

import numpy as np
import pandas as pd

from perfeval.evaluation.attributes import FACE_VISIBILITIES
from perfeval.evaluation.bad_cases import BadCase, bad_case_kinds
from perfeval.evaluation.measures import Figures, bucket_figures
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.selections import Filter, class_mask, group_mask
from perfeval.evaluation.subsets import Resampled

# These stand in the names of files and columns, so they are not settings.
NARROW_BIN_M, WIDE_BIN_M, RATE_THRESHOLD_M = 5, 10, 0.5


def interval_tables(view: Resampled) -> dict[str, pd.DataFrame]:
    outcomes = view.outcomes
    kinds, limit_m = bad_case_kinds(outcomes.settings), outcomes.settings.bins.lateral_limit_m
    lateral, depth, yaw = kinds["horizontal"], kinds["vertical"], kinds["yaw"]
    with_faces = group_mask(outcomes.taxonomy, "face_3d")
    by_faces = [
        _by_lateral_bin(view, classes=with_faces, equal={"face_visibility": seen})
        for seen in FACE_VISIBILITIES
    ]
    return {
        "class_horizontal_lateral_5m": _binned(
            outcomes, lateral, "position_gt_x_m", NARROW_BIN_M, limit_m
        ),
        "class_vertical_depth_5m": _binned(outcomes, depth, "position_gt_z_m", NARROW_BIN_M),
        "class_yaw_depth_10m": _binned(outcomes, yaw, "gt_depth_m", WIDE_BIN_M),
        "class_yaw_horizontal_5m": _binned(outcomes, yaw, "gt_x_m", NARROW_BIN_M, limit_m),
        "yaw_compare_signed_lateral_5m": _by_lateral_bin(view),
        "yaw_compare_signed_lateral_5m_by_face_visibility": pd.concat(
            by_faces, keys=FACE_VISIBILITIES, names=["face_visibility_bucket"]
        ).reset_index(level=0),
    }


def large_vehicle_compare(view: Resampled) -> dict[str, Any]:
    outcomes = view.outcomes
    large = [name for name, traits in outcomes.taxonomy.classes.items() if traits.large]

    def two_faced(names: list[str]) -> Figures:
        classes = class_mask(outcomes.taxonomy, names)
        selection = Filter(classes=classes, equal={"face_visibility": "two-face"})
        return bucket_figures(view, selection)

    return {"overall": two_faced(large), "per_class": {name: two_faced([name]) for name in large}}


def _binned(
    outcomes: Outcomes, kind: BadCase, by: str, width_m: float, limit_m: float = np.inf
) -> pd.DataFrame:
    records = outcomes.records
    table = pd.DataFrame(
        {
            "cls_id": records["cls_id"],
            "bin_low_m": np.floor(records[by] / width_m) * width_m + 0.0,
            "error": records[kind.column],
            "bad": kind.among(records),
            "above": records[kind.column] > RATE_THRESHOLD_M,
        }
    )[kind.eligible(records) & records[by].between(-limit_m, limit_m, inclusive="left")]
    groups = table.groupby(["cls_id", "bin_low_m"])
    errors = groups["error"]
    stats = errors.agg(["count", "mean", "median"]).assign(
        p90=errors.quantile(0.9), max=errors.max(), bad_rate=groups["bad"].mean()
    )
    if kind.name != "yaw":
        stats["rate_gt_0p5"] = groups["above"].mean()
    stats = stats.reset_index()
    stats.insert(1, "cls_name", [outcomes.taxonomy.names[cls_id] for cls_id in stats["cls_id"]])
    stats.insert(3, "bin_high_m", stats["bin_low_m"] + width_m)
    return stats


def _by_lateral_bin(view: Resampled, **also: Any) -> pd.DataFrame:
    outcomes = view.outcomes
    limit_m = outcomes.settings.yaw_compare_max_lateral_dist_m
    depth_m = 0, outcomes.settings.yaw_compare_max_depth_m
    # Bins meet at 0 whatever the limit is, and stop where the labels do.
    reach_m = min(
        limit_m, max(outcomes.settings.bins.lateral_limit_m, outcomes.labels["x"].abs().max() + 1)
    )
    steps = int(np.ceil(reach_m / NARROW_BIN_M))
    rows = []
    for step in range(-steps, steps):
        low_m, high_m = max(step * NARROW_BIN_M, -limit_m), min((step + 1) * NARROW_BIN_M, limit_m)
        selection = Filter(within={"x": (low_m, high_m), "z": depth_m}, **also)
        summary = bucket_figures(view, selection)
        rows.append({"bin_low_m": float(low_m), "bin_high_m": float(high_m), **summary})
    return pd.DataFrame(rows)
