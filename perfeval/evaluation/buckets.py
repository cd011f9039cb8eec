"""The one summary of any set of objects, so that all tables agree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.resampling import Draws, Resamples, ratio
from perfeval.evaluation.selections import Selection


@dataclass(frozen=True)
class BadCase:
    """A kind of bad case: its name in files, its record column and its summary keys."""

    name: str
    column: str
    count_key: str
    rate_key: str
    threshold: float

    def eligible(self, records: pd.DataFrame) -> Mask:
        return records["is_3d" if self.name == "yaw" else "position_eligible"].to_numpy()

    def among(self, records: pd.DataFrame) -> Mask:
        exceeds = np.greater_equal if self.name == "yaw" else np.greater
        bad: Mask = self.eligible(records) & exceeds(floats(records, self.column), self.threshold)
        return bad


def bad_case_kinds(config: AnalyzeConfig) -> dict[str, BadCase]:
    lateral_m, depth_m = config.horizontal_bad_threshold_m, config.vertical_bad_threshold_m
    kinds = (
        BadCase(
            "yaw", "yaw_abs_deg", "yaw_bad_count", "yaw_bad_rate", config.yaw_bad_threshold_deg
        ),
        BadCase("horizontal", "x_abs_m", "x_bad_count", "horizontal_bad_rate", lateral_m),
        BadCase("vertical", "z_abs_m", "z_bad_count", "vertical_bad_rate", depth_m),
        BadCase("height", "y_abs_m", "y_bad_count", "y_bad_rate", config.height_bad_threshold_m),
    )
    return {kind.name: kind for kind in kinds}


@dataclass(frozen=True)
class _Rows:
    """Some rows of a table, and statistics of them."""

    table: pd.DataFrame
    rows: Ints
    scenes: Ints
    resamples: Resamples

    @classmethod
    def of(cls, table: pd.DataFrame, chosen: Mask, resamples: Resamples) -> "_Rows":
        return cls(table, np.flatnonzero(chosen), ints(table, "scene_id")[chosen], resamples)

    def values(self, column: str) -> Floats:
        return floats(self.table, column)[self.rows]

    def where(self, holds: str | Mask) -> "_Rows":
        mask = self.table[holds].to_numpy()[self.rows] if isinstance(holds, str) else holds
        return _Rows(self.table, self.rows[mask], self.scenes[mask], self.resamples)

    def having(self, column: str) -> "_Rows":
        return self.where(np.isfinite(self.values(column)))

    def count(self) -> Draws:
        return self.resamples.total(self.scenes)

    def count_among(self, holds: Mask) -> Draws:
        """No bad cases among no records is not "no bad cases"."""
        return self.where(holds).count() if len(self.rows) else self.resamples.unknown

    def mean(self, column: str) -> Draws:
        return self.resamples.mean(self.scenes, self.values(column))

    def quantile(self, column: str, share: float) -> Draws:
        return self.resamples.quantile(self.scenes, self.values(column), share)


def counts_2d(
    outcomes: Outcomes, selection: Selection, resamples: Resamples, variants: tuple[str, ...]
) -> dict[str, Draws]:
    labels = _Rows.of(outcomes.labels, selection.of(outcomes.labels), resamples)
    unmatched = _Rows.of(outcomes.unmatched, selection.of(outcomes.unmatched), resamples)
    placed = selection.can_place(outcomes.unmatched) and (outcomes.has_3d or not selection.needs_3d)
    total = labels.count()
    counts = {"gt_total": total}
    for variant in variants:
        matched = labels.where(f"found{variant}").count()
        false = unmatched.where(f"false{variant}").count() if placed else resamples.unknown
        counts |= {
            f"pred_total{variant}": matched + false,
            f"matched_2d{variant}": matched,
            f"precision_2d{variant}": ratio(matched, matched + false),
            f"recall_2d{variant}": ratio(matched, total),
            f"f1_2d{variant}": ratio(2 * matched, np.where(total > 0, total + matched + false, 0)),
            f"false_negatives_2d{variant}": total - matched,
            f"false_positives_2d{variant}": false,
        }
    return counts


def summarise(outcomes: Outcomes, selection: Selection, resamples: Resamples) -> dict[str, Draws]:
    chosen = selection.of(outcomes.labels)[outcomes.records.index]
    solid = _Rows.of(outcomes.records, chosen, resamples).where("is_3d")
    placed, eligible = solid.where("position_eligible"), solid.where("yaw_compare_eligible")
    yaws, lengths = (
        eligible.having("edge_visible_yaw_abs_deg"),
        eligible.having("side_edge_length_m"),
    )
    lateral_m, depth_m = placed.mean("x_abs_m"), placed.mean("z_abs_m")
    yaw_gain = "direct_minus_edge_visible_yaw_abs_deg"
    length_gain_m = lengths.values("length_abs_m") - lengths.values("side_edge_length_abs_m")
    tolerance = outcomes.config.compare_tie_tolerance
    summary = {
        **counts_2d(outcomes, selection, resamples, ("", "_at_conf")),
        "matched_3d": solid.count(),
        "matched_pos": placed.count(),
        "yaw_compare_eligible_count": eligible.count(),
        "yaw_compare_count": yaws.count(),
        "length_compare_count": lengths.count(),
        "mean_confidence": solid.mean("confidence"),
        "mean_match_iou": solid.mean("match_iou"),
        "yaw_mae_deg": solid.mean("yaw_abs_deg"),
        "yaw_p90_deg": solid.quantile("yaw_abs_deg", 0.9),
        "heading_flip_rate": solid.mean("heading_flipped"),
        "length_mae_m": solid.mean("length_abs_m"),
        "width_mae_m": solid.mean("width_abs_m"),
        "height_mae_m": solid.mean("height_abs_m"),
        "x_abs_mae_m": lateral_m,
        "y_abs_mae_m": placed.mean("y_abs_m"),
        "z_abs_mae_m": depth_m,
        "center_error_mae_m": placed.mean("center_error_m"),
        "z_bias_m": placed.mean("z_signed_m"),
        "z_rel_median": placed.having("z_rel").quantile("z_rel", 0.5),
        "horizontal_abs_mae_m": lateral_m,
        "vertical_abs_mae_m": depth_m,
        "direct_regression_yaw_mae_deg": yaws.mean("yaw_abs_deg"),
        "direct_regression_yaw_p90_deg": yaws.quantile("yaw_abs_deg", 0.9),
        "edge_based_yaw_mae_deg": yaws.mean("edge_visible_yaw_abs_deg"),
        "edge_based_yaw_p90_deg": yaws.quantile("edge_visible_yaw_abs_deg", 0.9),
        "mean_direct_minus_edge_yaw_deg": yaws.mean(yaw_gain),
        "median_direct_minus_edge_yaw_deg": yaws.quantile(yaw_gain, 0.5),
        **_winners("yaw_compare", yaws, yaws.values(yaw_gain), tolerance),
        "direct_regression_length_mae_m": lengths.mean("length_abs_m"),
        "side_edge_length_mae_m": lengths.mean("side_edge_length_abs_m"),
        "mean_direct_minus_side_edge_length_m": resamples.mean(lengths.scenes, length_gain_m),
        **_winners("length_compare", lengths, length_gain_m, tolerance),
    }
    for kind in bad_case_kinds(outcomes.config).values():
        among = solid if kind.name == "yaw" else placed
        summary[kind.count_key] = among.count_among(kind.among(outcomes.records)[among.rows])
        summary[kind.rate_key] = ratio(summary[kind.count_key], among.count())
    return summary


def _winners(prefix: str, compared: _Rows, edge_gain: Floats, tolerance: float) -> dict[str, Draws]:
    summary, total = {}, compared.count()
    for name, holds in (
        ("edge_better", edge_gain > tolerance),
        ("direct_better", edge_gain < -tolerance),
        ("tie", np.abs(edge_gain) <= tolerance),
    ):
        summary[f"{prefix}_{name}_count"] = count = compared.count_among(holds)
        summary[f"{prefix}_{name}_rate"] = ratio(count, total)
    return summary


def is_count(key: str) -> bool:
    prefixes = "gt_total", "pred_total", "matched_", "false_", "num_", "mostly_"
    return key.endswith("_count") or key.startswith(prefixes)
