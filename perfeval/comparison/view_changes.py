"""One view of two runs: the objects that both found, and the changes in its figures."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from perfeval.comparison.deltas import Delta, deltas_of
from perfeval.comparison.equal_false_positives import equal_fp_measures
from perfeval.comparison.pairing import Pair
from perfeval.comparison.stored_views import Reduction, StoredView
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.core.tables import floats
from perfeval.evaluation.measures import Measure, reduce
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.paired_metrics import is_paired


@dataclass(frozen=True)
class ViewChanges:
    """One of the runs may lack the view."""

    name: str
    a: StoredView | None
    b: StoredView | None
    common: Pair | None  # both, on the objects that both found

    @classmethod
    def of(cls, name: str, a: StoredView | None, b: StoredView | None) -> "ViewChanges | None":
        """None if its labels are not the same in both."""
        if not a or not b:
            return cls(name, a, b, None)
        if not _have_same_labels(a.outcomes, b.outcomes):
            return None
        return cls(name, a, b, Pair(a.outcomes, b.outcomes).on_common_objects(a.ranked, b.ranked))

    @property
    def pair(self) -> Pair | None:
        return Pair(self.a.outcomes, self.b.outcomes) if self.a and self.b else None

    @property
    def compared(self) -> tuple[StoredView | None, StoredView | None]:
        if self.a and self.b and self.common:
            return replace(self.a, outcomes=self.common.a), replace(self.b, outcomes=self.common.b)
        return self.a, self.b

    def deltas(
        self, reduction: Reduction, bootstrap: BootstrapSettings, pool: Executor
    ) -> list[Delta]:
        def measures(side: StoredView | None) -> list[Measure]:
            return side.measures(reduction, is_paired) if side else []

        (a, b), at_equal_fp = self.compared, None
        of_b = pool.submit(measures, b)
        if a and b:
            ranked = a.ranked, b.ranked
            at_equal_fp = pool.submit(equal_fp_measures, a.outcomes, ranked, reduction.resamples)
        deltas = list(deltas_of(self.name, measures(a), of_b.result(), bootstrap))
        if at_equal_fp:
            deltas += deltas_of(self.name, *at_equal_fp.result(), bootstrap)
        return deltas

    def figures_of_b_alone(
        self, reduction: Reduction, bootstrap: BootstrapSettings
    ) -> dict[str, float | None]:
        """By key, those that hang on the other run when they are compared."""
        if not self.b:
            return {}
        alone = reduce(self.b.outcomes, reduction.resamples.observed, reduction.slicing, is_paired)
        return {delta.key: delta.change.b for delta in deltas_of(self.name, [], alone, bootstrap)}


def _have_same_labels(a: Outcomes, b: Outcomes) -> bool:
    return len(a.labels) == len(b.labels) and all(
        np.allclose(floats(a.labels, name), floats(b.labels, name), 0, 1e-4, equal_nan=True)
        for name in ("label_id", "distance_m")
    )
