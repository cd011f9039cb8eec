"""COCO's twelve figures for boxes, as pycocotools gives them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd

from perfeval.core.dataset import FAMILIES_WITH_CROWDS, Dataset
from perfeval.core.errors import listing
from perfeval.core.messages import Message
from perfeval.core.rois import serving, whole_image_roi
from perfeval.core.spooling import taken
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
from perfeval.evaluation.benchmarks.coco_matching import (
    AT_EVERY_IOU,
    IOUS,
    MATCHED_COLUMNS,
    MAX_DETECTIONS,
    SIZES_PX,
    THREADS,
    given_numbers,
    match_tables,
)
from perfeval.evaluation.metric import HIGHER, Unit, benchmark_metric
from perfeval.evaluation.precision import EXCUSED, TRUE, average_precision, unpacked_verdicts
from perfeval.evaluation.resampling import Draws, Resamples, mean_of_classes, ratio
from perfeval.evaluation.support import SceneSupport

KEY, BY_CLASS = "coco", "class_AP"
SPLIT_FRAMES = {"val2017": 5000, "val2014": 40_504}
CLASS_COUNT, FIRST_AND_LAST_CLASS = 80, {"person", "toothbrush"}
USUAL_SCORE_FLOOR = 0.05  # published results are cut off there, or lower
METHOD = (
    "Precision at 101 recalls and IoU 0.50 to 0.95, averaged over the classes that have labels, on"
    " whole images. An image gives at most 100 detections of a class, and those on a crowd are"
    " excused. Small is an area up to 32 x 32 pixels, and large is from 96 x 96."
)


@dataclass(frozen=True)
class Definition:
    meaning: str
    size: str = "all"
    iou_steps: tuple[int, ...] = tuple(range(len(IOUS)))
    most: int = MAX_DETECTIONS


PRECISIONS = {
    "AP": Definition("Average precision over IoU 0.50 to 0.95."),
    "AP50": Definition("Average precision at IoU 0.50.", iou_steps=(0,)),
    "AP75": Definition("Average precision at IoU 0.75.", iou_steps=(5,)),
    **{f"AP{size[0]}": Definition(f"AP of {size} objects.", size) for size in list(SIZES_PX)[1:]},
}
RECALLS = {
    **{
        f"AR{most}": Definition(
            f"Recall over IoU 0.50 to 0.95, with at most {most} of a class in an image.", most=most
        )
        for most in (1, 10, MAX_DETECTIONS)
    },
    **{
        f"AR{size[0]}": Definition(f"AR100 of {size} objects.", size) for size in list(SIZES_PX)[1:]
    },
}
TWELVE = PRECISIONS | RECALLS
METRICS = {
    key: benchmark_metric(key, key, Unit.SCORE, HIGHER, each.meaning)
    for key, each in TWELVE.items()
}


class Coco(Benchmark):
    name = KEY
    max_boxes = 30_000_000
    metrics = tuple(METRICS.values())
    headlines = {f"{KEY}/{key}": METRICS[key] for key in ("AP", "AP50", "AP75", "AR100")}

    def is_for(self, dataset: Dataset) -> bool:
        is_marked = dataset.family == "table" and "iscrowd" in dataset.objects
        return is_marked or dataset.family in FAMILIES_WITH_CROWDS

    def lacks(self, entry: Entry) -> str | None:
        objects = entry.dataset.objects
        for column, wanted, fits in (
            ("area", "square pixels", given_numbers(objects, "area") >= 0),
            ("iscrowd", "0 or 1", np.isin(given_numbers(objects, "iscrowd"), [0, 1])),
        ):
            if column in objects and len(wrong := objects[column][~fits].dropna()):
                return (
                    f"{wanted} in the labels' column {column}, which has '{wrong.iloc[0]}'."
                    " Correct or rename that column"
                )
        return None

    def match(self, entry: Entry) -> Matched:
        rows, whole = entry.predictions.rows, whole_image_roi(entry.dataset.frames, entry.config)
        wanted = serving(rows, whole or next(iter(entry.config.roi)))
        rows = rows if wanted.all() else taken(rows[[*MATCHED_COLUMNS, "roi"]], wanted)
        tables = match_tables(entry, rows)
        caveats = [*_data_caveats(entry), *_prediction_caveats(entry, tables)]
        if whole is None and rows["roi"].notna().any():
            caveats.append(Message("caveat.window"))
        return Matched(tables, {KEY: caveats})

    def reduce(self, tables: Tables, resamples: Resamples) -> list[Score]:
        names, labels, detections = tables["classes"], tables["labels"], tables["detections"]
        starts = np.searchsorted(ints(detections, "cls_id"), np.arange(len(names) + 1))
        cls_ids = np.unique(labels["cls_id"])
        labelled = [labels[labels["cls_id"] == cls_id] for cls_id in cls_ids]
        found = [detections.iloc[starts[cls_id] : starts[cls_id + 1]] for cls_id in cls_ids]
        with ThreadPoolExecutor(THREADS) as pool:
            by_class = list(pool.map(_class_draws, labelled, found, repeat(resamples)))
        figures: dict[KeyPath, Figure] = {}
        for name, rows, draws in zip(names["cls_name"][cls_ids], labelled, by_class, strict=True):
            support = SceneSupport.of_rows(ints(rows, "scene_id"))
            metric = replace(METRICS["AP"], key=name, title=f"{name} AP")
            figures[BY_CLASS, name] = Figure(metric, draws["AP"], support)
        layouts = _layouts(list(figures))

        counted = {size: labels[labels[size]] for size in SIZES_PX}
        supports = {
            size: SceneSupport.of_class_mean(ints(rows, "scene_id"), ints(rows, "cls_id"))
            for size, rows in counted.items()
        }
        means: dict[KeyPath, Figure] = {}
        for key, each in TWELVE.items():
            per_class = np.array([draws[key] for draws in by_class] or [resamples.unknown])
            means[key,] = Figure(METRICS[key], mean_of_classes(per_class), supports[each.size])
        return [Score(KEY, "COCO", means | figures, layouts, METHOD)]


def _class_draws(
    labels: pd.DataFrame, detections: pd.DataFrame, resamples: Resamples
) -> dict[str, Draws]:
    """The twelve of one class."""
    draws: dict[str, Draws] = {}
    for size in SIZES_PX:
        label_scenes = ints(labels, "scene_id")[labels[size].to_numpy()]
        rows = np.flatnonzero(detections[size].to_numpy() != EXCUSED * AT_EVERY_IOU)
        verdicts = unpacked_verdicts(detections[size].to_numpy()[rows], len(IOUS))
        scenes, places = ints(detections, "scene_id")[rows], detections["place"].to_numpy()[rows]
        by_iou = np.array(
            [average_precision(at, scenes, label_scenes, resamples) for at in verdicts]
        )
        hits, chances = (verdicts == TRUE).sum(axis=0), resamples.total(label_scenes) * len(IOUS)
        for key, each in TWELVE.items():
            if each.size == size and key in PRECISIONS:
                draws[key] = by_iou[list(each.iou_steps)].mean(axis=0)
            elif each.size == size:
                draws[key] = ratio(resamples.total(scenes, hits * (places < each.most)), chances)
    return draws


def _layouts(class_paths: list[KeyPath]) -> list[Layout]:
    return [
        *(
            Layout(title, [], list(keys), [([], [(key,) for key in keys])])
            for title, keys in (("average precision", PRECISIONS), ("average recall", RECALLS))
        ),
        Layout("AP by class", ["Class"], ["AP"], [([path[1]], [path]) for path in class_paths]),
    ]


def _data_caveats(entry: Entry) -> Iterator[Message]:
    dataset = entry.dataset
    names, frame_count = dataset.taxonomy.names, len(dataset.frames)
    # The format says nothing of that: many data sets come in COCO's.
    if len(names) != CLASS_COUNT or not FIRST_AND_LAST_CLASS.issubset(names):
        yield Message("caveat.other_classes", {"count": CLASS_COUNT})
        return
    if frame_count not in SPLIT_FRAMES.values():
        yield Message(
            "caveat.other_split", {"frames": frame_count, "splits": listing(SPLIT_FRAMES)}
        )
    if absent := [column for column in ("area", "iscrowd") if column not in dataset.objects]:
        yield Message("caveat.columns", {"side": "labels", "columns": listing(absent)})
    if any(entry.taxonomy.target(name) != name for name in names):
        yield Message("caveat.taxonomy")


def _prediction_caveats(entry: Entry, tables: Tables) -> Iterator[Message]:
    names, floor = entry.taxonomy.names, entry.predictions.origin.score_floor
    labelled, predicted = (
        np.bincount(ints(tables[name], "cls_id"), minlength=len(names)) > 0
        for name in ("labels", "detections")
    )
    if unpredicted := [names[cls_id] for cls_id in np.flatnonzero(labelled & ~predicted)]:
        yield Message("caveat.no_predictions", {"classes": listing(unpredicted)})
    left_out = [*entry.dataset.account.left_out, *entry.predictions.account.left_out]
    if any(each.reason == "exact_copy" for each in left_out):
        yield Message("caveat.copies")
    if floor and floor > USUAL_SCORE_FLOOR:
        yield Message("caveat.cut_off", {"conf": floor})


BENCHMARK = Coco()
