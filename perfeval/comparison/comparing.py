"""The comparison of two stored runs, with no new inference."""

import logging
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.comparison.alignment import aligned, slices_of_both
from perfeval.comparison.deltas import Delta, deltas_of
from perfeval.comparison.format_1 import (
    check_file_run,
    check_model_run,
    tracked_again,
    with_taxonomy_of,
)
from perfeval.comparison.gate import Evidence, Rule, Ruling, check_conditions, judge
from perfeval.comparison.pairing import Pair
from perfeval.comparison.regressions import regressions
from perfeval.core.errors import InputError
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import Measure, reduce
from perfeval.evaluation.outcomes import Outcomes, outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.pooling import COUNTS_FILE, pooled_measures
from perfeval.io.textfiles import read_parquet
from perfeval.store.matches import FOLDER as MATCHES_FOLDER
from perfeval.store.matches import read_matches
from perfeval.store.scored_run import ScoredRun, load_run

log = logging.getLogger(__name__)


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
    folders: tuple[Path, Path], rules: list[Rule], bootstrap: BootstrapSettings, seed: int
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
        check_conditions(rules, b)
        frames = a.dataset.frames
        resamples = Resamples.of_scenes(frames["scene"].nunique(), bootstrap.resamples, seed)
        if not tracked_a:
            views_a, views_b = pool.map(_outcomes, folders, (a, b))
            found = _of_views(a, b, views_a, views_b, rules, Evidence(resamples, bootstrap), pool)
            return replace(found, notes=[*found.notes, *notes])
    first, second = (
        pooled_measures(counts, frames, resamples) for counts in map(_counts, runs, (a, b))
    )
    evidence = Evidence(resamples, bootstrap, list(deltas_of("", first, second, bootstrap)))
    rulings = [judge(rule, evidence) for rule in rules]
    return Comparison(a, b, evidence.deltas, rulings, notes=notes)


def _notes(runs: tuple[ScoredRun, ScoredRun]) -> list[str]:
    return [
        f"{side} is from an earlier release. It was scored again from its stored predictions, so"
        " its figures may differ from its own report."
        for side, run in zip("ab", runs, strict=True)
        if run.format_version < 2
    ]


def _counts(run: ScoredRun, inputs: Inputs) -> pd.DataFrame:
    if run.format_version < 2:
        return tracked_again(run, inputs)
    return read_parquet(run.folder / COUNTS_FILE)


def _outcomes(folder: Path, inputs: Inputs) -> dict[str, Outcomes]:
    """From the stored matches. A view that the run has none for is matched now."""
    protocols, _ = views_of(inputs)
    known = {view.name for view in protocols}
    for path in folder.glob(f"*/{MATCHES_FOLDER}"):
        if path.parent.name not in known:
            log.warning(
                "The view %s is not compared, as its protocol is not installed.", path.parent.name
            )
    stored = {view.name: read_matches(folder / view.name, view) for view in protocols}
    made = match_all(inputs, [view for view in protocols if stored[view.name] is None])
    return {
        view.name: outcomes_of(view, stored[view.name] or made[view.name], inputs)
        for view in protocols
    }


def _of_views(
    a: Inputs,
    b: Inputs,
    views_a: dict[str, Outcomes],
    views_b: dict[str, Outcomes],
    rules: list[Rule],
    evidence: Evidence,
    pool: Executor,
) -> Comparison:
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
        if rules:
            whole_b = measures(views_b.get(name), evidence.resamples.observed)
            for delta in deltas_of(name, [], whole_b, evidence.bootstrap):
                evidence.figures_of_b[delta.key] = delta.change.b
    cases = {name: regressions(pair) for name, pair in pairs.items()}
    rulings = [judge(rule, evidence) for rule in rules]
    return Comparison(a, b, evidence.deltas, rulings, pairs, cases, notes)


def _have_same_labels(a: Outcomes, b: Outcomes) -> bool:
    first, second = (side.labels[["label_id", "distance_m"]].to_numpy(float) for side in (a, b))
    return first.shape == second.shape and np.allclose(first, second, 0, 1e-4, equal_nan=True)
