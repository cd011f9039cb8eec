"""The account of a run's input, from what the readers took in to what each view scored."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, get_args

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.account import Account, Side, Unit
from perfeval.core.dataset import Dataset
from perfeval.core.errors import listing
from perfeval.core.mapping import Mapped
from perfeval.core.predictions import Predictions
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.spooling import tallied
from perfeval.core.tables import ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match_tables import Matches


def account_of(
    dataset: Dataset,
    predictions: Predictions,
    labels: Mapped,
    detections: Mapped,
    taxonomy: Taxonomy,
    settings: ScoringSettings,
    built_in: Collection[str],
) -> Account:
    """The readers' accounts, carried on through the taxonomy and the ROIs.

    What a `built_in` taxonomy does to a public data set's classes counts as asked for.
    """
    is_standard = taxonomy.name in built_in and dataset.taxonomy.name in built_in
    account = dataset.account + predictions.account
    rows = detections.rows
    of_no_frame = ints(rows, "sample_index") < 0
    of_no_class = ints(rows, "cls_id") < 0
    account.leave_out(
        "predictions",
        "rows",
        "unscored_frame",
        of_no_frame.sum(),
        "their frames are not among those that are scored",
    )
    unmapped: dict[Side, Mapping[str, int]] = {
        "labels": {} if settings.ignore.unmapped else labels.unmapped,
        "predictions": tallied(predictions.rows["cls_name"], ~of_no_frame & of_no_class),
    }
    for side, counts in unmapped.items():
        is_asked = is_standard and side == "labels" and all(map(dataset.taxonomy.target, counts))
        account.leave_out(
            side,
            "rows",
            "unmapped_class",
            sum(counts.values()),
            f"taxonomy={taxonomy.name} has no class for them",
            (
                f"{name} x {counts[name]:,}"
                for name in sorted(counts, key=lambda name: -counts[name])
            ),
            "" if is_asked else "To score them, map their names in a taxonomy file.",
        )
    by_roi, for_any = _counts_by_roi(rows)
    others = {name: count for name, count in by_roi.items() if name not in settings.roi}
    # A run's own file was made for ROIs that the user chose then, and has now turned off.
    is_stored = predictions.origin.windows is not None
    account.leave_out(
        "predictions",
        "rows",
        "other_roi",
        sum(others.values()),
        f"their roi is not one of {listing(settings.roi)}",
        sorted(others),
        "" if is_stored else "Correct the column roi, or configure that ROI.",
    )
    if not is_stored and by_roi and not for_any:
        account.doubts += [
            f"No prediction is for the ROI {name}, so it scores 0. Leave the column roi empty for"
            " boxes of the whole image, or choose the ROIs with roi=..."
            for name in settings.roi
            if name not in by_roi
        ]
    spellings = Counter(name.casefold() for name in taxonomy.names)
    if alike := [name for name in taxonomy.names if spellings[name.casefold()] > 1]:
        account.doubts.append(
            f"These classes differ only in their letter case, and are scored apart:"
            f" {listing(alike)}. If they are one, spell them alike or map them in a taxonomy file."
        )
    if rows["yaw"].notna().any():
        (account.notes if is_standard else account.doubts).extend(
            _unscored_3d(labels.rows, taxonomy)
        )
    account.doubts += _frames_without_a_scene(dataset)
    return account


def _counts_by_roi(detections: pd.DataFrame) -> tuple[dict[str, int], int]:
    """Of those of a known frame and class, and how many of them are for no ROI in particular."""
    known = ints(detections, "sample_index") >= 0
    known &= ints(detections, "cls_id") >= 0
    by_roi = tallied(detections["roi"], known)
    return by_roi, np.count_nonzero(known) - sum(by_roi.values())


def _frames_without_a_scene(dataset: Dataset) -> Iterator[str]:
    frames = dataset.frames
    is_alone = (frames["scene"] == frames["frame_name"]) & ~frames["scene"].duplicated(keep=False)
    if dataset.has_scenes and is_alone.any():
        yield (
            f"{is_alone.sum():,} of {len(frames):,} frames have no scene"
            f" ({listing(frames['frame_name'][is_alone], 3)}), so each counts as a scene. If they"
            " are of the same drives, intervals are too narrow and verdicts too sure. Give every"
            " frame its scene."
        )


def _unscored_3d(labels: pd.DataFrame, taxonomy: Taxonomy) -> Iterator[str]:
    solid = ints(labels, "cls_id")[~labels["ignored"] & labels["yaw"].notna()]
    counts = np.bincount(solid, minlength=len(taxonomy.classes))
    flat = [
        f"{name} x {count:,}"
        for (name, traits), count in zip(taxonomy.classes.items(), counts, strict=True)
        if count and traits.group == "2d_only"
    ]
    if flat:
        yield (
            f"These 3D labels get no 3D errors in the ROIs, and no yaw or size error in the view"
            f" 3d, because their class is 2d_only: {listing(flat)}. To score them, give the class"
            " another `group` in a taxonomy file."
        )


def totals(inputs: Inputs) -> dict[str, dict[str, dict[str, int]]]:
    """By side and unit. Scored rows are counted in the tables, and not as what is left over."""
    account, ignored = inputs.account, int(inputs.labels.rows["ignored"].sum())
    scored_rows = {
        "frames": len(inputs.dataset.frames),
        "labels": len(inputs.labels.rows) - ignored,
        "predictions": _scored_detections(inputs),
    }
    found: dict[str, dict[str, dict[str, int]]] = {}
    for side in get_args(Side):
        for unit in get_args(Unit):
            read, kept = account.read[side, unit], account.kept(side, unit)
            if read or (unit == "rows" and side in scored_rows):
                found.setdefault(side, {})[unit] = {
                    "read": read,
                    "scored": scored_rows.get(side, kept) if unit == "rows" else kept,
                    "ignored": ignored if (side, unit) == ("labels", "rows") else 0,
                    "left_out": read - kept,
                }
    return found


def _scored_detections(inputs: Inputs) -> int:
    by_roi, for_any = _counts_by_roi(inputs.detections.rows)
    return for_any + sum(by_roi.get(name, 0) for name in inputs.config.roi)


def view_account(inputs: Inputs, matches: Matches) -> dict[str, dict[str, int]]:
    """Where the labels and predictions that were not left out have ended in one view."""
    tally, ignored = matches.counts, int(matches.labels["ignored"].sum())
    labels = {
        "scored": len(matches.labels) - ignored,
        "ignored": ignored - tally.get("labels_without_3d", 0),
        "merged": tally.get("labels_merged", 0),
        "without_3d": tally.get("labels_without_3d", 0),
    }
    predictions = {
        "scored": len(matches.detections),
        "merged": tally.get("detections_merged", 0),
        "without_3d": tally.get("detections_without_3d", 0),
    }
    predictions["not_in_view"] = _scored_detections(inputs) - sum(predictions.values())
    return {"labels": labels, "predictions": predictions}


def account_summary(inputs: Inputs) -> dict[str, Any]:
    return {
        **totals(inputs),
        "left_out": msgspec.to_builtins(inputs.account.left_out),
        "warnings": inputs.account.warnings,
        "notes": inputs.account.notes,
    }
