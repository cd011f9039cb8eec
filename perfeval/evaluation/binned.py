"""The six interval tables, and direct against edge for large vehicles."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats
from perfeval.core.tables import floats, ints
from perfeval.evaluation.attributes import FACE_VISIBILITIES
from perfeval.evaluation.bad_cases import BadCase, bad_case_kinds
from perfeval.evaluation.measures import bucket_figures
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
    bins = _lateral_bins(outcomes)
    of_faces = [
        Filter(classes=with_faces, equal={"face_visibility": seen}) for seen in FACE_VISIBILITIES
    ]
    by_faces = _by_lateral_bin(view, bins, of_faces)
    by_faces.insert(0, "face_visibility_bucket", np.repeat(FACE_VISIBILITIES, len(bins)))
    return {
        "class_horizontal_lateral_5m": _binned(
            outcomes, lateral, "position_gt_x_m", NARROW_BIN_M, limit_m
        ),
        "class_vertical_depth_5m": _binned(outcomes, depth, "position_gt_z_m", NARROW_BIN_M),
        "class_yaw_depth_10m": _binned(outcomes, yaw, "gt_depth_m", WIDE_BIN_M),
        "class_yaw_horizontal_5m": _binned(outcomes, yaw, "gt_x_m", NARROW_BIN_M, limit_m),
        "yaw_compare_signed_lateral_5m": _by_lateral_bin(view, bins, [Filter()]),
        "yaw_compare_signed_lateral_5m_by_face_visibility": by_faces,
    }


def large_vehicle_compare(view: Resampled) -> dict[str, Any]:
    outcomes = view.outcomes
    large = [name for name, traits in outcomes.taxonomy.classes.items() if traits.large]

    masks = (class_mask(outcomes.taxonomy, names) for names in (large, *([name] for name in large)))
    overall, *per_class = bucket_figures(
        view, (Filter(classes=mask, equal={"face_visibility": "two-face"}) for mask in masks)
    )
    return {"overall": overall, "per_class": dict(zip(large, per_class, strict=True))}


def _binned(
    outcomes: Outcomes, kind: BadCase, by: str, width_m: float, limit_m: float = np.inf
) -> pd.DataFrame:
    records, names = outcomes.records, outcomes.taxonomy.names
    place_m, errors = floats(records, by), floats(records, kind.column)
    rows = np.flatnonzero(kind.eligible(records) & (place_m >= -limit_m) & (place_m < limit_m))
    codes, lows_m = pd.factorize(np.floor(place_m[rows] / width_m) * width_m + 0.0, sort=True)
    cells = ints(records, "cls_id")[rows] * len(lows_m) + codes
    order = np.argsort(cells, kind="stable")
    cells, errors = cells[order], errors[rows[order]]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    counts = np.diff(starts, append=len(cells))
    for of_cell in np.split(errors, starts[1:]):
        of_cell.sort()

    def mean(values: np.ndarray) -> Floats:
        return np.add.reduceat(values, starts, dtype=float) / counts

    def quantile(share: float) -> Floats:
        before, fraction = np.divmod(share * (counts - 1), 1)
        lower = starts + before.astype(np.int64)
        return errors[lower] + fraction * (errors[lower + (fraction > 0)] - errors[lower])

    cls_ids, codes = np.divmod(cells[starts], len(lows_m))
    columns = {
        "cls_id": cls_ids,
        "cls_name": [names[cls_id] for cls_id in cls_ids],
        "bin_low_m": lows_m[codes],
        "bin_high_m": lows_m[codes] + width_m,
        "count": counts,
        "mean": mean(errors),
        "median": quantile(0.5),
        "p90": quantile(0.9),
        "max": quantile(1),
        "bad_rate": mean(kind.exceeded_by(errors)),
    }
    if kind.name != "yaw":
        columns["rate_gt_0p5"] = mean(errors > RATE_THRESHOLD_M)
    return pd.DataFrame(columns)


def _lateral_bins(outcomes: Outcomes) -> list[tuple[float, float]]:
    """They meet at 0 whatever the limit is, and stop where the labels do."""
    limit_m = outcomes.settings.yaw_compare_max_lateral_dist_m
    reach_m = min(
        limit_m, max(outcomes.settings.bins.lateral_limit_m, outcomes.labels["x"].abs().max() + 1)
    )
    steps = int(np.ceil(reach_m / NARROW_BIN_M))
    return [
        (float(max(step * NARROW_BIN_M, -limit_m)), float(min((step + 1) * NARROW_BIN_M, limit_m)))
        for step in range(-steps, steps)
    ]


def _by_lateral_bin(
    view: Resampled, bins: list[tuple[float, float]], groups: list[Filter]
) -> pd.DataFrame:
    depth_m = 0, view.outcomes.settings.yaw_compare_max_depth_m
    selections = [
        replace(group, within={"x": x_m, "z": depth_m}) for group in groups for x_m in bins
    ]
    return pd.DataFrame(
        {"bin_low_m": low_m, "bin_high_m": high_m, **figures}
        for (low_m, high_m), figures in zip(cycle(bins), bucket_figures(view, selections))
    )
