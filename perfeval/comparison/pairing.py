"""Whether two runs can be compared at all, and the objects on which their 3D errors are."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Mask
from perfeval.core.rois import roi_windows
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.keys import flattened
from perfeval.evaluation.outcomes import Outcomes

# The keys that say what is measured. `conf`, NMS and the input size are part of the model.
MEASURE_KEYS = [
    "box_policy",
    "min_box_px",
    "near_plane_m",
    "visible_face_max_angle_deg",
    "ignore",
    "bins",
    "iou",
    "fused",
    "yaw_compare_max_lateral_dist_m",
    "compare_tie_tolerance",
    "yaw_bad_threshold_deg",
    "horizontal_bad_threshold_m",
    "vertical_bad_threshold_m",
    "height_bad_threshold_m",
]


def refuse_differences(a: Inputs, b: Inputs) -> None:
    if difference := _difference(a, b):
        raise InputError(
            f"a and b cannot be compared: {difference}. Run both with the same settings."
        )


def _difference(a: Inputs, b: Inputs) -> str | None:
    frames_a, frames_b = (set(own.dataset.frames["frame_name"]) for own in (a, b))
    if frames_a != frames_b:
        return (
            f"they scored different frames ({len(frames_a)} and {len(frames_b)}); only a has"
            f" {listing(sorted(frames_a - frames_b), 2)}, only b has"
            f" {listing(sorted(frames_b - frames_a), 2)}"
        )
    if (a.taxonomy.names, a.taxonomy.shared_classes) != (
        b.taxonomy.names,
        b.taxonomy.shared_classes,
    ) or a.taxonomy.classes != b.taxonomy.classes:
        return f"their taxonomies differ ({a.taxonomy.name} and {b.taxonomy.name})"
    if a.config.roi.keys() != b.config.roi.keys():
        return f"a has the ROIs {listing(a.config.roi)}, b has {listing(b.config.roi)}"
    keys_a, keys_b = (dict(flattened(asdict(own.config))) for own in (a, b))
    for path, value in keys_a.items():
        if path[0] in MEASURE_KEYS and keys_b[path] != value:
            return f"{'.'.join(path)} is {value} in a and {keys_b[path]} in b"
    for name in a.config.roi:
        first, second = (roi_windows(own.dataset.frames, own.config.roi[name]) for own in (a, b))
        if (first != second).any():
            return f"the ROI {name} is {first[0].tolist()} in a and {second[0].tolist()} in b"
    labels_a, labels_b = (own.labels.rows.drop(columns="gt_index").round(6) for own in (a, b))
    if not labels_a.equals(labels_b):
        return f"their labels differ ({len(labels_a):,} and {len(labels_b):,} boxes)"
    for column in ("scene", "night", "rain", "tags"):
        if not a.dataset.frames[column].equals(b.dataset.frames[column]):
            return f"their frames differ in the column {column}"
    return None


@dataclass(frozen=True)
class Pair:
    """One ROI of both runs. Their labels are the same rows."""

    a: Outcomes
    b: Outcomes

    def on_common_objects(self) -> "Pair":
        """Otherwise a model would look better in 3D for missing the hard objects."""
        if not (self.a.has_3d and self.b.has_3d):
            return self
        first, second = (own.records[own.records["is_3d"]] for own in (self.a, self.b))
        common = first.index.intersection(second.index)
        first, second = first.loc[common], second.loc[common]
        # Another `conf` can hand an object to another box of the same model. That is no change.
        same_box = (_identity(first, "pred_") == _identity(second, "pred_")).all(axis=1)
        rematched = ~same_box & (_also_gave(self.a, second) | _also_gave(self.b, first))
        return Pair(
            replace(self.a, records=first[~rematched]), replace(self.b, records=second[~rematched])
        )


def _identity(rows: pd.DataFrame, prefix: str = "") -> np.ndarray:
    return floats(rows, ["sample_index", "confidence", *(prefix + name for name in BOX_2D)])


def _also_gave(outcomes: Outcomes, records: pd.DataFrame) -> Mask:
    detections = outcomes.detections[outcomes.detections["confidence"].isin(records["confidence"])]
    wanted, given = (
        pd.util.hash_pandas_object(pd.DataFrame(own), index=False)
        for own in (_identity(records, "pred_"), _identity(detections))
    )
    return wanted.isin(given).to_numpy()
