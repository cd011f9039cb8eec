"""nuScenes' tracking benchmark: AMOTA, AMOTP and the rest of the devkit's summary."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Ints
from perfeval.core.tables import ints
from perfeval.evaluation.benchmark import (
    Benchmark,
    Entry,
    Figure,
    KeyPath,
    Layout,
    Matched,
    Score,
    Tables,
)
from perfeval.evaluation.benchmarks.nuscenes_boxes import CLASSES, TRACKED_CLASSES
from perfeval.evaluation.benchmarks.nuscenes_tracking_boxes import lacks_tracks, scored_tracks
from perfeval.evaluation.benchmarks.nuscenes_tracking_figures import class_figures
from perfeval.evaluation.benchmarks.nuscenes_tracking_matching import match_tracks
from perfeval.evaluation.metric import HIGHER, LOWER, NEITHER, Metric, Unit, benchmark_metric
from perfeval.evaluation.resampling import Draws, Resamples, mean_of_classes
from perfeval.evaluation.support import SceneSupport

NAME = "nuscenes_tracking"
_DECLARED = [
    ("amota", "AMOTA", Unit.SCORE, HIGHER, "MOTAR, averaged over 40 recalls from 0.1 to 1."),
    ("amotp", "AMOTP", Unit.METRES, LOWER, "MOTP, averaged over 40 recalls from 0.1 to 1."),
    ("recall", "Recall", Unit.SCORE, HIGHER, "The share of labels with a box within 2 m."),
    ("motar", "MOTAR", Unit.SCORE, HIGHER, "One less the false boxes per match, at least 0."),
    ("mota", "MOTA", Unit.SCORE, HIGHER, "One less the errors per label, at least 0."),
    ("motp", "MOTP", Unit.METRES, LOWER, "The mean distance from a label to its box."),
    ("mt", "MT", Unit.COUNT, HIGHER, "Objects that are tracked for at least 80% of their life."),
    ("ml", "ML", Unit.COUNT, LOWER, "Objects that are tracked for under 20% of their life."),
    ("faf", "FAF", Unit.RATE, LOWER, "False boxes per 100 samples that hold the class."),
    ("gt", "GT", Unit.RATE, NEITHER, "Labels. Overall it is the mean of the classes."),
    ("tp", "TP", Unit.COUNT, HIGHER, "Matches, without those that switch the track."),
    ("fp", "FP", Unit.COUNT, LOWER, "Boxes that match no label."),
    ("fn", "FN", Unit.COUNT, LOWER, "Labels that match no box."),
    ("ids", "IDS", Unit.COUNT, LOWER, "How often an object changes its track."),
    ("frag", "FRAG", Unit.COUNT, LOWER, "How often an object is lost and found again."),
    ("tid", "TID", Unit.SECONDS, LOWER, "The mean time until an object is first tracked."),
    ("lgd", "LGD", Unit.SECONDS, LOWER, "The mean of each tracked object's longest gap."),
]
METRICS = {declared[0]: benchmark_metric(*declared) for declared in _DECLARED}
LAYOUTS = {
    "": ["amota", "amotp", "mota", "ids"],
    "at the best MOTA": ["recall", "motar", "motp", "faf", "tid", "lgd"],
    "counts at the best MOTA": ["gt", "tp", "fp", "fn", "frag", "mt", "ml"],
}
METHOD = (
    "As the nuScenes devkit scores tracks: a track has its mean score, its gaps are filled, and a"
    " box matches within 2 m. AMOTA and AMOTP average over 40 recalls. The other figures are at"
    " each class's threshold with the best MOTA. A class that never reaches a recall of 0.1 gets"
    " the worst values, and adds nothing to FP, IDS and FRAG."
)


class NuScenesTracking(Benchmark):
    name = NAME
    scores_tracks = True
    metrics = tuple(METRICS.values())
    headlines = {f"{NAME}/{key}": METRICS[key] for key in LAYOUTS[""]}

    def is_for(self, dataset: Dataset) -> bool:
        return dataset.world is not None and not dataset.generated

    def lacks(self, entry: Entry) -> str | None:
        return lacks_tracks(entry)

    def match(self, entry: Entry) -> Matched:
        tracks = scored_tracks(entry)
        return Matched(match_tracks(tracks.labels, tracks.boxes), {NAME: tracks.caveats})

    def reduce(self, tables: Tables, resamples: Resamples) -> list[Score]:
        steps, labels = tables["steps"], tables["labels"]
        by_class, supports = {}, {}
        for name in TRACKED_CLASSES:
            its_steps, its_labels = (
                rows[rows["cls_id"] == CLASSES.index(name)] for rows in (steps, labels)
            )
            by_class[name] = class_figures(its_steps, its_labels, resamples)
            supports[name] = SceneSupport.of_rows(_of_each_label(its_labels, "scene_id"))
        scenes, cls_ids = map(partial(_of_each_label, labels), ("scene_id", "cls_id"))
        of_sum, of_mean = SceneSupport.of_rows(scenes), SceneSupport.of_class_mean(scenes, cls_ids)

        figures: dict[KeyPath, Figure] = {}
        for key, metric in METRICS.items():
            draws = np.array([of_class[key] for of_class in by_class.values()])
            if metric.unit is Unit.COUNT:
                figures[(key,)] = Figure(metric, _sum_of_classes(draws), of_sum)
            else:
                figures[(key,)] = Figure(metric, mean_of_classes(draws), of_mean)
        for key, metric in METRICS.items():
            for name, of_class in by_class.items():
                figure = Figure(_of_class(metric, name), of_class[key], supports[name])
                figures[f"class_{key}", name] = figure
        layouts = [_layout(title, keys) for title, keys in LAYOUTS.items()]
        return [Score(NAME, "nuScenes tracking", figures, layouts, METHOD)]


def _of_each_label(labels: pd.DataFrame, column: str) -> Ints:
    return np.repeat(ints(labels, column), ints(labels, "labels"))


def _sum_of_classes(per_class: Floats) -> Draws:
    """Where no class has the count, the devkit gives 0."""
    return np.where(np.isfinite(per_class).any(axis=0), np.nansum(per_class, axis=0), np.nan)


def _of_class(metric: Metric, name: str) -> Metric:
    unit = Unit.COUNT if metric.key == "gt" else metric.unit
    return replace(metric, key=name, title=f"{name} {metric.title}", unit=unit)


def _layout(title: str, keys: list[str]) -> Layout:
    rows: list[tuple[list[str], list[KeyPath]]] = [(["all"], [(key,) for key in keys])]
    rows += [([name], [(f"class_{key}", name) for key in keys]) for name in TRACKED_CLASSES]
    return Layout(title, ["Class"], [METRICS[key].title for key in keys], rows)


BENCHMARK = NuScenesTracking()
