"""The nuScenes detection benchmark: mAP, NDS and the five errors, all around and in view."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.messages import Message
from perfeval.evaluation.benchmark import Benchmark, Entry, KeyPath, Layout, Matched, Score, Tables
from perfeval.evaluation.benchmarks.nuscenes_boxes import CLASSES, lacks_world_boxes, world_boxes
from perfeval.evaluation.benchmarks.nuscenes_caveats import (
    camera_caveat,
    class_caveats,
    covers_full_circle,
    shared_caveats,
)
from perfeval.evaluation.benchmarks.nuscenes_figures import (
    METRICS,
    Region,
    band_figures,
    official_figures,
)
from perfeval.evaluation.benchmarks.nuscenes_matching import (
    DISTANCES_M,
    ERRORS,
    OUT_OF_VIEW,
    match_tables,
)
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import range_slices

FULL_CIRCLE, CAMERA_VIEW = "nuscenes", "nuscenes_camera_view"
METHOD = (
    "Boxes match by the distance of their centres on the ground, within each class's range. The"
    " errors are those of the matches at 2 m. As in the devkit, a class without labels counts"
    " with an AP of 0 and errors of 1."
)
VIEW_METHOD = (
    "The same rules, for the labels and predictions whose centre lies between the left and right"
    " edge of a chosen camera. A range band's mAP is over the classes with labels in it."
)


class NuScenesDetection(Benchmark):
    name = "nuscenes"
    max_boxes = 15_000_000
    metrics = tuple(METRICS.values())
    headlines = {
        f"{score}/{key}": METRICS[key]
        for score in (FULL_CIRCLE, CAMERA_VIEW)
        for key in ("nd_score", "mean_ap")
    }

    def is_for(self, dataset: Dataset) -> bool:
        return dataset.world is not None and not dataset.generated

    def lacks(self, entry: Entry) -> str | None:
        return lacks_world_boxes(entry)

    def match(self, entry: Entry) -> Matched:
        frames, boxes = entry.dataset.frames, world_boxes(entry)
        bands = range_slices(entry.config.bins)
        edges_m = [high_m for _, high_m in bands.values()][:-1]
        tables = match_tables(boxes, frames, edges_m, covers_full_circle(entry))
        names = {
            "cameras": sorted(frames["camera"].unique()),
            "range_bands": list(bands),
            "names_without_class": boxes.names_without_class,
        }
        rows = [(kind, name) for kind, of_kind in names.items() for name in of_kind]
        tables["names"] = pd.DataFrame(rows, columns=["kind", "name"])
        shared = shared_caveats(entry, boxes)
        if entry.predictions.from_table and boxes.labels["attribute"].notna().any():
            shared.append(Message("caveat.table_without_attributes"))
        caveats = {key: shared + _lacking(region) for key, region in _regions(tables).items()}
        caveats[CAMERA_VIEW].insert(0, camera_caveat(frames))
        return Matched(tables, caveats)

    def reduce(self, tables: Tables, resamples: Resamples) -> list[Score]:
        scores = [_score(key, region, resamples) for key, region in _regions(tables).items()]
        return [*scores[:-1], _with_bands(scores[-1], tables, resamples)]


def _regions(tables: Tables) -> dict[str, Region]:
    """By a score's key, with the camera view last."""
    labels, predictions, regions = tables["labels"], tables["predictions"], {}
    if "circle_hits" in predictions:
        everything = np.ones(len(predictions), bool)
        regions[FULL_CIRCLE] = Region(
            labels, predictions, everything, "circle_hits", tables["circle_errors"]
        )
    seen = predictions["band_id"].to_numpy() != OUT_OF_VIEW
    labels = labels[labels["band_id"] != OUT_OF_VIEW]
    regions[CAMERA_VIEW] = Region(labels, predictions, seen, "view_hits", tables["view_errors"])
    return regions


def _lacking(region: Region) -> list[Message]:
    cls_ids = region.labels["cls_id"], region.predictions["cls_id"].to_numpy()[region.chosen]
    labelled, predicted = (
        pd.DataFrame({"cls_name": [CLASSES[n] for n in pd.unique(side)]}) for side in cls_ids
    )
    return class_caveats(labelled, predicted, CLASSES)


def _score(key: str, region: Region, resamples: Resamples) -> Score:
    labelled = set(region.labels["cls_id"].unique())
    absent = [name for n, name in enumerate(CLASSES) if n not in labelled]
    title = "nuScenes detection" + (" in the cameras' view" if key == CAMERA_VIEW else "")
    return Score(
        key,
        title,
        official_figures(region, resamples),
        _layouts(),
        VIEW_METHOD if key == CAMERA_VIEW else METHOD,
        {("classes_without_labels",): absent},
    )


def _with_bands(score: Score, tables: Tables, resamples: Resamples) -> Score:
    labels, predictions, names = tables["labels"], tables["predictions"], tables["names"]
    cameras, bands, without_class = (
        names["name"][names["kind"] == kind].tolist()
        for kind in ("cameras", "range_bands", "names_without_class")
    )
    figures = dict(score.figures)
    facts: dict[KeyPath, Any] = {("cameras",): cameras, ("names_without_class",): without_class}
    for band_id, band in enumerate(bands):
        inside = predictions["band_id"].to_numpy() == band_id
        region = Region(labels[labels["band_id"] == band_id], predictions, inside, "band_hits")
        figures |= band_figures(region, band, resamples)
        if region.labels.empty:
            facts["range_bands", band, "mean_dist_aps"] = {}
    keys = ["gt_total", "mean_ap"]
    rows = [([band], [("range_bands", band, key) for key in keys]) for band in bands]
    by_range = Layout("By range", ["Range"], [METRICS[key].title for key in keys], rows)
    return replace(
        score, figures=figures, layouts=[*score.layouts, by_range], facts={**score.facts, **facts}
    )


def _layouts() -> list[Layout]:
    overall = [("nd_score",), ("mean_ap",), *(("tp_errors", key) for key in ERRORS), ("gt_total",)]
    return [
        Layout(
            "",
            ["Metric"],
            ["Value"],
            [([METRICS[path[-1]].title], [path]) for path in overall],
        ),
        Layout(
            "By class",
            ["Class"],
            ["AP", *(METRICS[key].title[1:] for key in ERRORS)],
            [
                ([name], [("mean_dist_aps", name), *(("label_tp_errors", name, k) for k in ERRORS)])
                for name in CLASSES
            ],
        ),
        Layout(
            "AP by centre distance",
            ["Class"],
            [f"{distance_m:g} m" for distance_m in DISTANCES_M],
            [([name], [("label_aps", name, str(m)) for m in DISTANCES_M]) for name in CLASSES],
        ),
    ]


BENCHMARK = NuScenesDetection()
