"""An audit: the suspects, and what it could not look at."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from perfeval.comparison.audit.hearing import Hearing
from perfeval.comparison.audit.labels import Labels
from perfeval.comparison.audit.runs import why_twins
from perfeval.comparison.audit.shapes import MIN_LABELS
from perfeval.comparison.audit.suspects import Suspects, find_suspects
from perfeval.comparison.audit.witnesses import Witness
from perfeval.core.errors import listing
from perfeval.core.predictions import LABELS_ORIGIN
from perfeval.core.settings.audit import SuspectSettings
from perfeval.evaluation.inputs import Inputs

DOUBTED_CHECKS = ("scene_leakage",)


@dataclass(frozen=True)
class Audit:
    inputs: Inputs  # of the first run
    hearing: Hearing
    suspects: Suspects
    left_out: dict[str, str]  # why a run is no witness, by its name
    warnings: list[str]
    notes: list[str]


def audit(runs: Mapping[str, Inputs], settings: SuspectSettings) -> Audit:
    """The runs are by name, and on the labels of the first."""
    first = next(iter(runs.values()))
    labels = Labels.of(first.dataset, first.taxonomy)
    witnesses, left_out = _independent(runs, labels, settings)
    hearing = Hearing.of(labels, witnesses, settings)
    suspects = find_suspects(hearing)
    warnings = [f"{name} is left out: {why}." for name, why in left_out.items()]
    warnings += _warnings(hearing, runs)
    return Audit(first, hearing, suspects, left_out, warnings, list(_notes(hearing, suspects)))


def _independent(
    runs: Mapping[str, Inputs], labels: Labels, settings: SuspectSettings
) -> tuple[list[Witness], dict[str, str]]:
    """Of the runs of one model, the one that finds the most labels stays."""
    left_out, heard = {}, []
    for name, inputs in runs.items():
        if inputs.predictions.origin.name == LABELS_ORIGIN:
            left_out[name] = "its predictions are the labels themselves"
        elif (witness := Witness.of(name, inputs, labels, settings)).boxes.empty:
            left_out[name] = "too few of its boxes lie on a label to believe any"
        else:
            heard.append((witness, inputs))
    kept: list[tuple[Witness, Inputs]] = []
    for run in sorted(heard, key=lambda run: (-np.count_nonzero(run[0].trust), run[0].name)):
        for other in kept:
            if why := why_twins(run, other, settings.twin_share):
                left_out[run[0].name] = (
                    f"it is the same model as {other[0].name} ({why}), so their agreement is no"
                    " evidence"
                )
                break
        else:
            kept.append(run)
    return [witness for witness, _ in kept], left_out


def _warnings(hearing: Hearing, runs: Mapping[str, Inputs]) -> Iterator[str]:
    if not hearing.witnesses:
        yield "No model is heard, so the suspects rest on neighbouring frames and geometry alone."
    if len(hearing.witnesses) == 1:
        yield (
            "Only one model is heard, so many suspects will be its own mistakes. Add a run of"
            " another model."
        )
    for witness in hearing.witnesses:
        for check in runs[witness.name].checks:
            if check.name in DOUBTED_CHECKS and check.status == "fail":
                yield (
                    f"{witness.name} was trained on some of these scenes, so it repeats their"
                    " errors, and fewer are found. Use a model that has not seen them."
                )


def _notes(hearing: Hearing, suspects: Suspects) -> Iterator[str]:
    labels, names = hearing.labels, np.array(hearing.labels.taxonomy.names)
    counts = np.bincount(labels.cls_ids, minlength=len(names))
    known, is_covered = np.zeros(len(names), bool), np.zeros(len(labels), bool)
    for witness in hearing.witnesses:
        known |= witness.sight.predicts
        is_covered |= witness.sight.covers(labels.rows)
    if (unknown := ~known & (counts > 0)).any():
        yield (
            f"No run predicts {listing(names[unknown])}, so none can tell whether such a label is"
            f" missing, misplaced or spurious. Labels of them: {counts[unknown].sum():,}."
        )
    if unseen := (known[labels.cls_ids] & ~is_covered).sum():
        yield f"Labels in a frame or region that no run of their class saw: {unseen:,}."
    if (few := known & (counts < MIN_LABELS)).any():
        yield (
            f"There are fewer than {MIN_LABELS} labels of {listing(names[few])}. That is too few"
            " to learn what is usual, so their errors score low or go unseen."
        )
    if not hearing.neighbours.exist:
        yield (
            "No frame has a neighbour: that takes scenes, and times at most"
            f" {hearing.settings.neighbour_s:g} s apart."
        )
    if suspects.in_regions and not hearing.settings.in_ignored_regions:
        yield (
            f"Objects without a label in an ignored region: {suspects.in_regions:,}. The labels"
            " say that they leave such places out, so these are no suspects."
            " in_ignored_regions=true lists them."
        )
