"""Any set of a view's objects, as the rows that metrics are computed from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.evaluation.columns import Columns, gathered
from perfeval.evaluation.drive_time import minutes_by_scene
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.precision import EXCUSED, Verdicts
from perfeval.evaluation.resampling import Draws, Resamples, ratio

# The kinds of row that can support a figure. Each is an attribute of `Subset`.
Support = Literal["labels", "records", "solid", "placed", "moving", "eligible", "yaws", "lengths"]


class Selection(ABC):
    """A test that labels and detections take alike. A found object goes where its label does."""

    @abstractmethod
    def of_labels(self, outcomes: Outcomes) -> Mask: ...

    @abstractmethod
    def of_unmatched(self, outcomes: Outcomes) -> Mask | None:
        """None if one that might belong lacks what would tell."""

    @abstractmethod
    def of_detections(self, outcomes: Outcomes) -> Mask | None: ...

    def has_ap(self, outcomes: Outcomes) -> bool:
        return self.of_detections(outcomes) is not None

    def of_frames(self, outcomes: Outcomes) -> Mask | None:
        """Those that could hold one of its objects. None is all."""
        return None

    def whole_classes(self, outcomes: Outcomes) -> Mask | None:
        """The classes that it takes, if it takes all of each."""
        return None


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, in its order, and statistics of them."""

    table: Columns
    rows: Ints
    resamples: Resamples

    @cached_property
    def scenes(self) -> Ints:
        return self.values("scene_id")

    @cached_property
    def sizes(self) -> Ints:
        """By scene, up to the last that has any."""
        return np.bincount(self.scenes)

    @property
    def scene_count(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @cached_property
    def cls_ids(self) -> Ints:
        """The classes among them, rising."""
        return np.flatnonzero(np.bincount(self.values("cls_id")))

    @cached_property
    def count(self) -> Draws:
        return self.resamples.total_of_scenes(self.sizes)

    def values(self, column: str) -> np.ndarray:
        values = self.table[column]
        return values if len(self.rows) == len(values) else values.take(self.rows)

    def where(self, holds: str | Mask) -> "Rows":
        if not len(self.rows):
            return self
        mask = self.values(holds) if isinstance(holds, str) else holds
        return self if mask.all() else Rows(self.table, self.rows.compress(mask), self.resamples)

    def having(self, column: str) -> "Rows":
        return self.where(np.isfinite(self.values(column)))

    def count_among(self, holds: Mask) -> Draws:
        """No bad cases among no records is not "no bad cases"."""
        if not len(self.rows):
            return self.resamples.unknown
        return self.resamples.total(self.scenes.compress(holds))

    def mean(self, values: Floats) -> Draws:
        if not len(self.rows):  # most buckets of a small data set
            return self.resamples.unknown
        return ratio(self.resamples.total(self.scenes, values), self.count)

    def quantile(self, values: Floats, share: float) -> Draws:
        return self.resamples.quantile(self.scenes, values, share)


class Resampled:
    """A view's outcomes under one set of resamples, with what all of its subsets share."""

    def __init__(self, outcomes: Outcomes, resamples: Resamples) -> None:
        self.outcomes, self.resamples = outcomes, resamples
        self.labels, self.records = outcomes.label_arrays, Columns(outcomes.records)
        self.unmatched = outcomes.unmatched_arrays
        self.record_labels = outcomes.records.index.to_numpy(np.int64)

    @cached_property
    def class_precisions(self) -> Floats:
        """(classes, draws) under the first criterion. NaN for a class without labels."""
        return self._of_whole_classes(0)

    @cached_property
    def mean_class_precisions(self) -> Floats:
        """The same, averaged over the criteria."""
        criteria = self.outcomes.protocol.criteria
        others = map(self._of_whole_classes, range(1, criteria))
        return sum(others, self.class_precisions) / criteria

    def precisions(self, verdicts: Callable[[slice], Verdicts], labels: Rows) -> Floats:
        """A row of draws for each class of these labels."""
        ranking, protocol = self.outcomes.ranking, self.outcomes.protocol
        ordered, cls_ids = ranking.in_class_order(verdicts, np.int8), labels.values("cls_id")
        order = np.argsort(cls_ids.astype(np.int16), kind="stable")
        sizes = np.bincount(cls_ids)
        ends, precisions = np.cumsum(sizes), []
        for cls_id in np.flatnonzero(sizes):
            span, of_class = ranking.spans[cls_id], order[: ends[cls_id]][-sizes[cls_id] :]
            scenes = self._detection_scenes[span], labels.scenes[of_class]
            precisions.append(protocol.average_precision(ordered[span], *scenes, self.resamples))
        return np.reshape(precisions, (len(precisions), self.resamples.weights.shape[1]))

    def _of_whole_classes(self, criterion: int) -> Floats:
        ranking = self.outcomes.ranking
        labels = Rows(self.labels, np.arange(len(self.outcomes.labels)), self.resamples)
        precisions = np.tile(self.resamples.unknown, (ranking.class_count, 1))
        verdicts = partial(ranking.verdicts, criterion=criterion)
        precisions[labels.cls_ids] = self.precisions(verdicts, labels)
        return precisions

    @cached_property
    def _detection_scenes(self) -> Ints:
        """In class order."""
        ranking, scenes = self.outcomes.ranking, self.outcomes.scenes.astype(np.int32)
        frames = ranking.columns["sample_index"]
        return ranking.in_class_order(lambda step: scenes.take(frames[step]), np.int32)

    @cached_property
    def hit_labels(self) -> Ints:
        """For each of the ranking's hits, the row of its label."""
        ranking = self.outcomes.ranking
        return gathered(self.outcomes.label_rows, ranking.columns["ap_label_id"][ranking.hits.rows])


class Subset:
    def __init__(
        self, view: Resampled, selection: Selection, common_classes: Mask | None = None
    ) -> None:
        self.view, self.selection = view, selection
        self.outcomes, self.resamples = view.outcomes, view.resamples
        self._chosen = selection.of_labels(view.outcomes)
        # Those that each of its sister slices has an AP for.
        all_classes = np.ones(view.outcomes.ranking.class_count, bool)
        self.common_classes = all_classes if common_classes is None else common_classes
        self._counts: dict[str, tuple[Draws, Draws]] = {}

    @cached_property
    def labels(self) -> Rows:
        return Rows(self.view.labels, np.flatnonzero(self._chosen), self.resamples)

    @cached_property
    def unmatched(self) -> Rows | None:
        chosen = self.selection.of_unmatched(self.outcomes)
        if chosen is None:
            return None
        return Rows(self.view.unmatched, np.flatnonzero(chosen), self.resamples)

    @cached_property
    def frames(self) -> Mask:
        """Those that a rate is over: by night, errors are per minute of night."""
        chosen = self.selection.of_frames(self.outcomes)
        return np.ones(len(self.outcomes.frames), bool) if chosen is None else chosen

    def minutes(self, among: Mask | bool = True) -> Floats:
        """By scene id, of its frames. NaN for a scene without times."""
        max_gap_s = self.outcomes.settings.path.max_gap_s
        return minutes_by_scene(self.outcomes.frames, self.frames & among, max_gap_s)

    def found_and_false(self, variant: str) -> tuple[Draws, Draws]:
        """`at_conf`, `agnostic` or `recommended`."""
        if variant not in self._counts:
            false = self.unmatched and self.unmatched.where(f"false_{variant}")
            self._counts[variant] = (
                self.labels.where(f"found_{variant}").count,
                false.count if false else self.resamples.unknown,
            )
        return self._counts[variant]

    @cached_property
    def records(self) -> Rows:
        """Of the labels that are found at the operating confidence."""
        chosen = self._chosen.take(self.view.record_labels)
        return Rows(self.view.records, np.flatnonzero(chosen), self.resamples)

    @cached_property
    def solid(self) -> Rows:
        """Records with a yaw and a size on both sides."""
        return self.records.where("is_3d")

    @cached_property
    def placed(self) -> Rows:
        """Records with a position error."""
        return self.records.where("position_eligible")

    @cached_property
    def moving(self) -> Rows:
        """Records with a velocity on both sides."""
        return self.records.having("velocity_error_mps")

    @cached_property
    def eligible(self) -> Rows:
        """Records on which direct and edge estimates may be compared."""
        return self.solid.where("yaw_compare_eligible")

    @cached_property
    def yaws(self) -> Rows:
        return self.eligible.having("edge_visible_yaw_abs_deg")

    @cached_property
    def lengths(self) -> Rows:
        return self.eligible.having("side_edge_length_m")

    @cached_property
    def whole_classes(self) -> Mask | None:
        return self.selection.whole_classes(self.outcomes)

    @cached_property
    def precisions(self) -> Floats:
        """AP under the protocol's first criterion: a row of draws for each of `labels.cls_ids`."""
        ranking, cls_ids = self.outcomes.ranking, self.labels.cls_ids
        if self.whole_classes is not None:
            return self.view.class_precisions[cls_ids]
        belongs = self.selection.of_detections(self.outcomes) if len(cls_ids) else None
        if belongs is None:
            return np.tile(self.resamples.unknown, (len(cls_ids), 1))
        belongs[ranking.hits.rows] = self._chosen[self.view.hit_labels]

        def verdicts(step: slice) -> Verdicts:
            return np.maximum(ranking.verdicts(step), ~belongs[step] * np.int8(EXCUSED))

        return self.view.precisions(verdicts, self.labels)


def sister_subsets(view: Resampled, selections: Mapping[str, Selection]) -> Iterator[Subset]:
    """Slices that are compared with one another, such as day and night. One is held at a time."""
    outcomes = view.outcomes
    common = np.ones(outcomes.ranking.class_count, bool)
    for selection in selections.values():
        cls_ids = view.labels["cls_id"][selection.of_labels(outcomes)]
        present = np.bincount(cls_ids, minlength=len(common)) > 0
        if len(cls_ids) and (common & ~present).any() and selection.has_ap(outcomes):
            common &= present
    return (Subset(view, selection, common) for selection in selections.values())
