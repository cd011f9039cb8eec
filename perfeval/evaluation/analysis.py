"""The analysis of one view, as the tables and the summary that are written for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.messages import Message
from perfeval.core.spooling import indexed_by, stacked, taken
from perfeval.core.tables import BOX_2D, BOX_3D, floats, ints
from perfeval.evaluation.attributes import categories
from perfeval.evaluation.bad_cases import bad_case_kinds
from perfeval.evaluation.binned import interval_tables, large_vehicle_compare
from perfeval.evaluation.confusion import classification_summary, focused_classification_summary
from perfeval.evaluation.critical_events import critical_events
from perfeval.evaluation.error_costs import error_costs, mean_costs
from perfeval.evaluation.intervals import change_interval
from perfeval.evaluation.measures import Figures, Measure, reduce
from perfeval.evaluation.metric import NEITHER, Level
from perfeval.evaluation.objects import objects_table
from perfeval.evaluation.operating_points import OperatingPoints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.registry import metric_of, metrics_at
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import BREAKDOWNS
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.subsets import Resampled
from perfeval.evaluation.track_steps import Tracks
from perfeval.evaluation.track_table import track_notes, tracks_table

CASE_COLUMNS = [*BOX_2D, *BOX_3D, "bbox_diag_px", "class_group", "cut_status", "face_visibility"]


@dataclass(frozen=True)
class ViewAnalysis:
    outcomes: Outcomes
    measures: list[Measure]
    summary: dict[str, Any]
    breakdowns: dict[str, dict[str, Figures]]
    records: pd.DataFrame
    tables: dict[str, pd.DataFrame]  # by file name
    notes: list[Message]
    operating_points: OperatingPoints
    tracks: Tracks

    @property
    def protocol(self) -> Protocol:
        return self.outcomes.protocol

    @property
    def name(self) -> str:
        return self.protocol.name

    @property
    def misses(self) -> pd.DataFrame:
        return self.tables[f"bad_cases{self.protocol.suffix}_false_negative"]

    @property
    def false_positives(self) -> pd.DataFrame:
        return self.tables[f"bad_cases{self.protocol.suffix}_false_positive"]

    def objects(self) -> pd.DataFrame:
        """Made when asked for, as it is as large as the labels."""
        return objects_table(self.outcomes)


def analyse_view(outcomes: Outcomes, resamples: Resamples) -> ViewAnalysis:
    protocol, settings = outcomes.protocol, outcomes.settings
    measures = list(reduce(outcomes, resamples, settings))
    confusion, costs = classification_summary(outcomes), error_costs(outcomes)
    records, level = named(outcomes.records, outcomes), settings.bootstrap.level
    points = OperatingPoints.of(outcomes)
    tracks = Tracks.of(outcomes)
    notes = [*protocol.notes(outcomes.matches.counts), *track_notes(outcomes, tracks)]
    notes.sort(key=lambda note: note.warns)
    summary = {
        "conf": protocol.conf,
        "class_conf": dict(protocol.class_conf),
        "overall": measures[0].figures,
        "intervals": _intervals(measures[0], level),
        "support": _supports(measures[0]),
        "error_costs": mean_costs(costs, protocol),
        f"classification_summary{protocol.suffix}": confusion,
        "notes": [str(note) for note in notes],
    }
    tables = {
        "class_metrics": _class_table(measures, confusion, outcomes),
        "slices": _slice_table(measures, outcomes),
        "weakest_slices": weakest_slices(measures, outcomes, "recall"),
        "error_costs": costs,
        "operating_points": points.table(settings.targets),
        "curves": points.curves_table(),
        "critical_events": critical_events(outcomes),
        "tracks": tracks_table(outcomes, tracks),
        **_bad_cases(outcomes),
    }
    # These go by a camera's axis and by its edges.
    if protocol.space is Space.IMAGE:
        observed = Resampled(outcomes, resamples.observed)
        summary["focused_classification_summary_2d"] = focused_classification_summary(outcomes)
        summary["large_vehicle_compare"] = large_vehicle_compare(observed)
        tables |= interval_tables(observed)
    else:
        summary["boxes"] = outcomes.matches.counts
    buckets = _at(Level.BUCKET, measures)
    breakdowns = {
        kind: {bucket.name: bucket.figures for bucket in buckets if bucket.kind == kind}
        for kind in BREAKDOWNS
    }
    return ViewAnalysis(
        outcomes, measures, summary, breakdowns, records, tables, notes, points, tracks
    )


def named(rows: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    """With the names of frame, scene and class. Categories keep long tables small."""
    frames, frame_rows = outcomes.frames, ints(rows, "sample_index")
    of_frames = outcomes.inputs.frame_categories
    names = {
        "sample_index": frame_rows,
        "roi": categories(np.zeros_like(frame_rows), [outcomes.protocol.name]),
        "frame_name": of_frames["frame_name"][frame_rows],
        "scene": of_frames["scene"][frame_rows],
        "cls_id": ints(rows, "cls_id"),
        "cls_name": categories(ints(rows, "cls_id"), outcomes.taxonomy.names),
    }
    last = {
        "time_s": frames["time_s"].to_numpy()[frame_rows],
        "camera": of_frames["camera"][frame_rows],
    }
    added = stacked([pd.DataFrame(names | last, copy=False)]).set_axis(rows.index)
    internal = ["sample_index", "cls_id", "scene_id", "label_id", "detection_id"]
    rest = rows.drop(columns=internal, errors="ignore")
    return pd.concat([added[list(names)], rest], axis=1).assign(**added[list(last)])


def nearest_first(labels: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Or without 3D labels, the largest."""
    return labels.sort_values([protocol.distance, "bbox_diag_px"], ascending=[True, False])


def _at(level: Level, measures: Iterable[Measure]) -> list[Measure]:
    return [measure for measure in measures if measure.level is level]


def _bounded_keys(measure: Measure) -> list[str]:
    """Of the figures that the report shows, and that can be better or worse."""
    return [
        metric.key
        for metric in metrics_at(measure.space, measure.level)
        if (measure.level in metric.shown or metric.section) and metric.direction != NEITHER
    ]


def _intervals(measure: Measure, level: float) -> dict[str, dict[str, float | None]]:
    bounds = {key: measure.interval(key, level) for key in _bounded_keys(measure)}
    return {key: {"low": low, "high": high} for key, (low, high) in bounds.items()}


def _supports(measure: Measure) -> dict[str, dict[str, float]]:
    supports = {key: measure.support[key] for key in _bounded_keys(measure)}
    return {
        key: {"scenes": support.scenes, "effective_scenes": support.effective_scenes}
        for key, support in supports.items()
    }


def _with_bounds(measure: Measure, outcomes: Outcomes) -> dict[str, Any]:
    parts = _intervals(measure, outcomes.settings.bootstrap.level), _supports(measure)
    return measure.figures | {
        f"{key}_{name}": value
        for part in parts
        for key, values in part.items()
        for name, value in values.items()
    }


def _is_indicative(measure: Measure, outcomes: Outcomes) -> bool:
    limits = outcomes.settings.indicative
    few_objects = measure.draws["gt_total"][0] < limits.slice_objects
    return bool(few_objects or measure.scene_count < limits.slice_scenes)


def _class_table(
    measures: list[Measure], confusion: dict[str, Any], outcomes: Outcomes
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cls_id": cls_id,
            "cls_name": measure.name,
            "indicative": measure.draws["gt_total"][0] < outcomes.settings.indicative.class_objects,
            **_with_bounds(measure, outcomes),
            **confusion["per_class"][measure.name],
        }
        for cls_id, measure in enumerate(_at(Level.CLASS, measures))
    )


def _slice_table(measures: list[Measure], outcomes: Outcomes) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "kind": measure.kind,
            "slice": measure.name,
            "scenes": measure.scene_count,
            "indicative": _is_indicative(measure, outcomes),
            **_with_bounds(measure, outcomes),
        }
        for measure in _at(Level.SLICE, measures)
    )


def weakest_slices(measures: list[Measure], outcomes: Outcomes, figure: str) -> pd.DataFrame:
    """Where "recall" or "precision" is below the overall one, ranked by the gap's upper bound."""
    rows, overall_key = [], f"{figure}{outcomes.protocol.suffix}_at_conf"
    metric = metric_of("recall_gap", outcomes.protocol.space)
    for measure in measures[1:]:
        key = figure if measure.level is Level.SLICE else overall_key
        draws, support = measure.draws[key], measure.support[key]
        gap = draws - measures[0].draws[overall_key]
        if gap[0] < 0 and measure.kind != "range":  # distance_bin says the same, more finely
            bounds = change_interval(gap, metric, support, outcomes.settings.bootstrap.level)
            size = int(measure.draws["gt_total"][0]), measure.scene_count
            row = measure.kind, measure.name, *size, _is_indicative(measure, outcomes), draws[0]
            rows.append((*row, gap[0], *bounds, support.scenes, support.effective_scenes))
    gaps = [f"{figure}_gap{end}" for end in ("", "_low", "_high")]
    columns = ["kind", "slice", "gt_total", "scenes", "indicative", figure, *gaps]
    columns += [f"{figure}_gap_scenes", f"{figure}_gap_effective_scenes"]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(gaps, float))
    return table.sort_values(["indicative", gaps[2], gaps[0]], ignore_index=True)


def _bad_cases(outcomes: Outcomes) -> dict[str, pd.DataFrame]:
    """Worst first: the largest error, the nearest or else largest miss, the surest phantom."""
    labels, unmatched, protocol = outcomes.labels, outcomes.unmatched, outcomes.protocol

    def cases(table: pd.DataFrame, rows: Ints) -> pd.DataFrame:
        """They keep their index, which names their pictures."""
        return named(indexed_by(taken(table, rows), table.index[rows].to_numpy()), outcomes)

    tables = {}
    for kind in bad_case_kinds(outcomes.settings).values():
        if kind.name != "height":
            bad = np.flatnonzero(kind.among(outcomes.records))
            worst = np.argsort(-floats(outcomes.records, kind.column)[bad], kind="stable")
            tables[f"bad_cases_{kind.name}"] = cases(outcomes.records, bad[worst])
    first, last = ["sample_index", "cls_id"], ["range_m", "track_id"]
    missed = np.flatnonzero(~labels["found_at_conf"])
    size_px, distance_m = (
        floats(labels, key)[missed] for key in ("bbox_diag_px", protocol.distance)
    )
    of_misses = [*first, "gt_index", "error_kind", *CASE_COLUMNS, "difficulty", *last]
    of_false = [*first, "pred_index", "error_kind", "confidence", "nearest", *CASE_COLUMNS, *last]
    false = unmatched[of_false].rename(columns={"nearest": f"nearest_{protocol.reported}"})
    return tables | {
        f"bad_cases{protocol.suffix}_false_negative": cases(
            labels[of_misses], missed[np.lexsort((-size_px, distance_m))]
        ),
        f"bad_cases{protocol.suffix}_false_positive": cases(
            false, np.flatnonzero(unmatched["false_at_conf"])
        ),
    }
