"""What an output folder keeps of its inputs, so that `compare` needs neither model nor data set."""

from dataclasses import dataclass, replace
from pathlib import Path

from perfeval.core.account import Account
from perfeval.core.copies import without_copies
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.mapping import map_detections, map_labels
from perfeval.core.predictions import LABELS_ORIGIN, Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.tables import DETECTIONS, conform
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.thresholds import CHECK as THRESHOLDS_CHECK
from perfeval.formats.table.predictions import (
    FILE_NAME,
    stored_origin,
    world_path,
    write_predictions,
)
from perfeval.formats.taxonomies import load_taxonomy, save_taxonomy
from perfeval.formats.thresholds import FILE_NAME as THRESHOLDS_FILE
from perfeval.formats.thresholds import read_thresholds, write_thresholds
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import read_parquet
from perfeval.store.folder import INPUTS_FOLDER, read_summary, write_config
from perfeval.store.settings import Keys, as_settings, read_keys, write_settings


@dataclass(frozen=True)
class ScoredRun:
    folder: Path
    format_version: int
    keys: Keys  # the settings that it holds; `inputs.config` has defaults for the rest
    inputs: Inputs


def store_inputs(out: Path, inputs: Inputs) -> None:
    frames, folder = inputs.dataset.frames, out / INPUTS_FOLDER
    folder.mkdir(exist_ok=True)
    write_parquet(folder / "frames.parquet", frames)
    write_parquet(folder / "labels.parquet", inputs.dataset.objects)
    save_taxonomy(inputs.taxonomy, folder / "taxonomy.yaml")
    windows = {name: roi_windows(frames, roi) for name, roi in inputs.config.roi.items()}
    write_predictions(out / FILE_NAME, inputs.predictions, frames["frame_name"].tolist(), windows)
    if inputs.thresholds:
        # The one at the top is the user's to edit or move.
        for place in (out, folder):
            write_thresholds(place / THRESHOLDS_FILE, inputs.thresholds)
    write_settings(out, inputs.config)
    write_config(out, inputs.config)


def load_run(out: Path, taxonomy: Taxonomy | None = None) -> ScoredRun:
    """With a `taxonomy`, its labels and predictions are mapped by that in place of its own."""
    summary, folder = read_summary(out), out / INPUTS_FOLDER
    if not folder.is_dir():
        raise InputError(
            f"{out} is from `{summary.get('command')}`, which scores nothing. Name a run of"
            " analyze, baseline, train or track."
        )
    version = summary.get("format_version", 1)
    keys = read_keys(out, version)
    settings = as_settings(keys, out, version)
    taxonomy = taxonomy or load_taxonomy(folder / "taxonomy.yaml")
    dataset = Dataset(
        family=summary["data"]["family"],
        source=str(out),
        split=summary["data"]["split"],
        frames=read_parquet(folder / "frames.parquet"),
        objects=read_parquet(folder / "labels.parquet"),
        taxonomy=taxonomy,
    )
    rows = conform(read_parquet(out / FILE_NAME), DETECTIONS)
    if (origin := stored_origin(out / FILE_NAME)) is None:
        raise InputError(f"{out / FILE_NAME} was rewritten without its metadata. Restore it.")
    world = world_path(out / FILE_NAME)
    if version < 2:  # it counted exact copies twice
        dataset = dataset.without_copies()
        if not origin.cards:
            rows = without_copies(rows, "predictions", Account()).reset_index(drop=True)
    inputs = Inputs(
        settings,
        dataset,
        taxonomy,
        # The mapped rows are all that is needed.
        Predictions(rows[:0].copy(), origin, read_parquet(world) if world.exists() else None),
        map_labels(dataset, taxonomy, settings),
        map_detections(rows, dataset.frames, taxonomy),
        [Check(**check) for check in summary["checks"]],
    )
    if any(check.name == THRESHOLDS_CHECK for check in inputs.checks):
        inputs = replace(inputs, thresholds=read_thresholds(folder / THRESHOLDS_FILE, taxonomy))
    if origin.name == LABELS_ORIGIN and (
        mapped_since := sorted(summary["unmapped"]["labels"].keys() - inputs.labels.unmapped.keys())
    ):
        raise InputError(
            f"{out} scored the labels against themselves, without {listing(mapped_since)}, which"
            " had no mapping then. Make that run again."
        )
    return ScoredRun(out, version, keys, inputs)
