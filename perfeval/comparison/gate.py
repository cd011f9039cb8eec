"""Rules that run b has to keep. docs/comparing.md gives their format."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import msgspec
import numpy as np

from perfeval.comparison.deltas import Change, Delta, change_of
from perfeval.comparison.pairing import Pair
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.buckets import summarise
from perfeval.evaluation.measures import precisions_within, scenes_in, slice_counts
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.resampling import Draws, Resamples, mean_of_classes
from perfeval.evaluation.selections import Selection, class_mask, frame_slices
from perfeval.io.textfiles import read_yaml

ROUNDING = 1e-9  # a drop of exactly the limit is within it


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
    where: Where | None = None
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


def read_rules(path: Path) -> list[Rule]:
    if not (rules := read_yaml(path, _GateFile).rules):
        raise InputError(f"gate: {path} has no rules, so it could never fail. Add one.")
    return rules


@dataclass(frozen=True)
class Evidence:
    deltas: list[Delta]
    own_b: dict[str, float | None]  # by key: b's figures on all of its own matches
    pairs: dict[str, Pair]
    resamples: Resamples
    bootstrap: BootstrapSettings


def judge(rule: Rule, evidence: Evidence) -> Ruling:
    """`min` and `max` bind b's own figure; `max_drop` and `max_rise` bind the paired change."""
    name = rule.name or rule.metric
    try:
        change, own_b = (
            _on_subset(rule, rule.where, evidence) if rule.where else _listed(rule, evidence)
        )
    except InputError as error:
        return Ruling(name, rule.metric, rule.limits, False, str(error), None)
    broken = []
    for key, limit in rule.limits.items():
        if key in ("min", "max"):
            value, excess = own_b, (own_b or 0) - limit
        else:
            kindest = change.high if key == "max_drop" else change.low
            value = kindest if rule.only_if_clear and change.verdict else change.delta
            excess = (value or 0) + (limit if key == "max_drop" else -limit)
        if value is None:
            broken.append(
                f"{rule.metric} is absent from"
                f" {'b' if own_b is None else 'a, or from the objects that both found'}"
            )
        elif (excess < -ROUNDING) if key in ("min", "max_drop") else (excess > ROUNDING):
            what = (
                f"b is {value:.4g}"
                if key in ("min", "max")
                else f"it changed by {change.delta:+.4g}"
            )
            broken.append(f"{what}, and {key} is {limit:g}")
    kept = ", ".join(f"{key} {limit:g}" for key, limit in rule.limits.items())
    return Ruling(
        name, rule.metric, rule.limits, not broken, "; ".join(broken) or f"within {kept}", change
    )


def _listed(rule: Rule, evidence: Evidence) -> tuple[Change, float | None]:
    changes = {delta.key: delta.change for delta in evidence.deltas}
    if rule.metric not in changes:
        similar = get_close_matches(rule.metric, list(changes), 1)
        raise InputError(
            f"{rule.metric} is absent from both runs"
            + "".join(f"; the nearest key is {key}" for key in similar)
        )
    return changes[rule.metric], evidence.own_b.get(rule.metric, changes[rule.metric].b)


def _on_subset(rule: Rule, where: Where, evidence: Evidence) -> tuple[Change, float | None]:
    roi, _, metric = rule.metric.partition("/")
    if roi not in evidence.pairs:
        raise InputError(
            f"with `where`, the metric is <roi>/<key>, and the ROIs are {listing(evidence.pairs)}"
        )
    pair = evidence.pairs[roi]
    selection, common = _selection(where, pair.a), pair.on_common_objects()
    if not (scene_count := scenes_in(pair.a, selection)):
        raise InputError(f"{rule.metric} is absent, because no labelled object fits `where`")
    a, b, own_b = (
        _figure(metric, own, selection, evidence.resamples) for own in (common.a, common.b, pair.b)
    )
    return change_of(metric, a, b, scene_count, evidence.bootstrap), float(own_b[0]) if np.isfinite(
        own_b[0]
    ) else None


def _figure(metric: str, outcomes: Outcomes, selection: Selection, resamples: Resamples) -> Draws:
    if metric in ("ap50", "map50", "map50_2d"):
        return mean_of_classes(precisions_within(outcomes, selection, resamples))
    figures = summarise(outcomes, selection, resamples) | slice_counts(
        outcomes, selection, resamples
    )
    if metric not in figures:
        raise InputError(
            f"{metric} is absent from a bucket's figures; use ap50 or a key of breakdowns.json"
        )
    return figures[metric]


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
    return Selection(frames, class_mask(taxonomy, taxonomy.targets(names)), within)
