"""Any set of a view's objects, as the rows that metrics are computed from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import ints
from perfeval.evaluation.columns import Columns
from perfeval.evaluation.drive_time import minutes_by_scene
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.precision import EXCUSED, TRUE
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

    def of_frames(self, outcomes: Outcomes) -> Mask | None:
        """Those that could hold one of its objects. None is all."""
        return None

    def whole_classes(self, outcomes: Outcomes) -> Mask | None:
        """The classes that it takes, if it takes all of each."""
        return None


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, and statistics of them."""

    table: Columns
    rows: Ints
    resamples: Resamples

    @cached_property
    def scenes(self) -> Ints:
        return self.values("scene_id")

    @cached_property
    def scene_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.scenes)))

    @cached_property
    def count(self) -> Draws:
        return self.resamples.total(self.scenes)

    def values(self, column: str) -> np.ndarray:
        return self.table[column][self.rows]

    def where(self, holds: str | Mask) -> "Rows":
        mask = self.values(holds) if isinstance(holds, str) else holds
        return Rows(self.table, self.rows[mask], self.resamples)

    def having(self, column: str) -> "Rows":
        known = np.isfinite(self.values(column))
        return self if known.all() else self.where(known)

    def count_among(self, holds: Mask) -> Draws:
        """No bad cases among no records is not "no bad cases"."""
        return self.where(holds).count if len(self.rows) else self.resamples.unknown

    def mean(self, values: Floats) -> Draws:
        return ratio(self.resamples.total(self.scenes, values), self.count)

    def quantile(self, values: Floats, share: float) -> Draws:
        return self.resamples.quantile(self.scenes, values, share)


class Resampled:
    """A view's outcomes under one set of resamples, with what all of its subsets share."""

    def __init__(self, outcomes: Outcomes, resamples: Resamples) -> None:
        self.outcomes, self.resamples = outcomes, resamples
        self.labels, self.records = outcomes.label_arrays, Columns(outcomes.records)
        self.unmatched = outcomes.unmatched_arrays

    @cached_property
    def class_precisions(self) -> Floats:
        """(criteria, classes, draws). NaN for a class without labels."""
        every_label = np.ones(len(self.outcomes.labels), bool)
        return self.precisions(self.outcomes.ranking.verdicts, every_label, None)

    def precisions(self, verdicts: np.ndarray, labels: Mask, detections: Mask | None) -> Floats:
        ranking, protocol = self.outcomes.ranking, self.outcomes.protocol
        classes, label_scenes = self.labels["cls_id"][labels], self.labels["scene_id"][labels]
        scenes = ints(self.outcomes.detections, "scene_id")
        precisions = np.tile(self.resamples.unknown, (len(verdicts), len(ranking.rows_by_class), 1))
        for cls_id in np.unique(classes):
            rows = ranking.rows_by_class[cls_id]
            rows = rows if detections is None else rows[detections[rows]]
            of_class = scenes[rows], label_scenes[classes == cls_id], self.resamples
            for step, column in enumerate(verdicts):
                precisions[step, cls_id] = protocol.average_precision(column[rows], *of_class)
        return precisions


class Subset:
    def __init__(self, view: Resampled, selection: Selection) -> None:
        self.view, self.selection = view, selection
        self.outcomes, self.resamples = view.outcomes, view.resamples
        self._chosen = selection.of_labels(view.outcomes)
        self._classes_of_sisters: Mask | None = None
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
        chosen = self._chosen[self.outcomes.records.index]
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
        """(classes, draws) AP under the protocol's first criterion."""
        outcomes, verdicts = self.outcomes, self.outcomes.ranking.verdicts[:1]
        if self.whole_classes is not None:
            return np.where(self.whole_classes[:, None], self.view.class_precisions[0], np.nan)
        belongs = self.selection.of_detections(outcomes)
        if belongs is None:
            return np.tile(self.resamples.unknown, (len(outcomes.taxonomy.classes), 1))
        hits = np.flatnonzero(verdicts[0] == TRUE)
        belongs = belongs & (verdicts[0] != EXCUSED)
        belongs[hits] = self._chosen[outcomes.ap_label[hits]]
        return self.view.precisions(verdicts, self._chosen, belongs)[0]

    @property
    def common_classes(self) -> Mask:
        """Those that each of its sister slices has an AP for."""
        if self._classes_of_sisters is None:
            return np.ones(len(self.precisions), bool)
        return self._classes_of_sisters


def sister_subsets(view: Resampled, selections: Sequence[Selection]) -> list[Subset]:
    """Slices that are compared with one another, such as day and night."""
    sisters = [Subset(view, selection) for selection in selections]
    common = np.ones(len(view.outcomes.taxonomy.classes), bool)
    for subset in sisters:
        if (present := np.isfinite(subset.precisions[:, 0])).any():
            common &= present
        subset._classes_of_sisters = common
    return sisters
