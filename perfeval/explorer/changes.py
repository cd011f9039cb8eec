"""Two runs' tables of one view, each with what became of its objects in the other run."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Ints
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.conditions import SEALED

NO_PARTNER = -1
SAME_FALSE_IOU = 0.5
CHANGES = {
    "lost": "Found in a, missed in b",
    "gained": "Missed in a, found in b",
    "new_false": "False in b only",
    "fixed_false": "False in a only",
    "both_missed": "Missed in both",
    "both_false": "False in both",
    "both_found": "Found in both",
}
WORSE = ["lost", "new_false"]
ONLY_IN = {"fixed_false": "a", "new_false": "b"}
OF_BOTH = [
    *("outcome", "error_kind", "confidence", "match_iou"),
    *("center_error_m", "z_abs_m", "yaw_abs_deg"),
]
_CLOSEST_FALSE = f"""
    WITH pairs AS (
        SELECT one.place, other.place AS partner,
            greatest(least(one.x2, other.x2) - greatest(one.x1, other.x1), 0)
                * greatest(least(one.y2, other.y2) - greatest(one.y1, other.y1), 0) AS common,
            common / (one.area + other.area - common) AS iou
        FROM one JOIN other USING (sample_index, cls_name)
    )
    SELECT place, arg_max(partner, (iou, -partner)) FROM pairs
    WHERE common > 0 AND iou >= {SAME_FALSE_IOU} GROUP BY place
"""


@dataclass(frozen=True)
class Paired:
    tables: dict[str, pd.DataFrame]  # by run: a and b
    partners: dict[str, Ints]  # by run and row: the same object's row in the other table
    added: dict[str, str]  # what the tables call each added column


def paired(a: pd.DataFrame, b: pd.DataFrame, view: str) -> Paired:
    labels_a, labels_b = (np.flatnonzero(rows["outcome"] != "false") for rows in (a, b))
    if difference := _difference(a.take(labels_a), b.take(labels_b)):
        raise InputError(
            f"The two runs are on different labels: in the view {view}, {difference}. Name two"
            " runs with the same data, taxonomy and ROIs, or explore one at a time."
        )
    partners = {"a": _false_partners(a, b), "b": _false_partners(b, a)}
    partners["a"][labels_a], partners["b"][labels_b] = labels_b, labels_a
    both = {
        "a": {"a": a[OF_BOTH], "b": _rows_at(b, partners["a"])},
        "b": {"a": _rows_at(a, partners["b"]), "b": b[OF_BOTH]},
    }
    taken = {str(name).lower() for name in (*a, *b)}
    added = {}
    for name in ("change", *(f"{run}_{name}" for name in OF_BOTH for run in "ab")):
        added[name] = name
        while added[name] in taken:  # a user's column keeps its name
            added[name] = f"pair_{added[name]}"
    tables = {}
    for side, rows in (("a", a), ("b", b)):
        columns = {f"{run}_{name}": both[side][run][name] for name in OF_BOTH for run in "ab"}
        columns["change"] = _changes(columns["a_outcome"], columns["b_outcome"])
        tables[side] = rows.assign(**{added[name]: columns[name] for name in added})
    return Paired(tables, partners, added)


def _difference(a: pd.DataFrame, b: pd.DataFrame) -> str:
    if len(a) != len(b):
        return f"a has {len(a):,} and b has {len(b):,}"
    differs = ~np.isclose(floats(a, BOX_2D), floats(b, BOX_2D), 0, 1e-3, equal_nan=True).all(axis=1)
    differs |= ~np.isclose(floats(a, "z"), floats(b, "z"), 0, 1e-3, equal_nan=True)
    for name in ("sample_index", "frame_name", "cls_name"):
        differs |= np.asarray(a[name].array != b[name].array, bool)
    differs |= (a["outcome"] == "ignored").to_numpy() != (b["outcome"] == "ignored").to_numpy()
    if not differs.any():
        return ""
    first = a["frame_name"].iloc[int(differs.argmax())]
    return f"{differs.sum():,} of {len(a):,} differ, first in the frame {first}"


def _false_partners(one: pd.DataFrame, other: pd.DataFrame) -> Ints:
    """For each false detection, the other run's of its class that it overlaps most, if enough."""
    with duckdb.connect(config=SEALED) as database:
        for name, rows in (("one", one), ("other", other)):
            boxes = rows[["sample_index", "cls_name", *BOX_2D]].assign(
                place=np.arange(len(rows)),
                area=(rows["x2"] - rows["x1"]) * (rows["y2"] - rows["y1"]),
            )
            database.register(name, boxes[rows["outcome"] == "false"])
        places, found = database.sql(_CLOSEST_FALSE).to_arrow_table().columns
    partners = np.full(len(one), NO_PARTNER)
    partners[places.to_numpy()] = found.to_numpy()
    return partners


def _rows_at(rows: pd.DataFrame, places: Ints) -> pd.DataFrame:
    return rows[OF_BOTH].reindex(places).reset_index(drop=True)


def _changes(in_a: pd.Series, in_b: pd.Series) -> pd.Series:
    by_outcomes = {
        "found missed": "lost",
        "missed found": "gained",
        " false": "new_false",
        "false ": "fixed_false",
        **{f"{name} {name}": f"both_{name}" for name in ("missed", "false", "found")},
    }
    return (in_a.fillna("") + " " + in_b.fillna("")).map(by_outcomes).astype("str")
