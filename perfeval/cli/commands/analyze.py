"""`analyze`, and the logging that every command which scores a model shares."""

import logging
from collections.abc import Iterable

import pandas as pd
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from perfeval.core.errors import InputError, first_line
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.selections import BREAKDOWNS
from perfeval.inference.interface import Detector
from perfeval.pipeline.analysis import Analysis, analyse
from perfeval.pipeline.inputs import prepare
from perfeval.reporting.analysis_report import Sections, write_analysis
from perfeval.reporting.analysis_tables import headline
from perfeval.reporting.console import print_table
from perfeval.runs.artifacts import fetch_checkpoint
from perfeval.runs.run import Run

log = logging.getLogger(__name__)

# Only a few telling figures per class and bucket, so that the UI stays usable.
BUCKET_KEYS = ("recall_2d_at_conf", "yaw_mae_deg", "z_abs_mae_m")
CLASS_KEYS = ("map50", "map50_95", "precision_2d_at_conf", *BUCKET_KEYS)
SLICE_KEYS = ("recall", "precision", "ap50")


def run(config: AnalyzeConfig, run: Run) -> None:
    inputs = prepare(config, own_detector(config), fetch_checkpoint)
    describe(run, inputs)
    report(analyse(inputs), run)


def own_detector(config: AnalyzeConfig) -> Detector | None:
    if not config.detector:
        return None
    if "_target_" not in config.detector:
        raise InputError("detector needs its class. Add detector._target_=package.Class.")
    try:
        detector: Detector = instantiate(config.detector, _convert_="all")
    except InstantiationException as error:
        raise InputError(
            f"detector._target_={config.detector['_target_']} cannot be built:"
            f" {first_line(error.__cause__ or error)} Check its arguments and PYTHONPATH."
        ) from error
    return detector


def describe(run: Run, inputs: Inputs) -> None:
    cards = inputs.predictions.origin.cards
    tags = {
        "ckpt_hash": ",".join(card.hash for card in cards if card.hash),
        "training_run_id": ",".join(card.training.run_id for card in cards if card.training),
    }
    run.describe(
        inputs.title, inputs.config, **{key: value for key, value in tags.items() if value}
    )
    run.journal.params |= {"ckpt_hash": tags["ckpt_hash"]} if tags["ckpt_hash"] else {}
    run.log_dataset(inputs.dataset, "evaluation")


def log_checks(checks: Iterable[Check], run: Run) -> None:
    for check in checks:
        run.journal.tags[f"check.{check.name}"] = check.status
        if check.status in ("warn", "fail"):
            log.warning("%s: %s", check.name, check.detail)


def report(analysis: Analysis, run: Run, more: Sections | None = None) -> None:
    rois = analysis.rois
    for name, roi in rois.items():
        run.log_metrics({name: roi.summary["overall"]})
        run.log_metrics(
            {name: {"interval": roi.summary["intervals"], "error_cost": roi.summary["error_costs"]}}
        )
        for own in roi.measures[1:]:
            keys = (
                CLASS_KEYS
                if own.kind == "class"
                else BUCKET_KEYS
                if own.kind in BREAKDOWNS
                else SLICE_KEYS
            )
            run.log_metrics(
                {name: {own.kind: {own.name: {key: own.draws[key][0] for key in keys}}}}
            )
    run.log_metrics(analysis.official)
    log_checks(analysis.checks, run)
    write_analysis(analysis, run.out, run.command, run.id, more)
    for table in ("class_metrics", "slices"):
        stacked = pd.concat({name: roi.tables[table] for name, roi in rois.items()}, names=["roi"])
        run.log_table(table, stacked.reset_index("roi"))
    buckets = (
        {"roi": name, "breakdown": own.kind, "bucket": own.name, **own.figures}
        for name, roi in rois.items()
        for own in roi.measures
        if own.kind in BREAKDOWNS
    )
    run.log_table("breakdowns", pd.DataFrame(buckets))
    print_table(headline(rois.values()), analysis.inputs.title)
