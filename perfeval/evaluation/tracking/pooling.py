"""Tracking figures from the pooled counts of sequences."""

import numpy as np
import pandas as pd

from perfeval.core.dataset import condition_masks
from perfeval.core.tables import floats, positions
from perfeval.evaluation.hota import hota
from perfeval.evaluation.measures import OVERALL, Measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.resampling import Draws, Resamples, ratio
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import SceneSupport
from perfeval.evaluation.tracking.counts import COUNTS, REPORTED_COUNTS

COUNTS_FILE = "scene_counts.parquet"
LEVELS = {OVERALL: Level.OVERALL, "class": Level.CLASS}


def tracking_figures(sums: dict[str, Draws]) -> dict[str, Draws]:
    objects, boxes = sums["num_objects"], sums["num_objects"] + sums["num_predictions"]
    boxes = np.where(objects > 0, boxes, 0)  # without labels there is nothing to score
    errors = sums["num_misses"] + sums["num_false_positives"] + sums["num_switches"]
    return {
        "mota": 1 - ratio(errors, objects),
        "motp": ratio(sums["iou_sum"], objects - sums["num_misses"]),
        "idf1": ratio(2 * sums["idtp"], boxes),
        "hota": hota(sums, boxes),
        **{key: sums[key] for key in REPORTED_COUNTS},
    }


def pooled_measures(
    counts: pd.DataFrame, frames: pd.DataFrame, resamples: Resamples
) -> list[Measure]:
    """`counts` has a row per scene, camera and class. A null `cls_name` is all classes at once."""
    scenes = sorted(frames["scene"].unique())

    def pooled(kind: str, name: str, rows: pd.DataFrame) -> Measure:
        ids = positions(rows["scene"], scenes)
        draws = tracking_figures({key: resamples.total(ids, floats(rows, key)) for key in COUNTS})
        objects = np.bincount(ids, floats(rows, "num_objects"))
        matches = objects - np.bincount(ids, floats(rows, "num_misses"))
        labelled = SceneSupport.of_sizes(objects)
        support = dict.fromkeys(draws, labelled) | {"motp": SceneSupport.of_sizes(matches)}
        level = LEVELS.get(kind, Level.BUCKET)
        return Measure(Space.TRACKS, level, kind, name, labelled.scenes, draws, support)

    together = counts[counts["cls_name"].isna()]
    # A scene has the condition of most of its frames.
    conditions = condition_masks(frames.groupby("scene")[["night", "rain"]].mean() > 0.5)
    labelled = counts.groupby("cls_name")["num_objects"].transform("sum") > 0
    groups = {
        "scene": together.groupby("scene"),
        "camera": together.groupby("camera"),
        "class": counts[labelled].groupby("cls_name"),
    }
    return [
        pooled(OVERALL, "", together),
        *(
            pooled("condition", name, together[together["scene"].map(mask).astype(bool)])
            for name, mask in conditions.items()
            if mask.any()
        ),
        *(pooled(kind, str(name), rows) for kind, group in groups.items() for name, rows in group),
    ]
