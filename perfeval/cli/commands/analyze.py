"""`analyze`, and the logging that every command which scores a model shares."""

import logging
from collections.abc import Iterable

import pandas as pd
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from perfeval.core.errors import InputError, first_line
from perfeval.core.messages import Message
from perfeval.core.progress import working
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.settings.scoring import BenchmarkSettings
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.registry import benchmark_headlines, metrics_at
from perfeval.inference.interface import Detector
from perfeval.pipeline.analysis import Analysis, analyse
from perfeval.pipeline.benchmarks import BenchmarkScores
from perfeval.pipeline.devkit import verify_with_devkit
from perfeval.pipeline.exports import KITTI_FOLDER
from perfeval.pipeline.inputs import prepare
from perfeval.reporting.analysis_report import Sections, write_analysis
from perfeval.reporting.analysis_tables import by_space
from perfeval.reporting.benchmark_report import figures_table, score_tables
from perfeval.reporting.console import print_table
from perfeval.reporting.findings_report import findings_table, tell_findings
from perfeval.runs.artifacts import fetch_checkpoint
from perfeval.runs.run import Run

log = logging.getLogger(__name__)


def run(config: AnalyzeConfig, run: Run) -> None:
    inputs = prepare(config, users_detector(config), fetch_checkpoint)
    describe(run, inputs)
    with working("scoring"):
        analysis = analyse(inputs)
    report(analysis, run)


def users_detector(config: AnalyzeConfig) -> Detector | None:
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
        run.checks[check.name] = check
        if check.status in ("warn", "fail"):
            for line in check.detail.splitlines():
                log.warning("%s: %s", check.name, line)


def log_followed(measures: Iterable[Measure], run: Run, view: str = "") -> None:
    """Only a few telling figures of each class, bucket and slice, so that the UI stays usable."""
    for measure in measures:
        figures = {
            metric.key: measure.draws[metric.key][0]
            for metric in metrics_at(measure.space, measure.level)
            if measure.level in metric.followed and metric.key in measure.draws
        }
        run.log_metrics({view: {measure.kind: {measure.name: figures}}})


def log_benchmarks(found: BenchmarkScores, run: Run) -> None:
    """Every figure, and the intervals of the headline ones. It prints each score's main table."""
    headlines = benchmark_headlines()
    for score in found.scores:
        run.log_metrics({score.key: score.tree})
        for path, figure in score.figures.items():
            if score.key_of(path) in headlines:
                low, high = figure.interval(found.level)
                run.log_metrics({"low": low, "high": high}, score.key, "interval", *path)
        if caveats := found.caveats[score.key]:
            run.journal.tags[f"caveats.{score.key}"] = "; ".join(map(str, caveats))
        for table in score_tables(found, score)[:1]:
            print_table(table, table.title)
    if (run.out / KITTI_FOLDER).exists():  # thousands of files
        run.journal.local_only = [*run.journal.local_only, KITTI_FOLDER]
    if found.scores:
        run.log_table("benchmarks", figures_table(found))


def verify(found: BenchmarkScores, settings: BenchmarkSettings, run: Run) -> None:
    """Last of all, so that a difference leaves the results to look at."""
    if settings.verify:
        log.info("Running the nuScenes devkit, which can take minutes.")
        run.journal.tags["perfeval.verified"] = verify_with_devkit(found.entry, found.scores)
        log.info("%s", run.journal.tags["perfeval.verified"])


def report(analysis: Analysis, run: Run, more: Sections | None = None) -> None:
    views = analysis.views
    for name, view in views.items():
        summary = view.summary
        intervals = {"interval": summary["intervals"], "error_cost": summary["error_costs"]}
        run.log_metrics({name: summary["overall"] | intervals})
        log_followed(view.measures[1:], run, name)
    log_checks(analysis.checks, run)
    run.send_figures_ahead()
    with working("writing the results"):
        write_analysis(analysis, run.out, run.command, run.id, more)
    _log_tables(analysis, run)
    title = analysis.inputs.title
    for group in by_space(views.values()):
        print_table(group.headline(), title)
        title = ""
        for view in group.views:
            _tell(analysis.notes_of(view), view.name)
    log_benchmarks(analysis.benchmarks, run)
    tell_findings(analysis.findings)
    _tell([*analysis.notes, *analysis.path_notes])
    verify(analysis.benchmarks, analysis.inputs.config, run)


def _tell(notes: list[Message], view: str = "") -> None:
    for note in notes:
        if note.warns:
            log.warning("%s", f"{view}: {note}" if view else note)
        else:
            log.info("%s", note)


def _log_tables(analysis: Analysis, run: Run) -> None:
    """The ROIs come first, so that the first columns are the same in every run."""
    views = sorted(analysis.views.values(), key=lambda view: not view.protocol.is_roi)
    for table in ("class_metrics", "slices", "operating_points"):
        stacked = pd.concat({view.name: view.tables[table] for view in views}, names=["roi"])
        run.log_table(table, stacked.reset_index("roi"))
    buckets = (
        {"roi": view.name, "breakdown": measure.kind, "bucket": measure.name, **measure.figures}
        for view in views
        for measure in view.measures
        if measure.level is Level.BUCKET
    )
    run.log_table("breakdowns", pd.DataFrame(buckets))
    if analysis.findings.found:
        run.log_table("findings", findings_table(analysis.findings))
