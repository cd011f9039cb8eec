"""The table of objects: every label, and every false detection at the operating confidence."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.spooling import gathered, step_rows
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    FRAMES,
    OBJECTS,
    SIZE,
    floats,
    frame_starts,
    ints,
    other_columns,
)
from perfeval.evaluation.attributes import ATTRIBUTES, as_text, categories
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.path import PATH_COLUMNS

ERRORS = {
    **dict.fromkeys(["match_iou", "center_error_m", "x_abs_m", "y_abs_m", "z_abs_m"], "float64"),
    **dict.fromkeys(["z_signed_m", "z_rel", "yaw_abs_deg", "velocity_error_mps"], "float64"),
    **{f"{side}_abs_m": "float64" for side in SIZE},
    **dict.fromkeys(["heading_flipped", "position_eligible"], "boolean"),
}
FROM_FRAME = ["frame_name", "scene", "camera", "time_s", "location", "night", "rain", "tags"]
COLUMNS = {
    "outcome": "str",
    **{name: FRAMES[name] for name in FROM_FRAME[:4]},
    **dict.fromkeys(["track_id", "cls_name", "error_kind", "confused_with"], "str"),
    **dict.fromkeys(["confidence", *BOX_2D, *BOX_3D, "range_m"], "float64"),
    **dict.fromkeys(ATTRIBUTES, "str"),
    **dict.fromkeys(["bbox_diag_px", "difficulty", "num_points"], "float64"),
    **{name: FRAMES[name] for name in FROM_FRAME[4:]},
    **ERRORS,
    **dict.fromkeys(["sample_index", "gt_index", "pred_index"], "Int64"),
}
# These say how a model did. All others are the same for a label, whatever found it.
RESULTS = {"outcome", "error_kind", "confused_with", "confidence", "pred_index", *ERRORS}
NO_ROWS = slice(0)


def frame_columns(inputs: Inputs) -> pd.DataFrame:
    """By `sample_index`. A user's column whose name is taken gets `frame_` in front."""
    frames = inputs.dataset.frames
    users = _renamed(other_columns(frames, FRAMES), "frame_", COLUMNS)
    # No tags are known to be none, so that `tags NOT LIKE ...` holds for them.
    return pd.concat([frames[FROM_FRAME].fillna({"tags": ""}), users], axis=1)


def label_columns(inputs: Inputs, label_ids: Ints | slice = slice(None)) -> pd.DataFrame:
    """The user's, by `label_id`. One whose name is taken gets `label_` in front."""
    rows = ints(inputs.labels.rows, "source_row")[label_ids]
    users = other_columns(inputs.dataset.objects, OBJECTS)
    if users.columns.empty:
        return pd.DataFrame(index=pd.RangeIndex(len(rows)))
    users = _renamed(users, "label_", [*COLUMNS, *frame_columns(inputs)])
    return users.take(rows).reset_index(drop=True)


def path_names(inputs: Inputs) -> dict[str, str]:
    """What the table calls each of the path's columns.

    Conditions that users have written keep their meaning, so here a user's column keeps its name,
    and ours gets `path_` in front. SQL's names have no letter case.
    """
    dataset = inputs.dataset
    taken = {str(name).lower() for name in (*dataset.frames, *dataset.objects)}
    names = {name: name for name in PATH_COLUMNS}
    for name in names:
        while names[name] in taken:
            names[name] = f"path_{names[name]}"
    return names


def column_names(inputs: Inputs) -> list[str]:
    users = *label_columns(inputs, NO_ROWS), *frame_columns(inputs)
    return list(dict.fromkeys([*COLUMNS, *path_names(inputs).values(), *users]))


def no_objects(inputs: Inputs) -> pd.DataFrame:
    """The table's columns and their types."""
    types = COLUMNS | PATH_COLUMNS
    table = pd.DataFrame(columns=list(types)).astype(types).drop(columns=FROM_FRAME)
    table = table.rename(columns=path_names(inputs))
    return pd.concat([table, label_columns(inputs, NO_ROWS), frame_columns(inputs)[:0]], axis=1)


def objects_table(outcomes: Outcomes) -> pd.DataFrame:
    return pd.concat(object_parts(outcomes), ignore_index=True)


def object_parts(outcomes: Outcomes) -> Iterator[pd.DataFrame]:
    """By frame: its labels, then its false detections by falling confidence."""
    names, frame_count = column_names(outcomes.inputs), len(outcomes.frames)
    labels, false_frames = outcomes.matches.labels, ints(outcomes.unmatched, "sample_index")
    false = np.flatnonzero(outcomes.unmatched["false_at_conf"])
    false = false[np.argsort(false_frames[false], kind="stable")]
    label_starts = frame_starts(labels, frame_count)
    false_starts = np.searchsorted(false_frames[false], np.arange(frame_count + 1))
    part_of_frame = (label_starts + false_starts)[:-1] // (step_rows() // 2)  # its rows are wide
    firsts = np.unique(part_of_frame, return_index=True)[1]
    for first, end in pairwise([*firsts, frame_count]):
        wrong = gathered(outcomes.unmatched, false[false_starts[first] : false_starts[end]])
        parts = (
            labels_as_objects(
                outcomes, labels.iloc[label_starts[first] : label_starts[end]], names
            ),
            detections_as_objects(outcomes, wrong, names),
        )
        table = pd.concat(parts, ignore_index=True)
        yield gathered(table, np.argsort(ints(table, "sample_index"), kind="stable"))


def labels_as_objects(outcomes: Outcomes, labels: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    inputs, ids = outcomes.inputs, ints(labels, "label_id")
    source_rows = ints(inputs.labels.rows, "source_row")[ids]
    outcome = np.select([labels["ignored"], labels["found_at_conf"]], [0, 1], 2)
    labels = outcomes.screen.with_label_columns(labels.reset_index(drop=True))
    rows = _with_class_names(labels, outcomes).assign(
        outcome=categories(outcome, ["ignored", "found", "missed"]),
        num_points=floats(inputs.dataset.objects, "num_points")[source_rows],
        **_of_records(outcomes.matches.records, ids, names),
    )
    if "cls_name" in names and rows["cls_name"].isna().any():
        # An ignored region has no class but what its file calls it.
        in_file = pd.Series(inputs.dataset.objects["cls_name"].array.take(source_rows))
        rows["cls_name"] = pd.Series(as_text(rows["cls_name"])).fillna(in_file)
    return _as_objects(rows, label_columns(inputs, ids), inputs, names)


def _of_records(records: pd.DataFrame, label_ids: Ints, names: list[str]) -> dict[str, Any]:
    """Null for a label that is not found. Records are sorted by their labels."""
    wanted = [name for name in ("confidence", "pred_index", *ERRORS) if name in names]
    found_ids = ints(records, "label_id")
    start, end = (np.searchsorted(found_ids, label_ids, side) for side in ("left", "right"))
    is_found = end > start
    places = np.where(is_found, np.cumsum(is_found) - 1, -1)
    found = gathered(records.filter(wanted), start[is_found])
    return {
        name: found[name].astype(COLUMNS[name]).array.take(places, allow_fill=True)  # type: ignore[call-overload]
        for name in found.columns
    }


def detections_as_objects(
    outcomes: Outcomes, detections: pd.DataFrame, names: list[str]
) -> pd.DataFrame:
    """`detections` are described ones, and are all taken for false."""
    if "in_path" not in detections and set(names) & set(path_names(outcomes.inputs).values()):
        detections = outcomes.screen.with_detection_columns(detections)
    rows = _with_class_names(detections.reset_index(drop=True), outcomes)
    rows = rows.assign(outcome=categories(np.zeros(len(rows), np.int64), ["false"]))
    users = label_columns(outcomes.inputs, NO_ROWS)
    unknown = users[[name for name in users if name in names]].reindex(rows.index)
    return _as_objects(rows, unknown, outcomes.inputs, names)


def _with_class_names(rows: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    return rows.assign(
        cls_name=categories(ints(rows, "cls_id"), outcomes.taxonomy.names),
        confused_with=categories(ints(rows, "confused_cls_id"), outcomes.taxonomy.names),
    )


def _as_objects(
    rows: pd.DataFrame, users: pd.DataFrame, inputs: Inputs, names: list[str]
) -> pd.DataFrame:
    frames, frame_rows, columns = frame_columns(inputs), ints(rows, "sample_index"), {}
    of_path = {shown: name for name, shown in path_names(inputs).items()}
    for name in names:
        if name in of_path:
            columns[name] = rows[of_path[name]].array
        elif name in frames:
            columns[name] = frames[name].array.take(frame_rows)
        elif name in users:
            columns[name] = users[name].array
        elif name in rows and COLUMNS[name] == "str":
            columns[name] = as_text(rows[name])
        elif name in rows:
            columns[name] = rows[name].astype(COLUMNS[name]).array  # type: ignore[call-overload]
        else:
            columns[name] = pd.Series(index=rows.index, dtype=COLUMNS[name]).array
    return pd.DataFrame(columns, rows.index, copy=False)


def _renamed(users: pd.DataFrame, prefix: str, taken: Collection[str]) -> pd.DataFrame:
    """In types that can be null, since a false detection has none of a label's columns."""
    names = {}
    for name in users.columns:
        names[name] = name
        while names[name] in taken or (names[name] != name and names[name] in users):
            names[name] = prefix + names[name]
    nullable = users.convert_dtypes(
        infer_objects=False, convert_string=False, convert_integer=False, convert_floating=False
    )
    whole = dict.fromkeys(users.select_dtypes("integer"), "Int64")
    return nullable.astype(whole).rename(columns=names)
