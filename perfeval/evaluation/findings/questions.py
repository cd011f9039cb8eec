"""What is searched: for each view and kind of error, which objects count and which are wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import identities, ints
from perfeval.evaluation.bad_cases import bad_case_kinds
from perfeval.evaluation.findings.bins import Bins
from perfeval.evaluation.findings.terms import quantities
from perfeval.evaluation.metric import Metric
from perfeval.evaluation.objects import (
    RESULTS,
    column_names,
    detections_as_objects,
    labels_as_objects,
    path_names,
)
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.registry import metric_of
from perfeval.evaluation.scenes import scene_ids

MISSES, FALSE, FLIPS = "misses", "false", "flips"
BAD_RATES = {
    "vertical": "vertical_bad_rate",
    "horizontal": "horizontal_bad_rate",
    "yaw": "yaw_bad_rate",
}
COUNTED = {
    MISSES: "outcome IN ('found', 'missed')",
    FALSE: "outcome IN ('found', 'false')",
    "vertical": "position_eligible",
    "horizontal": "position_eligible",
    "yaw": "yaw_abs_deg IS NOT NULL",
    FLIPS: "heading_flipped IS NOT NULL",
}
ABSENT, RIGHT, WRONG = range(3)  # what an object is in one run
# An object's state is 3 times what it is in a, plus what it is in b. A run by itself is b.
STATES = 9
_IN_A, _IN_B = np.divmod(np.arange(STATES), 3)
# What each state adds to a tally: the objects and the errors of a, then of b.
TALLIES = np.column_stack([_IN_A > 0, _IN_A == WRONG, _IN_B > 0, _IN_B == WRONG]).astype(float)


class Population:
    """One view's labels, then each run's false detections."""

    def __init__(self, runs: Sequence[Outcomes]) -> None:
        self.runs, self.last = runs, runs[-1]
        self.view = self.last.protocol.name
        self.false = [run.unmatched[run.unmatched["false_at_conf"]] for run in runs]
        self.starts = np.cumsum([len(self.last.labels), *map(len, self.false)])

    @cached_property
    def objects(self) -> pd.DataFrame:
        """Without the columns that say how a model did."""
        by_run = [column_names(run.inputs) for run in self.runs]
        names = [name for name in by_run[-1] if name in by_run[0] and name not in RESULTS]
        labels = labels_as_objects(self.last, self.last.labels, names)
        false = (
            detections_as_objects(run, rows, names)
            for run, rows in zip(self.runs, self.false, strict=True)
        )
        return pd.concat([labels, *false], ignore_index=True)

    @cached_property
    def bins(self) -> Bins:
        return Bins.of(self.objects, quantities(self.objects, path_names(self.last.inputs)))

    @cached_property
    def scenes(self) -> Ints:
        return scene_ids(self.last.frames)[ints(self.objects, "sample_index")]

    @cached_property
    def tracks(self) -> Ints:
        """A number for each track of each scene. A frame's objects without one share one."""
        names = pd.factorize(identities(self.objects))[0]
        of_frames = -1 - ints(self.objects, "sample_index")
        of_tracks = names * (self.scenes.max() + 1) + self.scenes
        return pd.factorize(np.where(names < 0, of_frames, of_tracks))[0]


@dataclass(frozen=True)
class Question:
    population: Population
    kind: str  # MISSES, FALSE, FLIPS or a key of BAD_RATES
    metric: Metric
    states: Ints  # by object
    counted: str  # the condition that an object of the metric meets in the table of objects
    error: str  # and the one that a wrong object meets
    limit: float | None = None  # of a 3D error

    @property
    def is_paired(self) -> bool:
        return len(self.population.runs) > 1

    @property
    def errors(self) -> Mask:
        """Between two runs, those that only b makes."""
        return (self.states % 3 == WRONG) & (self.states // 3 != WRONG)

    def tally(self, rows: Ints | Mask) -> Floats:
        return np.bincount(self.states[rows], minlength=STATES) @ TALLIES

    def tally_by_scene(self, rows: Ints | Mask) -> Floats:
        scenes = self.population.scenes
        cells = scenes[rows] * STATES + self.states[rows]
        counts = np.bincount(cells, minlength=(scenes.max() + 1) * STATES)
        return counts.reshape(-1, STATES) @ TALLIES

    def loss(self, tally: Floats) -> Floats:
        """The rate of errors, or how much it rose from a to b. 0 where there are no objects."""
        rate = tally[..., 3] / np.maximum(tally[..., 2], 1)
        return rate - tally[..., 1] / np.maximum(tally[..., 0], 1) if self.is_paired else rate

    def size(self, tally: Floats) -> Floats:
        """The objects. Two runs' detections differ in number, and this is the harmonic mean."""
        if not self.is_paired:
            return tally[..., 2]
        return 2 * tally[..., 0] * tally[..., 2] / np.maximum(tally[..., 0] + tally[..., 2], 1)

    def losses(self, rows: Ints) -> Floats:
        """By row: what it adds to the loss of these rows, but for a constant."""
        total = self.tally(rows)
        rate = (total[1] + total[3]) / max(total[0] + total[2], 1)
        return (TALLIES @ [rate, -1, -rate, 1])[self.states[rows]]


def family_of(kind: str) -> str:
    """Far objects that are off in depth, and to the side too, are one weakness."""
    return kind if kind in (MISSES, FALSE) else "3d"


def questions_of(population: Population) -> Iterator[Question]:
    runs, protocol = population.runs, population.last.protocol

    def question(
        kind: str, key: str, by_run: list[Ints], error: str, limit: float | None = None
    ) -> Question:
        states = np.zeros(population.starts[-1], np.int64)
        for verdicts in by_run:
            states = 3 * states + np.pad(verdicts, (0, len(states) - len(verdicts)))
        metric = metric_of(key, protocol.space)
        return Question(population, kind, metric, states, COUNTED[kind], error, limit)

    found = [run.labels["found_at_conf"].to_numpy() for run in runs]
    labels = [np.where(is_found, RIGHT, WRONG) for is_found in found]
    yield question(MISSES, f"recall{protocol.suffix}_at_conf", labels, "outcome = 'missed'")
    detections = []
    for is_found, start, false in zip(found, population.starts, population.false, strict=False):
        of_other_run = np.full(start - len(is_found), ABSENT)
        hits = np.where(is_found, RIGHT, ABSENT)
        detections.append(np.concatenate([hits, of_other_run, np.full(len(false), WRONG)]))
    yield question(FALSE, f"precision{protocol.suffix}_at_conf", detections, "outcome = 'false'")
    if not all(run.has_3d for run in runs):
        return
    cases = bad_case_kinds(population.last.settings)
    for kind, key in BAD_RATES.items():
        case = cases[kind]
        judged = [(case.eligible(run.records), case.among(run.records)) for run in runs]
        error = f"position_eligible AND {case.column} >" if kind != "yaw" else f"{case.column} >="
        verdicts = _of_common_records(runs, judged)
        yield question(kind, key, verdicts, f"{error} {case.threshold!r}", case.threshold)
    flips = [run.records["heading_flipped"] for run in runs]
    judged = [(flags.notna().to_numpy(), flags.to_numpy(bool, na_value=False)) for flags in flips]
    yield question(FLIPS, "heading_flip_rate", _of_common_records(runs, judged), "heading_flipped")


def _of_common_records(runs: Sequence[Outcomes], judged: list[tuple[Mask, Mask]]) -> list[Ints]:
    """By label, from which of each run's records count and which are wrong."""
    verdicts = np.full((len(runs), len(runs[0].labels)), ABSENT)
    for of_run, run, (counts, is_wrong) in zip(verdicts, runs, judged, strict=True):
        of_run[run.records.index[counts]] = np.where(is_wrong[counts], WRONG, RIGHT)
    return list(np.where((verdicts != ABSENT).all(axis=0), verdicts, ABSENT))
