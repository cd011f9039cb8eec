"""A model without a class misses all of it, and each subset would say just that again."""

from dataclasses import dataclass, replace

import numpy as np

from perfeval.core.messages import Message
from perfeval.core.tables import ints
from perfeval.evaluation.findings.terms import CLASS, MOST_NAMED, Term, column, of_classes
from perfeval.evaluation.outcomes import Outcomes

MOST_LISTED = 10  # in the note


@dataclass(frozen=True)
class PredictedClasses:
    predicted: list[str]  # at any confidence
    lacking: list[str]  # that have labels

    @classmethod
    def of(cls, outcomes: Outcomes) -> "PredictedClasses":
        names = np.array(outcomes.taxonomy.names)
        is_predicted, is_labelled = (
            np.bincount(cls_ids[cls_ids >= 0], minlength=len(names)) > 0
            for cls_ids in (
                ints(outcomes.inputs.detections.rows, "cls_id"),
                ints(outcomes.labels, "cls_id"),
            )
        )
        return cls(names[is_predicted].tolist(), names[is_labelled & ~is_predicted].tolist())

    @property
    def listed(self) -> list[str | Message]:
        """The lacking ones."""
        more = len(self.lacking) - MOST_LISTED
        ending = [Message("finding.more_classes", {"count": more})] if more > 1 else []
        return [*self.lacking[: MOST_LISTED if ending else None], *ending]

    @property
    def term(self) -> Term | None:
        """What leaves out the lacking ones, if there are any. Of many, it names the fewer."""
        if not self.lacking:
            return None
        if 0 < len(self.predicted) <= MOST_NAMED:
            return of_classes(self.predicted)
        if 0 < len(self.predicted) < len(self.lacking):
            return replace(of_classes(self.predicted), means_predicted=True)
        return Term(column(CLASS), "NOT IN", tuple(self.lacking), means_predicted=True)
