"""Exporting a checkpoint, and holding the export against it."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError, first_line
from perfeval.core.installing import install_command
from perfeval.core.predictions import Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import ExportConfig
from perfeval.core.settings.labels import DataSettings
from perfeval.evaluation import checks
from perfeval.evaluation.checks import Check
from perfeval.inference.letterbox import Letterbox
from perfeval.inference.models import Fetch, Model
from perfeval.inference.ultralytics.description import Description
from perfeval.inference.ultralytics.engines import ENGINES, Engine
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.inference.ultralytics.traits import Size
from perfeval.pipeline import agreement
from perfeval.pipeline.calibration import Calibration
from perfeval.pipeline.engine_trial import Trial, one_checkpoint, trial_of

log = logging.getLogger(__name__)

DESCRIPTION_FILE = "model.json"
MAX_MAP50_CHANGE = 0.01
MIN_AGREEMENT = 0.9  # held only where there is no mAP


@dataclass(frozen=True)
class Plan:
    """All that can be refused has been."""

    trial: Trial
    engine: Engine
    fixed_px: Size | None
    calibration: Calibration | None
    checks: list[Check]


@dataclass(frozen=True)
class Export:
    plan: Plan
    path: Path
    description: Description
    figures: dict[str, Any]
    checks: list[Check]


def plan_export(config: ExportConfig, fetch: Fetch) -> Plan:
    engine = ENGINES[config.export_engine]
    _refuse_missing_engine(engine, config)
    if config.input_px and not config.imgsz:
        config = replace(config, imgsz=max(config.input_px))
    trial = _trial(one_checkpoint(config, fetch, "export"), config)
    found = [
        trial.generated,
        checks.scene_leakage([trial.card], trial.dataset, config.allow_leakage),
    ]
    calibration = trial.calibration() if engine.is_int8 else None
    if calibration:
        found.append(calibration.check)
    fixed_px = (config.input_px[0], config.input_px[1]) if config.input_px else None
    if config.format == "tensorrt":  # an engine is tuned for one size
        fixed_px = fixed_px or largest_input_px(trial)
    return Plan(trial, engine, fixed_px, calibration, found)


def _refuse_missing_engine(engine: Engine, config: ExportConfig) -> None:
    if obstacle := engine.obstacle(torch_device(config.device)):
        if engine.missing_packages:
            cure = f"Install it: {install_command(engine.extras)}"
        else:
            cure = "Export on the machine that will run it, or choose another format or precision."
        raise InputError(f"{engine.title} cannot be exported here: {obstacle}. {cure}")


def _trial(model: Model, config: ExportConfig) -> Trial:
    """A checkpoint may be exported far from the data that it names."""
    try:
        return trial_of(model, config)
    except InputError as error:
        data = config.data
        is_named = data.name != "auto" or data.root or data.labels != DataSettings.labels
        if is_named or not model.card.training or config.precision == "int8":
            raise
        log.warning("The checkpoint's own data set cannot be read. %s", error)
    trial = trial_of(model, replace(config, data=replace(config.data, name="demo"), split=None))
    return replace(trial, generated=checks.generated_data(trial.dataset, by_default=True))


def largest_input_px(trial: Trial) -> Size:
    """The smallest input that holds each crop at the scale that the checkpoint gives it."""
    windows = np.vstack(
        [roi_windows(trial.chosen.frames, roi) for roi in trial.config.roi.values()]
    )
    crops_px = np.unique(windows[:, 2:] - windows[:, :2], axis=0)
    inputs_px = [Letterbox.fitting(crop, np.array(trial.input_px)).input_px for crop in crops_px]
    width, height = np.max(inputs_px, axis=0)
    return int(width), int(height)


def export_model(plan: Plan, out: Path) -> Export:
    trial, engine = plan.trial, plan.engine
    wanted = trial.predictions(trial.in_pytorch())  # first, as it refuses unreadable images
    try:
        path, description = trial.export(engine, out, plan.fixed_px, plan.calibration)
    except (InputError, OSError):
        raise
    except Exception as error:  # each exporter has exceptions of its own
        raise InputError(
            f"{trial.card.name} cannot be exported to {engine.title}: {first_line(error)} The"
            " checkpoint is as it was. Try another format or precision."
        ) from error
    (out / DESCRIPTION_FILE).write_text(description.as_json(indent=1) + "\n")
    try:
        found = trial.predictions(trial.opened(engine, path))
    except Exception as error:  # and so has each runtime
        raise InputError(
            f"The export is kept in {path}, but it does not run here: {first_line(error)}"
        ) from error
    figures = _agreement(found, wanted, trial.config.conf)
    accuracy, of_scoring = _accuracy(trial, found, wanted)
    figures |= accuracy
    by_name = {check.name: check for check in (*of_scoring, *plan.checks)}
    verdict = agreement_check(figures, plan)
    return Export(plan, path, description, figures, [verdict, *by_name.values()])


def _agreement(found: Predictions, wanted: Predictions, conf: float) -> dict[str, Any]:
    differences = agreement.paired_differences(found.rows, wanted.rows, conf)
    changed_edges = differences.pop("edge_confident")
    return {
        "frames": len(wanted.origin.frames or ()),
        "detections": int((found.rows["confidence"] >= conf).sum()),
        "pytorch_detections": int((wanted.rows["confidence"] >= conf).sum()),
        "paired": len(differences),
        "agreement": agreement.agreeing_share(found.rows, wanted.rows, conf),
        "edge_confident_agreement": 1 - changed_edges.mean(),
        "difference": {
            name: {"median": gaps.median(), "p99": gaps.quantile(0.99), "max": gaps.max()}
            for name, gaps in differences.dropna(axis=1, how="all").items()
        },
    }


def _accuracy(
    trial: Trial, found: Predictions, wanted: Predictions
) -> tuple[dict[str, Any], list[Check]]:
    try:
        checks.class_space(trial.card.classes, trial.dataset, trial.taxonomy)
    except InputError as error:
        detail = f"There is no mAP, as {str(error).removeprefix('class_space: ')}"
        return {}, [Check("class_space", "warn", detail)]
    reference = trial.scored(wanted)
    ours, theirs = map(agreement.accuracy_by_roi, (trial.scored(found), reference))

    def both(figures: pd.Series, in_pytorch: pd.Series) -> dict[str, Any]:
        return {**agreement.with_losses(figures, in_pytorch), "pytorch": in_pytorch.to_dict()}

    rois = {
        name: both(figures, theirs.iloc[n]) for n, (name, figures) in enumerate(ours.iterrows())
    }
    figures = {**both(ours.mean(), theirs.mean()), "rois": rois}
    return figures, [*reference.checks, checks.all_input(reference.account)]


def agreement_check(figures: dict[str, Any], plan: Plan) -> Check:
    losses = pd.Series({name: roi["map50_lost"] for name, roi in figures.get("rois", {}).items()})
    cures = ["Raise accuracy_frames for a surer figure."]
    if plan.fixed_px:
        cures.append("A fixed input_px may scale or pad a crop otherwise than PyTorch does.")
    if plan.engine.precision != "fp32":
        cures.append(f"{plan.engine.precision.upper()} rounds more than FP32.")
    if figures["agreement"] is None:
        detail = (
            f"PyTorch finds nothing at conf={plan.trial.config.conf:g} in these frames, so there"
            " are no boxes to compare. Name your own data set, or lower conf."
        )
        return Check("export_agrees", "warn", detail)
    if losses.notna().any():
        roi = str(losses.abs().idxmax())
        holds = abs(losses[roi]) <= MAX_MAP50_CHANGE
        detail = f"Its mAP50 differs from PyTorch's by at most {abs(losses[roi]):.4f}, in {roi}."
    else:
        holds = figures["agreement"] >= MIN_AGREEMENT
        detail = f"{figures['agreement']:.1%} of PyTorch's detections come back."
    if holds:
        return Check("export_agrees", "pass", detail)
    return Check("export_agrees", "warn", " ".join([detail, *cures[::-1]]))
