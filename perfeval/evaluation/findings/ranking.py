"""The findings of a run, or of two: every question is searched, and each weakness told once."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from perfeval.core.messages import Message
from perfeval.core.progress import tracked
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.tables import ints
from perfeval.evaluation.findings.classes import PredictedClasses
from perfeval.evaluation.findings.finding import Findings, Weakness
from perfeval.evaluation.findings.questions import (
    MISSES,
    Population,
    Question,
    family_of,
    questions_of,
)
from perfeval.evaluation.findings.search import FEWEST_ERRORS, Search
from perfeval.evaluation.findings.searched import Source, rows_where
from perfeval.evaluation.findings.terms import all_hold, of_classes
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.support import SceneSupport

REPEATED_SHARE = 0.5  # of its errors in better findings, above which a subset repeats them


def find(
    views: Sequence[Sequence[Outcomes]],
    settings: FindingSettings,
    resamples: Resamples,
    level: float,
) -> Findings:
    """Each view is given as one run's outcomes, or as a's and b's on the same labels."""
    if not settings.findings or not views:
        return Findings()
    is_paired, last = len(views[0]) > 1, max((runs[-1] for runs in views), key=_label_count)
    support = SceneSupport.of_rows(ints(last.labels, "scene_id"))
    if shortfall := support.shortfall:
        return Findings([], [Message("finding.few_scenes", {"reason": [shortfall]})])
    sources = [Source(run.inputs) for run in views[0]]
    questions = [
        question
        for runs in views
        for question in questions_of(Population(runs, sources))
        if Search.is_worthwhile(question, settings)
    ]
    classes = PredictedClasses.of(last)
    weaknesses: list[Weakness] = []
    by_view = groupby(tracked(questions, "searching for findings"), lambda each: each.population)
    for population, of_view in by_view:
        for question in of_view:
            # Only misses can be of a class that is never predicted.
            searched = classes.term if question.kind == MISSES else None
            weaknesses += _weaknesses(Search(question, settings, len(questions), searched))
            if searched and is_paired:
                weaknesses += _lost_classes(question, classes.lacking)
        population.forget_the_search()
    distinct = _distinct(weaknesses)
    found = [
        weakness.finding(resamples, level, also_in)
        for weakness, also_in in distinct[: settings.findings]
    ]
    key = "found" if found else "none" if questions else "few_errors"
    ending = ".paired" if is_paired else ""
    has_scenes = last.inputs.dataset.has_scenes
    allowing = "finding.allowing" if has_scenes else "finding.allowing.no_scenes"
    values = {"allowing": [Message(allowing, {"scenes": support.scenes})]}
    notes = [Message(f"finding.{key}{ending}", values)]
    if len(distinct) > len(found):
        notes.append(Message("finding.more", {"shown": len(found), "total": len(distinct)}))
    if found and not has_scenes:
        notes.append(Message("finding.no_scenes"))
    if questions and classes.lacking:
        notes.append(Message(f"finding.never_predicted{ending}", {"classes": classes.listed}))
    return Findings(found, notes)


def _label_count(outcomes: Outcomes) -> int:
    return len(outcomes.labels)


def _weaknesses(search: Search) -> Iterator[Weakness]:
    earlier: list[Weakness] = []
    for terms in search.weak_subsets():
        weakness = Weakness(search.question, terms, search.classes)
        if weakness.explained > 0 and _repeated(weakness, earlier) is None:
            earlier.append(weakness)
            yield weakness
    if not earlier and search.question.is_paired and search.is_worse_throughout():
        yield Weakness(search.question, (search.classes,) if search.classes else (), search.classes)


def _lost_classes(question: Question, lacking: list[str]) -> Iterator[Weakness]:
    """Those that a finds and b never predicts. That is no matter of chance."""
    classes = question.objects.coded("cls_name")[question.errors]
    lost = classes.distinct.take(classes.codes[classes.is_in(lacking)]).to_pandas()
    if len(lost) >= FEWEST_ERRORS:
        weakness = Weakness(question, (of_classes(lost.value_counts().index.tolist()),), None)
        if weakness.explained > 0:
            yield weakness


def _distinct(weaknesses: list[Weakness]) -> list[tuple[Weakness, tuple[str, ...]]]:
    """Best first, each with the other views that have it too."""
    kept: list[Weakness] = []
    views: list[list[str]] = []
    for weakness in sorted(weaknesses, key=lambda each: -each.explained):
        place, view = _repeated(weakness, kept), weakness.question.population.view
        if place is None:
            kept.append(weakness)
            views.append([view])
        elif view not in views[place] and kept[place].question.kind == weakness.question.kind:
            views[place].append(view)
    return [(weakness, tuple(names[1:])) for weakness, names in zip(kept, views, strict=True)]


def _repeated(weakness: Weakness, better: list[Weakness]) -> int | None:
    """If the better ones' conditions hold most of its errors: the place of the foremost."""
    question = weakness.question
    # That b is worse throughout says nothing of where it is worst.
    alike = {
        place: other
        for place, other in enumerate(better)
        if other.is_throughout == weakness.is_throughout
        and family_of(other.question.kind) == family_of(question.kind)
    }
    if not alike:
        return None
    errors = question.objects.take(rows_where(weakness.meeting(weakness.terms) & question.errors))
    is_covered, counts = np.zeros(len(errors), bool), {}
    for place, other in alike.items():
        holds = all_hold(other.terms, errors)
        is_covered |= holds
        counts[place] = np.count_nonzero(holds)
    if np.count_nonzero(is_covered) <= REPEATED_SHARE * len(errors):
        return None
    return max(counts, key=counts.__getitem__)
