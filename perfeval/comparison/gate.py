"""Rules that run b has to keep. docs/comparing.md gives their format."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import msgspec
import numpy as np

from perfeval.comparison.deltas import ROUNDING, Change, Delta, change_between
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.conditions import Condition
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Measure, measure
from perfeval.evaluation.metric import Level, Unit
from perfeval.evaluation.objects import column_names, no_objects
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.registry import find_metric
from perfeval.evaluation.resampling import Resamples, observed
from perfeval.evaluation.selections import Filter, class_mask, frame_slices
from perfeval.evaluation.slices import refuse_results, selected_by
from perfeval.evaluation.subsets import Resampled, Selection, Subset
from perfeval.io.textfiles import read_yaml

LEVEL_LIMITS = {"min", "max"}  # on b's own figure; the others are on the change


class Where(msgspec.Struct, forbid_unknown_fields=True):
    classes: str | list[str] | None = msgspec.field(name="class", default=None)
    condition: str | None = None
    camera: str | None = None
    location: str | None = None
    tag: str | None = None
    min_range_m: float | None = None
    max_range_m: float | None = None


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    metric: str
    name: str | None = None
    where: Where | str | None = None  # a text is a condition
    max_drop: float | None = None
    max_rise: float | None = None
    min: float | None = None
    max: float | None = None
    only_if_clear: bool = False

    def __post_init__(self) -> None:
        if not self.limits or not np.isfinite(list(self.limits.values())).all():
            raise ValueError("a rule needs a number for max_drop, max_rise, min or max")

    @property
    def limits(self) -> dict[str, float]:
        given = {key: getattr(self, key) for key in ("max_drop", "max_rise", "min", "max")}
        return {key: value for key, value in given.items() if value is not None}


class _GateFile(msgspec.Struct, forbid_unknown_fields=True):
    rules: list[Rule]


@dataclass(frozen=True)
class Ruling:
    name: str
    metric: str
    limits: dict[str, float]
    passed: bool
    detail: str
    change: Change | None
    b_alone: float | None = None  # on all of its matches, which is what LEVEL_LIMITS judge


def read_rules(path: Path) -> list[Rule]:
    if not (rules := read_yaml(path, _GateFile).rules):
        raise InputError(f"gate: {path} has no rules, so it could never fail. Add one.")
    return rules


def check_conditions(rules: list[Rule], inputs: Inputs) -> None:
    """Refuses a bad one before the long work."""
    for rule in rules:
        if isinstance(rule.where, str):
            condition = _condition(rule, rule.where, inputs)
            condition(no_objects(inputs))
            metric = find_metric(rule.metric.rpartition("/")[2])
            if metric and metric.unit is not Unit.COUNT:
                refuse_results(condition, "Limit a count with it, such as false_positives_at_conf")


def _condition(rule: Rule, text: str, inputs: Inputs) -> Condition:
    return Condition.parsed(f"gate, rule {rule.name or rule.metric}", text, column_names(inputs))


@dataclass(frozen=True)
class Evidence:
    resamples: Resamples
    bootstrap: BootstrapSettings
    deltas: list[Delta] = field(default_factory=list)
    figures_of_b: dict[str, float | None] = field(default_factory=dict)  # on all of its matches
    # By view: a and b as they are compared, and b with all of its matches.
    views: dict[str, tuple[Outcomes | None, ...]] = field(default_factory=dict)


def judge(rule: Rule, evidence: Evidence) -> Ruling:
    """`min` and `max` bind b's own figure; `max_drop` and `max_rise` bind the paired change."""
    name, where = rule.name or rule.metric, rule.where
    if isinstance(where, str) and not rule.name:
        name += f" where {where}"
    try:
        change, b = _listed(rule, evidence) if where is None else _on_subset(rule, where, evidence)
    except InputError as error:
        return Ruling(name, rule.metric, rule.limits, False, str(error), None)
    breaches = [text for key in rule.limits if (text := _breach(rule, key, change, b))]
    kept = ", ".join(f"{key} {limit:g}" for key, limit in rule.limits.items())
    detail = "; ".join(breaches) or f"within {kept}"
    return Ruling(name, rule.metric, rule.limits, not breaches, detail, change, b)


def _breach(rule: Rule, key: str, change: Change, b: float | None) -> str | None:
    limit = rule.limits[key]
    if b is None:
        if isinstance(rule.where, str) and re.search(
            r"(?i)\b(critical|ttc_s|closing_)", rule.where
        ):
            hint = "; a false detection has no speed unless the model gives one, so go by gap_m"
            return f"{rule.metric} is absent from b{hint}"
        return f"{rule.metric} is absent from b"
    if key in LEVEL_LIMITS:
        excess = limit - b if key == "min" else b - limit
        return f"b is {b:.4g}, and {key} is {limit:g}" if excess > ROUNDING else None
    kindest = change.high if key == "max_drop" else change.low
    value = kindest if rule.only_if_clear and change.verdict else change.delta
    if value is None:
        if change.b is not None:
            return f"{rule.metric} is absent from a"
        return f"{rule.metric} is absent from a, or from the objects that both found"
    if (-value if key == "max_drop" else value) - limit > ROUNDING:
        breach = f"it changed by {change.delta:+.4g}, and {key} is {limit:g}"
        if rule.only_if_clear and change.no_verdict:
            breach += f"; the change decides, as it has no verdict ({change.no_verdict})"
        return breach
    return None


def _listed(rule: Rule, evidence: Evidence) -> tuple[Change, float | None]:
    changes = {delta.key: delta.change for delta in evidence.deltas}
    if rule.metric not in changes:
        similar = get_close_matches(rule.metric, list(changes), 1)
        raise InputError(
            f"{rule.metric} is absent from both runs"
            + "".join(f"; the nearest key is {key}" for key in similar)
        )
    return changes[rule.metric], evidence.figures_of_b.get(rule.metric, changes[rule.metric].b)


def _on_subset(rule: Rule, where: Where | str, evidence: Evidence) -> tuple[Change, float | None]:
    view, _, key = rule.metric.partition("/")
    if view not in evidence.views:
        raise InputError(
            f"with `where`, the metric is <view>/<key>, and the views are {listing(evidence.views)}"
        )
    sides = evidence.views[view]
    metric = find_metric(key, next(side for side in sides if side).protocol.space)
    if metric is None or metric.statistic is None:
        raise InputError(f"{key} is absent from the figures of {view}; use a key of its `overall`")

    def measured(outcomes: Outcomes) -> Measure:
        if isinstance(where, str):
            selection = selected_by(_condition(rule, where, outcomes.inputs), outcomes)
        else:
            selection = _selection(where, outcomes)
        subset = Subset(Resampled(outcomes, evidence.resamples), selection)
        return measure(subset, Level.SLICE, "", "", [metric])

    a, b, whole_b = (measured(side) if side else None for side in sides)
    if not any(side and side.has_objects for side in (a, b)):
        raise InputError(
            f"{rule.metric} is absent, because no object fits `where` (not even a label)"
        )
    scene_count = max(side.labels["scene_id"].nunique() for side in sides if side)
    change = change_between(a, b, metric, scene_count, evidence.bootstrap)
    return change, observed(whole_b.draws[key]) if whole_b else None


def _selection(where: Where, outcomes: Outcomes) -> Selection:
    taxonomy, frames = outcomes.taxonomy, np.ones(len(outcomes.frames), bool)
    slices = {
        (kind, name): mask
        for kind, masks in frame_slices(outcomes.frames)
        for name, mask in masks.items()
    }
    for kind in ("condition", "camera", "location", "tag"):
        if (name := getattr(where, kind)) is not None:
            if (kind, name) not in slices:
                raise InputError(
                    f"the {kind} {name} is absent; there is"
                    f" {listing(n for k, n in slices if k == kind)}"
                )
            frames &= slices[kind, name]
    names = [where.classes] if isinstance(where.classes, str) else where.classes or taxonomy.names
    if unknown := [name for name in names if taxonomy.target(name) is None]:
        raise InputError(f"the class {listing(unknown)} is absent from {taxonomy.name}")
    low_m, high_m = where.min_range_m, where.max_range_m
    limits_m = low_m or -np.inf, np.inf if high_m is None else high_m
    within = {} if np.isinf(limits_m).all() else {"z": limits_m}
    return Filter(frames, class_mask(taxonomy, taxonomy.targets(names)), within)
