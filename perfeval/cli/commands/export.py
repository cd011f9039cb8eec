"""`export`: a checkpoint in a deployment format, and how well it agrees with PyTorch."""

import logging

from perfeval.cli.commands.analyze import log_checks
from perfeval.core.settings.commands import ExportConfig
from perfeval.pipeline.model_export import export_model, plan_export
from perfeval.reporting import export_report as report
from perfeval.reporting.console import print_table
from perfeval.runs.artifacts import fetch_checkpoint
from perfeval.runs.run import Run

log = logging.getLogger(__name__)


def run(config: ExportConfig, run: Run) -> None:
    plan = plan_export(config, fetch_checkpoint)
    trial, card = plan.trial, plan.trial.card
    tags = {"training_run_id": card.training.run_id} if card.training else {}
    run.describe(
        f"{card.name} as {plan.engine.title}", trial.config, ckpt_hash=str(card.hash), **tags
    )
    run.journal.params["ckpt_hash"] = str(card.hash)
    run.log_dataset(trial.dataset, "evaluation")
    if plan.calibration:
        run.log_dataset(plan.calibration.dataset, "calibration")
    export = export_model(plan, run.out)
    log_checks(export.checks, run)
    figures = export.figures
    run.log_metrics(figures | {"size_bytes": report.size_bytes(export.path)})
    report.write_export(export, run.out, run.id)
    if figures["difference"]:
        print_table(report.differences_table(export), "The export against PyTorch")
    log.info("%s", report.answer(export))
    log.info("The export is %s", export.path)
