"""From a config to checked labels and predictions. What can be refused is, before any inference."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.mapping import map_detections, map_labels
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.rois import refuse_outside_windows, roi_windows
from perfeval.core.settings.commands import AnalyzeConfig, TrackConfig
from perfeval.core.settings.operating import ThresholdSettings
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.tables import DETECTIONS, conform, positions
from perfeval.core.taxonomy import Taxonomy
from perfeval.core.thresholds import Thresholds
from perfeval.evaluation import checks
from perfeval.evaluation.accounting import account_of
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.limits import refuse_too_large
from perfeval.evaluation.match import match_all
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.slices import users_slices
from perfeval.evaluation.thresholds import chosen_thresholds, with_thresholds
from perfeval.formats.loading import Reader, chosen_taxonomy, load_dataset, resolve_data
from perfeval.formats.prediction_files import (
    GROUND_TRUTH,
    given_predictions,
    labels_as_predictions,
    read_predictions,
)
from perfeval.formats.table.labels import read_table_dataset
from perfeval.formats.taxonomies import built_in_taxonomies
from perfeval.formats.thresholds import read_thresholds
from perfeval.inference.interface import Detector
from perfeval.inference.models import Fetch, Model, model_of_ckpt, model_of_detector
from perfeval.inference.options import Settings
from perfeval.inference.predicting import predict
from perfeval.io.dataframes import GivenTable
from perfeval.io.paths import existing_path
from perfeval.pipeline.benchmarks import benchmarks_of, entry_of, refuse_oversized
from perfeval.pipeline.devkit import require_devkit
from perfeval.pipeline.exports import check_exports


@dataclass(frozen=True)
class Prepared(Inputs):
    config: AnalyzeConfig  # with `data` resolved


@dataclass(frozen=True)
class GivenTables:
    """DataFrames, each in place of the file that the config would name."""

    frames: GivenTable | None = None
    labels: GivenTable | None = None
    predictions: GivenTable | None = None


NO_TABLES = GivenTables()


def prepare(
    config: AnalyzeConfig,
    detector: Detector | None = None,
    fetch: Fetch | None = None,
    given: GivenTables = NO_TABLES,
) -> Prepared:
    benchmarks_of(config, tracks=isinstance(config, TrackConfig))
    if config.verify:
        require_devkit()
    models = open_models(config, detector, fetch)
    config, chosen, taxonomy, generated = labels_for(config, models, given)
    cards = [model.card for model in models.values()]
    check_slices(config, chosen, taxonomy)
    check_exports(config, chosen)
    thresholds = given_thresholds(config, taxonomy)
    if models:
        checks.scene_leakage(cards, chosen, config.allow_leakage)
        for card in cards:
            checks.class_space(card.classes, chosen, taxonomy)
        predictions = predict(models, chosen, config)
    elif given.predictions:
        predictions = given_predictions(given.predictions, chosen, config)
    elif config.predictions == GROUND_TRUTH:
        predictions = labels_as_predictions(chosen, taxonomy, config)
    else:
        predictions = read_predictions(str(config.predictions), chosen, config)
    inputs = assemble(config, chosen, taxonomy, predictions)
    inputs = replace(inputs, checks=[*inputs.checks, generated, checks.all_input(inputs.account)])
    refuse_oversized(entry_of(inputs), config)
    if config.operating_point:
        thresholds = chosen_thresholds(inputs, config.operating_point)
    return with_thresholds(inputs, thresholds) if thresholds else inputs


def given_thresholds(settings: ThresholdSettings, taxonomy: Taxonomy) -> Thresholds | None:
    if settings.thresholds is None:
        return None
    return read_thresholds(existing_path(settings.thresholds, "thresholds"), taxonomy)


def check_slices(settings: ScoringSettings, dataset: Dataset, taxonomy: Taxonomy) -> None:
    """Tries them on the labels alone, as if a model had found nothing."""
    refuse_too_large(settings, dataset.frames, taxonomy)
    if not settings.slices and not settings.slice_by:
        return
    nothing = Predictions(conform(pd.DataFrame(), DETECTIONS), Origin("", []))
    labels = map_labels(dataset, taxonomy, settings)
    detections = map_detections(nothing.rows, dataset.frames, taxonomy)
    inputs = Inputs(settings, dataset, taxonomy, nothing, labels, detections, [])
    protocols, _ = views_of(inputs)
    for protocol, matches in zip(protocols, match_all(inputs, protocols).values(), strict=True):
        outcomes = outcomes_of(protocol, matches, inputs)
        for _, group in users_slices(outcomes, settings):
            for selection in group.values():
                selection.of_labels(outcomes)


def open_models(
    config: AnalyzeConfig, detector: Detector | None = None, fetch: Fetch | None = None
) -> dict[str, Model]:
    """One for each ROI, or none where a file of predictions is given."""
    roi_ckpts = [roi.ckpt for roi in config.roi.values()]
    sources = {"ckpt": config.ckpt, "predictions": config.predictions, "detector": detector}
    given = [key for key, value in sources.items() if value is not None]
    if len(given) > 1 or (config.predictions and any(roi_ckpts)):
        raise InputError("Give only one of ckpt, predictions and detector.")
    if not given and not all(roi_ckpts):
        raise InputError("There is nothing to score. Add ckpt=... or predictions=...")
    if config.predictions is not None:
        return {}

    @cache
    def model(ckpt: str | None) -> Model:
        if ckpt is None and detector is not None:
            return model_of_detector(detector)
        return model_of_ckpt(str(ckpt), Settings.of(config), fetch)

    return {name: model(roi.ckpt or config.ckpt) for name, roi in config.roi.items()}


def labels_for(
    config: AnalyzeConfig, models: dict[str, Model], given: GivenTables = NO_TABLES
) -> tuple[AnalyzeConfig, Dataset, Taxonomy, checks.Check]:
    """Where no data set is named, a checkpoint brings its own, and its taxonomy with it."""
    unnamed = config.data.name == "auto"
    training = next((model.card.training for model in models.values() if unnamed), None)
    config = replace(config, data=resolve_data(config.data, training.data if training else None))
    dataset = load_dataset(config, read=_reader_of(given, config))
    refuse_outside_windows(dataset.frames, config)
    inherited = training if training and training.data["name"] == config.data.name else None
    taxonomy = (
        inherited.taxonomy
        if inherited and not config.taxonomy
        else chosen_taxonomy(config, dataset)
    )
    return config, dataset, taxonomy, checks.generated_data(dataset, unnamed and not inherited)


def _reader_of(given: GivenTables, config: AnalyzeConfig) -> Reader | None:
    if not (given.frames or given.labels):
        return None
    root = existing_path(config.data.root, "data.root") if config.data.root else Path.cwd()
    return partial(read_table_dataset, root, frames_table=given.frames, labels_table=given.labels)


def assemble(
    config: AnalyzeConfig, chosen: Dataset, taxonomy: Taxonomy, predictions: Predictions
) -> Prepared:
    origin, dataset = predictions.origin, chosen
    if origin.frames is not None:
        dataset = chosen.keep_frames(
            chosen.frames["frame_name"].isin(origin.frames),
            "not_predicted",
            f"{origin.name} was not run on the frame",
            "Run it on all frames, with their images in place.",
        )
        if dataset.objects["ignored_region"].all():
            raise InputError(
                f"coverage: {origin.name} was run on {listing(origin.frames, 2)}, and split="
                f"{chosen.split} has no labels for those. Choose the data that it was run on."
            )
    _refuse_other_settings(predictions, dataset, config)
    labels = map_labels(dataset, taxonomy, config)
    detections = map_detections(predictions.rows, dataset.frames, taxonomy)
    account = account_of(
        dataset, predictions, labels, detections, taxonomy, config, built_in_taxonomies()
    )
    found = [
        checks.class_space(origin.classes, dataset, taxonomy)
        if origin.classes or len(predictions.rows)
        else checks.Check("class_space", "warn", "There is no prediction, so each class scores 0."),
        checks.box_sanity(dataset.frames, labels.rows, detections.rows),
        checks.scene_leakage(origin.cards, dataset, config.allow_leakage),
        checks.coverage(chosen, dataset, detections.rows),
    ]
    return Prepared(config, dataset, taxonomy, predictions, labels, detections, found, account)


def _refuse_other_settings(
    predictions: Predictions, dataset: Dataset, config: AnalyzeConfig
) -> None:
    """Rows made through one window, or cut off at one score, say nothing about another."""
    origin, rois = predictions.origin, pd.Series(predictions.rows["roi"].unique())
    if (
        origin.score_floor
        and (lowest := min(map(config.operating_conf, config.roi))) < origin.score_floor
    ):
        raise InputError(
            f"conf={lowest} is below {origin.score_floor}, where the predictions of {origin.name}"
            " were cut off. Raise conf, or run the model again."
        )
    if rois.isna().any() and not rois.dropna().size:
        return
    made_for = set(origin.windows or rois.dropna().unique())
    if (made_for and not made_for & config.roi.keys()) or (
        origin.windows and config.roi.keys() - made_for
    ):
        raise InputError(
            f"{origin.name} has predictions for the ROIs {listing(sorted(made_for))}, but"
            " the config"
            f" has {listing(config.roi)}. Configure the same ROIs."
        )
    if origin.windows and origin.frames:
        rows = positions(dataset.frames["frame_name"], origin.frames)
        for name, roi in config.roi.items():
            if (np.array(origin.windows[name])[rows] != roi_windows(dataset.frames, roi)).any():
                raise InputError(
                    f"roi.{name} is not the window {origin.windows[name][0]} that {origin.name} was"
                    " run on. Configure that window, or run the model again."
                )
