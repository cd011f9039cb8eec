"""The sizes past which a run is refused before it starts, and not when its memory runs out."""

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.selections import frame_slices

MAX_CLASSES = 5_000
MAX_FRAME_SLICES = 10_000
MAX_SCENES_TIMES_RESAMPLES = 1_000_000_000  # a byte each
MAX_SETS_TIMES_RESAMPLES = 20_000_000  # each is a draw of up to 50 figures, in every view
FIXED_SETS = 30  # about so many buckets and ranges


def refuse_too_large(settings: ScoringSettings, frames: pd.DataFrame, taxonomy: Taxonomy) -> None:
    classes, resamples = len(taxonomy.classes), settings.bootstrap.resamples
    if classes > MAX_CLASSES:
        raise InputError(
            f"The taxonomy {taxonomy.name} has {classes:,} classes, and a run takes at most"
            f" {MAX_CLASSES:,}. Write a taxonomy that merges some, or score a part at a time."
        )
    sizes = [(len(masks), kind) for kind, masks in frame_slices(frames)]
    if (slices := sum(size for size, _ in sizes)) > MAX_FRAME_SLICES:
        size, kind = max(sizes)
        raise InputError(
            f"The frames have {size:,} different {kind}s. Each is a slice, and a run takes at most"
            f" {MAX_FRAME_SLICES:,} slices of frames in all. Keep those worth comparing, and move"
            " the rest to a column of another name."
        )
    scenes, sets = frames["scene"].nunique(), classes + slices + FIXED_SETS
    if scenes * resamples > MAX_SCENES_TIMES_RESAMPLES:
        raise InputError(
            f"bootstrap.resamples={resamples} is too many for {scenes:,} scenes: it can be at most"
            f" {MAX_SCENES_TIMES_RESAMPLES // scenes}. Lower it, or if frames belong to the same"
            " drive, give them the same scene."
        )
    if scenes > 1 and sets * resamples > MAX_SETS_TIMES_RESAMPLES:
        raise InputError(
            f"bootstrap.resamples={resamples} is too many for {classes:,} classes and {slices:,}"
            f" slices: it can be at most {MAX_SETS_TIMES_RESAMPLES // sets}. Lower it."
        )
