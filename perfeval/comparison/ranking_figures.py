"""The figures that a ranking reads of each run, on shared resamples, one run at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from perfeval.comparison.deltas import BENCHMARK
from perfeval.comparison.ranking_objects import Finds, common_objects
from perfeval.comparison.ranking_runs import Group, Member, Reasons, leaving_out
from perfeval.comparison.stored_scores import StoredScores, stored_scores
from perfeval.comparison.stored_views import stored_counts
from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats
from perfeval.core.settings.scoring import SliceSettings
from perfeval.evaluation.benchmark import Figure
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import Measure, reduce
from perfeval.evaluation.outcomes import Outcomes, outcomes_of
from perfeval.evaluation.paired_metrics import is_of_found_objects
from perfeval.evaluation.registry import find_metric, metrics_at, views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.pooling import pooled_measures
from perfeval.store.matches import read_matches

DETAIL_KINDS = ("class", "range", "distance_bin")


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


def _sheet(view: str, measures: Iterable[Measure], by: str | None) -> Sheet:
    """With `by`, only that figure and those of classes and ranges."""
    figures, scene_count = {}, 0
    for measure in measures:
        scene_count = max(scene_count, measure.scene_count)
        for metric in metrics_at(measure.space, measure.level):
            key, draws = metric_key(view, *measure.path, metric.key), measure.draws.get(metric.key)
            is_wanted = by in (None, key) or measure.kind in DETAIL_KINDS
            if is_wanted and measure.has_objects and draws is not None and np.isfinite(draws[0]):
                figure = Figure(metric, draws, measure.support[metric.key])
                figures[key] = Placed(measure.kind, measure.name, figure)
    return Sheet(figures, scene_count)


@dataclass(frozen=True)
class Reader:
    """A run that cannot be read goes into `reasons`."""

    group: Group
    resamples: Resamples
    reasons: Reasons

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
        """A 3D error takes two passes, as it is measured on the objects that all runs found."""
        sheets: Sheets = {}
        finds: dict[str, Finds] = {}
        labels: dict[str, Floats] = {}
        for member in members:
            with leaving_out(member.reference, self.reasons):
                outcomes = self._outcomes(member, view)
                metric = find_metric(by.rpartition("/")[2], outcomes.protocol.space)
                is_error = is_of_found_objects(metric)
                resamples = self.resamples.observed if is_error else self.resamples
                sheet = sheets[member.reference] = self._reduced(outcomes, resamples, by)
                if by in sheet.figures:
                    columns = outcomes.labels[["label_id", "distance_m"]]
                    labels[member.reference] = columns.to_numpy(float)
                    if is_error:
                        finds[member.reference] = Finds.of(outcomes)
                del outcomes
        for reference in _with_other_labels(labels):
            self.reasons[reference] = (
                f"its poses or times differ from the others', so its view {view} has other labels."
            )
            del sheets[reference]
            finds.pop(reference, None)
        if len(finds) > 1:
            common = common_objects(list(finds.values()))
            for member in (member for member in members if member.reference in finds):
                unshared = sheets[member.reference].figures[by].figure
                sheet = self._on_objects(member, view, by, common)
                sheets[member.reference] = replace(sheet, unshared=unshared)
        return sheets

    def keys(self) -> Iterator[str]:
        """Of the figures that can be better or worse. Each view is read of one run only."""
        quick, seen = replace(self, resamples=self.resamples.observed, reasons={}), set[str]()
        members = self.group.members
        sheets = list(quick.of_scores(members).values())
        if members[0].is_tracked:
            sheets += quick.of_tracks(members[:1], None).values()
        for member in sorted(members, key=lambda member: -len(member.views)):
            for view in sorted(set(member.views) - seen):
                with leaving_out(member.reference, {}):
                    sheets.append(self._reduced(self._outcomes(member, view), quick.resamples))
                    seen.add(view)
        for sheet in sheets:
            yield from (key for key, each in sheet.figures.items() if each.figure.metric.direction)

    def _outcomes(self, member: Member, view: str) -> Outcomes:
        run, inputs = self.group.load(member)
        protocol = next(each for each in views_of(inputs)[0] if each.name == view)
        matches = read_matches(run.folder / view, protocol) or match_all(inputs, [protocol])[view]
        return outcomes_of(protocol, matches, inputs)

    def _reduced(self, outcomes: Outcomes, resamples: Resamples, by: str | None = None) -> Sheet:
        # Only a key such as <view>/<kind>/<name>/<metric> can be of a user's slice.
        slicing = self.group.slicing if by is None or by.count("/") > 1 else SliceSettings()
        return _sheet(outcomes.protocol.name, reduce(outcomes, resamples, slicing), by)

    def _on_objects(self, member: Member, view: str, by: str, common: pd.Index) -> Sheet:
        outcomes = self._outcomes(member, view)
        outcomes = replace(outcomes, records=outcomes.records.loc[common])
        sheet = self._reduced(outcomes, self.resamples, by)
        if by not in sheet.figures:
            raise InputError(
                f"by={by} is measured on the objects that all runs found, and there is none. Leave"
                " out the run that finds the fewest, or rank by AP."
            )
        return sheet


def _with_other_labels(labels: dict[str, Floats]) -> list[str]:
    """Than most runs have."""

    def unlike(rows: Floats) -> list[str]:
        return [
            reference
            for reference, other in labels.items()
            if other.shape != rows.shape or not np.allclose(rows, other, 0, 1e-4, equal_nan=True)
        ]

    return min(map(unlike, labels.values()), key=len, default=[])
