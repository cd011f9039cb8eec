"""One view of both runs, and the objects on which their 3D errors are compared."""

from dataclasses import dataclass, replace

from perfeval.comparison.found_objects import Finds, found_by_all, on_objects, rematched
from perfeval.comparison.ranked_detections import RankedDetections
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.track_steps import FOUND_BY_OTHER


@dataclass(frozen=True)
class Pair:
    """Their labels are the same rows."""

    a: Outcomes
    b: Outcomes

    @property
    def has_3d(self) -> bool:
        return self.a.has_3d and self.b.has_3d

    def on_common_objects(self, ranked_a: RankedDetections, ranked_b: RankedDetections) -> "Pair":
        """Otherwise a model would look better in 3D, or sooner, for missing the hard objects."""
        a, b = _knowing(self.a, self.b), _knowing(self.b, self.a)
        if not self.has_3d:
            return Pair(a, b)
        in_a, in_b = found_by_all([Finds.of(a, ranked_a), Finds.of(b, ranked_b)])
        is_rematched = rematched(in_a, ranked_a, [in_b]) | rematched(in_b, ranked_b, [in_a])
        common = in_a.label_rows[~is_rematched]
        return Pair(on_objects(a, common), on_objects(b, common))


def _knowing(outcomes: Outcomes, other: Outcomes) -> Outcomes:
    labels = outcomes.labels.assign(**{FOUND_BY_OTHER: other.labels["found_at_conf"]})
    return replace(outcomes, labels=labels)
