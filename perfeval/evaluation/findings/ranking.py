"""The findings of a run, or of two: every question is searched, and each weakness told once."""

from collections.abc import Iterator, Sequence

import numpy as np

from perfeval.core.messages import Message
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.tables import ints
from perfeval.evaluation.findings.finding import Findings, Weakness
from perfeval.evaluation.findings.questions import Population, questions_of
from perfeval.evaluation.findings.search import Search
from perfeval.evaluation.findings.terms import CLASS, Term, column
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
    questions = [
        question
        for runs in views
        for question in questions_of(Population(runs))
        if Search.is_worthwhile(question, settings)
    ]
    classes, left_out = (None, []) if is_paired else _predicted_classes(last)
    weaknesses = [
        weakness
        for question in questions
        for weakness in _weaknesses(Search(question, settings, len(questions), classes))
    ]
    distinct = _distinct(weaknesses)
    found = [
        weakness.finding(resamples, level, also_in)
        for weakness, also_in in distinct[: settings.findings]
    ]
    key = "found" if found else "none" if questions else "few_errors"
    notes = [Message(f"finding.{key}{'.paired' if is_paired else ''}", {"scenes": support.scenes})]
    if len(distinct) > len(found):
        notes.append(Message("finding.more", {"shown": len(found), "total": len(distinct)}))
    if found and not last.inputs.dataset.has_scenes:
        notes.append(Message("finding.no_scenes"))
    return Findings(found, notes + left_out)


def _label_count(outcomes: Outcomes) -> int:
    return len(outcomes.labels)


def _predicted_classes(outcomes: Outcomes) -> tuple[Term | None, list[Message]]:
    """A model without a class misses all of it, and each subset would say just that again."""
    names = np.array(outcomes.taxonomy.names)
    predicted, labelled = (
        np.bincount(cls_ids[cls_ids >= 0], minlength=len(names))
        for cls_ids in (
            ints(outcomes.inputs.detections.rows, "cls_id"),
            ints(outcomes.labels, "cls_id"),
        )
    )
    lacking = (labelled > 0) & (predicted == 0)
    if not lacking.any():
        return None, []
    kept, left_out = tuple(names[predicted > 0].tolist()), names[lacking].tolist()
    note = Message("finding.never_predicted", {"classes": left_out})
    if len(kept) == 1:
        return Term(column(CLASS), "=", kept[0]), [note]
    if 0 < len(kept) <= len(left_out):
        return Term(column(CLASS), "IN", kept), [note]
    return Term(column(CLASS), "NOT IN", tuple(left_out)), [note]


def _weaknesses(search: Search) -> Iterator[Weakness]:
    earlier: list[Weakness] = []
    for terms in search.weak_subsets():
        weakness = Weakness(search.question, terms, search.classes)
        if weakness.explained > 0 and _repeated(weakness, earlier) is None:
            earlier.append(weakness)
            yield weakness
    if not earlier and search.question.is_paired and search.is_worse_throughout():
        yield Weakness(search.question, (), None)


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
    errors = weakness.inside & weakness.question.errors
    covers = np.zeros((len(better), len(errors)), bool)
    for cover, other in zip(covers, better, strict=True):
        # That b is worse throughout says nothing of where it is worst.
        is_alike = bool(other.terms) == bool(weakness.terms)
        if is_alike and other.question.family == weakness.question.family:
            cover[:] = errors & weakness.meeting(other.terms)
    if np.count_nonzero(covers.any(axis=0)) <= REPEATED_SHARE * np.count_nonzero(errors):
        return None
    return int(covers.sum(axis=1).argmax())
