"""nuScenes detection's figures from its stored matches, under the devkit's names."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.tables import floats, ints
from perfeval.evaluation.benchmark import Figure, KeyPath
from perfeval.evaluation.benchmarks.nuscenes_boxes import CLASSES
from perfeval.evaluation.benchmarks.nuscenes_curves import class_aps, class_errors
from perfeval.evaluation.benchmarks.nuscenes_matching import DISTANCES_M, ERROR_DISTANCE, ERRORS
from perfeval.evaluation.metric import HIGHER, LOWER, NEITHER, Metric, Unit, benchmark_metric
from perfeval.evaluation.resampling import Resamples, mean_of_classes
from perfeval.evaluation.support import SceneSupport

METRICS = {
    entry[0]: benchmark_metric(*entry)
    for entry in (
        ("gt_total", "Objects", Unit.COUNT, NEITHER, "Labels that pass the devkit's filters."),
        ("mean_ap", "mAP", Unit.SCORE, HIGHER, "Over centre distances of 0.5, 1, 2 and 4 m."),
        ("nd_score", "NDS", Unit.SCORE, HIGHER, "Half mAP, and half the five errors."),
        ("trans_err", "mATE", Unit.METRES, LOWER, "Translation error."),
        ("scale_err", "mASE", Unit.SCORE, LOWER, "1 minus the IoU of the aligned boxes."),
        ("orient_err", "mAOE", Unit.RADIANS, LOWER, "Orientation error."),
        ("vel_err", "mAVE", Unit.METRES_PER_SECOND, LOWER, "Velocity error."),
        ("attr_err", "mAAE", Unit.SCORE, LOWER, "The share of wrong attributes."),
    )
}
# The devkit leaves out the errors that mean nothing for a class.
UNSCORED_ERRORS = {
    "traffic_cone": ("attr_err", "vel_err", "orient_err"),
    "barrier": ("attr_err", "vel_err"),
}
NEEDED_FOR_ERROR = {"vel_err": "has_velocity", "attr_err": "has_attribute"}
Figures = dict[KeyPath, Figure]


@dataclass(frozen=True)
class Region:
    """A part of the stored tables, with the matches that were made within it."""

    labels: pd.DataFrame
    predictions: pd.DataFrame  # all of them, of which `chosen` lie in the region
    chosen: Mask
    hits: str  # the column
    errors: pd.DataFrame | None = None  # a row for each hit at ERROR_DISTANCE

    def draws(self, resamples: Resamples) -> tuple[Floats, Floats]:
        """APs as (classes, distances, draws), and errors as (classes, ERRORS, draws)."""
        weights = np.ascontiguousarray(resamples.weights)
        chosen = np.flatnonzero(self.chosen)
        cls_ids, scenes, confidence, hits = (
            self.predictions[name].to_numpy()[chosen]
            for name in ("cls_id", "scene_id", "confidence", self.hits)
        )
        scenes, matched = scenes.astype(np.int64), hits & 1 << ERROR_DISTANCE > 0
        starts = np.searchsorted(cls_ids, np.arange(len(CLASSES) + 1, dtype=cls_ids.dtype))
        match_starts = np.searchsorted(np.flatnonzero(matched), starts)
        errors = None if self.errors is None else floats(self.errors, ERRORS).copy(order="C")
        label_counts = self.label_counts(resamples)

        def of_class(cls_id: int) -> tuple[Floats, Floats]:
            rows = slice(*starts[cls_id : cls_id + 2])
            aps, confidences = class_aps(
                scenes[rows], confidence[rows], hits[rows], label_counts[cls_id], weights
            )
            if errors is None:
                return aps, np.empty((0, weights.shape[1]))
            matches = scenes[rows][matched[rows]], confidence[rows][matched[rows]]
            of_matches = errors[slice(*match_starts[cls_id : cls_id + 2])]
            return aps, class_errors(*matches, of_matches, confidences, weights)

        with ThreadPoolExecutor(2) as pool:
            aps, means = zip(*pool.map(of_class, range(len(CLASSES))), strict=True)
        nothing = np.where(weights.any(axis=0), 0, np.nan)  # for the draws that hold no scene
        return np.array(aps) + nothing, np.array(means) + nothing

    def label_counts(self, resamples: Resamples) -> Floats:
        scenes, cls_ids = ints(self.labels, "scene_id"), ints(self.labels, "cls_id")
        return np.array([resamples.total(scenes[cls_ids == n]) for n in range(len(CLASSES))])


def official_figures(region: Region, resamples: Resamples) -> Figures:
    """The devkit's means run over all ten classes. One without labels has AP 0 and errors of 1."""
    aps, errors = region.draws(resamples)
    of_labels, of_class = _supports(region.labels)
    found = np.flatnonzero(region.predictions[region.hits].to_numpy() & 1 << ERROR_DISTANCE)
    matches = region.predictions[["scene_id", "cls_id"]].take(found)
    mean_ap = aps.mean(axis=1).mean(axis=0)
    means: Figures = {}
    by_class: Figures = {}
    credit = np.zeros_like(mean_ap)
    for kind, key in enumerate(ERRORS):
        scored = [n for n, name in enumerate(CLASSES) if key not in UNSCORED_ERRORS.get(name, ())]
        mean = errors[scored, kind].mean(axis=0)
        credit += np.maximum(1 - mean, 0)
        # The error of what a model does not predict is unknown, though NDS has the devkit's.
        needed = NEEDED_FOR_ERROR.get(key)
        is_known = not needed or (region.predictions[needed].to_numpy() & region.chosen).any()
        assert region.errors is not None
        has_error = region.errors[key].notna().to_numpy() & np.isin(matches["cls_id"], scored)
        of_matches, of_class_matches = _supports(matches[has_error])
        means["tp_errors", key] = Figure(
            METRICS[key], mean if is_known else resamples.unknown, of_matches
        )
        for n, name in enumerate(CLASSES):
            by_class["label_tp_errors", name, key] = Figure(
                replace(METRICS[key], title=f"{name} {METRICS[key].title[1:]}"),
                errors[n, kind] if is_known and n in scored else resamples.unknown,
                of_class_matches[n],
            )
    figures: Figures = {
        ("mean_ap",): Figure(METRICS["mean_ap"], mean_ap, of_labels),
        ("nd_score",): Figure(METRICS["nd_score"], (mean_ap + credit / len(ERRORS)) / 2, of_labels),
        **means,
        ("gt_total",): _label_total(region, resamples, METRICS["gt_total"]),
    }
    for n, name in enumerate(CLASSES):
        figures["mean_dist_aps", name] = Figure(_class_ap(name), aps[n].mean(axis=0), of_class[n])
        for distance_m, draws in zip(DISTANCES_M, aps[n], strict=True):
            title, meaning = f"{name} AP at {distance_m:g} m", "At one centre distance."
            metric = benchmark_metric(str(distance_m), title, Unit.SCORE, HIGHER, meaning)
            figures["label_aps", name, str(distance_m)] = Figure(metric, draws, of_class[n])
    return figures | by_class


def band_figures(region: Region, band: str, resamples: Resamples) -> Figures:
    """A band lacks many classes, so its mAP is over those that have labels in it."""
    has_labels = region.label_counts(resamples) > 0
    aps = np.where(has_labels, region.draws(resamples)[0].mean(axis=1), np.nan)
    of_labels, of_class = _supports(region.labels)

    def in_band(metric: Metric) -> Metric:
        return replace(metric, title=f"{metric.title} in {band}")

    figures: Figures = {
        ("mean_ap",): Figure(in_band(METRICS["mean_ap"]), mean_of_classes(aps), of_labels),
        ("gt_total",): _label_total(region, resamples, in_band(METRICS["gt_total"])),
    }
    for n in np.flatnonzero(has_labels[:, 0]):
        metric = in_band(_class_ap(CLASSES[n]))
        figures["mean_dist_aps", CLASSES[n]] = Figure(metric, aps[n], of_class[n])
    return {("range_bands", band, *path): figure for path, figure in figures.items()}


def _class_ap(name: str) -> Metric:
    return replace(METRICS["mean_ap"], key=name, title=f"{name} AP")


def _label_total(region: Region, resamples: Resamples, metric: Metric) -> Figure:
    scenes = ints(region.labels, "scene_id")
    draws = np.where(resamples.weights.any(axis=0), resamples.total(scenes), np.nan)
    return Figure(metric, draws, SceneSupport.of_rows(scenes))


def _supports(rows: pd.DataFrame) -> tuple[SceneSupport, list[SceneSupport]]:
    """Of a mean over classes, and of each class."""
    scenes, cls_ids = ints(rows, "scene_id"), ints(rows, "cls_id")
    scene_count = scenes.max(initial=0) + 1
    sizes = np.bincount(cls_ids * scene_count + scenes, minlength=len(CLASSES) * scene_count)
    by_class = [SceneSupport.of_sizes(of_class) for of_class in sizes.reshape(len(CLASSES), -1)]
    return SceneSupport.of_class_mean(scenes, cls_ids), by_class
