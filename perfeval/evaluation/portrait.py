"""The labels described with no model involved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.mapping import map_labels
from perfeval.core.rois import clipped
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.tables import SIZE, image_windows, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.attributes import categories, with_attributes
from perfeval.evaluation.selections import frame_slices

QUANTITIES = ["depth_m", "lateral_m", "bbox_diag_px", "length_m", "width_m", "height_m", "yaw_deg"]
ATTRIBUTES = ["cut_status", "face_visibility", "difficulty"]


@dataclass(frozen=True)
class Portrait:
    objects: pd.DataFrame
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    has_scenes: bool  # else each frame counts as one


def make_portrait(dataset: Dataset, taxonomy: Taxonomy, config: LabelSettings) -> Portrait:
    frames = dataset.frames
    mapped = map_labels(dataset, taxonomy, config)
    rows, inside_share = clipped(mapped.rows, image_windows(frames))
    rows = rows[~rows["ignored"] & (inside_share >= config.ignore.min_inside_share)]
    objects = with_attributes(rows, frames, image_windows(frames), taxonomy, config)
    objects = objects.rename(
        columns={"z": "depth_m", "x": "lateral_m"} | {side: f"{side}_m" for side in SIZE}
    )
    objects = objects.assign(
        cls_name=categories(ints(objects, "cls_id"), taxonomy.names),
        scene=frames["scene"].array[ints(objects, "sample_index")],
        yaw_deg=np.degrees(objects["yaw"]),
    )
    frames = frames.assign(objects=np.bincount(objects["sample_index"], minlength=len(frames)))
    by_class = objects.groupby("cls_name", observed=False)
    classes = by_class.agg(
        count=("cls_id", "size"),
        frames=("sample_index", "nunique"),
        scenes=("scene", "nunique"),
        **{f"median_{name}": (name, "median") for name in QUANTITIES[:-1]},
    )
    classes["too_rare"] = classes["count"] < config.indicative.class_objects
    conditions = [
        (
            kind,
            name,
            frames["scene"][mask].nunique(),
            int(mask.sum()),
            frames["objects"][mask].sum(),
        )
        for kind, masks in frame_slices(frames)
        for name, mask in masks.items()
    ]
    spread = {name: by_class[name].describe(percentiles=[0.1, 0.5, 0.9]) for name in QUANTITIES}
    shares = {
        name: objects.groupby(["cls_name", name], observed=True)
        .size()
        .rename_axis(["cls_name", "value"])
        for name in ATTRIBUTES
    }
    tables = {
        "classes": classes.reset_index(),
        "conditions": pd.DataFrame(
            conditions, columns=["kind", "slice", "scenes", "frames", "objects"]
        ),
        "scenes": frames.groupby("scene")
        .agg(
            frames=("objects", "size"),
            objects=("objects", "sum"),
            night=("night", "max"),
            rain=("rain", "max"),
            location=("location", "first"),
        )
        .reset_index(),
        "objects_per_frame": frames.groupby("objects").size().reset_index(name="frames"),
        "class_distributions": pd.concat(spread, names=["quantity"])
        .rename(columns={"10%": "p10", "50%": "median", "90%": "p90"})
        .reset_index(),
        "class_attributes": pd.concat(
            [
                counts.reset_index(name="count").astype({"value": "str"}).assign(attribute=name)
                for name, counts in shares.items()
            ]
        )[["attribute", "cls_name", "value", "count"]],
    }
    summary = {
        "split": dataset.split,
        "taxonomy": taxonomy.name,
        "frames": len(frames),
        "scenes": frames["scene"].nunique(),
        "objects": len(objects),
        "ignored_objects": len(mapped.rows) - len(objects),
        "objects_per_frame": len(objects) / len(frames),
        "unreadable_frames": dataset.unreadable_frames,
        "frames_by_condition": {
            name: count for kind, name, _, count, _ in conditions if kind == "condition"
        },
        "class_counts": classes["count"].to_dict(),
        "rare_classes": list(classes.index[classes["too_rare"]]),
        "unmapped": mapped.unmapped,
    }
    return Portrait(objects, summary, tables, dataset.has_scenes)
