"""The comparison of two stored runs, with no new inference."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.comparison.alignment import aligned, slices_of_both
from perfeval.comparison.deltas import Delta, benchmark_deltas, deltas_of
from perfeval.comparison.equal_false_positives import equal_fp_measures
from perfeval.comparison.format_1 import (
    check_file_run,
    check_model_run,
    with_taxonomy_of,
)
from perfeval.comparison.gate import Evidence, Rule, Ruling, check_conditions, judge
from perfeval.comparison.pairing import Pair
from perfeval.comparison.regressions import regressions
from perfeval.comparison.stored_scores import StoredScores, stored_scores
from perfeval.comparison.stored_views import stored_counts, stored_outcomes
from perfeval.comparison.track_changes import TrackChanges, have_same_tracks
from perfeval.core.errors import InputError, listing
from perfeval.core.messages import ENGLISH
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.findings.finding import Findings
from perfeval.evaluation.findings.ranking import find
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Measure, reduce
from perfeval.evaluation.metric import OVER_TIME
from perfeval.evaluation.metrics.path import METRICS as PATH_METRICS
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.path_notes import path_notes
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.thresholds import with_thresholds
from perfeval.evaluation.tracking.pooling import COUNTS_FILE, pooled_measures
from perfeval.formats.thresholds import read_thresholds
from perfeval.store.scored_run import ScoredRun, load_run


@dataclass(frozen=True)
class Comparison:
    a: Inputs
    b: Inputs
    deltas: list[Delta]
    rulings: list[Ruling]
    # By view, for those that both runs have. Both are empty for tracking runs.
    pairs: dict[str, Pair] = field(default_factory=dict)
    regressions: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tracks: dict[str, TrackChanges] = field(default_factory=dict)  # of those with the same times
    findings: Findings = field(default_factory=Findings)  # the subsets where b is worse

    @property
    def views(self) -> list[str]:
        return list(dict.fromkeys(delta.view for delta in self.deltas))

    @property
    def object_counts(self) -> dict[str, dict[str, int | None]]:
        return {
            view: {name: len(rows) for name, rows in self.regressions[view].items()}
            | ({} if pair.has_3d else {"error_grew_3d": None})
            for view, pair in self.pairs.items()
        }


def compare(
    folders: tuple[Path, Path],
    rules: list[Rule],
    bootstrap: BootstrapSettings,
    seed: int,
    thresholds: Path | None = None,
    findings: FindingSettings | None = None,
) -> Comparison:
    with ThreadPoolExecutor(2) as pool:
        run_a, run_b = pool.map(load_run, folders)
        runs = with_taxonomy_of(run_a, run_b), with_taxonomy_of(run_b, run_a)
        tracked_a, tracked_b = ((folder / COUNTS_FILE).exists() for folder in folders)
        if tracked_a != tracked_b:
            raise InputError(
                "a and b cannot be compared: only one is from `track`. Name two runs of one kind."
            )
        a, b = aligned(*runs)
        notes = _notes(runs)
        for stored, newer in (runs, runs[::-1]):
            notes += [*check_model_run(stored, newer), *check_file_run(stored, newer)]
        if thresholds:
            given = read_thresholds(thresholds, b.taxonomy)
            a, b = with_thresholds(a, given), with_thresholds(b, given)
            notes.append(f"Both are scored again at the thresholds of {thresholds.name}.")
            if tracked_a:
                notes.append("The benchmarks' scores are still those of each run's own tracks.")
        check_conditions(rules, b)
        frames = a.dataset.frames
        resamples = Resamples.of_scenes(frames["scene"].nunique(), bootstrap.resamples, seed)
        evidence = Evidence(resamples, bootstrap)
        scores_a, scores_b = pool.map(stored_scores, folders, (resamples, resamples))
        figures = scores_a.like([scores_b], resamples), scores_b.like([scores_a], resamples)
        of_benchmarks = list(benchmark_deltas(*figures, bootstrap))
        notes += _benchmark_notes(scores_a, scores_b)
        pairs: dict[str, Pair] = {}
        if tracked_a:
            first, second = (
                pooled_measures(counts, frames, resamples)
                for counts in map(stored_counts, runs, (a, b))
            )
            evidence.deltas.extend(deltas_of("", first, second, bootstrap))
        else:
            views_a, views_b = pool.map(stored_outcomes, runs, (a, b))
            pairs, of_views = _of_views(a, b, views_a, views_b, bool(rules), evidence, pool)
            notes = [*of_views, *notes, *_path_notes(list(views_b.values()), evidence)]
    evidence.deltas.extend(of_benchmarks)
    cases = {name: regressions(pair) for name, pair in pairs.items()}
    tracks = {name: TrackChanges.of(pair) for name, pair in pairs.items() if have_same_tracks(pair)}
    if unlike := [name for name in pairs if name not in tracks]:
        notes.append(f"The tracks of {listing(unlike)} are not compared: the runs' times differ.")
        evidence.deltas[:] = [
            delta
            for delta in evidence.deltas
            if delta.view not in unlike or delta.metric.section != OVER_TIME
        ]
    rulings = [judge(rule, evidence) for rule in rules]
    common = [(pair.on_common_objects.a, pair.on_common_objects.b) for pair in pairs.values()]
    worse = find(common, findings, resamples, bootstrap.level) if findings else Findings()
    return Comparison(a, b, evidence.deltas, rulings, pairs, cases, notes, tracks, worse)


def _benchmark_notes(a: StoredScores, b: StoredScores) -> Iterator[str]:
    keys_by_caveat: dict[tuple[str, str], list[str]] = {}
    for key in dict.fromkeys([*a.keys, *b.keys]):
        if key not in a.keys or key not in b.keys:
            yield f"Only {'a' if key in a.keys else 'b'} has the score {key}, so it has no changes."
        if printed := [side for side, run in (("a", a), ("b", b)) if key in run.printed_keys]:
            yield (
                f"{key} is as an earlier release stored it in {' and '.join(printed)}, so its"
                " changes have no interval. For one, score the stored predictions again."
            )
        caveats = {side: "; ".join(run.caveats.get(key, [])) for side, run in (("a", a), ("b", b))}
        if caveats["a"] == caveats["b"]:
            caveats = {"both": caveats["a"]}
        for side, reasons in caveats.items():
            if reasons:
                keys_by_caveat.setdefault((side, reasons), []).append(key)
    for (side, reasons), keys in keys_by_caveat.items():
        yield f"In {side}, {' or '.join(keys)} is not the leaderboard's score: {reasons}."


def _path_notes(views: list[Outcomes], evidence: Evidence) -> list[str]:
    """What b's figures in the car's path rest on, if it has any."""
    keys = {metric.key for metric in PATH_METRICS}
    if not any(delta.metric.key in keys for delta in evidence.deltas):
        return []
    notes = [str(note) for note in path_notes(views)]
    return [" ".join([ENGLISH.say("path.compared"), *notes])]


def _notes(runs: tuple[ScoredRun, ScoredRun]) -> list[str]:
    return [
        f"{side} is from an earlier release. It was scored again from its stored predictions, so"
        " its figures may differ from its own report."
        for side, run in zip("ab", runs, strict=True)
        if run.format_version < 2
    ]


def _of_views(
    a: Inputs,
    b: Inputs,
    views_a: dict[str, Outcomes],
    views_b: dict[str, Outcomes],
    is_gated: bool,
    evidence: Evidence,
    pool: Executor,
) -> tuple[dict[str, Pair], list[str]]:
    """The views that both have, and notes. Their deltas go into the evidence."""
    slicing = slices_of_both(a.config, b.config)
    notes = [
        f"The slice {name} is as in b: {slicing.slices[name]}. In a's own run it was: {condition}."
        for name, condition in a.config.slices.items()
        if slicing.slices[name] != condition
    ]

    def measures(
        outcomes: Outcomes | None, resamples: Resamples = evidence.resamples
    ) -> list[Measure]:
        return list(reduce(outcomes, resamples, slicing)) if outcomes else []

    pairs = {}
    # A view that only one run has comes last, as it has no changes to show.
    for name in sorted(views_a | views_b, key=lambda name: name not in views_a.keys() & views_b):
        first, second = views_a.get(name), views_b.get(name)
        if first and second and not _have_same_labels(first, second):
            notes.append(f"The view {name} is not compared: the runs' poses or times differ.")
            continue
        if first and second:
            pairs[name] = Pair(first, second)
            first, second = pairs[name].on_common_objects.a, pairs[name].on_common_objects.b
        else:
            notes.append(f"Only {'a' if first else 'b'} has the view {name}, so it has no changes.")
        evidence.views[name] = first, second, views_b.get(name)
        measures_a, measures_b = pool.map(measures, (first, second))
        evidence.deltas.extend(deltas_of(name, measures_a, measures_b, evidence.bootstrap))
        if name in pairs:
            at_equal_fp = equal_fp_measures(pairs[name], evidence.resamples)
            evidence.deltas.extend(deltas_of(name, *at_equal_fp, evidence.bootstrap))
        if is_gated:
            whole_b = measures(views_b.get(name), evidence.resamples.observed)
            for delta in deltas_of(name, [], whole_b, evidence.bootstrap):
                evidence.figures_of_b[delta.key] = delta.change.b
    return pairs, notes


def _have_same_labels(a: Outcomes, b: Outcomes) -> bool:
    first, second = (side.labels[["label_id", "distance_m"]].to_numpy(float) for side in (a, b))
    return first.shape == second.shape and np.allclose(first, second, 0, 1e-4, equal_nan=True)
