"""KITTI's object benchmark, as its C++ devkit scores it."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import ClassVar

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.tables import floats, ints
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
from perfeval.evaluation.benchmarks.kitti_caveats import caveats_of
from perfeval.evaluation.benchmarks.kitti_matching import LABELS, match_tables
from perfeval.evaluation.benchmarks.kitti_precision import POINTS_OF, RankedResults
from perfeval.evaluation.benchmarks.kitti_rows import kitti_labels, kitti_results
from perfeval.evaluation.benchmarks.kitti_rules import (
    CLASSES,
    CRITERIA,
    DIFFICULTIES,
    RECALL_POINTS,
    Criterion,
)
from perfeval.evaluation.metric import HIGHER, Metric, Unit, benchmark_metric
from perfeval.evaluation.resampling import ALONE, RESAMPLED, Resamples
from perfeval.evaluation.scenes import scene_ids
from perfeval.evaluation.support import SceneSupport

STRICT, LOOSE = "kitti", "kitti_loose"
TITLES = {STRICT: "KITTI", LOOSE: "KITTI, loose"}
MEASURES = {"2d": "2D", "bev": "BEV", "3d": "3D", "aos": "AOS"}
MEANINGS = {
    "2d": "Average precision of the 2D boxes",
    "bev": "Average precision of the footprints",
    "3d": "Average precision of the 3D boxes",
    "aos": "Average precision of the 2D boxes, with each match weighed by how well its alpha fits",
}
METHOD = (
    "By the rules of KITTI's devkit, on the whole image and at every confidence. Easy, moderate and"
    " hard count the labels over 40, 25 and 25 pixels high, occluded up to level 0, 1 and 2, and"
    " truncated up to 15, 30 and 50 %."
)
METHODS = {
    STRICT: METHOD,
    LOOSE: "The same, with less overlap for a match in BEV and 3D. 2D and AOS do not change.",
}


def _criterion(measure: str, score_key: str) -> Criterion:
    if measure in ("2d", "aos"):
        return Criterion("2d")
    return Criterion(measure, is_loose=score_key == LOOSE)


def _metric(score_key: str, path: KeyPath) -> Metric:
    cls_name, measure, difficulty, average = path
    min_iou = _criterion(measure, score_key).min_iou(cls_name)
    loose = ", loose" if _criterion(measure, score_key).is_loose else ""
    return benchmark_metric(
        average,
        f"{cls_name} {MEASURES[measure]} {difficulty} {average.upper()}{loose}",
        Unit.PERCENT,
        HIGHER,
        f"{MEANINGS[measure]}, at an IoU over {min_iou} and {average[2:]} points of recall.",
    )


class Kitti(Benchmark):
    name = "kitti"
    max_boxes = 7_000_000
    metrics = (_metric(STRICT, ("Car", "3d", "moderate", "ap11")),)
    headlines: ClassVar[Mapping[str, Metric]] = {
        "/".join((STRICT, *path)): _metric(STRICT, path)
        for measure in ("3d", "2d")
        for path in product(CLASSES, [measure], ["moderate"], ["ap40"])
    }

    def is_for(self, dataset: Dataset) -> bool:
        return dataset.family == "kitti"

    def lacks(self, entry: Entry) -> str | None:
        for side, lines in (("labels", kitti_labels), ("predictions", kitti_results)):
            if not lines(entry)["cls_name"].isin(CLASSES).any():
                return f"{side} of Car, Pedestrian or Cyclist, or a taxonomy that maps to those"
        return None

    def match(self, entry: Entry) -> Matched:
        labels, results = kitti_labels(entry), kitti_results(entry)
        tables = match_tables(labels, results, scene_ids(entry.dataset.frames))
        return Matched(tables, dict.fromkeys(TITLES, caveats_of(entry, labels, results, tables)))

    def reduce(self, tables: Tables, resamples: Resamples) -> list[Score]:
        resamples = _without_the_cap(resamples)
        labels, weights_by_draw = tables[LABELS], np.array(resamples.weights.T, order="C")
        found: dict[str, dict[KeyPath, Figure]] = {key: {} for key in TITLES}
        for cls_name in (name for name in CLASSES if name in tables):
            table = tables[cls_name]
            scenes, confidence = np.array(ints(table, "scene_id")), floats(table, "confidence")
            ranked = RankedResults(scenes, confidence, resamples, weights_by_draw)
            of_class = labels[labels["cls_name"] == cls_name]
            for key, path, figure in _figures(cls_name, of_class, table, ranked):
                found[key][path] = figure
        if not any(measure in ("bev", "3d") for _, measure, *_ in found[LOOSE]):
            del found[LOOSE]  # it would repeat the other
        return [_score(key, figures) for key, figures in found.items()]


def _without_the_cap(resamples: Resamples) -> Resamples:
    """A drive alone may have too few labels for 41 thresholds. That is no spread between drives."""
    if resamples.weights.shape[1] <= RESAMPLED.start:
        return resamples
    weights = resamples.weights.copy()
    weights[:, ALONE] *= RECALL_POINTS
    return Resamples(weights)


def _figures(
    cls_name: str, labels: pd.DataFrame, table: pd.DataFrame, ranked: RankedResults
) -> Iterator[tuple[str, KeyPath, Figure]]:
    for difficulty in DIFFICULTIES:
        label_scenes = ints(labels[labels[difficulty]], "scene_id")
        label_counts = ranked.resamples.total(label_scenes)
        support = SceneSupport.of_rows(label_scenes)
        for criterion in CRITERIA:
            if (candidates := table.get(criterion.column(difficulty, "threshold"))) is None:
                continue
            thresholds = ranked.thresholds(candidates.to_numpy(bool), label_counts)
            sums = {
                quantity: thresholds.sums(np.array(floats(table, column)))
                for quantity in ("true", "false", "similarity")
                if (column := criterion.column(difficulty, quantity)) in table
            }
            for measure, quantity in ((criterion.space, "true"), ("aos", "similarity")):
                if quantity not in sums:
                    continue
                averages = thresholds.averages(sums[quantity], sums["true"] + sums["false"])
                for key, (average, draws) in product(TITLES, averages.items()):
                    if _criterion(measure, key) == criterion:
                        path = cls_name, measure, difficulty, average
                        yield key, path, Figure(_metric(key, path), draws, support)


def _score(key: str, figures: dict[KeyPath, Figure]) -> Score:
    paths = product(CLASSES, MEASURES, DIFFICULTIES, POINTS_OF)
    figures = {path: figures[path] for path in paths if path in figures}
    lines = dict.fromkeys((cls_name, measure) for cls_name, measure, *_ in figures)
    layouts = [
        Layout(
            f"{average.upper()} in percent",
            ["Class", "Measure", "IoU"],
            [difficulty.capitalize() for difficulty in DIFFICULTIES],
            [
                (
                    [name, MEASURES[measure], f"{_criterion(measure, key).min_iou(name):.2f}"],
                    [(name, measure, difficulty, average) for difficulty in DIFFICULTIES],
                )
                for name, measure in lines
                if key == STRICT or _criterion(measure, key).is_loose
            ],
        )
        for average in POINTS_OF
    ]
    title, entered = TITLES[key], list(dict.fromkeys(name for name, _ in lines))
    if len(entered) < len(CLASSES):
        title += f" (results for {' and '.join(entered)} only)"
    return Score(key, title, figures, layouts, METHODS[key])


BENCHMARK = Kitti()
