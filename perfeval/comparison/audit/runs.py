"""The runs of an audit: all on the same labels, and each model once."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from perfeval.comparison.audit.labels import Labels
from perfeval.comparison.audit.witnesses import Witness
from perfeval.comparison.format_1 import with_taxonomy_of
from perfeval.comparison.ranking_runs import Entrant
from perfeval.core.errors import InputError, listing
from perfeval.core.tables import BOX_2D, BOX_3D, floats, ints
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.overlaps import overlapping_pairs
from perfeval.store.folder import read_summary
from perfeval.store.scored_run import load_run

LABEL_TOLERANCE = 1e-3  # in pixels, metres and radians
TWIN_IOU = 0.95


def opened(entrants: Sequence[Entrant]) -> dict[str, tuple[Entrant, Inputs]]:
    """By name. One of the newest format comes first, as it knows the most about the labels."""
    ordered = sorted(
        entrants,
        key=lambda each: (-read_summary(each.folder).get("format_version", 1), each.reference),
    )
    first, *others = (load_run(entrant.folder) for entrant in ordered)
    runs = [first.inputs, *(with_taxonomy_of(run, first).inputs for run in others)]
    labels = Labels.of(first.inputs.dataset, first.inputs.taxonomy)
    for entrant, inputs in zip(ordered[1:], runs[1:], strict=True):
        names = ordered[0].reference, entrant.reference
        if difference := next(_differences(labels, inputs, *names), None):
            raise InputError(
                f"{names[0]} and {names[1]} are not on the same labels: {difference}. Analyse both"
                " with the same data, split and taxonomy, or audit each by itself."
            )
    models = [inputs.predictions.origin.name for inputs in runs]
    nicknames = [entrant.nickname for entrant in ordered]
    named = {}
    for model, entrant, inputs in zip(models, ordered, runs, strict=True):
        more = entrant.nickname if nicknames.count(entrant.nickname) == 1 else entrant.reference
        named[model if models.count(model) == 1 else f"{model} ({more})"] = entrant, inputs
    return named


def _differences(labels: Labels, inputs: Inputs, name_a: str, name_b: str) -> Iterator[str]:
    a, b = labels, Labels.of(inputs.dataset, inputs.taxonomy)
    names_a, names_b = set(a.frames["frame_name"]), set(b.frames["frame_name"])
    if names_a != names_b:
        yield (
            f"they have different frames ({len(names_a):,} and {len(names_b):,}); only {name_a} has"
            f" {listing(sorted(names_a - names_b), 2)}, only {name_b} has"
            f" {listing(sorted(names_b - names_a), 2)}"
        )
    if a.taxonomy.names != b.taxonomy.names:
        yield f"their taxonomies differ ({a.taxonomy.name} and {b.taxonomy.name})"
    for noun, rows_a, rows_b in (("labels", a.rows, b.rows), ("regions", a.regions, b.regions)):
        if len(rows_a) != len(rows_b):
            yield f"they have {len(rows_a):,} and {len(rows_b):,} {noun}"
        columns = ["sample_index", "cls_id", *BOX_2D, *BOX_3D]
        values = floats(rows_a, columns), floats(rows_b, columns)
        differs = ~np.isclose(*values, rtol=0, atol=LABEL_TOLERANCE, equal_nan=True).all(axis=1)
        if differs.any():
            frame = min(ints(rows, "sample_index")[differs][0] for rows in (rows_a, rows_b))
            yield f"their {noun} differ, first in the frame {a.frames['frame_name'][frame]}"


def why_twins(a: tuple[Witness, Inputs], b: tuple[Witness, Inputs], twin_share: float) -> str:
    """Why they are one model, or nothing."""
    hashes_a, hashes_b = (
        {card.hash for card in inputs.predictions.origin.cards} - {None} for _, inputs in (a, b)
    )
    if hashes_a & hashes_b:
        return "they have the same checkpoint"
    fewer, more = sorted((a[0].boxes, b[0].boxes), key=len)
    share = _shared(fewer, more, len(a[0].labels.frames))
    return f"{share:.0%} of the boxes of one are the other's too" if share >= twin_share else ""


def _shared(boxes: pd.DataFrame, others: pd.DataFrame, frame_count: int) -> float:
    pairs = overlapping_pairs(boxes, others, frame_count, TWIN_IOU)
    return len(np.unique(pairs.detection[pairs.same_class])) / max(len(boxes), 1)
