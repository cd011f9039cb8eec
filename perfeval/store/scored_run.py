"""What an output folder keeps of its inputs, so that `compare` needs neither model nor data set."""

import filecmp
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.copies import without_copies
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.mapping import Mapped, map_detections, map_labels
from perfeval.core.predictions import LABELS_ORIGIN, Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.spooling import stacked
from perfeval.core.tables import DETECTIONS, conform
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.world_boxes import WORLD_BOXES
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.thresholds import CHECK as THRESHOLDS_CHECK
from perfeval.formats.table.predictions import (
    FILE_NAME,
    world_path,
    write_predictions,
)
from perfeval.formats.taxonomies import load_taxonomy, save_taxonomy
from perfeval.formats.thresholds import FILE_NAME as THRESHOLDS_FILE
from perfeval.formats.thresholds import read_thresholds, write_thresholds
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import read_parquet
from perfeval.store.folder import INPUTS_FOLDER, read_summary, write_config
from perfeval.store.long_tables import stored_parts
from perfeval.store.settings import Keys, as_settings, read_keys, write_settings
from perfeval.store.stored_detections import StoredDetections, origin_without_frames

FRAMES_FILE, LABELS_FILE = "frames.parquet", "labels.parquet"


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


def load_run(
    out: Path, taxonomy: Taxonomy | None = None, like: ScoredRun | None = None
) -> ScoredRun:
    """With a `taxonomy`, its labels and predictions are mapped by that in place of its own.

    If it stored the very labels of the run `like`, the two share them.
    """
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
    about = summary["data"]["family"], summary["data"]["split"]
    if like and version >= 2 and _has_labels_of(like, out, about, taxonomy, settings):
        dataset, labels = like.inputs.dataset, like.inputs.labels
    else:
        dataset = _dataset(out, *about, taxonomy)
        if version < 2:  # it counted exact copies twice
            dataset = dataset.without_copies()
        labels = map_labels(dataset, taxonomy, settings)
    predictions, detections = _predictions(out / FILE_NAME, version, dataset.frames, taxonomy)
    checks = [Check(**check) for check in summary["checks"]]
    inputs = Inputs(settings, dataset, taxonomy, predictions, labels, detections, checks)
    if any(check.name == THRESHOLDS_CHECK for check in checks):
        inputs = replace(inputs, thresholds=read_thresholds(folder / THRESHOLDS_FILE, taxonomy))
    if predictions.origin.name == LABELS_ORIGIN and (
        mapped_since := sorted(summary["unmapped"]["labels"].keys() - labels.unmapped.keys())
    ):
        raise InputError(
            f"{out} scored the labels against themselves, without {listing(mapped_since)}, which"
            " had no mapping then. Make that run again."
        )
    return ScoredRun(out, version, keys, inputs)


def _has_labels_of(
    run: ScoredRun, out: Path, about: tuple[str, str], taxonomy: Taxonomy, settings: LabelSettings
) -> bool:
    inputs = run.inputs
    is_mapped_alike = (
        run.format_version >= 2
        and (inputs.dataset.family, inputs.dataset.split) == about
        and (inputs.taxonomy, inputs.taxonomy.names) == (taxonomy, taxonomy.names)
        and inputs.config.ignore == settings.ignore
    )
    folders, names = (run.folder / INPUTS_FOLDER, out / INPUTS_FOLDER), [FRAMES_FILE, LABELS_FILE]
    return is_mapped_alike and filecmp.cmpfiles(*folders, names, shallow=False)[0] == names


def _dataset(out: Path, family: str, split: str, taxonomy: Taxonomy) -> Dataset:
    frames = read_parquet(out / INPUTS_FOLDER / FRAMES_FILE)
    objects = stacked(stored_parts(out / INPUTS_FOLDER / LABELS_FILE))
    return Dataset(family, str(out), split, frames, objects, taxonomy)


def _predictions(
    path: Path, version: int, frames: pd.DataFrame, taxonomy: Taxonomy
) -> tuple[Predictions, Mapped]:
    """The mapped rows are all that is needed, and of the world's boxes only that there are some."""
    if (origin := origin_without_frames(path)) is None:
        raise InputError(f"{path} was rewritten without its metadata. Restore it.")
    world = conform(pd.DataFrame(), WORLD_BOXES) if world_path(path).exists() else None
    predictions = Predictions(conform(pd.DataFrame(), DETECTIONS), origin, world)
    if version >= 2 or origin.cards:
        return predictions, StoredDetections(path, frames, taxonomy)
    rows = without_copies(conform(read_parquet(path), DETECTIONS), "predictions", Account())
    return predictions, map_detections(rows.reset_index(drop=True), frames, taxonomy)
