"""The figures that a ranking reads of each run, on shared resamples, one run at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from perfeval.comparison.deltas import BENCHMARK
from perfeval.comparison.found_objects import Finds, found_by_all, on_objects, rematched
from perfeval.comparison.ranked_detections import RankedDetections
from perfeval.comparison.ranking_runs import Group, Member, Reasons, leaving_out
from perfeval.comparison.stored_scores import StoredScores, stored_scores
from perfeval.comparison.stored_views import Reduction, StoredView, stored_counts
from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats, Ints
from perfeval.core.progress import tracked
from perfeval.core.settings.scoring import SliceSettings
from perfeval.core.tables import floats
from perfeval.evaluation.benchmark import Figure
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.measures import Measure, reduce
from perfeval.evaluation.metric import Metric
from perfeval.evaluation.paired_metrics import is_of_found_objects
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.registry import find_metric, metrics_at, views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.pooling import pooled_measures
from perfeval.store.draws import StoredDraws
from perfeval.store.scored_run import ScoredRun

DETAIL_KINDS = ("class", "range", "distance_bin")
# Where the ranked metric is not measured. A 2D model's detections have no range, and so no AP.
STAND_INS = ("ap", "map50", "ap50", "hota", "recall")


@dataclass(frozen=True)
class Placed:
    kind: str
    name: str  # of its class, bucket or slice
    figure: Figure


@dataclass(frozen=True)
class Sheet:
    """One run's figures that have a value, by key."""

    figures: dict[str, Placed]
    scene_count: int  # of the scenes with labels
    caveats: dict[str, list[str]] = field(default_factory=dict)  # by a score's key
    printed_scores: list[str] = field(default_factory=list)  # those without resamples
    unshared: Figure | None = None  # the ranked figure on all of its own matches


Sheets = dict[str, Sheet]  # by a run's reference


def likeness(metric: Metric, ranked: Metric | None) -> int | None:
    """Lower is more alike. The mean over classes of AP50 has the title mAP50."""
    if ranked and metric.key == ranked.key:
        return -2
    if ranked and metric.title.removeprefix("m") == ranked.title.removeprefix("m"):
        return -1
    return STAND_INS.index(metric.key) if metric.key in STAND_INS else None


def _sheet(view: str, measures: Iterable[Measure], by: str | None) -> Sheet:
    """With `by`, only that figure and its likes in classes and ranges, to save memory."""
    figures, scene_count = {}, 0
    for measure in measures:
        scene_count = max(scene_count, measure.scene_count)
        ranked = find_metric(by.rpartition("/")[2], measure.space) if by else None
        for metric in metrics_at(measure.space, measure.level):
            key, draws = metric_key(view, *measure.path, metric.key), measure.draws.get(metric.key)
            is_detail = measure.kind in DETAIL_KINDS and likeness(metric, ranked) is not None
            is_wanted = by in (None, key) or is_detail
            if is_wanted and measure.has_objects and draws is not None and np.isfinite(draws[0]):
                figure = Figure(metric, draws, measure.support[metric.key])
                figures[key] = Placed(measure.kind, measure.name, figure)
    return Sheet(figures, scene_count)


@dataclass(frozen=True)
class Reader:
    """A run that cannot be read goes into `reasons`."""

    group: Group
    reduction: Reduction
    reasons: Reasons

    @property
    def resamples(self) -> Resamples:
        return self.reduction.resamples

    def of_scores(self, members: list[Member]) -> Sheets:
        stored: dict[str, StoredScores] = {}
        for member in members:
            with leaving_out(member.reference, self.reasons):
                stored[member.reference] = stored_scores(member.entrant.folder, self.resamples)
        sheets = {}
        for reference, scores in stored.items():
            figures = scores.like(stored.values(), self.resamples)
            placed = {
                metric_key(*path): Placed(BENCHMARK, figure.metric.title, figure)
                for path, figure in figures.items()
                if figure.value is not None
            }
            scene_count = max((figure.support.scenes for figure in figures.values()), default=0)
            sheets[reference] = Sheet(placed, scene_count, scores.caveats, scores.printed_keys)
        return sheets

    def of_tracks(self, members: list[Member], by: str | None) -> Sheets:
        sheets = {}
        for member in members:
            with leaving_out(member.reference, self.reasons):
                counts = stored_counts(*self.group.load(member))
                frames = self.group.pattern.inputs.dataset.frames
                measures = pooled_measures(counts, frames, self.resamples)
                sheets[member.reference] = _sheet("", measures, by)
        return sheets

    def of_view(self, members: list[Member], view: str, by: str) -> Sheets:
        sheets: Sheets = {}
        finds: dict[str, Finds] = {}
        labels = _Labels()
        for member in tracked(members, "reading runs"):
            with leaving_out(member.reference, self.reasons):
                metric = find_metric(by.rpartition("/")[2], member.views[view])
                run, inputs, draws = self._opened(member, view, by)
                if draws and not is_of_found_objects(metric):
                    measures, table = draws.measures(), draws.labels()
                else:
                    read = _read(run, inputs, view, draws)
                    table, outcomes = read.outcomes.labels, read.outcomes
                    if is_of_found_objects(metric):
                        finds[member.reference] = Finds.of(outcomes, read.ranked)
                        how = self.resamples.observed, self._slicing(by), is_of_found_objects
                    else:
                        how = self.resamples, self._slicing(by), _is_of_all_objects
                    measures = list(reduce(outcomes, *how))
                    del read, outcomes
                sheet = sheets[member.reference] = _sheet(view, measures, by)
                if by in sheet.figures:
                    labels.add(member.reference, floats(table, ["label_id", "distance_m"]))
        for reference in labels.unlike_most():
            self.reasons[reference] = (
                f"its poses or times differ from the others', so its view {view} has other labels."
            )
            del sheets[reference]
        having = [
            member
            for member in members
            if member.reference in finds.keys() & sheets and by in sheets[member.reference].figures
        ]
        if len(having) > 1:
            common = self._common_objects(having, view, by, finds)
            for member in tracked(having, "measuring on common objects"):
                unshared = sheets[member.reference].figures[by].figure
                sheet = self._on_objects(member, view, by, common)
                sheets[member.reference] = replace(sheet, unshared=unshared)
        return sheets

    def keys(self) -> Iterator[str]:
        """Of the figures that can be better or worse. Each view is read of one run only."""
        observed = replace(self.reduction, resamples=self.resamples.observed, resample_count=0)
        quick, seen = Reader(self.group, observed, {}), set[str]()
        members = self.group.members
        sheets = list(quick.of_scores(members).values())
        if members[0].is_tracked:
            sheets += quick.of_tracks(members[:1], None).values()
        for member in sorted(members, key=lambda member: -len(member.views)):
            for view in sorted(set(member.views) - seen):
                with leaving_out(member.reference, {}):
                    read = _read(*self.group.load(member), view, None)
                    sheets.append(_sheet(view, read.measures(observed, is_of_found_objects), None))
                    seen.add(view)
        for sheet in sheets:
            yield from (key for key, each in sheet.figures.items() if each.figure.metric.direction)

    def _slicing(self, by: str) -> SliceSettings:
        return self.reduction.slicing if _may_be_of_a_slice(by) else SliceSettings()

    def _opened(
        self, member: Member, view: str, by: str
    ) -> tuple[ScoredRun, Inputs, StoredDraws | None]:
        run, inputs = self.group.load(member)
        return run, inputs, self.reduction.stored_in(run, inputs, view, _may_be_of_a_slice(by))

    def _common_objects(
        self, members: list[Member], view: str, by: str, finds: dict[str, Finds]
    ) -> Ints:
        """Each run is opened again, as all of its boxes would be too much to keep."""
        common = found_by_all([finds[member.reference] for member in members])
        is_rematched = np.zeros(len(common[0].label_rows), bool)
        for member, own in zip(tracked(members, "finding common objects"), common, strict=True):
            run, inputs, draws = self._opened(member, view, by)
            if draws:
                ranked = RankedDetections.read(draws, inputs)
            else:
                ranked = _read(run, inputs, view, None).ranked
            is_rematched |= rematched(own, ranked, common)
        return common[0].label_rows[~is_rematched]

    def _on_objects(self, member: Member, view: str, by: str, common: Ints) -> Sheet:
        run, inputs, draws = self._opened(member, view, by)
        read = _read(run, inputs, view, draws)
        read = replace(read, outcomes=on_objects(read.outcomes, common))
        reduction = replace(self.reduction, slicing=self._slicing(by))
        sheet = _sheet(view, read.measures(reduction, is_of_found_objects), by)
        if by not in sheet.figures:
            raise InputError(
                f"by={by} is measured on the objects that all runs found, and there is none. Leave"
                " out the run that finds the fewest, or rank by AP."
            )
        return sheet


def _may_be_of_a_slice(key: str) -> bool:
    """Of a user's: only a key such as <view>/<kind>/<name>/<metric> can be."""
    return key.count("/") > 1


def _is_of_all_objects(metric: Metric | None) -> bool:
    return not is_of_found_objects(metric)


def _read(run: ScoredRun, inputs: Inputs, view: str, draws: StoredDraws | None) -> StoredView:
    protocol = next(each for each in views_of(inputs)[0] if each.name == view)
    return StoredView.of(run, PathScreen.of(inputs), protocol, draws)


class _Labels:
    """The ids and distances of each run's labels in a view. Equal ones are kept once."""

    def __init__(self) -> None:
        self._distinct: list[tuple[Floats, list[str]]] = []  # each with its runs' references

    def add(self, reference: str, rows: Floats) -> None:
        for known, references in self._distinct:
            if np.array_equal(known, rows, equal_nan=True):
                references.append(reference)
                return
        self._distinct.append((rows, [reference]))

    def unlike_most(self) -> list[str]:
        def unlike(rows: Floats) -> list[str]:
            return [
                reference
                for other, references in self._distinct
                if other.shape != rows.shape or not np.allclose(rows, other, 0, 1e-4, True)
                for reference in references
            ]

        return min((unlike(rows) for rows, _ in self._distinct), key=len, default=[])
