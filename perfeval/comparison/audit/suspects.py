"""The suspects of all kinds, in one order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.comparison.audit.boxes import OTHER_BOX, misplaced_labels
from perfeval.comparison.audit.classes import wrong_classes
from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.missing import missing_labels
from perfeval.comparison.audit.signs import SOURCES
from perfeval.comparison.audit.spurious import spurious_labels
from perfeval.core.tables import BOX_2D, BOX_3D, ints

POINTS = [f"{source}_points" for source in SOURCES]
FRAME_COLUMNS = ["scene", "camera", "time_s"]
COLUMNS = [
    *("rank", "kind", "frame_name", "cls_name", *BOX_2D, "score", "reason"),
    *("other_cls_name", *OTHER_BOX, *POINTS, "track_id", *FRAME_COLUMNS, *BOX_3D),
]


@dataclass(frozen=True)
class Suspects:
    rows: pd.DataFrame  # COLUMNS, `sample_index`, and `label`, which is -1 for a missing one
    in_regions: int  # objects without a label in ignored regions, whether listed or not

    @property
    def table(self) -> pd.DataFrame:
        return self.rows[COLUMNS]


def find_suspects(hearing: Hearing) -> Suspects:
    """A label is listed once, under the kind that scores highest."""
    labels, missing = hearing.labels, missing_labels(hearing)
    in_region = missing["in_region"]
    if hearing.settings.in_ignored_regions:
        missing.loc[in_region, "reason"] += " It lies in an ignored region."
    else:
        missing = missing[~in_region]
    of_labels = pd.concat(
        [wrong_classes(hearing), misplaced_labels(hearing), spurious_labels(hearing)]
    )
    of_labels = of_labels.sort_values("score", ascending=False, kind="stable")
    rows = pd.concat([missing, of_labels.drop_duplicates("label")])
    rows = rows.round(dict.fromkeys(["score", *POINTS], 3)).sort_values(
        ["score", "sample_index", *BOX_2D], ascending=[False, *[True] * 5], ignore_index=True
    )
    names = pd.array(labels.taxonomy.names, "str")
    frames = labels.frames[["frame_name", *FRAME_COLUMNS]].iloc[ints(rows, "sample_index")]
    rows = pd.concat([rows, frames.reset_index(drop=True)], axis=1).assign(
        rank=np.arange(len(rows)) + 1,
        cls_name=names.take(ints(rows, "cls_id")),
        other_cls_name=names.take(rows["other_cls_id"].to_numpy(int, na_value=-1), allow_fill=True),
    )
    return Suspects(rows[[*COLUMNS, "sample_index", "label"]], int(in_region.sum()))
