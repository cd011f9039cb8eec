"""What nuScenes' detection and tracking benchmarks score: boxes in the world, and which count.

Tables are WORLD_BOXES in the devkit's order, which breaks its ties. `cls_name` is one of the ten
classes, and these columns are added: `cls_id` (in CLASSES), `sample_id` (in `samples_of`),
`scene_id`, and `range_m` from the car.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.mapping import in_rank_order, map_detections
from perfeval.core.rois import serving, whole_image_roi
from perfeval.core.spooling import stacked, steps, taken
from perfeval.core.tables import (
    CENTER,
    SIZE,
    cameras_of,
    conform,
    floats,
    image_windows,
    ints,
    positions,
)
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.world_boxes import ROTATION, WORLD_BOXES, into_world, rotations
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.instants import Instants
from perfeval.evaluation.scenes import scene_ids

CLASS_RANGE_M = {
    **dict.fromkeys(["car", "truck", "bus", "trailer", "construction_vehicle"], 50),
    **dict.fromkeys(["pedestrian", "motorcycle", "bicycle"], 40),
    **dict.fromkeys(["traffic_cone", "barrier"], 30),
}
CLASSES = list(CLASS_RANGE_M)
TRACKED_CLASSES = ["bicycle", "bus", "car", "motorcycle", "pedestrian", "trailer", "truck"]
MAX_BOXES_PER_SAMPLE = 500
BICYCLE_RACK = "static_object.bicycle_rack"
RACKED_CLASSES = ["bicycle", "motorcycle"]


@dataclass(frozen=True)
class WorldBoxes:
    """Of the scored samples and the wanted classes, before `passes_filters`."""

    labels: pd.DataFrame
    predictions: pd.DataFrame  # at most MAX_BOXES_PER_SAMPLE of a sample
    racks: pd.DataFrame
    names_without_class: list[str]  # predicted, and none of the ten
    over_the_cap: int  # predictions that were left out for it


def lacks_world_boxes(entry: Entry) -> str | None:
    if entry.dataset.world is None:
        return "labels in nuScenes' own tables"
    if entry.predictions.world is None and not _gives_3d_of_whole_image(entry).any():
        return "a nuScenes submission, or 3D boxes that were predicted on the whole image"
    return None


def samples_of(frames: pd.DataFrame) -> pd.DataFrame:
    """`sample_token`, `scene_id` and `time_s`, a row for each `sample_id`."""
    samples = frames[["sample_token", "time_s"]].assign(scene_id=scene_ids(frames))
    return samples.drop_duplicates("sample_token", ignore_index=True)


def world_boxes(entry: Entry, classes: Collection[str] = CLASSES) -> WorldBoxes:
    """A submission as it is, or else a model's boxes with each object once."""
    assert entry.dataset.world is not None, "`lacks_world_boxes` tells"
    world, samples = entry.dataset.world(), samples_of(entry.dataset.frames)
    taxonomy = official_taxonomy(entry.taxonomy, entry.built_in)
    car_m = floats(world.ego_positions.loc[samples["sample_token"]], ["x", "y"])
    wanted = np.array([*(name in classes for name in taxonomy.names), False])
    official_ids = np.array([CLASSES.index(name) for name in taxonomy.names])

    def placed(boxes: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        sample_id = positions(boxes["sample_token"], samples["sample_token"])
        cls_id = taxonomy.class_ids(boxes["cls_name"])
        unknown = sorted(boxes["cls_name"][cls_id < 0].unique())
        if not (kept := (sample_id >= 0) & wanted[cls_id]).all():
            boxes, sample_id, cls_id = taken(boxes, kept), sample_id[kept], cls_id[kept]
        east_m, north_m = (floats(boxes, axis) - car_m[sample_id, n] for n, axis in enumerate("xy"))
        added = {
            "cls_name": pd.array(taxonomy.names, "str").take(cls_id),
            "cls_id": official_ids[cls_id],
            "sample_id": sample_id,
            "scene_id": ints(samples, "scene_id")[sample_id],
            "range_m": np.sqrt(east_m**2 + north_m**2),
        }
        # `assign` would copy each array once more.
        columns = dict(boxes.reset_index(drop=True).items()) | added
        return pd.DataFrame(columns, copy=False), unknown

    submitted = entry.predictions.world
    predictions, unknown = placed(_merged(entry, taxonomy) if submitted is None else submitted)
    if submitted is None:  # a submission lists its boxes by sample, and must give the same score
        predictions = taken(predictions, np.argsort(ints(predictions, "sample_id"), kind="stable"))
    if not (allowed := _within_the_cap(predictions)).all():
        predictions = taken(predictions, allowed)
    racks = world.boxes[world.boxes["cls_name"] == BICYCLE_RACK]
    racks = racks.assign(sample_id=positions(racks["sample_token"], samples["sample_token"]))
    return WorldBoxes(placed(world.boxes)[0], predictions, racks, unknown, int((~allowed).sum()))


def passes_filters(boxes: pd.DataFrame, racks: pd.DataFrame) -> Mask:
    """The devkit's: within its class's range, not known to lack points, and no cycle in a rack."""
    limit_m = np.array(list(CLASS_RANGE_M.values()))[ints(boxes, "cls_id")]
    kept: Mask = (floats(boxes, "range_m") < limit_m) & (floats(boxes, "num_points") != 0)
    is_cycle = np.isin(CLASSES, RACKED_CLASSES)[ints(boxes, "cls_id")]
    rows = np.flatnonzero(kept & is_cycle)
    cycles = boxes[["sample_id", *CENTER]].take(rows).assign(row=rows)
    pairs = cycles.merge(
        racks[["sample_id", *CENTER, *SIZE, *ROTATION]], on="sample_id", suffixes=("_cycle", "")
    )
    if len(pairs):
        offset_m = floats(pairs, [f"{axis}_cycle" for axis in CENTER]) - floats(pairs, CENTER)
        local_m = rotations(floats(pairs, ROTATION)).apply(offset_m, inverse=True)
        kept[ints(pairs, "row")[(np.abs(local_m) <= floats(pairs, SIZE) / 2).all(axis=1)]] = False
    return kept


def in_view(boxes: pd.DataFrame, frames: pd.DataFrame) -> Mask:
    """Whether the centre lies between the left and right edge of one of its sample's images."""
    tokens = frames["sample_token"].drop_duplicates()
    return in_view_of_sample(boxes, positions(boxes["sample_token"], tokens), frames)


def in_view_of_sample(boxes: pd.DataFrame, sample_ids: Ints, frames: pd.DataFrame) -> Mask:
    """The same, where each box's `sample_id` among these frames is known."""
    of_frame = pd.factorize(frames["sample_token"])[0]
    frames = frames.take(np.argsort(of_frame))
    starts = np.append(0, np.bincount(of_frame).cumsum())
    cameras = cameras_of(frames)
    left, right = cameras.side_slopes(image_windows(frames)).T
    ones, zeros = np.ones(len(frames)), np.zeros(len(frames))
    inward = [np.column_stack(side) for side in ((ones, zeros, -left), (-ones, zeros, right))]
    seen: Mask = _between_planes(
        np.ascontiguousarray(floats(boxes, CENTER).T),
        np.array(sample_ids),
        starts,
        np.stack([cameras.position_m, *map(cameras.turned_into_world, inward)], axis=1).copy(),
    )
    return seen


@njit(cache=True, nogil=True)
def _between_planes(points_m: Floats, samples: Ints, starts: Ints, wedges: Floats) -> Mask:
    """Points are (3, N). A frame's wedge is its tip, and the inward normals of its two sides."""
    seen = np.zeros(len(samples), np.bool_)
    for row, sample in enumerate(samples):
        if sample < 0:
            continue
        for frame in range(starts[sample], starts[sample + 1]):
            left = right = 0.0
            for axis in range(3):
                offset_m = points_m[axis, row] - wedges[frame, 0, axis]
                left += offset_m * wedges[frame, 1, axis]
                right += offset_m * wedges[frame, 2, axis]
            seen[row] |= (left >= 0) & (right > 0)
    return seen


def official_taxonomy(users: Taxonomy, built_in: Callable[[str], Taxonomy]) -> Taxonomy:
    """The ten classes. nuScenes' own names stay as the devkit has them, whatever a user merges.

    Any other name goes where its class in the user's taxonomy does: by that class's name, or
    else by the names that map into it, if they agree.
    """
    ten, all_names = built_in("nuscenes10"), built_in("nuscenes23")
    members: dict[str, list[str]] = {}
    for name, target in users.known.items():
        members.setdefault(target, []).append(name)
    added: dict[str, str] = {}
    for target, names in members.items():
        official = ten.targets([target]) or ten.targets(names)
        if len(official) == 1:
            added |= {name: official[0] for name in names if all_names.target(name) is None}
    return replace(ten, mapping=ten.mapping | added)


def _within_the_cap(predictions: pd.DataFrame) -> Mask:
    """The devkit refuses a sample with more. Here its most confident boxes count."""
    sample_id = ints(predictions, "sample_id")
    allowed: Mask = (np.bincount(sample_id) <= MAX_BOXES_PER_SAMPLE)[sample_id]
    crowded = predictions.loc[~allowed, ["sample_id", "confidence"]]
    rank = crowded.groupby("sample_id")["confidence"].rank(method="first", ascending=False)
    allowed[~allowed] = rank <= MAX_BOXES_PER_SAMPLE
    return allowed


def _gives_3d_of_whole_image(entry: Entry) -> Mask:
    frames, rows = entry.dataset.frames, entry.predictions.rows
    usable: Mask = serving(rows, whole_image_roi(frames, entry.config))
    return usable & (rows["yaw"].notna() & rows["frame_name"].isin(frames["frame_name"])).to_numpy()


def _merged(entry: Entry, taxonomy: Taxonomy) -> pd.DataFrame:
    """A model's boxes of the whole image, each object once, as in the view `3d`."""
    frames = entry.dataset.frames
    rows = taken(entry.predictions.rows, _gives_3d_of_whole_image(entry))
    ranked = in_rank_order(map_detections(rows, frames, taxonomy).rows)
    instants = Instants.among(frames, entry.config)
    keepers = instants.detection_keepers(ranked, entry.predictions.are_copies)
    kept = np.ones(len(rows), bool)
    kept[ints(ranked, "detection_id")[keepers != np.arange(len(ranked))]] = False
    # The devkit breaks ties by position, and the order of a table's rows must change nothing.
    keys = ["frame_name", "x1", "y1", "x2", "y2", "z"]
    order = rows[keys][kept].sort_values(keys).index.to_numpy()
    parts = (into_world(rows.take(order[step]), frames) for step in steps(len(order)))
    return stacked(conform(part, WORLD_BOXES) for part in parts)
