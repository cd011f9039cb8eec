"""The official nuScenes scores, by the devkit's own algorithms, without loading its database."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfeval.core.dataset import WorldLabels
from perfeval.core.geometry import Mask
from perfeval.core.tables import (
    CENTER,
    SIZE,
    cameras_of,
    floats,
    positions,
)
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.world_boxes import ROTATION, VELOCITY, rotations

BICYCLE_RACK = "static_object.bicycle_rack"
RACKED_CLASSES = ["bicycle", "motorcycle"]
# The devkit leaves out the errors that mean nothing for a class.
UNSCORED_ERRORS = {
    "traffic_cone": ("attr_err", "vel_err", "orient_err"),
    "barrier": ("attr_err", "vel_err"),
}


@dataclass(frozen=True)
class OfficialBoxes:
    """Labels and predictions after the devkit's filters, with `range_m` from the ego car."""

    labels: pd.DataFrame
    predictions: pd.DataFrame
    settings: Any

    def keep(self, labels: Mask, predictions: Mask) -> "OfficialBoxes":
        return OfficialBoxes(self.labels[labels], self.predictions[predictions], self.settings)


def official_boxes(
    world: WorldLabels, predicted: pd.DataFrame, samples: list[str], taxonomy: Taxonomy
) -> OfficialBoxes:
    from nuscenes.eval.common.config import config_factory

    settings = config_factory("detection_cvpr_2019")
    labelled = world.boxes[world.boxes["sample_token"].isin(samples)]
    racks = labelled[labelled["cls_name"] == BICYCLE_RACK]

    def scored(boxes: pd.DataFrame) -> pd.DataFrame:
        boxes = boxes[boxes["sample_token"].isin(samples)].reset_index(drop=True)
        ego_m = floats(world.ego_positions.loc[boxes["sample_token"]], ["x", "y"])
        boxes = boxes.assign(
            cls_name=np.array([*taxonomy.names, None])[taxonomy.class_ids(boxes["cls_name"])],
            range_m=np.linalg.norm(floats(boxes, ["x", "y"]) - ego_m, axis=1),
        )
        in_range = boxes["range_m"] < boxes["cls_name"].map(settings.class_range).astype(float)
        return boxes[in_range & (boxes["num_points"] != 0) & ~_in_a_rack(boxes, racks)]

    rank = predicted.groupby("sample_token")["confidence"].rank(method="first", ascending=False)
    allowed = predicted[rank <= settings.max_boxes_per_sample]
    return OfficialBoxes(scored(labelled), scored(allowed), settings)


def _in_a_rack(boxes: pd.DataFrame, racks: pd.DataFrame) -> Mask:
    cycles = boxes.loc[boxes["cls_name"].isin(RACKED_CLASSES), ["sample_token", *CENTER]]
    pairs = cycles.reset_index(names="row").merge(racks, on="sample_token", suffixes=("_cycle", ""))
    if pairs.empty:
        return np.zeros(len(boxes), bool)
    offset_m = floats(pairs, [f"{axis}_cycle" for axis in CENTER]) - floats(pairs, CENTER)
    local_m = rotations(floats(pairs, ROTATION)).apply(offset_m, inverse=True)
    return boxes.index.isin(pairs["row"][(np.abs(local_m) <= floats(pairs, SIZE) / 2).all(axis=1)])


def in_view(boxes: pd.DataFrame, frames: pd.DataFrame) -> Mask:
    """Whether the centre lies between the left and right edge of one of its sample's images."""
    seen = np.zeros(len(boxes), bool)
    for _, of_camera in frames.groupby("camera"):
        rows = positions(boxes["sample_token"], of_camera["sample_token"])
        cameras = cameras_of(of_camera)[rows]
        seen |= (rows >= 0) & cameras.between_sides(cameras.from_world(floats(boxes, CENTER)))
    return seen


def official_scores(boxes: OfficialBoxes, *, labelled_classes_only: bool = False) -> dict[str, Any]:
    """As the devkit names them. Its means run over all ten classes, labelled or not."""
    from nuscenes.eval.detection.algo import accumulate, calc_ap, calc_tp
    from nuscenes.eval.detection.constants import TP_METRICS
    from nuscenes.eval.detection.data_classes import DetectionMetrics

    settings, metrics = boxes.settings, DetectionMetrics(boxes.settings)
    present = set(boxes.labels["cls_name"])
    for name in settings.class_names:
        labels, predictions = (
            _eval_boxes(rows, name) for rows in (boxes.labels, boxes.predictions)
        )
        for distance_m in settings.dist_ths:
            curve = accumulate(labels, predictions, name, _center_distance_m, distance_m)
            metrics.add_label_ap(
                name, distance_m, calc_ap(curve, settings.min_recall, settings.min_precision)
            )
            if distance_m == settings.dist_th_tp:
                for key in TP_METRICS:
                    unscored = key in UNSCORED_ERRORS.get(name, ())
                    metrics.add_label_tp(
                        name, key, np.nan if unscored else calc_tp(curve, settings.min_recall, key)
                    )
    class_aps = {name: float(ap) for name, ap in metrics.mean_dist_aps.items()}
    if labelled_classes_only:
        class_aps = {name: ap for name, ap in class_aps.items() if name in present}
        mean_ap = float(np.mean(list(class_aps.values()))) if class_aps else None
        return {"mean_ap": mean_ap, "gt_total": len(boxes.labels), "mean_dist_aps": class_aps}

    errors: dict[str, float | None] = dict(metrics.tp_errors)
    # NDS gives no credit for what a model does not predict, and the error itself is unknown.
    for key, column in (("vel_err", "vx"), ("attr_err", "attribute")):
        if boxes.predictions[column].isna().all():
            errors[key] = None
    return {
        "mean_ap": metrics.mean_ap,
        "nd_score": metrics.nd_score,
        "tp_errors": errors,
        "mean_dist_aps": class_aps,
        "gt_total": len(boxes.labels),
        "classes_without_labels": [name for name in settings.class_names if name not in present],
    }


def camera_view_scores(
    boxes: OfficialBoxes, frames: pd.DataFrame, bands_m: dict[str, tuple[float, float]]
) -> dict[str, Any]:
    boxes = boxes.keep(in_view(boxes.labels, frames), in_view(boxes.predictions, frames))
    by_range = {}
    for name, band_m in bands_m.items():
        labels, predictions = (
            rows["range_m"].between(*band_m, inclusive="left").to_numpy()
            for rows in (boxes.labels, boxes.predictions)
        )
        by_range[name] = official_scores(
            boxes.keep(labels, predictions), labelled_classes_only=True
        )
    cameras = sorted(frames["camera"].unique())
    return {"cameras": cameras, **official_scores(boxes), "range_bands": by_range}


def _center_distance_m(label: Any, prediction: Any) -> float:
    """The devkit's `center_distance` without its arrays, which is ten times faster."""
    (x_m, y_m, _), (other_x_m, other_y_m, _) = label.translation, prediction.translation
    return float(((x_m - other_x_m) ** 2 + (y_m - other_y_m) ** 2) ** 0.5)


class _Box(NamedTuple):
    """What `accumulate` reads of a `DetectionBox`, whose own checks cost more than the scoring."""

    sample_token: str
    detection_name: str
    detection_score: float
    attribute_name: str
    translation: list[float]
    size: list[float]
    rotation: list[float]
    velocity: list[float]


def _eval_boxes(boxes: pd.DataFrame, cls_name: str) -> Any:
    from nuscenes.eval.common.data_classes import EvalBoxes

    rows, found = boxes[boxes["cls_name"] == cls_name], EvalBoxes()
    plain = rows["sample_token"], rows["cls_name"], rows["confidence"], rows["attribute"].fillna("")
    vectors = CENTER, ["width", "length", "height"], ROTATION, VELOCITY
    columns = [*(column.tolist() for column in plain), *(floats(rows, v).tolist() for v in vectors)]
    for box in map(_Box, *columns):
        found.boxes[box.sample_token].append(box)
    return found
