"""Labels and results as KITTI's own tools see them.

Boxes are not clamped, `x y z` is the bottom centre in camera 0, and copies stay. What is unknown
has KITTI's placeholder, and is never null.
"""

import pandas as pd

from perfeval.core.tables import BOX_2D, CENTER, SIZE, Schema, conform

DONT_CARE = "DontCare"
NO_LOCATION, NO_ANGLE, NO_TRACK = -1000, -10, -1
FIELDS_3D = ["height", "width", "length", *CENTER, "yaw"]
FIELDS = ["truncated", "occluded", "alpha", *BOX_2D, *FIELDS_3D]  # in a line's order
PLACEHOLDERS = {
    "track_id": NO_TRACK,
    **dict.fromkeys(["truncated", "occluded", *SIZE], -1),
    **dict.fromkeys(CENTER, NO_LOCATION),
    **dict.fromkeys(["alpha", "yaw"], NO_ANGLE),
}

# Results also have `confidence`.
KITTI_LINES: Schema = {
    "frame_name": "str",
    "cls_name": "str",
    "track_id": "int64",
    **dict.fromkeys(FIELDS, "float64"),
}


def with_placeholders(rows: pd.DataFrame) -> pd.DataFrame:
    """KITTI_LINES, from rows whose `track_id` is a number and that have nulls or lack columns."""
    schema = {**KITTI_LINES, "confidence": "float64"} if "confidence" in rows else KITTI_LINES
    full = rows.reindex(columns=list(schema)).astype({"track_id": "float64"})
    return conform(full.fillna(PLACEHOLDERS), schema).reset_index(drop=True)
