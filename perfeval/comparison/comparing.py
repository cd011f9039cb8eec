"""The comparison of two stored runs, with no new inference."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from perfeval.comparison.deltas import Delta, deltas_of, with_gain_split
from perfeval.comparison.gate import Evidence, Rule, Ruling, judge
from perfeval.comparison.pairing import Pair, refuse_differences
from perfeval.comparison.regressions import regressions
from perfeval.core.errors import InputError
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.analysis import roi_matchers
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import measure_all
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.pooling import COUNTS_FILE, pooled_measures
from perfeval.io.textfiles import read_parquet
from perfeval.store.folder import load_inputs


@dataclass(frozen=True)
class Comparison:
    a: Inputs
    b: Inputs
    deltas: list[Delta]
    rulings: list[Ruling]
    # By ROI. Both are empty for tracking runs.
    pairs: dict[str, Pair] = field(default_factory=dict)
    regressions: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)

    @property
    def object_counts(self) -> dict[str, dict[str, int | None]]:
        return {
            roi: {name: len(rows) for name, rows in self.regressions[roi].items()}
            | ({} if pair.a.has_3d and pair.b.has_3d else {"error_grew_3d": None})
            for roi, pair in self.pairs.items()
        }


def compare(
    folders: tuple[Path, Path], rules: list[Rule], bootstrap: BootstrapSettings, seed: int
) -> Comparison:
    with ThreadPoolExecutor(2) as pool:
        a, b = pool.map(load_inputs, folders)
        tracked = [(folder / COUNTS_FILE).exists() for folder in folders]
        if tracked[0] != tracked[1]:
            raise InputError(
                "a and b cannot be compared: only one is from `track`. Name two runs of one kind."
            )
        refuse_differences(a, b)
        resamples = Resamples.of_scenes(
            a.dataset.frames["scene"].nunique(), bootstrap.resamples, seed
        )
        if tracked[0]:
            first, second = (
                pooled_measures(read_parquet(folder / COUNTS_FILE), a.dataset.frames, resamples)
                for folder in folders
            )
            deltas = list(deltas_of("", first, second, bootstrap))
            evidence = Evidence(deltas, {}, {}, resamples, bootstrap)
            return Comparison(a, b, deltas, [judge(rule, evidence) for rule in rules])

        matchers = [
            roi_matchers(
                own.dataset, own.labels.rows, own.detections.rows, own.taxonomy, own.config
            )
            for own in (a, b)
        ]
        deltas, pairs, cases = [], {}, {}
        own_b: dict[str, float | None] = {}
        for roi in matchers[0]:
            pairs[roi] = pair = Pair(
                *pool.map(lambda match: match(), (own[roi] for own in matchers))
            )
            common = pair.on_common_objects()
            first, second = pool.map(
                lambda own: with_gain_split(measure_all(own, resamples), a.taxonomy),
                (common.a, common.b),
            )
            deltas += deltas_of(roi, first, second, bootstrap)
            cases[roi] = regressions(roi, pair, common)
            own_b |= dict(_own_figures(roi, pair, resamples, bootstrap)) if rules else {}
    evidence = Evidence(deltas, own_b, pairs, resamples, bootstrap)
    return Comparison(a, b, deltas, [judge(rule, evidence) for rule in rules], pairs, cases)


def _own_figures(
    roi: str, pair: Pair, resamples: Resamples, bootstrap: BootstrapSettings
) -> Iterator[tuple[str, float | None]]:
    measures = measure_all(pair.b, resamples.observed)
    return ((delta.key, delta.change.b) for delta in deltas_of(roi, measures, measures, bootstrap))
