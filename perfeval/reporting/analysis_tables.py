"""The tables that the report and both summaries show."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from perfeval.evaluation.analysis import RoiAnalysis
from perfeval.evaluation.error_costs import ALL
from perfeval.evaluation.error_kinds import ERROR_KINDS
from perfeval.evaluation.glossary import EDGE_KEYS, HEADLINE_2D, HEADLINE_3D
from perfeval.reporting.page import Cell, Table, figure_cell, table_of, term_cell

RATES = ["gt_total", "recall_2d_at_conf", "precision_2d_at_conf"]
ERRORS_3D = ["yaw_mae_deg", "heading_flip_rate", "z_abs_mae_m", "z_rel_median", "x_abs_mae_m"]
SLICE_KEYS = [
    "gt_total",
    "recall",
    "precision",
    "recall_agnostic",
    "precision_agnostic",
    "ap50",
    "ap50_common",
]
WEAKEST_SHOWN = 6
TP_ERROR_TITLES = {
    "trans_err": "mATE (m)",
    "scale_err": "mASE",
    "orient_err": "mAOE (rad)",
    "vel_err": "mAVE (m/s)",
    "attr_err": "mAAE",
}


def side_by_side(rois: Iterable[RoiAnalysis], keys: Iterable[str]) -> Table:
    """A row per figure that some ROI has, and a column per ROI."""
    summaries = {roi.name: roi.summary for roi in rois}
    rows = [
        [
            term_cell(key),
            *(
                figure_cell(key, own["overall"][key], **own["intervals"].get(key, {}))
                for own in summaries.values()
            ),
        ]
        for key in keys
        if any(own["overall"][key] is not None for own in summaries.values())
    ]
    return Table([Cell("Metric"), *map(Cell, summaries)], rows)


def headline(rois: Iterable[RoiAnalysis]) -> Table:
    return side_by_side(rois, (*HEADLINE_2D, *HEADLINE_3D, "recommended_confidence_2d", "gt_total"))


def has_edges(rois: Iterable[RoiAnalysis]) -> bool:
    return any(roi.summary["overall"]["yaw_compare_count"] for roi in rois)


def why_no_3d(rois: Iterable[RoiAnalysis]) -> str | None:
    """`labels`, `model` or `matches`; None where there are 3D figures."""
    rois = list(rois)
    if any(roi.summary["overall"]["matched_3d"] for roi in rois):
        return None
    if all(roi.outcomes.labels["yaw"].isna().all() for roi in rois):
        return "labels"
    return "matches" if any(roi.outcomes.has_3d for roi in rois) else "model"


def bucket_rows(rois: Iterable[RoiAnalysis], kind: str) -> pd.DataFrame:
    """Buckets with labels, each bucket's ROIs next to each other."""
    rows = [
        {"order": order, "roi": roi.name, "bucket": name, **figures}
        for roi in rois
        for order, (name, figures) in enumerate(roi.breakdowns[kind].items())
    ]
    table = pd.DataFrame(rows).sort_values("order", kind="stable")
    return table[table["gt_total"] > 0]


def breakdown(rois: Iterable[RoiAnalysis], kind: str, title: str = "") -> Table:
    return table_of(bucket_rows(rois, kind), ["bucket", "roi", *RATES, *ERRORS_3D], title)


def classes(roi: RoiAnalysis) -> Table:
    table = roi.tables["class_metrics"]
    columns = [
        "cls_name",
        "gt_total",
        "map50",
        "map50_95",
        *RATES[1:],
        *ERRORS_3D[:3],
        "indicative",
    ]
    return table_of(table[table["gt_total"] > 0], columns, roi.name)


def slices(roi: RoiAnalysis) -> Table:
    table = roi.tables["slices"]
    return table_of(
        table[table["gt_total"] > 0], ["kind", "slice", *SLICE_KEYS, "indicative"], roi.name
    )


def weakest(roi: RoiAnalysis) -> Table:
    columns = ["kind", "slice", "gt_total", "recall", "recall_gap", "indicative"]
    return table_of(roi.tables["weakest_slices"].head(WEAKEST_SHOWN), columns, roi.name)


def error_costs(roi: RoiAnalysis) -> Table:
    costs = roi.tables["error_costs"]
    costs = costs[costs["cls_name"].isna() | (costs["range"] == ALL)]
    costs = costs.assign(
        errors_of=costs["cls_name"].fillna(costs["range"]), by_class=costs["cls_name"].notna()
    )
    order = (
        pd.MultiIndex.from_frame(costs[["by_class", "errors_of"]])
        .unique()
        .sortlevel(0, sort_remaining=False)[0]
    )
    wide = costs.pivot(index=["by_class", "errors_of"], columns="error_kind", values="ap50_cost")
    return table_of(
        wide.reindex(order, columns=ERROR_KINDS).reset_index("errors_of"), title=roi.name
    )


def large_vehicles(rois: Iterable[RoiAnalysis]) -> Table:
    rows = pd.DataFrame(
        {"roi": roi.name, "cls_name": name, **figures}
        for roi in rois
        for own in [roi.summary["large_vehicle_compare"]]
        for name, figures in {"all": own["overall"], **own["per_class"]}.items()
    )
    title = "Large vehicles that show two faces"
    return table_of(rows[rows["yaw_compare_count"] > 0], ["cls_name", "roi", *EDGE_KEYS], title)


def by_lateral_offset(roi: RoiAnalysis) -> Table:
    table = roi.tables["yaw_compare_signed_lateral_5m"]
    table = table[table["matched_3d"] > 0]
    names = [
        f"{low:g} to {high:g} m"
        for low, high in zip(table["bin_low_m"], table["bin_high_m"], strict=True)
    ]
    columns = [
        "bucket",
        *RATES[:2],
        "yaw_mae_deg",
        "x_abs_mae_m",
        "z_abs_mae_m",
        "edge_based_yaw_mae_deg",
    ]
    return table_of(table.assign(bucket=names), columns, roi.name)


def official(scores: dict[str, Any]) -> Table:
    rows = []
    for key, own in scores.items():
        view = (
            "full circle (official)"
            if key == "nuscenes"
            else f"view of {', '.join(own['cameras'])}"
        )
        errors = {title: own["tp_errors"][name] for name, title in TP_ERROR_TITLES.items()}
        rows.append(
            {
                "Region": view,
                "gt_total": own["gt_total"],
                "mAP": own["mean_ap"],
                "NDS": own["nd_score"],
                **errors,
            }
        )
        for band, banded in own.get("range_bands", {}).items():
            rows.append(
                {
                    "Region": f"that view, {band}",
                    "gt_total": banded["gt_total"],
                    "mAP": banded["mean_ap"],
                }
            )
    table = table_of(pd.DataFrame(rows))
    return Table([Cell(cell.text.replace("MA", "mA")) for cell in table.header], table.rows)
