"""The benchmarks' scores of a stored run, on new resamples."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from perfeval.core.errors import InputError
from perfeval.evaluation.benchmark import Figure, KeyPath
from perfeval.evaluation.keys import flattened
from perfeval.evaluation.registry import all_benchmarks, benchmark_headlines
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.support import SceneSupport
from perfeval.store.benchmark_matches import FOLDER, read_benchmark_matches
from perfeval.store.folder import read_summary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredScores:
    figures: dict[KeyPath, Figure]  # a path begins with its score's key
    caveats: dict[str, list[str]]  # by a score's key
    # What its summary has of a score without match tables, as in format 1.
    printed: dict[KeyPath, float]

    @property
    def printed_keys(self) -> list[str]:
        return sorted({path[0] for path in self.printed})

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([*(path[0] for path in self.figures), *self.printed_keys]))

    def like(self, others: Iterable["StoredScores"], resamples: Resamples) -> dict[KeyPath, Figure]:
        """With what it only printed, as far as the others have it. That has no resamples."""
        models = {path: figure for other in others for path, figure in other.figures.items()}
        figures = dict(self.figures)
        headlines = benchmark_headlines()
        for path, value in self.printed.items():
            draws = resamples.unknown
            draws[0] = value
            if path in models:
                figures[path] = replace(models[path], draws=draws)
            elif metric := headlines.get("/".join(path)):
                figures[path] = Figure(metric, draws, SceneSupport())
        return figures


def stored_scores(folder: Path, resamples: Resamples) -> StoredScores:
    known = {benchmark.name: benchmark for benchmark in all_benchmarks()}
    figures: dict[KeyPath, Figure] = {}
    for name, tables in read_benchmark_matches(folder).items():
        if name not in known:
            log.warning("The benchmark %s is left out, as it is not installed.", name)
            continue
        try:
            scores = known[name].reduce(tables, resamples)
        except KeyError as error:
            raise InputError(f"{folder / FOLDER / name} lacks {error}. Restore it.") from error
        for score in scores:
            figures |= {(score.key, *path): figure for path, figure in score.figures.items()}
    summary = read_summary(folder)
    caveats = {key: about["caveats"] for key, about in summary.get("benchmarks", {}).items()}
    unmatched = {key.partition("/")[0] for key in benchmark_headlines()}
    unmatched -= {path[0] for path in figures}
    trees = {key: summary[key] for key in unmatched if key in summary}
    printed = {path: value for path, value in flattened(trees) if isinstance(value, int | float)}
    return StoredScores(figures, caveats, printed)
