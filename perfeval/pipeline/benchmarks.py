"""The benchmarks' own scores of a run: those that fit its data, and those that were asked for."""

from dataclasses import dataclass, field
from typing import Any

from perfeval.core.errors import InputError, listing
from perfeval.core.messages import Message
from perfeval.core.predictions import Predictions
from perfeval.core.settings.scoring import BenchmarkSettings
from perfeval.evaluation.benchmark import Benchmark, Entry, Score, Tables
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.registry import all_benchmarks
from perfeval.evaluation.resampling import Resamples
from perfeval.formats.taxonomies import load_taxonomy


@dataclass(frozen=True)
class BenchmarkScores:
    entry: Entry
    scores: list[Score] = field(default_factory=list)
    caveats: dict[str, list[Message]] = field(default_factory=dict)  # by a score's key
    tables: dict[str, Tables] = field(default_factory=dict)  # by a benchmark's name
    absent: list[Message] = field(default_factory=list)  # why one that fits the data has no score

    @property
    def level(self) -> float:
        return self.entry.config.bootstrap.level

    @property
    def summary(self) -> dict[str, Any]:
        about = {score.key: self._about(score) for score in self.scores}
        return {**{score.key: score.tree for score in self.scores}, "benchmarks": about}

    def _about(self, score: Score) -> dict[str, Any]:
        intervals = {
            "/".join(path): dict(zip(("low", "high"), figure.interval(self.level), strict=True))
            for path, figure in score.figures.items()
            if figure.metric.has_interval
        }
        caveats = [str(caveat) for caveat in self.caveats[score.key]]
        return {"title": score.title, "caveats": caveats, "intervals": intervals}


def entry_of(inputs: Inputs, predictions: Predictions | None = None) -> Entry:
    entered = predictions or inputs.predictions
    return Entry(inputs.config, inputs.dataset, entered, inputs.taxonomy, load_taxonomy)


def benchmarks_of(settings: BenchmarkSettings, *, tracks: bool) -> list[Benchmark]:
    """Those of the command. It refuses a name that is not among them."""
    known = {each.name: each for each in all_benchmarks() if each.scores_tracks == tracks}
    for name in settings.benchmarks:
        if name not in known:
            is_misplaced = any(each.name == name for each in all_benchmarks())
            command = "analyze" if tracks else "track"
            reason = f"belongs to `{command}`" if is_misplaced else "is unknown"
            raise InputError(f"benchmarks: {name} {reason}. Choose from {listing(known)}.")
    return list(known.values())


def benchmark_scores(
    entry: Entry, settings: BenchmarkSettings, resamples: Resamples, *, tracks: bool = False
) -> BenchmarkScores:
    found = BenchmarkScores(entry)
    for benchmark in benchmarks_of(settings, tracks=tracks):
        is_asked_for = benchmark.name in settings.benchmarks
        if not is_asked_for and not (settings.official and benchmark.is_for(entry.dataset)):
            continue
        if missing := _lacks_room(benchmark, entry) or benchmark.lacks(entry):
            if is_asked_for:
                raise InputError(f"benchmarks: {_absent(benchmark, missing)}")
            found.absent.append(_absent(benchmark, missing))
            continue
        matched = benchmark.match(entry)
        found.tables[benchmark.name] = matched.tables
        for score in benchmark.reduce(matched.tables, resamples):
            found.scores.append(score)
            found.caveats[score.key] = [*matched.caveats.get(score.key, ()), *_unlisted(entry)]
    return found


def refuse_oversized(entry: Entry, settings: BenchmarkSettings) -> None:
    """At once, where a benchmark that was asked for would be refused after all other work."""
    for benchmark in all_benchmarks():
        if benchmark.name in settings.benchmarks and (missing := _lacks_room(benchmark, entry)):
            raise InputError(f"benchmarks: {_absent(benchmark, missing)}")


def _lacks_room(benchmark: Benchmark, entry: Entry) -> str | None:
    rows, world = entry.predictions.rows, entry.predictions.world
    count = len(entry.dataset.objects) + max(len(rows), 0 if world is None else len(world))
    if benchmark.max_boxes is None or count <= benchmark.max_boxes:
        return None
    return (
        f"a run of at most {benchmark.max_boxes:,} labels and detections, as it holds them all in"
        f" memory. This one has {count:,}. Score fewer scenes, or fewer detections of each frame"
    )


def _absent(benchmark: Benchmark, missing: str) -> Message:
    return Message("benchmark.absent", {"name": benchmark.name, "missing": missing})


def _unlisted(entry: Entry) -> list[Message]:
    """The official tools refuse such results. Here those frames' labels are missed."""
    names = entry.dataset.frames["frame_name"]
    count = int(names.isin(entry.predictions.origin.unlisted_frames).sum())
    return [Message("caveat.unlisted", {"count": count, "total": len(names)})] if count else []
