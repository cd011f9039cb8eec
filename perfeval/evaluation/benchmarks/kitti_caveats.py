"""Why a KITTI score cannot stand beside those that papers print for val."""

from collections.abc import Iterator

import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.hashing import text_hash
from perfeval.core.messages import Message
from perfeval.evaluation.benchmark import Entry, Tables
from perfeval.evaluation.benchmarks.kitti_matching import LABELS
from perfeval.evaluation.benchmarks.kitti_overlaps import has_footprint
from perfeval.evaluation.benchmarks.kitti_rows import saw_only_a_window
from perfeval.evaluation.benchmarks.kitti_rules import CLASSES, DIFFICULTIES, RECALL_POINTS

LAST_FRAME = "007480"
# The val split of Chen et al. (2015).
VAL_FRAMES, VAL_NAMES_HASH = 3769, "dca2d2af3d7bca98"
VAL_LABELS = {"Car": 14_385, "Pedestrian": 2_280, "Cyclist": 893}
HARMLESS_SCORE_FLOOR = 0.01


def caveats_of(
    entry: Entry, labels: pd.DataFrame, results: pd.DataFrame, tables: Tables
) -> list[Message]:
    scored = labels[labels["cls_name"].isin(CLASSES)]
    caveats = [*_of_data(entry.dataset, scored), *_of_classes(tables)]
    missing = {"truncation": scored["truncated"] < 0, "occlusion": scored["occluded"] < 0}
    lacking = [name for name, rows in missing.items() if rows.any()]
    if has_footprint(results).any() and not has_footprint(scored).all():
        lacking.append("some 3D boxes" if has_footprint(scored).any() else "3D boxes")
    if lacking:
        caveats.append(Message("caveat.columns", {"side": "labels", "columns": ", ".join(lacking)}))
    if saw_only_a_window(entry):
        caveats.append(Message("caveat.window"))
    if (floor := entry.predictions.origin.score_floor or 0) > HARMLESS_SCORE_FLOOR:
        caveats.append(Message("caveat.cut_off", {"conf": floor}))
    return caveats


def _of_data(dataset: Dataset, labels: pd.DataFrame) -> Iterator[Message]:
    names, other_data = dataset.frames["frame_name"], {"benchmark": "KITTI"}
    is_numbered = (names.str.fullmatch(r"\d{6}") & (names <= LAST_FRAME)).all()
    if dataset.family != "kitti" or not is_numbered:
        yield Message("caveat.other_data", other_data)
    elif text_hash(*names)[:16] == VAL_NAMES_HASH:
        if labels["cls_name"].value_counts().to_dict() != VAL_LABELS:
            yield Message("caveat.other_data", other_data)
    elif dataset.split == "val" and len(names) < VAL_FRAMES:
        values = {"frames": len(names), "total": VAL_FRAMES, "split": "val"}
        yield Message("caveat.part_of_split", values)
    else:
        yield Message("caveat.other_split", {"frames": len(names), "splits": "val"})


def _of_classes(tables: Tables) -> Iterator[Message]:
    """A class without results is no caveat: KITTI has no mean over classes."""
    counts = tables[LABELS].groupby("cls_name")[list(DIFFICULTIES)].sum()
    counts = counts.reindex(CLASSES, fill_value=0)
    entered = [name for name in CLASSES if name in tables]
    if unlabelled := _named(counts.loc[entered] == 0):
        yield Message("caveat.no_labels", {"classes": unlabelled})
    if few := _named(counts.loc[entered].isin(range(1, RECALL_POINTS))):
        yield Message("caveat.few_labels", {"least": RECALL_POINTS, "classes": few})


def _named(chosen: pd.DataFrame) -> str:
    """Such as "Car (easy), Cyclist", from a flag for each class and difficulty."""
    return ", ".join(
        str(name) if levels.all() else f"{name} ({', '.join(levels.index[levels])})"
        for name, levels in chosen.iterrows()
        if levels.any()
    )
