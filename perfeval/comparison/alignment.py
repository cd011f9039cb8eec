"""Whether two runs can be compared at all, and what one lends the other so that both agree."""

from collections.abc import Iterator
from dataclasses import fields, replace

import pandas as pd

from perfeval.comparison.format_1 import with_conditions_of
from perfeval.core.errors import InputError, listing
from perfeval.core.rois import roi_windows
from perfeval.core.settings.keys import measure_keys
from perfeval.core.settings.scoring import GroundSettings, SliceSettings
from perfeval.core.spooling import parts_of
from perfeval.core.tables import CAMERA_VELOCITY, EGO_POSITION, FRAMES, OBJECTS, other_columns
from perfeval.evaluation.inputs import Inputs
from perfeval.store.scored_run import ScoredRun
from perfeval.store.settings import as_settings

AGAIN = (
    "If they were, make {} again: it is from an earlier release, which read its input differently."
)


def aligned(
    run_a: ScoredRun, run_b: ScoredRun, name_a: str = "a", name_b: str = "b"
) -> tuple[Inputs, Inputs]:
    """A key that one run is too old to hold is as the other has it. The names are for a refusal."""
    a, b = (
        replace(
            run.inputs, config=as_settings(other.keys | run.keys, run.folder, run.format_version)
        )
        for run, other in ((run_a, run_b), (run_b, run_a))
    )
    cure = "Run both with the same settings."
    if run_a.format_version < 2 <= run_b.format_version:
        a, cure = with_conditions_of(a, b), f"{cure} {AGAIN.format(name_a)}"
    elif run_b.format_version < 2 <= run_a.format_version:
        b, cure = with_conditions_of(b, a), f"{cure} {AGAIN.format(name_b)}"
    if difference := next(_differences(a, b, name_a, name_b), None):
        raise InputError(f"{name_a} and {name_b} cannot be compared: {difference}. {cure}")
    if run_a.format_version < 2:
        a = _with_motion_of(a, b)
    elif run_b.format_version < 2:
        b = _with_motion_of(b, a)
    # Both are sliced by the same columns: b's, and any more that a has.
    a = _with_columns_of(a, b)
    return a, _with_columns_of(b, a)


def slices_of_both(a: SliceSettings, b: SliceSettings) -> SliceSettings:
    return SliceSettings(
        slices=a.slices | b.slices,
        slice_by=list(dict.fromkeys([*b.slice_by, *a.slice_by])),
        slice_bins=b.slice_bins,
        slice_max_values=max(a.slice_max_values, b.slice_max_values),
    )


def _differences(a: Inputs, b: Inputs, name_a: str, name_b: str) -> Iterator[str]:
    frames_a, frames_b = a.dataset.frames, b.dataset.frames
    if not frames_a["frame_name"].equals(frames_b["frame_name"]):  # they are sorted
        names_a, names_b = set(frames_a["frame_name"]), set(frames_b["frame_name"])
        yield (
            f"they scored different frames ({len(names_a)} and {len(names_b)});"
            f" only {name_a} has {listing(sorted(names_a - names_b), 2)}, only {name_b} has"
            f" {listing(sorted(names_b - names_a), 2)}"
        )
    first, second = (
        (list(taxonomy.classes.items()), taxonomy.shared_classes)
        for taxonomy in (a.taxonomy, b.taxonomy)
    )
    if first != second:
        yield f"their taxonomies differ ({a.taxonomy.name} and {b.taxonomy.name})"
    if a.config.roi.keys() != b.config.roi.keys():
        yield (
            f"{name_a} has the ROIs {listing(a.config.roi)}, {name_b} has {listing(b.config.roi)}"
        )
    keys_a, keys_b = dict(measure_keys(a.config)), dict(measure_keys(b.config))
    if "none" in (a.config.match, b.config.match):
        keys_b |= {entry.name: keys_a.get(entry.name) for entry in fields(GroundSettings)}
    for name, value in keys_a.items():
        if keys_b[name] != value and str(keys_b[name]) != str(value):  # format 1 took NaN
            yield f"{name} is {value} in {name_a} and {keys_b[name]} in {name_b}"
    for name in a.config.roi:
        window_a = roi_windows(frames_a, a.config.roi[name])
        window_b = roi_windows(frames_b, b.config.roi[name])
        if (differs := (window_a != window_b).any(axis=1)).any():
            in_a, in_b = window_a[differs][0].tolist(), window_b[differs][0].tolist()
            yield f"the ROI {name} is {in_a} in {name_a} and {in_b} in {name_b}"
    labels_a, labels_b = a.labels.rows, b.labels.rows
    if labels_a is not labels_b and not _are_alike(labels_a, labels_b):
        yield f"their labels differ ({len(labels_a):,} and {len(labels_b):,} boxes)"
    for column in ("scene", "night", "rain", "tags", "location", "camera"):
        if not frames_a[column].equals(frames_b[column]):
            yield f"their frames differ in the column {column}"


def _are_alike(labels_a: pd.DataFrame, labels_b: pd.DataFrame) -> bool:
    a, b = (
        parts_of(labels.drop(columns=["gt_index", "source_row", *CAMERA_VELOCITY]))
        for labels in (labels_a, labels_b)
    )
    return len(labels_a) == len(labels_b) and all(
        first.round(6).equals(second.round(6)) for first, second in zip(a, b, strict=True)
    )


def _with_motion_of(inputs: Inputs, giver: Inputs) -> Inputs:
    """Format 1 kept neither the car's position nor the labels' velocities."""
    frames = inputs.dataset.frames.assign(**_columns(giver.dataset.frames[EGO_POSITION]))
    labels = inputs.labels.rows.assign(**_columns(giver.labels.rows[CAMERA_VELOCITY]))
    return replace(
        inputs,
        dataset=replace(inputs.dataset, frames=frames),
        labels=replace(inputs.labels, rows=labels),
    )


def _with_columns_of(inputs: Inputs, giver: Inputs) -> Inputs:
    of_frames = other_columns(giver.dataset.frames, FRAMES)
    of_labels = other_columns(giver.dataset.objects, OBJECTS)
    if inputs.dataset is giver.dataset or (of_frames.empty and of_labels.empty):
        return inputs
    of_labels = of_labels.take(giver.labels.rows["source_row"].to_numpy())
    of_labels = of_labels.convert_dtypes(convert_string=False, convert_floating=False)
    of_labels = of_labels.set_axis(inputs.labels.rows["source_row"].to_numpy())
    dataset = replace(
        inputs.dataset,
        frames=inputs.dataset.frames.assign(**_columns(of_frames)),
        objects=inputs.dataset.objects.assign(**_columns(of_labels)),
    )
    return replace(inputs, dataset=dataset)


def _columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    return {str(name): column for name, column in table.items()}
