"""The comparison of two stored runs, with no new inference."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from perfeval.comparison.alignment import aligned, slices_of_both
from perfeval.comparison.deltas import Delta, benchmark_deltas, deltas_of
from perfeval.comparison.format_1 import (
    check_file_run,
    check_model_run,
    with_taxonomy_of,
)
from perfeval.comparison.gate import Evidence, Rule, Ruling, check_conditions, judge
from perfeval.comparison.pairing import Pair
from perfeval.comparison.regressions import regressions
from perfeval.comparison.stored_scores import StoredScores, stored_scores
from perfeval.comparison.stored_views import Reduction, StoredView, stored_counts, stored_protocols
from perfeval.comparison.track_changes import TrackChanges, have_same_tracks
from perfeval.comparison.view_changes import ViewChanges
from perfeval.core.errors import InputError, listing
from perfeval.core.messages import ENGLISH
from perfeval.core.progress import tracked
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.settings.scoring import BootstrapSettings, SliceSettings
from perfeval.evaluation.findings.finding import Findings
from perfeval.evaluation.findings.ranking import find
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.metric import OVER_TIME
from perfeval.evaluation.metrics.path import METRICS as PATH_METRICS
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.path_notes import path_notes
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
    # By view, for those that both runs have. Both are empty for tracking runs. The pairs may lack
    # the detections below the operating confidence, so no AP or curve is to be read from them.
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
    runs = _runs(*folders)
    a, b = aligned(*runs)
    is_tracked, notes = (folders[0] / COUNTS_FILE).exists(), _notes(runs)
    for stored, newer in (runs, runs[::-1]):
        notes += [*check_model_run(stored, newer), *check_file_run(stored, newer)]
    if thresholds:
        given = read_thresholds(thresholds, b.taxonomy)
        a, b = with_thresholds(a, given), with_thresholds(b, given)
        notes.append(f"Both are scored again at the thresholds of {thresholds.name}.")
        if is_tracked:
            notes.append("The benchmarks' scores are still those of each run's own tracks.")
    check_conditions(rules, b)
    reduction = Reduction.of(a, bootstrap, seed, slices_of_both(a.config, b.config))
    resamples, frames = reduction.resamples, a.dataset.frames
    evidence = Evidence(resamples, bootstrap)
    with ThreadPoolExecutor(2) as pool:
        scores_a, scores_b = pool.map(stored_scores, folders, (resamples, resamples))
        notes += _benchmark_notes(scores_a, scores_b)
        comparison = Comparison(a, b, [], [], notes=notes)
        if is_tracked:
            first, second = (
                pooled_measures(counts, frames, resamples)
                for counts in map(stored_counts, runs, (a, b))
            )
            evidence.deltas.extend(deltas_of("", first, second, bootstrap))
        else:
            comparison = _with_views(comparison, runs, reduction, rules, findings, evidence, pool)
    figures = scores_a.like([scores_b], resamples), scores_b.like([scores_a], resamples)
    evidence.deltas.extend(benchmark_deltas(*figures, bootstrap))
    rulings = [judge(rule, evidence) for rule in rules]
    return replace(comparison, deltas=evidence.deltas, rulings=rulings)


def _with_views(
    comparison: Comparison,
    runs: Sequence[ScoredRun],
    reduction: Reduction,
    rules: list[Rule],
    findings: FindingSettings | None,
    evidence: Evidence,
    pool: Executor,
) -> Comparison:
    """Their deltas go into the evidence."""
    a, b, bootstrap = comparison.a, comparison.b, evidence.bootstrap
    views_a, views_b = _stored_views(runs, (a, b), reduction, rules, pool)
    views, of_views = _changes(views_a, views_b, pool)
    pairs = {view.name: view.pair for view in views if view.pair}
    common = {view.name: view.common for view in views if view.common}
    searched = [(pair.a, pair.b) for pair in common.values()]
    search = findings and pool.submit(
        find, searched, findings, reduction.resamples, bootstrap.level
    )
    for view in tracked(views, "comparing views"):
        evidence.deltas.extend(view.deltas(reduction, bootstrap, pool))
        if rules:
            sides = *view.compared, view.b
            evidence.views[view.name] = tuple(side.outcomes if side else None for side in sides)
            evidence.figures_of_b.update(view.figures_of_b_alone(reduction, bootstrap))
    cases = pool.map(regressions, pairs.values(), common.values())
    of_path = _path_notes([view.outcomes for view in views_b.values()], evidence)
    notes = [*_slice_notes(a, reduction.slicing), *of_views, *comparison.notes, *of_path]
    tracks = {
        name: TrackChanges.of(pair) for name, pair in common.items() if have_same_tracks(pair)
    }
    if unlike := [name for name in pairs if name not in tracks]:
        notes.append(f"The tracks of {listing(unlike)} are not compared: the runs' times differ.")
        evidence.deltas[:] = [
            delta
            for delta in evidence.deltas
            if delta.view not in unlike or delta.metric.section != OVER_TIME
        ]
    return replace(
        comparison,
        pairs=pairs,
        regressions=dict(zip(pairs, cases, strict=True)),
        notes=notes,
        tracks=tracks,
        findings=search.result() if search else Findings(),
    )


def _runs(folder_a: Path, folder_b: Path) -> tuple[ScoredRun, ScoredRun]:
    a = load_run(folder_a)
    b = load_run(folder_b, like=a)
    if (folder_a / COUNTS_FILE).exists() != (folder_b / COUNTS_FILE).exists():
        raise InputError(
            "a and b cannot be compared: only one is from `track`. Name two runs of one kind."
        )
    return with_taxonomy_of(a, b), with_taxonomy_of(b, a)


def _stored_views(
    runs: Sequence[ScoredRun],
    inputs: Sequence[Inputs],
    reduction: Reduction,
    rules: list[Rule],
    pool: Executor,
) -> list[dict[str, StoredView]]:
    """Of each run, by name. A rule's `where` may ask for any figure of any of the detections."""
    whole = {rule.metric.partition("/")[0] for rule in rules if rule.where is not None}

    def views_of(run: ScoredRun, inputs: Inputs) -> dict[str, StoredView]:
        protocols, screen, views = stored_protocols(run, inputs), PathScreen.of(inputs), {}
        for view in tracked(protocols, "reading matches"):
            draws = reduction.stored_in(run, inputs, view.name)
            views[view.name] = StoredView.of(run, screen, view, draws, view.name in whole)
        return views

    return list(pool.map(views_of, runs, inputs))


def _changes(
    a: dict[str, StoredView], b: dict[str, StoredView], pool: Executor
) -> tuple[list[ViewChanges], list[str]]:
    """And notes. A view that only one run has comes last, as it has no changes to show."""
    names, views, notes = sorted(a | b, key=lambda name: name not in a.keys() & b), [], []
    changes = pool.map(ViewChanges.of, names, map(a.get, names), map(b.get, names))
    for name, view in zip(names, changes, strict=True):
        if view is None:
            notes.append(f"The view {name} is not compared: the runs' poses or times differ.")
            continue
        if not view.common:
            side = "a" if view.a else "b"
            notes.append(f"Only {side} has the view {name}, so it has no changes.")
        views.append(view)
    return views, notes


def _slice_notes(a: Inputs, slicing: SliceSettings) -> list[str]:
    return [
        f"The slice {name} is as in b: {slicing.slices[name]}. In a's own run it was: {condition}."
        for name, condition in a.config.slices.items()
        if slicing.slices[name] != condition
    ]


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
