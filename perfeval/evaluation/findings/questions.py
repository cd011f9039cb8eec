"""What is searched: for each view and kind of error, which objects count and which are wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import NO_IDENTITY
from perfeval.evaluation.bad_cases import bad_case_kinds
from perfeval.evaluation.findings.bins import Bins, Codes
from perfeval.evaluation.findings.searched import Objects, Rows, Source, rows_where
from perfeval.evaluation.findings.terms import quantities
from perfeval.evaluation.findings.values import is_unknown
from perfeval.evaluation.metric import Metric
from perfeval.evaluation.objects import path_names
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
ABSENT, RIGHT, WRONG = np.arange(3, dtype=np.int8)  # what an object is in one run
# An object's state is 3 times what it is in a, plus what it is in b. A run by itself is b.
STATES = 9
IN_A, IN_B = np.divmod(np.arange(STATES), 3)
# What each state adds to a tally: the objects and the errors of a, then of b.
TALLIES = np.column_stack([IN_A > 0, IN_A == WRONG, IN_B > 0, IN_B == WRONG]).astype(float)
_IS_ERROR: Mask = (IN_B == WRONG) & (IN_A != WRONG)


class Population:
    """One view's labels, then each run's false detections."""

    def __init__(self, runs: Sequence[Outcomes], sources: Sequence[Source] = ()) -> None:
        self._sources = sources or [Source(run.inputs) for run in runs]
        self.runs, self.last = runs, runs[-1]
        self.view = self.last.protocol.name
        self.false = [rows_where(run.unmatched["false_at_conf"].to_numpy()) for run in runs]
        self.starts = np.cumsum([len(self.last.labels), *map(len, self.false)])

    @cached_property
    def objects(self) -> Objects:
        return Objects.of(self.runs, self._sources, self.false)

    @cached_property
    def bins(self) -> Bins:
        return Bins.of(self.objects, quantities(self.objects, path_names(self.last.inputs)))

    @cached_property
    def scenes(self) -> NDArray[np.int32]:
        return scene_ids(self.last.frames).astype(np.int32)[self.objects.frames()]

    @cached_property
    def scene_count(self) -> int:
        """Up to the last that has an object."""
        return int(self.scenes.max()) + 1

    @cached_property
    def tracks(self) -> NDArray[np.int32]:
        """A number for each track of each scene. A frame's objects without one share one."""
        tracks, ids = self.objects.frames(), self.objects.coded("track_id")
        is_named = ~is_unknown(ids) & ~ids.is_in([NO_IDENTITY])
        names = ids.codes[is_named].astype(np.int64)
        of_tracks = pd.factorize(names * self.scene_count + self.scenes[is_named])[0]
        tracks[is_named] = len(self.last.frames) + of_tracks
        return tracks

    def forget_the_search(self) -> None:
        """What only the search needs is let go, so that one view at a time takes memory."""
        for name in ("bins", "scenes", "tracks"):
            vars(self).pop(name, None)


@dataclass(frozen=True)
class Question:
    population: Population
    kind: str  # MISSES, FALSE, FLIPS or a key of BAD_RATES
    metric: Metric
    states: Codes  # by object; only as far as the labels, if no detection counts
    counted: str  # the condition that an object of the metric meets in the table of objects
    error: str  # and the one that a wrong object meets
    limit: float | None = None  # of a 3D error

    @property
    def is_paired(self) -> bool:
        return len(self.population.runs) > 1

    @property
    def objects(self) -> Objects:
        """Those that have a state."""
        return self.population.objects if self.kind == FALSE else self.population.objects.labels

    @property
    def errors(self) -> Mask:
        """Between two runs, those that only b makes."""
        return _IS_ERROR[self.states]

    def counts(self, rows: Rows | Mask) -> Ints:
        """By state."""
        return np.bincount(self.states[rows], minlength=STATES)

    def counts_by_scene(self, rows: Rows) -> Ints:
        """(scenes, states)."""
        cells = self.population.scenes[rows] * STATES + self.states[rows]
        counts = np.bincount(cells, minlength=self.population.scene_count * STATES)
        return counts.reshape(-1, STATES)

    def tally(self, rows: Rows | Mask) -> Floats:
        return self.counts(rows) @ TALLIES

    def loss(self, tally: Floats) -> Floats:
        """The rate of errors, or how much it rose from a to b. 0 where there are no objects."""
        rate = tally[..., 3] / np.maximum(tally[..., 2], 1)
        return rate - tally[..., 1] / np.maximum(tally[..., 0], 1) if self.is_paired else rate

    def size(self, tally: Floats) -> Floats:
        """The objects. Two runs' detections differ in number, and this is the harmonic mean."""
        if not self.is_paired:
            return tally[..., 2]
        return 2 * tally[..., 0] * tally[..., 2] / np.maximum(tally[..., 0] + tally[..., 2], 1)


def losses_by_state(counts: Ints) -> Floats:
    """What an object adds to the loss of as many as these in each state, but for a constant."""
    total = counts @ TALLIES
    rate = (total[1] + total[3]) / max(total[0] + total[2], 1)
    losses: Floats = TALLIES @ [rate, -1, -rate, 1]
    return losses


def family_of(kind: str) -> str:
    """Far objects that are off in depth, and to the side too, are one weakness."""
    return kind if kind in (MISSES, FALSE) else "3d"


def questions_of(population: Population) -> Iterator[Question]:
    runs, protocol = population.runs, population.last.protocol

    def question(
        kind: str, key: str, by_run: list[Codes], error: str, limit: float | None = None
    ) -> Question:
        states = np.zeros(len(by_run[-1]), np.int8)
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


def _of_common_records(runs: Sequence[Outcomes], judged: list[tuple[Mask, Mask]]) -> list[Codes]:
    """By label, from which of each run's records count and which are wrong."""
    verdicts = np.full((len(runs), len(runs[0].labels)), ABSENT)
    for of_run, run, (counts, is_wrong) in zip(verdicts, runs, judged, strict=True):
        of_run[run.records.index[counts]] = np.where(is_wrong[counts], WRONG, RIGHT)
    return list(np.where((verdicts != ABSENT).all(axis=0), verdicts, ABSENT))
