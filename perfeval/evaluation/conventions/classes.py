"""Class ids that are shifted by one, or that index another list of names."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from perfeval.core.errors import listing
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.sample import Sample
from perfeval.evaluation.conventions.suspicion import Suspicion, of_boxes, of_submission

MAX_AGREEING_BEFORE, MIN_AGREEING_AFTER = 0.3, 0.7
MIN_PAIRS_OF_A_NAME = 5
SHIFT_WITHIN = 0.1  # of the agreement that the best of all renamings gives

Renaming = dict[str, str]


def other_class_ids(sample: Sample) -> Suspicion | None:
    if not sample.finds_objects:
        return None
    inputs, found, labelled = sample.inputs, sample.pairs["predictions"], sample.pairs["labels"]
    before = np.mean(found.cls_id == labelled.cls_id)
    if before > MAX_AGREEING_BEFORE:
        return None
    taxonomy, given = inputs.taxonomy, inputs.predictions.rows["cls_name"]
    names = given.take(found.row).reset_index(drop=True)

    def agreeing(renaming: Renaming) -> float:
        return float(np.mean(taxonomy.class_ids(_renamed(names, renaming)) == labelled.cls_id))

    renaming = _best_renaming(names, np.array(taxonomy.names)[labelled.cls_id])
    step, shifted = max(_shifts(sample, renaming), key=lambda shift: agreeing(shift[1]))
    # Names that only lack a mapping are class_space's to report.
    moved = [name for name, meant in renaming.items() if taxonomy.target(name) != meant]
    if not taxonomy.targets(moved):
        return None
    if agreeing(shifted) >= max(MIN_AGREEING_AFTER, agreeing(renaming) - SHIFT_WITHIN):
        cause, renaming = "class_ids_shifted", shifted
        problem = "The class ids of the predictions are shifted by one"
        cure = "Add 1 to each class id" if step > 0 else "Subtract 1 from each class id"
    elif len(moved) > 1 and agreeing(renaming) >= MIN_AGREEING_AFTER:  # one is a mere confusion
        cause, problem = "class_order", "The class ids of the predictions follow another list"
        cure = "Rename the classes"
    else:
        return None

    def renamed(boxes: Boxes) -> Boxes:
        return replace(boxes, cls_id=taxonomy.class_ids(_renamed(given.take(boxes.row), renaming)))

    column, correction = "cls_name", of_boxes("predictions", renamed)
    if sample.is_submission("predictions"):
        column = "detection_name"
        correction = of_submission(
            lambda world: world.assign(cls_name=_renamed(world["cls_name"], renaming))
        )
    commonest = (name for name in names.value_counts().index if name in renaming)
    examples = listing([f"{name} stands for {renaming[name]}" for name in commonest], 3)
    return Suspicion(
        cause,
        "predictions",
        [column],
        f"{problem}: {examples}.",
        f"In a sample of {len(names):,} pairs, {before:.0%} agree in class, and"
        f" {agreeing(renaming):.0%} once corrected.",
        f"{cure}, or name the model's own list in prediction_classes.",
        correction,
        side_is_certain=False,
    )


def _renamed(names: "pd.Series[str]", renaming: Renaming) -> "pd.Series[str]":
    return names.mask(names.isin(list(renaming)), names.map(renaming).astype("str"))


def _shifts(sample: Sample, best: Renaming) -> Iterator[tuple[int, Renaming]]:
    """In each list that may have turned the ids into names."""
    inputs = sample.inputs
    lists = inputs.taxonomy.names, inputs.dataset.taxonomy.names, inputs.predictions.origin.classes
    for names, step in product(filter(None, lists), (1, -1)):
        shift = {name: names[(place + step) % len(names)] for place, name in enumerate(names)}
        # The id that left the list came round to its other end, or got a name from beyond it.
        end = names[0 if step > 0 else -1]
        yield step, {name: meant for name, meant in best.items() if meant == end} | shift


def _best_renaming(names: "pd.Series[str]", labelled: np.ndarray) -> Renaming:
    """One to one, so that a model which cannot tell classes apart gains nothing by it."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    counts = pd.crosstab(names, labelled)
    return {
        counts.index[row]: counts.columns[column]
        for row, column in zip(*linear_sum_assignment(counts, maximize=True), strict=True)
        if counts.iloc[row, column] >= MIN_PAIRS_OF_A_NAME
    }
