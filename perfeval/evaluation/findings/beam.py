"""The conditions that best part the objects with many errors from the rest: a beam search."""

from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.evaluation.findings.questions import STATES, TALLIES, Question
from perfeval.evaluation.findings.searched import Rows
from perfeval.evaluation.findings.terms import CLASS, GROUP

MOST_TERMS = 3
WIDTH = 4
WEIGHT_PER_TERM = 0.9  # so a term has to add a ninth to what the others explain
POLISHING_PASSES = 2

Numbers = tuple[int, ...]  # of a condition's terms in the bins, rising


@dataclass(frozen=True, order=True)
class Candidate:
    score: float
    numbers: Numbers


class Beam:
    def __init__(
        self, question: Question, pool: Rows, allowed: Mask, least: int, needs_class: bool
    ) -> None:
        """With `needs_class`, one of the terms is kept free for the class."""
        self.question, self.bins, self.allowed = question, question.population.bins, allowed
        self.least, self.most_others = least, MOST_TERMS - needs_class
        self.total = question.tally(pool)
        is_class = np.array([quantity.key in (CLASS, GROUP) for quantity in self.bins.quantities])
        self.is_class = is_class[self.bins.quantity]
        self.pool = pool
        self._extensions: dict[Numbers, list[Candidate]] = {}

    def candidates(self) -> list[Candidate]:
        """The best few of each length, best first."""
        found: list[Candidate] = []
        parents: list[Numbers] = [()]
        for _ in range(MOST_TERMS):
            longer = {each.numbers: each for parent in parents for each in self._extended(parent)}
            best = sorted(longer.values(), reverse=True)[:WIDTH]
            best[:1] = map(self._polished, best[:1])
            found += best
            parents = list(dict.fromkeys(each.numbers for each in best))
        return sorted({each.numbers: each for each in found}.values(), reverse=True)

    def rows(self, numbers: Numbers) -> Rows:
        rows = self.pool
        for number in numbers:
            rows = self.bins.meeting(number, rows)
        return rows

    def _polished(self, best: Candidate) -> Candidate:
        """The first terms were chosen without the later ones, so choose each again."""
        for place in list(range(len(best.numbers))) * POLISHING_PASSES:
            others = best.numbers[:place] + best.numbers[place + 1 :]
            best = max([best, *self._extended(others)[:1]])
        return best

    def _extended(self, parent: Numbers) -> list[Candidate]:
        """With one more term: the best one of each of the best few quantities."""
        if parent not in self._extensions:
            scores, found = self._scores(parent), []
            for _ in range(WIDTH):
                if scores[number := int(scores.argmax())] > 0:
                    found.append(Candidate(scores[number], tuple(sorted((*parent, number)))))
                    scores[self.bins.quantity == self.bins.quantity[number]] = 0
            self._extensions[parent] = found
        return self._extensions[parent]

    def _scores(self, parent: Numbers) -> Floats:
        """By term: the squared error that a rate inside and a rate outside take away."""
        question, rows = self.question, self.rows(parent)
        histograms = self.bins.histograms(rows, question.states, STATES)
        present = np.flatnonzero(self.bins.sizes(histograms))
        counts = self.bins.counts(histograms[present])
        inside = counts.T @ TALLIES[present]
        outside = self.total - inside
        size, size_outside = question.size(inside), question.size(outside)
        # Where b gains, a subset in which it merely gains less is none in which it is worse.
        gap = question.loss(inside) - np.maximum(question.loss(outside), 0)
        fits = self.allowed & (gap > 0) & (np.minimum(size, size_outside) >= self.least)
        fits &= counts.sum(axis=0) < len(rows)
        if self.is_class[list(parent)].any():
            fits &= ~self.is_class
        if np.count_nonzero(~self.is_class[list(parent)]) == self.most_others:
            fits &= self.is_class
        weight = self.bins.weight * self.bins.weight[list(parent)].prod()
        weight *= WEIGHT_PER_TERM ** len(parent)
        explained = gap**2 * size * size_outside / np.maximum(size + size_outside, 1)
        return np.where(fits, weight * explained, 0)
