"""The weak subsets of one question: those that the beam proposes and the evidence bears out."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import factorial, log

import numpy as np

from perfeval.core.geometry import Mask
from perfeval.core.settings.findings import FindingSettings
from perfeval.evaluation.findings.beam import MOST_TERMS, Beam, Numbers
from perfeval.evaluation.findings.evidence import across_scenes, within_scenes
from perfeval.evaluation.findings.questions import FALSE, IN_A, IN_B, RIGHT, STATES, WRONG, Question
from perfeval.evaluation.findings.searched import Rows, rows_where
from perfeval.evaluation.findings.terms import BLANK, GROUP, MOST_NAMED, USERS, Term, of_classes

FEWEST_OBJECTS, FEWEST_ERRORS = 100, 10  # of a question. Fewer can hardly be told from chance
ROUNDS = 4
TESTS = 2  # across scenes and within them
# Of a question's chance, between two runs. The subsets get half, and use little of it.
THROUGHOUT_SHARE = 0.1
TERM_EVIDENCE = -log(0.025)  # for each term, given the others
RISE_EVIDENCE = -log(0.005)  # that b is worse than a in the subset, and not only than outside it
# A hit is placed by its label and a false detection by its own box, and a model's sizes tend to
# the mean. So these would tell hits from false detections, and not where the model errs.
NOT_FOR_PRECISION = {"length", "width", "height", "y", "yaw"}
KNOWN_ALIKE = 0.25  # the most that the shares of hits and of false ones with a value may differ


@dataclass(frozen=True)
class Search:
    question: Question
    settings: FindingSettings
    question_count: int  # of the whole run, which share its chance of a false finding
    classes: Term | None = None  # those that are searched, if not all

    @staticmethod
    def is_worthwhile(question: Question, settings: FindingSettings) -> bool:
        least = max(FEWEST_OBJECTS, 2 * settings.finding_min_objects)
        has_objects = np.count_nonzero(question.states) >= least
        return has_objects and np.count_nonzero(question.errors) >= FEWEST_ERRORS

    def weak_subsets(self) -> Iterator[tuple[Term, ...]]:
        """Each is searched for, and tested, among the objects that the earlier ones left."""
        question, population = self.question, self.question.population
        pool = self._searched
        if not len(pool) or not population.bins.quantities:
            return
        allowed = self._allowed(pool) & self._nameable(pool)
        for _ in range(min(ROUNDS, self.settings.findings + 1)):
            if np.count_nonzero(question.errors[pool]) < FEWEST_ERRORS:
                return
            least = self.settings.finding_min_objects
            beam = Beam(question, pool, allowed, least, self.classes is not None)
            proposed = (candidate.numbers for candidate in beam.candidates())
            numbers = next((each for each in proposed if self._holds_up(beam, each)), None)
            if numbers is None:
                return
            yield self._terms(beam, numbers)
            pool = _without(pool, beam.rows(numbers))

    def is_worse_throughout(self) -> bool:
        needed = log(self.question_count / self.settings.finding_chance / THROUGHOUT_SHARE)
        return across_scenes(self.question, self._searched) >= needed

    def _terms(self, beam: Beam, numbers: Numbers) -> tuple[Term, ...]:
        """The classes come first, by their names. They are named too if not all were searched."""
        population, classes, others = self.question.population, self.classes, []
        for number in numbers:
            if (term := population.bins.term(number)).is_class:
                members = self.question.objects.coded("cls_name")[beam.rows((number,))]
                classes = of_classes(members.distinct.filter(members.counts() > 0).to_pylist())
            else:
                others.append(term)
        return (classes, *others) if classes else tuple(others)

    @property
    def _searched(self) -> Rows:
        counts = self.question.states > 0
        if self.classes:
            counts &= self.classes.holds(self.question.objects)
        return rows_where(counts)

    @property
    def _needed_evidence(self) -> float:
        shares = self.question_count * (2 if self.question.is_paired else 1)
        return log(shares / self.settings.finding_chance)

    def _allowed(self, pool: Rows) -> Mask:
        """By term."""
        question, bins = self.question, self.question.population.bins
        if question.kind != FALSE:
            return np.ones(len(bins.quantity), bool)
        usable = np.array([quantity.key not in NOT_FOR_PRECISION for quantity in bins.quantities])
        by_state = bins.histograms(pool, question.states, STATES)
        for verdicts in (IN_A, IN_B):
            hits, false = by_state[verdicts == RIGHT], by_state[verdicts == WRONG]
            if hits.any() and false.any():
                of_hits, of_false = bins.unknown_shares(hits), bins.unknown_shares(false)
                usable &= (abs(of_hits - of_false) <= KNOWN_ALIKE) & (of_hits < 1) & (of_false < 1)
        # Whether a value is lacking is of use only where the value itself is.
        by_quantity = zip(bins.quantities, usable, strict=True)
        columns = {each.name for each, is_usable in by_quantity if is_usable and each.key == USERS}
        usable &= np.array([each.key != BLANK or each.name in columns for each in bins.quantities])
        return usable[bins.quantity]

    def _nameable(self, pool: Rows) -> Mask:
        """By term. A group is told by its classes, so one of dozens says nothing."""
        objects, bins = self.question.objects, self.question.population.bins
        groups, classes = objects.coded(GROUP)[pool], objects.coded("cls_name")[pool]
        # The last group is for -1, none.
        occurs = np.zeros((len(groups.distinct) + 1, len(classes.distinct)), bool)
        occurs[groups.codes, classes.codes] = True
        sizes = dict(zip(groups.distinct.to_pylist(), occurs.sum(axis=1), strict=False))
        is_group = np.array([quantity.key == GROUP for quantity in bins.quantities])
        nameable = ~is_group[bins.quantity]
        for number in np.flatnonzero(~nameable).tolist():
            nameable[number] = sizes.get(bins.term(number).value, 0) <= MOST_NAMED
        return nameable

    def _holds_up(self, beam: Beam, numbers: Numbers) -> bool:
        question, inside = self.question, beam.rows(numbers)
        tally = question.tally(inside)
        loss_outside = max(float(question.loss(beam.total - tally)), 0)
        gap = float(question.loss(tally)) - loss_outside
        if gap < min(self.settings.finding_min_gap, loss_outside):
            return False
        if gap * question.size(tally) < FEWEST_ERRORS:
            return False
        outside = _without(beam.pool, inside)
        needed = self._needed_evidence + log(TESTS * _alternatives(beam, numbers))
        if (
            across_scenes(question, inside, outside) < needed
            and within_scenes(question, inside, outside, needed) < needed
        ):
            return False
        if question.is_paired and across_scenes(question, inside) < RISE_EVIDENCE:
            return False
        for place in range(len(numbers)):
            but_for_this = _without(beam.rows(numbers[:place] + numbers[place + 1 :]), inside)
            if across_scenes(question, inside, but_for_this) < TERM_EVIDENCE:
                return False
        return True


def _alternatives(beam: Beam, numbers: Numbers) -> float:
    """Bonferroni's factor. Over all conditions that there are, its inverses add up to 1 at most.

    Each length gets an equal share of the chance, then each quantity, then each of its terms.
    """
    terms = np.bincount(beam.bins.quantity[beam.allowed])
    choices = np.count_nonzero(terms) * terms[beam.bins.quantity[list(numbers)]].astype(float)
    return float(MOST_TERMS * choices.prod() / factorial(len(numbers)))


def _without(rows: Rows, some: Rows) -> Rows:
    """`some` are among the rows."""
    is_kept = np.ones(rows[-1] + 1, bool)
    is_kept[some] = False
    return rows[is_kept[rows]]
