"""`latency`: time a checkpoint in its training and deployment formats."""

import logging

from perfeval.cli.commands.analyze import describe, log_checks
from perfeval.core.settings.commands import LatencyConfig
from perfeval.pipeline.latency import measure_latency
from perfeval.reporting import latency_report as report
from perfeval.reporting.console import print_table
from perfeval.runs.artifacts import fetch_checkpoint
from perfeval.runs.run import Run

log = logging.getLogger(__name__)


def run(config: LatencyConfig, run: Run) -> None:
    latency = measure_latency(config, fetch_checkpoint)
    describe(run, latency.inputs)
    log_checks(latency.inputs.checks, run)
    for name, reason in latency.skipped.items():
        log.warning("%s is skipped: %s.", name, reason)
    run.log_metrics(latency.engines)
    run.journal.tags["perfeval.hardware"] = latency.hardware["gpu"] or latency.hardware["cpu"]
    report.write_latency(latency, config, run.out, run.id)
    run.log_table("latency", report.engines_table(latency))
    print_table(
        report.headline_table(latency), f"Milliseconds per crop, {latency.imgsz} x {latency.imgsz}"
    )
