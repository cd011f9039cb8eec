"""A finding with its figures, and the list of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.messages import ENGLISH, Language, Message
from perfeval.core.settings.scoring import Roi
from perfeval.evaluation.findings.questions import TALLIES, WRONG, Question
from perfeval.evaluation.findings.searched import rows_where
from perfeval.evaluation.findings.sentences import Rates, sentence
from perfeval.evaluation.findings.terms import Term, all_hold, where
from perfeval.evaluation.intervals import change_interval, figure_interval
from perfeval.evaluation.metric import HIGHER
from perfeval.evaluation.resampling import Draws, Resamples, observed, ratio
from perfeval.evaluation.support import SceneSupport


@dataclass(frozen=True)
class Typical:
    """One of a finding's errors, by its keys in the table of objects."""

    sample_index: int
    is_false: bool
    number: int

    @property
    def column(self) -> str:
        return "pred_index" if self.is_false else "gt_index"


@dataclass(frozen=True)
class Finding:
    """Between two runs its figures are changes, b minus a, but for `a` and `b` themselves."""

    view: str
    metric: str
    kind: str
    terms: tuple[Term, ...]
    objects: int
    scenes: int  # that hold them. Each frame is one, unless `has_scenes`
    has_scenes: bool
    errors: int
    explained: float  # the errors beyond those that the baseline's rate would give
    value: float
    low: float | None
    high: float | None
    rest: float | None  # of all counted objects outside it
    baseline: float | None  # of those that also meet `among`
    among: tuple[Term, ...]
    counted_where: str  # the condition for the objects that were searched, inside it or not
    error_where: str  # the condition for its errors
    inside: Rates  # in each run
    beside: Rates  # of the baseline's objects
    limit: float | None
    typical: Typical
    rois: Mapping[str, Roi]  # of the run, for the titles of its views
    also_in: tuple[str, ...] = ()  # views whose own finding repeats it

    @property
    def where(self) -> str:
        return where(self.terms)

    @property
    def is_paired(self) -> bool:
        return len(self.inside) > 1

    def told_in(self, language: Language) -> str:
        rates = self.inside, self.beside
        return sentence(self.kind, self.terms, self.among, rates, self.limit, language)

    @property
    def text(self) -> str:
        return self.told_in(ENGLISH)

    @property
    def summary(self) -> dict[str, Any]:
        names = ["view", "metric", "where", "objects", "value", "rest", "low", "high", "text"]
        names += ["scenes", "errors", "explained", "baseline", "counted_where", "error_where"]
        runs = dict(zip("ab", self.inside, strict=True)) if self.is_paired else {}
        more = {"among": where(self.among), "also_in": [*self.also_in]}
        return {name: getattr(self, name) for name in names} | runs | more


@dataclass(frozen=True)
class Findings:
    found: list[Finding] = field(default_factory=list)  # best first
    notes: list[Message] = field(default_factory=list)  # none if there was no search

    def note_in(self, language: Language) -> str:
        return language.say("finding.space").join(note.told_in(language) for note in self.notes)

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "findings": [finding.summary for finding in self.found],
            "findings_note": self.note_in(ENGLISH),
        }


@dataclass(frozen=True)
class Weakness:
    """A subset of one question's objects, before it is known to be worth telling."""

    question: Question
    terms: tuple[Term, ...]
    classes: Term | None  # those that were searched, if not all

    @property
    def among(self) -> tuple[Term, ...]:
        """Far cars are held against the other cars, and cars against the other classes."""
        of_class = tuple(term for term in self.terms if term.is_class)
        if of_class and len(self.terms) > 1:
            return of_class
        return (self.classes,) if self.classes else ()

    @cached_property
    def _tallies(self) -> tuple[Floats, Floats]:
        """Inside it, and beside it. Masks are not kept, as a run may have many weaknesses."""
        inside = self.meeting(self.terms)
        return self.question.tally(inside), self.question.tally(self.meeting(self.among) & ~inside)

    @property
    def is_throughout(self) -> bool:
        """Whether it is all that was searched."""
        return not self._tallies[1].any()

    @property
    def explained(self) -> float:
        question, (inside, beside) = self.question, self._tallies
        gap = question.loss(inside) - np.maximum(question.loss(beside), 0)
        return float(gap * inside[2])  # between two runs, of b's objects

    def meeting(self, terms: tuple[Term, ...]) -> Mask:
        return all_hold(terms, self.question.objects) & (self.question.states > 0)

    def finding(self, resamples: Resamples, level: float, also_in: tuple[str, ...]) -> Finding:
        question, is_inside = self.question, self.meeting(self.terms)
        by_scene = question.counts_by_scene(rows_where(is_inside)) @ TALLIES
        scenes = np.arange(len(by_scene))
        draws = self._figure(np.array([resamples.total(scenes, part) for part in by_scene.T]))
        support = SceneSupport.of_sizes(by_scene[:, 2])
        interval = change_interval if question.is_paired else figure_interval
        low, high = interval(draws, question.metric, support, level)
        # Classes that are never predicted would drag the rest down, even below the subset.
        searched = (self.classes,) if self.classes else ()
        rest = question.tally(self.meeting(searched) & ~is_inside)
        inside, beside, outside = (tally[:, None] for tally in (*self._tallies, rest))
        return Finding(
            view=question.population.view,
            metric=question.metric.key,
            kind=question.kind,
            terms=self.terms,
            objects=support.rows,
            scenes=support.scenes,
            has_scenes=question.population.last.inputs.dataset.has_scenes,
            errors=int(inside[3, 0]),
            explained=self.explained,
            value=float(draws[0]),
            low=low,
            high=high,
            rest=observed(self._figure(outside)),
            baseline=observed(self._figure(beside)),
            among=self.among,
            counted_where=" AND ".join([question.counted, *(term.sql for term in searched)]),
            error_where=" AND ".join([*(term.sql for term in self.terms), question.error]),
            inside=tuple(map(observed, self._rates(inside))),
            beside=tuple(map(observed, self._rates(beside))),
            limit=question.limit,
            typical=self._typical(is_inside),
            rois=question.population.last.settings.roi,
            also_in=also_in,
        )

    def _rates(self, tallies: Floats) -> list[Draws]:
        """The metric in each run, from (4, draws)."""
        runs = tallies.reshape(2, 2, -1)[-len(self.question.population.runs) :]
        counts_hits = self.question.metric.direction == HIGHER
        return [ratio(total - wrong if counts_hits else wrong, total) for total, wrong in runs]

    def _figure(self, tallies: Floats) -> Draws:
        *before, last = self._rates(tallies)
        return last - before[0] if before else last

    def _typical(self, inside: Mask) -> Typical:
        """The error of the commonest class whose size and place are nearest to the middle."""
        question, population = self.question, self.question.population
        frames = question.objects.frames()
        errors = inside & question.errors
        # Where a errs too, b's error may well be the same one.
        is_shared = np.zeros(len(population.last.frames), bool)
        is_shared[frames[inside & (question.states // 3 == WRONG)]] = True
        alone = errors & ~is_shared[frames]
        rows = rows_where(alone if alone.any() else errors)
        classes = question.objects.coded("cls_name")[rows]
        rows = rows[classes.codes == classes.counts().argmax()]
        objects, off_middle = question.objects.take(rows), np.zeros(len(rows))
        for name in ("bbox_diag_px", "range_m", "x"):
            ranks = pd.Series(objects.floats(name), copy=False).rank(pct=True)
            off_middle += np.abs(ranks.fillna(0.5).to_numpy() - 0.5)
        row = int(rows[off_middle.argmin()])
        if row < population.starts[0]:
            number = population.last.labels["gt_index"].iloc[row]
        else:
            unmatched_row = population.false[-1][row - population.starts[-2]]
            number = population.last.unmatched["pred_index"].iloc[unmatched_row]
        return Typical(int(frames[row]), bool(row >= population.starts[0]), int(number))
