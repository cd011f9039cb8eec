"""What the report of an analysis says first: one sentence, and a few figures with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.checks import banner
from perfeval.evaluation.intervals import figure_interval
from perfeval.evaluation.metric import Level, Metric
from perfeval.evaluation.registry import benchmark_headlines, metric_of
from perfeval.evaluation.resampling import Draws, observed
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import MIN_SCENES, SceneSupport
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.class_counts import labels_by_class, predicted_classes
from perfeval.reporting.page import Tile
from perfeval.reporting.plain_words import counted, view_title
from perfeval.reporting.terms import Terms

if TYPE_CHECKING:
    from perfeval.pipeline.tracking import Tracking

MOST_TILES = 6
AP_KEYS = {Space.GROUND: ("map", "ap"), Space.IMAGE: ("map50_2d", "map50")}  # of all, of a class
DEPTH_MEANING = "Mean over the objects that are found. Boxes too far off to match are not in it."
PERCENT = "\N{NO-BREAK SPACE}%"


@dataclass(frozen=True)
class _Figure:
    metric: Metric
    draws: Draws
    support: SceneSupport

    @property
    def value(self) -> float | None:
        return observed(self.draws)

    def tile(self, title: str, meaning: str, analysis: Analysis, in_percent: bool = False) -> Tile:
        def number(value: float | None) -> str:
            if in_percent and value is not None:
                return percent(value, 1)
            return Terms().number(self.metric, value)

        unit = "%" if in_percent else self.metric.unit.symbol
        level = analysis.inputs.config.bootstrap.level
        low, high = figure_interval(self.draws, self.metric, self.support, level)
        interval = "" if low is None else f"{number(low)} to {number(high)}"
        if low is None and _has_intervals(analysis) and self.support.shortfall:
            interval = "too few scenes for an interval"
        value = number(self.value) + (f"\N{NO-BREAK SPACE}{unit}" if unit else "")
        return Tile(title, value, interval, meaning)


@dataclass(frozen=True)
class Scope:
    """A view's labelled classes, less those that the model never predicts.

    A mean over classes that were never attempted says little of the rest, so it comes second.
    """

    view: ViewAnalysis
    labelled: list[int]
    predicted: list[int]

    @classmethod
    def of(cls, view: ViewAnalysis) -> "Scope":
        labelled = np.flatnonzero(labels_by_class(view))
        return cls(view, labelled.tolist(), labelled[predicted_classes(view)[labelled]].tolist())

    @property
    def is_partial(self) -> bool:
        return 0 < len(self.predicted) < len(self.labelled)

    @property
    def names(self) -> list[str]:
        names = self.view.outcomes.taxonomy.names
        return [names[cls_id] for cls_id in self.predicted]

    @property
    def cls_ids(self) -> list[int]:
        return self.predicted if self.is_partial else self.labelled

    @property
    def label_count(self) -> int:
        return int(labels_by_class(self.view)[self.cls_ids].sum())

    def within(self, rows: pd.DataFrame, column: str) -> pd.Series:
        """That column of the rows of these classes."""
        if not self.is_partial:
            return rows[column]
        is_within = predicted_classes(self.view)[rows["cls_id"].to_numpy()]
        return pd.Series(rows[column].array[is_within], copy=False)

    def of_labels(self, column: str) -> pd.Series:
        return self.within(self.view.outcomes.labels, column)

    def key(self, figure: str) -> str:
        return f"{figure}{self.view.protocol.suffix}_at_conf"

    def overall(self, key: str) -> _Figure:
        measure = self.view.measures[0]
        return _Figure(metric_of(key, measure.space), measure.draws[key], measure.support[key])

    def _of_classes(self, key: str) -> pd.DataFrame:
        """A row of draws for each predicted class."""
        classes = [measure for measure in self.view.measures if measure.level is Level.CLASS]
        return pd.DataFrame(np.array([classes[cls_id].draws[key] for cls_id in self.predicted]))

    def recall(self) -> _Figure:
        whole = self.overall(self.key("recall"))
        if not self.is_partial:
            return whole
        found, total = (self._of_classes(key).sum() for key in (self.key("matched"), "gt_total"))
        support = SceneSupport.of_rows(self.of_labels("scene_id").to_numpy(np.int64))
        return _Figure(whole.metric, (found / total).to_numpy(float), support)

    def average_precision(self) -> _Figure:
        of_all, of_class = AP_KEYS[self.view.protocol.space]
        whole = self.overall(of_all)
        if not self.is_partial:
            return whole
        support = SceneSupport.of_class_mean(
            *(self.of_labels(name).to_numpy(np.int64) for name in ("scene_id", "cls_id"))
        )
        return _Figure(whole.metric, self._of_classes(of_class).mean().to_numpy(float), support)


def percent(share: float, decimals: int = 0) -> str:
    """Nearly all is not rounded to all, nor nearly none to none."""
    while 0 < share < 1 and round(100 * share, decimals) in (0, 100):
        decimals += 1
    return f"{100 * share:.{decimals}f}"


def scopes_of(analysis: Analysis) -> list[Scope]:
    """The view that leads, and after one in metres also the first ROI."""
    first = next(iter(analysis.views.values()))
    roi = analysis.views[next(iter(analysis.inputs.config.roi))]
    if first is not roi and first.name != "3d":  # a user's own protocol
        first = analysis.views.get("3d", roi)
    return [Scope.of(view) for view in ([roi] if first is roi else [first, roi])]


def _scene_count(analysis: Analysis) -> tuple[int, str]:
    """With its noun: where the data names no scenes, frames stand in."""
    dataset = analysis.inputs.dataset
    return dataset.frames["scene"].nunique(), "scene" if dataset.has_scenes else "frame"


def _has_intervals(analysis: Analysis) -> bool:
    resamples = analysis.inputs.config.bootstrap.resamples
    return bool(resamples) and _scene_count(analysis)[0] >= MIN_SCENES


def plain_banner(analysis: "Analysis | Tracking") -> str:
    """The figures that a corrected convention would give go by their keys, and stay in Checks."""
    text = banner(analysis.checks)
    for fault in analysis.conventions:
        other = "predictions" if fault.side == "labels" else "labels"
        doubt = "" if fault.side_is_certain else f"(Or the {other} have the opposite fault.)"
        effect = '"Checks", below, says what a correction would change.' if fault.after else ""
        plain = filter(None, [fault.problem, doubt, fault.evidence, fault.cure, effect])
        text = text.replace(str(fault), " ".join(plain))
    return text


def warnings(analysis: Analysis) -> Iterator[str]:
    count, noun = _scene_count(analysis)
    if count < MIN_SCENES:
        yield (
            f"The data has only {counted(count, noun)}, and intervals take {MIN_SCENES}. Other"
            f" {noun}s may give very different figures."
        )


def answer(analysis: Analysis) -> str:
    scope = scopes_of(analysis)[0]
    recall, precision = scope.recall().value, scope.overall(scope.key("precision")).value
    if recall is None:
        return "No labelled object counts, so nothing can be found or missed."
    objects = counted(scope.label_count, "labelled object")
    if scope.is_partial and len(scope.names) == 1:
        objects = f"{counted(scope.label_count, 'object')} of its only class, {scope.names[0]}"
    elif scope.is_partial:
        objects = f"{counted(scope.label_count, 'object')} of its {len(scope.names)} classes"
    if precision is None and not recall:
        return f"The model finds none of the {objects}: no detection counts at this confidence."
    text = f"The model finds {percent(recall)}{PERCENT} of the {objects}"
    if precision is None:
        return f"{text}."
    return f"{text}, and {percent(precision)}{PERCENT} of its detections are right."


def tiles(analysis: Analysis) -> list[Tile]:
    scopes = scopes_of(analysis)
    lead = scopes[0]
    recall, found = lead.recall(), "Share of objects that are found."
    if lead.is_partial:
        of_all = lead.overall(lead.key("recall")).value or 0
        found += f" With the classes it never predicts, {percent(of_all, 1)}{PERCENT}."
    precision = lead.overall(lead.key("precision"))
    shown = [
        (recall, _of_classes(lead, "recall", "Recall"), found, True),
        (precision, "Precision", "Share of detections that are right.", True),
        *((scope.average_precision(), *_ap_words(scope), False) for scope in scopes),
        (
            lead.overall("z_abs_mae_m"),
            "Depth error",
            DEPTH_MEANING,
            False,
        ),
    ]
    made = [
        figure.tile(title, meaning, analysis, in_percent)
        for figure, title, meaning, in_percent in shown
        if figure.value is not None
    ]
    return [*made, *_benchmark_tiles(analysis)][:MOST_TILES]


def _of_classes(scope: Scope, after_a_class: str, of_several: str) -> str:
    if not scope.is_partial:
        return of_several
    if len(scope.names) == 1:
        return f"{scope.names[0]} {after_a_class}"
    return f"{of_several}, its {len(scope.names)} classes"


def _ap_words(scope: Scope) -> tuple[str, str]:
    space = scope.view.protocol.space
    whole = scope.overall(AP_KEYS[space][0])
    name, place = whole.metric.title, " in 3D" if space is Space.GROUND else " in 2D"
    title = _of_classes(scope, name.removeprefix("m") + place, name + place)
    meaning = "Average precision" + (" at IoU 0.5" if space is Space.IMAGE else "")
    if not scope.is_partial:
        return title, f"{meaning}, over {counted(len(scope.labelled), 'class')}. 1 is perfect."
    return title, (
        f"{meaning}. With the {counted(len(scope.labelled) - len(scope.names), 'class')} it never"
        f" predicts, {name} is {Terms().number(whole.metric, whole.value)}."
    )


def _benchmark_tiles(analysis: Analysis) -> Iterator[Tile]:
    """Each score's first headline figure that is above zero, or else its first."""
    found, order = analysis.benchmarks, list(benchmark_headlines())
    for score in found.scores:
        by_key = {score.key_of(path): figure for path, figure in score.figures.items()}
        figures = [by_key[key] for key in order if key in by_key and by_key[key].value is not None]
        for figure in sorted(figures, key=lambda figure: not figure.value)[:1]:
            meaning = f"{score.title}. {figure.metric.meaning}"
            if found.caveats[score.key]:
                meaning += " Not the leaderboard's."
            shown = _Figure(figure.metric, figure.draws, figure.support)
            yield shown.tile(figure.metric.title, meaning, analysis)


def tiles_note(analysis: Analysis) -> str:
    scopes = scopes_of(analysis)
    view = scopes[0].view
    conf = (
        "each class's threshold"
        if view.protocol.class_conf
        else f"confidence {view.protocol.conf:g}"
    )
    parts = [f"At {conf}, an object is found if {_closeness(view)}."]
    if _has_intervals(analysis):
        level, units = analysis.inputs.config.bootstrap.level, counted(*_scene_count(analysis))
        parts.append(f"Under each figure is its {100 * level:g}{PERCENT} interval, from {units}.")
    return " ".join([*parts, *_precision_note(scopes[-1].view)])


def _closeness(view: ViewAnalysis) -> str:
    settings = view.outcomes.settings
    if view.protocol.space is Space.IMAGE:
        place = view_title(view.name, settings.roi).split(" (")[0].lower()
        return f"a 2D box in the {place} ({view.name}) overlaps it by IoU {settings.iou:g}"
    if settings.match != "center":
        shape = "footprint" if settings.match == "iou_bev" else "3D box"
        return f"a detection's {shape} overlaps its own by IoU {settings.iou:g}"
    share = settings.match_distance_share
    farther = f", or {100 * share:g}{PERCENT} of its range" if share else ""
    return f"a detection's centre lies within {settings.match_distance_m:g} m of its own{farther}"


def _precision_note(roi: ViewAnalysis) -> Iterator[str]:
    """MLflow lists `precision_2d` first, and no table of the page has it."""
    figures, terms = roi.summary["overall"], Terms(Space.IMAGE)
    keys = "precision_2d", "recommended_confidence_2d", "precision_2d_at_conf"
    at_best, best, at_conf = (terms.number(key, figures[key]) for key in keys)
    if all(figures[key] is not None for key in keys) and at_best != at_conf:
        yield (
            f"MLflow's {roi.name}/precision_2d ({at_best}) is of 2D boxes at confidence {best},"
            f" where F1 peaks. At this run's confidence, their precision is {at_conf}."
        )
