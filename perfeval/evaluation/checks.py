"""The checks of every run. A pipeline bug gives a plausible wrong number; these look for one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.cards import Card
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats, Ints
from perfeval.core.messages.english import CONDITIONS
from perfeval.core.settings.labels import IndicativeSettings
from perfeval.core.spooling import counted, parts_of
from perfeval.core.tables import BOX_2D, floats, image_windows, ints
from perfeval.core.taxonomy import Taxonomy

Status = Literal["pass", "warn", "fail", "not_applicable"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


def _warn_of(name: str, findings: list[str], otherwise: str) -> Check:
    return Check(name, "warn", " ".join(findings)) if findings else Check(name, "pass", otherwise)


def class_space(model_classes: list[str], dataset: Dataset, taxonomy: Taxonomy) -> Check:
    names = sorted(dataset.objects["cls_name"][~dataset.objects["ignored_region"]].unique())
    labelled, emitted = taxonomy.targets(names), taxonomy.targets(model_classes)
    if not set(labelled) & set(emitted):
        raise InputError(
            f"class_space: under taxonomy={taxonomy.name} the model ({listing(model_classes)}) and"
            f" the labels ({listing(names)}) share no class. Choose another taxonomy, or write one"
            " whose `mapping` joins them."
        )
    if lacking := [name for name in labelled if name not in emitted]:
        detail = (
            f"The model gives {len(labelled) - len(lacking)} of the {len(labelled)} labelled"
            f" classes; these score 0: {listing(lacking)}."
        )
        return Check("class_space", "warn", detail)
    return Check("class_space", "pass", f"The model gives all {len(labelled)} labelled classes.")


def box_sanity(frames: pd.DataFrame, labels: pd.DataFrame, detections: pd.DataFrame) -> Check:
    """The readers have refused absurd boxes. This finds those that cover no part of their image."""
    findings, windows = [], image_windows(frames)
    for rows, side, fate in (
        (labels, "labelled", "ignored"),
        (detections, "predicted", "in no view"),
    ):
        off = np.zeros(len(frames), np.int64)
        for part in parts_of(rows[["sample_index", *BOX_2D]]):
            frame_rows = ints(part, "sample_index")
            is_off = np.any([_side_px(part, windows, frame_rows, axis) <= 0 for axis in (0, 1)], 0)
            off += counted(frame_rows[is_off], len(frames))
        if off.any():
            examples = listing(frames["frame_name"].take(np.flatnonzero(off)[:3]))
            findings.append(
                f"{off.sum():,} {side} boxes have no area on their image, and are {fate} (such"
                f" as in {examples}). Check those boxes, and the frames' width and height."
            )
    counts = f"{len(labels):,} labelled and {len(detections):,} predicted boxes"
    return _warn_of("box_sanity", findings, f"{counts} are finite, ordered and on the image.")


def _side_px(rows: pd.DataFrame, windows: Floats, frame_rows: Ints, axis: int) -> Floats:
    low, high = floats(rows, BOX_2D[axis]), floats(rows, BOX_2D[axis + 2])
    return np.minimum(high, windows[:, axis + 2][frame_rows]) - np.maximum(low, 0)


def all_input(account: Account) -> Check:
    if account.warnings:
        return Check("all_input", "warn", "\n".join(account.warnings))
    lines = "Nothing was left out that you did not ask to leave out.", *account.notes
    return Check("all_input", "pass", "\n".join(lines))


def banner(checks: Iterable[Check]) -> str:
    """What puts all figures of a report in doubt."""
    grave = ("generated_data", "conventions", "track_resets")
    return " ".join(
        check.detail
        for check in checks
        if check.status == "fail" or (check.status == "warn" and check.name in grave)
    )


def scene_leakage(cards: list[Card], dataset: Dataset, allowed: bool) -> Check:
    trainings = [card.training for card in cards if card.training]
    trained = {name for training in trainings for name in training.scenes.get(dataset.family, [])}
    if seen := sorted(trained & set(dataset.scene_names)):
        detail = (
            f"The checkpoint was trained on {len(seen)} of the scored scenes: {listing(seen, 4)}."
        )
        if not allowed:
            raise InputError(
                f"scene_leakage: {detail} Score other scenes, or add allow_leakage=true."
            )
        return Check("scene_leakage", "fail", detail)
    if not cards or len(trainings) < len(cards):
        return Check("scene_leakage", "not_applicable", "The training scenes are unknown.")
    return Check(
        "scene_leakage",
        "pass",
        f"None of its {len(trained):,} training scenes in this data set is scored.",
    )


def coverage(chosen: Dataset, scored: Dataset, detections: pd.DataFrame) -> Check:
    """`all_input` says why frames are left out."""
    total, count = len(chosen.frames) + chosen.unreadable_frames, len(scored.frames)
    detail = f"{count:,} of {total:,} frames are scored."
    if empty := count - np.count_nonzero(counted(detections["sample_index"], count)):
        those = "1 frame has" if empty == 1 else f"{empty:,} frames have"
        detail += f" {those} no predictions, so every object there is a miss."
    return Check("coverage", "warn" if empty or count < total else "pass", detail)


def sample_size(
    dataset: Dataset, views: list[dict[str, pd.DataFrame]], limits: IndicativeSettings
) -> Check:
    """`views` holds each view's class_metrics and slices."""

    def small(table: str, column: str) -> list[str]:
        rows = pd.concat([tables[table] for tables in views])
        rows = rows[rows["indicative"] & (rows["gt_total"] > 0)]
        names = map(_slice_name, rows["kind"], rows[column]) if column == "slice" else rows[column]
        return list(dict.fromkeys(names))

    findings = []
    if classes := small("class_metrics", "cls_name"):
        findings.append(
            f"Classes with fewer than {limits.class_objects} objects in a view: {listing(classes)}."
        )
    if slices := small("slices", "slice"):
        findings.append(
            f"Slices with fewer than {limits.slice_objects} objects or {limits.slice_scenes}"
            " scenes:"
            f" {listing(slices)}."
        )
    if not dataset.has_scenes:
        findings.append(
            "There are no scenes, so intervals resample frames, and are too narrow if frames"
            " are alike."
        )
    return _warn_of("sample_size", findings, "Every labelled class and slice is large enough.")


def _slice_name(kind: str, name: str) -> str:
    """A value of a user's column, such as `1-5`, says nothing without the column."""
    if kind == "condition":
        return CONDITIONS.get(name, name)
    return name if kind in ("camera", "location", "tag", "range", "slice") else f"{kind} {name}"


def generated_data(dataset: Dataset, by_default: bool) -> Check:
    if dataset.generated and by_default:
        detail = (
            "No data set was named, so these figures are from generated demo scenes and say nothing"
            " about real ones. Add data=... and data.root=..."
        )
        return Check("generated_data", "warn", detail)
    return Check(
        "generated_data",
        "pass",
        "Generated scenes, as asked for."
        if dataset.generated
        else "The data set is not the generated one.",
    )
