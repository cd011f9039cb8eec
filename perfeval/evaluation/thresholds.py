"""Choosing a threshold for each class, and the check `thresholds`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError, listing
from perfeval.core.settings.operating import Target
from perfeval.core.spooling import parts_of
from perfeval.core.tables import floats
from perfeval.core.thresholds import Choice, Thresholds
from perfeval.evaluation.checks import Check
from perfeval.evaluation.conventions.scores import CUT_WITHIN
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match import match_all
from perfeval.evaluation.operating_points import OperatingPoints
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.registry import views_of

CHECK = "thresholds"
SomeInputs = TypeVar("SomeInputs", bound=Inputs)


def chosen_thresholds(inputs: Inputs, operating_point: str) -> Thresholds:
    """Each view has its own, since a box can be right in the image and wrong in metres."""
    target = Target.parsed(operating_point)
    assert target is not None
    # The curves need no detection to count, and matching is quickest when none does.
    inputs = replace(
        inputs, thresholds=Thresholds(classes=dict.fromkeys(inputs.taxonomy.names, np.inf))
    )
    protocols, _ = views_of(inputs)
    matches = match_all(inputs, protocols)
    views = {
        view.name: OperatingPoints.of(outcomes_of(view, matches[view.name], inputs)).thresholds_for(
            target
        )
        for view in protocols
    }
    dataset = inputs.dataset
    how = operating_point, _model(inputs), _matching(inputs)
    return Thresholds(views=views, chosen=Choice(*how, dataset.family, dataset.scene_names))


def with_thresholds(inputs: SomeInputs, thresholds: Thresholds) -> SomeInputs:
    """And with their check, in place of any earlier one."""
    applied = replace(inputs, thresholds=thresholds)
    views, origin = views_of(applied)[0], inputs.predictions.origin
    for view in views:
        for name, conf in view.class_conf.items():
            if origin.score_floor and conf < origin.score_floor and not _is_a_score(conf, inputs):
                raise InputError(
                    f"thresholds: {conf:g} for {name} is below {origin.score_floor:g}, where the"
                    f" predictions of {origin.name} were cut off. Raise it, or run the model again."
                )
    findings = [
        *_of_the_choice(applied),
        *_of_other_views(thresholds, views),
        *_of_classes(applied, views),
    ]
    check = Check(CHECK, "warn", "\n".join(findings))
    if not findings:
        detail = "Every class that is predicted has its own threshold."
        if thresholds.chosen:
            detail += f" They were chosen for {thresholds.chosen.operating_point} on other scenes."
        check = Check(CHECK, "pass", detail)
    return replace(applied, checks=[*(each for each in inputs.checks if each.name != CHECK), check])


def _model(inputs: Inputs) -> str:
    origin = inputs.predictions.origin
    return " ".join([origin.name, *(f"({card.hash[:8]})" for card in origin.cards if card.hash)])


def _matching(inputs: Inputs) -> str:
    names = "iou", "match_distance_m", "match_distance_share"
    settings = [f"{name}={getattr(inputs.config, name):g}" for name in names]
    match = inputs.config.match
    return " ".join([*settings, *([f"match={match}"] if match.startswith("iou") else [])])


def _is_a_score(conf: float, inputs: Inputs) -> bool:
    """A chosen one is, even if rounding has put it under the floor."""
    return bool((floats(inputs.detections.rows, "confidence") == conf).any())


def _of_the_choice(inputs: Inputs) -> Iterator[str]:
    assert inputs.thresholds is not None
    if (choice := inputs.thresholds.chosen) is None:
        return
    frames, model = inputs.dataset.frames, _model(inputs)
    seen = (frames["scene"].isin(choice.scenes) | frames["frame_name"].isin(choice.scenes)).sum()
    if seen and choice.family == inputs.dataset.family:
        which = "the frames that they are scored on"
        if seen < len(frames):
            which = f"scenes that hold {seen:,} of the {len(frames):,} frames scored here"
        yield (
            f"The thresholds were chosen for {choice.operating_point} on {which}, so the figures at"
            " them are too good. Apply thresholds.yaml to other scenes, with thresholds=FILE."
        )
    if choice.matching != (matching := _matching(inputs)):
        yield f"The thresholds were chosen at {choice.matching}, and this run has {matching}."
    if choice.model != model:
        yield f"The thresholds were chosen for {choice.model}, and {model} may score otherwise."


def _of_other_views(thresholds: Thresholds, views: list[Protocol]) -> Iterator[str]:
    names = [view.name for view in views]
    unused = [name for name in thresholds.views if name not in names]
    # A run that chose them may well have had more views. In a typed file it is a slip.
    if unused and not thresholds.chosen:
        yield f"The thresholds for {listing(unused)} are not used: the views are {listing(names)}."


def _of_classes(inputs: Inputs, views: list[Protocol]) -> Iterator[str]:
    assert inputs.thresholds is not None
    rows, choice = inputs.detections.rows, inputs.thresholds.chosen
    of_parts = pd.concat(part.groupby("cls_id")["confidence"].max() for part in parts_of(rows))
    highest = of_parts.groupby(level=0).max().drop(-1, errors="ignore")
    best = dict(zip(np.array(inputs.taxonomy.names)[highest.index].tolist(), highest, strict=True))
    scores = floats(rows, "confidence")
    low, high = scores.min(initial=np.inf), scores.max(initial=-np.inf)
    was_cut = inputs.predictions.origin.score_floor or not low < high
    idle_below = -np.inf if was_cut else low - CUT_WITHIN * (high - low)
    views_by_finding: dict[str, list[str]] = {}
    for view in views:
        found = []
        if left_out := [name for name in best if name not in view.class_conf]:
            reason = "no threshold"
            if choice and view.name in inputs.thresholds.views:
                reason = f"no threshold that reached {choice.operating_point}"
            found.append(
                f"there is {reason} for {listing(left_out, 30)}, so conf={view.conf:g} holds."
            )
        if over := [
            name for name, conf in view.class_conf.items() if best.get(name, np.inf) < conf
        ]:
            found.append(f"no detection of {listing(over, 30)} reaches its threshold.")
        idle = [
            name
            for name, conf in view.class_conf.items()
            if name in best and conf < idle_below and conf
        ]
        if idle:
            found.append(
                f"the threshold of {listing(idle, 30)} lies below every score, and filters nothing."
            )
        for finding in found:
            views_by_finding.setdefault(finding, []).append(view.name)
    for finding, names in views_by_finding.items():
        yield f"In {listing(names)}, {finding}"
