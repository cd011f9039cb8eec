"""The nuScenes scores of a run, where its data and predictions have what they need."""

from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from perfeval.core.mapping import in_rank_order, map_detections
from perfeval.core.rois import serving, whole_image_roi
from perfeval.core.tables import conform, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.world_boxes import WORLD_BOXES, into_world
from perfeval.evaluation.benchmarks.nuscenes import (
    camera_view_scores,
    official_boxes,
    official_scores,
)
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.instants import Instants
from perfeval.evaluation.selections import range_slices
from perfeval.formats.taxonomies import load_taxonomy


def nuscenes_scores(inputs: Inputs) -> dict[str, Any]:
    dataset, submitted = inputs.dataset, inputs.predictions.world
    if dataset.world is None or dataset.generated:
        return {}
    frames, taxonomy = dataset.frames, official_taxonomy(inputs.taxonomy)
    predicted = _merged_into_world(inputs, taxonomy) if submitted is None else submitted
    if predicted is None:
        return {}
    samples = list(frames["sample_token"].unique())
    boxes = official_boxes(dataset.world(), predicted, samples, taxonomy)
    scores = {} if submitted is None else {"nuscenes": official_scores(boxes)}
    in_view = camera_view_scores(boxes, frames, range_slices(inputs.config.bins))
    names = sorted(predicted["cls_name"].unique())
    in_view["names_without_class"] = [name for name in names if taxonomy.target(name) is None]
    return {**scores, "nuscenes_camera_view": in_view}


def official_taxonomy(users: Taxonomy) -> Taxonomy:
    """The ten classes. nuScenes' own names stay as the devkit has them, whatever a user merges.

    Any other name goes where its class in the user's taxonomy does: by that class's name, or
    else by the names that map into it, if they agree.
    """
    ten, all_names = load_taxonomy("nuscenes10"), load_taxonomy("nuscenes23")
    members: dict[str, list[str]] = {}
    for name, target in users.known.items():
        members.setdefault(target, []).append(name)
    added: dict[str, str] = {}
    for target, names in members.items():
        official = ten.targets([target]) or ten.targets(names)
        if len(official) == 1:
            added |= {name: official[0] for name in names if all_names.target(name) is None}
    return replace(ten, mapping=ten.mapping | added)


def _merged_into_world(inputs: Inputs, taxonomy: Taxonomy) -> pd.DataFrame | None:
    """A model's boxes of the whole image, each object once, as in the view `3d`."""
    frames, rows = inputs.dataset.frames, inputs.predictions.rows
    rows = rows[serving(rows, whole_image_roi(frames, inputs.config)) & rows["yaw"].notna()]
    rows = rows[rows["frame_name"].isin(frames["frame_name"])]
    if rows.empty:
        return None
    ranked = in_rank_order(map_detections(rows, frames, taxonomy).rows)
    instants = Instants.among(frames, inputs.config)
    keepers = instants.detection_keepers(ranked, inputs.predictions.are_copies)
    absorbed = ints(ranked, "detection_id")[keepers != np.arange(len(ranked))]
    # The devkit breaks ties by position, and the order of a table's rows must change nothing.
    rows = rows.drop(rows.index[absorbed]).sort_values(["frame_name", "x1", "y1", "x2", "y2", "z"])
    return conform(into_world(rows, frames), WORLD_BOXES)
