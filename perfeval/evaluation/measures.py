"""Every figure of one ROI, with its resamples: overall, per class, per bucket and per slice."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats
from perfeval.core.tables import ints
from perfeval.evaluation.buckets import counts_2d, is_count, summarise
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.precision import (
    EXCUSED,
    TRUE,
    average_precision,
    class_precisions,
    ultralytics_precision,
    voc_precision,
)
from perfeval.evaluation.resampling import Draws, Resamples, mean_of_classes, observed
from perfeval.evaluation.selections import Selection, breakdowns, class_mask, slice_groups

Figures = dict[str, float | int | None]
OVERALL = "overall"


@dataclass(frozen=True)
class Measure:
    """The figures of one set of objects, such as the `class` named `car`."""

    kind: str
    name: str
    scene_count: int  # of the scenes that hold any of its labels
    draws: dict[str, Draws]

    @property
    def figures(self) -> Figures:
        return as_figures(self.draws)


def as_figures(draws: dict[str, Draws]) -> Figures:
    values = {key: observed(own) for key, own in draws.items()}
    return {k: round(v) if v is not None and is_count(k) else v for k, v in values.items()}


def measure_all(outcomes: Outcomes, resamples: Resamples) -> list[Measure]:
    """The overall measure comes first."""
    taxonomy, labels = outcomes.taxonomy, outcomes.labels
    precisions = class_precisions(
        outcomes.ranking,
        ints(outcomes.detections, "scene_id"),
        ints(labels, "cls_id"),
        ints(labels, "scene_id"),
        resamples,
    )
    at_50, at_all = precisions[0], precisions.mean(axis=0)
    shared = class_mask(taxonomy, taxonomy.shared_classes)

    def bucket(kind: str, name: str, selection: Selection, **extra: Draws) -> Measure:
        draws = extra | summarise(outcomes, selection, resamples)
        return Measure(kind, name, scenes_in(outcomes, selection), draws)

    means = {
        "map50_2d": mean_of_classes(at_50),
        "map50_95_2d": mean_of_classes(at_all),
        "map50_shared": mean_of_classes(at_50[shared]),
    }
    measures = [bucket(OVERALL, "", Selection(), **means)]
    for cls_id, name in enumerate(taxonomy.classes):
        own = Selection(classes=class_mask(taxonomy, [name]))
        measures.append(bucket("class", name, own, map50=at_50[cls_id], map50_95=at_all[cls_id]))
    measures += [bucket(*named) for named in breakdowns(labels, taxonomy, outcomes.config.bins)]
    return [*measures, *_slices(outcomes, resamples, at_50)]


def scenes_in(outcomes: Outcomes, selection: Selection) -> int:
    scenes = ints(outcomes.labels, "scene_id")[selection.of(outcomes.labels)]
    return int(np.count_nonzero(np.bincount(scenes)))


def other_integrals(outcomes: Outcomes) -> dict[str, Floats]:
    """AP50 per class as two other tools integrate it."""
    counts = np.bincount(ints(outcomes.labels, "cls_id"), minlength=len(outcomes.taxonomy.classes))
    hits = [outcomes.ranking.class_hits(cls_id)[1] for cls_id in range(len(counts))]
    return {
        key: np.array([area(own, n) if n else np.nan for own, n in zip(hits, counts, strict=True)])
        for key, area in (
            ("map50_voc", voc_precision),
            ("map50_ultralytics", ultralytics_precision),
        )
    }


def precisions_within(outcomes: Outcomes, selection: Selection, resamples: Resamples) -> Floats:
    """(classes, draws) AP50. A matched detection belongs where its label does."""
    ranking, labels, detections = outcomes.ranking, outcomes.labels, outcomes.detections
    precisions = np.tile(resamples.unknown, (len(ranking.rows_by_class), 1))
    if selection.needs_3d and not (outcomes.has_3d and selection.can_place(detections)):
        return precisions
    chosen_labels, belongs = selection.of(labels), selection.of(detections)
    hits = ranking.verdicts[0] == TRUE
    belongs[hits] = chosen_labels[ranking.label_at_50[hits]]
    belongs &= ranking.verdicts[0] != EXCUSED
    classes, scenes = ints(labels, "cls_id")[chosen_labels], ints(labels, "scene_id")[chosen_labels]
    for cls_id in np.unique(classes):
        rows = ranking.rows_by_class[cls_id]
        rows = rows[belongs[rows]]
        own = ranking.verdicts[0, rows], ints(detections, "scene_id")[rows]
        precisions[cls_id] = average_precision(*own, scenes[classes == cls_id], resamples)
    return precisions


def slice_counts(
    outcomes: Outcomes, selection: Selection, resamples: Resamples
) -> dict[str, Draws]:
    counts = counts_2d(outcomes, selection, resamples, ("_at_conf", "_agnostic"))
    return {
        "gt_total": counts["gt_total"],
        "recall": counts["recall_2d_at_conf"],
        "precision": counts["precision_2d_at_conf"],
        "recall_agnostic": counts["recall_2d_agnostic"],
        "precision_agnostic": counts["precision_2d_agnostic"],
    }


def _slices(outcomes: Outcomes, resamples: Resamples, overall_ap: Floats) -> Iterator[Measure]:
    for kind, group in slice_groups(outcomes.frames, outcomes.config.bins):
        precisions = {
            name: overall_ap
            if selection.frames is not None and selection.frames.all()
            else precisions_within(outcomes, selection, resamples)
            for name, selection in group.items()
        }
        common = np.ones(len(overall_ap), bool)
        for own in precisions.values():
            if (present := np.isfinite(own[:, 0])).any():
                common &= present
        for name, selection in group.items():
            draws = slice_counts(outcomes, selection, resamples) | {
                "ap50": mean_of_classes(precisions[name]),
                "ap50_common": mean_of_classes(precisions[name][common]),
            }
            yield Measure(kind, name, scenes_in(outcomes, selection), draws)
