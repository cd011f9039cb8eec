"""The attributes that put a label, or an unmatched detection, into a bucket."""

from functools import cache

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.cameras import cut_boxes
from perfeval.core.geometry.faces import IS_SIDE_FACE, face_angles_deg
from perfeval.core.geometry.windows import diagonal_px
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.tables import BOX_2D, boxes_3d, cameras_of, floats, ints
from perfeval.core.taxonomy import CLASS_GROUPS, Taxonomy

CUT_STATUSES = ("cut", "non_cut", "n/a")
FACE_VISIBILITIES = ("front_rear_only", "side only", "two-face")
UNKNOWN = -1
ROWS_PER_STEP = 50_000  # bounds the memory of corners and faces


@cache
def category_type(names: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(names, dtype="str"))


ATTRIBUTES = {
    "class_group": category_type(CLASS_GROUPS),
    "cut_status": category_type(CUT_STATUSES),
    "face_visibility": category_type(FACE_VISIBILITIES),
    "bbox_diag_px": "float64",
}


def with_attributes(
    rows: pd.DataFrame,
    frames: pd.DataFrame,
    windows: Floats,
    taxonomy: Taxonomy,
    config: LabelSettings,
) -> pd.DataFrame:
    """An attribute that needs a 3D box is null without one."""
    groups = np.array([CLASS_GROUPS.index(traits.group) for traits in taxonomy.classes.values()])
    group = np.append(groups, UNKNOWN)[ints(rows, "cls_id")]  # an ignored region has no class
    has_faces = group == CLASS_GROUPS.index("face_3d")
    cut = np.where(has_faces, UNKNOWN, CUT_STATUSES.index("n/a"))
    faces = np.full(len(rows), UNKNOWN)

    boxes, frame_rows = boxes_3d(rows), ints(rows, "sample_index")
    cameras = cameras_of(frames)
    solid = np.flatnonzero(has_faces & boxes.known & cameras.calibrated[frame_rows])
    for step in np.array_split(solid, len(solid) // ROWS_PER_STEP + 1):
        shown = frame_rows[step]
        seeing = cameras[shown]
        corners_m = seeing.corners_of(boxes[step])
        is_cut = cut_boxes(corners_m, seeing, windows[shown], config.near_plane_m)
        cut[step] = np.where(is_cut, CUT_STATUSES.index("cut"), CUT_STATUSES.index("non_cut"))
        faces[step] = _face_codes(boxes[step], config.visible_face_max_angle_deg)
    return rows.assign(
        class_group=categories(group, CLASS_GROUPS),
        cut_status=categories(cut, CUT_STATUSES),
        face_visibility=categories(faces, FACE_VISIBILITIES),
        bbox_diag_px=diagonal_px(floats(rows, BOX_2D)),
    )


def categories(codes: np.ndarray, names: tuple[str, ...] | list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, dtype=category_type(tuple(names)))


def as_text(column: pd.Series) -> ExtensionArray:
    """`astype` would make a Python string of each row of a column of categories."""
    values = column.array
    if isinstance(values, pd.Categorical):
        return values.categories.astype("str").array.take(values.codes, allow_fill=True)
    return values if column.dtype == "str" else column.astype("str").array


def _face_codes(boxes: Boxes3D, max_angle_deg: float) -> Ints:
    angles_deg = face_angles_deg(boxes)
    # Right beside the camera no face may qualify; the one turned most towards it then stands in.
    visible = (angles_deg < max_angle_deg) | (angles_deg == angles_deg.min(axis=1, keepdims=True))
    end, side = visible[:, ~IS_SIDE_FACE].any(axis=1), visible[:, IS_SIDE_FACE].any(axis=1)
    return np.where(end & side, 2, side.astype(np.int64))
