"""The analysis of one ROI, as the tables and the summary that are written for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import BOX_2D, BOX_3D, image_windows, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.attributes import categories
from perfeval.evaluation.binned import interval_tables, large_vehicle_compare
from perfeval.evaluation.buckets import bad_case_kinds
from perfeval.evaluation.confusion import classification_summary, focused_classification_summary
from perfeval.evaluation.error_costs import ALL, error_costs
from perfeval.evaluation.fusion import FUSED, fuse
from perfeval.evaluation.glossary import HEADLINE
from perfeval.evaluation.measures import Measure, measure_all, other_integrals
from perfeval.evaluation.outcomes import Outcomes, match_view
from perfeval.evaluation.resampling import Resamples, interval, mean_of_classes, observed
from perfeval.evaluation.selections import BREAKDOWNS, SLICE_KINDS
from perfeval.evaluation.views import view_through

CASE_COLUMNS = [*BOX_2D, *BOX_3D, "bbox_diag_px", "class_group", "cut_status", "face_visibility"]


@dataclass(frozen=True)
class RoiAnalysis:
    name: str
    outcomes: Outcomes
    measures: list[Measure]
    summary: dict[str, Any]
    breakdowns: dict[str, dict[str, Any]]
    records: pd.DataFrame
    tables: dict[str, pd.DataFrame]  # by file name


def roi_matchers(
    dataset: Dataset,
    labels: pd.DataFrame,
    detections: pd.DataFrame,
    taxonomy: Taxonomy,
    config: AnalyzeConfig,
) -> dict[str, Callable[[], Outcomes]]:
    """For each ROI, the call that matches it, so that ROIs can be matched side by side."""
    frames = dataset.frames
    windows = {name: roi_windows(frames, roi) for name, roi in config.roi.items()}

    def match(name: str) -> Outcomes:
        rows = fuse(detections, frames, windows, config.fusion) if name == FUSED else detections
        own = image_windows(frames) if name == FUSED else windows[name]
        view = view_through(own, labels, rows, name, config.ignore.min_inside_share)
        serves = rows["roi"].isna() | (rows["roi"] == name)
        has_3d = bool(labels["yaw"].notna().any() and rows["yaw"][serves].notna().any())
        return match_view(view, frames, taxonomy, config, config.operating_conf(name), has_3d)

    return {name: partial(match, name) for name in [*config.roi, *[FUSED] * config.fused]}


def analyse_roi(name: str, outcomes: Outcomes, resamples: Resamples) -> RoiAnalysis:
    config = outcomes.config
    measures = measure_all(outcomes, resamples)
    overall, integrals = measures[0], other_integrals(outcomes)
    confusion, costs = classification_summary(outcomes), error_costs(outcomes)
    mean_costs = costs[costs["cls_name"].isna() & (costs["range"] == ALL)].dropna(
        subset="ap50_cost"
    )
    focus_range_m = (config.roi.get(name) or next(iter(config.roi.values()))).focus_range_m
    summary = {
        "conf": outcomes.conf,
        "overall": {
            **overall.figures,
            **{key: observed(mean_of_classes(own[:, None])) for key, own in integrals.items()},
            "recommended_confidence_2d": outcomes.curves.recommended_confidence,
        },
        "intervals": {key: _bounds(overall, key, config) for key in HEADLINE},
        "error_costs": dict(zip(mean_costs["error_kind"], mean_costs["ap50_cost"], strict=True)),
        "classification_summary_2d": confusion,
        "focused_classification_summary_2d": focused_classification_summary(
            outcomes, focus_range_m
        ),
        "large_vehicle_compare": large_vehicle_compare(outcomes, resamples.observed),
    }
    records = named(outcomes.records, outcomes, name)
    tables = {
        "class_metrics": _class_table(measures, confusion, config).assign(**integrals),
        "slices": _slice_table(measures, config),
        "weakest_slices": _weakest(measures, config),
        "error_costs": costs,
        **interval_tables(outcomes, resamples.observed),
        **_bad_cases(name, outcomes, records),
    }
    breakdowns = {
        kind: {own.name: own.figures for own in measures if own.kind == kind} for kind in BREAKDOWNS
    }
    return RoiAnalysis(name, outcomes, measures, summary, breakdowns, records, tables)


def named(rows: pd.DataFrame, outcomes: Outcomes, roi_name: str) -> pd.DataFrame:
    """With the names of frame, scene and class in front. Categories keep long tables small."""
    frames, frame_rows = outcomes.frames, ints(rows, "sample_index")
    names = {
        "sample_index": frame_rows,
        "roi": categories(np.zeros_like(frame_rows), [roi_name]),
        "frame_name": pd.Categorical(frames["frame_name"])[frame_rows],
        "scene": pd.Categorical(frames["scene"])[frame_rows],
        "cls_id": ints(rows, "cls_id"),
        "cls_name": categories(ints(rows, "cls_id"), outcomes.taxonomy.names),
    }
    rest = rows.drop(columns=["sample_index", "cls_id", "scene_id"], errors="ignore")
    return pd.concat([pd.DataFrame(names, rows.index), rest], axis=1)


def _bounds(measure: Measure, key: str, config: AnalyzeConfig) -> dict[str, float | None]:
    low, high = interval(measure.draws[key], measure.scene_count, config.bootstrap.level)
    return {"low": low, "high": high}


def _with_bounds(measure: Measure, keys: tuple[str, ...], config: AnalyzeConfig) -> dict[str, Any]:
    bounds = {
        f"{key}_{end}": at for key in keys for end, at in _bounds(measure, key, config).items()
    }
    return {**measure.figures, **bounds}


def _is_indicative(measure: Measure, config: AnalyzeConfig) -> bool:
    few_objects = measure.draws["gt_total"][0] < config.indicative.slice_objects
    return bool(few_objects or measure.scene_count < config.indicative.slice_scenes)


def _class_table(
    measures: list[Measure], confusion: dict[str, Any], config: AnalyzeConfig
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cls_id": cls_id,
            "cls_name": own.name,
            "indicative": own.draws["gt_total"][0] < config.indicative.class_objects,
            **_with_bounds(own, ("map50", "map50_95"), config),
            **confusion["per_class"][own.name],
        }
        for cls_id, own in enumerate(own for own in measures if own.kind == "class")
    )


def _slice_table(measures: list[Measure], config: AnalyzeConfig) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "kind": own.kind,
            "slice": own.name,
            "scenes": own.scene_count,
            "indicative": _is_indicative(own, config),
            **_with_bounds(own, tuple(key for key in own.draws if key != "gt_total"), config),
        }
        for own in measures
        if own.kind in SLICE_KINDS
    )


def _weakest(measures: list[Measure], config: AnalyzeConfig) -> pd.DataFrame:
    """Where recall is below the overall one, most clearly so first: by the gap's upper bound."""
    rows = []
    for own in measures[1:]:
        recall = own.draws["recall" if own.kind in SLICE_KINDS else "recall_2d_at_conf"]
        gap = recall - measures[0].draws["recall_2d_at_conf"]
        if gap[0] < 0 and own.kind != "range":  # distance_bin says the same, more finely
            bounds = interval(gap, own.scene_count, config.bootstrap.level)
            size = int(own.draws["gt_total"][0]), own.scene_count, _is_indicative(own, config)
            rows.append((own.kind, own.name, *size, recall[0], gap[0], *bounds))
    gaps = ["recall_gap", "recall_gap_low", "recall_gap_high"]
    columns = ["kind", "slice", "gt_total", "scenes", "indicative", "recall", *gaps]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(gaps, float))
    return table.sort_values(["indicative", "recall_gap_high", "recall_gap"], ignore_index=True)


def _bad_cases(name: str, outcomes: Outcomes, records: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Worst first: the largest error, the nearest or else largest miss, the surest phantom."""
    labels, unmatched, identity = outcomes.labels, outcomes.unmatched, ["sample_index", "cls_id"]
    missed = labels.loc[
        ~labels["found_at_conf"], [*identity, "gt_index", "error_kind", *CASE_COLUMNS, "difficulty"]
    ].sort_values(["z", "bbox_diag_px"], ascending=[True, False])
    false = unmatched.loc[
        unmatched["false_at_conf"],
        [*identity, "pred_index", "error_kind", "confidence", "nearest_iou", *CASE_COLUMNS],
    ]
    return {
        **{
            f"bad_cases_{kind.name}": records[kind.among(records)].sort_values(
                kind.column, ascending=False, kind="stable"
            )
            for kind in bad_case_kinds(outcomes.config).values()
            if kind.name != "height"
        },
        "bad_cases_2d_false_negative": named(missed, outcomes, name),
        "bad_cases_2d_false_positive": named(false, outcomes, name),
    }
