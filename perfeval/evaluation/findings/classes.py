"""A model without a class misses all of it, and each subset would say just that again."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.geometry import Mask
from perfeval.core.messages import Message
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
            _occurring(rows, len(names))
            for rows in (outcomes.inputs.detections.rows, outcomes.labels)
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


def _occurring(rows: pd.DataFrame, class_count: int) -> Mask:
    occurs = np.zeros(class_count + 1, bool)  # the last is for -1, no class
    occurs[rows["cls_id"].to_numpy()] = True
    return occurs[:-1]
