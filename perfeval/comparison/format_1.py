"""A run of format 1 under today's rules, so that a correction is no change between two models.

Its views are always matched anew. This is what that leaves to do.
"""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from msgspec import structs

from perfeval.core.errors import InputError
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.tracking.boxes import tracking_boxes
from perfeval.store.folder import read_config
from perfeval.store.scored_run import ScoredRun, load_run
from perfeval.store.settings import read_tracker_settings

CONDITIONS = ("night", "rain")


def with_taxonomy_of(run: ScoredRun, other: ScoredRun) -> ScoredRun:
    """One taxonomy may have gained names, traits and shared classes since format 1 stored it."""
    stored, newer = run.inputs.taxonomy, other.inputs.taxonomy
    if run.format_version >= 2 or other.format_version < 2 or stored.names != newer.names:
        return run
    gained = {name: cls for name, cls in newer.mapping.items() if stored.target(name) is None}
    base = newer if newer.name == stored.name else stored
    taxonomy = structs.replace(base, mapping=stored.mapping | gained)
    return run if taxonomy == stored else load_run(run.folder, taxonomy)


def with_unknown_conditions(stored: pd.DataFrame, newer: pd.DataFrame) -> pd.DataFrame:
    """Format 1's frames say false where the data said nothing of light or weather."""
    if not stored["frame_name"].equals(newer["frame_name"]):
        return stored
    columns = {}
    for name in CONDITIONS:
        column = stored[name].astype(newer[name].dtype)
        columns[name] = column.mask(newer[name].isna() & ~column.fillna(False))
    return stored.assign(**columns)


def with_conditions_of(inputs: Inputs, newer: Inputs) -> Inputs:
    frames = with_unknown_conditions(inputs.dataset.frames, newer.dataset.frames)
    return replace(inputs, dataset=replace(inputs.dataset, frames=frames))


def check_model_run(stored: ScoredRun, newer: ScoredRun) -> Iterator[str]:
    """Format 1 ran some models unlike their own library. Where only that differs, it refuses.

    Where the checkpoints differ too, the folder cannot tell, and this gives a note.
    """
    before, after = (run.inputs.predictions.origin for run in (stored, newer))
    if (
        not before.cards
        or not after.cards
        or stored.format_version >= 2
        or newer.format_version < 2
    ):
        return
    imgsz, asked = (read_config(run.folder).get("imgsz") for run in (stored, newer))
    resized = asked is None and any(
        card.input_px not in (None, (imgsz, imgsz)) for card in after.cards
    )
    hashes = [[card.hash for card in origin.cards] for origin in (before, after)]
    if hashes[0] != hashes[1] or None in hashes[0]:
        if resized or any(card.name.startswith("hf:") for card in before.cards):
            yield (
                f"{before.name} was run at imgsz={imgsz} by an earlier release, which may not be"
                " its own size. If not, make that run again: part of the change is the size's."
            )
        return
    renamed = [card.classes for card in before.cards] != [card.classes for card in after.cards]
    uncut = before.score_floor is not None and after.score_floor is None
    counts = [len(run.inputs.detections.rows) for run in (stored, newer)]
    if renamed or ((resized or uncut) and counts[0] != counts[1]):
        raise InputError(
            f"a and b cannot be compared: both are of {after.name}, but an earlier release ran it"
            " at another size, or read its output differently. Make that run again."
        )


def check_file_run(stored: ScoredRun, newer: ScoredRun) -> Iterator[str]:
    """Format 1 misread some files. A path may also hold a new file by now, so this is a note."""
    if stored.format_version >= 2 or newer.format_version < 2:
        return
    before, after = (run.inputs.predictions.origin for run in (stored, newer))
    if before.cards:
        return
    counts = [len(run.inputs.detections.rows) for run in (stored, newer)]
    confidence = stored.inputs.detections.rows["confidence"]
    if before.name == after.name and counts[0] != counts[1]:
        sign = f"{counts[0]:,} rows, and today's gives {counts[1]:,} from a file of that name"
    elif confidence.max() > 1 and (confidence % 1 == 0).all():
        sign = "whole numbers for scores, as if they were track ids"
    elif before.unknown_frames > after.unknown_frames:
        sign = f"{before.unknown_frames:,} frames that the data set does not have"
    else:
        return
    yield (
        f"An earlier release read {before.name} as {sign}. Make that run again: part of the change"
        " may be in how the file was read."
    )


def tracked_again(run: ScoredRun, inputs: Inputs) -> pd.DataFrame:
    """Its counts. Those that it stored took a track on a label that is not `moving` for false."""
    # SciPy's solvers are slow to import, and other comparisons need none.
    from perfeval.evaluation.tracking.scoring import score_tracks
    from perfeval.inference.trackers import tracks_of

    settings = read_tracker_settings(run.folder)
    boxes = tracking_boxes(inputs, settings.tracker)
    frames = inputs.dataset.frames
    tracks = tracks_of(boxes.detections, frames, inputs.taxonomy, boxes.conf, settings)
    return score_tracks(boxes, tracks, inputs, by_class=True)[0]
