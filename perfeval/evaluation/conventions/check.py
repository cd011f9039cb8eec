"""Tries each convention in turn, and says what correcting those at fault would give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from perfeval.evaluation.checks import Check
from perfeval.evaluation.conventions.axes import astray, other_frame
from perfeval.evaluation.conventions.classes import other_class_ids
from perfeval.evaluation.conventions.footprint import other_yaw, swapped_sides, yaw_in_degrees
from perfeval.evaluation.conventions.height import off_centre
from perfeval.evaluation.conventions.lens import other_lens
from perfeval.evaluation.conventions.placement import misplaced
from perfeval.evaluation.conventions.rescoring import commonest_class, detection_figures
from perfeval.evaluation.conventions.sample import MIN_PAIRS, SIDES, Sample
from perfeval.evaluation.conventions.scores import other_score_range
from perfeval.evaluation.conventions.sizes import other_sizes
from perfeval.evaluation.conventions.suspicion import Suspicion
from perfeval.evaluation.conventions.times import other_time_unit
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Figures

NAME = "conventions"
MIN_UNPAIRED_BOXES = 100  # so many, on no label under any correction, are a bad model's
SHOWN_FIGURES = 4

# Each sees the inputs as the earlier ones corrected them, so one fault gets one name.
SUSPECTS: tuple[Callable[[Sample], Suspicion | None], ...] = (
    other_time_unit,
    misplaced,
    other_class_ids,
    other_sizes,
    *(
        partial(suspect, side=side)
        for suspect in (yaw_in_degrees, other_frame, off_centre)
        for side in reversed(SIDES)
    ),
    other_lens,
    astray,
    swapped_sides,
    other_yaw,
    other_score_range,
)


@dataclass(frozen=True)
class Finding:
    """An entry of `conventions` in summary.json."""

    cause: str
    side: str
    side_is_certain: bool
    columns: list[str]
    problem: str
    evidence: str
    cure: str
    before: Figures  # with the earlier findings corrected
    after: Figures | None  # with this one too. None where no correction is known

    def __str__(self) -> str:
        other = "predictions" if self.side == "labels" else "labels"
        doubt = [] if self.side_is_certain else [f"(Or the {other} have the opposite fault.)"]
        columns = f"At fault: {', '.join(self.columns)}."
        return " ".join([self.problem, *doubt, columns, self.evidence, self._effect, self.cure])

    @property
    def _effect(self) -> str:
        if self.after is None:
            return "The score after a correction cannot be worked out."
        before = self.before
        texts = {key: (_text(before.get(key)), _text(new)) for key, new in self.after.items()}
        changed = [key for key, (old, new) in texts.items() if old != new]
        if not changed:
            return "Correcting it changes none of this run's main figures."
        after = self.after
        changed.sort(key=lambda key: -_change(key, before.get(key), after[key]))
        shown = (f"{key} {texts[key][1]} (now {texts[key][0]})" for key in changed[:SHOWN_FIGURES])
        return f"Corrected, all frames would give {', '.join(shown)}."


@dataclass(frozen=True)
class Conventions:
    check: Check
    findings: list[Finding]


def check_conventions(
    inputs: Inputs, figures_of: Callable[[Inputs], Figures] | None = None
) -> Conventions:
    """Corrects copies only. `figures_of` scores them, by default as a detector's."""
    sample = Sample.of(inputs)
    found: list[tuple[Suspicion, Inputs]] = []
    for suspect in SUSPECTS:
        if suspicion := suspect(sample):
            if suspicion.correction:
                sample = Sample.of(suspicion.correction(sample.inputs))
            found.append((suspicion, sample.inputs))
    if not found:
        return Conventions(_without_findings(sample), [])

    figures_of = figures_of or partial(detection_figures, cls_name=commonest_class(sample.inputs))
    findings, before = [], figures_of(inputs)
    for suspicion, corrected in found:
        after = figures_of(corrected) if suspicion.correction else None
        told = {key: value for key, value in vars(suspicion).items() if key != "correction"}
        findings.append(Finding(**told, before=before, after=after))
        before = after or before
    detail = " Once that is corrected: ".join(map(str, findings))
    return Conventions(Check(NAME, "warn", f"{detail} Nothing was corrected here."), findings)


def _without_findings(sample: Sample) -> Check:
    boxes, pairs = len(sample.detections), sample.pair_count
    counts = f"Of a sample of {boxes:,} confident boxes, {pairs:,} lie on a label"
    if pairs < MIN_PAIRS and boxes < MIN_UNPAIRED_BOXES:
        return Check(NAME, "not_applicable", f"{counts}, and it takes {MIN_PAIRS} to tell.")
    detail = f"{counts}, and no other convention fits better."
    solid = all(sample.side(side).solid.known.any() for side in SIDES)
    if solid and len(sample.solid_pairs["labels"]) < MIN_PAIRS:
        detail += " Too few pairs have 3D boxes to try yaw and size."
    return Check(NAME, "pass", detail)


def _text(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _change(key: str, old: float | None, new: float | None) -> float:
    """From 0 to 1, so that shares, metres and degrees can be ranked together."""
    if old is None or new is None:
        return 0.0
    unit = 10 if key.endswith("_deg") else 1
    return abs(new - old) / (max(abs(old), abs(new), unit))
