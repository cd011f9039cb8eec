"""The whole analysis: every view, the benchmarks' scores, and the checks."""

from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from perfeval.core.messages import Message
from perfeval.core.progress import tracked
from perfeval.core.threads import THREADS, thread_pool
from perfeval.evaluation.accounting import account_summary, view_account
from perfeval.evaluation.analysis import ViewAnalysis, analyse_view
from perfeval.evaluation.checks import Check, sample_size
from perfeval.evaluation.conventions.check import Finding, check_conventions
from perfeval.evaluation.findings.finding import Findings
from perfeval.evaluation.findings.ranking import find
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import reduce
from perfeval.evaluation.outcomes import Outcomes, outcomes_of
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.path_notes import path_notes
from perfeval.evaluation.protocol import Absent, Protocol
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.slices import NAMED
from perfeval.pipeline.benchmarks import BenchmarkScores, benchmark_scores, entry_of
from perfeval.pipeline.inputs import Prepared
from perfeval.pipeline.workers import spread_for

FEW_DETECTIONS = 20_000  # with fewer, two threads only wait for one another in pandas


@dataclass(frozen=True)
class Analysis:
    inputs: Prepared
    views: dict[str, ViewAnalysis]
    absent: list[Absent]
    benchmarks: BenchmarkScores
    checks: list[Check]
    conventions: list[Finding]
    findings: Findings

    @property
    def notes(self) -> list[Message]:
        """Of the whole run. Each view has its own besides."""
        filled = {
            measure.name
            for view in self.views.values()
            for measure in view.measures
            if measure.kind == NAMED and measure.scene_count
        }
        empty = [
            Message("slices.empty", {"name": name, "condition": condition}, warns=True)
            for name, condition in self.inputs.config.slices.items()
            if name not in filled
        ]
        return [
            *(view.reason for view in self.absent),
            *self.benchmarks.absent,
            *empty,
            *self._shared_notes,
        ]

    def notes_of(self, view: ViewAnalysis) -> list[Message]:
        return [note for note in view.notes if note not in self._shared_notes]

    @property
    def _shared_notes(self) -> list[Message]:
        """What holds for every view is said once."""
        first, *others = self.views.values()
        return [note for note in first.notes if all(note in view.notes for view in others)]

    @cached_property
    def path_notes(self) -> list[Message]:
        return list(path_notes([view.outcomes for view in self.views.values()]))

    @property
    def view_accounts(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            name: view_account(self.inputs, view.outcomes.matches)
            for name, view in self.views.items()
        }

    @property
    def summary(self) -> dict[str, Any]:
        views = self.views.values()
        return {
            "checks": [asdict(check) for check in self.checks],
            "conventions": [asdict(finding) for finding in self.conventions],
            **self.findings.summary,
            **describe(self.inputs),
            "account": account_summary(self.inputs) | {"views": self.view_accounts},
            **{view.name: view.summary for view in views if not view.protocol.is_roi},
            "rois": {view.name: view.summary for view in views if view.protocol.is_roi},
            "absent_views": {view.name: str(view.reason) for view in self.absent},
            "path_notes": [str(note) for note in self.path_notes],
            **self.benchmarks.summary,
        }


def describe(inputs: Inputs) -> dict[str, Any]:
    dataset = inputs.dataset
    return {
        "model": inputs.predictions.origin.name,
        "taxonomy": inputs.taxonomy.name,
        "data": {
            "family": dataset.family,
            "split": dataset.split,
            "digest": dataset.digest,
            "frames": len(dataset.frames),
            "scenes": dataset.frames["scene"].nunique(),
        },
        "unmapped": {"labels": inputs.labels.unmapped, "predictions": inputs.detections.unmapped},
        "account": account_summary(inputs),
    }


def threads_for(inputs: Inputs) -> int:
    return THREADS if len(inputs.detections.rows) > FEW_DETECTIONS else 1


def analyse(inputs: Prepared) -> Analysis:
    config, dataset = inputs.config, inputs.dataset
    scene_count = dataset.frames["scene"].nunique()
    resamples = Resamples.of_scenes(scene_count, config.bootstrap.resamples, config.seed)
    protocols, absent = views_of(inputs)
    with spread_for(config) as spread:
        screen, matches = PathScreen.of(inputs), match_all(inputs, protocols, spread=spread)

    def outcomes(protocol: Protocol) -> Outcomes:
        return outcomes_of(protocol, matches[protocol.name], inputs, screen)

    with thread_pool(threads_for(inputs)) as pool:
        benchmarks = pool.submit(benchmark_scores, entry_of(inputs), config, resamples)
        of_views = [pool.submit(outcomes, protocol) for protocol in protocols]
        checked = pool.submit(check_conventions, inputs)
        runs = [[job.result()] for job in tracked(of_views, "joining the matches")]
        analyses = [pool.submit(analyse_view, view, resamples) for (view,) in runs]
        searched = pool.submit(find, runs, config, resamples, config.bootstrap.level)
        views = {view.name: view for view in map(Future.result, tracked(analyses, "resampling"))}
        scores, conventions, findings = benchmarks.result(), checked.result(), searched.result()
    size = sample_size(dataset, [view.tables for view in views.values()], config.indicative)
    checks = [*inputs.checks, size, conventions.check]
    return Analysis(inputs, views, absent, scores, checks, conventions.findings, findings)


def roi_figures(inputs: Inputs) -> dict[str, dict[str, float]]:
    """Each ROI's overall figures, without intervals. NaN is a figure that cannot be computed."""
    observed = Resamples.of_scenes(inputs.dataset.frames["scene"].nunique())
    rois = [protocol for protocol in views_of(inputs)[0] if protocol.is_roi]
    figures, screen = {}, PathScreen.of(inputs)
    for roi, matches in zip(rois, match_all(inputs, rois).values(), strict=True):
        overall = next(reduce(outcomes_of(roi, matches, inputs, screen), observed, inputs.config))
        figures[roi.name] = {key: float(draws[0]) for key, draws in overall.draws.items()}
    return figures
