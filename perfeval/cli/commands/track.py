"""`track`: track, and score the identities."""

import logging
from dataclasses import replace

from perfeval.cli.commands.analyze import (
    describe,
    log_benchmarks,
    log_checks,
    log_followed,
    users_detector,
    verify,
)
from perfeval.core.installing import require_pytorch
from perfeval.core.settings.commands import TrackConfig
from perfeval.pipeline.conventions import tracking_conventions
from perfeval.pipeline.inputs import prepare
from perfeval.pipeline.tracking import track, tracking_benchmarks
from perfeval.reporting import tracking_report as report
from perfeval.reporting.console import print_table
from perfeval.reporting.tracking_page import SPACES, headline_table
from perfeval.runs.artifacts import fetch_checkpoint
from perfeval.runs.run import Run

log = logging.getLogger(__name__)


def run(config: TrackConfig, run: Run) -> None:
    if config.tracker == "bytetrack":
        require_pytorch("tracker=bytetrack")
    inputs = prepare(config, users_detector(config), fetch_checkpoint)
    describe(run, inputs)
    tracking = track(inputs, config)
    benchmarks = tracking_benchmarks(tracking, config)
    conventions = tracking_conventions(tracking)
    checks = [*tracking.checks, conventions.check]
    tracking = replace(tracking, checks=checks, conventions=conventions.findings)
    log_checks(tracking.checks, run)
    if tracking.space == "camera":
        log.warning(SPACES["camera"])
    overall, *others = tracking.scored.measures
    run.log_metrics(overall.figures)
    log_followed([measure for measure in others if measure.kind != "scene"], run)
    if tracking.ceiling:
        run.log_metrics({"ceiling": tracking.ceiling.measures[0].figures})
    report.write_tracking(tracking, benchmarks, config, run.out, run.id)
    run.log_table("tracking_metrics", report.measures_table(tracking.scored.measures))
    print_table(
        headline_table(tracking, config.bootstrap.level),
        f"{inputs.title}, tracker={config.tracker}",
    )
    log_benchmarks(benchmarks, run)
    for reason in benchmarks.absent:
        log.info("%s", reason)
    verify(benchmarks, config, run)
